package action

import (
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/api"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func TestWhatWasFineOnOneClusterExcusesNothingOnAnother(t *testing.T) {
	var (
		app, web   = f.ConfigMap("shop/app", "new"), f.Workload("Deployment", "shop/web", "web", "replicas: 2")
		autoscaler = f.Doc("autoscaling/v2", "HorizontalPodAutoscaler", "shop/web", "spec: {scaleTargetRef: {kind: Deployment, name: web}}")
		edited     = written{edit: "data: {v: edited}"}
	)
	type cluster struct {
		wanted []string
		as     written
		past   Past
		ignore []api.IgnoreRule
	}
	for name, tc := range map[string]struct {
		// Both clusters' objects were written from the first one's manifest.
		fine, other cluster
		verb        Verb
	}{
		"a twin":                  {cluster{wanted: []string{app}}, cluster{wanted: []string{app}}, Agree},
		"drift":                   {cluster{wanted: []string{app}}, cluster{wanted: []string{app}, as: edited}, Repair},
		"another manifest":        {cluster{wanted: []string{app}}, cluster{wanted: []string{f.ConfigMap("shop/app", "newer")}}, Update},
		"another secret value":    {cluster{wanted: []string{f.Secret("shop/db", "one")}}, cluster{wanted: []string{f.Secret("shop/db", "two")}}, Update},
		"a webhook on one server": {cluster{wanted: []string{app}, as: edited, past: Past{AsSent: true}}, cluster{wanted: []string{app}, as: edited}, Repair},
		"a field that one ignores": {
			cluster{wanted: []string{app}, as: edited, ignore: []api.IgnoreRule{{Kind: "ConfigMap", Paths: []string{"/data/v"}}}},
			cluster{wanted: []string{app}, as: edited}, Repair,
		},
		"an autoscaler on one": {
			cluster{wanted: []string{web, autoscaler}, as: written{edit: "spec: {replicas: 9}"}},
			cluster{wanted: []string{web}, as: written{edit: "spec: {replicas: 9}"}}, Repair,
		},
	} {
		twins := NewTwins()
		for i, c := range []cluster{tc.fine, tc.other} {
			scene := newScene(rendering(t, c.wanted...), nil)
			scene.Twins, scene.IgnoreFields = twins, c.ignore
			step, err := scene.Next(target(t, c.wanted[0]), c.as.of(t, tc.fine.wanted[0]), c.past)
			if want := []Verb{Agree, tc.verb}[i]; err != nil || step.Verb != want {
				t.Errorf("%s: cluster %d got %s and %v, want %s", name, i, step.Verb, err, want)
			}
		}
		if tc.verb == Agree && twins.passes.Len() != 1 {
			t.Errorf("%s: %d comparisons are remembered, want 1", name, twins.passes.Len())
		}
	}
}
