package decide

import (
	"slices"

	"github.com/fleetwave/fleetwave/apply/window"
	"github.com/fleetwave/fleetwave/internal/record"
	"github.com/fleetwave/fleetwave/internal/text"
	"github.com/fleetwave/fleetwave/status/history"
)

// grantKey is a grant without its number.
type grantKey struct {
	snapshot   int
	run, stage string
	order      int
	revert     bool
}

func keyOf(g record.Grant) grantKey {
	key := grantKey{-1, g.Run, g.Stage, g.Order, g.Revert}
	if g.Snapshot != nil {
		key.snapshot = *g.Snapshot
	}
	return key
}

// holds reports whether the binding is already at the wanted grant.
func holds(b *record.Binding, wanted record.Grant) bool {
	return b.Current.Number != 0 && keyOf(b.Current) == keyOf(wanted)
}

// authorise returns the binding's pending grant for a move, making one if need be.
func (s *pass) authorise(b *record.Binding, wanted record.Grant) record.Grant {
	key := keyOf(wanted)
	if i := slices.IndexFunc(b.Grants, func(g record.Grant) bool { return keyOf(g) == key }); i >= 0 {
		return b.Grants[i]
	}
	newest := termsOf(b).Grant
	if len(b.Grants) > 0 {
		newest = b.Grants[len(b.Grants)-1].Number
	}
	if s.numbers[key] <= newest {
		s.numbers[key] = s.nextGrant()
	}
	wanted.Number, wanted.Rollback = s.numbers[key], s.goesBack(wanted) && b.Current.Snapshot != nil
	b.Grants = append(b.Grants, wanted)
	// The cluster may get these objects before the next push, so they enter the inventory now.
	if wanted.Snapshot != nil && !slices.Contains(b.Inventory, *wanted.Snapshot) {
		b.Inventory = slices.Sorted(slices.Values(append(b.Inventory, *wanted.Snapshot)))
	}
	return wanted
}

// nextGrant follows the clock where it can, so that a branch which has been
// rewound does not hand out again the numbers that clusters already show.
func (s *pass) nextGrant() int64 {
	s.Fleet.Ledger.Grants, s.Urgent = max(s.Fleet.Ledger.Grants+1, s.stamp.Unix()), true
	return s.Fleet.Ledger.Grants
}

func (s *pass) pushed(number int64) bool {
	if number > s.Durable.Ledger.Grants {
		s.out.Busy = true
	}
	return number <= s.Durable.Ledger.Grants
}

// move binds a cluster to a grant as soon as that grant has been pushed, and
// reports whether it has. While the placement is frozen it makes no new grant,
// except to go back; while it is stopped it does not use those that it has either.
func (s *pass) move(b *record.Binding, wanted record.Grant) bool {
	if holds(b, wanted) {
		return true
	}
	known := slices.ContainsFunc(b.Grants, func(g record.Grant) bool { return keyOf(g) == keyOf(wanted) })
	if s.frozen != "" && (wanted.Snapshot == nil || (!known || s.Stopped != "") && !s.goesBack(wanted)) {
		return false
	}
	if wanted.Snapshot == nil && s.p.Status.Deletion.Holding() {
		return false
	}
	if wanted.Snapshot == nil && cleaningUp(b) {
		return false
	}
	grant := s.authorise(b, wanted)
	if !s.pushed(grant.Number) || s.mayHoldAnother(b, grant) {
		return false
	}
	if grant.Snapshot != nil {
		if failure := s.p.Snapshot(*grant.Snapshot).For(b.Cluster).Failure; failure != nil {
			s.refuse(b, *grant.Snapshot, failure.String())
			return true
		}
	}
	s.bind(b, grant)
	return true
}

// mayHoldAnother reports whether a cluster must be looked at before it is moved. After a
// restart, or once another writer's record is taken up, it may hold any grant that it was given.
func (s *pass) mayHoldAnother(b *record.Binding, next record.Grant) bool {
	report, looked := s.Reports[s.p.ID][b.Cluster]
	return (!looked || report.Terms.Grant > termsOf(b).Grant) && (b.Current.Number != 0 || b.Grants[0].Number != next.Number)
}

func (s *pass) goesBack(g record.Grant) bool {
	run := s.p.Run(g.Run)
	return g.Revert || run != nil && run.Trigger == record.ByRollback
}

// refuse leaves a cluster on its old content, and counts it as failed.
func (s *pass) refuse(b *record.Binding, snapshot int, message string) {
	if refusal := (record.Refusal{Snapshot: snapshot, Message: message}); b.Refusal == nil || *b.Refusal != refusal {
		b.Refusal = &refusal
		s.tell(record.Trouble, "", "%s keeps what it has: %s", b.Cluster, message)
	}
}

func (s *pass) bind(b *record.Binding, g record.Grant) {
	same := g.Snapshot != nil && b.Current.Gives(*g.Snapshot)
	alike := g.Snapshot != nil && b.Current.Snapshot != nil && b.Health == record.Healthy &&
		s.p.Snapshot(*g.Snapshot).For(b.Cluster).Same(s.p.Snapshot(*b.Current.Snapshot).For(b.Cluster))
	switch {
	case g.Revert:
		b.Previous = nil
	case b.Proven && (!same || b.Current.Order != g.Order):
		b.Previous = b.Current.Snapshot
	}
	s.startBatches(b, g)
	b.Current, b.Refusal, b.Missed, b.Proven = g, nil, false, b.Proven && same
	// A cluster that an older run has moved, or moved back, has still to catch up with a newer one.
	if g.Withdraws() || !slices.ContainsFunc(s.p.Status.Cleared, func(c record.Clearance) bool { return c.Stage == b.Behind && c.Order > g.Order }) {
		b.Behind = ""
	}
	b.Grants = slices.DeleteFunc(b.Grants, func(other record.Grant) bool { return other.Number <= g.Number })
	if b.Lapsed <= g.Number {
		b.Lapsed = 0
	}
	if !alike || len(b.Batches) > 0 {
		b.HealthTime, b.Failures = s.soon(), nil
		if b.Health != record.Unreachable {
			b.Health, b.Message = record.Starting, ""
		}
	}
	if g.Snapshot == nil {
		s.Urgent = true
		s.tell(record.Detail, g.Run, "withdrawing from %s", b.Cluster)
		return
	}
	snapshot := s.p.Snapshot(*g.Snapshot)
	if b.State == record.Scheduled {
		b.State = record.Bound
	}
	if b.ApplyStrategy = snapshot.ApplyStrategy; !s.p.Spec.Strategy.Staged() {
		b.ApplyStrategy = s.rollingStrategy(b)
	}
	entry := entryFor(snapshot, g.Run)
	if entry.Stage = g.Stage; g.Revert {
		entry.Note = "returned here after a failure"
	}
	b.Versions = history.Merge(b.Versions, entry, false, s.stamp)
	if !same {
		s.tell(record.Detail, g.Run, "sending %s to %s", snapshot.Version, b.Cluster)
	}
}

// live reports whether something may still use a pending grant.
func (s *pass) live(b *record.Binding, g record.Grant) bool {
	run, target := s.p.Run(g.Run), s.p.Status.Target
	switch {
	case g.Withdraws():
		return !b.Picked()
	case !b.Picked():
		return false
	case g.Revert || run != nil && run.Active():
		return true
	case target != nil:
		return g.Order == target.Order && (target.Failure == "" || !g.Gives(target.Snapshot))
	}
	return slices.ContainsFunc(s.p.Status.Cleared, func(c record.Clearance) bool { return c.Order == g.Order && c.Stage == g.Stage })
}

// retireGrants drops the pending grants that nothing will use. An earlier process may
// still have a write under way, so one that is about to be replaced stays until it is.
func (s *pass) retireGrants(b *record.Binding) {
	kept := b.Grants[:0]
	for i, g := range b.Grants {
		if s.live(b, g) || !b.Current.Withdraws() && i+1 < len(b.Grants) && s.live(b, b.Grants[i+1]) {
			kept = append(kept, g)
		} else {
			b.Lapsed = max(b.Lapsed, g.Number)
		}
	}
	b.Grants = kept
}

// obstacle says what keeps an update from starting on a cluster now. The zero value means nothing does.
func (s *pass) obstacle(b *record.Binding, ignoreWindows bool) record.Wait {
	if c := s.Fleet.Clusters[b.Cluster]; c != nil && !s.reached(c.HeldUntil) {
		return until(waiting(record.ForHold, "%s is held", b.Cluster), c.HeldUntil)
	}
	windows := slices.DeleteFunc(slices.Clone(s.windows), func(w *window.Window) bool {
		return ignoreWindows || !w.Binds(s.p.ID, s.labelsOf(b.Cluster))
	})
	if verdict := window.Check(windows, s.Now); !verdict.Open {
		s.wakeAt(verdict.Next)
		return until(waiting(record.ForWindow, "window %s is closed for %s", verdict.By, b.Cluster), verdict.Next)
	}
	for _, dependency := range s.p.Rules().DependsOn {
		if b.Picked() && !s.settledOn(dependency, b.Cluster) {
			return waiting(record.ForDependency, "%s is not healthy on %s yet", dependency, b.Cluster)
		}
	}
	return record.Wait{}
}

// settledOn reports whether a placement is healthy on a cluster, with no update on its way there.
func (d *decision) settledOn(placement, cluster string) bool {
	b := d.Fleet.Placements[placement].Binding(cluster)
	if b == nil || b.Current.Snapshot == nil || len(b.Grants) > 0 {
		return false
	}
	report, ok := d.reportOn(placement, b)
	return ok && report.Health == record.Healthy && len(b.Batches) == 0
}

// sooner picks the wait that ends first, so that status gives the next opening.
func sooner(a, b record.Wait) record.Wait {
	if a.Reason == "" || !b.Until.IsZero() && (a.Until.IsZero() || b.Until.Before(a.Until)) {
		return b
	}
	return a
}

func (s *pass) versionOf(index int) string {
	if snapshot := s.p.Snapshot(index); snapshot != nil {
		return snapshot.Version
	}
	return "an old snapshot"
}

// updating is the wait for clusters in flight. It names the first with something visibly wrong.
func (s *pass) updating(clusters []string) record.Wait {
	if wait := s.restingWait(clusters); wait.Reason != "" {
		return wait
	}
	wait := waiting(record.ForClusters, "updating %s", text.List(clusters, 3))
	for _, name := range clusters {
		if trouble := troubleOf(s.p.Binding(name)); trouble != "" {
			wait.Message += " (" + name + ": " + trouble + ")"
			break
		}
	}
	return wait
}

func troubleOf(b *record.Binding) string {
	switch {
	case b.Refusal != nil:
		return b.Refusal.Message
	case b.Health.Failing() || b.Health == record.Unreachable || len(b.Batches) > 0:
		return b.Message
	}
	return ""
}
