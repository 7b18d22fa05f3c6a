package loop

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/cmd/internal/approval"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/internal/remote/endpoint"
	"github.com/fleetwave/fleetwave/internal/remote/forge"
	"github.com/fleetwave/fleetwave/internal/remote/prometheus"
	"github.com/fleetwave/fleetwave/source"
)

// Source is a source.Repository.
type Source interface {
	Poll(ctx context.Context, report func(source.Poll)) error
	Watch(ctx context.Context, interval time.Duration, report func(source.Poll))
	Nudge()
	AtFor(ctx context.Context, revision work.Revision) (*source.Commit, error)
	AuthorOf(ctx context.Context, edit work.Edit) (work.Author, error)
	Recall(pins []api.Pin)
}

// Status is a status.Branch.
type Status interface {
	fmt.Stringer
	Tip() string
	Moved(ctx context.Context) (bool, error)
	Load(ctx context.Context) (*record.Fleet, error)
	Store(ctx context.Context, fleet *record.Fleet, events []record.Event, now time.Time) error
}

// Desk is an approval.Desk.
type Desk interface {
	Handle(ctx context.Context, job approval.Job, head *source.Commit) work.Answer
	Publish(ctx context.Context, statuses []forge.Status) (again time.Time)
}

// Options are the parts and their pace.
type Options struct {
	Source     Source
	Status     Status
	Desk       Desk
	Connect    func(cluster string) (*rest.Config, error)
	Prometheus prometheus.Sources
	Endpoints  endpoint.Sources
	Log        *slog.Logger

	// Installation names a new status branch's objects. An existing branch has its own.
	Installation string
	Shard        string
	Location     record.Location

	Interval, StatusInterval time.Duration
	// Once ends the loop when nothing more can be done without a person or a long wait.
	Once bool
	// Ready, if set, is called once the record has been read.
	Ready func()
	// Leading, if set, is asked before every write to a cluster or the status branch.
	Leading func() bool
	// Stopped, if set, says why the operator has stopped all rollouts, or "".
	Stopped func() string
	// Observers are called on the loop's goroutine, and must not block.
	Observers []Observer

	// The rest may be empty. It lets a simulation decide what would be left to chance.
	Epoch string
	// Now is the wall clock.
	Now func() time.Time
	// Backlogged reports whether the clusters have enough work waiting to keep the processors busy.
	Backlogged func() bool
	// Pause is called, with a name for the occasion, wherever the order of goroutines could matter.
	Pause func(occasion ...string)
}

// Observer follows the loop.
type Observer interface {
	// Turned gives the working record, at least every half minute.
	Turned(*record.Fleet)
	Polled(error)
	// Pushed gives the record on the branch, and the one that was to replace it.
	Pushed(old, next *record.Fleet, err error)
}
