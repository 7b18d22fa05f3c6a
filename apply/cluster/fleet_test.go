package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/simkube"
)

// bed is a Fleet with one simulated cluster, on a virtual clock.
type bed struct {
	*Fleet
	t       *testing.T
	cluster *simkube.Cluster

	mu      sync.Mutex // guards the rest
	reports map[string]work.Report
	// requests are those since the last call of settle, as "USER METHOD PATH".
	requests []string
	// proxy, if set, stands before the cluster.
	proxy func(*http.Request, forward) *http.Response

	// deaf keeps events from watches, and losesReply loses that of the next write.
	deaf, losesReply atomic.Bool
}

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) { return t(request) }

func newBed(t *testing.T) *bed {
	b := &bed{t: t, cluster: simkube.New("a"), reports: map[string]work.Report{}}
	connect := func(string) (*rest.Config, error) {
		config := b.cluster.Config()
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return transport(func(r *http.Request) (*http.Response, error) {
				b.mu.Lock()
				b.requests = append(b.requests, strings.TrimSpace(r.Header.Get("Impersonate-User")+" "+r.Method+" "+r.URL.Path))
				proxy := b.proxy
				b.mu.Unlock()
				if proxy == nil {
					return b.carry(next, r)
				}
				var err error
				return proxy(r, func() (reply *http.Response) {
					reply, err = b.carry(next, r)
					return cmp.Or(reply, &http.Response{Header: http.Header{}})
				}), err
			})
		})
		return config, nil
	}
	b.Fleet = NewFleet(Options{Installation: "test", Epoch: "e", Connect: connect, Log: slog.New(slog.DiscardHandler), Report: func(placement, _ string, report work.Report) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.reports[placement] = report
	}})
	t.Cleanup(b.Close)
	return b
}

// forward passes a request on to the cluster.
type forward func() *http.Response

func (b *bed) stand(proxy func(*http.Request, forward) *http.Response) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.proxy = proxy
}

func (b *bed) carry(next http.RoundTripper, r *http.Request) (*http.Response, error) {
	if r.URL.Query().Get("watch") == "true" {
		return b.cluster.Stream(r, func(_ context.Context, deliver func() error) error {
			if b.deaf.Load() {
				return nil
			}
			return deliver()
		}), nil
	}
	reply, err := next.RoundTrip(r)
	if err == nil && r.Method == http.MethodPatch && b.losesReply.Swap(false) {
		return nil, errors.Join(syscall.ECONNRESET, reply.Body.Close())
	}
	return reply, err
}

func (b *bed) rendering(manifests string) *contents.Rendering {
	r := &contents.Rendering{}
	for _, manifest := range strings.Split(manifests, "---\n")[1:] {
		data, err := yaml.YAMLToJSON([]byte(manifest))
		if err != nil {
			b.t.Fatal(err)
		}
		r.Objects = append(r.Objects, object.New(object.Decode(data)))
	}
	object.Sort(r.Objects)
	return r
}

// settle lets a second pass, and returns placement shop's report and the requests made.
func (b *bed) settle() (work.Report, []string) {
	time.Sleep(time.Second)
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	requests := b.requests
	b.requests = nil
	return b.reports["shop"], requests
}

func TestReportDiffFollowsManyObjectsWithOneWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const configMaps, read = "/api/v1/namespaces/default/configmaps", "tenant GET /api/v1/namespaces/default/configmaps"
		b := newBed(t)
		put := func(name, value string) {
			b.cluster.Send(http.MethodDelete, configMaps+"/"+name, "")
			b.cluster.Send(http.MethodPost, configMaps, fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"v":%q}}`, name, value))
		}
		for i := range 29 {
			put(fmt.Sprint("c", i), "x")
		}
		b.Assign("a", map[string]*work.Assignment{"shop": {
			Terms: work.Terms{Grant: 1, Strategy: api.ApplyStrategy{Type: api.ReportDiff}}, User: "tenant", Wanted: b.rendering(f.ConfigMaps("default", 30)),
		}})
		// The other watch is on our own objects, and looks for a later grant.
		report, requests := b.settle()
		if reads := strings.Count(strings.Join(requests, "\n"), read); len(report.Diffs) != 1 || b.cluster.Watches() != 2 || reads != 30 {
			t.Fatalf("got %d watches, %d reads as the tenant, and %+v", b.cluster.Watches(), reads, report)
		}
		for _, step := range []struct {
			what         string
			do           func()
			reads, diffs int
		}{
			{"a stranger changes", func() { put("stranger", "x") }, 0, 1},
			{"the absent one comes", func() { put("c29", "x") }, 1, 0},
			{"one is edited", func() { b.cluster.Send(http.MethodPatch, configMaps+"/c7", `{"data":{"v":"y"}}`) }, 1, 1},
			{"it is edited back", func() { b.cluster.Send(http.MethodPatch, configMaps+"/c7", `{"data":{"v":"x"}}`) }, 1, 0},
			{"one goes", func() { b.cluster.Send(http.MethodDelete, configMaps+"/c8", "") }, 1, 1},
		} {
			step.do()
			if report, requests := b.settle(); !slices.Equal(requests, slices.Repeat([]string{read}, step.reads)) || len(report.Diffs) != step.diffs {
				t.Errorf("%s: got %q and %+v", step.what, requests, report.Diffs)
			}
		}
		b.Assign("a", map[string]*work.Assignment{"shop": nil})
		if b.settle(); b.cluster.Watches() != 0 {
			t.Errorf("%d watches outlive their placement", b.cluster.Watches())
		}
	})
}

func TestTheLastStateOfAPrunedJobIsLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		var last *contents.Rendering
		release := func(n int) object.Key {
			wanted := b.rendering(f.Job(fmt.Sprint("default/migrate-", n), "migrate", ""))
			b.Assign("a", map[string]*work.Assignment{"shop": {
				Terms: work.Terms{Grant: int64(n)}, Wanted: wanted, Inventory: map[int]*contents.Rendering{n - 1: cmp.Or(last, wanted), n: wanted}, Prune: true,
			}})
			if report, _ := b.settle(); report.Health != record.Healthy || report.Leftovers != 0 {
				t.Fatalf("got %+v", report)
			}
			last = wanted
			return wanted.Objects[0].Key
		}
		first, second := release(1), release(2)
		time.Sleep(2 * expiredJobAge)
		release(3)
		jobs := b.member("a").slots["shop"].using[0]
		if old, recent := jobs.TakeExpired(first), jobs.TakeExpired(second); old != nil || recent == nil {
			t.Errorf("the watch has %v of the Job pruned two hours ago, and %v of the one pruned just now", old, recent)
		}
	})
}

func TestAClusterThatIsOnlyLookedAtMustAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		wanted := b.rendering(f.ConfigMap("default/app", "v1"))
		b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1}, Wanted: wanted}})
		b.settle()
		b.cluster.SetFaults(simkube.Faults{Hang: true})
		b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1, LookOnly: true}, Wanted: wanted}})
		if report, _ := b.settle(); report.Terms.LookOnly {
			t.Errorf("silent watches gave %+v", report)
		}
		b.cluster.SetFaults(simkube.Faults{})
		time.Sleep(2 * time.Minute)
		if report, _ := b.settle(); !report.Terms.LookOnly || report.Health != record.Starting {
			t.Errorf("a server that answers gave %+v", report)
		}
	})
}

func TestAJobThatWasPrunedRunsAgainWhenItIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		job := b.rendering(f.Job("default/migrate", "migrate", ""))
		for i, wanted := range []*contents.Rendering{job, nil, job} {
			grant := int64(i + 1)
			b.Assign("a", map[string]*work.Assignment{"shop": {
				Terms: work.Terms{Grant: grant, Held: grant}, Wanted: wanted, Inventory: map[int]*contents.Rendering{0: job}, Prune: true,
			}})
			b.settle()
			if _, found := b.cluster.Objects("default")[job.Objects[0].Key]; found != (wanted != nil) {
				t.Errorf("at grant %d the Job is there: %v", grant, found)
			}
		}
	})
}

func TestSilentWatchesDoNotEndAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		wanted := b.rendering(f.ConfigMap("default/app", "v1"))
		for _, step := range []struct {
			hang    bool
			recheck time.Time
			want    record.Health
		}{{false, time.Time{}, record.Healthy}, {true, time.Now(), record.Unreachable}, {true, time.Time{}, record.Unreachable}, {false, time.Time{}, record.Healthy}} {
			b.cluster.SetFaults(simkube.Faults{Hang: step.hang})
			b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1}, Wanted: wanted, Recheck: step.recheck}})
			time.Sleep(server.ReadTimeout)
			if report, _ := b.settle(); report.Health != step.want {
				t.Fatalf("%+v: got %+v", step, report)
			}
		}
	})
}

func TestAWriteWhoseReplyWasLostIsUndoneThoughTheWatchIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		assign := func(grant int64, version string) {
			b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: grant}, Wanted: b.rendering(f.ConfigMap("default/app", version))}})
		}
		assign(1, "v1")
		b.settle()
		b.deaf.Store(true)
		b.losesReply.Store(true)
		assign(2, "v2")
		synctest.Wait()
		assign(3, "v1")
		time.Sleep(time.Minute)
		report, _ := b.settle()
		if got := fmt.Sprint(b.cluster.Objects("default")); b.losesReply.Load() || report.Health != record.Healthy || !strings.Contains(got, "v:v1") {
			t.Errorf("got %+v, and the cluster has %s", report, got)
		}
	})
}

func TestABatchDoesNotTakeAWatchsWordThatItsWorkloadIsAbsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		stable, update := b.rendering(f.Workload("Deployment", "default/web", "web:1", "")), b.rendering(f.Workload("Deployment", "default/web", "web:2", ""))
		web := stable.Objects[0]
		b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1}, Inventory: map[int]*contents.Rendering{0: stable}}})
		b.settle()
		b.deaf.Store(true)
		earlier := web.Reveal()
		object.Path{"metadata", "labels"}.Set(earlier, map[string]any{object.InstallationLabel: "test"})
		b.cluster.Send(http.MethodPost, "/apis/apps/v1/namespaces/default/deployments", string(object.Encode(earlier)))
		b.Assign("a", map[string]*work.Assignment{"shop": {
			Terms: work.Terms{Grant: 2}, Wanted: update, Inventory: map[int]*contents.Rendering{0: stable, 1: update},
			Batches: []work.Batch{{Workload: web.Key, Stable: stable, Update: update}},
		}})
		synctest.Wait()
		b.mu.Lock()
		defer b.mu.Unlock()
		if seen := b.reports["shop"].Workloads[web.Key]; seen.UID == "" {
			t.Errorf("got %+v", seen)
		}
	})
}
