package cluster

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// scope says what a watch covers: the objects of a kind that carry our label or,
// for comparing with objects that are not ours, one object by name.
type scope struct {
	resource
	only types.NamespacedName
	// user is whom a watch on one object impersonates, since its differences are published.
	user string
}

// watch mirrors a scope. Unlike an informer it keeps raw JSON, takes in the
// replies to our own writes, and says when it cannot be trusted.
type watch struct {
	scope
	client *client
	filter listOptions
	// listing is set if its objects are large. A connection buffers megabytes of a list that is not read at once.
	listing *turnstile
	// offset, from 0 to 1, keeps a fleet's watches from all renewing or retrying at one moment.
	offset float64
	// changed is told the placements whose objects changed. With none, anything may have.
	changed func(placements ...string)
	stop    context.CancelFunc
	// listed is closed after the first list, whatever its result.
	listed chan struct{}
	// users counts the slots that keep it. The member's mutex guards that.
	users int

	mu      sync.Mutex // guards the rest
	objects map[types.NamespacedName]*live
	// expired holds the last state of deleted Jobs, until their placement has seen it.
	expired map[types.NamespacedName]*live
	version string
	err     error
}

func offsetOf(cluster string, sc scope) float64 {
	return float64(crc32.ChecksumIEEE([]byte(cluster+sc.plural+sc.only.Name))) / math.MaxUint32
}

// spread lengthens a duration by up to a share of itself.
func (w *watch) spread(d time.Duration, share float64) time.Duration {
	return d + time.Duration(float64(d)*share*w.offset)
}

func nameOf(key object.Key) types.NamespacedName {
	return types.NamespacedName{Namespace: key.Namespace, Name: key.Name}
}

func (l *live) id() types.NamespacedName {
	return types.NamespacedName{Namespace: l.namespace, Name: l.name}
}

// ready waits for the first list, and returns why the mirror is not up to date.
func (w *watch) ready(ctx context.Context) error {
	select {
	case <-w.listed:
	case <-ctx.Done():
		return unreachableError{ctx.Err()}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

func (w *watch) upToDate() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err == nil && w.version != ""
}

// shed lets go of an object's JSON.
func (w *watch) shed(l *live) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if held := w.objects[l.id()]; held != nil && held.version == l.version {
		w.objects[l.id()] = held.withoutJSON()
	}
}

func (w *watch) get(key object.Key) *live {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.objects[nameOf(key)]
}

func (w *watch) where(fits func(*live) bool) (found []*live) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, l := range w.objects {
		if fits(l) {
			found = append(found, l)
		}
	}
	return found
}

func (w *watch) takeExpired(key object.Key) *live {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.expired[nameOf(key)]
	delete(w.expired, nameOf(key))
	return last
}

// put takes in the reply to a write, unless the stream has already gone past it.
func (w *watch) put(l *live) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if old := w.objects[l.id()]; newer(l.version, w.version) && (old == nil || newer(l.version, old.version)) {
		w.objects[l.id()] = l
	}
}

func (w *watch) setError(err error) {
	w.mu.Lock()
	changed := (err == nil) != (w.err == nil) || apierrors.IsNotFound(err) != apierrors.IsNotFound(w.err)
	w.err = err
	w.mu.Unlock()
	select {
	case <-w.listed:
		if changed || err == nil {
			w.changed()
		}
	default:
		close(w.listed)
	}
}

func (w *watch) run(ctx context.Context) {
	const firstRetry, longestRetry = 200 * time.Millisecond, 15 * time.Second
	for retry := firstRetry; ctx.Err() == nil; retry = min(2*retry, longestRetry) {
		err := w.relist(ctx)
		w.setError(err)
		for err == nil && ctx.Err() == nil {
			began := time.Now()
			if err = w.follow(ctx); time.Since(began) > longestRetry {
				retry = firstRetry
			} else if err == nil {
				sleep(ctx, firstRetry)
			}
		}
		if apierrors.IsNotFound(err) {
			w.client.forget(w.GroupVersion())
		}
		if errors.Is(err, errExpired) {
			// A cluster that was rebuilt behind the same address shows itself this way.
			w.client.reset()
		}
		// Refused credentials may have rotated. The next list tells.
		if unreachable(err) && !apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) {
			w.setError(err)
		}
		sleep(ctx, w.spread(retry, 0.25))
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (w *watch) relist(ctx context.Context) error {
	if w.listing != nil {
		defer w.listing.enter(ctx, 1)()
	}
	found := map[types.NamespacedName]*live{}
	version, err := w.client.list(ctx, w.address(w.only.Namespace, ""), w.filter, func(raw json.RawMessage) error {
		l, err := parseLive(string(raw))
		if err == nil {
			found[l.id()] = l
		}
		return err
	})
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, written := range w.objects {
		if newer(written.version, version) && newer(written.version, w.version) {
			found[id] = written
		}
	}
	w.objects, w.version = found, version
	return nil
}

var errExpired = errors.New("the watch has expired")

// follow reads one stream. It returns nil if the stream ended and can be taken up where it stopped.
func (w *watch) follow(ctx context.Context) error {
	through, err := w.client.open(ctx)
	if err != nil {
		return err
	}
	lifetime := w.spread(5*time.Minute, 1)
	ctx, cancel := context.WithTimeout(ctx, lifetime+readTimeout)
	defer cancel()
	w.mu.Lock()
	request := through.Get().AbsPath(w.address(w.only.Namespace, "")).Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", w.version).Param("timeoutSeconds", strconv.Itoa(int(lifetime.Seconds()))).
		Param("labelSelector", w.filter.labels).Param("fieldSelector", w.filter.fields)
	w.mu.Unlock()
	noAnswer := time.AfterFunc(readTimeout, cancel)
	stream, err := impersonating(ctx, request).Stream(ctx)
	if noAnswer.Stop(); err != nil {
		return w.client.classify(err)
	}
	defer stream.Close()
	for event, err := range events(stream) {
		if errors.Is(err, bufio.ErrTooLong) {
			return errExpired
		} else if err != nil {
			break
		}
		var kind apiwatch.EventType
		var raw string
		for key, value := range gjson.Parse(event).ForEach {
			switch key.Str {
			case "type":
				kind = apiwatch.EventType(value.Str)
			case "object":
				raw = value.Raw
			}
		}
		if (kind == apiwatch.Added || kind == apiwatch.Modified) && w.takeEcho(raw) {
			continue
		}
		l, err := parseLive(raw)
		if err != nil || kind == apiwatch.Error {
			return errExpired
		}
		if placements := w.record(kind, l); placements != nil {
			w.changed(placements...)
		}
	}
	// The next request tells a closed stream from a lost server.
	return nil
}

// takeEcho reports whether an event repeats the reply to a write. Most do, and need not be parsed again.
func (w *watch) takeEcho(raw string) bool {
	metadata := gjson.Get(raw, "metadata")
	id, version := types.NamespacedName{Namespace: metadata.Get("namespace").Str, Name: metadata.Get("name").Str}, metadata.Get("resourceVersion").Str
	w.mu.Lock()
	defer w.mu.Unlock()
	held := w.objects[id]
	if held == nil || held.version != version {
		return false
	}
	w.version = held.version
	return true
}

// record applies an event, and returns the placements that it concerns.
func (w *watch) record(kind apiwatch.EventType, l *live) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.version = l.version
	old := w.objects[l.id()]
	switch {
	case kind == apiwatch.Bookmark, old != nil && !newer(l.version, old.version) && (kind != apiwatch.Deleted || l.version != old.version):
		return nil
	case kind == apiwatch.Deleted:
		delete(w.objects, l.id())
		if w.GroupKind() == object.JobKind {
			w.expired[l.id()] = l
		}
	default:
		w.objects[l.id()] = l
	}
	if old != nil {
		return []string{old.placement, l.placement}
	}
	return []string{l.placement}
}
