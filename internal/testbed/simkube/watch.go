package simkube

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// watcher is one open watch. The cluster's mutex guards it.
type watcher struct {
	request
	queue   [][]byte
	expired bool
	woken   chan struct{}
}

func (w *watcher) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *watcher) push(event watch.EventType, raw []byte) {
	w.queue = append(w.queue, fmt.Appendf(nil, `{"type":%q,"object":%s}`+"\n", event, raw))
	w.wake()
}

// offer tells of a change as the watch's selectors see it: an object that stops matching is deleted.
func (w *watcher) offer(ch change) {
	if ch.kind.resource() != w.kind.resource() {
		return
	}
	switch was, is := w.selects(ch.old), w.selects(ch.next); {
	case was && is:
		w.push(watch.Modified, w.show(ch.next))
	case is:
		w.push(watch.Added, w.show(ch.next))
	case was:
		last := ch.old.decode(w.kind)
		object.Path{"metadata", "resourceVersion"}.Set(last, strconv.FormatInt(ch.version, 10))
		w.push(watch.Deleted, object.Encode(last))
	}
}

func (c *Cluster) subscribe(r request) *watcher {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := &watcher{request: r, woken: make(chan struct{}, 1)}
	if since, _ := strconv.ParseInt(r.query.Get("resourceVersion"), 10, 64); since == 0 {
		for _, s := range c.sorted(r.kind, r.Namespace) {
			w.offer(change{kind: r.kind, next: s})
		}
	} else if w.expired = since < c.compacted; !w.expired {
		for _, ch := range c.log {
			if ch.version > since {
				w.offer(ch)
			}
		}
	}
	c.watchers[w] = true
	return w
}

// watch sends each event with a write of its own, and a bookmark before it ends.
func (c *Cluster) watch(out http.ResponseWriter, r request) error {
	if r.query.Has("sendInitialEvents") {
		return apierrors.NewBadRequest("streaming lists are not supported")
	}
	seconds, _ := strconv.Atoi(r.query.Get("timeoutSeconds"))
	if seconds <= 0 {
		seconds = 1800
	}
	ctx, cancel := context.WithTimeout(r.Context(), time.Duration(seconds)*time.Second)
	defer cancel()
	w := c.subscribe(r)
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watchers, w)
	}()
	for last := false; !last && r.Context().Err() == nil; {
		var events [][]byte
		events, last = c.takeEvents(w, ctx.Err() != nil)
		for _, event := range events {
			if _, err := out.Write(event); err != nil {
				return err
			}
		}
		if err := http.NewResponseController(out).Flush(); err != nil || last {
			return err
		}
		select {
		case <-w.woken:
		case <-ctx.Done():
		}
	}
	return nil
}

func (c *Cluster) takeEvents(w *watcher, timedOut bool) (events [][]byte, last bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.faults.Hang:
		return nil, timedOut
	case w.expired:
		w.queue = nil
		w.push(watch.Error, statusOf(apierrors.NewResourceExpired("too old resource version")))
	case timedOut && w.query.Get("allowWatchBookmarks") == "true":
		w.push(watch.Bookmark, fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"resourceVersion":"%d"}}`, w.kind.GroupVersion(), w.kind.Kind, c.version))
	}
	events, w.queue = w.queue, nil
	return events, timedOut || w.expired
}
