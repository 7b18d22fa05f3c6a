package decide

import (
	"fmt"
	"slices"

	"github.com/fleetwave/fleetwave/apply/internal/admission"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/binding"
	"github.com/fleetwave/fleetwave/internal/model/history"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// stageRun is one stage of one run.
type stageRun struct {
	*pass
	run   *record.Run
	index int
	*record.Stage
	spec api.Stage
}

// step moves the stage through Pending, Running and Verifying, until something makes it wait.
func (s stageRun) step() (wait record.Wait) {
	for wait.Reason == "" && s.run.Active() && s.Phase != record.Succeeded {
		switch s.Phase {
		case record.Pending:
			wait = s.open()
		case record.Running:
			wait = s.update()
		case record.Verifying:
			wait = s.verify()
		default:
			s.fail("the record has it in phase %q", s.Phase)
		}
	}
	return wait
}

func (s *pass) stageOf(run *record.Run, i int) stageRun {
	return stageRun{s, run, i, &run.Status.Stages[i], run.Status.Strategy.Stages[i]}
}

// halted says why the run may pass no gate, whatever the gate itself says.
func (s stageRun) halted() record.Wait {
	switch {
	case s.run.Stopped():
		return stoppedWait(s.run)
	case s.frozen != "" && !s.retracing(s.index):
		return s.frozenWait()
	}
	return record.Wait{}
}

// Retraces reports whether a run is a rollback to content that a stage was once
// cleared for. The gates before that stage are then skipped.
func Retraces(p *record.Placement, run *record.Run, stage int) bool {
	stages := run.Status.Stages
	return run.Trigger == record.ByRollback && slices.Contains(p.Snapshot(*run.Snapshot).ClearedStages, stages[min(stage, len(stages)-1)].Name)
}

func (s stageRun) retracing(stage int) bool { return Retraces(s.p, s.run, stage) }

func (s stageRun) grant() record.Grant {
	return record.Grant{Snapshot: s.run.Snapshot, Run: s.run.ID, Stage: s.Name, Order: s.run.Order}
}

func (s stageRun) want(cluster string) admission.Want {
	want := admission.Want{Binding: s.p.Binding(cluster), Grant: s.grant(), WaivesWindows: s.waiver(api.WindowGate, s.index) != ""}
	if s.run.Snapshot == nil {
		want.Cause = admission.Withdrawal
	} else if s.retracing(s.index) {
		want.Cause = admission.Rollback
	}
	return want
}

// open passes the gates before the stage, and authorises its clusters.
func (s stageRun) open() record.Wait {
	if wait := s.halted(); wait.Reason != "" {
		return wait
	}
	if wait := s.runTasks(s.Before, s.index); wait.Reason != "" || !s.run.Active() {
		return wait
	}
	if wait := s.yieldToOlder(); wait.Reason != "" {
		return wait
	}
	// An approval may come days after the wait that it follows.
	earlier := s.index
	if s.retracing(s.index) {
		earlier = 0
	}
	var testimonies []testimony
	for i := range earlier {
		stage := s.stageOf(s.run, i)
		if wait := stage.requireHealth(); wait.Reason != "" || !s.run.Active() {
			return wait
		}
		testimonies = append(testimonies, stage.testimony())
	}
	if s.run.Snapshot == nil && s.p.Status.Deletion.Holding() {
		return s.deletionWait()
	}
	names := s.members(record.Pending)
	if wait := s.admitsAny(names); wait.Reason != "" {
		return wait
	}
	if wait := s.awaitPartners(); wait.Reason != "" {
		return wait
	}
	// A stage with no cluster is no exception, since those that join it later get what it is cleared for.
	asked, testimonies := s.recheck, append(testimonies, s.testimonyTaken(names)...)
	if wait := s.recheckHealth(testimonies...); wait.Reason != "" {
		return wait
	}
	if wait := s.enterTogether(asked, testimonies); wait.Reason != "" {
		return wait
	}
	s.Phase, s.StartTime = record.Running, s.stamp
	for _, name := range names {
		s.authoriseAhead(s.p.Binding(name), s.grant())
	}
	if len(names) > 0 {
		s.tell(record.Milestone, s.run.ID, "%s opens for %s on %s", s.Name, s.what(), text.Count(len(names), "cluster"))
	}
	return record.Wait{}
}

// admitsAny returns what the clusters wait for, unless one of them is free to start.
func (s stageRun) admitsAny(clusters []string) (blocked record.Wait) {
	for _, name := range clusters {
		refusal := s.admit(s.want(name))
		// A dependency may be waiting to enter the stage together with this run.
		if refusal == nil || len(s.run.Partners) > 0 && (refusal.Wait().Reason == record.ForGroup || refusal.Wait().Reason == record.ForDependency) {
			return record.Wait{}
		}
		blocked = sooner(blocked, refusal.Wait())
	}
	return blocked
}

func (s stageRun) what() string {
	if s.run.Snapshot == nil {
		return "withdrawal"
	}
	return s.p.VersionOf(*s.run.Snapshot)
}

func (s stageRun) members(phase record.Step) []string { return membersOf(s.Stage, phase) }

func membersOf(stage *record.Stage, phase record.Step) (names []string) {
	for _, m := range stage.Clusters {
		if m.Phase == phase {
			names = append(names, m.Name)
		}
	}
	return names
}

func (s stageRun) size() int { return len(s.Clusters) - len(s.members(record.Skipped)) }

// spare is how many more clusters may fail or be unreachable.
func (s stageRun) spare() int {
	lost := len(s.members(record.Aborted))
	// A dead cluster must not keep the others on bad content.
	if !s.retracing(s.index) {
		lost += len(s.members(record.LeftBehind))
	}
	return s.maxFailures(s.Name, s.size()) - lost
}

func (s stageRun) mayLeaveBehind(b *record.Binding) bool {
	return b.Health == record.Unreachable && s.seen(b) && (s.retracing(s.index) || s.spare() > 0)
}

// update judges the clusters in flight, and starts others in their place.
func (s stageRun) update() record.Wait {
	for i := range s.Clusters {
		if m := &s.Clusters[i]; m.Phase != record.Succeeded && m.Phase != record.Skipped {
			s.judge(m)
		}
	}
	if failed := slices.IndexFunc(s.Clusters, func(m record.Member) bool { return m.Phase == record.Aborted }); failed >= 0 && s.spare() < 0 {
		s.fail("on %s, %s", s.Clusters[failed].Name, s.Clusters[failed].Message)
		return record.Wait{}
	}
	blocked := s.startClusters()
	inFlight, pending, held := s.members(record.Running), s.members(record.Pending), s.members(record.Held)
	switch {
	case len(inFlight) > 0:
		return s.inFlight(inFlight)
	case len(pending) > 0 && !s.onlyHeld(pending):
		return blocked
	case !s.goesOnWithout(held):
		return s.holdWait(held)
	case s.deserted():
		return s.desertedWait()
	}
	for i, m := range s.Clusters {
		if m.Phase == record.Held {
			s.tell(record.Milestone, s.run.ID, "%s goes on without %s, which has an object that is held", s.Name, m.Name)
			continue
		}
		if m.Phase == record.Pending {
			s.Clusters[i].Phase = record.Held
		}
		if b := s.p.Binding(m.Name); b != nil && (s.Clusters[i].Phase == record.Held || m.Phase == record.LeftBehind) {
			binding.Apply(b, binding.PassedOver{Stage: s.Name, InMidMove: s.leavesInMidMove(b)})
			s.tell(record.Milestone, s.run.ID, "%s goes on without %s, which will catch up", s.Name, m.Name)
		}
	}
	if s.Phase = record.Verifying; s.Count(record.Succeeded) > 0 {
		s.p.Versions = history.Amend(s.p.Versions, s.ownEntry, func(e *record.Entry) { e.Reach(s.Name, s.stamp) })
	}
	s.clear()
	return record.Wait{}
}

// leavesInMidMove reports whether a cluster would need the gates again to finish, if the stage went on without it. A rollback needs none.
func (s stageRun) leavesInMidMove(b *record.Binding) bool {
	return b.Holds(s.grant()) && !b.Proven && !s.p.GoesBack(b.Current)
}

func (s stageRun) inFlight(names []string) record.Wait {
	wait := s.updating(names)
	wait.Message = "stage " + s.Name + ": " + wait.Message
	return wait
}

// onlyHeld reports whether the stage can go on without its remaining clusters.
// It cannot if none has been updated: the stage would have proved nothing.
func (s stageRun) onlyHeld(pending []string) bool {
	return len(s.members(record.Succeeded)) > 0 && !s.run.Stopped() && !slices.ContainsFunc(pending, func(name string) bool {
		switch refusal := s.admit(s.want(name)).(type) {
		case admission.Held:
			return false
		case admission.Paused:
			return refusal.Cluster == ""
		}
		return true
	})
}

// goesOnWithout is for clusters with a held object. No review stands behind such a hold, so it weakens a stage no more than an outage could.
func (s stageRun) goesOnWithout(held []string) bool {
	return len(held) == 0 || s.retracing(s.index) || len(held) <= s.spare() && len(s.members(record.Succeeded)) > 0
}

func (s stageRun) judge(m *record.Member) {
	b := s.p.Binding(m.Name)
	refused := b.Refusal != nil && s.run.Snapshot != nil && b.Refusal.Snapshot == *s.run.Snapshot
	sent := b.Holds(s.grant()) && !b.Missed || refused || s.run.Snapshot == nil && b.Current.Withdraws()
	if sent && m.StartTime.IsZero() {
		m.StartTime = s.stamp
	}
	switch failure := s.failure(b); {
	case m.Phase == record.LeftBehind && b.Health == record.Unreachable:
	case !sent:
		m.Phase, m.Message = record.Pending, ""
	case s.healthy(b) && !refused:
		m.Phase, m.Message = record.Succeeded, ""
	case m.Phase == record.Aborted:
	case b.Health == record.OnHold && !refused && s.run.Snapshot != nil:
		m.Phase, m.Message = record.Held, b.Message
	case s.mayLeaveBehind(b):
		m.Phase, m.Message = record.LeftBehind, b.Message
	case failure != "" && s.run.Snapshot != nil:
		m.Phase, m.Message = record.Aborted, failure
	default:
		m.Phase, m.Message = record.Running, ""
	}
}

// clear makes the run's content what newcomers to the stage get.
func (s stageRun) clear() {
	if s.run.Snapshot == nil || s.Cleared {
		return
	}
	s.ClearedBefore, s.Cleared = s.setClearance(s.Name, &record.Clearance{
		Stage: s.Name, Selector: s.spec.LabelSelector, Snapshot: *s.run.Snapshot, Run: s.run.ID, Order: s.run.Order,
	}), true
	if snapshot := s.p.Snapshot(*s.run.Snapshot); !slices.Contains(snapshot.ClearedStages, s.Name) {
		snapshot.ClearedStages = append(slices.Clone(snapshot.ClearedStages), s.Name)
	}
}

// setClearance replaces a stage's clearance, and returns the old one. Either may be nil.
func (s *pass) setClearance(stage string, clearance *record.Clearance) (old *record.Clearance) {
	status := &s.p.Status
	if i := slices.IndexFunc(status.Cleared, func(c record.Clearance) bool { return c.Stage == stage }); i >= 0 {
		old, status.Cleared = new(status.Cleared[i]), slices.Delete(status.Cleared, i, i+1)
	}
	if clearance != nil {
		status.Cleared = append(status.Cleared, *clearance)
	}
	return old
}

func (s stageRun) fail(format string, args ...any) {
	s.Phase, s.EndTime = record.Aborted, s.stamp
	s.failRun(s.run, "stage "+s.Name+": "+fmt.Sprintf(format, args...))
}
