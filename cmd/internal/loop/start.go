package loop

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/fleetwave/fleetwave/apply/cluster"
	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/render"
	"github.com/fleetwave/fleetwave/source"
	"github.com/fleetwave/fleetwave/status"
)

// errStopped means that the context ended before there was anything to store.
var errStopped = errors.New("stopped")

var errRace = errors.New("another process created the status branch at the same moment; start again to follow it")

// start reads the record. It waits for the source only if there is no record, or with Once:
// a head may take long to fetch and build, and drift can be repaired without it.
func (l *loop) start() error {
	recorded, err := l.load()
	if err != nil {
		return err
	}
	if recorded != nil {
		l.Source.Recall(recorded.Pins())
	}
	if recorded == nil || l.Once {
		poll := func() error { return l.Source.Poll(l.ctx, l.takePoll) }
		if err := l.insist("the source cannot be read", poll); err != nil {
			return err
		}
	}
	first := recorded == nil
	if first {
		recorded = record.New(l.Installation, cmp.Or(l.Epoch, strings.ToLower(rand.Text()[:8])))
		recorded.Format.Shard = l.Shard
	}
	if recorded.Format.Shard != l.Shard {
		return fmt.Errorf("status branch %s belongs to shard %q, and this is shard %q; correct --shard or --status-branch", l.Status, recorded.Format.Shard, l.Shard)
	}
	listener := work.NewListener()
	l.clusters = cluster.NewFleet(cluster.Options{
		Installation: recorded.Format.Installation, Epoch: recorded.Format.Epoch, Connect: l.Connect, Log: l.Log,
		Report: func(placement, name string, report work.Report) {
			heard := listener.Hear(placement, report)
			l.post(func() { l.takeReport(placement, name, heard) }, "report", placement, name)
		},
		MayWrite: l.Leading, AwaitBranch: l.awaitBranch, Pause: l.Pause,
	})
	if l.Backlogged == nil {
		l.Backlogged = l.clusters.Backlogged
	}
	if first {
		if err := l.checkFirstRun(); err != nil {
			// Another process may have made the branch, and the objects, since it was looked for.
			if recorded, loadErr := l.load(); loadErr != nil {
				return loadErr
			} else if recorded != nil {
				return errRace
			}
			return err
		}
	}
	l.adopt(recorded)
	l.Log.Info("started", "status", l.Status.String(), "installation", recorded.Format.Installation, "placements", len(recorded.Placements))
	if !l.Once {
		l.tasks.Go(func() { l.Source.Watch(l.ctx, l.Interval, l.postPoll) })
	}
	if l.Ready != nil {
		l.Ready()
	}
	return nil
}

func (l *loop) load() (recorded *record.Fleet, err error) {
	err = l.insist("the status branch cannot be read", func() (err error) {
		recorded, err = l.Status.Load(l.ctx)
		return err
	})
	return recorded, err
}

// adopt makes a record that was read from the branch the working one.
func (l *loop) adopt(recorded *record.Fleet) {
	working := *recorded
	working.Format.Version = record.FormatVersion
	working.Ledger.Source.Location = l.Location
	l.fleet, l.world.Durable, l.allDirty = &working, recorded, true
	l.store.events, l.store.urgent, l.store.checked = nil, false, time.Now()
}

// awaitsFirstPoll is true until the source has been read, or has failed.
func (l *loop) awaitsFirstPoll() bool { return l.world.Head == nil && l.world.FetchError == "" }

// holdToRecord stands in for a decision. Reports are kept for the first real one, which is for all placements.
func (l *loop) holdToRecord() {
	clear(l.dirty)
	if l.allDirty {
		l.expectIdentities()
		l.dispatch(decide.Hold(l.fleet))
		l.allDirty = false
	}
}

// insist repeats something that there is no going on without.
func (l *loop) insist(complaint string, try func() error) error {
	for attempt := 1; ; attempt++ {
		err := try()
		switch {
		case l.ctx.Err() != nil:
			return errStopped
		case err == nil || l.Once || errors.Is(err, status.ErrUnusable):
			return err
		}
		l.Log.Warn(complaint, "error", err)
		select {
		case <-l.ctx.Done():
		case <-time.After(backoff(attempt)):
		}
	}
}

func backoff(attempt int) time.Duration {
	return min(500*time.Millisecond<<min(attempt, 8), time.Minute)
}

func (l *loop) postPoll(poll source.Poll) { l.post(func() { l.takePoll(poll) }, "poll") }

// Resolve makes a commit ready for decisions.
func Resolve(commit *source.Commit) *decide.Commit {
	return &decide.Commit{
		ID: commit.ID, Resolved: render.Resolve(commit.Set), Verified: commit.Verified, Refusal: commit.Refusal, Author: commit.Author, Time: commit.Time,
	}
}

func (l *loop) takePoll(poll source.Poll) {
	for _, observer := range l.Observers {
		observer.Polled(poll.Err)
	}
	if l.awaitsFirstPoll() {
		l.pressedUntil = time.Time{}
	}
	if poll.Err != nil {
		l.allDirty = l.allDirty || l.world.FetchError == ""
		l.world.FetchError = poll.Err.Error()
		return
	}
	tags := poll.Refs.Names()
	// A tag on the new head renames nothing that is on record.
	older := maps.Clone(tags)
	if poll.Head != l.head {
		delete(older, poll.Head.ID)
	}
	if l.world.FetchError != "" || !maps.Equal(older, l.world.Tags) || poll.Head != l.head && l.newHead {
		l.allDirty = true
	}
	if poll.Head != l.head || l.allDirty {
		// A revision that was missing may have been pushed since.
		clear(l.world.Revisions)
	}
	if poll.Head != l.head {
		l.previous, l.head, l.world.Head, l.newHead = l.world.Head, poll.Head, Resolve(poll.Head), true
	}
	l.world.FetchError, l.world.Tags = "", tags
}

// checkFirstRun refuses to take a lost status branch for a new installation.
// A cluster that is slow to answer now is caught later, by its objects' epoch.
func (l *loop) checkFirstRun() (err error) {
	ctx, cancel := context.WithTimeout(l.ctx, 5*time.Second)
	defer cancel()
	kinds, namespaces := l.head.Set.Kinds(), l.head.Set.Namespaces()
	var all sync.WaitGroup
	var once sync.Once
	for name := range l.head.Set.Clusters {
		all.Go(func() {
			if key, found := l.clusters.FindMarked(ctx, name, kinds, namespaces...); found {
				once.Do(func() {
					err = l.halt(fmt.Sprintf("it does not exist, but cluster %s holds %s, which this installation placed", name, key))
				})
			}
		})
	}
	all.Wait()
	return err
}

func (l *loop) halt(why string) error {
	installation := l.Installation
	if l.fleet != nil {
		installation = l.fleet.Format.Installation
	}
	return fmt.Errorf("halted, and nothing was deleted: status branch %s: %s. Push the branch back from a clone that has it; "+
		"or recover the record from the clusters with `fleetwave rebuild`; or start afresh with another --status-branch, and annotate each placement %s: %q", l.Status, why, api.TakeOverAnnotation, installation)
}
