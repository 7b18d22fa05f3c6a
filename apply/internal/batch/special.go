package batch

import (
	"cmp"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// The reasons that callers act on.
const (
	AwaitingApproval = "AwaitingApproval"
	TimedPause       = "TimedPause"
	replicasChanged  = "ReplicasChanged"
)

// specialCase is checked before the phase's own work. applies returns its message, or "".
type specialCase struct {
	reason  string
	applies func(*round) string
	action  func(*round)
}

// specialCases are in order: the first that applies ends the round.
var specialCases = []specialCase{
	{"FirstInstall", (*round).firstInstall, (*round).release},
	{"PlanCancelled", (*round).cancelled, turn(record.BatchTerminating)},
	{"WorkloadGone", (*round).gone, turn(record.BatchTerminating)},
	{"GetWorkloadError", func(r *round) string { return r.Seen.Error }, keep},
	{"StableOrRollback", (*round).rolledBack, turn(record.BatchRollingBack)},
	{"PlanPaused", (*round).paused, rest},
	{"PlanStatusUnhealthy", (*round).senseless, turn(record.BatchRestarting)},
	{"PlanChanged", (*round).planChanged, (*round).recalculate},
	{replicasChanged, (*round).scaled, (*round).rescale},
	{"RevisionChanged", (*round).revised, turn(record.BatchRestarting)},
	{"WorkloadUnhealthy", (*round).unhealthy, (*round).restartPause},
	{"WorkloadNotStable", (*round).unobserved, keep},
	{AwaitingApproval, (*round).unapproved, rest},
	{TimedPause, (*round).pausing, rest},
}

func (r *round) special() bool {
	// A release that is on its way out finishes that, whatever else happens.
	if r.Phase.Returning() || r.Phase == record.BatchFinalising && r.State == record.CleaningUp {
		return false
	}
	for _, c := range specialCases {
		if message := c.applies(r); message != "" {
			r.say(c.reason, "%s", message)
			c.action(r)
			return true
		}
	}
	return false
}

func keep(*round) {}

func rest(r *round) { r.Resting = true }

// turn starts the way back to the stable version. Once promotion has reached the workload, its version
// is the stable one, unless the earlier one is what the cluster should end up with.
func turn(phase record.BatchPhase) func(*round) {
	return func(r *round) {
		r.intend(func(s *record.Shape) {
			switch s.Phase = phase; {
			case !r.promoted() || r.Revision == Stable:
				s.State, s.Routed = record.RestoringTraffic, 0
			case r.GoesBack:
				// A rollback does not wait for the pods that it replaces.
				s.State, s.From = record.CleaningUp, s.To
			default:
				s.State, s.From = record.RestoringPods, s.To
			}
		})
	}
}

func (r *round) promoted() bool {
	return r.Phase == record.BatchFinalising && (r.State == record.Promoting || r.State == record.RestoringPods) && (r.Step > 0 || r.Seen.Observed)
}

func when(holds bool, message string) string {
	if holds {
		return message
	}
	return ""
}

func (r *round) firstInstall() string {
	return when(r.Seen.Error == "" && NothingToKeep(r.Shape, r.Seen.UID), "the cluster has no earlier version of it")
}

func (r *round) release() {
	r.intend(func(s *record.Shape) { s.Phase = record.BatchReleased })
}

func (r *round) cancelled() string {
	return cmp.Or(r.Cancelled, when(r.Rollout == nil && r.Revision != Stable, "its Rollout was removed or disabled"))
}

func (r *round) gone() string {
	return cmp.Or(when(r.Revision == Absent, "it was removed from the repository"),
		when(r.UID != "" && r.Seen.Error == "" && r.UID != r.Seen.UID, "it was deleted from the cluster"))
}

func (r *round) rolledBack() string {
	return when(r.Revision == Stable || r.GoesBack && r.Revision == Another, "it was rolled back")
}

func (r *round) paused() string {
	why := cmp.Or(when(r.Rollout.Paused, "its Rollout is paused"), r.Held)
	return when(why != "" && r.Phase == record.BatchProgressing, r.position()+"; "+why)
}

// senseless distrusts the record, which people can edit.
func (r *round) senseless() string {
	sound := r.Phase == record.BatchFinalising && slices.Contains([]record.BatchState{record.RestoringTraffic, record.Promoting, record.RestoringPods}, r.State)
	if r.Phase == record.BatchProgressing {
		sound = r.Step == 0 && (r.State == record.Preparing || r.State == record.Pinning) || r.Step > 0 && r.Step <= len(r.Plan.Steps) &&
			slices.Contains([]record.BatchState{record.Upgrading, record.Routing, record.Shrinking, record.Pausing}, r.State)
	}
	return when(!sound, "its recorded step is not one of the plan")
}

func (r *round) planChanged() string {
	return when(r.Phase == record.BatchProgressing && !samePlan(r.Plan, r.Rollout.Plan), "its Rollout was edited")
}

// recalculate moves to a step of the new plan that covers the pods which were already asked for.
func (r *round) recalculate() {
	plan, asked := r.Rollout.Plan, r.wanted()
	if plan.Routing != r.Plan.Routing || plan.Extra != r.Plan.Extra || r.Step == 0 {
		turn(record.BatchRestarting)(r)
		return
	}
	covers := func(step int) bool { return plan.Pods(r.Workload.Kind, step, r.Seen.Replicas) >= asked }
	step := r.Step
	if !covers(step) {
		for step = 1; step < len(plan.Steps) && !covers(step); {
			step++
		}
	}
	r.intend(func(s *record.Shape) {
		s.Plan, s.State, s.Step, s.Floor, s.Routed, s.Shrunk = plan, record.Upgrading, min(step, len(plan.Steps)), asked, 0, 0
	})
}

// scaled lasts until the batch is ready at its new size, so that an autoscaler never restarts a pause.
func (r *round) scaled() string {
	catchingUp := r.Reason == replicasChanged && r.Revision == Updated && (!r.Seen.Observed || !r.ready())
	return when(r.Phase == record.BatchProgressing && r.Step > 0 && (r.Seen.Replicas != r.Replicas || catchingUp), r.position()+"; it was scaled")
}

func (r *round) rescale() {
	if r.Replicas != r.Seen.Replicas {
		r.Replicas, r.wake = r.Seen.Replicas, r.Now.Add(time.Millisecond)
	}
}

func (r *round) revised() string { return when(r.Revision == Another, "it has a newer revision") }

func (r *round) unhealthy() string {
	return when(r.State == record.Pausing && r.Seen.Observed && !r.ready(), r.position()+"; the batch is no longer ready")
}

func (r *round) restartPause() { r.Since = time.Time{} }

func (r *round) unobserved() string {
	return cmp.Or(when(r.Seen.Refused, "it cannot start"), when(!r.Seen.Observed, "the cluster has yet to take in its latest change"))
}

func (r *round) atPause() bool { return r.State == record.Pausing && r.Plan.Pauses(r.Step) }

func (r *round) unapproved() string {
	return when(r.atPause() && r.Plan.Step(r.Step).PauseSeconds == nil && !r.Approved, r.position()+"; waiting for approval")
}

func (r *round) pausing() string {
	if seconds := r.Plan.Step(r.Step).PauseSeconds; r.atPause() && seconds != nil && !r.waited(*seconds) {
		return r.position() + "; paused until " + r.wake.Format("2006-01-02 15:04:05Z")
	}
	return ""
}
