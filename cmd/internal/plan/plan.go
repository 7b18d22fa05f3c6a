// Package plan shows what a change would do, by running the deciding code with no cluster behind it.
package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/binding"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/render"
	"github.com/fleetwave/fleetwave/render/schedule"
)

// Plan is what a commit would cause.
type Plan struct {
	Problems   []api.Problem `json:"problems"`
	Dangers    []Danger      `json:"dangers"`
	Placements []Placement   `json:"placements"`
	// Unchanged counts the placements that are left out.
	Unchanged int `json:"unchanged"`
}

// Placement is the plan for one placement.
type Placement struct {
	Name string `json:"name"`
	// Summary says how the change would travel.
	Summary string `json:"summary"`
	// Sources are what the new content has from outside the repository.
	Sources []Source `json:"sources,omitempty"`
	Gained  []string `json:"clustersGained,omitempty"`
	Lost    []string `json:"clustersLost,omitempty"`
	// Forgotten clusters have left the fleet. Their objects stay.
	Forgotten []string `json:"clustersForgotten,omitempty"`
	Stages    []Stage  `json:"stages,omitempty"`
	Waits     []Wait   `json:"waits,omitempty"`
	// OverBudget words a deletion that would need an approval.
	OverBudget  string        `json:"overDeletionBudget,omitempty"`
	Groups      []Group       `json:"groups,omitempty"`
	Explanation []Explanation `json:"explanation,omitempty"`
}

// Source is a remote chart, a base, a GitSource or an OCISource.
type Source struct {
	record.Use
	URL string `json:"url"`
	// Was is the version in the snapshot before, if that is another.
	Was string `json:"was,omitempty"`
}

// SourcesOf compares a snapshot's with those of an earlier one, which may be nil.
func SourcesOf(earlier, snapshot *record.Snapshot) (sources []Source) {
	for _, pin := range snapshot.Sources {
		source := Source{Use: record.UseOf(pin), URL: pin.Remote.String()}
		for _, old := range cmp.Or(earlier, snapshot).Sources {
			if old.URL == pin.URL && old.Digest == pin.Digest {
				source.Was = ""
				break
			} else if old.URL == pin.URL {
				source.Was = old.Version
			}
		}
		if !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	return sources
}

// Stage is one stage of the run that would start.
type Stage struct {
	Name        string   `json:"name"`
	Clusters    []string `json:"clusters"`
	Concurrency int      `json:"maxConcurrency"`
	Before      []string `json:"before,omitempty"`
	After       []string `json:"after,omitempty"`
}

// Wait is a closed window or a hold, with the clusters that it keeps waiting now.
type Wait struct {
	Reason   record.Reason `json:"reason"`
	Clusters []string      `json:"clusters"`
	Until    time.Time     `json:"until,omitzero"`
}

// Explanation says why a cluster was or was not picked, and what overrides do there.
type Explanation struct {
	Cluster   string            `json:"cluster"`
	Picked    bool              `json:"picked"`
	Reason    string            `json:"reason"`
	Overrides []contents.Change `json:"overrides,omitempty"`
}

// Input is what a plan is made from.
type Input struct {
	Recorded *record.Fleet
	Head     *decide.Commit
	Now      time.Time
	// Commit reads another commit, for secret values and for runs that name one. It returns nil if it cannot.
	Commit  func(work.Revision) *decide.Commit
	Explain bool
}

// decideOffline runs the deciding code until it has every commit that it asks
// for. Nothing is ever durable, so no cluster is moved.
func decideOffline(in Input) (*record.Fleet, *decide.World) {
	world := &decide.World{
		Now: in.Now, Durable: &record.Fleet{}, Head: in.Head, Revisions: map[work.Revision]*decide.Commit{}, Properties: map[string]api.Properties{},
	}
	for name := range in.Head.Set.Clusters {
		world.Properties[name] = nil
	}
	for fleet := in.Recorded; ; {
		decision, asked := decide.Next(fleet, world), false
		for _, outcome := range decision.Outcomes {
			for _, revision := range outcome.Revisions {
				if _, known := world.Revisions[revision]; !known {
					world.Revisions[revision], asked = in.Commit(revision), true
				}
			}
		}
		if fleet = decision.Fleet; !asked {
			return fleet, world
		}
	}
}

// TakenUp returns the record as it would be once the head had been read, and before any cluster had moved.
func TakenUp(in Input) *record.Fleet {
	fleet, _ := decideOffline(in)
	return fleet
}

// Settled returns the record of a fleet on which a commit has been rolled out in full.
func Settled(in Input) *record.Fleet {
	in.Recorded = record.New("", "")
	fleet, _ := decideOffline(in)
	for id, decided := range fleet.Placements {
		p := decided.Clone()
		fleet.Placements[id] = p
		for _, run := range p.Runs {
			run.Status.Phase, run.Status.Wait, run.Settled = record.Succeeded, record.Wait{}, true
		}
		for _, b := range p.Status.Bindings {
			if latest := p.Latest(); latest != nil && latest.For(b.Cluster).Failure == nil {
				fleet.Ledger.Grants++
				binding.Apply(b, binding.Found{Grant: record.Grant{Number: fleet.Ledger.Grants, Snapshot: &latest.Index}})
				b.ApplyStrategy = latest.ApplyStrategy
			}
		}
	}
	return fleet
}

// Make plans a head against a record.
func Make(in Input) Plan {
	fleet, world := decideOffline(in)
	ofHead := Lint(in.Head.Confined(in.Recorded).Resolved)
	plan := Plan{Problems: slices.Clone(ofHead), Placements: []Placement{}}
	r := &review{now: in.Now, before: in.Recorded, after: fleet, was: recordedSet(in), is: in.Head.Set}
	r.clusters()
	for _, p := range fleet.SortedPlacements() {
		for _, problem := range p.Status.Problems {
			// A placement repeats what is said of its sources.
			if !problem.Warning || !slices.ContainsFunc(ofHead, func(told api.Problem) bool { return told.Message == problem.Message }) {
				plan.Problems = append(plan.Problems, problem)
			}
		}
		before := cmp.Or(in.Recorded.Placements[p.ID], &record.Placement{})
		// An outage is no error of the placement's, and leaves its change unknown all the same.
		lacks := func(problem api.Problem) bool { return problem.Outage() != api.NoOutage }
		if len(api.Errors(p.Status.Problems, p.ID)) > 0 || slices.ContainsFunc(api.Errors(ofHead, p.ID), lacks) {
			continue
		}
		planned := placementPlan(r, world, before, p)
		if r.hotfixes(p); in.Recorded.Placements[p.ID] != nil && !p.Status.Terminating {
			r.guards(before, p)
		}
		if in.Explain && !p.Status.Terminating {
			planned.Explanation = explain(in.Head.Set, before, p)
		}
		if planned.Summary == "" {
			if plan.Unchanged++; !in.Explain {
				continue
			}
			planned.Summary = noChange
		}
		plan.Placements = append(plan.Placements, planned)
	}
	plan.Problems, plan.Dangers = append([]api.Problem{}, render.SortProblems(plan.Problems)...), r.sorted()
	return plan
}

// recordedSet returns the manifests that the record was made from, or nil.
func recordedSet(in Input) *api.Set {
	source := in.Recorded.Ledger.Source
	if source.Revision == "" {
		return nil
	}
	if commit := in.Commit(work.RevisionFor(source.Revision, source.Remotes, nil)); commit != nil {
		return commit.Set
	}
	return nil
}

func placementPlan(r *review, world *decide.World, before, p *record.Placement) Placement {
	fleet, planned := r.after, Placement{Name: p.ID}
	for _, b := range p.Status.Bindings {
		was := before.Binding(b.Cluster)
		switch had := was != nil && was.State != record.Unscheduled; {
		case b.State != record.Unscheduled && !had:
			planned.Gained = append(planned.Gained, b.Cluster)
		case b.State == record.Unscheduled && had:
			planned.Lost = append(planned.Lost, b.Cluster)
		}
	}
	for _, was := range before.Status.Bindings {
		if fleet.Clusters[was.Cluster] == nil {
			planned.Forgotten = append(planned.Forgotten, was.Cluster)
		}
	}
	snapshot := p.Latest()
	var run *record.Run
	if n := len(p.Runs); n > 0 && (before.Run(p.Runs[n-1].ID) == nil || !before.Run(p.Runs[n-1].ID).Started() && p.Runs[n-1].Started()) {
		if run = p.Runs[n-1]; run.Snapshot != nil {
			snapshot = p.Snapshot(*run.Snapshot)
		}
		planned.Stages = stagesOf(p, run)
	}
	fresh := snapshot != nil && before.Snapshot(snapshot.Index) == nil
	if planned.Summary = summary(before, p, run, fresh, len(planned.Gained)+len(planned.Lost)+len(planned.Forgotten) > 0); planned.Summary == "" {
		return planned
	}
	if snapshot != nil && (fresh || run != nil && run.Snapshot != nil) {
		planned.Sources = SourcesOf(before.Latest(), snapshot)
	}
	preview := decide.Foresee(fleet, world, p.ID, snapshot)
	if !fresh && (run == nil || run.Snapshot == nil) {
		// Content that is already on its way is not this change's doing.
		preview.Moves = slices.DeleteFunc(preview.Moves, func(m decide.Move) bool { return m.From != nil && m.To != nil })
	}
	for i := range preview.Moves {
		preview.Moves[i].GoesBack = run != nil && run.Trigger == record.ByRollback
	}
	moves := slices.Concat(preview.Moves, reverts(before, p))
	planned.Groups, planned.OverBudget = Groups(fleet, p.ID, moves), preview.OverBudget
	r.content(p, moves)
	r.deletions(p, planned)
	for _, cluster := range slices.Sorted(maps.Keys(preview.Obstacles)) {
		obstacle := preview.Obstacles[cluster]
		if run != nil && run.Trigger == record.ByRollback && (obstacle.Reason == record.ForWindow || obstacle.Reason == record.ForPause && !p.PauseOn(cluster).KeepDrift) {
			continue
		}
		i := slices.IndexFunc(planned.Waits, func(w Wait) bool { return w.Reason == obstacle.Reason && w.Until.Equal(obstacle.Until) })
		if i < 0 {
			i, planned.Waits = len(planned.Waits), append(planned.Waits, Wait{Reason: obstacle.Reason, Until: obstacle.Until})
		}
		planned.Waits[i].Clusters = append(planned.Waits[i].Clusters, cluster)
	}
	return planned
}

func summary(before, p *record.Placement, run *record.Run, freshSnapshot, clustersChange bool) string {
	switch strategy := p.Spec.Strategy; {
	case p.Status.Terminating && before.Status.Terminating:
		return ""
	case p.Abandoning(), p.Status.Terminating && len(p.Status.Bindings) > 0 && !slices.ContainsFunc(p.Status.Bindings, func(b *record.Binding) bool { return !p.Abandons(b) }):
		return "is removed; its objects are abandoned where they are"
	case p.Status.Terminating:
		return "is removed, and withdrawn from its clusters"
	case run != nil && run.Status.Phase == record.Unplanned:
		return fmt.Sprintf("run %s cannot start: %s", run.ID, run.Status.Message)
	case run != nil && run.Trigger == record.ByRollback:
		return fmt.Sprintf("rolls back to %s", run.Status.Version)
	case run != nil && !run.Started():
		return fmt.Sprintf("run %s is planned, and waits in state %s", run.ID, run.Spec.State)
	case run != nil:
		return fmt.Sprintf("run %s starts", run.ID)
	case freshSnapshot && p.Latest().Blocked != "":
		return "nothing starts, as the content is blocked: " + p.Latest().Blocked
	case freshSnapshot && strategy.Staged():
		return fmt.Sprintf("snapshot %d is made, and waits for a run", p.Latest().Index)
	case freshSnapshot:
		return "a rolling update starts"
	case clustersChange:
		return "its clusters change"
	case slices.ContainsFunc(before.Status.Bindings, p.LeavesReportDiff):
		return "a rolling update starts, as it leaves ReportDiff"
	case !strategy.Staged() && strategy.ApplyStrategy != before.Spec.Strategy.ApplyStrategy:
		return "the new apply strategy reaches all its clusters at once"
	}
	var asked []string
	for _, i := range p.Versions.Interventions {
		if i.SeenAt != "" && !slices.Contains(before.Versions.Interventions, i) {
			asked = slices.Insert(asked, 0, i.String())
		}
	}
	return strings.Join(asked, "; ")
}

func stagesOf(p *record.Placement, run *record.Run) (stages []Stage) {
	for i, status := range run.Status.Stages {
		spec := run.Status.Strategy.Stages[i]
		stage := Stage{
			Name: spec.Name, Clusters: []string{},
			Concurrency: max(1, api.Share(spec.MaxConcurrency, intstr.FromInt32(1), len(status.Clusters), api.RoundDown)),
		}
		for _, m := range status.Clusters {
			stage.Clusters = append(stage.Clusters, m.Name)
		}
		add := func(list *[]string, gate, words string, guarded int) {
			if decide.Retraces(p, run, guarded) || slices.Contains(run.Waivers, spec.Name+"/"+gate) {
				words += " (skipped)"
			}
			*list = append(*list, words)
		}
		for range spec.BeforeStageTasks {
			add(&stage.Before, api.ApprovalTask, "approval", i)
		}
		for _, task := range spec.AfterStageTasks {
			if task.Type == api.ApprovalTask {
				add(&stage.After, task.Type, "approval", i+1)
			} else {
				add(&stage.After, task.Type, "wait "+text.Duration(spec.Wait()), i+1)
			}
		}
		if checks := p.Rules().Stage(spec.Name).Checks; len(checks) > 0 {
			add(&stage.After, api.ChecksGate, text.Count(len(checks), "check"), i+1)
		}
		stages = append(stages, stage)
	}
	return stages
}

func explain(set *api.Set, before, p *record.Placement) (explanations []Explanation) {
	policy := p.Spec.Policy
	changed := schedule.Fingerprint(policy) != before.Status.PolicyHash
	result := schedule.Choose(policy, decide.Members(set, nil), decide.Picks(before), changed)
	for _, name := range slices.Sorted(maps.Keys(set.Clusters)) {
		e, b := Explanation{Cluster: name, Reason: result.Rejected[name]}, p.Binding(name)
		if e.Picked = b != nil && b.State != record.Unscheduled; !e.Picked {
			explanations = append(explanations, e)
			continue
		}
		switch was := before.Binding(name); {
		case !changed && was != nil && was.State != record.Unscheduled:
			e.Reason = "it was picked before, and stays until the policy changes"
		case policy.PlacementType == api.PickFixed:
			e.Reason = "it is in clusterNames"
		case policy.PlacementType == api.PickN:
			e.Reason = fmt.Sprintf("it ranks in the first %d (topology score %d, affinity score %d)", *policy.NumberOfClusters, b.Score.Topology, b.Score.Affinity)
		default:
			e.Reason = "it passes the policy's affinity and taints"
		}
		e.Overrides = p.Latest().For(name).Changes
		explanations = append(explanations, e)
	}
	return explanations
}
