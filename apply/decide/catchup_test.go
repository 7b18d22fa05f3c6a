package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// held is the three clusters of prod, of which b and c are held for an hour.
func held() (clusters string) {
	for _, name := range []string{"prod-b", "prod-c"} {
		clusters += f.Doc("cluster.kubernetes-fleet.io/v1beta1", "MemberCluster",
			name+`, labels: {env: prod}, annotations: {fleetwave.dev/hold-until: "2026-12-22T13:00:00Z"}`, "")
	}
	return f.Clusters("prod-a") + clusters
}

func oneStage(t *testing.T, clusters, policy string, stage ...string) *story {
	t.Helper()
	return begin(t, clusters, "shop.yaml", f.Automatic("shop", policy), "strategy.yaml", f.Strategy(f.Stage("prod", stage...)))
}

func (s *story) setAll(health record.Health, clusters ...string) {
	s.t.Helper()
	for _, cluster := range clusters {
		s.Health[cluster] = health
	}
	s.Settle()
}

const twoMayFail = "stages: [{name: prod, maxFailures: 2}]"

func TestClustersCatchUpWithinTheStagesConcurrency(t *testing.T) {
	for name, lag := range map[string]func(*story){
		"after an outage": func(s *story) {
			s.setAll(record.Unreachable, "prod-b", "prod-c")
			s.release("v2")
			s.setAll(record.Starting, "prod-b", "prod-c")
		},
		"after a hold": func(s *story) {
			s.Commit("clusters.yaml", held(), "app.yaml", app("v2"))
			s.setAll(record.Starting, "prod-b", "prod-c")
			s.Pass(time.Hour)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := oneStage(t, "prod-a prod-b prod-c", twoMayFail)
			s.OnlyUrgent = true
			lag(s)
			s.runs("v2 v2 v1")
			s.Restart()
			s.runs("v2 v2 v1")
			s.set("prod-b", "")
			s.runs("v2 v2 v2")
		})
	}
}

func TestNewcomersJoinWithinTheStagesConcurrency(t *testing.T) {
	s := oneStage(t, "prod-a", "", "maxConcurrency: 50%")
	s.clusters = append(s.clusters, "prod-b", "prod-c", "prod-d")
	s.setAll(record.Starting, s.clusters[1:]...)
	s.Commit("clusters.yaml", f.Clusters(s.clusters...))
	s.runs("v1 v1 v1 -")
	s.set("prod-c", "")
	s.runs("v1 v1 v1 v1")
}

func TestANewcomerThatDoesNotAnswerTakesNoPlace(t *testing.T) {
	s := oneStage(t, "prod-a", "")
	s.Health["prod-b"] = record.Unreachable
	s.join("prod-b")
	s.join("prod-c")
	s.runs("v1 - v1")
	s.contains("the wait", s.shop().Status.Message, "prod-b: connection refused")
	s.set("prod-b", "")
	s.runs("v1 v1 v1")
}

func TestARunSharesItsStageWithAClusterThatCatchesUp(t *testing.T) {
	s := oneStage(t, "prod-a", "")
	s.Health["prod-b"] = record.Starting
	s.join("prod-b")
	s.release("v2")
	s.runs("v1 v1")
	s.Pass(6 * time.Minute)
	s.runs("v2 v2")
}

func TestAFailureInCatchingUpCountsAgainstTheStagesBudget(t *testing.T) {
	for policy, want := range map[string]string{
		"timeout: 10m": "v2 v2 v1",
		goBack:         "v2 v1 v1",
		goBack + ", stages: [{name: prod, maxFailures: 1}]": "v2 v1 v2",
	} {
		t.Run(policy, func(t *testing.T) {
			s := oneStage(t, "prod-a prod-b prod-c", policy)
			s.Commit("clusters.yaml", held(), "app.yaml", app("v2"))
			s.set("prod-b", record.Starting)
			s.Pass(time.Hour + 11*time.Minute)
			s.Restart()
			s.runs(want)
			s.is(record.Failed)
			s.contains("the message", s.shop().Status.Message, "prod-b failed to catch up")
			s.Health["prod-b"] = ""
			s.release("v3")
			s.runs("v3 v3 v3")
			s.is(record.Current)
		})
	}
}

func TestAClusterThatIsLostInItsWithdrawalFinishesItOnceTheWindowOpens(t *testing.T) {
	s := oneStage(t, "prod-a prod-b", twoMayFail, "maxConcurrency: 2")
	s.Finalizing["shop"] = true
	s.Commit("shop.yaml", "")
	s.Health["prod-b"], s.Finalizing["shop"] = record.Unreachable, false
	s.Settle()
	s.Commit("freeze.yaml", freeze)
	s.set("prod-b", "")
	s.runs("- v1")
	s.Commit("freeze.yaml", "")
	s.runs("- -")
}

func TestTimeAwayDoesNotCountAgainstAClusterThatCatchesUp(t *testing.T) {
	s := oneStage(t, "prod-a prod-b prod-c", goBack)
	s.Commit("clusters.yaml", held(), "app.yaml", app("v2"))
	s.set("prod-b", record.Starting)
	s.Pass(time.Hour)
	s.set("prod-b", record.Unreachable)
	s.Pass(time.Hour)
	s.set("prod-b", record.Starting)
	s.runs("v2 v2 v1")
	s.Pass(10 * time.Minute)
	s.runs("v2 v1 v1")
}

func TestAReturnThatANewerReleaseOvertakesIsLetGo(t *testing.T) {
	s := oneStage(t, "prod-a prod-b prod-c", goBack)
	s.Commit("clusters.yaml", held(), "app.yaml", app("v2"))
	s.set("prod-b", record.Ailing)
	s.Pass(time.Hour)
	s.Health["prod-a"] = record.Starting
	s.release("v3")
	s.RefusePushes = true
	s.set("prod-b", record.Broken)
	s.setAll("", "prod-a", "prod-b")
	s.RefusePushes = false
	s.Settle()
	s.runs("v3 v3 v3")
	s.check("the grants left", fmt.Sprint(s.shop().Binding("prod-b").Grants), "[]")
}

func twoCanaries(t *testing.T, policy, canary, prod string) *story {
	t.Helper()
	return begin(t, "canary-a canary-b prod", "shop.yaml", f.Automatic("shop", "stages: [{name: canary, maxFailures: 1}], "+policy),
		"strategy.yaml", f.Strategy(f.Stage("canary", canary), f.Stage("prod", prod)))
}

func TestAClusterThatWasLeftBehindPassesNoGateOfItsNewStage(t *testing.T) {
	s := twoCanaries(t, "", "", f.ApprovalBefore)
	s.Approve("shop-0")
	s.set("canary-b", record.Unreachable)
	s.release("v2")
	s.Approve("shop-1")
	s.Commit("clusters.yaml", f.Clusters("canary-a", "prod")+f.Cluster("canary-b", "env: prod"))
	s.release("v3")
	s.set("canary-b", "")
	s.runs("v3 v1 v2")
	s.Approve("shop-2")
	s.runs("v3 v3 v3")
}

func TestAClusterThatAnOlderRunTakesBackStillCatchesUpWithTheNewer(t *testing.T) {
	s := twoCanaries(t, "timeout: 3m, onFailure: Rollback", "", "")
	s.Health["prod"] = record.Starting
	s.release("v2")
	s.set("canary-b", record.Unreachable)
	s.release("v3")
	s.Pass(4 * time.Minute)
	s.setAll("", "prod", "canary-b")
	s.runs("v3 v3 v3")
}
