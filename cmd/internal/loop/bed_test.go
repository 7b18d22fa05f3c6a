package loop

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/cmd/internal/approval"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/internal/remote/forge"
	"github.com/fleetwave/fleetwave/internal/remote/git"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/simkube"
	"github.com/fleetwave/fleetwave/source"
	"github.com/fleetwave/fleetwave/status"
)

const statusInterval = 5 * time.Minute

// bed runs the loop on a virtual clock, with the clusters canary and prod. It is the loop's source, desk and status host too.
type bed struct {
	*git.Memory
	t        *testing.T
	files    files.Memory
	clusters map[string]*simkube.Cluster
	// stop ends the loop, and returns its error.
	stop func() error

	mu      sync.Mutex // guards the rest, and Memory
	commits []*source.Commit
	// building holds up polls, and loadTime reads of the status branch.
	building bool
	loadTime time.Duration
	// listTime holds up each look at the status branch's tip, and listError then fails it. lists counts them.
	listTime  time.Duration
	listError error
	lists     int
	// fetchError fails the next poll, and nudged asks for one.
	fetchError error
	nudged     chan struct{}
	// refusal answers each push, if it is set. pushes lists when they were tried.
	refusal error
	// lands lets a push take effect all the same.
	lands   bool
	pushes  []time.Time
	skew    time.Duration
	stopped string
	follows bool
	turns   int
}

// onBed runs a test on a fleet whose canary stage has the given fields, a minute after v1 was committed.
func onBed(t *testing.T, canary string, test func(*bed)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bed{Memory: git.NewMemory(), t: t, clusters: map[string]*simkube.Cluster{"canary": simkube.New("canary"), "prod": simkube.New("prod")}}
		b.nudged = make(chan struct{}, 1)
		b.files = files.Memory{
			"fleet.yaml": f.Clusters("canary", "prod") + f.Strategy(f.Stage("canary", canary), f.Stage("prod")),
			"shop.yaml":  f.Automatic("shop", "") + f.Namespace("shop") + f.Secret("shop/db", "example"),
		}
		b.release("v1")
		b.start()
		b.pass(time.Minute)
		test(b)
		_ = b.stop()
	})
}

func (b *bed) start(changes ...func(*Options)) {
	ctx, cancel := context.WithCancel(b.t.Context())
	options := Options{
		Source: b, Desk: b, Status: sharedBranch{status.Open(b, "status"), b}, Observers: []Observer{b}, Installation: "test", Log: slog.New(slog.DiscardHandler),
		Connect:  func(name string) (*rest.Config, error) { return b.clusters[name].Config(), nil },
		Interval: time.Second, StatusInterval: statusInterval, Epoch: "e",
		Now:     func() time.Time { return time.Now().Add(read(b, &b.skew)) },
		Stopped: func() string { return read(b, &b.stopped) },
		Leading: func() bool { return !read(b, &b.follows) },
	}
	for _, change := range changes {
		change(&options)
	}
	ended := make(chan error, 1)
	go func() {
		_, err := Run(ctx, options)
		ended <- err
	}()
	b.stop = sync.OnceValue(func() error {
		cancel()
		err := <-ended
		time.Sleep(shutdownGrace)
		return err
	})
}

func read[T any](b *bed, field *T) T {
	b.mu.Lock()
	defer b.mu.Unlock()
	return *field
}

func set[T any](b *bed, field *T, value T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*field = value
}

func (b *bed) release(version string) {
	b.files["app.yaml"] = f.ConfigMap("shop/app", version)
	commits := read(b, &b.commits)
	commit := &source.Commit{ID: fmt.Sprintf("%07d%033d", len(commits), 0), Set: source.Read(files.New(maps.Clone(b.files)), ".", nil)}
	set(b, &b.commits, append(commits, commit))
}

func (*bed) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// runs checks the versions on canary and prod.
func (b *bed) runs(canary, prod string) {
	b.t.Helper()
	for name, want := range map[string]string{"canary": canary, "prod": prod} {
		value, _ := object.Path{"data", "v"}.Get(b.clusters[name].Objects("shop")[object.Key{Kind: "ConfigMap", Namespace: "shop", Name: "app"}])
		if got, _ := value.(string); got != want {
			b.t.Fatalf("%s runs %q, want %q", name, got, want)
		}
	}
}

// recorded returns what the status branch holds. With edits, it first pushes those as another writer.
func (b *bed) recorded(edits ...func(*record.Fleet)) *record.Fleet {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	branch := status.Open(b.Memory, "status")
	fleet, err := branch.Load(b.t.Context())
	for i := 0; i < len(edits) && err == nil; i++ {
		// The branch stores only what differs from the record that it has loaded.
		edited := *fleet
		edited.Placements, fleet = maps.Clone(fleet.Placements), &edited
		edits[i](fleet)
		err = branch.Store(b.t.Context(), fleet, nil, time.Now())
	}
	if err != nil {
		b.t.Fatal(err)
	}
	return fleet
}

func (b *bed) Poll(_ context.Context, report func(source.Poll)) error {
	if err := read(b, &b.fetchError); err != nil {
		set(b, &b.fetchError, nil)
		report(source.Poll{Err: err})
		return err
	}
	if commits := read(b, &b.commits); !read(b, &b.building) {
		report(source.Poll{Head: commits[len(commits)-1]})
	}
	return nil
}

// Watch reports only news, so that no poll stands in for a timer of the loop's own.
func (b *bed) Watch(ctx context.Context, interval time.Duration, report func(source.Poll)) {
	for last := (*source.Commit)(nil); ctx.Err() == nil; {
		_ = b.Poll(ctx, func(poll source.Poll) {
			if poll.Head != last || poll.Err != nil {
				last = poll.Head
				report(poll)
			}
		})
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		case <-b.nudged:
			last = nil
		}
	}
}

func (b *bed) Nudge() {
	select {
	case b.nudged <- struct{}{}:
	default:
	}
}

func (b *bed) AtFor(_ context.Context, revision work.Revision) (*source.Commit, error) {
	for _, commit := range read(b, &b.commits) {
		if commit.ID == revision.Name {
			return commit, nil
		}
	}
	return nil, git.ErrNoRevision
}

func (*bed) AuthorOf(_ context.Context, edit work.Edit) (work.Author, error) {
	return work.Author{Commit: edit.Commit, Name: "on-call"}, nil
}

func (*bed) Recall([]api.Pin) {}

func (b *bed) List(ctx context.Context) (git.Refs, error) {
	select {
	case <-ctx.Done():
	case <-time.After(read(b, &b.listTime)):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lists++; b.listError != nil {
		return nil, b.listError
	}
	return b.Memory.List(ctx)
}

// sharedBranch holds the lock for a whole Load, since a commit reads its files from Memory as it goes, and another loop may be pushing.
type sharedBranch struct {
	*status.Branch
	bed *bed
}

func (s sharedBranch) Load(ctx context.Context) (*record.Fleet, error) {
	time.Sleep(read(s.bed, &s.bed.loadTime))
	s.bed.mu.Lock()
	defer s.bed.mu.Unlock()
	return s.Branch.Load(ctx)
}

func (b *bed) Push(ctx context.Context, branch, expected string, draft *git.Draft) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pushes = append(b.pushes, time.Now()); b.refusal != nil {
		if b.lands {
			_ = b.Memory.Push(ctx, branch, expected, draft)
		}
		return b.refusal
	}
	return b.Memory.Push(ctx, branch, expected, draft)
}

func (b *bed) Turned(*record.Fleet) {
	// A loop that spins would keep the virtual clock from moving, and the test from ending.
	const tooMany = 100_000
	if set(b, &b.turns, read(b, &b.turns)+1); read(b, &b.turns) > tooMany {
		panic("the loop decides without end")
	}
}

func (*bed) Polled(error)                                                     {}
func (*bed) Pushed(_, _ *record.Fleet, _ error)                               {}
func (*bed) Handle(context.Context, approval.Job, *source.Commit) work.Answer { return work.Answer{} }
func (*bed) Publish(context.Context, []forge.Status) (never time.Time)        { return }
