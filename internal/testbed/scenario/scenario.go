// Package scenario runs the deciding code for tests: on a virtual clock, with a
// repository in memory and a plain model of clusters.
package scenario

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/binding"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/internal/remote/sops"
	"github.com/fleetwave/fleetwave/render"
	"github.com/fleetwave/fleetwave/source"
)

// Start is when every scenario begins: a Tuesday, at noon in UTC.
var Start = time.Date(2026, 12, 22, 12, 0, 0, 0, time.UTC)

// Push is one commit to the status branch.
type Push struct {
	Time   time.Time
	Fleet  *record.Fleet
	Events []record.Event
}

// Scenario is one fleet's story. After changing a field, call Settle.
type Scenario struct {
	t     testing.TB
	Files files.Memory
	// Dir is the folder that is read, if that is not the whole repository.
	Dir   string
	World decide.World
	// Fleet is the working record. Pushes is the status branch, oldest first.
	Fleet  *record.Fleet
	Pushes []Push

	// Health overrides what a cluster's content would give.
	Health map[string]record.Health
	// Silent names clusters that have yet to answer: they are not written, and their last report stands.
	Silent map[string]bool
	// Held names clusters on which someone holds every object.
	Held map[string]bool
	// Finalizing names placements whose objects stay when they are deleted.
	Finalizing map[string]bool
	// Deleted lists each deletion, as "cluster: object".
	Deleted []string
	// RefusePushes makes the status branch unwritable. OnlyUrgent never lets the status interval come round.
	RefusePushes, OnlyUrgent bool
	// Samples answers every check. Closed names who closed each approval's request.
	Samples []float64
	// Reply is the status that every http check gets. Only 200 is as expected.
	Reply  int
	Closed map[string]string
	// Nodes answers every read of a cluster's nodes.
	Nodes map[string]api.Properties
	// Outages gives, by URL, why another repository cannot be fetched. After changing it, call Poll.
	Outages map[string]error
	// OnHalt is told why the process would halt. Without it, that fails the test.
	OnHalt func(why string)

	clusters  map[string]map[object.Key]placed
	commits   map[string]files.Memory
	committed map[string]time.Time
	remotes   map[string][]files.Memory
	events    []record.Event
	urgent    bool
	wake      time.Time
}

// New commits the given manifests, as pairs of file name and content.
func New(t testing.TB, pairs ...string) *Scenario {
	t.Helper()
	fleet := record.New("installation", "epoch")
	fleet.Ledger.Source.Location = record.Location{Branch: "main", Path: "."}
	s := &Scenario{
		t: t, Files: files.Memory{}, Fleet: fleet, Health: map[string]record.Health{},
		Closed: map[string]string{}, Silent: map[string]bool{}, Held: map[string]bool{}, Finalizing: map[string]bool{},
		World:    decide.World{Now: Start, Durable: fleet, Tags: map[string]string{}},
		clusters: map[string]map[object.Key]placed{}, commits: map[string]files.Memory{}, committed: map[string]time.Time{},
		Outages: map[string]error{}, remotes: map[string][]files.Memory{},
	}
	s.forgetObservations()
	if len(pairs) > 0 {
		s.Commit(pairs...)
	}
	return s
}

func (s *Scenario) forgetObservations() {
	w := &s.World
	w.Reports, w.Revisions, w.Properties = map[string]map[string]work.Heard{}, map[work.Revision]*decide.Commit{}, map[string]api.Properties{}
	w.Measurements, w.Answers = map[work.Query]work.Measurement{}, map[record.Gate]work.Answer{}
	w.Authors = map[work.Edit]work.Author{}
}

// Stage writes files, given as pairs of name and content, and commits them
// without Fleetwave seeing that yet. Empty content removes a file.
func (s *Scenario) Stage(pairs ...string) (id string) {
	edit(s.Files, pairs)
	id = object.Digest(fmt.Append(nil, len(s.commits)))[:20]
	s.StageAs(id + id)
	return id + id
}

// StageAs commits the files as they are, under a given id.
func (s *Scenario) StageAs(id string) {
	s.commits[id], s.committed[id] = maps.Clone(s.Files), s.World.Now
	s.World.Head = s.read(work.Revision{Name: id})
}

// Commit is Stage, and then Settle.
func (s *Scenario) Commit(pairs ...string) (id string) {
	s.t.Helper()
	id = s.Stage(pairs...)
	s.Settle()
	return id
}

// Release is Commit with a tag.
func (s *Scenario) Release(tag string, pairs ...string) {
	s.t.Helper()
	s.World.Tags[s.Stage(pairs...)] = tag
	s.Settle()
}

// Lose removes a commit from the repository, as a force-push does.
func (s *Scenario) Lose(id string) { s.commits[id] = nil }

func (s *Scenario) read(revision work.Revision) *decide.Commit {
	for id, content := range s.commits {
		if content != nil && (id == revision.Name || s.World.Tags[id] == revision.Name) {
			set := source.ReadWith(files.New(content), cmp.Or(s.Dir, "."), source.Options{Keys: sops.Keys{StandIns: true}, Guests: revision.Guests(), Fetch: s.fetchFor(revision)})
			return &decide.Commit{ID: id, Resolved: render.Resolve(set), Author: "developer", Time: s.committed[id]}
		}
	}
	return nil
}

// Request returns the gate of an open request, or fails the test.
func (s *Scenario) Request(prefix string) record.Gate {
	s.t.Helper()
	for _, gate := range s.Open() {
		if strings.HasPrefix(gate.Name, prefix) {
			return gate
		}
	}
	s.t.Fatalf("no request %s is open; there are %v\n%s", prefix, s.Open(), s.Story())
	return record.Gate{}
}

// Open lists the gates whose requests are open.
func (s *Scenario) Open() (gates []record.Gate) {
	for _, p := range s.World.Durable.SortedPlacements() {
		for _, request := range p.Status.Requests {
			if !request.Finished {
				gates = append(gates, request.Gate)
			}
		}
	}
	return gates
}

// Merge commits a gate's approval.
func (s *Scenario) Merge(gate record.Gate) {
	s.t.Helper()
	s.Commit(path.Join(s.Dir, record.ApprovalFile(gate)), string(record.ApprovalManifest(gate)))
}

// Approve merges the open request whose name starts with prefix.
func (s *Scenario) Approve(prefix string) {
	s.t.Helper()
	s.Merge(s.Request(prefix))
}

// Restart is Crash, and then Settle.
func (s *Scenario) Restart() {
	s.t.Helper()
	s.Crash()
	s.Settle()
}

// Crash loses everything that was not pushed, and all secret values.
func (s *Scenario) Crash() {
	s.t.Helper()
	fleet := *s.World.Durable
	fleet.Placements, fleet.Ledger.Memory = maps.Clone(fleet.Placements), nil
	if err := json.Unmarshal(object.Encode(s.World.Durable.Ledger.Memory), &fleet.Ledger.Memory); err != nil {
		s.t.Fatal(err)
	}
	for id, p := range fleet.Placements {
		p = p.Clone()
		p.Compared, fleet.Placements[id] = "", p
		for _, run := range p.Runs {
			run.Recheck, run.AtGate = time.Time{}, ""
		}
		for i, snapshot := range p.Snapshots {
			stored, err := contents.Unmarshal(snapshot.Content.Marshal())
			if err != nil {
				s.t.Fatal(err)
			}
			p.Snapshots[i].Content, p.Snapshots[i].Restored, p.Snapshots[i].Invited = stored, false, nil
			p.Snapshots[i].Retry, p.Snapshots[i].Tried = time.Time{}, ""
		}
	}
	s.Fleet, s.World.Durable, s.events, s.urgent = &fleet, &fleet, nil, false
	s.forgetObservations()
}

// Pass moves the clock on. Fleetwave is woken only when it has asked to be.
func (s *Scenario) Pass(d time.Duration) {
	s.t.Helper()
	end := s.World.Now.Add(d)
	for !s.wake.IsZero() && !s.wake.After(end) {
		s.World.Now = s.wake
		s.Settle()
	}
	s.World.Now = end
}

// Settle decides, pushes and acts until nothing changes.
func (s *Scenario) Settle() {
	s.t.Helper()
	for range 500 {
		if !s.Step() {
			return
		}
	}
	s.t.Fatalf("the fleet does not settle\n%s", s.Story())
}

// Step makes one decision and acts on it. It reports whether anything changed.
func (s *Scenario) Step() (changed bool) {
	s.t.Helper()
	before := s.Fleet
	decision := decide.Next(before, &s.World)
	s.Fleet, s.events, s.urgent, s.wake = decision.Fleet, append(s.events, decision.Events...), s.urgent || decision.Urgent, time.Time{}
	if err := binding.CheckFleet(s.Fleet); err != nil {
		s.t.Fatalf("%v\n%s", err, s.Story())
	}
	for id, outcome := range decision.Outcomes {
		if outcome.Halt != "" && s.OnHalt != nil {
			s.Fleet = before
			s.OnHalt(outcome.Halt)
			return false
		} else if outcome.Halt != "" {
			s.t.Fatalf("halted: %s\n%s", outcome.Halt, s.Story())
		}
		if !outcome.Wake.IsZero() && (s.wake.IsZero() || outcome.Wake.Before(s.wake)) {
			s.wake = outcome.Wake
		}
		changed = s.runErrands(id, outcome) || changed
	}
	changed = s.driveClusters(decision.Outcomes) || changed || s.Fleet != before
	if s.Fleet != s.World.Durable && !s.RefusePushes && (s.urgent || !changed && !s.OnlyUrgent) {
		s.Pushes = append(s.Pushes, Push{s.World.Now, s.Fleet, s.events})
		s.World.Durable, s.events, s.urgent, changed = s.Fleet, nil, false, true
	}
	return changed
}

func (s *Scenario) runErrands(id string, outcome decide.Outcome) (changed bool) {
	w := &s.World
	for _, revision := range outcome.Revisions {
		if w.FetchError == "" {
			w.Revisions[revision], changed = s.read(revision), true
		}
	}
	for _, query := range outcome.Queries {
		w.Measurements[query], changed = work.Measurement{Time: w.Now, Values: s.Samples, Status: s.Reply, Expected: s.Reply == http.StatusOK}, true
	}
	for _, edit := range outcome.Edits {
		w.Authors[edit], changed = work.Author{Commit: edit.Commit, Name: "on-call", Subject: "Edit " + edit.File}, true
	}
	for _, name := range outcome.Probe {
		old, known := w.Properties[name]
		w.Properties[name], changed = s.Nodes[name], changed || !known || !maps.Equal(old, s.Nodes[name])
	}
	if p := w.Durable.Placements[id]; p != nil {
		for _, request := range p.Status.Requests {
			answer := work.Answer{Branch: record.ApprovalBranch(request.Gate), ClosedBy: s.Closed[request.Name], Gone: request.Finished}
			answer.Approval.By = "release-manager"
			old := w.Answers[request.Gate]
			w.Answers[request.Gate], changed = answer, changed || old.Branch == "" || old.Gone != answer.Gone || old.ClosedBy != answer.ClosedBy
		}
	}
	return changed
}

// Story is every event so far, for a failing test to print.
func (s *Scenario) Story() string {
	var story strings.Builder
	for _, push := range append(slices.Clone(s.Pushes), Push{Time: s.World.Now, Events: s.events}) {
		for _, event := range push.Events {
			fmt.Fprintf(&story, "%8s %s\n", push.Time.Sub(Start), event)
		}
	}
	for _, p := range s.Fleet.SortedPlacements() {
		fmt.Fprintf(&story, "%s is %s: %s\n", p.ID, p.Status.Phase, p.Status.Message)
	}
	return story.String()
}
