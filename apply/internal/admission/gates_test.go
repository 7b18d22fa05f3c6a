package admission

import (
	"cmp"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/window"
)

var (
	noon     = time.Date(2026, 12, 22, 12, 0, 0, 0, time.UTC)
	tomorrow = time.Date(2026, 12, 23, 0, 0, 0, 0, time.UTC)

	arrivals   = []Cause{Release, Rollback, Revert}
	departures = []Cause{Withdrawal, Eviction}
	everything = slices.Concat(arrivals, departures)
)

// clearWay is a want of the placement "shop" for the cluster "a", in a scene where no gate refuses it.
func clearWay(cause Cause) (Scene, Want) {
	b := &record.Binding{Cluster: "a", BindingStatus: &record.BindingStatus{State: record.Bound, Current: record.Grant{Number: 1, Snapshot: new(0)}}}
	shop := &record.Placement{
		ID: "shop", Policy: &api.RolloutPolicySpec{}, Snapshots: []record.Snapshot{{Index: 0}, {Index: 1, Version: "v2"}},
		Runs: []*record.Run{{ID: "back", Trigger: record.ByRollback}},
	}
	fleet := &record.Fleet{Placements: map[string]*record.Placement{"shop": shop}, Clusters: map[string]*record.Cluster{"a": {Name: "a"}}}
	grants := map[Cause]record.Grant{Release: {Snapshot: new(1)}, Rollback: {Snapshot: new(1), Run: "back"}, Revert: {Snapshot: new(1), Revert: true}}
	return Scene{Now: noon, Fleet: fleet, Placement: shop, Healthy: func(string, *record.Binding) bool { return true }},
		Want{Binding: b, Grant: grants[cause], Cause: cause}
}

func neighbour(s *Scene, state record.BindingState, dependsOn ...string) {
	s.Fleet.Placements["other"] = &record.Placement{
		ID: "other", Policy: &api.RolloutPolicySpec{DependsOn: dependsOn},
		Status: record.PlacementStatus{Bindings: []*record.Binding{{Cluster: "a", BindingStatus: &record.BindingStatus{State: state}}}},
	}
}

// partner makes the want one of a run that is to enter the stage "prod" with another.
func partner(s *Scene, w *Want, atGate string) {
	neighbour(s, record.Bound)
	status := record.RunStatus{Phase: record.Running, StartTime: noon, Stages: []record.Stage{{Name: "prod", Phase: record.Pending}}}
	s.Fleet.Placements["other"].Runs = []*record.Run{{ID: "other-1", Status: status, AtGate: atGate}}
	s.Placement.Runs = append(s.Placement.Runs, &record.Run{ID: "shop-1", Status: status, Partners: []record.Partner{{Placement: "other", Run: "other-1"}}})
	w.Grant.Run, w.Grant.Stage = cmp.Or(w.Grant.Run, "shop-1"), "prod"
}

func TestEachGateRefusesTheWantsThatItBinds(t *testing.T) {
	freeze, _, err := window.Parse("freeze", api.WindowSpec{Type: api.Deny, From: "2026-12-22", Until: "2026-12-23"})
	if err != nil {
		t.Fatal(err)
	}
	deletion := &record.Deletion{Name: "list"}
	tested := make([]bool, len(gates))
	for name, tc := range map[string]struct {
		arrange func(*Scene, *Want)
		binds   []Cause
		want    Refusal
	}{
		"nothing": {arrange: func(*Scene, *Want) {}},
		"a pause": {
			func(s *Scene, _ *Want) { s.Placement.Status.Pauses = []record.Pause{{Cluster: "a"}, {Name: "whole"}} },
			[]Cause{Release, Withdrawal, Eviction}, Paused{record.Pause{Name: "whole"}},
		},
		"a pause that keeps drift": {
			func(s *Scene, _ *Want) {
				s.Placement.Status.Pauses = []record.Pause{{}, {Cluster: "a", KeepDrift: true}}
			},
			everything, Paused{record.Pause{Cluster: "a", KeepDrift: true}},
		},
		"a pause of another cluster": {arrange: func(s *Scene, _ *Want) { s.Placement.Status.Pauses = []record.Pause{{Cluster: "b", KeepDrift: true}} }},
		"a partner that is not at the stage's gate": {
			func(s *Scene, w *Want) { partner(s, w, "") },
			[]Cause{Release}, AwaitsGroup{"prod", []string{"other-1"}},
		},
		"a partner that is": {arrange: func(s *Scene, w *Want) { partner(s, w, "prod") }},
		"a hold": {
			func(s *Scene, _ *Want) { s.Fleet.Clusters["a"].HeldUntil = tomorrow },
			[]Cause{Release, Rollback, Withdrawal}, Held{Cluster: "a", Until: tomorrow},
		},
		"a suspension": {
			func(s *Scene, _ *Want) {
				s.Placement.Imported = &api.Imported{Clusters: map[string]api.ImportedCluster{"a": {Suspended: "apps"}}}
			},
			[]Cause{Release, Rollback, Revert, Withdrawal, Eviction}, Held{Cluster: "a", Suspended: "apps"},
		},
		"a hold that ends now": {arrange: func(s *Scene, _ *Want) { s.Fleet.Clusters["a"].HeldUntil = noon }},
		"a window": {
			func(s *Scene, _ *Want) { s.Windows = window.NewCalendar([]*window.Window{freeze}, s.Now) },
			[]Cause{Release, Withdrawal}, WindowClosed{"a", "freeze", tomorrow},
		},
		"a waived window": {arrange: func(s *Scene, w *Want) {
			s.Windows, w.WaivesWindows = window.NewCalendar([]*window.Window{freeze}, s.Now), true
		}},
		"a withdrawal under way": {
			func(_ *Scene, w *Want) { w.Binding.Current.Snapshot = nil },
			arrivals, CleaningUp{"a"},
		},
		"a batch under way": {
			func(_ *Scene, w *Want) { w.Binding.Batches = []record.Batch{{}} },
			departures, CleaningUp{"a"},
		},
		"a dependency that is absent": {
			func(s *Scene, _ *Want) { s.Placement.Policy.DependsOn = []string{"other"} },
			[]Cause{Release}, DependencyUnhealthy{"a", "other"},
		},
		"a dependency that is only compared, and is not there": {
			func(s *Scene, _ *Want) {
				neighbour(s, record.Bound)
				s.Placement.Policy.DependsOn = []string{"other"}
				s.Fleet.Placements["other"].Binding("a").Diffs = []record.Finding{{ObservedDiffs: []record.Difference{{Path: record.WholeObject}}}}
			},
			[]Cause{Release}, DependencyUnhealthy{"a", "other"},
		},
		"a dependency with no content of the commit yet": {
			func(s *Scene, _ *Want) {
				neighbour(s, record.Bound)
				s.Placement.Policy.DependsOn, s.Placement.Snapshots[1].Dependencies = []string{"other"}, map[string]*int{"other": nil}
			},
			[]Cause{Release}, DependencyBehind{"a", "other", "v2"},
		},
		"a dependent that is leaving": {
			func(s *Scene, _ *Want) { neighbour(s, record.Unscheduled, "shop") },
			departures, DependentRemains{"a", "other"},
		},
		"a dependent that stays": {arrange: func(s *Scene, _ *Want) { neighbour(s, record.Bound, "shop") }},
		"dependents in a cycle": {arrange: func(s *Scene, _ *Want) {
			neighbour(s, record.Unscheduled, "shop")
			s.Placement.Policy.DependsOn = []string{"other"}
		}},
		"a frozen source": {
			func(s *Scene, _ *Want) { s.Frozen = "why" },
			[]Cause{Release, Withdrawal, Eviction}, Frozen{"why"},
		},
		"a frozen source, after the grant": {
			func(s *Scene, w *Want) { s.Frozen, w.Binding.Grants = "why", []record.Grant{w.Grant} },
			departures, Frozen{"why"},
		},
		"a stop, after the grant": {
			func(s *Scene, w *Want) { s.Frozen, s.Stopped, w.Binding.Grants = "why", true, []record.Grant{w.Grant} },
			[]Cause{Release, Withdrawal, Eviction}, Frozen{"why"},
		},
		"the deletion budget": {
			func(s *Scene, _ *Want) { s.Placement.Status.Deletion = deletion },
			departures, OverDeletionBudget{deletion},
		},
		"too many failures": {
			func(_ *Scene, w *Want) { w.Lane = &Lane{MaxConcurrency: 9, MaxFailures: 1, Failed: []string{"b", "c"}} },
			everything, TooManyFailed{"a", []string{"b", "c"}},
		},
		"as many failures as allowed": {arrange: func(_ *Scene, w *Want) { w.Lane = &Lane{MaxConcurrency: 9, MaxFailures: 1, Failed: []string{"b"}} }},
		"a full lane": {
			func(_ *Scene, w *Want) { w.Lane = &Lane{MaxConcurrency: 1, InFlight: []string{"b"}} },
			everything, Queued{"a", []string{"b"}},
		},
		"a full lane that the cluster has come back into": {
			func(_ *Scene, w *Want) { w.Lane = &Lane{MaxConcurrency: 1, InFlight: []string{"b", "a"}} },
			everything, Queued{"a", []string{"b"}},
		},
		"a lane that the cluster is in": {arrange: func(_ *Scene, w *Want) { w.Lane = &Lane{MaxConcurrency: 1, InFlight: []string{"a"}} }},
	} {
		t.Run(name, func(t *testing.T) {
			for _, cause := range everything {
				scene, want := clearWay(cause)
				tc.arrange(&scene, &want)
				var expected Refusal
				if slices.Contains(tc.binds, cause) {
					expected = tc.want
				}
				if got := scene.Admit(want); !reflect.DeepEqual(got, expected) {
					t.Errorf("cause %d: got %#v, want %#v", cause, got, expected)
				}
				for i, gate := range gates {
					tested[i] = tested[i] || expected != nil && reflect.DeepEqual(gate.ask(scene, want), expected)
				}
			}
		})
	}
	if row := slices.Index(tested, false); row >= 0 {
		t.Errorf("no case is refused by row %d of the gates", row+1)
	}
}
