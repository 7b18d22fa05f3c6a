package decide

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwave/fleetwave/internal/api"
	"github.com/fleetwave/fleetwave/internal/record"
	"github.com/fleetwave/fleetwave/internal/text"
)

// moveOutsideRuns makes the moves that belong to no run, and returns what they wait for.
func (s *pass) moveOutsideRuns() record.Wait {
	for _, b := range s.p.Status.Bindings {
		if b.Evicted && !b.Current.Withdraws() {
			s.move(b, record.Grant{Order: b.Current.Order})
		}
	}
	returning := s.readmit()
	switch staged := s.p.Spec.Strategy.Staged(); {
	case s.p.Status.Terminating && slices.ContainsFunc(s.p.Runs, func(r *record.Run) bool { return r.Trigger == record.ByRemoval && r.Order == s.p.Status.Orders }):
		return record.Wait{}
	case s.p.Status.Terminating:
		return s.withdrawEverywhere()
	case !staged:
		return s.roll()
	}
	s.p.Status.Target = nil
	return cmp.Or(s.catchUp(), returning)
}

// readmit lets a cluster that was lost in flight have its content. It may come
// back days later, so windows and holds bind it as they do a new start.
func (s *pass) readmit() (wait record.Wait) {
	for _, b := range s.p.Status.Bindings {
		if !b.Missed || b.Health == record.Unreachable || !s.seen(b) || s.Stopped != "" {
			continue
		}
		if obstacle := s.obstacle(b, false); obstacle.Reason != "" {
			wait = sooner(wait, obstacle)
		} else {
			b.Missed, b.HealthTime = false, s.soon()
		}
	}
	return wait
}

// withdrawEverywhere leaves all clusters, maxUnavailable at a time.
func (s *pass) withdrawEverywhere() (wait record.Wait) {
	bindings := s.p.Status.Bindings
	switch {
	case len(bindings) == 0:
		return wait
	case s.frozen != "":
		return waiting(record.ForSource, "%s", s.frozen)
	case s.p.Status.Deletion.Holding():
		return s.deletionWait()
	}
	slots := max(1, api.Share(s.p.Spec.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"), len(bindings), api.RoundUp))
	harmless := len(s.doomed().objects) == 0
	var leaving []string
	for _, b := range bindings {
		if b.Current.Withdraws() {
			if leaving = append(leaving, b.Cluster); b.Health != record.Unreachable {
				slots--
			}
		}
	}
	for _, b := range bindings {
		if b.Current.Withdraws() || slots <= 0 && !harmless {
			continue
		}
		if obstacle := s.obstacle(b, harmless); obstacle.Reason != "" {
			wait = sooner(wait, obstacle)
			continue
		}
		s.move(b, record.Grant{Order: s.p.Status.Orders})
		leaving, slots = append(leaving, b.Cluster), slots-1
	}
	if len(leaving) > 0 {
		return waiting(record.ForClusters, "withdrawing from %s", text.List(leaving, 3))
	}
	return wait
}

// catchUp gives newcomers, and clusters that were left behind or have come back, what their stage was last cleared for.
func (s *pass) catchUp() (wait record.Wait) {
	// As in KubeFleet, with runs written by hand a newcomer at rest waits for the next one.
	welcome := s.automatic() || slices.ContainsFunc(s.p.Runs, func(r *record.Run) bool { return r.Active() || r.Status.EndTime.Equal(s.stamp) && !r.Settled })
	var inFlight []string
	for _, b := range s.p.Status.Bindings {
		if b.Picked() && !b.Proven && !b.Missed && b.Current.Snapshot != nil && (s.p.Run(b.Current.Run) == nil || s.p.Run(b.Current.Run).Status.Phase == record.Succeeded) {
			inFlight = append(inFlight, b.Cluster)
		}
		clearance := s.clearanceFor(b, welcome || len(b.Grants) > 0)
		if clearance == nil || slices.ContainsFunc(b.Grants, func(g record.Grant) bool { return g.Order > clearance.Order && s.live(b, g) }) {
			continue
		}
		if b.Behind != "" && (b.Health == record.Unreachable || !s.seen(b)) {
			continue
		}
		if obstacle := s.obstacle(b, false); obstacle.Reason != "" {
			wait = sooner(wait, obstacle)
			continue
		}
		s.move(b, record.Grant{Snapshot: new(clearance.Snapshot), Run: clearance.Run, Stage: clearance.Stage, Order: clearance.Order})
		inFlight = append(inFlight, b.Cluster)
	}
	if len(inFlight) > 0 {
		return s.updating(inFlight)
	}
	return wait
}

// clearanceFor returns what a binding should catch up to, or nil. A cluster that
// was left behind stays with its stage however it is relabelled, and a newcomer
// that fits two stages gets the older content.
func (s *pass) clearanceFor(b *record.Binding, welcome bool) (found *record.Clearance) {
	returning := b.Behind == "" && b.Current.Number != 0
	outdated := func(c record.Clearance) bool { return b.Current.Snapshot != nil && c.Order > b.Current.Order }
	if !b.Picked() || b.Behind == "" && !welcome || returning && !slices.ContainsFunc(s.p.Status.Cleared, outdated) {
		return nil
	}
	for i, c := range s.p.Status.Cleared {
		if (c.Stage == b.Behind || b.Behind == "" && api.Matches(c.Selector, s.labelsOf(b.Cluster))) && (found == nil || c.Order < found.Order) {
			found = &s.p.Status.Cleared[i]
		}
	}
	if b.Behind != "" && (found == nil || found.Order <= b.Current.Order) {
		if b.Health != record.Unreachable && !b.Missed {
			b.Behind = ""
		}
		return nil
	}
	if found == nil || returning && (!outdated(*found) || !s.passedOver(b.Cluster, found)) || s.p.Snapshot(found.Snapshot).For(b.Cluster).Failure != nil {
		return nil
	}
	return found
}

// passedOver reports whether a clearance's run went on while a cluster was dropped or in no stage.
// One that has stood in the run waits for its end, so that leaving and coming back with other labels passes no gate.
func (s *pass) passedOver(cluster string, c *record.Clearance) bool {
	run := s.p.Run(c.Run)
	if run == nil || !run.Active() && run.Status.Phase != record.Succeeded || s.p.Snapshot(c.Snapshot).Blocked != "" {
		return false
	}
	return !slices.ContainsFunc(run.Status.Stages, func(stage record.Stage) bool {
		return slices.ContainsFunc(stage.Clusters, func(m record.Member) bool { return m.Name == cluster && (run.Active() || m.Phase != record.Skipped) })
	})
}
