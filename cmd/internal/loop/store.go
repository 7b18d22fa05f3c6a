package loop

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/remote/git"
	"github.com/fleetwave/fleetwave/status"
)

// storing is the state of the status branch's single writer.
type storing struct {
	// events have happened since the last push.
	events  []record.Event
	urgent  bool
	running bool
	// last is when a commit was last pushed. retry is set after a failure.
	last, retry time.Time
	failures    int
	// checked is when the branch was last read, or found where we left it.
	checked time.Time
	// stale means that someone else has written the branch, and suspicion that a cluster suggests so.
	stale     bool
	suspicion string
	// suspected is the pushed record that the suspicion was formed against.
	suspected *record.Fleet
}

// suspect has the branch read again. If it is as we left it, the cluster's content is unexplained.
func (l *loop) suspect(why string) {
	l.store.suspicion, l.store.suspected, l.store.stale = why, l.world.Durable, true
}

// maybeStore starts a push or a reload if one is due, and otherwise returns when one will be.
func (l *loop) maybeStore() (due time.Time) {
	s := &l.store
	if s.running {
		return due
	}
	if !s.stale && l.fleet == l.world.Durable {
		return l.maybeCheckBranch()
	}
	interval := l.StatusInterval
	if l.Once {
		interval = min(interval, time.Second)
	}
	if due = s.retry; due.IsZero() && !s.stale && !s.urgent && (!l.Once || l.busy()) {
		due = s.last.Add(interval)
	}
	// What follows at once belongs in the same commit.
	if time.Now().Before(due) || l.anyDue() && !s.urgent && time.Since(due) < time.Second {
		if !s.stale && len(l.repairs.waiting) > 0 {
			l.checkBranch()
		}
		return due
	}
	awaited := l.repairs.ask()
	if s.running = true; s.stale {
		suspicion, suspected := s.suspicion, s.suspected
		l.tasks.Go(func() { l.reload(suspicion, suspected) })
		return time.Time{}
	}
	fleet, events, unsure := l.fleet, s.events, s.failures > 0 || awaited
	s.events, s.urgent = nil, false
	l.tasks.Go(func() {
		// A push is not cut short by shutdown: its outcome would be unknown.
		ctx, cancel := context.WithCancel(context.WithoutCancel(l.ctx))
		defer cancel()
		defer context.AfterFunc(l.ctx, func() { time.AfterFunc(shutdownGrace, cancel) })()
		tip := l.Status.Tip()
		err := l.push(ctx, fleet, events)
		committed := l.Status.Tip() != tip
		if err == nil && !committed && unsure {
			err = l.confirmTip(ctx)
		}
		l.post(func() { l.stored(fleet, events, committed, err) }, "stored")
	})
	return time.Time{}
}

// maybeCheckBranch hears of another writer, or of a lost branch, while there is nothing to push. It returns when it next will.
func (l *loop) maybeCheckBranch() (due time.Time) {
	s, period := &l.store, max(l.Interval, time.Minute)
	switch since := min(time.Since(s.checked), time.Since(s.last)); {
	case len(l.repairs.waiting) > 0:
	case l.Once:
		return due
	case since < period:
		return time.Now().Add(period - since)
	}
	l.checkBranch()
	return due
}

func (l *loop) checkBranch() {
	s := &l.store
	s.running = true
	l.repairs.ask()
	l.tasks.Go(func() {
		moved, err := l.Status.Moved(l.ctx)
		l.post(func() {
			// An error is left for the next push to report.
			if s.running, s.checked, s.stale = false, time.Now(), s.stale || moved && err == nil; err != nil {
				l.repairs.giveUp()
			}
		}, "checked")
	})
}

const shutdownGrace = 10 * time.Second

func (l *loop) push(ctx context.Context, fleet *record.Fleet, events []record.Event) error {
	if !l.leading() {
		return errors.New("this process does not hold the Lease")
	}
	return l.Status.Store(ctx, fleet, events, l.Now())
}

// confirmTip is for a record that needs no push since it is as it was before one that failed. That one may have landed.
func (l *loop) confirmTip(ctx context.Context) error {
	moved, err := l.Status.Moved(ctx)
	if err == nil && moved {
		return git.ErrMoved
	}
	return err
}

func (l *loop) tellPushed(fleet *record.Fleet, err error) {
	for _, observer := range l.Observers {
		observer.Pushed(l.world.Durable, fleet, err)
	}
}

func (l *loop) stored(fleet *record.Fleet, events []record.Event, committed bool, err error) {
	s := &l.store
	l.tellPushed(fleet, err)
	if s.running = false; err != nil {
		const mostKept = 1000
		s.events = slices.Concat(events, s.events)
		s.events, s.urgent = s.events[max(0, len(s.events)-mostKept):], true
		s.stale = s.stale || errors.Is(err, git.ErrMoved)
		l.storeFailed("the status cannot be pushed, so nothing new is authorised", err)
		return
	}
	if s.failures, s.retry = 0, (time.Time{}); committed {
		s.last = time.Now()
	}
	if was := l.world.Durable.Format.Version; was != fleet.Format.Version {
		l.Log.Info("the status branch is migrated", "from", was, "to", fleet.Format.Version)
	}
	// A placement can wait only for its own part of the record to be pushed.
	for id := range l.fleet.Placements {
		if fleet.Placements[id] != l.world.Durable.Placements[id] {
			l.dirty[id] = true
		}
	}
	l.world.Durable = fleet
}

func (l *loop) storeFailed(complaint string, err error) {
	const patience = 3
	s := &l.store
	if s.failures++; !s.stale {
		l.repairs.giveUp()
	}
	s.retry = time.Now().Add(backoff(s.failures - 1))
	if errors.Is(err, status.ErrUnusable) || l.Once && s.failures >= patience {
		l.fatal = err
		return
	}
	l.Log.Warn(complaint, "error", err)
}

// reload drops what has not been pushed, and decides afresh from the branch.
// Sending our record again instead would erase the other writer's.
// Only a suspicion that is older than the reading can be borne out by it.
func (l *loop) reload(suspicion string, suspected *record.Fleet) {
	tip := l.Status.Tip()
	recorded, err := l.Status.Load(l.ctx)
	moved := l.Status.Tip() != tip
	if err == nil && moved {
		// The other writer may have read a later head. Ours would look like a revert, and be rolled out.
		if recorded != nil {
			l.Source.Recall(recorded.Pins())
		}
		_ = l.refresh(l.ctx)
	}
	l.post(func() {
		s, durable := &l.store, l.world.Durable
		switch s.running = false; {
		case err != nil:
			l.storeFailed("the status branch cannot be read", err)
		case recorded == nil && tip != "":
			l.fatal = l.halt("it has been deleted")
		case suspicion != "" && !moved && suspected == durable:
			l.fatal = l.halt(suspicion)
		case recorded == nil:
			s.stale, s.suspicion, l.allDirty = false, "", true
		case !recorded.Format.SameBranch(durable.Format) && tip == "":
			l.fatal = errRace
		case !recorded.Format.SameBranch(durable.Format) || recorded.Ledger.Grants < durable.Ledger.Grants:
			l.fatal = l.halt("it has been rewound or replaced")
		default:
			l.Log.Warn("someone else wrote the status branch; going on from what it says now")
			s.stale, s.suspicion, s.retry = false, "", time.Time{}
			l.adopt(recorded)
		}
	}, "reloaded")
}

// flush pushes what is left at shutdown.
func (l *loop) flush(ctx context.Context) error {
	l.drain()
	if l.store.stale || l.fleet == l.world.Durable {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, shutdownGrace)
	defer cancel()
	err := l.push(ctx, l.fleet, l.store.events)
	if l.tellPushed(l.fleet, err); err != nil && !l.Once {
		// Only progress is lost, and the next start finds that on the clusters.
		l.Log.Warn("the last progress could not be pushed", "error", err)
		return nil
	}
	return err
}
