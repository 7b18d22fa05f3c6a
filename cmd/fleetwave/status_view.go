package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// The types below are the shape of `status -o json`.
type fleetView struct {
	Source     record.Source   `json:"source"`
	Placements []placementView `json:"placements"`
}

type placementView struct {
	Name       string            `json:"name"`
	Phase      record.Phase      `json:"phase"`
	Message    string            `json:"message,omitempty"`
	WaitingFor record.Wait       `json:"waitingFor,omitzero"`
	Desired    record.Release    `json:"desired,omitzero"`
	Problems   []api.Problem     `json:"problems,omitempty"`
	Conditions record.Conditions `json:"conditions,omitempty"`
	Approvals  []record.Request  `json:"approvals,omitempty"`
	Clusters   []clusterView     `json:"clusters"`
	Runs       []runView         `json:"runs,omitempty"`
}

type clusterView struct {
	Name     string        `json:"name"`
	Stage    string        `json:"stage,omitempty"`
	Version  string        `json:"version,omitempty"`
	Snapshot *int          `json:"snapshotIndex,omitempty"`
	Health   record.Health `json:"health,omitempty"`
	Since    time.Time     `json:"since,omitzero"`
	Message  string        `json:"message,omitempty"`
}

type runView struct {
	Name       string      `json:"name"`
	Version    string      `json:"version,omitempty"`
	Phase      record.Step `json:"phase"`
	Stage      string      `json:"stage,omitempty"`
	Stuck      bool        `json:"stuck,omitempty"`
	Message    string      `json:"message,omitempty"`
	WaitingFor record.Wait `json:"waitingFor,omitzero"`
}

func viewOf(fleet *record.Fleet, p *record.Placement) placementView {
	view := placementView{
		Name: p.ID, Phase: p.Status.Phase, Message: p.Status.Message, WaitingFor: p.Status.Wait, Desired: p.Versions.Desired,
		Problems: p.Status.Problems, Conditions: p.Versions.Conditions, Clusters: []clusterView{},
		Approvals: slices.DeleteFunc(slices.Clone(p.Status.Requests), func(r record.Request) bool { return r.Finished }),
	}
	for _, group := range fleet.Groups(p) {
		for _, b := range group.Bindings {
			view.Clusters = append(view.Clusters, clusterView{b.Cluster, group.Stage, b.Version, b.Current.Snapshot, b.Health, b.HealthTime, b.Remark()})
		}
	}
	for _, run := range slices.Backward(p.Runs) {
		status := run.Status
		r := runView{Name: run.ID, Version: status.Version, Phase: status.Phase, Stuck: status.Stuck, Message: status.Message, WaitingFor: status.Wait}
		if stage := run.CurrentStage(); stage != nil {
			r.Stage = stage.Name
		}
		view.Runs = append(view.Runs, r)
	}
	return view
}

func (f *statusFlags) show(fleet *record.Fleet) error {
	placements := fleet.SortedPlacements()
	if f.placement != "" {
		p, err := placementNamed(fleet, f.placement)
		if err != nil {
			return err
		}
		placements = []*record.Placement{p}
	}
	view := fleetView{Source: fleet.Ledger.Source, Placements: []placementView{}}
	for _, p := range placements {
		view.Placements = append(view.Placements, viewOf(fleet, p))
	}
	if f.output.json() {
		return printJSON(f.cmd.OutOrStdout(), view)
	}
	s := newScreen(f.cmd)
	var rows [][]string
	for _, p := range placements {
		all := record.Group{Bindings: p.Status.Bindings}
		rows = append(rows, []string{p.ID, string(p.Status.Phase), all.Versions(), all.Healthy(), p.Status.Message})
	}
	s.table("", []string{"PLACEMENT", "STATE", "VERSION", "HEALTHY", "MESSAGE"}, rows)
	if f.placement != "" {
		s.details(view.Placements[0])
	}
	s.attention(view)
	switch {
	case f.watch && s.terminal:
		fmt.Fprint(s.out, "\x1b[H\x1b[2J")
	case f.watch:
		s.gap()
	}
	return s.flush()
}

func (s *screen) details(p placementView) {
	var clusters, runs [][]string
	for _, c := range p.Clusters {
		clusters = append(clusters, []string{c.Name, c.Stage, c.Version, string(c.Health), timeText(c.Since), c.Message})
	}
	for _, r := range p.Runs[:min(len(p.Runs), 5)] {
		runs = append(runs, []string{r.Name, r.Version, string(r.Phase), r.Stage, cmp.Or(r.Message, r.WaitingFor.String())})
	}
	if len(clusters) > 0 {
		s.gap()
		s.table("", []string{"CLUSTER", "STAGE", "VERSION", "HEALTH", "SINCE", "MESSAGE"}, clusters)
	}
	if len(runs) > 0 {
		s.gap()
		s.table("", []string{"RUN", "VERSION", "STATE", "STAGE", "MESSAGE"}, runs)
	}
}

// attention lists what needs a person.
func (s *screen) attention(view fleetView) {
	before := s.Len()
	say := func(c colour, format string, args ...any) {
		if s.Len() == before {
			s.gap()
		}
		s.line(c, format, args...)
	}
	if view.Source.Error != "" {
		say(red, "The source has been unreachable since %s: %s", timeText(view.Source.ErrorTime), view.Source.Error)
	}
	for _, problem := range view.Source.Problems {
		if !problem.Warning {
			say(red, "Invalid at %s: %s", text.ShortCommit(view.Source.Revision), problem)
		}
	}
	for _, p := range view.Placements {
		for _, request := range p.Approvals {
			if where := cmp.Or(request.URL, request.Branch); where != "" {
				say(yellow, "To approve %s, merge %s", request.Name, where)
			} else if request.Error != "" {
				say(red, "Approval %s cannot be requested: %s", request.Name, request.Error)
			}
		}
	}
}
