package e2e

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/apply/cluster"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// driver gives a real cluster assignments with no git and no program in between, for tests that need hundreds.
type driver struct {
	*cluster.Fleet

	mu      sync.Mutex // guards the rest
	reports map[string]work.Report
	// stored lists the writes that the server took.
	stored []string
}

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) { return t(request) }

func (w *world) drive(name string) *driver {
	d := &driver{reports: map[string]work.Report{}}
	d.Fleet = cluster.NewFleet(cluster.Options{
		Installation: w.ns, Epoch: "e", Log: slog.New(slog.DiscardHandler),
		Connect: func(string) (*rest.Config, error) {
			config := rest.CopyConfig(planes.Clusters[name])
			config.Wrap(d.counting)
			return config, nil
		},
		Report: func(placement, _ string, report work.Report) {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.reports[placement] = report
		},
	})
	w.t.Cleanup(d.Close)
	return d
}

func (d *driver) counting(next http.RoundTripper) http.RoundTripper {
	return transport(func(r *http.Request) (*http.Response, error) {
		reply, err := next.RoundTrip(r)
		if err == nil && reply.StatusCode/100 == 2 && r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.stored = append(d.stored, r.Method+" "+r.URL.Path)
		}
		return reply, err
	})
}

func (d *driver) report(placement string) work.Report {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reports[placement]
}

func (w *world) parse(manifest string) map[string]any {
	w.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(w.expand(manifest)))
	if err != nil {
		w.t.Fatalf("%v:\n%s", err, manifest)
	}
	return object.Decode(data)
}

func holding(doc map[string]any) *contents.Rendering {
	return &contents.Rendering{Objects: []*object.Object{object.New(doc)}}
}

// series is one placement on the cluster staging, whose releases a driver carries out.
type series struct {
	*world
	*driver
	// settings are the next assignment's, but for its content.
	settings work.Assignment
}

func newSeries(t *testing.T) *series {
	w := parallel(t)
	w.request(staging, http.MethodPost, "namespaces", "", "application/yaml", f.Namespace("NS"))
	return &series{world: w, driver: w.drive(staging), settings: work.Assignment{Prune: true}}
}

// release assigns new content. As in a record, the old stays in the inventory until the cluster has been seen healthy without it.
func (s *series) release(manifests string) {
	s.t.Helper()
	a, wanted := &s.settings, &contents.Rendering{}
	for _, manifest := range strings.Split(manifests, "---\n")[1:] {
		wanted.Objects = append(wanted.Objects, object.New(s.parse(manifest)))
	}
	object.Sort(wanted.Objects)
	inventory := map[int]*contents.Rendering{int(a.Grant + 1): wanted}
	if maps.Copy(inventory, a.Inventory); s.isClean() {
		maps.DeleteFunc(inventory, func(index int, _ *contents.Rendering) bool { return index < int(a.Grant) })
	}
	a.Grant, a.Wanted, a.Inventory = a.Grant+1, wanted, inventory
	s.Assign(staging, map[string]*work.Assignment{s.ns: new(*a)})
}

func (s *series) isClean() bool {
	report := s.report(s.ns)
	return report.Grant == s.settings.Grant && report.Health == record.Healthy && report.Leftovers == 0
}

// rollOut releases, and waits for health and for the end of pruning.
func (s *series) rollOut(manifests string) {
	s.t.Helper()
	s.release(manifests)
	s.until("it is healthy and clean", s.isClean)
}

// restart goes on with a process that remembers nothing.
func (s *series) restart() {
	s.Close()
	s.driver = s.drive(staging)
	s.Assign(staging, map[string]*work.Assignment{s.ns: new(s.settings)})
}

// says waits for a report with some health and words.
func (s *series) says(health record.Health, words string) {
	s.t.Helper()
	s.until(fmt.Sprintf("it is %s with %q", health, words), func() bool {
		report := s.report(s.ns)
		return report.Grant == s.settings.Grant && report.Health == health && strings.Contains(string(object.Encode(report.Undeleted))+report.Message, s.expand(words))
	})
}

func (s *series) until(what string, holds func() bool) {
	s.t.Helper()
	defer func() {
		if report := s.report(s.ns); s.t.Failed() {
			s.t.Logf("the cluster is %s, with %d leftovers: %s", report.Health, report.Leftovers, report.Message)
		}
	}()
	s.eventually(what, holds)
}

func (s *series) has(name, pointer, want string) {
	s.t.Helper()
	s.equal(name+pointer, s.field(staging, name, pointer), want)
}
