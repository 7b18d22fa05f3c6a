package loop

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/cmd/internal/approval"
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

// slowSource answers once built is closed.
type slowSource struct {
	head  *source.Commit
	built chan struct{}
}

func (s slowSource) Poll(ctx context.Context, report func(source.Poll)) error {
	select {
	case <-s.built:
		report(source.Poll{Head: s.head})
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (s slowSource) Watch(ctx context.Context, _ time.Duration, report func(source.Poll)) {
	_ = s.Poll(ctx, report)
}

func (s slowSource) AtFor(context.Context, string, []map[string]string) (*source.Commit, error) {
	return s.head, nil
}

type noDesk struct{}

func (noDesk) Handle(context.Context, approval.Job, *source.Commit) work.Answer { return work.Answer{} }
func (noDesk) Publish(context.Context, []forge.Status)                          {}

// stopAfterPoll ends the loop once it has decided with a head.
type stopAfterPoll struct {
	polled bool
	stop   func()
}

func (o *stopAfterPoll) Polled(error)                     { o.polled = true }
func (*stopAfterPoll) Pushed(_, _ *record.Fleet, _ error) {}
func (o *stopAfterPoll) Turned(*record.Fleet) {
	if o.polled {
		o.stop()
	}
}

func TestAStartRepairsDriftBeforeTheHeadIsBuiltAndRecordsNothing(t *testing.T) {
	member, written := simkube.New("a"), make(chan simkube.Write, 100)
	member.Written = func(write simkube.Write) { written <- write }
	server := httptest.NewServer(member)
	defer server.Close()
	tree := files.Memory{"all.yaml": f.Clusters("a") + f.Placement("shop", "") + f.Namespace("shop") + f.ConfigMap("shop/app", "v1") +
		// Its value comes from the commit, which is not there yet either.
		f.Secret("shop/db", "example")}
	head, host := &source.Commit{ID: "c0ffee", Set: source.Read(files.New(tree), ".", nil)}, git.NewMemory()
	options := func(built chan struct{}) Options {
		return Options{
			Source: slowSource{head, built}, Status: status.Open(host, "status"), Desk: noDesk{}, Installation: "test", Log: slog.New(slog.DiscardHandler),
			Connect: func(string) (*rest.Config, error) { return &rest.Config{Host: server.URL}, nil },
		}
	}
	built := make(chan struct{})
	close(built)
	first := options(built)
	first.Once = true
	if fleet, err := Run(t.Context(), first); err != nil || fleet.Judge().Verdict != record.Fine {
		t.Fatalf("the first run gave %v", err)
	}
	member.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodDelete, "/api/v1/namespaces/shop/configmaps/app", nil))
	for len(written) > 0 {
		<-written
	}

	// The deadline only ends a test that has failed.
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	built = make(chan struct{})
	second := options(built)
	second.Observers = []Observer{&stopAfterPoll{stop: stop}}
	ended := make(chan error, 1)
	go func() {
		_, err := Run(ctx, second)
		ended <- err
	}()
	select {
	case write := <-written:
		if write.Key.Name != "app" || write.After == nil {
			t.Errorf("got %+v, want the ConfigMap back", write)
		}
	case <-ctx.Done():
		t.Error("nothing was repaired while the head was being built")
	}
	close(built)
	if err := <-ended; err != nil || second.Status.Tip() != first.Status.Tip() {
		t.Errorf("the restart gave %v, and moved the status branch from %s to %s", err, first.Status.Tip(), second.Status.Tip())
	}
}
