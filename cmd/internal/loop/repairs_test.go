package loop

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// startLaggard replaces the loop with one that would hear of a commit, or of another writer, only after an hour.
func (b *bed) startLaggard(changes ...func(*Options)) {
	_ = b.stop()
	b.start(append(changes, func(o *Options) { o.Interval = time.Hour })...)
	b.pass(time.Minute)
}

// withdrawByRival has a second loop take the placement off both clusters, and end.
func (b *bed) withdrawByRival() {
	stop := b.stop
	delete(b.files, "shop.yaml")
	b.release("v1")
	b.start(func(o *Options) { o.StatusInterval = time.Second })
	b.pass(2 * time.Minute)
	_, b.stop = b.stop(), stop
}

func TestWhatAnotherProcessHasPrunedIsNotPutBack(t *testing.T) {
	onBed(t, "", func(b *bed) {
		b.startLaggard()
		b.withdrawByRival()
		b.runs("", "")
	})
}

func TestWhatAnotherProcessHasLetGoIsNotAdoptedAgain(t *testing.T) {
	onBed(t, "", func(b *bed) {
		b.files["shop.yaml"] = f.Placement("shop", "strategy: {deleteStrategy: {propagationPolicy: Abandon}}") + f.Namespace("shop")
		b.release("v1")
		b.pass(time.Minute)
		b.startLaggard()
		b.withdrawByRival()
		b.runs("v1", "v1")
		for key, doc := range b.clusters["prod"].Objects("shop") {
			if _, marked := (object.Path{"metadata", "labels", object.InstallationLabel}).Get(doc); marked {
				b.t.Errorf("%s still has our marks", key)
			}
		}
	})
}

func TestOnceAnotherWriterIsKnownARepairWaitsLongerForGit(t *testing.T) {
	onBed(t, "", func(b *bed) {
		b.startLaggard()
		b.recorded(func(theirs *record.Fleet) { theirs.Ledger.RetiredPlacements = map[string]int{"theirs": 7} })
		b.loseApp("prod")
		b.pass(time.Minute)
		b.runs("v1", "v1")
		set(b, &b.listTime, 5*gitPatience)
		b.withdrawByRival()
		b.runs("", "")
	})
}

func TestTheTimeThatAProcessIsSuspendedDoesNotCountAgainstGit(t *testing.T) {
	onBed(t, "", func(b *bed) {
		const suspension = 20 * time.Second
		var wakes time.Time
		b.startLaggard(func(o *Options) {
			// It stands still from just after its first question, and so does the request.
			o.Pause = func(occasion ...string) {
				if read(b, &wakes).IsZero() && occasion[0] == "repair" {
					set(b, &wakes, time.Now().Add(suspension))
				} else if occasion[0] != "pass" {
					time.Sleep(time.Until(read(b, &wakes)))
				}
			}
		})
		set(b, &b.listTime, suspension+time.Second)
		b.withdrawByRival()
		b.runs("", "")
	})
}

func TestARepairWaitsLittleForGit(t *testing.T) {
	for name, c := range map[string]struct {
		listTime, repaired time.Duration
		listError          error
	}{
		"that answers": {listTime: time.Second / 4, repaired: time.Second / 4},
		"that refuses": {listTime: time.Second / 4, repaired: time.Second / 4, listError: errors.New("bad gateway")},
		"that hangs":   {listTime: time.Hour, repaired: gitPatience},
	} {
		t.Run(name, func(t *testing.T) {
			onBed(t, "", func(b *bed) {
				// The first time, progress is waiting for its push.
				for range 2 {
					b.pass(time.Second)
					set(b, &b.listTime, c.listTime)
					set(b, &b.listError, c.listError)
					b.loseApp("prod")
					b.pass(c.repaired - time.Millisecond)
					b.runs("v1", "")
					b.pass(time.Millisecond)
					b.runs("v1", "v1")
					b.pass(statusInterval + 20*time.Second)
				}
			})
		})
	}
}

func TestOneFailureOfGitLetsTheRepairsAroundItGoOn(t *testing.T) {
	onBed(t, "", func(b *bed) {
		b.startLaggard()
		set(b, &b.listTime, time.Second)
		set(b, &b.listError, errors.New("bad gateway"))
		lists := read(b, &b.lists)
		for _, cluster := range []string{"canary", "prod"} {
			b.loseApp(cluster)
			b.pass(time.Second / 2)
		}
		b.runs("v1", "v1")
		b.loseApp("prod")
		b.pass(0)
		if b.runs("v1", "v1"); read(b, &b.lists) != lists+1 {
			b.t.Errorf("git was asked %d times", read(b, &b.lists)-lists)
		}
	})
}

// refusing is a way to a cluster that admits no change, and counts the tries.
type refusing struct {
	http.RoundTripper
	tries *atomic.Int32
}

func (r refusing) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return r.RoundTripper.RoundTrip(request)
	}
	r.tries.Add(1)
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", "application/json")
	reply.WriteHeader(http.StatusForbidden)
	reply.Body.WriteString(`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Forbidden", "code": 403}`)
	return reply.Result(), nil
}

func TestARepairThatTheClusterRefusesAsksGitOnce(t *testing.T) {
	onBed(t, "", func(b *bed) {
		var tries atomic.Int32
		b.startLaggard(func(o *Options) {
			o.Connect = func(name string) (*rest.Config, error) {
				config := b.clusters[name].Config()
				config.Transport = refusing{config.Transport, &tries}
				return config, nil
			}
		})
		lists := read(b, &b.lists)
		b.loseApp("prod")
		if b.pass(10 * time.Minute); tries.Load() < 5 || read(b, &b.lists) != lists+1 {
			b.t.Errorf("for %d tries, git was asked %d times", tries.Load(), read(b, &b.lists)-lists)
		}
	})
}

// outrun is a status branch that someone else has written, and for which we have nothing to commit.
type outrun struct{ Status }

func (outrun) Tip() string                         { return "ours" }
func (outrun) Moved(context.Context) (bool, error) { return true, nil }

func (outrun) Store(context.Context, *record.Fleet, []record.Event, time.Time) error { return nil }

func TestAPushWithNothingToCommitIsNoAnswerForARepair(t *testing.T) {
	l := &loop{ctx: t.Context(), fleet: &record.Fleet{}}
	l.Options = Options{Status: outrun{}, Now: time.Now, Pause: func(...string) {}, Log: slog.New(slog.DiscardHandler)}
	l.world.Durable, l.repairs.waiting = &record.Fleet{}, []chan struct{}{make(chan struct{})}
	l.maybeStore()
	l.tasks.Wait()
	l.drain()
	if l.answerRepairs(); len(l.repairs.asking) != 1 {
		t.Error("the repair was let go on")
	}
}
