package record

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
)

// This file sums the record up for people. Pages and commands share it.

// StageOf names the stage that a cluster is in under the placement's newest strategy, or "".
func (f *Fleet) StageOf(p *Placement, cluster string) string {
	if c := f.Clusters[cluster]; c != nil && p.Status.Strategy != nil && p.Spec.Strategy.Staged() {
		for _, stage := range slices.Backward(p.Status.Strategy.Stages) {
			if api.Matches(stage.LabelSelector, c.Labels) {
				return stage.Name
			}
		}
	}
	return ""
}

// Group is the bindings of one stage. Its name is "" for those in none.
type Group struct {
	Stage    string
	Bindings []*Binding
}

// Groups returns a placement's bindings by stage, in the strategy's order.
func (f *Fleet) Groups(p *Placement) (groups []Group) {
	byStage := map[string][]*Binding{}
	for _, b := range p.Status.Bindings {
		stage := f.StageOf(p, b.Cluster)
		byStage[stage] = append(byStage[stage], b)
	}
	if p.Status.Strategy != nil {
		for _, stage := range p.Status.Strategy.Stages {
			if bindings := byStage[stage.Name]; bindings != nil {
				groups = append(groups, Group{stage.Name, bindings})
			}
		}
	}
	if byStage[""] != nil {
		groups = append(groups, Group{"", byStage[""]})
	}
	return groups
}

// Healthy words how many of the group's clusters are healthy, as "2/3".
func (g Group) Healthy() string {
	healthy := 0
	for _, b := range g.Bindings {
		if b.Health == Healthy {
			healthy++
		}
	}
	return fmt.Sprintf("%d/%d", healthy, len(g.Bindings))
}

// Versions lists what the group's clusters run, commonest first.
func (g Group) Versions() string {
	counts := map[string]int{}
	for _, b := range g.Bindings {
		counts[cmp.Or(b.Version, "nothing")]++
	}
	versions := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for i, version := range versions {
		if len(versions) > 1 {
			versions[i] = fmt.Sprintf("%s (%d)", version, counts[version])
		}
	}
	const most = 3
	if len(versions) > most {
		versions = append(versions[:most], "…")
	}
	return strings.Join(versions, ", ")
}

// Remark says what is worth knowing about a binding beyond its health, or "".
func (b *Binding) Remark() string {
	var parts []string
	switch {
	case b.Current.Withdraws():
		parts = append(parts, "being withdrawn")
	case b.State == Unscheduled:
		parts = append(parts, "no longer picked")
	case b.Behind != "":
		parts = append(parts, "behind stage "+b.Behind)
	}
	if !b.UnreachableTime.IsZero() {
		parts = append(parts, "unreachable since "+b.UnreachableTime.UTC().Format("2006-01-02 15:04:05Z"))
	}
	if b.Refusal != nil {
		parts = append(parts, b.Refusal.Message)
	}
	if b.Message != "" {
		parts = append(parts, b.Message)
	}
	if len(b.Drifts) > 0 && len(b.Drifts[0].ObservedDrifts) > 0 {
		first := b.Drifts[0].ObservedDrifts[0]
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("drift in %s at %s by %s", b.Drifts[0].Key, first.Path, first.Manager), " by "))
	}
	if b.OnlyCompared() {
		parts = append(parts, "only compared")
	}
	if len(b.Diffs) > 0 {
		parts = append(parts, fmt.Sprintf("objects that differ: %d", len(b.Diffs)))
	}
	if len(b.Undeleted) > 0 {
		parts = append(parts, "not deleted: "+Summarise(b.Undeleted))
	}
	if len(b.Warnings) > 0 {
		parts = append(parts, "the server warns of "+Summarise(b.Warnings))
	}
	return strings.Join(append(parts, b.Notes...), "; ")
}

// Remark says what is worth knowing about an entry beyond its state, or "".
func (e Entry) Remark() string {
	parts := slices.DeleteFunc([]string{e.Note, e.AcceptedRisks}, func(s string) bool { return s == "" })
	if e.SecretsOf != "" {
		parts = append(parts, "with the secret values of "+e.SecretsOf)
	}
	if e.Author != "" {
		parts = append(parts, "hotfix written by "+e.Author)
	}
	if len(e.Sources) > 0 {
		parts = append(parts, "with "+strings.Join(Words(e.Sources), ", "))
	}
	for _, approval := range e.Approvals {
		parts = append(parts, approval.Name+" "+approval.String())
	}
	if len(e.Deleted) > 0 {
		parts = append(parts, "deleted "+strings.Join(e.Deleted[:min(len(e.Deleted), 5)], ", "))
	}
	return strings.Join(parts, "; ")
}

func (a Approval) String() string {
	words := "approved"
	if a.By != "" {
		words += " by " + a.By
	}
	if len(a.Reviewers) > 0 {
		words += ", reviewed by " + strings.Join(a.Reviewers, " and ")
	}
	return words
}

// SortedPlacements returns the placements by ID.
func (f *Fleet) SortedPlacements() []*Placement {
	return slices.SortedFunc(maps.Values(f.Placements), func(a, b *Placement) int { return cmp.Compare(a.ID, b.ID) })
}

// Count returns how many of a stage's clusters are in any of the phases.
func (s *Stage) Count(phases ...Step) (n int) {
	for _, m := range s.Clusters {
		if slices.Contains(phases, m.Phase) {
			n++
		}
	}
	return n
}

// AsOf is the newest time that a placement's record speaks of.
func (p *Placement) AsOf() (newest time.Time) {
	note := func(times ...time.Time) {
		if t := slices.MaxFunc(times, time.Time.Compare); t.After(newest) {
			newest = t
		}
	}
	note(p.Versions.Progress.Time)
	for _, b := range p.Status.Bindings {
		note(b.HealthTime, b.UnreachableTime)
	}
	for _, run := range p.Runs {
		note(run.AsOf())
	}
	for _, i := range p.Versions.Interventions[:min(len(p.Versions.Interventions), 1)] {
		note(i.Time)
	}
	return newest
}

// AsOf is the newest time that a run's record speaks of.
func (r *Run) AsOf() time.Time {
	times := []time.Time{r.Status.StartTime, r.Status.EndTime}
	for _, stage := range r.Status.Stages {
		times = append(times, stage.StartTime, stage.EndTime)
	}
	for _, c := range r.Status.Conditions {
		times = append(times, c.LastTransitionTime)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
