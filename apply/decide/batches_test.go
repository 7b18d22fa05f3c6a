package decide_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func web(image string) string { return f.Workload("Deployment", "shop/web", image, "replicas: 10") }

// inBatches has begun to release web:2, two clusters at a time.
func inBatches(t *testing.T, policy string) *story {
	t.Helper()
	s := begin(t, "prod-a prod-b prod-c", "shop.yaml", f.Automatic("shop", policy), "strategy.yaml", f.Strategy(f.Stage("prod", "maxConcurrency: 2")),
		"web.yaml", web("web:1"), "rollout.yaml", f.Rollout("shop/web", "Deployment", "steps: [{replicas: 1}, {replicas: 5, pause: {duration: 3600}}]"))
	s.Release("v2", "web.yaml", web("web:2"))
	return s
}

// at checks each cluster's batch, as "Progressing/1", or "-" for none.
func (s *story) at(want string) {
	s.t.Helper()
	var got []string
	for _, b := range s.shop().Status.Bindings {
		if got = append(got, "-"); len(b.Batches) > 0 {
			got[len(got)-1] = fmt.Sprint(b.Batches[0].Phase, "/", b.Batches[0].Step)
		}
	}
	s.check("batches", strings.Join(got, " "), want)
}

func TestAStageSharesAStepsApprovalAndPausesOutlastTheTimeout(t *testing.T) {
	s := inBatches(t, goBack)
	s.Pass(24 * time.Hour)
	s.Restart()
	s.at("Progressing/1 Progressing/1 -")
	s.waitsFor(record.ForApproval)
	s.check("requests", fmt.Sprint(len(s.Open())), "1")
	s.Approve("shop-1-prod-step-1")
	s.Pass(59 * time.Minute)
	s.Restart()
	s.at("Progressing/2 Progressing/2 -")
	s.Pass(time.Minute)
	s.at("- - Progressing/2")
	s.Pass(time.Hour)
	s.is(record.Current)
	s.check("approvals on record", fmt.Sprint(len(s.shop().Status.StepGates), len(s.shop().Versions.History[0].Approvals)), "0 1")
}

func TestEachShapeAndEachMoveAfterOneRaisesTheStamp(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", ""), "web.yaml", web("web:1"),
		"rollout.yaml", f.Rollout("shop/web", "Deployment", "steps: [{replicas: 1, pause: {duration: 600}}]"))
	s.Release("v2", "web.yaml", web("web:2"))
	// The next grant is made now, and used only after the batch has ended.
	s.Commit("freeze.yaml", freeze, "app.yaml", app("v3"))
	stamps := []int64{s.World.Reports["shop"]["a"].Report().Terms.Grant}
	for _, step := range []func(){func() { s.Pass(time.Hour) }, func() { s.Commit("freeze.yaml", "") }} {
		step()
		stamps = append(stamps, s.World.Reports["shop"]["a"].Report().Terms.Grant)
	}
	if s.runs("v3"); stamps[0] >= stamps[1] || stamps[1] >= stamps[2] {
		t.Errorf("the stamps were %d", stamps)
	}
}

func TestBatchesInFlightFinishInAFreezeAndNoOtherStarts(t *testing.T) {
	s := inBatches(t, "")
	s.Commit("freeze.yaml", f.Own("RolloutWindow", "freeze", `type: Deny, from: "2026-12-22T00:00:00Z", until: "2026-12-24T00:00:00Z"`))
	s.Approve("shop-1-prod-step-1")
	s.Pass(2 * time.Hour)
	s.at("- - -")
	s.waitsFor(record.ForWindow)
}

func TestNoStepBeginsWhileTheSourceIsInvalid(t *testing.T) {
	s := inBatches(t, "")
	s.Approve("shop-1-prod-step-1")
	s.Commit("bad.yaml", "kind: [")
	s.Pass(2 * time.Hour)
	s.at("Progressing/2 Progressing/2 -")
}

func TestARejectedStepReturnsToTheStableVersion(t *testing.T) {
	for policy, want := range map[string]string{"": "Cancelled/0 Cancelled/0 -", goBack: "- - -"} {
		s := inBatches(t, policy)
		s.World.Answers[s.Request("shop-1-prod-step-1")] = work.Answer{ClosedBy: "reviewer"}
		s.Settle()
		s.at(want)
		s.is(record.Failed)
		s.Release("v3", "web.yaml", web("web:3"))
		s.at("Progressing/1 Progressing/1 -")
		s.Request("shop-2-prod-step-1")
	}
}

func TestAFixIsNotFailedForTheTimeThatTheStableVersionTakesToComeBack(t *testing.T) {
	s := inBatches(t, "timeout: 2m")
	s.Health["prod-a"] = record.Starting
	s.Release("v3", "web.yaml", web("web:3"))
	s.Pass(6 * time.Minute)
	s.runIs("shop-2", record.Running)
	s.at("Progressing/1 Progressing/1 -")
}

func TestABatchThatWaitsForAPushDoesNotTimeOut(t *testing.T) {
	s := inBatches(t, goBack)
	s.RefusePushes = true
	s.Approve("shop-1-prod-step-1")
	s.Pass(time.Hour)
	s.RefusePushes = false
	s.Settle()
	s.runIs("shop-1", record.Running)
	s.at("Progressing/2 Progressing/2 -")
}

func TestARemovedPlacementWaitsForTheCleanUpOfAnUnreachableCluster(t *testing.T) {
	s := inBatches(t, "")
	s.set("prod-b", record.Unreachable)
	s.Commit("shop.yaml", "")
	s.Pass(time.Hour)
	s.Restart()
	s.is(record.Terminating)
	s.check("the batch of prod-b", fmt.Sprint(len(s.shop().Binding("prod-b").Batches)), "1")
	s.set("prod-b", "")
	s.check("placements", fmt.Sprint(len(s.Fleet.Placements)), "0")
}

func TestAClusterThatIsAwayGetsBatchesThoughItsInstallIsNotOnRecord(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", "strategy: {rollingUpdate: {maxUnavailable: 2}}"), "web.yaml", web("web:1"),
		"rollout.yaml", f.Rollout("shop/web", "Deployment", "steps: [{replicas: 1, pause: {duration: 600}}]"))
	s.OnlyUrgent = true
	s.join("b")
	s.Health["b"] = record.Unreachable
	s.Stage("web.yaml", web("web:2"))
	s.Restart()
	s.Pass(time.Hour)
	s.contains("the message", s.shop().Status.Message, "updating b")
	s.set("b", "")
	s.at("- Progressing/1")
	s.Pass(time.Hour)
	s.is(record.Current)
}

func TestAClusterThatIsTwoGrantsAheadOfItsRecordGetsBatchesFromTheFirst(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", "strategy: {rollingUpdate: {maxUnavailable: 2}}"), "web.yaml", web("web:1"),
		"rollout.yaml", f.Rollout("shop/web", "Deployment", "steps: [{replicas: 1, pause: {duration: 600}}]"))
	s.OnlyUrgent = true
	s.join("b")
	s.Silent["b"] = true
	s.Stage("web.yaml", web("web:2"), "app.yaml", app("v2"))
	s.Restart()
	// The cluster is found to hold its install, and gets all of the next release but its pods. None of that is pushed.
	s.Silent["b"], s.RefusePushes = false, true
	s.Settle()
	s.runs("v2 v2")
	s.check("what was pushed", s.World.Durable.Placements["shop"].Binding("b").Version, "")
	s.RefusePushes = false
	s.Restart()
	s.at("Progressing/1 Progressing/1")
}

func TestAShapeThatIsOnItsWayHidesNoMoveFromTheNextProcess(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", ""), "web.yaml", web("web:1"),
		"rollout.yaml", f.Rollout("shop/web", "Deployment", "steps: [{replicas: 1, pause: {duration: 600}}]"))
	s.Release("v2", "web.yaml", web("web:2"))
	s.Stage("app.yaml", app("v3"))
	s.Step()
	// The grant has been pushed, and the pause ends just as it would be used.
	s.World.Now, s.RefusePushes = s.World.Now.Add(time.Hour), true
	s.Step()
	b := s.shop().Binding("a")
	if next := b.Batches[0].Next; next == nil || b.Current.Gives(*s.shop().Status.Latest) && b.Current.Number < next.Intent {
		t.Errorf("the cluster has grant %d, and the next shape is %+v", b.Current.Number, next)
	}
	s.RefusePushes = false
	s.Settle()
	s.runs("v3")
}

func TestRandomHistoriesOfBatchesConverge(t *testing.T) {
	rollout := func(steps string) string { return f.Rollout("shop/web", "Deployment", "steps: ["+steps+"]") }
	usual := rollout("{replicas: 1}, {replicas: 5, pause: {duration: 60}}")
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
			fleet := pick(f.Automatic("shop", ""), f.Automatic("shop", goBack), f.Placement("shop", ""), f.Placement("shop", "")+f.Policy("shop", goBack))
			s := begin(t, "canary prod-a prod-b", "shop.yaml", fleet, "web.yaml", web("web:0"), "rollout.yaml", usual,
				"strategy.yaml", f.Strategy(f.Stage("canary"), f.Stage("prod", "maxConcurrency: 2")))
			approveAll := func() {
				for _, gate := range s.Open() {
					s.Merge(gate)
				}
			}
			actions := []func(){
				func() { s.Stage("web.yaml", web(pick("web:0", "web:1", "web:2", "web:fatal"))) },
				func() { s.Stage("rollout.yaml", pick("", usual, rollout("{replicas: 3}"))) },
				func() { s.Stage("app.yaml", app(pick("a", "b"))) },
				func() { s.Stage("shop.yaml", pick(fleet, fleet, "")) },
				func() { s.Health[pick(s.clusters...)] = record.Health(pick("", "", string(record.Unreachable))) },
				approveAll, s.Restart, s.Settle, func() { s.Pass(20 * time.Minute) },
			}
			for range 25 {
				actions[random.IntN(len(actions))]()
				for range random.IntN(8) {
					s.Step()
				}
			}
			clear(s.Health)
			s.Commit("shop.yaml", fleet, "rollout.yaml", usual, "web.yaml", web("web:last"), "app.yaml", app("last"))
			for range 12 {
				approveAll()
				s.Pass(time.Hour)
			}
			s.is(record.Current)
			s.runs("last last last")
			s.at("- - -")
		})
	}
}
