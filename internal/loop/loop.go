// Package loop joins the parts: it observes, asks apply/decide, stores, acts,
// and asks again. It makes no decision of its own.
//
// One goroutine owns all state. Whatever may block runs elsewhere and posts its
// result to the inbox, so neither git nor any cluster can stall the rest.
package loop

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/apply/cluster"
	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/api"
	"github.com/fleetwave/fleetwave/internal/approval"
	"github.com/fleetwave/fleetwave/internal/prometheus"
	"github.com/fleetwave/fleetwave/internal/record"
	"github.com/fleetwave/fleetwave/internal/work"
	"github.com/fleetwave/fleetwave/source"
	"github.com/fleetwave/fleetwave/status"
)

// Options are the parts and their pace.
type Options struct {
	Source     *source.Repository
	Status     *status.Branch
	Desk       *approval.Desk
	Connect    func(cluster string) (*rest.Config, error)
	Prometheus prometheus.Sources
	Log        *slog.Logger

	// Installation names a new status branch's objects. An existing branch has its own.
	Installation string
	Shard        string
	Location     record.Location

	Interval, StatusInterval time.Duration
	// Once ends the loop when nothing more can be done without a person or a long wait.
	Once bool
	// Ready, if set, is called once the record and the source have both been read.
	Ready func()
	// Leading, if set, is asked before every write to a cluster or the status branch.
	Leading func() bool
	// Observers are called on the loop's goroutine, and must not block.
	Observers []Observer
}

// Observer follows the loop.
type Observer interface {
	// Turned gives the working record, at least every half minute.
	Turned(*record.Fleet)
	Polled(error)
	// Pushed gives the record on the branch, and the one that was to replace it.
	Pushed(old, next *record.Fleet, err error)
}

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
	fatal    error

	store   storing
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
			Identities: map[string]string{}, Reports: map[string]map[string]work.Report{}, Revisions: map[string]*decide.Commit{}, Properties: map[string]api.Properties{},
			Measurements: map[work.Query]work.Measurement{}, Answers: map[record.Gate]work.Answer{},
		},
	}
	l.Desk.Refresh = func(ctx context.Context) error { return l.Source.Poll(ctx, l.postPoll) }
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

// post hands work to the loop's goroutine. It never blocks.
func (l *loop) post(do func()) {
	l.mu.Lock()
	l.inbox = append(l.inbox, do)
	l.mu.Unlock()
	select {
	case l.posted <- struct{}{}:
	default:
	}
}

func (l *loop) drain() {
	l.mu.Lock()
	inbox := l.inbox
	l.inbox = nil
	l.mu.Unlock()
	for _, do := range inbox {
		do()
	}
}

func (l *loop) run() error {
	for l.ctx.Err() == nil {
		l.drain()
		if l.fatal != nil {
			return l.fatal
		}
		wake := l.markDue()
		if l.allDirty || len(l.dirty) > 0 {
			l.decide()
			wake = time.Now()
		}
		wake = earliest(wake, l.maybeStore(), l.maybeVisitDesk(), l.maybeProbe())
		for _, observer := range l.Observers {
			observer.Turned(l.fleet)
		}
		if l.Once && l.idle() {
			return nil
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
	now := time.Now().Round(0)
	for id, outcome := range l.outcomes {
		if !outcome.Wake.IsZero() && !now.Before(outcome.Wake) {
			l.dirty[id] = true
		}
		next = earliest(next, outcome.Wake)
	}
	return next
}

func (l *loop) decide() {
	var only []string
	if !l.allDirty {
		l.markDependents()
		only = slices.Collect(maps.Keys(l.dirty))
	}
	l.dirty, l.allDirty = map[string]bool{}, false
	l.world.Now = time.Now().Round(0)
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
	l.expectIdentities()
	l.dispatch(decision.Outcomes)
	l.runErrands(decision.Outcomes)
}

func (l *loop) markDependents() {
	for id, p := range l.fleet.Placements {
		if p.Policy != nil && slices.ContainsFunc(p.Policy.DependsOn, func(dependency string) bool { return l.dirty[dependency] }) {
			l.dirty[id] = true
		}
	}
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
	return !l.allDirty && len(l.dirty) == 0 && !l.busy() && !l.store.running && l.store.suspicion == "" &&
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
