package admission

import (
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// gates are asked in this order, and the first refusal is the answer.
var gates = []struct {
	ask    func(Scene, Want) Refusal
	spares []Cause
}{
	{ask: keptDrift},
	{ask: pause, spares: []Cause{Rollback, Revert}},
	{ask: hold, spares: []Cause{Revert, Eviction}},
	{ask: suspension},
	{ask: windows, spares: []Cause{Rollback, Revert, Eviction}},
	{ask: cleanUp},
	{ask: dependencies, spares: []Cause{Rollback, Revert}},
	{ask: dependents},
	{ask: source},
	{ask: deletionBudget},
	{ask: group, spares: []Cause{Rollback, Revert, Withdrawal, Eviction}},
	{ask: failureBudget},
	{ask: concurrency},
}

// Admit returns nil if the want may be carried out now.
func (s Scene) Admit(w Want) Refusal {
	for _, gate := range gates {
		if slices.Contains(gate.spares, w.Cause) {
			continue
		}
		if refusal := gate.ask(s, w); refusal != nil {
			return refusal
		}
	}
	return nil
}

// keptDrift refuses even a way back, since nothing could be written.
func keptDrift(s Scene, w Want) Refusal {
	if p := s.Placement.PauseOn(w.Binding.Cluster); p != nil && p.KeepDrift {
		return Paused{*p}
	}
	return nil
}

// pause gives that of the whole placement first, which no stage goes on from.
func pause(s Scene, w Want) Refusal {
	for _, cluster := range []string{"", w.Binding.Cluster} {
		if p := s.Placement.PauseOn(cluster); p != nil {
			return Paused{*p}
		}
	}
	return nil
}

// group keeps a run out of a stage until its partners are ready for that too.
func group(s Scene, w Want) Refusal {
	run := s.Placement.Run(w.Grant.Run)
	if run == nil || len(run.Partners) == 0 {
		return nil
	}
	if stage := run.Stage(w.Grant.Stage); stage != nil && stage.Phase == record.Pending {
		if unready := s.Fleet.Unready(run, stage.Name); unready != nil {
			return AwaitsGroup{Stage: stage.Name, Runs: unready}
		}
	}
	return nil
}

func hold(s Scene, w Want) Refusal {
	if c := s.Fleet.Clusters[w.Binding.Cluster]; c != nil && s.Now.Before(c.HeldUntil) {
		return Held{Cluster: c.Name, Until: c.HeldUntil}
	}
	return nil
}

func suspension(s Scene, w Want) Refusal {
	if by := s.Placement.Suspension(w.Binding); by != "" {
		return Held{Cluster: w.Binding.Cluster, Suspended: by}
	}
	return nil
}

func windows(s Scene, w Want) Refusal {
	if w.WaivesWindows {
		return nil
	}
	if verdict := s.Windows.Check(s.Placement.ID, s.Fleet.LabelsOf(w.Binding.Cluster)); !verdict.Open {
		return WindowClosed{Cluster: w.Binding.Cluster, Window: verdict.By, Until: verdict.Next}
	}
	return nil
}

// cleanUp lets a withdrawal finish before content returns, and batches take back their temporary objects before a withdrawal.
func cleanUp(_ Scene, w Want) Refusal {
	if w.withdraws() && w.Binding.HasTemporaries() || !w.withdraws() && w.Binding.Current.Withdraws() {
		return CleaningUp{Cluster: w.Binding.Cluster}
	}
	return nil
}

// source lets a frozen placement go back. Unless the operator has stopped it, it also finishes what was authorised.
func source(s Scene, w Want) Refusal {
	authorised := w.Binding.Holds(w.Grant) || w.Binding.Awaits(w.Grant)
	if s.Frozen == "" || !w.withdraws() && (s.Placement.GoesBack(w.Grant) || authorised && !s.Stopped) {
		return nil
	}
	return Frozen{Why: s.Frozen}
}

func deletionBudget(s Scene, w Want) Refusal {
	if deletion := s.Placement.Status.Deletion; w.withdraws() && deletion.Holding() {
		return OverDeletionBudget{Deletion: deletion}
	}
	return nil
}

func failureBudget(_ Scene, w Want) Refusal {
	if w.Lane != nil && len(w.Lane.Failed) > w.Lane.MaxFailures {
		return TooManyFailed{Cluster: w.Binding.Cluster, Failed: w.Lane.Failed}
	}
	return nil
}

// concurrency counts those ahead. A cluster that was lost in mid-move can return to a full lane, and then gets nothing newer before its turn.
func concurrency(_ Scene, w Want) Refusal {
	if w.Lane == nil {
		return nil
	}
	ahead := w.Lane.InFlight
	if place := slices.Index(ahead, w.Binding.Cluster); place >= 0 {
		ahead = ahead[:place]
	}
	if len(ahead) >= w.Lane.MaxConcurrency {
		return Queued{Cluster: w.Binding.Cluster, Behind: ahead}
	}
	return nil
}
