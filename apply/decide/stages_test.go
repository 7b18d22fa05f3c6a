package decide_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/scenario"
)

func manual(t *testing.T, clusters, runSpec string, stages ...string) *story {
	t.Helper()
	return begin(t, clusters, "shop.yaml", f.Placement("shop", f.External), "strategy.yaml", f.Strategy(stages...), "run.yaml", f.Run("first", "shop", runSpec))
}

func TestStagesPassInOrder(t *testing.T) {
	s := threeStages(t, "", f.WaitAfter("1h"), f.ApprovalAfter, f.ApprovalBefore)
	s.runs("v1 - -")
	s.check("end of the wait", s.shop().Status.Wait.Until.String(), scenario.Start.Add(time.Hour).String())
	s.condition(s.run("shop-0").Status.Conditions, "Progressing", "False UpdateRunWaiting")
	s.Pass(time.Hour - time.Second)
	s.runs("v1 - -")
	s.Pass(time.Second)
	s.runs("v1 v1 -")
	s.Pass(72 * time.Hour)
	s.Approve("shop-0-after-canary")
	s.runs("v1 v1 -")
	s.history("v1:Partial")
	s.Approve("shop-0-before-prod")
	s.runs("v1 v1 v1")
	s.history("v1:Completed")
	s.is(record.Current)

	status := s.run("shop-0").Status
	s.condition(status.Conditions, "Succeeded", "True UpdateRunSucceeded")
	s.condition(status.Stages[0].After[0].Conditions, "WaitTimeElapsed", "True AfterStageTaskWaitTimeElapsed")
	s.condition(status.Stages[1].After[0].Conditions, "ApprovalRequestApproved", "True StageTaskApprovalRequestApproved")
	s.condition(status.Stages[2].Clusters[0].Conditions, "Succeeded", "True ClusterUpdatingSucceeded")
	s.condition(s.shop().Status.Conditions, "ClusterResourcePlacementAvailable", "True ResourceAvailable")
	s.check("approver", status.Stages[1].After[0].Approval.By, "release-manager")
}

func TestKubeFleetsExampleRunsToItsEnd(t *testing.T) {
	samples, _ := filepath.Glob("../../../shared/samples/kubefleet/examples/stagedupdaterun/*.yaml")
	if len(samples) == 0 {
		t.Skip("KubeFleet's samples are not beside this checkout")
	}
	pairs := []string{"app.yaml", f.ConfigMap("test-namespace/app", "v1"), "clusters.yaml", f.Cluster("a", "environment: staging") +
		f.Cluster("b", `environment: canary, name: "1"`) + f.Cluster("c", `environment: production, order: "1"`)}
	for _, name := range samples {
		content, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		pairs = append(pairs, filepath.Base(name), string(content))
	}
	s := &story{Scenario: scenario.New(t, pairs...), t: t}
	state := func() string {
		phase := s.Fleet.Placements["example-placement"].Run("example-run").Status.Phase
		return strings.Join([]string{s.Value("a", "test-namespace/app"), s.Value("b", "test-namespace/app"), s.Value("c", "test-namespace/app"), string(phase)}, " ")
	}
	s.check("at first", state(), "v1 - - Running")
	s.Pass(time.Hour)
	s.check("with the approval that came with the run", state(), "v1 v1 v1 Running")
	s.Approve("example-run-after-production")
	s.check("approved, and still waiting", state(), "v1 v1 v1 Running")
	s.Pass(time.Hour)
	s.check("at the end", state(), "v1 v1 v1 Succeeded")
}

func TestConcurrencyIsRoundedDownAndOrderIsNumeric(t *testing.T) {
	for concurrency, want := range map[string]string{"1": "- - - - slow", "50%": "- - - slow slow", "10%": "- - - - slow", "4": "- slow slow slow slow"} {
		t.Run(concurrency, func(t *testing.T) {
			clusters := ""
			for name, order := range map[string]string{"a": "100", "b": "20", "c": "10", "d": "9", "e": "0"} {
				clusters += f.Cluster(name, `env: prod, order: "`+order+`"`)
			}
			begin(t, "a b c d e", "clusters.yaml", clusters, "app.yaml", app("slow"), "shop.yaml", f.Automatic("shop", ""),
				"strategy.yaml", f.Strategy(f.Stage("prod", "sortingLabelKey: order, maxConcurrency: "+concurrency))).runs(want)
		})
	}
}

func TestStateInitializePlansAndStopPauses(t *testing.T) {
	s := manual(t, "staging prod", "state: Initialize", f.Stage("staging", f.WaitAfter("1h")), f.Stage("prod"))
	s.runs("- -")
	s.condition(s.run("first").Status.Conditions, "Initialized", "True UpdateRunInitializedSuccessfully")
	s.Commit("run.yaml", f.Run("first", "shop", "state: Run"))
	s.Pass(30 * time.Minute)
	s.Commit("run.yaml", f.Run("first", "shop", "state: Stop"))
	s.Pass(time.Hour)
	s.runs("v1 -")
	s.condition(s.run("first").Status.Conditions, "Progressing", "False UpdateRunStopped")
	s.Commit("run.yaml", f.Run("first", "shop", "state: Run"))
	s.runs("v1 v1")
}

func TestStopLetsClustersInFlightFinish(t *testing.T) {
	s := manual(t, "prod-a prod-b", "state: Initialize", f.Stage("prod"))
	s.Health["prod-a"] = record.Starting
	s.Commit("run.yaml", f.Run("first", "shop", ""))
	s.Commit("run.yaml", f.Run("first", "shop", "state: Stop"))
	s.condition(s.run("first").Status.Conditions, "Progressing", "Unknown UpdateRunStopping")
	s.set("prod-a", "")
	s.condition(s.run("first").Status.Conditions, "Progressing", "False UpdateRunStopped")
	s.runs("v1 -")
}

func TestARunIsStuckAfterFiveMinutesAndRecovers(t *testing.T) {
	s := manual(t, "staging prod", "state: Initialize", f.Stage("staging"), f.Stage("prod"))
	s.Health["staging"] = record.Broken
	s.Commit("run.yaml", f.Run("first", "shop", ""))
	s.Pass(5 * time.Minute)
	s.condition(s.run("first").Status.Conditions, "Progressing", "True UpdateRunProgressing")
	s.Pass(time.Second)
	s.condition(s.run("first").Status.Conditions, "Progressing", "False UpdateRunStuck")
	s.set("staging", "")
	s.runs("v1 v1")
}

func TestARunWhoseBindingIsTakenAborts(t *testing.T) {
	s := manual(t, "staging prod", "", f.Stage("staging", f.WaitAfter("1h")), f.Stage("prod"))
	s.Commit("run.yaml", f.Run("first", "shop", "state: Stop"))
	s.Commit("app.yaml", app("v2"), "second.yaml", f.Run("second", "shop", ""))
	s.Pass(time.Hour)
	s.runIs("first", record.Aborted)
	s.contains("why", s.run("first").Status.Message, "prod was taken by the newer run second")
	s.Commit("run.yaml", f.Run("first", "shop", "state: Run"))
	s.runs("v2 v2")
}

func TestARunThatCannotInitialiseIsTriedAgain(t *testing.T) {
	for name, tc := range map[string]struct{ cluster, want string }{
		"in no stage":   {f.Cluster("odd", ""), "odd is in no stage"},
		"in two stages": {f.Cluster("odd", "env: prod, early: x"), "odd is in stages early and prod"},
		"not sortable":  {f.Cluster("odd", "early: x"), "odd needs label early with a whole number"},
	} {
		t.Run(name, func(t *testing.T) {
			early := "{name: early, sortingLabelKey: early, labelSelector: {matchExpressions: [{key: early, operator: Exists}]}}"
			s := begin(t, "prod", "odd.yaml", tc.cluster, "shop.yaml", f.Automatic("shop", ""), "strategy.yaml", f.Strategy(early, f.Stage("prod")))
			s.runs("-")
			s.condition(s.run("shop-0").Status.Conditions, "Initialized", "False UpdateRunInitializedFailed")
			s.contains("why", s.shop().Status.Message, tc.want)
			s.Commit("odd.yaml", f.Cluster("odd", "env: prod"))
			s.runs("v1")
		})
	}
}

func TestAnEmptyStageKeepsItsApprovalButNotItsWait(t *testing.T) {
	s := manual(t, "prod", "", f.Stage("canary", "afterStageTasks: [{type: TimedWait, waitTime: 1h}, {type: Approval}]"), f.Stage("prod"))
	s.runs("-")
	s.contains("story", s.Story(), "stage canary has no cluster")
	s.Approve("first-after-canary")
	s.runs("v1")
	s.condition(s.run("first").Status.Stages[0].Conditions, "Succeeded", "True StageUpdatingSkippedNoClusters")
}

func TestAnEmptyStageIsNotClearedOnAnOldReport(t *testing.T) {
	s := begin(t, "canary", "shop.yaml", f.Automatic("shop", ""), "strategy.yaml", f.Strategy(f.Stage("canary", f.ApprovalAfter), f.Stage("prod")))
	// No report has told of this when the approval is read.
	s.Health["canary"] = record.Ailing
	s.Approve("shop-0")
	s.join("prod")
	s.runs("v1 -")
	s.set("canary", "")
	s.runs("v1 v1")
}

func TestWhichApprovalsCount(t *testing.T) {
	unapproved := strings.Replace(f.Approval("next-after-canary", "next", "canary"), `"True"`, `"False"`, 1)
	for name, tc := range map[string]struct{ before, with, want string }{
		"with its run":            {with: f.Approval("next-after-canary", "next", "canary"), want: "v1 v1"},
		"under the old name":      {with: f.Approval("next-canary", "next", "canary"), want: "v1 v1"},
		"before its run":          {before: f.Approval("next-after-canary", "next", "canary"), want: "v1 -"},
		"for the other gate":      {with: f.Approval("next-before-canary", "next", "canary"), want: "v1 -"},
		"not approved":            {with: unapproved, want: "v1 -"},
		"bound to other contents": {with: f.Approval("next-after-canary, annotations: {fleetwave.dev/content: abc}", "next", "canary"), want: "v1 -"},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, "canary prod", "shop.yaml", f.Placement("shop", f.External), "early.yaml", tc.before,
				"strategy.yaml", f.Strategy(f.Stage("canary", f.ApprovalAfter), f.Stage("prod")))
			s.waitsFor(record.ForRun)
			s.Commit("run.yaml", f.Run("next", "shop", "")+tc.with)
			s.runs(tc.want)
		})
	}
}

func TestARunPinsContentOverridesAndStrategy(t *testing.T) {
	s := manual(t, "staging prod", "", f.Stage("staging", f.WaitAfter("1h")), f.Stage("prod"))
	s.Commit("app.yaml", app("v2"), "strategy.yaml", f.Strategy(f.Stage("prod"), f.Stage("staging")),
		"override.yaml", f.Override("ConfigMap", "shop/app", f.Rule("env: prod", f.Patch("replace", "/data/v", "special"))))
	s.runs("v1 -")
	s.Pass(time.Hour)
	s.runs("v1 v1")
	s.Commit("second.yaml", f.Run("second", "shop", ""))
	s.runs("v2 special")
	s.Commit("third.yaml", f.Run("third", "shop", `resourceSnapshotIndex: "0"`))
	s.runs("v1 v1")
}

func TestARunsNameAndSpecAreNeverUsedTwice(t *testing.T) {
	s := manual(t, "prod", "", f.Stage("prod"))
	s.Commit("app.yaml", app("v2"), "run.yaml", f.Run("first", "shop", `resourceSnapshotIndex: "1"`))
	s.is(record.Invalid)
	s.contains("why", s.shop().Status.Message, "run.yaml:2: run first has started")
	s.Commit("run.yaml", "")
	s.Commit("run.yaml", f.Run("first", "shop", ""))
	s.runs("v1")
	s.contains("warning", s.shop().Status.Problems[0].Message, "has been used before")
}

func TestDroppedClustersGoInTheDeletionStage(t *testing.T) {
	s := manual(t, "prod-a prod-b", "", f.Stage("prod", f.ApprovalAfter))
	s.Approve("first")
	s.Commit("shop.yaml", f.Placement("shop", f.External+", policy: {placementType: PickFixed, clusterNames: [prod-a]}"))
	s.runs("v1 v1")
	s.Commit("second.yaml", f.Run("second", "shop", ""))
	s.runs("v1 v1")
	s.Approve("second")
	s.runs("v1 -")
	s.condition(s.run("second").Status.DeletionStage.Clusters[0].Conditions, "Succeeded", "True ClusterUpdatingSucceeded")
}

func TestAClusterThatIsDroppedWhileItIsAwayAndPickedAgainWaitsForAPlace(t *testing.T) {
	s := oneStage(t, "prod-a prod-b", "")
	both := s.Files["shop.yaml"]
	s.Health["prod-a"], s.Health["prod-b"] = record.Unreachable, record.Starting
	s.Commit("app.yaml", app("v2"))
	s.Commit("shop.yaml", strings.Replace(both, f.External, f.External+", policy: {placementType: PickFixed, clusterNames: [prod-b]}", 1))
	s.runs("v1 v2")
	s.Commit("shop.yaml", both)
	s.set("prod-a", "")
	s.runs("v1 v2")
	s.check("the message", s.shop().Status.Message, "stage prod: updating prod-b")
	s.set("prod-b", "")
	s.runs("v2 v2")
	s.is(record.Current)
}

func TestAnOverrideThatFailsLeavesTheClusterOnItsOldContent(t *testing.T) {
	s := manual(t, "canary prod", "", f.Stage("canary"), f.Stage("prod"))
	s.Commit("app.yaml", app("v2"), "second.yaml", f.Run("second", "shop", ""),
		"override.yaml", f.Override("ConfigMap", "shop/app", f.Rule("env: canary", f.Patch("replace", "/data/missing", "x"))))
	s.runs("v1 v1")
	s.deleted()
	s.condition(s.shop().Binding("canary").Conditions, "Overridden", "False OverriddenFailed")
	s.contains("why", s.shop().Status.Message, "override.yaml:2: override shop/app, rule 0, cannot replace /data/missing")
	s.Commit("override.yaml", "", "third.yaml", f.Run("third", "shop", ""))
	s.runs("v2 v2")
	s.is(record.Current)
}

func TestNamespacedTwins(t *testing.T) {
	s := begin(t, "prod", "other.yaml", f.ConfigMap("other/app", "v1"), "twins.yaml",
		f.Fleet("ResourcePlacement", "shop/web", `resourceSelectors: [{group: "", version: v1, kind: ConfigMap}], `+f.External)+
			f.Fleet("StagedUpdateStrategy", "shop/standard", "stages: ["+f.Stage("prod", f.ApprovalBefore)+"]")+
			f.Fleet("StagedUpdateRun", "shop/one", "placementName: web, stagedRolloutStrategyName: standard")+
			f.Approval("one-before-prod", "one", "prod")+
			strings.Replace(f.Approval("other/one-before-prod", "one", "prod"), "ClusterApproval", "Approval", 1))
	s.runs("-")
	s.Approve("shop/one-before-prod")
	s.runs("v1")
	s.check("the other namespace", s.Value("prod", "other/app"), "-")
	s.condition(s.Fleet.Placements["shop/web"].Status.Conditions, "ResourcePlacementApplied", "True ApplySucceeded")
}

func TestWithApprovalsFromOnlyAPlainFileInThatFolderCounts(t *testing.T) {
	s := threeStages(t, "approvalsFrom: approvals/", "", "", f.ApprovalBefore)
	gate := s.Request("shop-0")
	approval := string(record.ApprovalManifest(gate))
	for _, files := range [][]string{
		{"team/yes.yaml", approval},
		{"team/yes.yaml", "", "team/approvals/yes.yaml", approval},
		{"team/approvals/kustomization.yaml", "resources: [yes.yaml]"},
	} {
		s.Commit(files...)
		s.runs("v1 v1 -")
		s.contains("the problems", fmt.Sprint(s.shop().Status.Problems), "does not count, as the policy has approvalsFrom")
	}
	s.Commit("team/approvals/kustomization.yaml", "", "team/approvals/yes.yaml", "", record.ApprovalFile(gate), approval)
	s.runs("v1 v1 v1")
	s.check("the problems", fmt.Sprint(s.shop().Status.Problems), "[]")
}
