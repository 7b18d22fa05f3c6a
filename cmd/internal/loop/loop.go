// Package loop joins the parts: it observes, asks apply/decide, stores, acts,
// and asks again. It makes no decision of its own.
//
// One goroutine owns all state. Whatever may block runs elsewhere and posts its
// result to the inbox, so neither git nor any cluster can stall the rest.
package loop

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/fleetwave/fleetwave/apply/cluster"
	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/source"
)

func (l *loop) leading() bool { return l.Leading == nil || l.Leading() }

type loop struct {
	Options
	ctx      context.Context
	tasks    sync.WaitGroup
	clusters *cluster.Fleet

	mu     sync.Mutex // guards inbox
	inbox  []func()
	posted chan struct{}

	// fleet is the working record. world.Durable is what the branch holds.
	fleet    *record.Fleet
	world    decide.World
	head     *source.Commit
	outcomes map[string]decide.Outcome
	// expected holds the clusters as l.clusters was last told of them.
	expected map[string]*record.Cluster
	assigned map[string]map[string]*work.Assignment
	dirty    map[string]bool
	allDirty bool
	// newHead is set until a decision has seen the head that followed previous.
	newHead  bool
	previous *decide.Commit
	fatal    error
	// pressedUntil is set once other rollouts have made way for pressing ones, until those are over. See makeWay.
	pressedUntil time.Time

	store   storing
	repairs repairs
	errands errands
	desk    deskState
}

// Run reconciles until the context ends, or with Once until it is done. It
// returns the last record, which has been pushed unless there is an error.
func Run(ctx context.Context, options Options) (*record.Fleet, error) {
	inner, cancel := context.WithCancel(ctx)
	l := &loop{
		Options: options, ctx: inner, posted: make(chan struct{}, 1),
		outcomes: map[string]decide.Outcome{}, assigned: map[string]map[string]*work.Assignment{}, dirty: map[string]bool{},
		errands: newErrands(),
		world: decide.World{
			Reports: map[string]map[string]work.Heard{}, Revisions: map[work.Revision]*decide.Commit{}, Properties: map[string]api.Properties{},
			Measurements: map[work.Query]work.Measurement{}, Answers: map[record.Gate]work.Answer{}, Authors: map[work.Edit]work.Author{},
		},
	}
	if l.Now == nil {
		l.Now = time.Now
	}
	if l.Pause == nil {
		l.Pause = func(...string) {}
	}
	err := l.start()
	if err == nil {
		err = l.run()
	}
	cancel()
	if l.clusters != nil {
		l.clusters.Close()
	}
	l.tasks.Wait()
	if err == nil {
		err = l.flush(context.WithoutCancel(ctx))
	}
	if errors.Is(err, errStopped) {
		err = nil
	}
	return l.fleet, err
}

// post hands work to the loop's goroutine. It never waits for that.
func (l *loop) post(do func(), occasion ...string) {
	l.Pause(occasion...)
	l.mu.Lock()
	l.inbox = append(l.inbox, do)
	l.mu.Unlock()
	select {
	case l.posted <- struct{}{}:
	default:
	}
}

func (l *loop) drain() (posts int) {
	l.mu.Lock()
	inbox := l.inbox
	l.inbox = nil
	l.mu.Unlock()
	for _, do := range inbox {
		do()
	}
	return len(inbox)
}

func (l *loop) undecided() bool { return l.allDirty || l.newHead || len(l.dirty) > 0 }

func (l *loop) run() error {
	for l.ctx.Err() == nil {
		posts, began := l.drain(), time.Now()
		if l.fatal != nil {
			return l.fatal
		}
		l.forgetMeasurements()
		wake := earliest(l.markDue(), l.checkStop())
		if l.allDirty || l.newHead || l.anyDue() {
			l.decide()
			wake = time.Now()
		}
		l.answerRepairs()
		wake = earliest(wake, l.makeWay(), l.maybeStore(), l.maybeVisitDesk(), l.maybeProbe())
		for _, observer := range l.Observers {
			observer.Turned(l.fleet)
		}
		if l.Once && l.idle() {
			return nil
		}
		// Under a flood of reports, a decision is worth more if it answers many.
		const flood, longestPause = 32, 250 * time.Millisecond
		switch {
		case l.makingWay():
		case l.Backlogged():
			time.Sleep(longestPause)
		case posts > flood:
			time.Sleep(min(4*time.Since(began), longestPause))
		}
		l.sleep(wake)
	}
	return nil
}

func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func (l *loop) sleep(until time.Time) {
	// Timers do not follow the wall clock through a suspend or a jump.
	const longest = 30 * time.Second
	timer := time.NewTimer(time.Until(earliest(until, time.Now().Add(longest))))
	defer timer.Stop()
	select {
	case <-l.ctx.Done():
	case <-l.posted:
	case <-timer.C:
	}
}

// markDue marks the placements whose time has come, and returns the next such time.
func (l *loop) markDue() (next time.Time) {
	now := l.Now().Round(0)
	for id, outcome := range l.outcomes {
		if !outcome.Wake.IsZero() && !now.Before(outcome.Wake) {
			// A decision that is thrown away would leave this time standing, and be made again without end.
			outcome.Wake = time.Time{}
			l.dirty[id], l.outcomes[id] = true, outcome
		}
		next = earliest(next, outcome.Wake)
	}
	if next.IsZero() {
		return next
	}
	return time.Now().Add(next.Sub(now))
}

// checkStop returns when to look again.
func (l *loop) checkStop() (next time.Time) {
	if l.Stopped == nil {
		return next
	}
	if why := l.Stopped(); why != l.world.Stopped {
		event := record.Event{Weight: record.Trouble, Message: cmp.Or(why, "the operator has lifted the stop")}
		l.tell(event)
		l.world.Stopped, l.allDirty, l.store.events = why, true, append(l.store.events, event)
	}
	return time.Now().Add(time.Second)
}

func (l *loop) decide() {
	if l.awaitsFirstPoll() {
		l.holdToRecord()
		return
	}
	only := l.takeAgenda()
	l.world.Now = l.Now().Round(0)
	before := l.fleet
	decision := decide.Next(before, &l.world, only...)
	l.fleet = decision.Fleet
	for id, outcome := range decision.Outcomes {
		if outcome.Halt != "" {
			// Nothing from a decision that met unknown content is kept, or acted on.
			l.fleet = before
			l.suspect(outcome.Halt)
			return
		}
		// One step may open the way for another with no outside event.
		if l.fleet.Placements[id] != before.Placements[id] {
			l.dirty[id] = true
		}
	}
	for _, event := range decision.Events {
		l.tell(event)
	}
	l.store.events, l.store.urgent = append(l.store.events, decision.Events...), l.store.urgent || decision.Urgent
	l.allDirty = decision.Again
	l.expectIdentities()
	l.dispatch(decision.Outcomes)
	l.runErrands(decision.Outcomes)
}

func (l *loop) tell(event record.Event) {
	level := slog.LevelInfo
	if event.Weight == record.Trouble {
		level = slog.LevelWarn
	}
	var attributes []any
	if event.Placement != "" {
		attributes = append(attributes, "placement", event.Placement)
	}
	if event.Run != "" {
		attributes = append(attributes, "run", event.Run)
	}
	l.Log.Log(l.ctx, level, event.Message, attributes...)
}

// idle reports whether only a person, or a wait that Once does not sit through, can move things on.
func (l *loop) idle() bool {
	return !l.undecided() && !l.busy() && !l.store.running && l.store.suspicion == "" &&
		l.fleet == l.world.Durable && !l.desk.running && l.desk.seen == l.world.Durable
}

func (l *loop) busy() bool {
	for _, outcome := range l.outcomes {
		if outcome.Busy {
			return true
		}
	}
	return false
}
