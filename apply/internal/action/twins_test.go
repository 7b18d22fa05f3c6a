package action

import (
	"cmp"
	"encoding/json"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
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

func TestAnUpdateIsMadeUnseenOnlyIfItTakesNothingFromTheObject(t *testing.T) {
	web := func(image, spec string) string { return f.Workload("Deployment", "shop/web", image, spec) }
	var (
		old, next  = web("web:1", "replicas: 2"), web("web:2", "replicas: 2")
		autoscaler = f.Doc("autoscaling/v2", "HorizontalPodAutoscaler", "shop/web", "spec: {scaleTargetRef: {kind: Deployment, name: web}}")
		editor     = metav1.ManagedFieldsEntry{Manager: "editor", Operation: "Update", APIVersion: "apps/v1"}
		scaler     = metav1.ManagedFieldsEntry{Manager: "keda", Operation: "Update", APIVersion: "apps/v1", Subresource: "scale"}
		retired    = metav1.ManagedFieldsEntry{Manager: "k3s", Operation: "Update", APIVersion: "apps/v1beta1", Subresource: "status"}
	)
	for name, tc := range map[string]struct {
		was, wanted string
		// defaults are what the server has added, and other is who manages the replicas too.
		defaults string
		other    *metav1.ManagedFieldsEntry
		// besides is in git for the second cluster only.
		besides []string
		unseen  [2]bool
	}{
		"a new image":                   {was: old, wanted: next, unseen: [2]bool{true, true}},
		"an autoscaler on the second":   {was: old, wanted: next, besides: []string{autoscaler}, unseen: [2]bool{true, false}},
		"one that may be on the second": {was: old, wanted: next, other: &scaler},
		"another manager":               {was: old, wanted: next, other: &editor},
		"a version that may have gone":  {was: old, wanted: next, other: &retired},
		"a count that leaves git":       {was: old, wanted: web("web:2", "")},
		"a default that goes stale":     {was: old, wanted: web("web:2", "replicas: 2, strategy: {type: Recreate}"), defaults: "spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}"},
	} {
		from, twins := target(t, tc.was), NewTwins()
		doc := from.Reveal()
		newScene(nil, nil).Mark(from, doc)
		entries := []metav1.ManagedFieldsEntry{withFields(applyEntry(from, live.View{}), decodeFields(t, doc))}
		if tc.other != nil {
			entries = append(entries, withFields(*tc.other, decodeFields(t, decode(t, "spec: {replicas: 2}"))))
		}
		merge(doc, fieldsOf(doc), decode(t, cmp.Or(tc.defaults, "{}")))
		object.Path{"metadata", "managedFields"}.Set(doc, entries)
		l, err := live.Parse(string(object.Encode(doc)))
		if err != nil {
			t.Fatal(err)
		}
		for i, besides := range [][]string{nil, tc.besides} {
			scene := newScene(rendering(t, append(besides, tc.wanted)...), nil)
			scene.Twins, scene.HasAutoscaler = twins, func(Target) bool { return false }
			if step, err := scene.Next(target(t, tc.wanted), l, Past{}); err != nil || step.Verb != Update || (step.Over.Doc == nil) != tc.unseen[i] {
				t.Errorf("%s: cluster %d got %+v and %v, want unseen to be %t", name, i, step, err, tc.unseen[i])
			}
		}
	}
}

func decodeFields(t *testing.T, doc map[string]any) (fields diff.Fields) {
	t.Helper()
	if err := json.Unmarshal(object.Encode(fieldsOf(doc)), &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}
