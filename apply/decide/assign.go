package decide

import (
	"cmp"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/binding"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// assigner turns bindings into assignments.
type assigner struct{ *pass }

// assign says what each cluster should hold now: its own binding's content, whatever waits at a gate.
func (s assigner) assign() {
	s.out.Assignments = make(map[string]work.Assignment, len(s.p.Status.Bindings))
	rules := s.p.Rules()
	// Most clusters have the inventory of the one before.
	var inventory map[int]*contents.Rendering
	for _, b := range s.p.Status.Bindings {
		a := work.Assignment{
			Terms: s.asked(b), Pressing: s.pressing(b), Claimed: claimOf(s.p, b.Cluster),
			OnTheWay: onTheWayTo(s.p, b), Abandon: s.p.Abandons(b), Imported: s.p.Imported != nil,
			Namespace: s.p.Namespace(), TakeOverFrom: s.p.TakeOverFrom, User: cmp.Or(s.p.Imported.On(b.Cluster).ServiceAccount, rules.ServiceAccount).User(),
			TakeFromShards: s.frozen == "", FirstInstall: b.Health == record.Starting && !b.Proven && b.Previous == nil,
			IgnoreFields: rules.IgnoreFields, HealthRules: rules.HealthRules, Jobs: b.Jobs, Warnings: b.Warnings, Recheck: s.rechecks[b.Cluster],
			HeldSince: heldSince(b), Lapsing: s.lapsing(b), Shedding: binding.Sheds(b),
		}
		pause := s.stoppedBy(b)
		a.HandsOff = pause != nil && pause.KeepDrift
		inventory = s.inventoryOf(b, inventory)
		a.Inventory = inventory
		// With nothing to delete the answer does not matter, and a steady one saves the cluster a pass.
		if len(b.Inventory) > 1 || b.Current.Withdraws() {
			a.Prune = pause == nil && s.mayPrune(b)
		}
		if b.Current.Snapshot != nil {
			snapshot := s.p.Snapshot(*b.Current.Snapshot)
			a.Wanted = snapshot.For(b.Cluster)
			// Without git, secret values cannot come, and the rest is still worth repairing.
			a.Paused = a.Wanted.Failure != nil || !s.restore(snapshot) && s.FetchError == ""
			a.Rollback = b.Current.Rollback
		}
		if !s.assignCharts(b, &a) && s.FetchError == "" {
			a.Paused = true
		}
		if a.Prune {
			a.Spare = s.spare(a)
		}
		for _, under := range b.Batches {
			a.Paused = a.Paused || !s.restored(b) && s.FetchError == ""
			a.Batches = append(a.Batches, work.Batch{
				Workload: under.Workload, Shape: under.Shape, Stable: s.p.RenderingOf(b, under.From), Update: s.p.RenderingOf(b, under.To),
			})
		}
		// Whoever reads the branch takes it that withheld content was never written, so the record goes first.
		if !a.LookOnly && binding.Withholds(s.Durable.Placements[s.p.ID].Binding(b.Cluster), b) {
			a.Paused, s.Urgent, s.out.Busy = true, true, true
		}
		a.Suspended = s.p.Suspension(b) != ""
		a.Paused = a.Paused || a.Suspended
		s.out.Assignments[b.Cluster] = a
		s.out.Busy = s.out.Busy || s.underWay(b, a)
		s.out.Pressing = s.out.Pressing || a.Pressing || slices.ContainsFunc(b.Grants, s.urgent)
	}
	s.out.Pressing = s.out.Busy && (s.out.Pressing || slices.ContainsFunc(s.p.Runs, func(run *record.Run) bool { return run.Active() && urgentRun(run) }))
}

// inventoryOf returns a binding's renderings by snapshot. That is the likely map, if it has them.
func (s assigner) inventoryOf(b *record.Binding, likely map[int]*contents.Rendering) map[int]*contents.Rendering {
	differs := func(index int) bool { return likely[index] != s.p.Snapshot(index).For(b.Cluster) }
	if likely != nil && len(likely) == len(b.Inventory) && !slices.ContainsFunc(b.Inventory, differs) {
		return likely
	}
	inventory := map[int]*contents.Rendering{}
	for _, index := range b.Inventory {
		inventory[index] = s.p.Snapshot(index).For(b.Cluster)
	}
	return inventory
}

// lapsing returns the newest grant that has been pushed, and that nothing may use any more. Another process may have used it already.
func (s *pass) lapsing(b *record.Binding) (number int64) {
	for _, g := range b.Grants {
		if g.Number <= s.Durable.Ledger.Grants && !s.p.MayUse(b, g) {
			number = g.Number
		}
	}
	return number
}

// pressing reports whether a cluster's update goes before all other work.
func (s assigner) pressing(b *record.Binding) bool {
	// After a restart a cluster is looked at before it is moved, and that must not wait either.
	return !b.Proven && s.urgent(b.Current) || slices.ContainsFunc(b.Grants, s.urgent) && !s.seen(b)
}

func (s assigner) urgent(g record.Grant) bool { return g.Rollback || urgentRun(s.p.Run(g.Run)) }

func urgentRun(run *record.Run) bool {
	return run != nil && (len(run.Waivers) > 0 || run.Trigger == record.ByRollback)
}

// assignCharts adds what charts need of earlier snapshots: their delete hooks, and whether a
// release changes them at all. It reports whether those snapshots' commits have been looked for.
func (s assigner) assignCharts(b *record.Binding, a *work.Assignment) (known bool) {
	known = true
	for index, rendering := range a.Inventory {
		if len(rendering.Charts) > 0 {
			known = s.restore(s.p.Snapshot(index)) && known
		}
	}
	proven := b.Previous
	if b.Proven {
		proven = b.Current.Snapshot
	}
	if proven != nil && a.Wanted != nil && len(a.Wanted.Charts) > 0 {
		snapshot := s.p.Snapshot(*proven)
		known = s.restore(snapshot) && s.reread(snapshot) && known
		a.Proven = snapshot.Comparable().For(b.Cluster, snapshot.Labels[b.Cluster])
	}
	return known
}

// underWay reports whether a cluster will get further with no one's help.
func (s assigner) underWay(b *record.Binding, a work.Assignment) bool {
	report, seen := s.reportOn(s.p.ID, b)
	mayTimeOut := s.p.Rules().Timeout.Duration > 0 && !b.Proven && b.Current.Snapshot != nil && s.failure(b) == ""
	switch {
	case !seen:
		return !a.Paused
	case b.Missed, report.Health == record.OnHold:
		return false
	case report.Health == record.Unreachable:
		return mayTimeOut && b.Behind == ""
	case len(b.Batches) > 0:
		return !resting(b) && s.failure(b) == "" && (b.Health == record.Starting || b.Health == record.Ailing || mayTimeOut)
	case report.Health == record.Starting || report.Health == record.Ailing:
		return s.failure(b) == "" && (b.Current.Snapshot != nil || a.Prune && report.Leftovers > report.Reserved)
	case report.Health.Failing():
		return mayTimeOut
	}
	return a.Prune && report.Leftovers > report.Reserved
}
