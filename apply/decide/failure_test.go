package decide_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

const goBack = "timeout: 10m, onFailure: Rollback"

func TestALapseInHealthRestartsTheSoak(t *testing.T) {
	s := threeStages(t, "", "", f.WaitAfter("1h"), "")
	s.Pass(50 * time.Minute)
	s.set("canary", record.Ailing)
	s.Pass(2 * time.Minute)
	s.set("canary", "")
	s.Pass(59 * time.Minute)
	s.runs("v1 v1 -")
	s.Pass(time.Minute)
	s.runs("v1 v1 v1")
}

func TestHealthIsCheckedAgainAsAGateOpens(t *testing.T) {
	s := threeStages(t, "", "", "", f.ApprovalBefore)
	s.set("staging", record.Ailing)
	s.Approve("shop-0")
	s.runs("v1 v1 -")
	s.waitsFor(record.ForHealth)
	s.set("staging", "")
	s.runs("v1 v1 v1")
}

func TestATimeoutHoldsByDefault(t *testing.T) {
	s := threeStages(t, "timeout: 10m", "", "", "")
	s.release("v2-slow")
	s.Pass(10*time.Minute - time.Second)
	s.runIs("shop-1", record.Running)
	s.Pass(time.Second)
	s.runIs("shop-1", record.Aborted)
	s.runs("v2-slow v1 v1")
	s.condition(s.shop().Versions.Conditions, "Failing", "True UpdateFailed")
	s.condition(s.shop().Versions.Conditions, "Available", "True")
	s.join("staging-new")
	s.runs("v2-slow v1 v1 v1")
}

func TestRollbackReturnsEachClusterToItsOwnPreviousSnapshot(t *testing.T) {
	s := threeStages(t, goBack, "", f.ApprovalAfter, "")
	s.Approve("shop-0")
	s.release("v2")
	s.release("v3")
	s.Health["prod"] = record.Broken
	s.Approve("shop-2")
	s.runIs("shop-2", record.RollingBack)
	s.runs("v2 v2 v1")
	s.set("prod", "")
	s.runIs("shop-2", record.RolledBack)
	s.history("v1:Completed v3:Partial v2:Partial v1:Completed")
	s.is(record.Failed)
}

func TestNoClusterFallsBackToAReleaseThatFailedToo(t *testing.T) {
	for _, failing := range [][]string{{"canary", "staging"}, {"staging", "canary"}} {
		t.Run(failing[0]+" first", func(t *testing.T) {
			s := threeStages(t, goBack, f.WaitAfter("1h"), f.WaitAfter("3h"), "")
			s.Pass(4 * time.Hour)
			s.release("v2")
			s.Pass(time.Hour)
			s.release("v3")
			s.runs("v3 v2 v1")
			for _, cluster := range failing {
				s.set(cluster, record.Broken)
				s.set(cluster, "")
			}
			s.runIs("shop-1", record.RolledBack)
			s.runIs("shop-2", record.RolledBack)
			s.join("staging-new")
			s.runs("v1 v1 v1 v1")
		})
	}
}

func TestAFailureThatOvertakesARevertStillGoesBack(t *testing.T) {
	s := threeStages(t, goBack, "", "", "")
	s.Health["staging"] = record.Starting
	s.release("v2")
	s.Pass(10 * time.Minute)
	s.runIs("shop-1", record.RollingBack)
	s.release("v3")
	s.Pass(6 * time.Minute)
	s.runs("v3 v1 v1")
	s.Pass(10 * time.Minute)
	s.runs("v1 v1 v1")
}

func TestBadContentStaysBlockedUntilItChangesOrIsReleased(t *testing.T) {
	s := threeStages(t, goBack, "", "", "")
	s.Health["canary"] = record.Starting
	s.release("v2")
	s.Pass(10 * time.Minute)
	s.set("canary", "")
	s.runs("v1 v1 v1")
	s.Commit("README.yaml", "# nothing")
	s.join("staging-new")
	s.Restart()
	s.runs("v1 v1 v1 v1")
	s.Commit("app.yaml", app("v1"))
	s.is(record.Current)
	s.Commit("app.yaml", app("v2"))
	s.runs("v1 v1 v1 v1")
	s.contains("why", s.shop().Status.Message, "is blocked")
	s.Commit("run.yaml", f.Run("retry", "shop", ""))
	s.runs("v2 v2 v2 v2")
	s.is(record.Current)
}

func TestARollbackFindsTheOldObjectsAndRemovesTheNew(t *testing.T) {
	s := threeStages(t, goBack, "", "", "")
	s.Commit("extra.yaml", f.ConfigMap("shop/old", "x"))
	s.Commit("extra.yaml", f.ConfigMap("shop/new", "broken"))
	s.Pass(10 * time.Minute)
	s.deleted("staging: ConfigMap shop/new")
}

func TestWithNothingToGoBackToARollbackHoldsAndDeletesNothing(t *testing.T) {
	s := begin(t, "prod", "app.yaml", app("fatal"), "shop.yaml", f.Automatic("shop", goBack), "strategy.yaml", f.Strategy(f.Stage("prod")))
	s.runIs("shop-0", record.Aborted)
	s.contains("why", s.shop().Status.Message, "no earlier healthy snapshot")
	s.runs("fatal")
	s.deleted()
}

func TestClosingARequestRejectsTheRun(t *testing.T) {
	s := threeStages(t, "", "", f.ApprovalAfter, "")
	s.Closed["shop-0-after-canary"] = "reviewer"
	s.Settle()
	s.runIs("shop-0", record.Aborted)
	s.contains("why", s.shop().Status.Message, "rejected by reviewer")
	s.Commit("late.yaml", f.Approval("shop-0-after-canary", "shop-0", "canary"))
	s.runs("v1 v1 -")
}

func tolerant(t *testing.T, policy string) *story {
	t.Helper()
	return begin(t, "canary prod-a prod-b prod-c", "shop.yaml", f.Automatic("shop", "stages: [{name: prod, maxFailures: 34%}], "+policy),
		"strategy.yaml", f.Strategy(f.Stage("canary"), f.Stage("prod")))
}

func TestAnOfflineClusterIsLeftBehindAndCatchesUp(t *testing.T) {
	s := tolerant(t, goBack)
	s.Commit("extra.yaml", f.ConfigMap("shop/extra", "x"))
	s.set("prod-b", record.Unreachable)
	s.Release("v2", "app.yaml", app("v2"), "extra.yaml", "")
	s.release("v3")
	s.release("v4-fatal")
	s.runs("v3 v3 v1 v3")
	s.contains("remark", s.shop().Binding("prod-b").Remark(), "behind stage prod; unreachable since 2026-12-22 12:00:00Z")
	s.Commit("clusters.yaml", f.Clusters("canary", "prod-a", "prod-c")+f.Cluster("prod-b", "env: canary"))
	s.set("prod-b", "")
	s.runs("v3 v3 v3 v3")
	s.check("what it missed", s.Value("prod-b", "shop/extra"), "-")
	s.check("remark", s.shop().Binding("prod-b").Remark(), "")
}

func TestAClusterThatTookAnOlderGrantUnseenStillCatchesUp(t *testing.T) {
	s := tolerant(t, goBack)
	s.set("prod-b", record.Unreachable)
	s.release("v2")
	arrive := s.DelayedWrite("shop", "prod-b")
	s.release("v3")
	arrive()
	s.set("prod-b", "")
	s.runs("v3 v3 v3 v3")
}

func TestAClusterLostInFlightDoesNotCatchUpInAFreeze(t *testing.T) {
	s := tolerant(t, goBack)
	s.Health["prod-a"] = record.Unreachable
	s.release("v2")
	s.runs("v2 v1 v2 v2")
	s.Commit("freeze.yaml", f.Own("RolloutWindow", "freeze", `type: Deny, from: "2026-12-22T00:00:00Z", until: "2026-12-24T00:00:00Z"`))
	s.Pass(time.Hour)
	s.set("prod-a", "")
	s.Restart()
	s.runs("v2 v1 v2 v2")
	s.waitsFor(record.ForWindow)
	s.Pass(48 * time.Hour)
	s.runs("v2 v2 v2 v2")
	s.is(record.Current)
}

func TestFailuresBeyondTheBudgetFailTheRun(t *testing.T) {
	s := tolerant(t, "timeout: 10m")
	s.Health["prod-a"] = record.Broken
	s.release("v2")
	s.runIs("shop-1", record.Succeeded)
	s.Health["prod-b"] = record.Unreachable
	s.release("v3")
	s.Pass(10 * time.Minute)
	s.runIs("shop-2", record.Aborted)
	s.runs("v3 v3 v2 v2")
}

func TestAnUnreachableClusterHoldsAStageWithNoBudget(t *testing.T) {
	s := threeStages(t, "", "", "", "")
	s.set("canary", record.Unreachable)
	s.release("v2")
	s.Pass(time.Hour)
	s.runs("v2 v1 v1")
	s.set("canary", "")
	s.runs("v2 v2 v2")
}

func TestChecks(t *testing.T) {
	const checked = "timeout: 2h, stages: [{name: canary, checks: [{prometheus: {source: main, query: errors, max: 0.01}}]}]"
	for name, tc := range map[string]struct {
		later []float64
		runs  string
		phase record.Step
	}{
		"within bounds":         {[]float64{0, 0.01}, "v1 v1 v1", record.Succeeded},
		"one series breaches":   {[]float64{0, 0.02}, "v1 v1 -", record.Aborted},
		"no data is not a pass": {nil, "v1 v1 -", record.Running},
		"nor is NaN":            {[]float64{math.NaN()}, "v1 v1 -", record.Running},
	} {
		t.Run(name, func(t *testing.T) {
			s := threeStages(t, checked, "", f.WaitAfter("1h"), "")
			s.Samples = []float64{0}
			s.Pass(time.Minute)
			pushes := len(s.Pushes)
			s.Samples = []float64{0.005}
			s.Pass(59*time.Minute - time.Second)
			if len(s.Pushes) != pushes {
				t.Error("a moving value caused a commit")
			}
			s.Samples = tc.later
			s.Pass(time.Minute)
			s.runs(tc.runs)
			s.runIs("shop-0", tc.phase)
			if s.Pass(2 * time.Hour); tc.phase == record.Running {
				s.runIs("shop-0", record.Aborted)
			}
		})
	}
}

func rollback(name, index string) string {
	return f.Own("Rollback", name, `placementName: shop, resourceSnapshotIndex: "`+index+`", reason: errors`)
}

func TestARollbackByHandSkipsOnlyTheGatesThatItsContentHasPassed(t *testing.T) {
	s := threeStages(t, "", f.WaitAfter("1h"), f.ApprovalAfter, "")
	s.Pass(time.Hour)
	s.Approve("shop-0")
	s.release("v2")
	s.Pass(time.Hour)
	s.release("v3")
	s.Pass(time.Hour)
	s.Approve("shop-2")
	s.Commit("back.yaml", rollback("to-v2", "1"))
	s.runs("v2 v2 v3")
	s.Request("to-v2-after-canary")
	s.Commit("further.yaml", rollback("to-v1", "0"), "freeze.yaml", freeze)
	s.runs("v1 v1 v1")
	s.is(record.Current)

	s.Commit("freeze.yaml", "", "back.yaml", "", "further.yaml", "")
	s.Restart()
	s.Pass(24 * time.Hour)
	s.runs("v1 v1 v1")
	s.release("v4")
	s.runs("v4 v1 v1")
}

func TestARollbackIsNotHeldUpByADeadClusterOrABrokenCommit(t *testing.T) {
	s := threeStages(t, "", "", "", "")
	s.release("v2")
	s.set("staging", record.Unreachable)
	s.Commit("broken.yaml", "a: [", "back.yaml", rollback("back", "0"))
	s.runs("v2 v1 v1")
	s.Commit("broken.yaml", "")
	s.set("staging", "")
	s.runs("v1 v1 v1")
}

func TestAHotfixNamesARevisionAndWaivesNamedGates(t *testing.T) {
	s := threeStages(t, "", f.WaitAfter("1h"), f.ApprovalAfter, "")
	s.World.Tags[s.Stage("app.yaml", app("fix"))] = "v1.0.1"
	s.Commit("app.yaml", app("v1"), "hotfix.yaml", f.Run(
		"hotfix, annotations: {fleetwave.dev/revision: v1.0.1, fleetwave.dev/waive: staging/TimedWait, fleetwave.dev/reason: outage}", "shop", ""))
	s.runs("fix fix -")
	s.runIs("shop-0", record.Superseded)
	s.Approve("hotfix-after-canary")
	s.runs("fix fix fix")
	s.check("risks", s.shop().Versions.History[0].AcceptedRisks, "waived staging/TimedWait: outage")
	s.check("version", s.shop().Versions.History[0].Version, "v1.0.1")
	s.Commit("README.yaml", "# nothing")
	s.runs("fix fix fix")
}

func TestARunThatNamesARevisionTakesTheSnapshotThatHasItsContent(t *testing.T) {
	s := threeStages(t, "", "", "", "")
	s.World.Tags[s.Stage("README.yaml", "# the content of snapshot 0")] = "v1.0.1"
	s.Commit("app.yaml", app("v2"))
	s.Commit("again.yaml", f.Run("again, annotations: {fleetwave.dev/revision: v1.0.1}", "shop", ""))
	s.runs("v1 v1 v1")
	s.check("snapshots", fmt.Sprint(len(s.shop().Snapshots)), "2")
}

func TestAHeldClusterIsPassedOverUntilItsHoldExpires(t *testing.T) {
	hold := func(name string) string {
		return f.Doc("cluster.kubernetes-fleet.io/v1beta1", "MemberCluster",
			name+`, labels: {env: `+name[:len(name)-2]+`}, annotations: {fleetwave.dev/hold-until: "2026-12-22T18:00:00Z"}`, "")
	}
	s := begin(t, "canary-a prod-a prod-b", "shop.yaml", f.Automatic("shop", ""), "strategy.yaml", f.Strategy(f.Stage("canary"), f.Stage("prod")))
	s.Commit("clusters.yaml", f.Clusters("canary-a", "prod-b")+hold("prod-a"), "app.yaml", app("v2"))
	s.runs("v2 v1 v2")
	s.condition(s.shop().Versions.Conditions, "Upgradeable", "False ClusterHeld")
	s.Commit("clusters.yaml", f.Clusters("prod-b")+hold("prod-a")+hold("canary-a"), "app.yaml", app("v3"))
	s.runs("v2 v1 v2")
	s.Pass(6 * time.Hour)
	s.runs("v3 v3 v3")
}

var freeze = f.Own("RolloutWindow", "freeze", "type: Deny, from: 2026-12-22, until: 2026-12-27")

func TestWorkStartsWhenTheWindowOpensWithNoOtherEvent(t *testing.T) {
	s := threeStages(t, "", "", "", "")
	s.Commit("app.yaml", app("v2"), "window.yaml", f.Own("RolloutWindow", "mornings",
		`type: Allow, schedule: "0 9 * * *", duration: 2h, timeZone: Europe/Berlin, clusterSelector: {matchLabels: {env: prod}}`))
	s.runs("v2 v2 v1")
	s.check("wait", s.shop().Status.Wait.String(), "window mornings is closed for prod until 2026-12-23T08:00:00Z")
	s.Pass(20*time.Hour - time.Second)
	s.runs("v2 v2 v1")
	s.Pass(time.Second)
	s.runs("v2 v2 v2")
}

func TestWorkStartsAfterAFreezeThatOutlastsTheSearchForItsEnd(t *testing.T) {
	s := threeStages(t, "", "", "", "")
	s.Commit("app.yaml", app("v2"), "window.yaml", f.Own("RolloutWindow", "frozen", `type: Deny, schedule: "* * 22-24 12 *", duration: 1m`))
	s.Pass(24 * time.Hour)
	s.runs("v1 v1 v1")
	s.Pass(48 * time.Hour)
	s.runs("v2 v2 v2")
}

func TestWhenAWindowClosesClustersInFlightFinishAndRollbackStillWorks(t *testing.T) {
	s := begin(t, "prod-a prod-b prod-c", "shop.yaml", f.Automatic("shop", ""), "strategy.yaml", f.Strategy(f.Stage("prod", "maxConcurrency: 2")))
	s.Health["prod-a"], s.Health["prod-b"] = record.Starting, record.Starting
	s.release("v2")
	s.Commit("freeze.yaml", freeze)
	clear(s.Health)
	s.Settle()
	s.runs("v2 v2 v1")
	s.waitsFor(record.ForWindow)
	s.Commit("back.yaml", rollback("back", "0"))
	s.runs("v1 v1 v1")
}

// Changing Health without a Settle leaves the last report standing, as a pause of the process does.
func TestAGateOpensOnlyOnHealthThatWasReadAfterItsWait(t *testing.T) {
	for name, tc := range map[string]struct {
		canary, prod string
		end          func(*story)
	}{
		"a timed wait":                      {canary: f.WaitAfter("1h"), end: func(s *story) { s.Pass(time.Hour) }},
		"an approval":                       {canary: f.ApprovalAfter, end: func(s *story) { s.Approve("shop-0") }},
		"an approval before the next stage": {prod: f.ApprovalBefore, end: func(s *story) { s.Approve("shop-0") }},
	} {
		for _, health := range []record.Health{record.Ailing, record.Unreachable} {
			t.Run(name+" "+string(health), func(t *testing.T) {
				s := threeStages(t, "", "", tc.canary, tc.prod)
				s.Pass(time.Second)
				s.Health["canary"] = health
				tc.end(s)
				s.runs("v1 v1 -")
				s.waitsFor(record.ForHealth)
				s.set("canary", "")
				s.Pass(2 * time.Hour)
				s.runs("v1 v1 v1")
			})
		}
	}
}

func TestASoakThatEndsOnAnOldReportIsServedAgain(t *testing.T) {
	s := threeStages(t, "", "", f.WaitAfter("1h"), "")
	s.Health["canary"] = record.Ailing
	s.Pass(time.Hour)
	s.set("canary", "")
	s.Pass(59 * time.Minute)
	s.runs("v1 v1 -")
}
