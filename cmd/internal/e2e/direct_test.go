package e2e

import (
	"log/slog"
	"net/http"
	"sync"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/apply/cluster"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/work"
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
