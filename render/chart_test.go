package render_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func withChart(template string, pairs ...string) files.Memory {
	tree := files.Memory{
		"clusters.yaml": f.Clusters("a"), "chart/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "chart/templates/all.yaml": template,
		"chart.yaml": f.Own("HelmChart", "web", "chart: chart, namespace: shop"), "p.yaml": f.Placement("shop", ""),
	}
	for i := 0; i < len(pairs); i += 2 {
		tree[pairs[i]] = pairs[i+1]
	}
	return tree
}

func TestABuildIsSelectedWholeByItsName(t *testing.T) {
	role := func(name string) string { return f.Doc("rbac.authorization.k8s.io/v1", "ClusterRole", name, "") }
	const chart, namespace = "{group: fleetwave.dev, version: v1alpha1, kind: HelmChart, name: web}", `{group: "", version: v1, kind: Namespace, name: shop}`
	kustomization := func(name string) string {
		return "{group: kustomize.config.k8s.io, version: v1beta1, kind: Kustomization, name: " + name + "}"
	}
	for _, tc := range []struct{ id, selectors, want string }{
		{"p", chart, "[ClusterRole charted ConfigMap kube-system/far ConfigMap shop/near Issuer.example.com shop/unknown]"},
		{"p", namespace + "," + chart, "[ClusterRole charted ConfigMap kube-system/far ConfigMap shop/near ConfigMap shop/plain Issuer.example.com shop/unknown]"},
		{"p", "{group: example.com, version: v1, kind: Issuer}", "[Issuer.example.com shop/unknown]"},
		{"p", kustomization("tools"), "[ClusterRole kustomized]"},
		{"p", kustomization("apps/k"), "[ClusterRole kustomized]"},
		{"p", strings.Replace(chart, "web", "wbe", 1), `no HelmChart "wbe" makes any object; did you mean`},
		{"p", strings.Replace(chart, ", name: web", "", 1), "name: is required"},
		{"shop/p", chart, "cannot reach outside its namespace"},
		{"p", namespace, "to take the whole chart, select {group: fleetwave.dev"},
		{"p", chart, "the scope of Issuer.example.com is not known"},
	} {
		kind := map[bool]string{false: "ClusterResourcePlacement", true: "ResourcePlacement"}[strings.Contains(tc.id, "/")]
		r := resolve(withChart(f.ConfigMap("near", "")+f.ConfigMap("kube-system/far", "")+role("charted")+f.Doc("example.com/v1", "Issuer", "unknown", ""),
			"plain.yaml", f.ConfigMap("shop/plain", ""), "p.yaml", f.Fleet(kind, tc.id, "resourceSelectors: ["+tc.selectors+"]"),
			"apps/k/kustomization.yaml", "{metadata: {name: tools}, resources: [role.yaml]}", "apps/k/role.yaml", role("kustomized")))
		got := fmt.Sprint(r.Problems)
		if content := r.Contents[tc.id]; content != nil {
			got += fmt.Sprint(content.Objects)
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %s, want %s", tc.selectors, got, tc.want)
		}
	}
	broken := resolve(withChart("{{ .Values.a.b }}", "p.yaml", f.Fleet("ClusterResourcePlacement", "p", "resourceSelectors: ["+chart+"]")))
	if got := fmt.Sprint(broken.Problems); !strings.Contains(got, "nil pointer") || strings.Contains(got, "makes any object") {
		t.Errorf("a broken chart's selector is blamed: %s", got)
	}
}

func TestWhatAPersonWroteIsPlacedAndWhatAClusterMadeIsNot(t *testing.T) {
	for _, doc := range []string{
		f.Doc("v1", "Pod", "shop/p%s", ""), f.Doc("v1", "ServiceAccount", "shop/default%s", ""), f.Doc("coordination.k8s.io/v1", "Lease", "shop/l%s", ""),
		f.Doc("v1", "Secret", "shop/token%s", "type: kubernetes.io/service-account-token"), f.Doc("v1", "Endpoints", "shop/e%s", ""),
	} {
		for metadata, want := range map[string]int{"": 1, ", uid: u, resourceVersion: '7'": 0} {
			r := resolve(files.Memory{"p.yaml": f.Placement("shop", ""), "o.yaml": strings.Replace(doc, "%s", metadata, 1)})
			if got := len(r.Set.Pool); got != want || want == 0 && !strings.Contains(fmt.Sprint(r.Problems), "skipped") {
				t.Errorf("%s with %q: pool %v, problems %v", doc, metadata, r.Set.Pool, r.Problems)
			}
		}
	}
}

func renderingOf(t *testing.T, tree files.Memory) *contents.Rendering {
	t.Helper()
	r := resolve(tree)
	if r.Contents["shop"] == nil {
		t.Fatal(r.Problems)
	}
	return r.Contents["shop"].For("a", nil)
}

func TestHooksStandApartFromObjectsAndPassThroughOverrides(t *testing.T) {
	hook := func(events string) string {
		return f.ConfigMap("same, annotations: {helm.sh/hook: "+events+"}", events)
	}
	r := renderingOf(t, withChart(f.ConfigMap("same", "first")+f.ConfigMap("same", "last")+hook("pre-install")+hook("pre-delete")+hook("test"),
		"o.yaml", f.Override("ConfigMap", "shop/same", f.Rule("", f.Patch("add", "/data/o", `"x"`)))))
	var got []string
	for _, o := range append(r.Objects, r.Hooks()...) {
		got = append(got, fmt.Sprint(o.Role, o.Reveal()["data"]))
	}
	if want := "[templatemap[o:x v:last] hookmap[o:x v:pre-install] hookmap[o:x v:pre-delete]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestTheSharedRenderingShowsWhereValuesWillBeGenerated(t *testing.T) {
	r := renderingOf(t, withChart(f.ConfigMap("app", "host=db salt={{ randAlphaNum 12 }}")))
	if got := r.Objects[0].Reveal()["data"]; fmt.Sprint(got) != "map[v:host=db salt="+object.Generated+"]" {
		t.Errorf("got %v", got)
	}
}

func TestWhichEditsToAChartAreARelease(t *testing.T) {
	const capable = `{{ if .Capabilities.APIVersions.Has "x/v1" }}{{ .Values.v }}{{ end }}`
	values := func(v string) []string {
		return []string{"chart.yaml", f.Own("HelmChart", "web", "chart: chart, namespace: shop, values: {v: "+v+"}")}
	}
	for _, tc := range []struct {
		field   string
		edit    []string
		release bool
	}{
		{"fixed", values("b"), false},
		{"{{ randAlphaNum 12 }} {{ now }}", values("b"), false},
		{"{{ .Release.IsUpgrade }} {{ .Release.Revision }}", values("b"), false},
		{"{{ .Values.v }} {{ randAlphaNum 12 }}", values("b"), true},
		{"{{ bcrypt .Values.v }}", values("b"), true},
		{"{{ if .Release.IsUpgrade }}{{ .Values.v }}{{ end }}", values("b"), true},
		{capable, values("b"), true},
		{capable, []string{"chart/README.md", "Words."}, false},
	} {
		template := f.Doc("v1", "ConfigMap", "app", "data: {v: '"+tc.field+"'}")
		before, after := withChart(template, values("a")...), withChart(template, append(values("a"), tc.edit...)...)
		if got := !renderingOf(t, before).Same(renderingOf(t, after)); got != tc.release {
			t.Errorf("%s after %v: a release is %v, want %v", tc.field, tc.edit, got, tc.release)
		}
	}
}

func TestAnObjectThatCannotBeStoredStopsOnlyItsPlacement(t *testing.T) {
	r := resolve(withChart(f.ConfigMap("huge", "{{ repeat 4000000 `x` }}"), "blog.yaml", f.Placement("blog", "")+f.ConfigMap("blog/app", "1")))
	if r.Contents["shop"] != nil || r.Contents["blog"] == nil || !strings.Contains(errorsOf(r), "chart/templates/all.yaml: ConfigMap shop/huge is 3.8 MiB") {
		t.Errorf("contents %v, errors %s", r.Contents, errorsOf(r))
	}
}

func TestTwoReleasesOfAChartShareItsCRDs(t *testing.T) {
	crd := f.Doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", "spec: {group: example.com, names: {kind: Widget}, versions: [{name: v1, served: true}]}")
	selector := func(name string) string {
		return "{group: fleetwave.dev, version: v1alpha1, kind: HelmChart, name: " + name + "}"
	}
	r := renderingOf(t, withChart(`{{ if .Capabilities.APIVersions.Has "example.com/v1/Widget" }}`+f.Doc("example.com/v1", "Widget", "w", "")+"{{ end }}", "chart/crds/w.yaml", crd,
		"other.yaml", f.Own("HelmChart", "blog", "chart: chart, namespace: blog"),
		"p.yaml", f.Fleet("ClusterResourcePlacement", "shop", "resourceSelectors: ["+selector("web")+","+selector("blog")+"]")))
	if got, want := fmt.Sprint(r.Failure, r.Objects), "<nil> [CustomResourceDefinition widgets.example.com Widget.example.com blog/w Widget.example.com shop/w]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
