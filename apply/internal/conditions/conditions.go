// Package conditions words the record in KubeFleet's conditions. No decision reads them back.
package conditions

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

func condition(kind string, status record.Status, reason, message string) record.Condition {
	return record.Condition{Type: kind, Status: status, Reason: reason, Message: message}
}

// chain appends a binding's conditions to an empty list, up to the first that is not True.
func chain(all []record.Condition, p *record.Placement, b *record.Binding) []record.Condition {
	all = append(all,
		condition("Scheduled", record.True, "Scheduled", ""),
		condition("RolloutStarted", record.True, "RolloutStarted", ""),
		condition("Overridden", record.True, "NoOverrideSpecified", ""),
		condition("WorkSynchronized", record.True, "AllWorkSynced", ""),
		condition("Applied", record.True, "AllWorkHaveBeenApplied", ""),
		condition("Available", record.True, "AllWorkAreAvailable", ""),
	)
	const scheduled, started, overridden, synchronized, applied, available = 0, 1, 2, 3, 4, 5
	stop := func(at int, status record.Status, reason, message string) []record.Condition {
		return append(all[:at], condition(all[at].Type, status, reason, message))
	}
	if len(b.ClusterOverrides)+len(b.Overrides) > 0 {
		all[overridden].Reason = "OverriddenSucceeded"
	}
	target, diffing := p.Status.Target, b.ApplyStrategy.Type == api.ReportDiff
	if diffing {
		all[applied].Type = "DiffReported"
	}
	switch {
	case b.State == record.Unscheduled:
		return stop(scheduled, record.False, "ScheduleFailed", "the cluster is no longer picked")
	case b.Refusal != nil:
		return stop(overridden, record.False, "OverriddenFailed", b.Refusal.Message)
	case b.Current.Snapshot == nil && p.Spec.Strategy.Staged():
		return stop(started, record.Unknown, "RolloutStartedUnknown", "no run has reached the cluster yet")
	case b.Current.Snapshot == nil || target != nil && target.Failure == "" && !b.Current.Gives(target.Snapshot):
		return stop(started, record.False, "RolloutNotStartedYet", "the rolling update has not reached the cluster yet")
	case b.Health == record.Unreachable:
		return stop(synchronized, record.Unknown, "WorkSynchronizedUnknown", b.Message)
	case diffing && b.Health == record.Healthy:
		return stop(applied, record.True, "AllWorkHaveDiffReported", "")
	case diffing && b.Health == record.Rejected:
		return stop(applied, record.False, "NotAllWorkHaveDiffReported", b.Message)
	case diffing:
		return stop(applied, record.False, "DiffReportInProgress", "")
	case b.Health == record.Rejected:
		return stop(applied, record.False, "NotAllWorkHaveBeenApplied", b.Message)
	case b.Health == record.Starting && b.Message == "":
		return stop(applied, record.False, "ApplyInProgress", "")
	case b.Health != record.Healthy:
		return stop(available, record.False, "NotAllWorkAreAvailable", b.Message)
	case b.Untrackable:
		all[available].Reason, all[available].Message = "NotAllWorkAreAvailabilityTrackable", b.Message
	}
	return all
}

// DescribeBinding sets a binding's conditions, and the version and overrides that they speak of.
func DescribeBinding(p *record.Placement, b *record.Binding, now time.Time) {
	b.ObservedResourceIndex, b.Version, b.ClusterOverrides, b.Overrides = "", "", nil, nil
	if b.Current.Snapshot != nil {
		snapshot := p.Snapshot(*b.Current.Snapshot)
		b.ObservedResourceIndex, b.Version = strconv.Itoa(snapshot.Index), snapshot.Version
		for _, change := range snapshot.For(b.Cluster).Changes {
			list := &b.ClusterOverrides
			if namespace, _ := api.SplitID(change.Override); namespace != "" {
				list = &b.Overrides
			}
			if !slices.Contains(*list, change.Override) {
				*list = append(*list, change.Override)
			}
		}
	}
	b.Conditions = b.Conditions.Become(now, chain(make([]record.Condition, 0, 6), p, b)...)
}

// rollUps gives a placement's reason for each status of each of its bindings' conditions.
var rollUps = []struct{ kind, isTrue, isFalse, isUnknown string }{
	{"RolloutStarted", "RolloutStarted", "RolloutNotStartedYet", "RolloutStartedUnknown"},
	{"Overridden", "NoOverrideSpecified", "OverriddenFailed", "OverriddenPending"},
	{"WorkSynchronized", "WorkSynchronized", "WorkNotSynchronizedYet", "WorkSynchronizedUnknown"},
	{"DiffReported", "DiffReportingCompleted", "DiffReportingIncompleteOrFailed", "DiffReportingPending"},
	{"Applied", "ApplySucceeded", "ApplyFailed", "ApplyPending"},
	{"Available", "ResourceAvailable", "ResourceNotAvailableYet", "ResourceAvailableUnknown"},
}

// OfPlacement sums up the conditions of a placement's bindings. oneIndex is set if all hold the same snapshot.
func OfPlacement(p *record.Placement, oneIndex bool) []record.Condition {
	prefix := "ClusterResourcePlacement"
	if p.Namespace() != "" {
		prefix = "ResourcePlacement"
	}
	picked := p.Picked()
	wanted := p.Spec.Policy.Wanted(picked)
	scheduled := condition(prefix+"Scheduled", record.True, "SchedulingPolicyFulfilled", "picked "+text.Count(picked, "cluster"))
	switch {
	case p.Latest() == nil && p.Invalid():
		scheduled.Status, scheduled.Reason, scheduled.Message = record.False, "InvalidResourceSelectors", p.Status.Problems[0].String()
	case p.Status.PolicyHash == "" && !p.Status.Terminating:
		scheduled.Status, scheduled.Reason, scheduled.Message = record.Unknown, "SchedulePending", ""
	case picked < wanted:
		scheduled.Status, scheduled.Reason = record.False, "SchedulingPolicyUnfulfilled"
		scheduled.Message = fmt.Sprintf("found %d of %s", picked, text.Count(wanted, "cluster"))
	}
	conditions := []record.Condition{scheduled}
	if picked > 0 && p.Spec.Strategy.Staged() && !oneIndex {
		return append(conditions, condition(prefix+"RolloutStarted", record.Unknown, "RolloutControlledByExternalController", ""))
	}
	for _, up := range rollUps {
		counts, c := map[record.Status]int{}, condition(prefix+up.kind, record.True, up.isTrue, "")
		for _, b := range p.Status.Bindings {
			own := b.Conditions.Get(up.kind)
			if counts[own.Status]++; own.Reason == "OverriddenSucceeded" {
				c.Reason = own.Reason
			}
		}
		switch {
		case counts[record.Unknown] > 0:
			return append(conditions, condition(c.Type, record.Unknown, up.isUnknown, "on "+text.Count(counts[record.Unknown], "cluster")))
		case counts[record.False] > 0:
			return append(conditions, condition(c.Type, record.False, up.isFalse, "on "+text.Count(counts[record.False], "cluster")))
		case counts[record.True] > 0:
			conditions = append(conditions, c)
		}
	}
	return conditions
}

// DescribeRun sets the conditions of a run, and of its stages, clusters and tasks.
func DescribeRun(run *record.Run, now time.Time) {
	status := &run.Status
	initialized := condition("Initialized", record.True, "UpdateRunInitializedSuccessfully", "")
	progressing := condition("Progressing", record.False, "UpdateRunWaiting", status.Wait.String())
	var conditions []record.Condition
	switch phase := status.Phase; {
	case phase == record.Unplanned:
		conditions = append(conditions, condition("Initialized", record.False, "UpdateRunInitializedFailed", status.Message))
	case phase == record.Pending && run.Digest == "":
	case phase == record.Pending && run.Spec.State == api.StateInitialize:
		conditions = append(conditions, initialized)
	case phase == record.Pending || phase == record.Running:
		switch inFlight := status.Wait.Reason == record.ForClusters; {
		case run.Stopped() && inFlight:
			progressing.Status, progressing.Reason = record.Unknown, "UpdateRunStopping"
		case run.Stopped():
			progressing.Reason = "UpdateRunStopped"
		case status.Stuck:
			progressing.Reason = "UpdateRunStuck"
		case inFlight || status.Wait.Reason == "":
			progressing.Status, progressing.Reason = record.True, "UpdateRunProgressing"
		}
		conditions = append(conditions, initialized, progressing)
	default:
		succeeded := condition("Succeeded", record.False, "UpdateRunFailed", status.Message)
		if phase == record.Succeeded {
			succeeded.Status, succeeded.Reason = record.True, "UpdateRunSucceeded"
		}
		if run.Digest == "" {
			initialized.Status, initialized.Reason = record.False, "UpdateRunInitializedFailed"
		}
		conditions = append(conditions, initialized, condition("Progressing", record.False, succeeded.Reason, status.Message), succeeded)
	}
	status.Conditions = status.Conditions.Become(now, conditions...)
	for i := range status.Stages {
		describeStage(run, &status.Stages[i], now)
	}
	describeStage(run, &status.DeletionStage, now)
}

func describeStage(run *record.Run, stage *record.Stage, now time.Time) {
	inFlight := slices.ContainsFunc(stage.Clusters, func(m record.Member) bool { return m.Phase == record.Running })
	progressing := func(status record.Status, reason string) []record.Condition {
		return []record.Condition{condition("Progressing", status, "StageUpdating"+reason, "")}
	}
	ended := func(status record.Status, reason string) []record.Condition {
		return append(progressing(record.False, reason), condition("Succeeded", status, "StageUpdating"+reason, ""))
	}
	var conditions []record.Condition
	switch {
	case stage.Phase == record.Succeeded && len(stage.Clusters) == 0 && stage.Name != api.DeletionStage:
		conditions = ended(record.True, "SkippedNoClusters")
	case stage.Phase == record.Succeeded:
		conditions = ended(record.True, "Succeeded")
	case stage.Phase == record.Aborted:
		conditions = ended(record.False, "Failed")
	case stage.Phase == "" || stage.Phase == record.Pending && (len(stage.Before) == 0 || !stage.Before[0].Requested):
	case run.Active() && run.Stopped() && inFlight:
		conditions = progressing(record.Unknown, "Stopping")
	case !run.Active() || run.Stopped():
		conditions = progressing(record.False, "Stopped")
	case stage.Phase == record.Running:
		conditions = progressing(record.True, "Started")
	default:
		conditions = progressing(record.False, "Waiting")
	}
	stage.Conditions = stage.Conditions.Become(now, conditions...)
	for i := range stage.Clusters {
		stage.Clusters[i].Conditions = stage.Clusters[i].Conditions.Become(now, memberConditions(stage.Clusters[i])...)
	}
	for _, tasks := range [][]record.Task{stage.Before, stage.After} {
		for i := range tasks {
			tasks[i].Conditions = tasks[i].Conditions.Become(now, taskConditions(tasks[i])...)
		}
	}
}

func memberConditions(m record.Member) (conditions []record.Condition) {
	if !m.StartTime.IsZero() {
		conditions = append(conditions, condition("Started", record.True, "ClusterUpdatingStarted", ""))
	}
	switch m.Phase {
	case record.Succeeded:
		return append(conditions, condition("Succeeded", record.True, "ClusterUpdatingSucceeded", ""))
	case record.Aborted, record.LeftBehind:
		return append(conditions, condition("Succeeded", record.False, "ClusterUpdatingFailed", m.Message))
	default:
		return conditions
	}
}

func taskConditions(task record.Task) (conditions []record.Condition) {
	if task.Requested {
		conditions = append(conditions, condition("ApprovalRequestCreated", record.True, "StageTaskApprovalRequestCreated", ""))
	}
	switch {
	case !task.Passed || task.Waived != "":
		return conditions
	case task.Type == api.ApprovalTask:
		return append(conditions, condition("ApprovalRequestApproved", record.True, "StageTaskApprovalRequestApproved", ""))
	default:
		return append(conditions, condition("WaitTimeElapsed", record.True, "AfterStageTaskWaitTimeElapsed", ""))
	}
}
