package decide_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func (s *story) deletions(want int) {
	s.t.Helper()
	s.check("number of deletions", strconv.Itoa(len(s.Deleted)), strconv.Itoa(want))
}

func TestAMassDeletionOfObjectsWaitsForApprovalOfThatList(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", ""), "many.yaml", f.ConfigMaps("shop", 39))
	s.Commit("many.yaml", f.ConfigMaps("shop", 2), "app.yaml", app("v2"))
	s.runs("v2")
	s.deletions(0)
	s.contains("why", s.shop().Status.Message, "deleting 37 of 40 objects is over the deletion budget")
	old := s.Request("shop-deletion")
	s.Commit("many.yaml", f.ConfigMaps("shop", 1))
	s.Merge(old)
	s.deletions(0)
	s.Approve("shop-deletion")
	s.deletions(38)
	s.is(record.Current)

	s.Commit("many.yaml", f.ConfigMaps("shop", 39))
	s.Commit("many.yaml", f.ConfigMaps("shop", 1))
	s.deletions(38)
}

func TestMendingTheTypoCancelsAHeldDeletion(t *testing.T) {
	s := begin(t, "prod-a prod-b", "shop.yaml", f.Automatic("shop", ""), "strategy.yaml", f.Strategy(f.Stage("prod", f.ApprovalBefore)),
		"many.yaml", f.ConfigMaps("shop", 10))
	s.Approve("shop-0")
	s.Commit("many.yaml", "")
	s.Approve("shop-1")
	s.Commit("many.yaml", f.ConfigMaps("shop", 10))
	s.Approve("shop-2")
	s.deletions(0)
	s.is(record.Current)
	if open := s.Open(); len(open) > 0 {
		t.Errorf("still open: %v", open)
	}
}

func TestDroppingMostClustersWaitsForApproval(t *testing.T) {
	s := begin(t, "a b c d e f", "shop.yaml", f.Placement("shop", ""))
	onlyA := f.Placement("shop", "policy: {placementType: PickFixed, clusterNames: [a]}")
	s.Commit("shop.yaml", onlyA)
	s.contains("why", s.shop().Status.Message, "everything on 5 of 6 clusters")
	s.Commit("shop.yaml", f.Placement("shop", ""))
	s.deletions(0)
	s.Commit("shop.yaml", onlyA)
	s.Approve("shop-deletion")
	s.runs("v1 - - - - -")
}

func TestTheDeletionBudgetsEdges(t *testing.T) {
	for name, tc := range map[string]struct {
		budget             string
		had, kept, deleted int
	}{
		"under five deletions": {"", 4, 0, 4},
		"exactly half":         {"", 11, 5, 6},
		"over half":            {"", 11, 4, 0},
		"a count":              {"objects: 1", 11, 9, 0},
		"all allowed":          {"objects: 100%", 11, 0, 11},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, "a", "shop.yaml", f.Placement("shop", "")+f.Policy("shop", "deletionBudget: {"+tc.budget+"}"), "many.yaml", f.ConfigMaps("shop", tc.had))
			s.Commit("many.yaml", f.ConfigMaps("shop", tc.kept))
			s.deletions(tc.deleted)
		})
	}
}

func TestARemovedPlacementIsWithdrawnStageByStage(t *testing.T) {
	s := threeStages(t, "", f.WaitAfter("1h"), "", f.ApprovalBefore)
	s.Pass(time.Hour)
	s.Approve("shop-0")
	s.Commit("shop.yaml", "", "app.yaml", "", "strategy.yaml", "")
	s.runs("- v1 v1")
	s.is(record.Terminating)
	s.Restart()
	s.Pass(time.Hour)
	s.set("prod", record.Unreachable)
	s.Approve("shop-0-withdraw")
	s.runs("- - v1")
	s.is(record.Terminating)
	s.set("prod", "")
	s.runs("- - -")
	if s.shop() != nil {
		t.Fatalf("the placement is still on record\n%s", s.Story())
	}
	s.Commit("shop.yaml", f.Automatic("shop", ""), "app.yaml", app("v2"), "strategy.yaml", f.Strategy("{name: all, labelSelector: {}}"))
	s.runIs("shop-1", record.Succeeded)
}

func TestAPlacementThatComesBackIsNotWithdrawnFurther(t *testing.T) {
	s := threeStages(t, "", "", f.ApprovalAfter, "")
	s.Approve("shop-0")
	s.Commit("shop.yaml", "")
	s.runs("- - v1")
	s.Commit("shop.yaml", f.Automatic("shop", ""))
	s.runs("v1 v1 v1")
	s.deletions(2)
}

func TestRemovingALargePlacementNeedsApprovalWithNoPolicy(t *testing.T) {
	s := begin(t, "a b", "shop.yaml", f.Placement("shop", ""), "many.yaml", f.ConfigMaps("shop", 4))
	s.Commit("shop.yaml", "")
	s.deletions(0)
	s.Approve("shop-deletion")
	s.deletions(10)
}

func TestWhatDeletesNothing(t *testing.T) {
	abandoning := f.Placement("shop", "strategy: {deleteStrategy: {propagationPolicy: Abandon}}")
	for name, commits := range map[string][][]string{
		"an abandoned placement":         {{"shop.yaml", abandoning}, {"shop.yaml", ""}},
		"a removed MemberCluster":        {{"clusters.yaml", ""}},
		"a renamed placement":            {{"shop.yaml", f.Fleet("ClusterResourcePlacement", "store", f.Selects("shop"))}},
		"an unreadable MemberCluster":    {{"clusters.yaml", f.Cluster("a", "env: 1.10"), "app.yaml", ""}},
		"a file that cannot be read":     {{"app.yaml", "a: ["}},
		"a placement with a wrong field": {{"shop.yaml", f.Placement("shop", "polcy: {}"), "app.yaml", ""}},
		"a placement with a wrong group": {{"shop.yaml", strings.Replace(f.Placement("shop", ""), "kubernetes-fleet", "kubernetes-flet", 1)}},
		"a misspelt kind in a selector":  {{"shop.yaml", strings.Replace(f.Placement("shop", ""), "Namespace", "Namspace", 1)}},
		"a move to an invalid placement": {{"shop.yaml", f.Fleet("ClusterResourcePlacement", "shop", f.Selects("other")) +
			f.Fleet("ClusterResourcePlacement", "store", f.Selects("shop")+", polcy: {}")}},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, "a", "shop.yaml", f.Placement("shop", ""))
			for _, commit := range commits {
				s.Commit(commit...)
			}
			s.Restart()
			s.Pass(time.Hour)
			s.runs("v1")
			s.deleted()
		})
	}
}

// moving has shop and store, each behind an approval before prod. They select ConfigMaps by the label "of".
func moving(t *testing.T) (s *story, placement func(name, of string) string, object func(of string) string) {
	placement = func(name, of string) string {
		selector := `resourceSelectors: [{group: "", version: v1, kind: Namespace, labelSelector: {matchLabels: {of: ` + of + `}}}], `
		return f.Fleet("ClusterResourcePlacement", name, selector+f.External) + f.Policy(name, "strategyName: standard")
	}
	object = func(of string) string { return f.Namespace("shop, labels: {of: "+of+"}") + app("v1") }
	s = begin(t, "staging prod", "shop.yaml", placement("shop", "shop"), "app.yaml", object("shop"),
		"strategy.yaml", f.Strategy(f.Stage("staging"), f.Stage("prod", f.ApprovalBefore)))
	s.Approve("shop-0")
	s.runs("v1 v1")
	return s, placement, object
}

func TestWhatARenamedPlacementStillHoldsGoesOnlyThroughItsGates(t *testing.T) {
	s, placement, _ := moving(t)
	s.Commit("shop.yaml", placement("store", "shop"))
	s.Commit("shop.yaml", "", "app.yaml", "")
	s.Restart()
	s.runs("- v1")
	s.Approve("shop-0-withdraw")
	s.runs("- -")
}

func TestAnObjectThatMovesAndIsThenRemovedWaitsForItsNewPlacementsGate(t *testing.T) {
	s, placement, object := moving(t)
	s.Commit("store.yaml", placement("store", "store"), "app.yaml", object("store"), "rest.yaml", f.Namespace("rest, labels: {of: shop}"))
	s.Approve("shop-1")
	s.Commit("app.yaml", f.Namespace("shop, labels: {of: store}"))
	s.Restart()
	s.runs("- v1")
	s.Approve("store-1")
	s.runs("- -")
}

func TestAPlacementThatCameBackWithNoRunCanLeaveAgain(t *testing.T) {
	s, placement, object := moving(t)
	s.Release("v2", "app.yaml", strings.Replace(object("shop"), `"v1"`, `"v2"`, 1))
	s.Commit("back.yaml", f.Own("Rollback", "back", `placementName: shop, resourceSnapshotIndex: "0"`))
	s.Commit("back.yaml", "", "shop.yaml", "")
	s.Commit("shop.yaml", placement("shop", "shop"))
	s.Commit("shop.yaml", "")
	s.runs("- v1")
	s.is(record.Terminating)
	s.Approve("shop-2-withdraw")
	s.runs("- -")
}

func TestAClusterDroppedAndPickedAgainWaitsForItsCleanUp(t *testing.T) {
	s := begin(t, "a b", "shop.yaml", f.Placement("shop", ""))
	s.set("b", record.Unreachable)
	s.Commit("shop.yaml", f.Placement("shop", "policy: {placementType: PickFixed, clusterNames: [a]}"))
	s.Commit("shop.yaml", f.Placement("shop", ""))
	s.set("b", "")
	s.deleted("b: ConfigMap shop/app")
	s.runs("v1 v1")
	s.is(record.Current)
}

func TestEvictions(t *testing.T) {
	evict := func(name, cluster string) string {
		return f.Fleet("ClusterResourcePlacementEviction", name, "placementName: shop, clusterName: "+cluster)
	}
	tainted := f.Clusters("a", "b") + f.Cluster("c", "") + "spec: {taints: [{key: leaving, effect: NoSchedule}]}\n"
	pickTwo := f.Placement("shop", "policy: {placementType: PickN, numberOfClusters: 2}")
	for name, tc := range map[string]struct{ budget, cluster, kind, want, runs string }{
		"no budget":          {"", "c", "Executed", "True ClusterResourcePlacementEvictionExecuted", "v1 v1 -"},
		"within the budget":  {"maxUnavailable: 1", "c", "Executed", "True ClusterResourcePlacementEvictionExecuted", "v1 v1 -"},
		"against the budget": {"minAvailable: 100%", "c", "Executed", "False ClusterResourcePlacementEvictionNotExecuted", "- v1 v1"},
		"not placed there":   {"", "a", "Valid", "False ClusterResourcePlacementEvictionInvalid", "- v1 v1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, "a b c", "shop.yaml", pickTwo)
			if tc.budget != "" {
				s.Commit("budget.yaml", f.Fleet("ClusterResourcePlacementDisruptionBudget", "shop", tc.budget))
			}
			s.Commit("clusters.yaml", tainted, "evict.yaml", evict("out", tc.cluster))
			s.Commit("budget.yaml", "")
			s.condition(s.shop().Status.Evictions[0].Conditions, tc.kind, tc.want)
			s.runs(tc.runs)
		})
	}
}

func TestAPlacementIsNotIndependentWhileAnotherMayTakeWhatItLoses(t *testing.T) {
	s, placement, object := moving(t)
	independent := func() string { return fmt.Sprint(decide.Next(s.Fleet, &s.World).Outcomes["shop"].Independent) }
	s.Commit("app.yaml", f.Namespace("shop, labels: {of: shop}")+app("v2"))
	s.check("in a plain release", independent(), "true")
	s.Commit("store.yaml", placement("store", "store"), "app.yaml", object("store"), "rest.yaml", f.Namespace("rest, labels: {of: shop}"))
	s.Approve("shop-2")
	s.check("while its objects move", independent(), "false")
}
