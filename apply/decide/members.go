package decide

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/binding"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// stagesOf returns the indexes of the stages that select a cluster.
func stagesOf(strategy api.StrategySpec, labels map[string]string) (indexes []int) {
	for i, stage := range strategy.Stages {
		if api.Matches(stage.LabelSelector, labels) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// Staging sorts clusters into a strategy's stages, in the order in which they
// are updated. It also says what is wrong, which keeps a run from starting.
func Staging(strategy api.StrategySpec, clusters []string, labelsOf func(string) map[string]string) (members [][]string, faults []string) {
	members = make([][]string, len(strategy.Stages))
	for _, name := range clusters {
		switch stages := stagesOf(strategy, labelsOf(name)); len(stages) {
		case 0:
			faults = append(faults, fmt.Sprintf("cluster %s is in no stage; label it, or widen a stage's labelSelector", name))
		case 1:
			members[stages[0]] = append(members[stages[0]], name)
		default:
			faults = append(faults, fmt.Sprintf("cluster %s is in stages %s and %s; narrow one labelSelector",
				name, strategy.Stages[stages[0]].Name, strategy.Stages[stages[1]].Name))
		}
	}
	for i, stage := range strategy.Stages {
		ranks := map[string]int{}
		for _, name := range members[i] {
			var err error
			if ranks[name], err = strconv.Atoi(labelsOf(name)[stage.SortingLabelKey]); err != nil && stage.SortingLabelKey != "" {
				faults = append(faults, fmt.Sprintf("cluster %s needs label %s with a whole number, as stage %s sorts by it", name, stage.SortingLabelKey, stage.Name))
			}
		}
		slices.SortFunc(members[i], func(a, b string) int { return cmp.Or(ranks[a]-ranks[b], cmp.Compare(a, b)) })
	}
	return members, faults
}

// concerns reports whether a run has business with a binding.
func concerns(run *record.Run, b *record.Binding) bool {
	if run.Trigger == record.ByRemoval {
		return b != nil
	}
	return b != nil && b.State != record.Unscheduled && !b.Evicted
}

func (s *pass) strategyFor(run *record.Run) (api.StrategySpec, error) {
	staged := s.p.Spec.Strategy.Staged()
	switch run.Trigger {
	case record.ByDrop:
		return api.StrategySpec{}, nil
	case record.ByRollback, record.ByRemoval:
		if !staged {
			return api.StrategySpec{}, nil
		} else if s.p.Status.Strategy == nil {
			return api.StrategySpec{}, errors.New("the placement has had no run, so there is nothing to go back from")
		}
		return *s.p.Status.Strategy, nil
	case record.BySnapshot:
		run.Spec.StrategyName = cmp.Or(s.p.Rules().StrategyName, run.Spec.StrategyName)
	case record.ByManifest:
	}
	strategy := s.Head.Set.Strategies[api.JoinID(s.p.Namespace(), run.Spec.StrategyName)]
	switch {
	case !staged:
		return api.StrategySpec{}, errors.New("the placement needs strategy.type External to take runs")
	case strategy == nil:
		return api.StrategySpec{}, fmt.Errorf("there is no strategy %q", run.Spec.StrategyName)
	}
	return strategy.Spec, nil
}

// plan lays out a run's stages. Until the run starts, it is planned again on every pass.
func (s *pass) plan(run *record.Run) error {
	strategy, err := s.strategyFor(run)
	if err != nil {
		return err
	}
	if err := s.resolveContent(run); err != nil {
		return err
	}
	var clusters []string
	for _, b := range s.p.Status.Bindings {
		if concerns(run, b) {
			clusters = append(clusters, b.Cluster)
		}
	}
	members, faults := Staging(strategy, clusters, s.Fleet.LabelsOf)
	// Going back and leaving must not hinge on a tidy fleet.
	if run.Trigger == record.ByManifest || run.Trigger == record.BySnapshot {
		switch wanted := s.p.Spec.Policy.Wanted(len(clusters)); {
		case len(s.out.Probe) > 0 && s.out.Busy:
			return errNotYet
		case len(s.p.Status.Bindings) == 0:
			return errors.New("the placement has picked no cluster")
		case len(clusters) < wanted:
			return fmt.Errorf("the placement has found %d of the %d clusters that it asks for", len(clusters), wanted)
		case len(faults) > 0:
			return errors.New(text.List(faults, 3))
		}
	}
	status := &run.Status
	stages := make([]record.Stage, len(strategy.Stages))
	for i, spec := range strategy.Stages {
		stages[i] = record.Stage{
			Name: spec.Name, Phase: record.Pending,
			Before: tasksFor(run, spec, spec.BeforeStageTasks, true), After: tasksFor(run, spec, spec.AfterStageTasks, false),
		}
		for _, name := range members[i] {
			stages[i].Clusters = append(stages[i].Clusters, record.Member{Name: name, Phase: record.Pending})
		}
	}
	status.Strategy, status.Stages, status.DeletionStage = strategy, stages, record.Stage{Name: api.DeletionStage, Phase: record.Pending}
	status.PolicySnapshotIndexUsed, status.PolicyObservedClusterCount = strconv.Itoa(s.p.Status.PolicyIndex), len(clusters)
	if run.Snapshot != nil {
		snapshot := s.p.Snapshot(*run.Snapshot)
		run.Digest, status.Commit, status.Version = snapshot.Digest, snapshot.Revision, snapshot.Version
		status.ResourceSnapshotIndexUsed, status.AppliedStrategy = strconv.Itoa(snapshot.Index), snapshot.ApplyStrategy
	} else {
		run.Digest = digestOf(run.ID, clusters)
	}
	inherit(run, s.p.Run(run.Retries))
	return nil
}

func tasksFor(run *record.Run, stage api.Stage, specs []api.Task, before bool) (tasks []record.Task) {
	_, name := api.SplitID(run.ID)
	for _, spec := range specs {
		task := record.Task{Type: spec.Type}
		if spec.Type == api.ApprovalTask {
			task.ApprovalRequestName = api.ApprovalName(name, stage.Name, before)
		}
		tasks = append(tasks, task)
	}
	return tasks
}

// stageFor returns the stage that a cluster belongs in now, or -1. In doubt it is the later one.
func (s *pass) stageFor(run *record.Run, cluster string) int {
	if stages := stagesOf(run.Status.Strategy, s.Fleet.LabelsOf(cluster)); len(stages) > 0 {
		return stages[len(stages)-1]
	} else if run.Trigger == record.ByRollback {
		return len(run.Status.Stages) - 1
	}
	return -1
}

// followFleet adjusts a run to clusters that have joined, left or been relabelled.
// A cluster only ever moves to a later stage, so relabelling passes no gate.
func (s *pass) followFleet(run *record.Run) {
	stages, placed := run.Status.Stages, map[string]bool{}
	for i := range stages {
		for j := range stages[i].Clusters {
			m := &stages[i].Clusters[j]
			b := s.p.Binding(m.Name)
			switch open := m.Phase != record.Succeeded && m.Phase != record.Skipped && stages[i].Phase != record.Succeeded; {
			case !open:
			case b == nil && run.Trigger == record.ByRemoval && m.Phase == record.Running:
				m.Phase = record.Succeeded
			case !concerns(run, b):
				// It gives up its place. If it is picked again before it answers, it must not go on without one.
				if b != nil && b.Health == record.Unreachable && s.stageOf(run, i).leavesInMidMove(b) {
					binding.Apply(b, binding.PassedOver{Stage: stages[i].Name, InMidMove: true})
				}
				m.Phase, m.Message = record.Skipped, "it left the placement"
				s.tell(record.Detail, run.ID, "%s left the placement, and is skipped", m.Name)
			case m.Phase == record.Pending && s.relabelled && b.Current.Order != run.Order:
				if now := s.stageFor(run, m.Name); now < 0 || now > i {
					m.Phase, m.Message = record.Skipped, "it was relabelled out of the stage"
				}
			}
			placed[m.Name] = placed[m.Name] || m.Phase != record.Skipped && b != nil && (b.Current.Number != 0 || m.Phase != record.Succeeded)
		}
	}
	run.Status.PolicyObservedClusterCount = s.p.Picked()
	for _, b := range s.p.Status.Bindings {
		if placed[b.Cluster] || !concerns(run, b) {
			continue
		}
		i := s.stageFor(run, b.Cluster)
		if i < 0 || !s.stageOf(run, i).takesNewcomers() || skippedAfter(stages, i, b) || !s.mayJoin(run, b) {
			continue
		}
		if stages[i].Phase == record.Verifying {
			stages[i].Phase, stages[i].SoakTime = record.Running, time.Time{}
		}
		stages[i].Clusters = slices.DeleteFunc(stages[i].Clusters, func(m record.Member) bool { return m.Name == b.Cluster })
		stages[i].Clusters = append(stages[i].Clusters, record.Member{Name: b.Cluster, Phase: record.Pending})
		s.tell(record.Detail, run.ID, "%s joins stage %s", b.Cluster, stages[i].Name)
	}
}

func (s stageRun) takesNewcomers() bool {
	return s.Phase == record.Pending || s.Phase == record.Running || s.Phase == record.Verifying && !s.soaked() && s.deserted()
}

// deserted reports whether the clusters that were to prove a release to later stages have left the placement, and no other is there to do it.
func (s stageRun) deserted() bool {
	if s.run.Trigger != record.ByManifest && s.run.Trigger != record.BySnapshot {
		return false
	}
	left := false
	for _, m := range s.Clusters {
		switch stays := concerns(s.run, s.p.Binding(m.Name)); {
		case stays && (m.Phase == record.Pending || m.Phase == record.Running || m.Phase == record.Succeeded || m.Phase == record.Held && !m.StartTime.IsZero()):
			return false
		case !stays && !m.StartTime.IsZero():
			left = true
		}
	}
	return left && slices.ContainsFunc(s.run.Status.Stages[s.index+1:], func(later record.Stage) bool { return later.Count(record.Pending) > 0 })
}

func (s stageRun) desertedWait() record.Wait {
	return waiting(record.ForRun, "stage %s has lost the clusters that were trying %s; give it another, or name that version in a new run", s.Name, s.what())
}

// skippedAfter reports whether a cluster with content once stood in a later stage of the run.
func skippedAfter(stages []record.Stage, i int, b *record.Binding) bool {
	return b.Current.Number != 0 && slices.ContainsFunc(stages[i+1:], func(later record.Stage) bool {
		return slices.ContainsFunc(later.Clusters, func(m record.Member) bool { return m.Name == b.Cluster })
	})
}
