package cluster

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/fleetwave/fleetwave/apply/internal/batch"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// formerSchema leaves a field out of events, as a stream does that began before its CRD had it.
type formerSchema struct{ io.ReadCloser }

func (s formerSchema) Read(into []byte) (int, error) {
	n, err := s.ReadCloser.Read(into)
	return copy(into, bytes.ReplaceAll(into[:n], []byte(`"colour":"red",`), nil)), err
}

func TestAFieldThatOnlyAStreamLacksIsNotIgnored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		var conflicts atomic.Bool
		b.stand(func(r *http.Request, forward forward) *http.Response {
			if r.URL.Query().Has("dryRun") && conflicts.Load() {
				const conflict = `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Conflict","code":409}`
				return &http.Response{StatusCode: http.StatusConflict, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewBufferString(conflict))}
			}
			reply := forward()
			if r.URL.Query().Has("watch") {
				reply.Body = formerSchema{reply.Body}
			}
			return reply
		})
		wanted := b.rendering(f.Doc("v1", "ConfigMap", "default/app", "data: {colour: red, size: '1'}"))
		b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1}, Wanted: wanted}})
		b.settle()
		conflicts.Store(true)
		b.cluster.Send(http.MethodPatch, "/api/v1/namespaces/default/configmaps/app", `{"data":{"theirs":"x"}}`)
		if report, _ := b.settle(); report.Failures != nil {
			t.Errorf("after a dry run that came too late, got %+v", report)
		}
		conflicts.Store(false)
		b.settle()
		b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 2}, Wanted: wanted}})
		if report, requests := b.settle(); report.Health != record.Healthy || requests != nil {
			t.Errorf("once a reply has had the field, got %+v after %q", report, requests)
		}
	})
}

func TestALapsingGrantIsSoughtOnTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		unchanged := f.ConfigMap("default/same", "x")
		first, second := b.rendering(f.ConfigMap("default/app", "v1")+unchanged), b.rendering(f.ConfigMap("default/app", "v2")+unchanged)
		b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1}, Wanted: first}})
		b.settle()
		b.deaf.Store(true)
		b.asAnotherProcess(&work.Assignment{Terms: work.Terms{Grant: 2}, Wanted: second})
		b.settle()
		b.Assign("a", map[string]*work.Assignment{"shop": {
			Terms: work.Terms{Grant: 1}, Wanted: first, Inventory: map[int]*contents.Rendering{0: first, 1: second}, Lapsing: 2,
		}})
		if report, requests := b.settle(); report.Ahead != 2 || fmt.Sprint(requests) != "[GET /api/v1/namespaces/default/configmaps/app]" {
			t.Errorf("got %+v after %q", report, requests)
		}
	})
}

func TestEachLaterStampIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		holding := func(grant int64, app, web string) *work.Assignment {
			manifests := f.ConfigMap("default/app", app) + f.ConfigMap("default/same", "x") + f.ConfigMap("default/web", web)
			return &work.Assignment{Terms: work.Terms{Grant: grant}, Wanted: b.rendering(manifests)}
		}
		b.asAnotherProcess(holding(2, "v2", "v2"))
		b.asAnotherProcess(holding(3, "v3", "v2"))
		b.Assign("a", map[string]*work.Assignment{"shop": holding(1, "v1", "v1")})
		if report, _ := b.settle(); report.Ahead != 3 || fmt.Sprint(report.Later) != "[2 3]" || report.Witness.Name != "app" {
			t.Errorf("got %+v", report)
		}
	})
}

func TestASnapshotStaysInTheInventoryWhileOnlyTheWatchLacksItsObjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		app := f.ConfigMap("default/app", "v1")
		first, second := b.rendering(app), b.rendering(app+f.ConfigMap("default/extra", "x"))
		b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1}, Wanted: first}})
		b.settle()
		b.deaf.Store(true)
		b.asAnotherProcess(&work.Assignment{Terms: work.Terms{Grant: 2}, Wanted: second})
		b.Assign("a", map[string]*work.Assignment{"shop": {
			Terms: work.Terms{Grant: 3}, Wanted: first, Inventory: map[int]*contents.Rendering{0: first, 1: second}, Shedding: true,
		}})
		if report, requests := b.settle(); report.Leftovers != 1 {
			t.Errorf("got %+v after %q", report, requests)
		}
	})
}

func (b *bed) asAnotherProcess(assignment *work.Assignment) {
	other := NewFleet(Options{Installation: "test", Epoch: "e", Connect: b.options.Connect, Log: b.options.Log, Report: func(_, _ string, _ work.Report) {}})
	defer other.Close()
	other.Assign("a", map[string]*work.Assignment{"shop": assignment})
	synctest.Wait()
}

func TestALostWorkloadThatIsPutBackWhileAHookRunsIsNoFirstInstall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, web := newBed(t), object.Key{Group: "apps", Kind: "Deployment", Namespace: "default", Name: "web"}
		first, second := b.hooked(f.Workload("Deployment", "default/web", "web:1", ""), "migrate"), b.hooked(f.Workload("Deployment", "default/web", "web:2", ""), "broken")
		b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1, Held: 1}, Wanted: first}})
		b.settle()
		b.Assign("a", map[string]*work.Assignment{"shop": nil})
		if status := b.cluster.Send(http.MethodDelete, "/apis/apps/v1/namespaces/default/deployments/web", ""); status != http.StatusOK {
			t.Fatalf("deleting gives %d", status)
		}
		b.settle()
		b.Assign("a", map[string]*work.Assignment{"shop": {
			Terms: work.Terms{Grant: 2, Held: 2}, Wanted: second, Proven: first, Inventory: map[int]*contents.Rendering{0: first, 1: second},
			Batches: []work.Batch{{Workload: web, Shape: batch.Start(0, 1, &kruise.Rollout{}), Stable: first, Update: second}},
		}})
		report, _ := b.settle()
		if held := fmt.Sprint(b.cluster.Objects("default")[web]["spec"]); !strings.Contains(held, "web:1") || report.Workloads[web].UID == "" {
			t.Errorf("the cluster holds %s, and reports %+v", held, report.Workloads)
		}
	})
}

// hooked is a rendering of some manifests with a hook before them.
func (b *bed) hooked(manifests, migration string) *contents.Rendering {
	objects := b.rendering(manifests + f.Job("default/migrate, annotations: {fleetwave.dev/hook: before}", migration, "")).Objects
	object.Find(objects, object.Key{Group: "batch", Kind: "Job", Namespace: "default", Name: "migrate"}).Role = object.Hook
	return contents.New(objects, nil, nil, nil).For("a", nil)
}

// A Secret's hash leaves its values out, so it looks the same in every release.
func TestASecretOfTheNextReleaseIsNotPutBackWhileThatWaitsForAHook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		secret := func(password string) string {
			return f.Doc("v1", "Secret", "default/password", "data: {password: "+password+"}")
		}
		first, second := b.hooked(secret("b2xk"), "migrate"), b.hooked(secret("bmV3"), "broken")
		b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1, Held: 1}, Wanted: first}})
		if report, _ := b.settle(); report.Health != record.Healthy {
			t.Fatalf("got %+v", report)
		}
		b.asAnotherProcess(&work.Assignment{Terms: work.Terms{Grant: 2, Held: 2}, Wanted: b.rendering(secret("bmV3"))})
		b.Assign("a", map[string]*work.Assignment{"shop": {
			Terms: work.Terms{Grant: 2, Held: 2}, Wanted: second, Proven: first, Inventory: map[int]*contents.Rendering{0: first, 1: second},
		}})
		b.settle()
		held := b.cluster.Objects("default")[object.Key{Kind: "Secret", Namespace: "default", Name: "password"}]
		if got := fmt.Sprint(held["data"]); got != "map[password:bmV3]" {
			t.Errorf("the Secret holds %s", got)
		}
	})
}
