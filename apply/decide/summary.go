package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwave/fleetwave/apply/internal/conditions"
	"github.com/fleetwave/fleetwave/internal/model/history"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// summary words the outcome of a pass.
type summary struct{ *pass }

// describe says where the placement stands. wait is what moves outside runs are waiting for.
func (s summary) describe(wait record.Wait) {
	status := &s.p.Status
	indexes := map[string]bool{}
	for _, b := range status.Bindings {
		if conditions.DescribeBinding(s.p, b, s.stamp); b.State != record.Unscheduled {
			indexes[b.ObservedResourceIndex] = true
		}
	}
	oneIndex := len(indexes) == 1 && !indexes[""]
	var observed *record.Snapshot
	if status.Target != nil && status.Target.Failure == "" {
		observed = s.p.Snapshot(status.Target.Snapshot)
	} else if i := slices.IndexFunc(status.Bindings, func(b *record.Binding) bool { return b.State != record.Unscheduled }); oneIndex {
		observed = s.p.Snapshot(*status.Bindings[i].Current.Snapshot)
	}
	if observed == nil {
		status.ObservedResourceIndex, status.SelectedResources = "", nil
	} else if index := strconv.Itoa(observed.Index); index != status.ObservedResourceIndex {
		status.ObservedResourceIndex, status.SelectedResources = index, selectedResources(observed.Content)
	}
	status.Conditions = status.Conditions.Become(s.stamp, conditions.OfPlacement(s.p, oneIndex)...)

	// A restart compares the head again, and that is no news.
	status.Comparing = (s.newHead || status.Comparing) && s.frozen == "" && !s.current() && s.headAsksForMore()
	status.Wait = s.firstWait(wait)
	status.Phase, status.Message = s.phase()
	if lack := s.lack(); lack != "" {
		status.Message = strings.TrimPrefix(status.Message+"; "+lack, "; ")
	}
	if len(status.Pauses) > 0 && status.Wait.Reason != record.ForPause {
		status.Message = strings.TrimPrefix(status.Message+"; "+status.Pauses[0].Wait().String(), "; ")
	}
	s.judgeVersions()
	s.p.Compact()
}

// firstWait prefers what the oldest run waits for, since that is nearest to production.
func (s summary) firstWait(outsideRuns record.Wait) record.Wait {
	for _, run := range s.p.Runs {
		if run.Started() && run.Status.Wait.Reason != "" {
			return run.Status.Wait
		}
	}
	if outsideRuns.Reason != "" {
		return outsideRuns
	}
	if s.p.Status.Deletion.Holding() {
		return s.deletionWait()
	}
	if newest := s.newestRun(); newest != nil && newest.Status.Wait.Reason != "" {
		return newest.Status.Wait
	}
	picked, latest := s.p.Picked(), s.p.Latest()
	switch wanted, outage := s.p.Spec.Policy.Wanted(picked), cmp.Or(s.outageWait(), s.suspensionWait(), s.groupWait(), s.holdWait(s.clustersOnHold())); {
	case s.unreadable != "" && !s.p.Invalid():
		return waiting(record.ForSource, "%s", s.unreadable)
	case outage.Reason != "":
		return outage
	case latest == nil || s.p.Status.Terminating:
	case s.p.Status.Comparing:
		return waiting(record.ForClusters, "reading earlier commits, to compare the new one with them")
	case len(s.p.Status.Relabelled) > 0:
		return waiting(record.ForRun, "the new labels of %s have yet to be released", text.List(s.p.Status.Relabelled, 3))
	case picked < wanted:
		return waiting(record.ForScheduling, "found %d of the %s asked for", picked, text.Count(wanted, "cluster"))
	case s.p.Spec.Strategy.Staged() && !latest.Launched && latest.Blocked == "":
		return waiting(record.ForRun, "snapshot %d (%s) is waiting for a run", latest.Index, latest.Version)
	case s.p.Spec.Strategy.Staged() && slices.ContainsFunc(s.p.Status.Bindings, func(b *record.Binding) bool { return b.State != record.Bound }):
		return waiting(record.ForRun, "clusters were picked or dropped since the last run, and are waiting for the next")
	}
	return record.Wait{}
}

// headAsksForMore reports what can be told without secret values: the head has other content, or a new run.
func (s summary) headAsksForMore() bool {
	latest := s.p.Latest()
	if latest == nil || s.p.Status.Terminating {
		return false
	}
	return s.content != nil && latest.Comparable().Digest() != s.content.Digest() ||
		slices.ContainsFunc(s.requests[s.p.ID], func(r request) bool { return s.p.Run(r.ID) == nil })
}

func (s summary) newestRun() *record.Run {
	for _, run := range slices.Backward(s.p.Runs) {
		if run.Trigger != record.ByDrop && (s.p.Spec.Strategy.Staged() || run.Order == s.p.Status.Orders) {
			return run
		}
	}
	return nil
}

// setback says why the placement's newest rollout failed, or returns "".
func (s summary) setback() string {
	run, target, latest := s.newestRun(), s.p.Status.Target, s.p.Latest()
	switch {
	case run != nil && run.Status.Phase == record.Unplanned:
		return fmt.Sprintf("run %s cannot start: %s", run.ID, run.Status.Message)
	case run != nil && run.Status.Phase == record.RolledBack:
		return fmt.Sprintf("%s failed and was rolled back: %s", s.subject(run), run.Status.Message)
	case run != nil && run.Failed() && s.p.Status.Terminating == (run.Trigger == record.ByRemoval):
		return fmt.Sprintf("%s failed: %s", s.subject(run), run.Status.Message)
	case target != nil && target.Stays:
		return fmt.Sprintf("%s failed: %s", s.p.VersionOf(target.Snapshot), target.Failure)
	case target != nil && target.Failure != "":
		return fmt.Sprintf("%s failed and was rolled back: %s", s.p.VersionOf(target.Snapshot), target.Failure)
	case latest != nil && latest.Blocked != "" && !latest.Launched && !s.p.Status.Terminating:
		return fmt.Sprintf("%s is blocked (%s); change it, or name it in a run or a Rollback", latest.Version, latest.Blocked)
	}
	newest := s.p.Status.Latest
	if target != nil {
		newest = &target.Snapshot
	} else if run != nil {
		newest = run.Snapshot
	}
	for _, b := range s.p.Status.Bindings {
		// Trouble with older content is what the newest rollout is there to end.
		refused := newest != nil && b.Refusal != nil && b.Refusal.Snapshot == *newest
		unproven := newest != nil && b.Current.Gives(*newest) && !b.Proven
		switch {
		case b.Picked() && b.Current.Revert && s.p.IsCleared(b.Current) && (run == nil || run.Order <= b.Current.Order):
			return b.Cluster + " failed to catch up, and was rolled back; change the content, or name it in a run"
		case unproven && s.catchUpFailure(b) != "":
			return b.Cluster + " failed to catch up: " + s.catchUpFailure(b)
		case !refused && !unproven || s.tolerated(b):
		case target != nil && !target.Reached && s.failure(b) != "":
			return b.Cluster + ": " + s.failure(b)
		case s.p.Status.Wait.Reason == record.ForClusters && (refused || b.Health == record.Rejected || b.Health == record.Broken):
			return b.Cluster + ": " + troubleOf(b)
		}
	}
	return ""
}

// tolerated reports whether a stage has written the cluster off within maxFailures.
func (s summary) tolerated(b *record.Binding) bool {
	return slices.ContainsFunc(s.p.Runs, func(run *record.Run) bool {
		return !run.Failed() && run.Order >= b.Current.Order && slices.ContainsFunc(run.Status.Stages, func(stage record.Stage) bool {
			return slices.ContainsFunc(stage.Clusters, func(m record.Member) bool { return m.Name == b.Cluster && m.Phase == record.Aborted })
		})
	})
}

func (s summary) phase() (record.Phase, string) {
	status := s.p.Status
	unwell := slices.IndexFunc(status.Bindings, func(b *record.Binding) bool {
		return b.Current.Number != 0 && b.Health != record.Healthy || b.Health == record.Unreachable
	})
	switch setback := s.setback(); {
	case s.p.Invalid():
		return record.Invalid, status.Problems[slices.IndexFunc(status.Problems, isError)].String()
	case setback != "":
		return record.Failed, setback
	case status.Terminating:
		return record.Terminating, status.Wait.String()
	case status.Wait.Reason == record.ForClusters:
		return record.Updating, status.Wait.String()
	case status.Wait.Reason != "":
		return record.Waiting, status.Wait.String()
	case unwell >= 0:
		return record.Degraded, status.Bindings[unwell].Cluster + ": " + status.Bindings[unwell].Message
	}
	if held := s.clustersWith(record.HeldByFinalizer); held != nil {
		return record.Updating, s.waitingFor("deleting from", held).Message
	}
	if held := s.clustersWith(record.HeldByOldPods, record.HeldByUser); held != nil {
		return record.Current, held[0] + ": " + record.Summarise(s.p.Binding(held[0]).Undeleted)
	}
	for _, b := range status.Bindings {
		if b.Current.Snapshot != nil && s.p.Snapshot(*b.Current.Snapshot).SecretsLost && s.lack() == "" {
			return record.Current, "the commit with the secret values of " + b.Version + " is gone; live Secrets are left alone"
		}
	}
	for _, fetched := range s.fetched() {
		if fetched.Notice != "" {
			return record.Current, fetched.Notice
		}
	}
	if latest := s.p.Latest(); latest != nil && latest.Blocked != "" {
		return record.Current, fmt.Sprintf("%s is blocked (%s)", latest.Version, latest.Blocked)
	}
	if i := slices.IndexFunc(status.Bindings, func(b *record.Binding) bool { return len(b.Diffs) > 0 }); i >= 0 && s.p.Imported != nil {
		return record.Current, status.Bindings[i].Cluster + ": " + status.Bindings[i].Remark()
	}
	if i := slices.IndexFunc(status.Bindings, func(b *record.Binding) bool { return len(b.Notes) > 0 }); i >= 0 {
		return record.Current, status.Bindings[i].Cluster + ": " + status.Bindings[i].Notes[0]
	}
	if compared := slices.ContainsFunc(status.Bindings, (*record.Binding).OnlyCompared); compared && s.p.Imported != nil {
		return record.Current, "only compared, until the Import's adopt names it"
	} else if compared {
		return record.Current, "only compared, since applyStrategy.type is ReportDiff"
	}
	return record.Current, ""
}

// clustersWith lists those that have a leftover which is not deleted, for one of some reasons.
func (s summary) clustersWith(reasons ...string) (names []string) {
	for _, b := range s.p.Status.Bindings {
		if slices.ContainsFunc(b.Undeleted, func(f record.Finding) bool { return slices.Contains(reasons, f.Reason) }) {
			names = append(names, b.Cluster)
		}
	}
	return names
}

func failureOf(b *record.Binding) *history.Failure {
	switch {
	case b.Refusal != nil:
		return &history.Failure{Reason: "OverriddenFailed", Summary: "the content cannot be rendered for " + b.Cluster, Message: b.Refusal.Message}
	case b.Health == record.Unreachable:
		return &history.Failure{Reason: "ClusterUnreachable", Summary: b.Cluster + " is unreachable", Message: b.Message}
	case b.Health == record.Rejected:
		return &history.Failure{Reason: "ApplyFailed", Summary: "an object cannot be applied to " + b.Cluster, Message: b.Message}
	case b.Health == record.Broken:
		return &history.Failure{Reason: "WorkloadFailed", Summary: "a workload has failed on " + b.Cluster, Message: b.Message}
	case b.Health == record.Starting || b.Health == record.Ailing:
		// With its name in it, no two clusters could share their status during a rollout.
		return &history.Failure{Reason: "WorkloadNotAvailable", Summary: "a workload cannot roll out", Message: cmp.Or(b.Message, "not applied yet"), Name: "its workloads"}
	}
	return nil
}

// onCluster words a cluster's failure for its placement, which has to say where it waits.
func onCluster(f *history.Failure, cluster string) *history.Failure {
	if f == nil || f.Name == "" {
		return f
	}
	return &history.Failure{Reason: f.Reason, Summary: f.Summary + " on " + cluster, Message: f.Message, Name: cluster}
}

// judgeVersions keeps OpenShift's view, of the placement and of each cluster under it.
func (s summary) judgeVersions() {
	whole := history.Round{UpdatesError: s.Fleet.Ledger.Source.Error, Retrieving: len(s.out.Revisions) > 0 && s.p.Status.Wait.Reason == record.ForClusters}
	for _, problem := range s.p.Status.Problems {
		if isError(problem) {
			whole.Invalid = append(whole.Invalid, problem.String())
		}
	}
	var held []string
	for _, b := range s.p.Status.Bindings {
		own := history.Round{Invalid: whole.Invalid, UpdatesError: whole.UpdatesError, Failure: failureOf(b)}
		if c := s.Fleet.Clusters[b.Cluster]; c != nil && !s.reached(c.HeldUntil) {
			held, own.Obstacles = append(held, b.Cluster), []history.Obstacle{{Reason: "ClusterHeld", Message: cmp.Or(c.HoldReason, "the cluster is held")}}
		}
		if b.State != record.Unscheduled {
			whole.Total++
			if entries := s.p.Versions.History; len(entries) > 0 && b.Current.Gives(entries[0].Snapshot) && b.Proven {
				whole.Done++
			}
		}
		if whole.Failure == nil || whole.Failure.Name != "" && own.Failure != nil && own.Failure.Name == "" {
			whole.Failure = onCluster(own.Failure, b.Cluster)
		}
		s.judgeCluster(b, own)
	}
	if run := s.newestRun(); s.p.Status.Phase == record.Failed && (whole.Failure == nil || whole.Failure.Name != "" || run != nil && run.Failed()) {
		whole.Failure = &history.Failure{Reason: "UpdateFailed", Summary: "the newest rollout failed", Message: s.p.Status.Message}
	}
	whole.Obstacles = s.obstacles(held)
	s.p.Versions = s.judged(s.p.Versions, whole)
}

func (s summary) judgeCluster(b *record.Binding, round history.Round) {
	if len(b.Versions.History) == 0 {
		return
	}
	if newest := b.Versions.History[0]; newest.State == record.Partial && b.Proven && b.Current.Snapshot != nil {
		b.Versions = history.Merge(b.Versions, newest, true, s.stamp)
	}
	b.Versions = s.judged(b.Versions, round)
}

func (s summary) judged(v record.Versions, round history.Round) record.Versions {
	for _, snapshot := range slices.Backward(s.p.Snapshots) {
		if (len(v.History) == 0 || snapshot.Index > s.p.RankOf(v.History[0].Snapshot)) && snapshot.Blocked == "" && snapshot.Kept == nil {
			round.Updates = append(round.Updates, entryFor(&snapshot, "").Release)
		}
	}
	v, graceEnds := history.Judge(history.Rename(v, s.Tags), round, s.stamp)
	s.wakeAt(graceEnds)
	return v
}

func (s summary) obstacles(held []string) (obstacles []history.Obstacle) {
	add := func(reason, message string) {
		obstacles = append(obstacles, history.Obstacle{Reason: reason, Message: message})
	}
	if len(held) > 0 {
		add("ClusterHeld", "held: "+text.List(held, 5))
	}
	for _, pause := range s.p.Status.Pauses[:min(len(s.p.Status.Pauses), 1)] {
		add("Paused", pause.Wait().String())
	}
	if s.p.Status.Deletion.Holding() {
		add("DeletionsPending", s.deletionWait().Message)
	}
	if latest := s.p.Latest(); latest != nil && latest.Blocked != "" {
		add("ContentBlocked", latest.Version+" is blocked: "+latest.Blocked)
	}
	if wait := s.p.Status.Wait; wait.Reason == record.ForWindow {
		add("WindowClosed", wait.String())
	}
	if i := slices.IndexFunc(s.p.Runs, (*record.Run).Active); i >= 0 {
		add("UpdateInProgress", "run "+s.p.Runs[i].ID+" has not finished")
	}
	return obstacles
}
