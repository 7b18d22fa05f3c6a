package artifact

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/remote/allow"
)

// ErrPending is the error of a remote whose first fetch is under way.
var ErrPending = errors.New("it is being fetched")

// Outcome is what is known of a remote. It has either an artifact or an error.
type Outcome struct {
	*Artifact
	// Stale is why there may be something newer. Notice tells of other bytes under the same version.
	Stale, Notice string
	Err           error
}

// Fetch answers for one remote, without waiting.
type Fetch func(api.Remote) Outcome

// Refuse is the Fetch of one who is allowed nothing.
func Refuse(remote api.Remote) Outcome {
	_, _, err := (&Fetcher{Rules: &allow.Rules{}}).route(remote)
	return Outcome{Err: err}
}

// Follower keeps track of the remotes that it is asked about, each by itself. It is safe for concurrent use.
type Follower struct {
	*Fetcher
	// changed is called when some outcome is no longer the one that was handed out.
	changed func()

	mu       sync.Mutex // guards the rest
	followed map[api.Remote]*followed
	// first holds the bytes that each version was first seen with.
	first   map[sighting]api.Pin
	changes int
}

// sighting is a version of a remote. One with no ref stands for all that have its URL.
type sighting struct {
	api.Remote
	version string
}

type followed struct {
	Outcome
	began time.Time
	// settled is closed after the first look.
	settled chan struct{}
	// looking is set while a look is under way, and again if another was asked for meanwhile.
	looking, again bool
	// faulty is what was last downloaded in vain, and fault is why. Only the one who looks touches them.
	faulty api.Pin
	fault  error
}

// NewFollower follows nothing yet.
func NewFollower(fetcher *Fetcher, changed func()) *Follower {
	return &Follower{Fetcher: fetcher, changed: changed, followed: map[api.Remote]*followed{}, first: map[sighting]api.Pin{}}
}

// Recall takes in what the record has pinned, oldest first. It forgets what it has found itself,
// which may be older than what another process has recorded.
func (f *Follower) Recall(pins []api.Pin) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, pin := range pins {
		f.sight(pin)
	}
	if len(f.followed) > 0 {
		f.followed, f.changes = map[api.Remote]*followed{}, f.changes+1
	}
}

func sightings(pin api.Pin) []sighting {
	if pin.Type == api.RemoteFile {
		pin.Version = ""
	}
	return []sighting{{pin.Remote, pin.Version}, {api.Remote{Type: pin.Type, URL: strings.TrimSuffix(pin.URL, ".git")}, pin.Version}}
}

func (f *Follower) sight(pin api.Pin) {
	if pin.Version == api.ShortDigest(pin.Digest) && pin.Type != api.RemoteFile {
		// A branch's commits have no name that could move.
		return
	}
	for _, s := range sightings(pin) {
		if old := f.first[s]; old.Digest != pin.Digest || pin.Archive != "" {
			f.first[s] = pin
		}
	}
}

// firstSeen returns the pin with the bytes that its version was first seen with.
func (f *Follower) firstSeen(pin api.Pin) (_ api.Pin, seen bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range sightings(pin) {
		if first, seen := f.first[s]; seen && (pin.Fixed() == "" || pin.Fixed() == first.Digest) {
			pin.Digest, pin.Archive = first.Digest, first.Archive
			return pin, true
		}
	}
	return pin, false
}

// Changes counts the times that an outcome has changed.
func (f *Follower) Changes() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.changes
}

// follow returns what is known of a remote, at once. If that is nothing, it starts to fetch it.
func (f *Follower) follow(remote api.Remote) (*followed, Outcome) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.followed[remote] == nil {
		f.followed[remote] = &followed{Outcome: Outcome{Err: ErrPending}, began: time.Now(), settled: make(chan struct{})}
		f.start(remote, f.followed[remote])
	}
	return f.followed[remote], f.followed[remote].Outcome
}

// peek returns what is known of a remote, and fetches nothing.
func (f *Follower) peek(remote api.Remote) Outcome {
	f.mu.Lock()
	defer f.mu.Unlock()
	if known := f.followed[remote]; known != nil {
		return known.Outcome
	}
	return Outcome{Err: ErrPending}
}

// Supply calls read, perhaps several times. If fresh, all that it asks for is fetched as it is now. Otherwise it has the pins,
// and of other remotes only what is known already.
func (f *Follower) Supply(ctx context.Context, fresh bool, pins []api.Pin, read func(Fetch)) {
	if fresh {
		f.Settle(ctx, Forever, read)
		return
	}
	outcomes := make([]Outcome, len(pins))
	var all sync.WaitGroup
	for i, pin := range pins {
		all.Go(func() { outcomes[i] = f.pinned(ctx, pin) })
	}
	all.Wait()
	read(func(remote api.Remote) Outcome {
		if i := slices.IndexFunc(pins, func(pin api.Pin) bool { return pin.Remote == remote }); i >= 0 {
			return outcomes[i]
		}
		return f.peek(remote)
	})
}

func (f *Follower) pinned(ctx context.Context, pin api.Pin) Outcome {
	if known := f.peek(pin.Remote); known.Artifact != nil && known.Same(pin) {
		return Outcome{Artifact: known.Artifact}
	}
	if first, _ := f.firstSeen(pin); first.Digest == pin.Digest {
		pin = first
	}
	opened, err := f.Open(ctx, pin)
	return Outcome{Artifact: opened, Err: err}
}

// Settle calls read until all that it asks for has come, or patience has run out. It returns what was asked
// for, and the count of changes that the last call is known to have seen.
func (f *Follower) Settle(ctx context.Context, patience time.Duration, read func(Fetch)) (asked map[api.Remote]bool, changes int) {
	for {
		var pending []*followed
		asked, changes = map[api.Remote]bool{}, f.Changes()
		// One reading has one answer for each remote.
		answers := map[api.Remote]Outcome{}
		read(func(remote api.Remote) Outcome {
			if !asked[remote] {
				known, outcome := f.follow(remote)
				if asked[remote], answers[remote] = true, outcome; errors.Is(outcome.Err, ErrPending) {
					pending = append(pending, known)
				}
			}
			return answers[remote]
		})
		if !await(ctx, pending, patience) {
			return asked, changes
		}
	}
}

// Forever is the patience of one who waits for each fetch to end.
const Forever = 24 * time.Hour

// await waits for each first look until that is as old as patience, and reports whether any has ended.
func await(ctx context.Context, pending []*followed, patience time.Duration) (news bool) {
	for _, known := range pending {
		select {
		case <-known.settled:
			news = true
		case <-time.After(patience - time.Since(known.began)):
		case <-ctx.Done():
			return false
		}
	}
	return news
}

// Keep stops following all but some remotes.
func (f *Follower) Keep(wanted map[api.Remote]bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.followed, func(remote api.Remote, _ *followed) bool { return !wanted[remote] })
}

// Poll looks again at the remotes that fit, and waits for none.
func (f *Follower) Poll(fits func(api.Remote) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for remote, known := range f.followed {
		if fits(remote) {
			f.start(remote, known)
		}
	}
}

func (f *Follower) start(remote api.Remote, known *followed) {
	if known.again = known.looking; known.looking {
		return
	}
	known.looking = true
	last := known.Outcome
	// Every exchange has a deadline of its own.
	go func() { f.finish(remote, known, f.look(context.Background(), remote, known, last)) }()
}

func (f *Follower) finish(remote api.Remote, known *followed, next Outcome) {
	f.mu.Lock()
	last, current := known.Outcome, f.followed[remote] == known
	known.Outcome, known.looking = next, false
	changed := current && next != last
	if changed {
		f.changes++
	}
	if next.Artifact != nil && current {
		f.sight(next.Pin)
	}
	if errors.Is(last.Err, ErrPending) {
		close(known.settled)
	}
	if known.again && current {
		f.start(remote, known)
	}
	f.mu.Unlock()
	if changed {
		f.changed()
	}
}

// look returns the next outcome. An outage keeps its first words, since later ones differ in detail and each would be a commit.
func (f *Follower) look(ctx context.Context, remote api.Remote, known *followed, last Outcome) Outcome {
	version, exact := remote.Exact()
	if pin, seen := f.firstSeen(api.Pin{Remote: remote, Version: version}); seen && exact && last.Artifact == nil && !errors.As(last.Err, &unsigned{}) {
		// What is on record needs no index, and holds whatever has been published since.
		if opened, err := f.Open(ctx, pin); err == nil {
			last = Outcome{Artifact: opened}
		}
	}
	next := f.fetch(ctx, remote, known, last)
	switch refusal, refused := errors.AsType[unsigned](next.Err); {
	case next.Err == nil, refused && last.Artifact != nil && refusal.digest == last.Digest:
		return next
	case last.Artifact != nil:
		if !exact && (last.Stale == "" || refused) {
			last.Stale = next.Err.Error()
		}
		return last
	case f.Offline:
		return f.fromCache(ctx, remote, next)
	case errors.Is(last.Err, ErrPending), IsFault(last.Err) != IsFault(next.Err), IsFault(next.Err) && next.Err.Error() != last.Err.Error():
		return next
	}
	return last
}

func (f *Follower) fetch(ctx context.Context, remote api.Remote, known *followed, last Outcome) (next Outcome) {
	published, err := f.Resolve(ctx, remote)
	if err != nil {
		return Outcome{Err: err}
	}
	pin, _ := f.firstSeen(published)
	if published.Digest != "" && published.Digest != pin.Digest {
		next.Notice = republished(pin, published.Digest)
	}
	if err := f.checkSignature(ctx, pin); err != nil {
		return Outcome{Err: err}
	}
	switch {
	case last.Artifact != nil && last.Digest == pin.Digest && (pin.Version == "" || last.Version == pin.Version):
		next.Artifact = last.Artifact
		return next
	case known.fault != nil && known.faulty == pin:
		return Outcome{Err: known.fault}
	}
	switch next.Artifact, err = f.Open(ctx, pin); {
	case err == nil:
		f.Cache.notePin(next.Pin)
		return next
	case next.Notice != "":
		return Outcome{Err: errors.New(next.Notice + "; and the earlier bytes cannot be had")}
	case IsFault(err) && !errors.As(err, &unsigned{}):
		known.faulty, known.fault = pin, err
	}
	return Outcome{Err: err}
}

func republished(first api.Pin, digest string) string {
	field := "digest"
	if first.Type == api.RemoteGit {
		field = "commit"
	}
	return fmt.Sprintf("version %s has been published again with other bytes, which are not deployed; publish a new version or, in a manifest, ask for %s %s", first.Version, field, digest)
}

func (f *Follower) fromCache(ctx context.Context, remote api.Remote, failed Outcome) Outcome {
	pin, found := f.Cache.lastPin(remote)
	if _, _, refused := f.route(remote); !found || IsFault(failed.Err) && refused == nil {
		return failed
	}
	cached, err := f.Open(ctx, pin)
	if err != nil {
		return failed
	}
	if _, exact := remote.Exact(); f.mayNeedSignature(remote) {
		return Outcome{Artifact: cached, Stale: failed.Err.Error() + "; its signature is not checked"}
	} else if exact {
		return Outcome{Artifact: cached}
	}
	return Outcome{Artifact: cached, Stale: failed.Err.Error()}
}
