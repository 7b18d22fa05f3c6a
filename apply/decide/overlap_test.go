package decide_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func TestANewCommitStartsAtTheFirstStageAndEarnsItsOwnWay(t *testing.T) {
	s := threeStages(t, "", f.WaitAfter("1h"), f.WaitAfter("3h"), "")
	s.Pass(90 * time.Minute)
	s.release("v2")
	s.runs("v2 v1 -")
	s.Pass(2 * time.Hour)
	s.runs("v2 v1 -")
	s.check("the newer run", string(s.run("shop-1").Status.Wait.Reason), string(record.ForOlderRun))
	s.Pass(30 * time.Minute)
	s.runs("v2 v2 v1")
	s.history("v2:Partial v1:Completed")
	s.Pass(3 * time.Hour)
	s.runs("v2 v2 v2")
}

func TestFrequentMergesDoNotStarveProductionAndQueuedRunsCollapse(t *testing.T) {
	s := threeStages(t, "", f.WaitAfter("10h"), "", "")
	for _, version := range []string{"v2", "v3", "v4"} {
		s.Pass(3 * time.Hour)
		s.release(version)
	}
	s.runs("v1 - -")
	s.Pass(time.Hour)
	s.runs("v4 v1 v1")
	s.runIs("shop-1", record.Superseded)
	s.check("why", s.run("shop-2").Status.Message, "superseded by shop-3")
}

func TestAnOldApprovalCannotReleaseNewerContent(t *testing.T) {
	s := threeStages(t, "", "", f.ApprovalAfter, "")
	old := s.Request("shop-0-after-canary")
	s.Commit("override.yaml", f.Override("ConfigMap", "shop/app", f.Rule("env: prod", f.Patch("replace", "/data/v", "special"))))
	s.runIs("shop-0", record.Superseded)
	if open := s.Open(); len(open) != 1 || open[0].Run != "shop-1" {
		t.Fatalf("open requests: %v, want only the newer run's", open)
	}
	s.Merge(old)
	s.runs("v1 v1 -")
	s.Approve("shop-1")
	s.runs("v1 v1 special")
}

func TestAnOlderRunCanBeApprovedUntilTheNewerReachesItsGate(t *testing.T) {
	s := threeStages(t, "", "", f.WaitAfter("1h"), f.ApprovalBefore)
	s.Pass(time.Hour)
	s.release("v2")
	s.runs("v2 v2 -")
	s.Approve("shop-0-before-prod")
	s.runs("v2 v2 v1")
}

func TestAFixReplacesABrokenReleaseAtOnce(t *testing.T) {
	s := threeStages(t, "timeout: 30m", "", "", "")
	s.release("v2-broken")
	s.Pass(time.Minute)
	s.release("v3")
	s.runs("v3 v3 v3")
	s.history("v3:Completed v2-broken:Partial v1:Completed")
	s.check("note", s.shop().Versions.History[1].Note, "superseded by shop-2")
}

func TestARunThatIsOnlySlowIsWaitedForUntilItIsStuck(t *testing.T) {
	s := threeStages(t, "", "", "", "")
	s.release("v2-slow")
	s.release("v3")
	s.Pass(5 * time.Minute)
	s.runs("v2-slow v1 v1")
	s.Pass(time.Second)
	s.runs("v3 v3 v3")
}

func TestANewerRunDoesNotHideAnOlderOnesSickCanary(t *testing.T) {
	s := begin(t, "canary prod", "shop.yaml", f.Automatic("shop", ""), "strategy.yaml", f.Strategy(f.Stage("canary", f.WaitAfter("1h")), f.Stage("prod", f.ApprovalBefore)))
	s.Pass(time.Hour)
	old := s.Request("shop-0")
	s.set("canary", record.Ailing)
	s.release("v2")
	s.set("canary", "")
	s.Merge(old)
	s.runs("v2 -")
}

func TestACanaryIsReadAgainBeforeANewerRunTakesIt(t *testing.T) {
	s := begin(t, "canary prod", "shop.yaml", f.Automatic("shop", ""), "strategy.yaml", f.Strategy(f.Stage("canary", f.ApprovalAfter), f.Stage("prod")))
	// The last report, which is good, is from before the pods were lost.
	s.Silent["canary"], s.Health["canary"] = true, record.Ailing
	s.release("v2")
	s.Silent["canary"] = false
	s.Settle()
	s.runIs("shop-0", record.Superseded)
}

func TestTheFleetChangesMidRun(t *testing.T) {
	s := begin(t, "staging canary prod-a prod-b prod-c", "shop.yaml", f.Automatic("shop", ""),
		"strategy.yaml", f.Strategy(f.Stage("staging"), f.Stage("canary", f.ApprovalAfter), f.Stage("prod")))
	s.Approve("shop-0")
	s.release("v2")
	s.clusters = append(s.clusters, "staging-new", "prod-new")
	s.Commit("clusters.yaml", f.Clusters("staging", "canary", "prod-a", "staging-new", "prod-new")+f.Cluster("prod-c", "env: staging"))
	s.runs("v2 v2 v1 v1 v1 v2 v1")
	s.Approve("shop-1")
	s.runs("v2 v2 v2 v1 v2 v2 v2")
	s.runIs("shop-1", record.Succeeded)
	s.check("the leaver", string(s.run("shop-1").Status.Stages[2].Clusters[1].Phase), string(record.Skipped))
	s.deleted()
}

func TestAStageThatLosesItsClustersPassesNothingOn(t *testing.T) {
	// The canary leaves before it has come up, or in the middle of its wait.
	for _, health := range []record.Health{record.Starting, record.Healthy} {
		desert := func(t *testing.T) *story {
			s := begin(t, "canary prod", "shop.yaml", f.Automatic("shop", ""), "strategy.yaml", f.Strategy(f.Stage("canary", f.WaitAfter("1h")), f.Stage("prod")))
			s.Pass(time.Hour)
			s.Health["canary"] = health
			s.release("v2")
			s.Pass(time.Minute)
			s.Commit("clusters.yaml", f.Clusters("prod"))
			s.Restart()
			s.Pass(2 * time.Hour)
			s.runs("v2 v1")
			s.contains("wait", s.shop().Status.Wait.Message, "stage canary has lost the clusters that were trying v2")
			return s
		}
		t.Run(string(health)+", then a newcomer serves the whole wait", func(t *testing.T) {
			s := desert(t)
			s.join("canary-b")
			s.Pass(59 * time.Minute)
			s.runs("v2 v1 v2")
			s.Pass(2 * time.Minute)
			s.runs("v2 v2 v2")
			s.runIs("shop-1", record.Succeeded)
		})
		t.Run(string(health)+", then a newer run takes over", func(t *testing.T) {
			s := desert(t)
			s.release("v3")
			s.runs("v2 v3")
			s.runIs("shop-1", record.Superseded)
		})
	}
}

func TestAClusterThatIsPickedAgainCatchesUp(t *testing.T) {
	picking := func(clusters string) string {
		return f.Placement("shop", f.External+", policy: {placementType: PickFixed, clusterNames: ["+clusters+"]}") + f.Policy("shop", "strategyName: standard")
	}
	const all, fewer = "staging canary-a canary-b prod", "staging, canary-a, prod"
	for name, tc := range map[string]struct {
		before, during []string
		want           string
	}{
		"dropped before the run": {before: []string{"shop.yaml", picking(fewer)}, want: "v2 v2 v2 v1"},
		"dropped during it":      {during: []string{"shop.yaml", picking(fewer)}, want: "v2 v2 v1 v1"},
		"in no stage for a time": {during: []string{"clusters.yaml", f.Clusters("staging", "canary-a", "prod") + f.Cluster("canary-b", "")}, want: "v2 v2 v1 v1"},
	} {
		t.Run(name, func(t *testing.T) {
			back := []string{"shop.yaml", picking(fewer + ", canary-b"), "clusters.yaml", f.Clusters(strings.Fields(all)...)}
			s := begin(t, all, append(back, "strategy.yaml", f.Strategy(f.Stage("staging", f.WaitAfter("1h")), f.Stage("canary", f.ApprovalAfter), f.Stage("prod")))...)
			s.Pass(time.Hour)
			s.Approve("shop-0")
			s.Release("v2", append(tc.before, "app.yaml", app("v2"))...)
			s.Commit(tc.during...)
			s.Pass(time.Hour)
			s.Commit(back...)
			s.runs(tc.want)
			s.Approve("shop-1")
			s.runs("v2 v2 v2 v2")
			s.is(record.Current)
			s.deleted()
		})
	}
}

func TestAClusterRelabelledToALaterStageWaitsForThatStage(t *testing.T) {
	s := begin(t, "staging canary-a canary-b", "shop.yaml", f.Automatic("shop", ""),
		"strategy.yaml", f.Strategy(f.Stage("staging", f.WaitAfter("1h")), f.Stage("canary", f.ApprovalAfter), f.Stage("prod")))
	s.Commit("clusters.yaml", f.Clusters("staging", "canary-a")+f.Cluster("canary-b", "env: prod"))
	s.Pass(time.Hour)
	s.runs("v1 v1 -")
	s.Approve("shop-0")
	s.runs("v1 v1 v1")
}

func TestAnEmptyClusterRelabelledToAnEarlierStageWaitsForItsOwn(t *testing.T) {
	s := threeStages(t, "", "", "", f.ApprovalBefore)
	s.Commit("clusters.yaml", f.Clusters("staging", "canary")+f.Cluster("prod", "env: staging"))
	s.runs("v1 v1 -")
	s.Approve("shop-0")
	s.runs("v1 v1 v1")
}

func TestARelabellingThatChangesARenderingPassesTheGates(t *testing.T) {
	s := begin(t, "prod", "clusters.yaml", f.Cluster("prod", "env: prod, region: eu"), "shop.yaml", f.Automatic("shop", ""),
		"strategy.yaml", f.Strategy(f.Stage("prod", f.ApprovalBefore)),
		"override.yaml", f.Override("ConfigMap", "shop/app", f.Rule("", f.Patch("replace", "/data/v", `"${MEMBER-CLUSTER-LABEL-KEY-region}"`))))
	s.Approve("shop-0")
	s.Commit("clusters.yaml", f.Cluster("prod", "env: prod, region: eu, unread: label"))
	s.is(record.Current)
	s.Commit("clusters.yaml", f.Cluster("prod", "env: prod, region: us"))
	s.Restart()
	s.runs("eu")
	s.Approve("shop-1")
	s.runs("us")
}

func TestTheFleetChangesAtRest(t *testing.T) {
	s := threeStages(t, "", "", "", f.ApprovalBefore)
	s.Approve("shop-0")
	s.join("prod-new")
	s.runs("v1 v1 v1 v1")
	s.Commit("shop.yaml", f.Placement("shop", f.External+", policy: {placementType: PickFixed, clusterNames: [staging, canary, prod-new]}")+
		f.Policy("shop", "strategyName: standard"))
	s.runs("v1 v1 - v1")
	s.is(record.Current)
	s.history("v1:Completed")
}

func TestWithRunsByHandANewcomerWaitsForTheNext(t *testing.T) {
	s := manual(t, "prod", "", f.Stage("prod"))
	s.Pass(time.Minute)
	s.join("prod-new")
	s.runs("v1 -")
	s.waitsFor(record.ForRun)
}

func TestSnapshotsThatCouldNotStartCollapseIntoTheNewest(t *testing.T) {
	s := begin(t, "prod odd", "shop.yaml", f.Automatic("shop", ""), "strategy.yaml", f.Strategy(f.Stage("prod", f.WaitAfter("1h"))))
	s.release("v2")
	s.Commit("clusters.yaml", f.Clusters("prod"))
	s.runs("v2 -")
	s.history("v2:Partial")
}

func TestAFixIsNotCalledFailedForWhatItHasYetToReplace(t *testing.T) {
	s := threeStages(t, "", "", "", "")
	s.Health["prod"] = record.Broken
	s.release("v2")
	s.Health["staging"] = record.Starting
	s.release("v3")
	s.is(record.Updating)
}
