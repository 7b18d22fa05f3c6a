package decide_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

const (
	chartYAML = "{apiVersion: v2, name: blog, version: 1.0.0}"
	failing   = `{{ fail "no title" }}`
	garbage   = "a: ["
)

var (
	post  = f.ConfigMap("blog/post", "hello")
	role  = f.Doc("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", "")
	deny  = f.Own("RolloutWindow", "freeze", `type: Deny, from: 2030-01-01, until: 2030-01-02`)
	roles = f.Fleet("ClusterResourcePlacement", "roles", "resourceSelectors: [{group: rbac.authorization.k8s.io, version: v1, kind: ClusterRole}]")

	blogChart   = []string{"blog.yaml", helmChart("blog", ""), "chart/Chart.yaml", chartYAML, "chart/templates/post.yaml", post}
	blogOverlay = []string{"blog/kustomization.yaml", "resources: [post.yaml]", "blog/post.yaml", post}
	blogFile    = []string{"blog/post.yaml", post}
)

func helmChart(name, spec string) string {
	return f.Own("HelmChart", name, "chart: chart, namespace: blog, "+spec)
}

func overlayFor(selector string, resources ...string) string {
	return fmt.Sprintf("metadata:\n  annotations: {fleetwave.dev/cluster-selector: %q}\nresources: [%s]\n", selector, strings.Join(resources, ", "))
}

func with(pairs []string, more ...string) []string { return slices.Concat(pairs, more) }

// neighbours begins with the placements shop, blog and roles.
func neighbours(t *testing.T, pairs ...string) *story {
	t.Helper()
	return begin(t, "a", with(pairs, "placements.yaml", f.Placement("shop", "")+f.Placement("blog", "")+roles, "old.yaml", f.ConfigMap("shop/old", "x"))...)
}

func (s *story) invalid(want string) {
	s.t.Helper()
	var got []string
	for _, p := range s.Fleet.SortedPlacements() {
		if p.Status.Phase == record.Invalid {
			got = append(got, p.ID)
		}
	}
	s.check("invalid placements", strings.Join(got, " "), want)
}

// quietRestart fails if a restart changes what is remembered, or who is invalid.
func (s *story) quietRestart(invalid string) {
	s.t.Helper()
	before := fmt.Sprint(s.Fleet.Ledger.Memory)
	s.Restart()
	s.check("memory after a restart", fmt.Sprint(s.Fleet.Ledger.Memory), before)
	s.invalid(invalid)
}

func TestAFailureStopsOnlyThePlacementsThatItConcerns(t *testing.T) {
	definition := func(scope string) string {
		return f.Doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", "w", "spec: {group: example.com, names: {kind: Widget}, scope: "+scope+"}")
	}
	placing := func(selector string) string {
		return f.Fleet("ClusterResourcePlacement", "more", "resourceSelectors: [{"+selector+"}]")
	}
	rolesOverlay := []string{"rbac/kustomization.yaml", "resources: [role.yaml]", "rbac/role.yaml", role}
	for name, tc := range map[string]struct {
		before, change []string
		invalid        string
	}{
		"a template fails":           {blogChart, []string{"chart/templates/post.yaml", failing}, "blog"},
		"a template makes no YAML":   {blogChart, []string{"chart/templates/post.yaml", garbage}, "blog"},
		"a chart's object is no use": {blogChart, []string{"chart/templates/post.yaml", "{apiVersion: v1, kind: ConfigMap}"}, "blog"},
		"Chart.yaml is broken":       {blogChart, []string{"chart/Chart.yaml", garbage}, "blog"},
		"Chart.yaml is gone":         {blogChart, []string{"chart/Chart.yaml", "", "chart/templates/x.yaml", "{{", "chart/templates/role.yaml", f.ConfigMap("shop/app", "?")}, "blog"},
		"a HelmChart has a typo":     {blogChart, []string{"blog.yaml", helmChart("blog", "valeus: {}")}, "blog"},
		"a values file is missing":   {blogChart, []string{"blog.yaml", helmChart("blog", "valuesFiles: [v.yaml]")}, "blog"},
		"a values file is broken":    {blogChart, []string{"blog.yaml", helmChart("blog", "valuesFiles: [v.yaml]"), "v.yaml", garbage}, "blog"},
		"a new chart fails":          {nil, with(blogChart, "chart/templates/post.yaml", failing), "blog"},
		"a chart with a ClusterRole": {with(blogChart, "chart/templates/role.yaml", role), []string{"chart/templates/role.yaml", failing}, "blog roles"},
		"a chart in two namespaces": {
			with(blogChart, "chart/templates/x.yaml", f.ConfigMap("other/x", ""), "more.yaml", f.Placement("other", "")),
			[]string{"chart/templates/x.yaml", failing}, "blog other",
		},
		"a chart is renamed and fails": {
			with(blogChart, "chart/templates/role.yaml", role), []string{"blog.yaml", helmChart("news", ""), "chart/templates/role.yaml", failing}, "blog roles",
		},
		"a placement names a new chart": {
			nil, with(blogChart, "chart/templates/post.yaml", failing, "more.yaml", placing("group: fleetwave.dev, version: v1alpha1, kind: HelmChart, name: blog")), "blog more",
		},
		"a placement in the namespace has what it asks for": {
			with(blogChart, "x.yaml", f.ConfigMap("blog/x", ""), "more.yaml", f.Fleet("ResourcePlacement", "blog/x", `resourceSelectors: [{group: "", version: v1, kind: ConfigMap, name: x}]`)),
			[]string{"chart/templates/post.yaml", failing}, "blog",
		},
		"a chart held the definition that gives an object its namespace": {
			with(blogChart, "chart/templates/crd.yaml", definition("Namespaced"), "w.yaml", f.Doc("example.com/v1", "Widget", "w", ""), "more.yaml", f.Placement("default", "")),
			[]string{"chart/templates/crd.yaml", failing}, "blog default",
		},
		"a chart held a definition that changes no key": {
			with(blogChart, "chart/templates/crd.yaml", definition("Namespaced"), "w.yaml", f.Doc("example.com/v1", "Widget", "shop/w", "")),
			[]string{"chart/templates/crd.yaml", failing}, "blog",
		},

		"a kustomization is garbage":       {blogOverlay, []string{"blog/kustomization.yaml", garbage}, "blog"},
		"a kustomization lacks a resource": {blogOverlay, []string{"blog/post.yaml", ""}, "blog"},
		"a new kustomization fails":        {nil, with(blogOverlay, "blog/kustomization.yaml", "resources: [post.yaml, none.yaml]"), "blog"},
		"a new one sets its namespace":     {nil, []string{"x/kustomization.yaml", "{namespace: blog, resources: [a.yaml, none.yaml]}", "x/a.yaml", app("?")}, "blog"},
		"a folder gains a broken one":      {[]string{"rbac/role.yaml", role}, []string{"rbac/kustomization.yaml", garbage}, "roles"},
		"an overlay is renamed and broken": {rolesOverlay, []string{"rbac/kustomization.yaml", "", "rbac/role.yaml", "", "new/kustomization.yaml", garbage}, "roles"},
		"a file moves into a broken one": {
			with(blogOverlay, "role.yaml", role), []string{"role.yaml", "", "blog/role.yaml", role, "blog/kustomization.yaml", "resources: [post.yaml, role.yaml"}, "blog roles",
		},
		"a broken one takes another for its base": {
			with(blogOverlay, rolesOverlay...), []string{"blog/kustomization.yaml", "resources: [post.yaml, ../rbac]\nnamePrefix: [x"}, "blog roles",
		},
		"a kustomization held a HelmChart": {
			[]string{"k/kustomization.yaml", "resources: [h.yaml]", "k/h.yaml", helmChart("blog", ""), "k/chart/Chart.yaml", chartYAML, "k/chart/templates/role.yaml", role},
			[]string{"k/kustomization.yaml", garbage, "k/h.yaml", garbage}, "roles",
		},
		"two kustomizations form a cycle while a third fails": {
			with(blogOverlay, rolesOverlay...),
			[]string{"blog/post.yaml", "", "rbac/kustomization.yaml", "resources: [role.yaml, ../x]", "x/kustomization.yaml", "resources: [../rbac]"}, "blog roles",
		},

		"a file is garbage":                     {blogFile, []string{"blog/post.yaml", garbage}, "blog"},
		"a file's object has no name":           {blogFile, []string{"blog/post.yaml", "{apiVersion: v1, kind: ConfigMap}"}, "blog"},
		"a file loses its apiVersion and kind":  {blogFile, []string{"blog/post.yaml", "data: {v: hello}"}, "blog"},
		"a file turns into a template":          {blogFile, []string{"blog/post.yaml", "{{- if .Values.on }}\n" + post + "{{- end }}\n"}, "blog"},
		"a dot file is garbage":                 {[]string{".post.yaml", post}, []string{".post.yaml", garbage}, "blog"},
		"an object moves into a file, unparsed": {with(blogFile, "role.yaml", role), []string{"role.yaml", "# moved", "blog/post.yaml", post + role + garbage}, "blog roles"},
		"a file that no placement selects":      {[]string{"x.yaml", f.ConfigMap("x/x", "")}, []string{"x.yaml", garbage}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := neighbours(t, tc.before...)
			s.invalid("")
			s.Commit(tc.change...)
			s.invalid(tc.invalid)
			s.quietRestart(tc.invalid)

			s.Commit("app.yaml", app("v2"), "old.yaml", "")
			s.quietRestart(tc.invalid)
			s.runs("v2")
			s.is(record.Current)
			s.deleted("a: ConfigMap shop/old")
			if s.Fleet.Judge().Verdict != record.Wrong {
				t.Errorf("the fleet is not judged wrong\n%s", s.Story())
			}
		})
	}
}

func TestAFailureThatMayHideFleetKindsStopsEverything(t *testing.T) {
	steering := with(blogOverlay, "blog/kustomization.yaml", "resources: [post.yaml, freeze.yaml]", "blog/freeze.yaml", deny)
	for name, tc := range map[string]struct{ before, change []string }{
		"a new file is garbage":              {nil, []string{"new.yaml", garbage}},
		"a file held one":                    {[]string{"x.yaml", post + deny}, []string{"x.yaml", garbage}},
		"a file held a HelmChart":            {blogChart, []string{"blog.yaml", garbage}},
		"a file now holds one":               {blogFile, []string{"blog/post.yaml", post + deny + garbage}},
		"a dot file held one":                {[]string{".freeze.yaml", deny}, []string{".freeze.yaml", garbage}},
		"a file is moved and looks foreign":  {blogFile, []string{"blog/post.yaml", "", "news/post.yaml", "a: 1\nb: ["}},
		"a kustomization held one":           {steering, []string{"blog/freeze.yaml", garbage}},
		"a kustomization now holds one":      {blogOverlay, with(steering, "blog/post.yaml", garbage)},
		"one is renamed and broken":          {steering, []string{"blog/kustomization.yaml", "", "blog/freeze.yaml", "", "new/kustomization.yaml", garbage}},
		"their folder gains a kustomization": {[]string{"w/freeze.yaml", deny}, []string{"w/kustomization.yaml", "resources: [none.yaml]"}},
		"a kustomization is misnamed":        {blogOverlay, []string{"blog/kustomization.yaml", "", "blog/Kustomization.yaml", "resources: [post.yaml]"}},
		"a former base holds one": {
			with(steering, "top/kustomization.yaml", "resources: [../blog]"), []string{"top/kustomization.yaml", ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := neighbours(t, tc.before...)
			windows := fmt.Sprint(s.Fleet.Ledger.Windows)
			s.Commit(tc.change...)
			s.Commit("app.yaml", app("v2"), "old.yaml", "")
			s.quietRestart("blog roles shop")
			s.runs("v1")
			s.deleted()
			if windows != "map[]" {
				s.check("windows", fmt.Sprint(s.Fleet.Ledger.Windows), windows)
			}
		})
	}
}

func TestAFileWithNoReadableBytesMayHoldWhateverDisappears(t *testing.T) {
	s := neighbours(t, blogFile...)
	s.Commit("blog/post.yaml", "version https://git-lfs.github.com/spec/v1\n", "app.yaml", app("v2"))
	s.invalid("blog")
	s.runs("v2")
	s.Commit("old.yaml", "")
	s.invalid("blog shop")
	s.deleted()
}

func TestAMendedBuildGoesOn(t *testing.T) {
	s := neighbours(t, with(blogChart, "chart/templates/role.yaml", role)...)
	s.Commit("chart/templates/role.yaml", failing)
	s.contains("message", s.Fleet.Placements["roles"].Status.Message, "no title")
	s.Commit("chart/templates/role.yaml", "")
	s.invalid("")
	s.deleted("a: ClusterRole reader")

	s.Commit("chart/templates/post.yaml", failing)
	s.invalid("blog")
}

func TestCrossReferencesAreCheckedWhileABuildFails(t *testing.T) {
	s := neighbours(t, blogChart...)
	s.Commit("chart/templates/post.yaml", failing, "policy.yaml", f.Policy("shop", "dependsOn: [nothing]"))
	s.invalid("blog shop")
}

func TestAFileThatMovedWhileItsPlacementWasInvalidIsStillItsOwn(t *testing.T) {
	s := neighbours(t, blogFile...)
	valid := s.Files["placements.yaml"]
	s.Commit("placements.yaml", f.Placement("shop", "")+f.Placement("blog", "polcy: {}"), "blog/post.yaml", "", "post.yaml", post)
	s.Commit("placements.yaml", valid, "post.yaml", garbage)
	s.invalid("blog")
	s.deleted()
}

func TestAPlacementRenamedWhileItsBuildFailsDeletesNothing(t *testing.T) {
	s := neighbours(t, blogChart...)
	s.Commit("chart/templates/post.yaml", failing)
	s.Commit("placements.yaml", f.Placement("shop", "")+f.Fleet("ClusterResourcePlacement", "news", f.Selects("blog")))
	s.invalid("blog news")
	s.Commit("chart/templates/post.yaml", post)
	s.invalid("")
	s.deleted()
}

func TestAnObjectOnItsWayToAnInvalidPlacementOutlivesItsBuild(t *testing.T) {
	s := begin(t, "a", with(blogOverlay, "shop.yaml", f.Fleet("ClusterResourcePlacement", "shop", f.Selects("blog")))...)
	s.Commit("shop.yaml", f.Placement("shop", "")+f.Placement("blog", "polcy: {}"))
	s.Commit("blog/kustomization.yaml", "resources: [post.yaml, none.yaml]")
	s.deleted()
}

func TestARecordWithNoMemoryIsSafe(t *testing.T) {
	for name, tc := range map[string]struct {
		change  []string
		invalid string
	}{
		"a chart":         {[]string{"chart/templates/role.yaml", failing}, "blog roles"},
		"a kustomization": {[]string{"k/kustomization.yaml", garbage}, "blog roles shop"},
		"a file":          {[]string{"old.yaml", garbage}, "blog roles shop"},
		"a dot file":      {[]string{".x.yaml", garbage}, "blog roles shop"},
		"a setting":       {[]string{"settings.yaml", "a: 1"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := neighbours(t, with(blogChart, "chart/templates/role.yaml", role)...)
			s.Stage(tc.change...)
			s.World.Durable.Ledger.Memory = nil
			s.Restart()
			s.quietRestart(tc.invalid)
			s.deleted()
		})
	}
}

func TestAFirstStartGoesOnWithoutABrokenBuild(t *testing.T) {
	s := neighbours(t, with(blogChart, "chart/templates/post.yaml", failing, "k/kustomization.yaml", "namespace: blog\nresources: [")...)
	s.invalid("blog")
	s.runs("v1")
}

func TestOtherToolsFilesStopNothing(t *testing.T) {
	s := neighbours(t)
	s.Commit("mkdocs.yml", "site_name: x\nemoji: !!python/name:material.emoji ''\n", ".ci.yml", garbage, "app.yaml", app("v2"), "old.yaml", "")
	s.runs("v2")
	s.deleted("a: ConfigMap shop/old")
	if judgement := s.Fleet.Judge(); judgement.Verdict != record.Fine {
		t.Errorf("got %v", judgement)
	}
}

func TestAFileThatIsCommentedOutIsRemoved(t *testing.T) {
	s := neighbours(t)
	s.Commit("old.yaml", "# nothing\n")
	s.deleted("a: ConfigMap shop/old")
}

func TestTheMemoryChangesOnlyWithWhatFeedsWhom(t *testing.T) {
	s := neighbours(t, blogChart...)
	memory := s.Fleet.Ledger.Memory
	s.release("v2")
	s.Commit("chart/templates/post.yaml", failing)
	if s.Fleet.Ledger.Memory != memory {
		t.Errorf("got %+v, was %+v", s.Fleet.Ledger.Memory, memory)
	}
	s.Commit("old.yaml", "")
	s.check("feeds", fmt.Sprint(s.Fleet.Ledger.Memory.Feeds), "[{[blog] [HelmChart blog blog.yaml]} {[shop] [app.yaml]}]")
}

func TestSecretsAreRestoredFromACommitWithAnotherPlacementsFailure(t *testing.T) {
	s := neighbours(t, blogChart...)
	s.Commit("chart/templates/post.yaml", failing, "secret.yaml", f.Secret("shop/login", "hunter2"))
	s.Commit("chart/templates/post.yaml", post)
	s.Restart()
	if latest := s.shop().Latest(); latest.SecretsLost || !latest.Content.Whole() || latest.Index != 1 {
		t.Errorf("got %+v\n%s", latest, s.Story())
	}
}

func TestSecretsAreNotRestoredFromAFormerBase(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", ""), "top/kustomization.yaml", "resources: [../z]",
		"z/kustomization.yaml", "resources: [s.yaml]", "z/s.yaml", f.Secret("shop/login", "old"))
	s.Commit("top/kustomization.yaml", "resources: [s.yaml]", "top/s.yaml", f.Secret("shop/login", "new"))
	s.Commit("notes.txt", "x")
	s.Restart()
	if latest := s.shop().Latest(); latest.SecretsLost || latest.Index != 1 {
		t.Errorf("got %+v\n%s", latest, s.Story())
	}
}

func TestARunPinnedToACommitWithAGap(t *testing.T) {
	for name, tc := range map[string]struct {
		change []string
		want   string
	}{
		"of another placement":      {[]string{"blog/post.yaml", ""}, "v2"},
		"of its own":                {[]string{"own/x.yaml", ""}, "v1"},
		"that may hold its objects": {[]string{"blog/post.yaml", garbage, "old.yaml", "# moved"}, "v1"},
		"that may hold fleet kinds": {[]string{"new.yaml", garbage}, "v1"},
		"where a base is unused":    {[]string{"own/kustomization.yaml", "resources: [x.yaml]"}, "v1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, "a", with(blogOverlay, "shop.yaml", f.Placement("shop", f.External)+f.Placement("blog", "")+f.Strategy(f.Stage("a"))+f.Run("first", "shop", ""),
				"old.yaml", f.ConfigMap("shop/old", ""), "own/kustomization.yaml", "resources: [x.yaml, ../lib]", "own/x.yaml", f.ConfigMap("shop/x", ""),
				"lib/kustomization.yaml", "resources: [y.yaml]", "lib/y.yaml", f.ConfigMap("shop/y", ""))...)
			var undo []string
			for pair := range slices.Chunk(tc.change, 2) {
				undo = append(undo, pair[0], s.Files[pair[0]])
			}
			s.World.Tags[s.Stage(with(tc.change, "app.yaml", app("v2"))...)] = "fix"
			s.Commit(with(undo, "app.yaml", app("v3"), "run.yaml", f.Run("pinned, annotations: {fleetwave.dev/revision: fix}", "shop", ""))...)
			s.runs(tc.want)
			s.deleted()
			if tc.want == "v1" {
				s.contains("refusal", s.run("pinned").Status.Message, "the placement is invalid at fix")
			}
		})
	}
}

// debugOnCanary has a base that only the canary's overlay uses.
func debugOnCanary(t *testing.T) *story {
	t.Helper()
	return begin(t, "canary prod", "shop.yaml", f.Placement("shop", ""),
		"debug/kustomization.yaml", "resources: [debug.yaml]", "debug/debug.yaml", f.ConfigMap("shop/debug", "on"),
		"overlays/canary/kustomization.yaml", overlayFor("env=canary", "x.yaml", "../../debug"), "overlays/canary/x.yaml", f.ConfigMap("shop/x", ""))
}

func (s *story) debugIs(want string) {
	s.t.Helper()
	s.check("debug on canary and prod", s.Value("canary", "shop/debug")+" "+s.Value("prod", "shop/debug"), want)
}

func TestAFormerBaseIsNotBuiltAlone(t *testing.T) {
	s := debugOnCanary(t)
	s.debugIs("on -")
	s.Commit("overlays/canary/kustomization.yaml", overlayFor("env=canary", "x.yaml"))
	s.debugIs("- -")
	s.contains("warning", fmt.Sprint(s.Fleet.Ledger.Source.Problems), api.ClusterSelectorAnnotation)

	s.release("v2")
	s.quietRestart("")
	s.Commit("debug/debug.yaml", garbage, "app.yaml", app("v3"))
	s.runs("v3 v3")
	s.debugIs("- -")

	s.Commit("debug/debug.yaml", f.ConfigMap("shop/debug", "on"), "debug/kustomization.yaml", overlayFor("", "debug.yaml"))
	s.debugIs("on on")
	s.check("bases", fmt.Sprint(s.Fleet.Ledger.Memory.Bases), "[]")
}

func TestTheChartOfAFormerBaseGoesWithIt(t *testing.T) {
	s := neighbours(t, "top/kustomization.yaml", "resources: [x.yaml, ../k]", "top/x.yaml", f.ConfigMap("shop/x", ""),
		"k/kustomization.yaml", "resources: [h.yaml]", "k/h.yaml", f.Own("HelmChart", "blog", "chart: ../chart, namespace: blog"),
		"chart/Chart.yaml", chartYAML, "chart/templates/post.yaml", post)
	s.Commit("top/kustomization.yaml", "resources: [x.yaml]")
	s.invalid("")
	s.deleted("a: ConfigMap blog/post")
}

func TestAFileThatAnOverlayStopsUsingIsNotPlacedEverywhere(t *testing.T) {
	s := debugOnCanary(t)
	s.Commit("extra.yaml", f.ConfigMap("shop/extra", "x"), "overlays/canary/kustomization.yaml", overlayFor("env=canary", "x.yaml", "../../extra.yaml"))
	s.check("extra on prod", s.Value("prod", "shop/extra"), "-")
	s.Commit("overlays/canary/kustomization.yaml", overlayFor("env=canary", "x.yaml"))
	s.invalid("")
	s.check("extra on prod", s.Value("prod", "shop/extra"), "-")
}

func TestTheBaseOfABrokenOverlayIsNotBuiltAlone(t *testing.T) {
	for _, broken := range []string{garbage, "resourcse: [../../debug]", overlayFor("env=canary", "../../debgu")} {
		s := debugOnCanary(t)
		s.Commit("overlays/canary/kustomization.yaml", broken)
		s.quietRestart("shop")
		s.debugIs("on -")
	}
}

func TestANewOverlayThatMisspellsItsNewBaseSendsThatNowhere(t *testing.T) {
	s := begin(t, "canary prod", "shop.yaml", f.Placement("shop", ""))
	s.Commit("base/kustomization.yaml", "resources: [debug.yaml]", "base/debug.yaml", f.ConfigMap("shop/debug", "on"),
		"canary/kustomization.yaml", overlayFor("env=canary", "../bsae"))
	s.quietRestart("shop")
	s.debugIs("- -")
}

func TestRevertingAnOverlayThatNeverWentOutBringsBackItsBase(t *testing.T) {
	s := neighbours(t, blogOverlay...)
	s.Commit("top/kustomization.yaml", "resources: [../blog, none.yaml]")
	s.Commit("top/kustomization.yaml", "")
	s.invalid("")
	s.deleted()
}

func TestBeforeTheSourceAnswersClustersAreHeldToTheRecord(t *testing.T) {
	s := threeStages(t, "", f.ApprovalAfter, "", "")
	s.Approve("shop-0")
	s.release("v2")
	assignments := decide.Hold(s.Fleet)["shop"].Assignments
	for cluster, want := range map[string]string{"staging": "v2", "prod": "v1"} {
		a := assignments[cluster]
		s.contains("content of "+cluster, string(a.Wanted.Objects[0].Public), want)
		if a.Paused || a.Prune {
			t.Errorf("%s: got %+v", cluster, a)
		}
	}
}
