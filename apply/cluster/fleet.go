// Package cluster holds each cluster at its assignments: it applies what
// differs, repairs drift, judges health, prunes, and reports. It decides nothing
// about versions. Every placement on every cluster runs by itself, so none slows another.
package cluster

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// Options configure a Fleet.
type Options struct {
	// Installation and Epoch come from the status branch, and mark our objects.
	Installation, Epoch string
	Connect             func(cluster string) (*rest.Config, error)
	// Report is called, from any goroutine, whenever a report changes.
	Report func(placement, cluster string, report work.Report)
	// MayWrite, if set, is asked before every write.
	MayWrite func() bool
	// AwaitBranch, if set, is called before an object that was lost is created or adopted again. Assignments may change before it returns.
	AwaitBranch func(ctx context.Context, occasion ...string)
	// Pause, if set, is called wherever the order of goroutines could matter, so that a simulation can decide it.
	Pause func(occasion ...string)
	Log   *slog.Logger
}

// Fleet is the set of clusters that are being worked on. It is safe for concurrent use.
type Fleet struct {
	options  Options
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
	rules    ruleCache
	bodies   bodyCache
	twins    *action.Twins
	verdicts *lru.Cache
	listener work.Listener
	queue    queue

	turnstiles

	mu      sync.Mutex // guards the rest
	members map[string]*member
	// names gives the cluster that each identity belongs to.
	names  map[string]string
	closed bool
}

// NewFleet contacts no cluster until it has an assignment for it.
func NewFleet(options Options) *Fleet {
	ctx, cancel := context.WithCancel(context.Background())
	if options.Pause == nil {
		options.Pause = func(...string) {}
	}
	f := &Fleet{options: options, ctx: ctx, cancel: cancel, turnstiles: newTurnstiles(), members: map[string]*member{}, names: map[string]string{}}
	f.queue.spawn, f.twins, f.verdicts, f.listener = f.spawn, action.NewTwins(), lru.New(1000), work.NewListener()
	return f
}

// Close stops all work, and returns when none is left.
func (f *Fleet) Close() {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	f.cancel()
	f.running.Wait()
}

func (f *Fleet) spawn(work func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed {
		f.running.Go(work)
	}
}

func (f *Fleet) member(name string) *member {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.members[name] == nil {
		f.members[name] = newMember(f, name, "")
	}
	return f.members[name]
}

// Assign changes a cluster's assignments, by placement, all at one moment. A nil
// assignment makes the placement forgotten there, and deletes nothing.
func (f *Fleet) Assign(cluster string, changes map[string]*work.Assignment) {
	f.member(cluster).assign(changes)
}

// Backlogged reports whether there is enough work waiting to keep the processors busy for a while.
func (f *Fleet) Backlogged() bool { return f.queue.backlogged() }

// Postpone lets ordinary rollouts work on only one cluster at a time, until then. Repairs go on.
func (f *Fleet) Postpone(until time.Time) { f.queue.postpone(until) }

// turnstiles are a fleet's. The first two count clusters, and the others the bytes of manifests, of which work holds about ten copies.
type turnstiles struct {
	rendering, bulkLists, bulkComparisons, bulkWrites *server.Turnstile
}

func newTurnstiles() turnstiles {
	return turnstiles{
		rendering:       server.NewTurnstile(4, 15*time.Second),
		bulkLists:       server.NewTurnstile(3, 2*time.Second),
		bulkComparisons: server.NewTurnstile(1<<20, 250*time.Millisecond),
		bulkWrites:      server.NewTurnstile(2<<20, 2*time.Second),
	}
}
