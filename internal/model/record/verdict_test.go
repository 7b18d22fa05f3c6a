package record

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwave/fleetwave/internal/model/api"
)

func TestAFailureIsToldOnceAndWithoutWhatMerelyWaits(t *testing.T) {
	problem := api.Problem{Message: "the chart is broken"}
	fleet := New("installation", "epoch")
	fleet.Ledger.Source.Revision, fleet.Ledger.Source.Problems = "head", []api.Problem{problem}
	for id, phase := range map[string]Phase{"broken": Invalid, "busy": Updating, "failed": Failed} {
		p := &Placement{ID: id, Snapshots: []Snapshot{{Revision: "head"}}}
		p.Status.Phase, fleet.Placements[id] = phase, p
	}
	want := Judgement{Wrong, []string{problem.String(), "failed: Failed"}}
	for _, got := range []Judgement{fleet.Judge(), fleet.JudgeCommit(map[string]bool{"head": true}, "", "")} {
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestACommitIsWrongIfAClusterFailedToCatchUpWithIt(t *testing.T) {
	for run, want := range map[string]Verdict{"of-the-commit": Wrong, "later": Fine} {
		p := &Placement{ID: "shop", Runs: []*Run{{ID: "of-the-commit", ArrivedIn: "head"}}}
		p.Runs[0].Status.Phase, p.Status.Phase = Succeeded, Failed
		p.Status.Bindings = []*Binding{{BindingStatus: &BindingStatus{State: Bound, Current: Grant{Run: run, Revert: true}}}}
		fleet := New("installation", "epoch")
		fleet.Ledger.Source.Revision, fleet.Placements["shop"] = "head", p
		if got := fleet.JudgeCommit(map[string]bool{"head": true}, "", ""); got.Verdict != want {
			t.Errorf("with a cluster that went back from run %s: got %v, want %v", run, got, want)
		}
	}
}
