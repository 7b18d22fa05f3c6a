package render_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/render"
	"github.com/fleetwave/fleetwave/source"
)

func resolve(tree files.Memory) *render.Resolved {
	return render.Resolve(source.Read(files.New(tree), ".", nil))
}

func errorsOf(r *render.Resolved) (all string) {
	for _, p := range r.Problems {
		if !p.Warning {
			all += p.String() + "\n"
		}
	}
	return all
}

func TestSelection(t *testing.T) {
	pool := f.Namespace("a, labels: {team: x}") + f.ConfigMap("a/one, labels: {team: z}", "") + f.Secret("a/two", "") + f.ConfigMap("undeclared/three", "") +
		f.Doc("rbac.authorization.k8s.io/v1", "ClusterRole", "a/reader", "") + f.Doc("v1", "Pod", "a/skipped, uid: dumped", "") +
		f.Doc("placement.kubernetes-fleet.io/v1beta1", "ResourceEnvelope", "wrapped/e", "data: {p: {apiVersion: v1, kind: Pod, metadata: {name: p, namespace: wrapped}}}")
	core := func(fields string) string { return `{group: "", version: v1, ` + fields + "}" }
	const role = "{group: rbac.authorization.k8s.io, version: v1, kind: ClusterRole}"
	for _, tc := range []struct{ id, selectors, want string }{
		{"p", core("kind: Namespace, name: a"), "[Namespace a ConfigMap a/one Secret a/two]"},
		{"p", core("kind: Namespace, labelSelector: {matchLabels: {team: x}}"), "[Namespace a ConfigMap a/one Secret a/two]"},
		{"p", core("kind: Namespace, labelSelector: {matchLabels: {kubernetes.io/metadata.name: a}}, selectionScope: NamespaceOnly"), "[Namespace a]"},
		{"p", core("kind: Namespace, name: undeclared"), "[ConfigMap undeclared/three]"},
		{"p", core("kind: Namespace, name: wrapped"), "[Pod wrapped/p]"},
		{"p", core("kind: Namespace, name: nothing"), "[]"},
		{"p", core("kind: Namespace, name: a, selectionScope: NamespaceWithResourceSelectors") + "," + core("kind: Secret") + "," + role, "[Namespace a ClusterRole reader Secret a/two]"},
		{"a/p", core("kind: ConfigMap"), "[ConfigMap a/one]"},
		{"p", core("kind: ConfigMap"), "ConfigMap is namespaced"},
		{"p", role + "," + role, "is also selected by item 0"},
		{"p", "{group: apps, version: v1, kind: Deploymnt}", "there is no kind Deploymnt"},
	} {
		kind := "ClusterResourcePlacement"
		if strings.Contains(tc.id, "/") {
			kind = "ResourcePlacement"
		}
		r := resolve(files.Memory{"pool.yaml": pool, "p.yaml": f.Fleet(kind, tc.id, "resourceSelectors: ["+tc.selectors+"]")})
		got := errorsOf(r)
		if content := r.Contents[tc.id]; content != nil {
			got = fmt.Sprint(content.Objects)
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %s, want %s", tc.selectors, got, tc.want)
		}
	}
}

func TestOverrides(t *testing.T) {
	set := func(value string) string { return f.Patch("add", "/data/v", value) }
	own := func(rules ...string) string { return f.Override("ConfigMap", "p/c", rules...) }
	wide := func(rules string) string {
		return f.Fleet("ClusterResourceOverride", "zzz", `clusterResourceSelectors: [{group: "", version: v1, kind: Namespace, name: p}], policy: {overrideRules: [`+rules+"]}")
	}
	for name, tc := range map[string][2]string{
		"the last write wins":            {own(f.Rule("", set("first")), f.Rule("env: prod", set("second")), f.Rule("env: dev", set("third"))), `{"v":"second"}`},
		"a Namespace's reaches into it":  {wide(f.Rule("", set("wide"))), `{"v":"wide"}`},
		"a namespaced one comes last":    {own(f.Rule("", set("own"))) + wide(f.Rule("", set("wide"))), `{"v":"own"}`},
		"no selector matches no cluster": {own("{" + set("x") + "}"), `{"v":"git"}`},
		"no terms match every cluster":   {own("{clusterSelector: {clusterSelectorTerms: []}, " + set("x") + "}"), `{"v":"x"}`},
		"the version must be exact":      {strings.Replace(own(f.Rule("", set("x"))), "version: v1,", "version: v2,", 1), `{"v":"git"}`},
		"another placement's":            {strings.Replace(own(f.Rule("", set("x"))), "spec: {", "spec: {placement: {name: q}, ", 1) + f.Placement("q", ""), `{"v":"git"}`},
		"Delete ends the rules":          {own(f.Rule("", "overrideType: Delete"), f.Rule("", f.Patch("remove", "/missing", ""))), "left out"},
		"escapes in a path":              {own(f.Rule("", f.Patch("add", "/data/a~1b~0", "x"))), `{"a/b~":"x","v":"git"}`},
		"variables in keys and values": {
			own(f.Rule("", f.Patch("replace", "/data", `{"${MEMBER-CLUSTER-NAME}": "in ${MEMBER-CLUSTER-LABEL-KEY-example.com/zone} ${OTHER}"}`))), `{"one":"in 1 ${OTHER}"}`,
		},
		"a missing label":     {own(f.Rule("", set(`"${MEMBER-CLUSTER-LABEL-KEY-nope}"`))), `has no label "nope"`},
		"replace needs it":    {own(f.Rule("", f.Patch("replace", "/data/w", "x"))), "no such field; use op add"},
		"add needs a parent":  {own(f.Rule("", f.Patch("add", "/metadata/labels/a", "x"))), "has no /metadata/labels; add that first"},
		"labels stay strings": {own(f.Rule("", f.Patch("add", "/metadata/labels", "{a: 1}"))), "labels must be strings"},
		"two on one object":   {own(f.Rule("", set("x"))) + strings.Replace(own(f.Rule("", set("x"))), "name: c, namespace", "name: d, namespace", 1), "both select it"},
	} {
		r := resolve(files.Memory{"p.yaml": f.Placement("p", "") + f.ConfigMap("p/c", "git") + tc[0]})
		got := errorsOf(r)
		if got == "" {
			switch rendering := r.Contents["p"].For("one", map[string]string{"env": "prod", "example.com/zone": "1"}); {
			case rendering.Failure != nil:
				got = rendering.Failure.String()
			case len(rendering.Objects) == 0:
				got = "left out"
			default:
				got = string(object.Encode(rendering.Objects[0].Reveal()["data"]))
			}
		}
		if !strings.Contains(got, tc[1]) {
			t.Errorf("%s: got %s, want %s", name, got, tc[1])
		}
	}
}

func TestEachOverrideReachesItsObjectsOnceWhereverTheyStand(t *testing.T) {
	wide := f.Fleet("ClusterResourceOverride", "wide", `clusterResourceSelectors: [{group: "", version: v1, kind: Namespace, name: q}], `+
		"policy: {overrideRules: ["+f.Rule("", f.Patch("add", "/metadata/labels", "{wide: x}"))+"]}")
	r := resolve(files.Memory{"p.yaml": f.ConfigMap("p/a", "git") + f.ConfigMap("p/b", "git") + f.ConfigMap("q/a", "git") + f.Secret("p/a", "x") + f.Secret("q/a", "x") +
		f.Fleet("ClusterResourcePlacement", "both", `resourceSelectors: [{group: "", version: v1, kind: Namespace, name: p}, {group: "", version: v1, kind: Namespace, name: q}]`) +
		f.Override("ConfigMap", "p/b", f.Rule("", f.Patch("add", "/data/v", "own"))) + wide})
	if problems := errorsOf(r); problems != "" {
		t.Fatal(problems)
	}
	var got []string
	for _, change := range r.Contents["both"].For("one", nil).Changes {
		got = append(got, change.Override+" on "+change.Object.String())
	}
	if want := "p/b on ConfigMap p/b, wide on ConfigMap q/a, wide on Secret q/a"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestClustersWithEqualResultsShareARendering(t *testing.T) {
	content := resolve(files.Memory{"p.yaml": f.Placement("p", "") + f.ConfigMap("p/c", "git") +
		f.Override("ConfigMap", "p/c", f.Rule("env: prod", f.Patch("add", "/data/v", "x")))}).Contents["p"]
	on := func(name, env string) *contents.Rendering { return content.For(name, map[string]string{"env": env}) }
	if on("a", "dev") != on("b", "test") || on("c", "prod") != on("d", "prod") || on("a", "dev").Same(on("c", "prod")) {
		t.Error("renderings are not shared by result")
	}
}

func TestAStoredSnapshotHoldsNoSecretAndIsRestoredFromItsCommit(t *testing.T) {
	checksummed := strings.Replace(f.Workload("Deployment", "p/web", "web", ""), "template: {metadata: {", "template: {metadata: {annotations: {checksum/db: hunter2}, ", 1)
	fresh := resolve(files.Memory{"p.yaml": f.Placement("p", "") + f.Secret("p/db", "hunter2") + checksummed +
		f.Override("Secret", "p/db", f.Rule("", f.Patch("add", "/stringData/token", `"hunter2-${MEMBER-CLUSTER-LABEL-KEY-env}"`))) +
		f.Fleet("ClusterResourceOverride", "wide", `clusterResourceSelectors: [{group: "", version: v1, kind: Namespace, name: p}], `+
			"policy: {overrideRules: ["+f.Rule("env: never", f.Patch("add", "/data", "{a: aHVudGVyMg==}"))+"]}")}).Contents["p"]
	data := fresh.Marshal()
	if strings.Contains(string(data), "hunter2") || strings.Contains(string(data), "aHVudGVyM") {
		t.Fatalf("a value is stored:\n%s", data)
	}
	stored, err := contents.Unmarshal(data)
	if err != nil {
		t.Fatal(err)
	}
	labels := map[string]string{"env": "prod"}
	if stored.Digest() != fresh.Digest() || stored.Whole() || stored.For("a", labels).Digest != fresh.For("a", labels).Digest {
		t.Error("without its values, the content should have the same digests and know that it is not whole")
	}
	restored := stored.Restore(fresh).For("a", labels)
	if got := fmt.Sprint(restored.Objects[0].Reveal()["data"]); !restored.Same(fresh.For("a", labels)) || got != "map[password:aHVudGVyMg== token:aHVudGVyMi1wcm9k]" {
		t.Errorf("restored as %s", got)
	}
}

func TestOverlaysMayRepeatAnObjectOnlyForDifferentClusters(t *testing.T) {
	overlay := func(selector string) string {
		return "metadata: {annotations: {fleetwave.dev/cluster-selector: '" + selector + "'}}\nresources: [../base]\n"
	}
	tree := files.Memory{
		"fleet.yaml": f.Placement("p", "") + f.Clusters("dev", "prod"), "base/kustomization.yaml": "resources: [c.yaml]", "base/c.yaml": f.ConfigMap("p/c", ""),
		"dev/kustomization.yaml": overlay("env=dev"), "prod/kustomization.yaml": overlay("env=prod"),
	}
	if r := resolve(tree); errorsOf(r) != "" || len(r.Contents["p"].For("dev", map[string]string{"env": "dev"}).Objects) != 1 {
		t.Errorf("side by side: %s", errorsOf(r))
	}
	tree["prod/kustomization.yaml"] = overlay("env")
	if r := resolve(tree); !strings.Contains(errorsOf(r), "fleetwave.dev/cluster-selector") || r.Contents["p"] != nil {
		t.Errorf("overlapping: %s", errorsOf(r))
	}
}

func TestChartValuesDifferByClusterAndAreNeverStored(t *testing.T) {
	r := resolve(files.Memory{
		"chart/Chart.yaml": "apiVersion: v2\nname: c\nversion: 1.0.0", "values/prod.yaml": "kind: large\nunused: hunter2",
		"chart/templates/c.yaml":    `{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {v: "{{ .Values.kind }} {{ .Values.zone }}"}}`,
		"chart/templates/test.yaml": `{apiVersion: batch/v1, kind: Job, metadata: {name: "t{{ randNumeric 5 }}", annotations: {helm.sh/hook: "test,pre-delete"}}}`,
		"fleet.yaml": f.Placement("p", "") + f.Cluster("a", "env: prod, zone: z1") + f.Cluster("b", "zone: z2") + f.Own("HelmChart", "c",
			`chart: chart, namespace: p, values: {kind: small, zone: "${MEMBER-CLUSTER-LABEL-KEY-zone}"}, `+
				"clusterValues: [{clusterSelector: {matchLabels: {env: prod}}, valuesFiles: [values/prod.yaml]}]"),
	})
	if len(r.Problems) > 0 {
		t.Fatal(r.Problems)
	}
	data := r.Contents["p"].Marshal()
	stored, err := contents.Unmarshal(data)
	if err != nil || strings.Contains(string(data), "hunter2") {
		t.Fatalf("%v\n%s", err, data)
	}
	for cluster, want := range map[string]string{"a": "large z1", "b": "small z2"} {
		if objects := stored.For(cluster, r.Set.Clusters[cluster].Labels).Objects; len(objects) != 1 || !strings.Contains(string(objects[0].Public), want) {
			t.Errorf("%s: got %v, want one object with %q", cluster, objects, want)
		}
	}
	if stored.For("new", map[string]string{"zone": "z3"}).Failure == nil {
		t.Error("a cluster with no rendering must get an error, not an empty one")
	}
}

func FuzzAPatchNeitherRenamesAnObjectNorShowsASecret(fuzz *testing.F) {
	for _, seed := range [][3]string{
		{"add", "/data/x", `"eA=="`}, {"replace", "/stringData/password", `"x"`}, {"remove", "/data", ""}, {"add", "/metadata/labels", `{"a":1}`},
		{"add", "/data/-", "[]"}, {"replace", "/metadata/name", `"other"`}, {"add", "/metadata", "null"}, {"add", "/", "{}"},
	} {
		fuzz.Add(seed[0], seed[1], seed[2])
	}
	fuzz.Fuzz(func(t *testing.T, op, path, value string) {
		const marker = "bWFya2Vy"
		r := resolve(files.Memory{"x.yaml": f.Placement("a", "") + f.Secret("a/s", "marker"), "y.yaml": f.Override("Secret", "a/s", f.Rule("", f.Patch(op, path, value)))})
		content := r.Contents["a"]
		if content == nil || strings.Contains(op+path+value, marker) || len(r.Set.Pool) != 1 {
			return
		}
		rendering := content.For("c", nil)
		if rendering.Failure != nil && strings.Contains(rendering.Failure.Message, marker) {
			t.Errorf("the error shows the secret: %s", rendering.Failure)
		}
		for _, o := range rendering.Objects {
			if o.Key != (object.Key{Kind: "Secret", Namespace: "a", Name: "s"}) || strings.Contains(string(o.Public), marker) {
				t.Errorf("got %s", o.Public)
			}
		}
	})
}
