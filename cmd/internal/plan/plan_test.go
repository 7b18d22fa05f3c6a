package plan

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/render"
	"github.com/fleetwave/fleetwave/source"
)

func noCommit(work.Revision) *decide.Commit { return nil }

func TestAPlanConfinesFailuresAndSkipsFormerBasesAsTheReconcilerDoes(t *testing.T) {
	tree := files.Memory{
		"fleet.yaml": f.Clusters("a") + f.Placement("shop", "") + f.Placement("blog", ""), "post.yaml": f.ConfigMap("blog/post", ""),
		"top/kustomization.yaml": "resources: [app.yaml, ../lib]", "top/app.yaml": f.ConfigMap("shop/app", ""),
		"lib/kustomization.yaml": "resources: [debug.yaml]", "lib/debug.yaml": f.ConfigMap("shop/debug", ""),
	}
	commit := func(id string) *decide.Commit {
		return &decide.Commit{ID: id, Resolved: render.Resolve(source.Read(files.New(tree), ".", nil))}
	}
	recorded := Settled(Input{Head: commit("before")})
	maps.Copy(tree, files.Memory{"post.yaml": "a: [", "top/kustomization.yaml": "resources: [app.yaml]"})

	plan := Make(Input{Recorded: recorded, Head: commit("after"), Commit: noCommit})
	if len(plan.Placements) != 1 || plan.Placements[0].Name != "shop" {
		t.Fatalf("got %+v", plan)
	}
	if changes := plan.Placements[0].Groups[0].Changes; len(changes) != 1 || changes[0].Action != Delete {
		t.Errorf("got %+v, want the base's object deleted", changes)
	}
	for _, want := range []string{"post.yaml:1: not valid YAML", "lib/kustomization.yaml: warning: skipped: it was a base"} {
		if got := fmt.Sprint(plan.Problems); strings.Count(got, want) != 1 {
			t.Errorf("got %s, want %q once", got, want)
		}
	}
}

func TestAPlanTellsLeavingReportDiffFromOtherChangesOfTheApplyStrategy(t *testing.T) {
	applying := func(strategy string) *decide.Commit {
		tree := files.Memory{"all.yaml": f.Clusters("a") + f.Placement("shop", "strategy: {applyStrategy: {type: "+strategy+"}}") + f.ConfigMap("shop/app", "")}
		return &decide.Commit{ID: strategy, Resolved: render.Resolve(source.Read(files.New(tree), ".", nil))}
	}
	for before, want := range map[string]string{"ReportDiff": "a rolling update starts", "ClientSideApply": "all its clusters at once"} {
		plan := Make(Input{Recorded: Settled(Input{Head: applying(before)}), Head: applying("ServerSideApply"), Commit: noCommit})
		if len(plan.Placements) != 1 || !strings.Contains(plan.Placements[0].Summary, want) {
			t.Errorf("from %s: got %+v, want %q", before, plan.Placements, want)
		}
	}
}

func TestClustersAreOneGroupIfOnlyTheLinesAroundAChangeDiffer(t *testing.T) {
	commit := func(data, suffix string) *decide.Commit {
		tree := files.Memory{"all.yaml": f.Clusters("a", "b", "c", "d", "e") + f.Placement("shop", "") + f.Doc("v1", "ConfigMap", "shop/app", "data: {"+data+"}") +
			f.Override("ConfigMap", "shop/app", f.Rule("", f.Patch("add", "/data/name", `"${MEMBER-CLUSTER-NAME}`+suffix+`"`)))}
		return &decide.Commit{ID: data + suffix, Resolved: render.Resolve(source.Read(files.New(tree), ".", nil))}
	}
	groupsAt := func(head *decide.Commit) []Group {
		return Make(Input{Recorded: Settled(Input{Head: commit("level: info", "")}), Head: head, Commit: noCommit}).Placements[0].Groups
	}
	const want = "-  level: info\n+  level: debug\n   name: (differs by cluster)\n kind: ConfigMap\n"
	if groups := groupsAt(commit("level: debug", "")); len(groups) != 1 || len(groups[0].Clusters) != 5 || !strings.Contains(groups[0].Changes[0].Diff, want) {
		t.Errorf("for a change beside each cluster's name, got %+v", groups)
	}
	if groups := groupsAt(commit("level: info", "-new")); len(groups) != 5 {
		t.Errorf("for a change of each cluster's name, got %+v", groups)
	}
}
