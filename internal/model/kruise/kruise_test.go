package kruise

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/internal/model/object"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func objectsOf(t *testing.T, manifests string) (objects []*object.Object) {
	t.Helper()
	for doc := range strings.SplitSeq("\n"+manifests, "\n---") {
		data, err := yaml.YAMLToJSON([]byte(doc))
		if err != nil {
			t.Fatal(err)
		}
		if fields := object.Decode(data); fields != nil {
			objects = append(objects, object.New(fields))
		}
	}
	return objects
}

func TestRoundingAndReadiness(t *testing.T) {
	for _, tc := range []struct {
		kind, size string
		n, want    int
	}{{Deployment, "1%", 10, 1}, {Deployment, "25%", 10, 3}, {Deployment, "15", 10, 10}, {Deployment, "80%", 3, 2}, {StatefulSet, "80%", 3, 3}, {Deployment, "100%", 3, 3}} {
		if got := (Plan{Steps: []Step{{Replicas: intstr.Parse(tc.size)}}}).Pods(tc.kind, 1, tc.n); got != tc.want {
			t.Errorf("%+v: got %d", tc, got)
		}
	}
	lenient, lax := Plan{FailureThreshold: intstr.Parse("25%")}, Plan{FailureThreshold: intstr.Parse("5")}
	if got := fmt.Sprint(Plan{}.Ready(3, 3, 2), lenient.Ready(3, 3, 2), lenient.Ready(3, 2, 2), lax.Ready(3, 3, 0)); got != "false true false false" {
		t.Errorf("readiness: %s", got)
	}
}

func TestARolloutIsCheckedAgainstItsObjects(t *testing.T) {
	const step = "steps: [{replicas: 1}]"
	web, rollout := f.Workload(Deployment, "a/web", "web", ""), func(fields string) string { return f.Rollout("a/web", Deployment, fields) }
	for want, manifests := range map[string]string{
		"<nil>":                                rollout(step) + web,
		"which the placement does not have":    rollout(step),
		"type is Recreate":                     rollout(step) + f.Workload(Deployment, "a/web", "web", "strategy: {type: Recreate}"),
		"steps.0.replica: unknown field":       rollout("steps: [{replica: 1}]") + web,
		"steps.1.replicas: cannot be less":     rollout("steps: [{replicas: 2}, {replicas: 1}]") + web,
		"replicas: must be a count above 0":    rollout("steps: [{replicas: 120%}]") + web,
		"duration: cannot be a string":         rollout("steps: [{replicas: 1, pause: {duration: 5m}}]") + web,
		"matches: needs trafficRoutings":       rollout("steps: [{replicas: 1, matches: [{path: {value: /}}]}]") + web,
		"CloneSet of apps/v1 is not supported": f.Rollout("a/web", "CloneSet", step),
		"no rule of Ingress a/web leads to":    rollout(step+", trafficRoutings: [{service: web, ingress: {name: web}}]") + web + f.Doc("v1", "Service", "a/web", "") + f.Doc("networking.k8s.io/v1", "Ingress", "a/web", ""),
	} {
		objects := objectsOf(t, manifests)
		if got := fmt.Sprint(Check(objects[0], objects)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestKruisesSamplesGetTheirVerdicts(t *testing.T) {
	const root = "../../../../shared/samples/kruise"
	if _, err := os.Stat(root); err != nil {
		t.Skip("OpenKruise's samples are not beside this checkout")
	}
	refused := map[string]string{
		"not-valid/": "spec", "live_dump": "customNetworkRefs is not supported", "bluegreen": "blueGreen is not supported", "/rollout_with_": "customNetworkRefs is not supported",
		"rollout_without_": "a shared TrafficRouting is not supported", "canary_daemonset": "apps.kruise.io/v1alpha1 is not supported",
	}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != ".yaml" {
			return err
		}
		data, err := os.ReadFile(filepath.Join(root, name))
		var got, want string
		for _, o := range objectsOf(t, string(data)) {
			if Carried(o) {
				_, faults := Parse(o)
				got += strings.Trim(fmt.Sprint(faults), "[]")
			}
		}
		for part, words := range refused {
			if strings.Contains(name, part) {
				want = words
			}
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
