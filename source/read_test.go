package source

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func read(tree files.Memory) *api.Set { return Read(files.New(tree), ".", nil) }

func problemsOf(problems []api.Problem) (all string) {
	for _, p := range problems {
		all += p.String() + "\n"
	}
	return all
}

func poolOf(set *api.Set) (all string) {
	for _, o := range set.Pool {
		all += string(o.Public) + "\n"
	}
	return all
}

func TestEveryErrorIsReportedWithItsLine(t *testing.T) {
	got := problemsOf(CheckFile("p.yaml", []byte(`apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacement
metadata:
  name: shop
  labels:
    version: 1.10
spec:
  resourceSelectors:
  - {group: "", version: v1, Kind: Namespace}
  policy:
    placementType: PickN
  strategy:
    type: Extrnal
`)))
	const prefix = "ClusterResourcePlacement shop: "
	want := `p.yaml:6: ` + prefix + `metadata.labels.version: must be a string; write it in quotes: "1.10"
p.yaml:9: ` + prefix + `spec.resourceSelectors[0].Kind: unknown field; did you mean "kind"?
p.yaml:9: ` + prefix + `spec.resourceSelectors[0].kind: is required
p.yaml:10: ` + prefix + `spec.policy.numberOfClusters: is required for PickN
p.yaml:13: ` + prefix + `spec.strategy.type: "Extrnal" is not known; did you mean "External"?
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestEachRuleOfADocument(t *testing.T) {
	policy := func(fields string) string { return f.Placement("p", "policy: {"+fields+"}") }
	property := func(expressions string) string {
		return policy("affinity: {clusterAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {clusterSelectorTerms: [{propertySelector: {matchExpressions: [" + expressions + "]}}]}}}")
	}
	patch := func(op, path, value string) string {
		return f.Override("ConfigMap", "n/c", f.Rule("", f.Patch(op, path, value)))
	}
	window := func(fields string) string { return f.Own("RolloutWindow", "w", "type: Allow, "+fields) }
	envelope := func(kind, id, entry string) string {
		return f.Doc("placement.kubernetes-fleet.io/v1beta1", kind, id, "data: {e: {apiVersion: v1, kind: "+entry+"}}")
	}
	version := func(doc, v string) string { return strings.Replace(doc, "v1beta1", v, 1) }
	for _, tc := range [][2]string{
		{policy("clusterNames: [a]"), "needs placementType PickFixed"},
		{policy("placementType: PickFixed, clusterNames: [a, a]"), "repeats item 0"},
		{policy("topologySpreadConstraints: [{topologyKey: zone}]"), "needs placementType PickN"},
		{policy("tolerations: [{operator: Exists, value: x}]"), "no meaning with operator Exists"},
		{property(`{name: x, operator: Gt, values: ["4"]}, {name: x, operator: Le, values: ["4"]}`), "contradicts item 0"},
		{property(`{name: x, operator: Ge, values: ["4"]}, {name: x, operator: Le, values: ["4"]}`), ""},
		{property(`{name: x, operator: Gt, values: [many]}`), "must be a quantity"},
		{f.Placement("p", "strategy: {type: External, rollingUpdate: {maxSurge: 1}}"), "no meaning for type External"},
		{f.Placement("p", "strategy: {rollingUpdate: {maxSurge: 101%}}"), "a percentage from 0% to 100%"},
		{f.Placement("p", "strategy: {applyStrategy: {serverSideApplyConfig: {force: true}}}"), "needs type ServerSideApply"},
		{version(f.Placement("p", "strategy: {deleteStrategy: {propagationPolicy: Abandon}}"), "v1"), "does not exist in v1"},
		{version(f.Placement("p", ""), "v1"), ""},
		{version(f.Placement("p", ""), "v1alpha1"), "apiVersion: must be"},
		{f.Placement(strings.Repeat("p", 64), ""), "at most 63"},
		{f.Fleet("ResourcePlacement", "n/p", f.Selects("other")), "cannot reach outside its namespace"},
		{f.Fleet("ResourcePlacement", "p", `resourceSelectors: [{group: "", version: v1, kind: Secret}]`), "metadata.namespace: is required"},
		{f.Fleet("Work", "w", ""), "not a kind that a repository can hold"},
		{patch("move", "/a", "1"), `"move" is not known`},
		{patch("add", "/metadata/name", "x"), "only at labels and annotations"},
		{patch("add", "/a//b", "x"), "no empty part"},
		{patch("remove", "/a", "x"), "no meaning for op remove"},
		{patch("add", "/a", `"${MEMBER-CLUSTER-LABEL-KEY-x"`), "lacks its closing brace"},
		{f.Strategy("{name: pre-prod}"), "with no hyphen"},
		{f.Strategy(f.Stage("a"), f.Stage("a")), "repeats item 0"},
		{f.Strategy(f.Stage("a", f.WaitAfter("1d"))), "must be a duration"},
		{f.Strategy(f.Stage("a", "maxConcurrency: 0")), "whole number from 1"},
		{f.Strategy(f.Stage("a", "beforeStageTasks: [{type: TimedWait, waitTime: 1h}]")), "use one of Approval"},
		{version(f.Strategy(f.Stage("a", f.ApprovalBefore)), "v1alpha1"), "does not exist in v1alpha1"},
		{version(f.Run("r", "p", ""), "v1alpha1"), "resourceSnapshotIndex: is required"},
		{f.Run("r", "p", "resourceSnapshotIndex: 0"), `write it in quotes: "0"`},
		{f.Run("r, annotations: {fleetwave.dev/waive: canary/Approval}", "p", ""), "a waiver needs a reason"},
		{f.Run("r, annotations: {fleetwave.dev/revison: v1}", "p", ""), `did you mean "fleetwave.dev/revision"`},
		{f.Approval("yes-please", "r", "canary"), "name it r-before-canary or r-after-canary"},
		{f.Policy("p", `healthRules: [{kind: X, healthy: "status.("}]`), "not valid CEL"},
		{f.Policy("p", "stages: [{name: a, checks: [{prometheus: {source: 'http://example.com', query: up, max: 1}}]}]"), "not an address"},
		{window(`schedule: "0 0 30 2 *", duration: 1h`), "no date matches"},
		{window(`schedule: "TZ=UTC", duration: 1h`), "put the zone in timeZone"},
		{window(`schedule: "0 9 * * *", duration: 1h, timeZone: Europe/Berln`), "unknown time zone"},
		{window(`from: 2026-12-24, until: 2026-12-23`), "must be later than from"},
		{f.Own("HelmChart", "h", "chart: 'oci://example.com/x', namespace: n1"), "in spec.repository"},
		{envelope("ResourceEnvelope", "a/e", "ConfigMap, metadata: {name: c, namespace: b}"), "with metadata.namespace: a"},
		{envelope("ResourceEnvelope", "a/e", "Namespace, metadata: {name: c, namespace: a}"), "must be a namespaced kind"},
		{envelope("ClusterResourceEnvelope", "e", "ConfigMap, metadata: {name: c, namespace: b}"), "put it in a ResourceEnvelope"},
		{f.Namespace("a, annotations: {fleetwave.dev/prune: 'true'}"), "must be enabled or disabled"},
		{f.Doc("v1", "Secret", "a/s", "stringData: {pin: 123456}"), "stringData.pin: must be a string; write it in quotes\n"},
		{f.Secret("a/s", "ENC[x]") + "sops: {version: 3}\n", "encrypted with SOPS"},
		{f.Doc("rollouts.kruise.io/v1beta1", "rollout", "a/r", ""), "only Rollout is carried out"},
		{f.Doc("rollouts.kruise.io/v1beta1", "Rollout", `a/r, deletionTimestamp: "2026-01-01T00:00:00Z"`, ""), "must name a workload"},
		{f.Namespace("Shop"), "is not a valid name"},
		{f.Doc("rollouts.kruise.io/v1beta1", "Rollout", "a/r", ""), "spec.workloadRef: must name a workload"},
		{f.Namespace("a") + "---\ndata: {stray: x}\n", "needs both apiVersion and kind"},
	} {
		got := problemsOf(CheckFile("x.yaml", []byte(strings.ReplaceAll(tc[0], "namespace: n,", "namespace: ns,"))))
		if !strings.Contains(got, tc[1]) || tc[1] == "" && got != "" {
			t.Errorf("%s\ngot %q, want %q", tc[0], got, tc[1])
		}
	}
}

func TestErrorsBelongToAPlacementOnlyWhenThatIsSure(t *testing.T) {
	base := f.Placement("a", f.External) + f.Placement("b", f.External) + f.Placement("c", "") + f.Strategy(f.Stage("s"))
	for _, tc := range [][2]string{
		{f.Run("r", "a", "stat: Run"), "a"},
		{f.Run("r", "nowhere", "stat: Run"), "a b c"},
		{f.Run("r", "nowhere", ""), ""},
		{f.Placement("a", ""), "a"},
		{f.Policy("a", "strategyName: standrd"), "a"},
		{f.Policy("a", "strategyName: standard, stages: [{name: z}]"), "a"},
		{f.Policy("c", "strategyName: standard"), "c"},
		{f.Policy("a", "dependsOn: [b]") + f.Policy("b", "dependsOn: [a]") + f.Policy("c", "dependsOn: [a]"), "a b"},
		{f.Own("RolloutWindow", "w", "type: Deny"), "a b c"},
		{f.Cluster("x", "a: [b]"), "a b c"},
	} {
		problems := read(files.Memory{"base.yaml": base, "x.yaml": tc[0]}).Problems
		invalid := slices.DeleteFunc([]string{"a", "b", "c"}, func(id string) bool { return len(api.Errors(problems, id)) == 0 })
		if got := strings.Join(invalid, " "); got != tc[1] || len(problems) == 0 {
			t.Errorf("%s\ninvalidates %q, want %q:\n%s", tc[0], got, tc[1], problemsOf(problems))
		}
	}
}

func TestWhichFilesAreRead(t *testing.T) {
	object := func(name string) string { return f.ConfigMap("ns/"+name, "") }
	set := Read(files.New(files.Memory{
		".fleetwaveignore": "live/drafts/\r\n*.tmpl.yaml\n!keep.tmpl.yaml\n", "outside.yaml": object("outside"),
		"live/a.YAML": object("a"), "live/deep/é b.yml": object("b"), "live/keep.tmpl.yaml": object("c"), "live/x.tmpl.yaml": "{{",
		"live/d.json":         `{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"d"}}]}`,
		"live/.github/x.yaml": "{{", "live/drafts/x.yaml": "{{", "live/notes.txt": "{{", "live/settings.yaml": "a: 1",
		"live/chart/Chart.yaml": "name: x", "live/chart/templates/x.yaml": "{{",
		"live/kustomize/kustomization.yaml": "resources: [e.yaml]", "live/kustomize/e.yaml": object("e"), "live/kustomize/forgotten.yaml": object("f"),
	}), "live", nil)
	if got := fmt.Sprint(set.Pool); got != "[ConfigMap default/d ConfigMap ns/a ConfigMap ns/b ConfigMap ns/c ConfigMap ns/e]" {
		t.Errorf("pool: %s", got)
	}
	if got, want := problemsOf(set.Problems), "live/settings.yaml: warning: skipped: no document has apiVersion or kind\n"+
		"live/kustomize/forgotten.yaml: warning: skipped: its folder is built by a kustomization, which does not list it\n"; got != want {
		t.Errorf("problems:\n%s", got)
	}
}

func TestApprovalsAreReadBesideARootKustomization(t *testing.T) {
	set := read(files.Memory{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": f.Namespace("a"), "approvals/x.yaml": f.Approval("r-s", "r", "s")})
	if a := set.Approvals["r-s"]; a == nil || !a.Alone {
		t.Errorf("got %v\n%s", a, problemsOf(set.Problems))
	}
}

func TestADumpReadsLikeTheManifest(t *testing.T) {
	written := read(files.Memory{"a.yaml": f.Doc("v1", "Service", "ns/web", "spec: {type: NodePort, ports: [{port: 80, nodePort: 30080}]}")})
	dumped := read(files.Memory{"a.yaml": f.Doc("v1", "Service", `ns/web, uid: x, resourceVersion: "7", managedFields: [], creationTimestamp: 2026-01-01T00:00:00Z, `+
		`labels: {fleetwave.dev/installation: x}, annotations: {fleetwave.dev/hash: x, kubectl.kubernetes.io/last-applied-configuration: "{}"}`,
		"spec: {type: NodePort, clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ports: [{port: 80, nodePort: 30080}]}\nstatus: {loadBalancer: {}}")})
	if poolOf(dumped) != poolOf(written) || !strings.Contains(poolOf(written), "30080") {
		t.Errorf("dumped:  %swritten: %s%s", poolOf(dumped), poolOf(written), problemsOf(dumped.Problems))
	}
}

func TestLinksStayInsideTheRepository(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(
		os.MkdirAll(filepath.Join(dir, "live", "vendored", ".git"), 0o755),
		os.WriteFile(filepath.Join(dir, "shared.yaml"), []byte(f.Namespace("shared")), 0o644),
		os.WriteFile(filepath.Join(dir, "live", "big.yaml"), []byte("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), 0o644),
		os.Symlink("../shared.yaml", filepath.Join(dir, "live", "inside.yaml")), os.Symlink(".", filepath.Join(dir, "live", "again")),
		os.Symlink("../../x.yaml", filepath.Join(dir, "live", "out.yaml")), os.Symlink("self.yaml", filepath.Join(dir, "live", "self.yaml")),
	); err != nil {
		t.Fatal(err)
	}
	set := Read(files.New(files.Disk(dir)), "live", nil)
	for _, want := range []string{"big.yaml: the file is a Git LFS pointer", "out.yaml: the path leads outside", "self.yaml: symbolic links form a loop", "vendored is a submodule"} {
		if got := problemsOf(set.Problems); !strings.Contains(got, want) || len(set.Problems) != 4 || len(set.Pool) != 1 {
			t.Errorf("want %q, and one object; got %v and\n%s", want, set.Pool, got)
		}
	}
}

func TestAnApprovalThatALinkBringsIsNotFiled(t *testing.T) {
	for name, tc := range map[string]struct {
		file, link, target string
		filed              bool
	}{
		"a file":                {file: "live/approvals/yes.yaml", link: "other", target: "live", filed: true},
		"a linked file":         {file: "team/yes.yaml", link: "live/approvals/yes.yaml", target: "../../team/yes.yaml"},
		"a linked folder":       {file: "team/yes.yaml", link: "live/approvals", target: "../team"},
		"a linked source, only": {file: "real/approvals/yes.yaml", link: "live", target: "real", filed: true},
	} {
		dir := t.TempDir()
		file, link := filepath.Join(dir, tc.file), filepath.Join(dir, tc.link)
		if err := errors.Join(
			os.MkdirAll(filepath.Dir(file), 0o755), os.MkdirAll(filepath.Dir(link), 0o755),
			os.WriteFile(file, []byte(f.Approval("run-after-prod", "run", "prod")), 0o644), os.Symlink(tc.target, link),
		); err != nil {
			t.Fatal(err)
		}
		set := Read(files.New(files.Disk(dir)), "live", nil)
		if approval := set.Approvals["run-after-prod"]; approval == nil || approval.Filed != tc.filed {
			t.Errorf("%s: got %+v, want filed to be %t\n%s", name, approval, tc.filed, problemsOf(set.Problems))
		}
	}
}

func TestKubeFleetsSamplesGetTheirVerdicts(t *testing.T) {
	const root = "../../shared/samples/kubefleet/examples"
	if _, err := os.Stat(root); err != nil {
		t.Skip("KubeFleet's samples are not beside this checkout")
	}
	refused := map[string]string{"test-crp1.yaml": "numberOfClusters", "kueue/job-team-a.yaml": "generateName", "kueue/job-team-b.yaml": "generateName"}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(root, name))
		got := problemsOf(slices.DeleteFunc(CheckFile(name, data), func(p api.Problem) bool { return p.Warning }))
		if want := refused[name]; !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func FuzzRead(fuzz *testing.F) {
	fuzz.Add(f.Clusters("a") + f.Automatic("p", "timeout: 1m") + f.Strategy(f.Stage("a", f.WaitAfter("1h"))) + f.Run("r", "p", ""))
	fuzz.Add(f.Override("Secret", "p/s", f.Rule("", f.Patch("add", "/data/x", "y"))) + f.Secret("p/s", "x"))
	fuzz.Add(f.Own("RolloutWindow", "w", `type: Deny, schedule: "0 9 * * MON", duration: 1h`))
	fuzz.Add("apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: b}, data: 3}]")
	fuzz.Fuzz(func(t *testing.T, content string) {
		for _, p := range read(files.Memory{"x.yaml": content}).Problems {
			if p.File == "" || p.Message == "" {
				t.Errorf("a problem names no file or no cause: %+v", p)
			}
		}
	})
}

// oversized is a store whose one file is too large to be read.
type oversized struct{ files.Memory }

func (oversized) Read(string, files.Kind) ([]byte, error) { return nil, files.ErrTooLarge }

func TestEachLimitIsRefusedByName(t *testing.T) {
	bomb := "kind: x\na0: &a0 " + strings.Repeat("x", 1000) + "\n"
	for i := range 9 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	crowd := "{apiVersion: v1, kind: List, one: &o {apiVersion: v1, kind: ConfigMap}, items: [" + strings.Repeat("*o,", maxObjects/2+1) + "]}"
	for want, store := range map[string]files.Store{
		"a.yaml: the file is larger than 32 MiB":     oversized{files.Memory{"a.yaml": ""}},
		"a.yaml: the file has more than 1000000":     files.Memory{"a.yaml": "[" + strings.Repeat("0,", 2_000_000) + "]"},
		"a.yaml:1: nested more than 200 levels":      files.Memory{"a.yaml": strings.Repeat("[", 300) + strings.Repeat("]", 300)},
		"a.yaml:1: not valid YAML: exceeded max dep": files.Memory{"a.yaml": strings.Repeat("[", 1_000_000)},
		"aliases expand to more than 16 MiB":         files.Memory{"a.yaml": bomb},
		"b.yaml: the repository holds more than":     files.Memory{"a.yaml": crowd, "b.yaml": crowd},
	} {
		if set := Read(files.New(store), ".", nil); !strings.Contains(problemsOf(api.Errors(set.Problems, "")), want) || len(set.Pool) > 0 {
			t.Errorf("want %q, got %.300s", want, problemsOf(set.Problems))
		}
	}
}

func TestReadingOnlyWhatChangedGivesWhatReadingEverythingDoes(t *testing.T) {
	widget := func(scope string) string {
		return f.Doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", "w", "spec: {group: example.com, names: {kind: Widget}, scope: "+scope+"}")
	}
	contents := []string{
		"", "a: [", "notes: x", f.Clusters("a"), f.Placement("p", ""), f.Automatic("p", ""), f.Strategy(f.Stage("a")), f.Policy("p", "timeout: never"),
		f.ConfigMap("p/a", "1"), f.ConfigMap("p/a", "2") + f.Secret("p/s", "x"), f.Doc("v1", "ConfigMap", "p/bad", "data: {a: 1}"), f.Doc("v1", "Pod", "p/skipped", ""),
		widget("Cluster"), widget("Namespaced"), f.Doc("example.com/v1", "Widget", "p/w", ""), f.Approval("r-a", "r", "a"),
	}
	random, tree, recalled := rand.New(rand.NewPCG(1, 0)), files.Memory{}, 0
	var earlier memos
	for range 300 {
		tree[fmt.Sprint(random.IntN(5), ".yaml")] = contents[random.IntN(len(contents))]
		got, next := readAgain(files.New(tree), ".", Options{earlier: earlier})
		if want := read(tree); !reflect.DeepEqual(got, want) {
			t.Fatalf("for %v:\n%s%s\nwant:\n%s%s", tree, poolOf(got), problemsOf(got.Problems), poolOf(want), problemsOf(want.Problems))
		}
		for name, m := range next {
			if earlier[name] == m {
				recalled++
			}
		}
		earlier = next
	}
	if recalled < 300 {
		t.Errorf("only %d files were not parsed again", recalled)
	}
}

func TestAChartThatWasReadBeforeGivesWhatAFirstReadingDoes(t *testing.T) {
	release := func(spec string) string { return f.Own("HelmChart", "app", "chart: chart, "+spec) }
	choices := map[string][]string{
		"app.yaml": {
			release("namespace: shop, values: {v: a}"), release("namespace: blog, values: {v: a}"), release("namespace: shop, values: {v: b}"),
			release("namespace: shop, values: {v: 1}"),
		},
		"crd.yaml": {
			f.Doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", "w", "spec: {group: example.com, names: {kind: Widget}, scope: Cluster}"),
			f.Doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", "w", "spec: {group: example.com, names: {kind: Widget}, scope: Namespaced}"),
		},
		"chart/templates/b.yaml": {f.Doc("example.com/v1", "Widget", "w", ""), f.Doc("v1", "ConfigMap", "made", "data: {v: '{{ randAlpha 20 }}'}")},
	}
	tree := files.Memory{
		"chart/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}", "chart/templates/a.yaml": f.Doc("v1", "ConfigMap", "a", "data: {v: {{ .Values.v }} }"),
	}
	random := rand.New(rand.NewPCG(1, 0))
	var earlier memos
	for range 60 {
		for _, name := range slices.Sorted(maps.Keys(choices)) {
			tree[name] = choices[name][random.IntN(len(choices[name]))]
		}
		got, next := readAgain(files.New(tree), ".", Options{earlier: earlier})
		if want := read(tree); !reflect.DeepEqual(got.Pool, want.Pool) || problemsOf(got.Problems) != problemsOf(want.Problems) {
			t.Fatalf("for %v:\n%s%s\nwant:\n%s%s", tree, poolOf(got), problemsOf(got.Problems), poolOf(want), problemsOf(want.Problems))
		}
		earlier = next
	}
}
