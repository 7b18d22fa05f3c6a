package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// page is what a proxy answers.
type page struct {
	code              int
	contentType, body string
}

func (p page) reply() *http.Response {
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", p.contentType)
	reply.Header().Set("Location", "http://sign-in.invalid/")
	reply.WriteHeader(p.code)
	fmt.Fprint(reply, p.body)
	return reply.Result()
}

func pages() (all []page) {
	for _, code := range []int{200, 204, 302, 400, 401, 403, 404, 409, 413, 422, 429, 500, 502, 503, 504} {
		all = append(all, page{code, "text/html", "<html>private words</html>"}, page{code, "application/json", ""},
			page{code, "application/json", `{"items":[],"message":"private words"}`})
	}
	return all
}

func TestWhateverAProxySaysIsAnOutage(t *testing.T) {
	all := pages()
	for _, code := range []int{403, 404, 503} {
		all = append(all, page{code, "application/json", fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d}`, code)})
	}
	for _, answer := range all {
		for _, fromTheStart := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				b := newBed(t)
				old := b.rendering(f.ConfigMap("default/app", "v1") + f.Workload("Deployment", "default/old", "old", ""))
				next := b.rendering(f.ConfigMap("default/app", "v2") + f.Job("default/new", "new", ""))
				if !fromTheStart {
					b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1}, Wanted: old}})
					b.settle()
				}
				b.stand(func(r *http.Request, _ forward) *http.Response {
					if r.URL.Host != "a" {
						t.Errorf("%+v was followed to %s", answer, r.URL)
					}
					return answer.reply()
				})
				b.Assign("a", map[string]*work.Assignment{"shop": {
					Terms: work.Terms{Grant: 2}, Wanted: next, Inventory: map[int]*contents.Rendering{0: old, 1: next}, Prune: true,
				}})
				time.Sleep(time.Minute)
				report, _ := b.settle()
				if report.Health != record.Unreachable || report.Inventory != nil || answer.code != 401 && strings.Contains(report.Message, "private") {
					t.Errorf("%+v gives %+v", answer, report)
				}
				b.stand(nil)
				time.Sleep(time.Minute)
				if report, _ := b.settle(); report.Health != record.Healthy || report.Leftovers != 0 {
					t.Errorf("after %+v: %+v", answer, report)
				}
			})
		}
	}
}

// A proxy that comes and goes, or that guards some paths, lets a probe through.
func TestAProxyThatAnswersForOneKindSaysNothingOfItsObjects(t *testing.T) {
	for _, answer := range pages() {
		synctest.Test(t, func(t *testing.T) {
			b := newBed(t)
			b.stand(func(r *http.Request, next forward) *http.Response {
				if strings.HasPrefix(r.URL.Path, "/apis/apps") {
					return answer.reply()
				}
				return next()
			})
			old := b.rendering(f.Workload("Deployment", "default/old", "old", ""))
			b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 2}, Inventory: map[int]*contents.Rendering{0: old}, Prune: true}})
			if report, _ := b.settle(); report.Health != record.Unreachable || report.Inventory != nil {
				t.Errorf("%+v gives %+v", answer, report)
			}
		})
	}
}

func TestAProxyThatOnlyStripsHeadersChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		b.stand(func(_ *http.Request, next forward) *http.Response {
			reply := next()
			reply.Header.Del("Audit-Id")
			return reply
		})
		gone := b.rendering(f.Doc("example.com/v1", "Widget", "default/w", "") + f.Doc("apps/v1beta1", "Deployment", "default/old", ""))
		b.Assign("a", map[string]*work.Assignment{"shop": {
			Terms: work.Terms{Grant: 1}, Wanted: b.rendering(f.ConfigMap("new/app", "v1")), Inventory: map[int]*contents.Rendering{0: gone}, Prune: true,
		}})
		if report, _ := b.settle(); report.Health != record.Healthy || len(report.Inventory) != 1 {
			t.Errorf("got %+v", report)
		}
	})
}

func TestAClusterWhoseFirewallRefusesAWriteStaysUnreachable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		b.stand(func(r *http.Request, next forward) *http.Response {
			if r.Method == http.MethodPatch {
				return page{http.StatusForbidden, "text/html", "blocked"}.reply()
			}
			return next()
		})
		wanted := b.rendering(f.ConfigMap("default/app", "v1"))
		for _, lookOnly := range []bool{false, true} {
			b.Assign("a", map[string]*work.Assignment{"shop": {Terms: work.Terms{Grant: 1, Held: 1, LookOnly: lookOnly}, Wanted: wanted}})
			if report, _ := b.settle(); report.Health != record.Unreachable {
				t.Errorf("got %+v", report)
			}
		}
		b.stand(nil)
		time.Sleep(time.Minute)
		if report, _ := b.settle(); report.Health != record.Starting || len(b.cluster.Objects("default")) > 0 {
			t.Errorf("got %+v, and the cluster has %v", report, b.cluster.Objects("default"))
		}
	})
}
