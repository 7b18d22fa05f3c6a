// Package decide works out a fleet's next step. It is pure: the record, the
// manifests, observations and the time go in; the next record, what each cluster
// should hold, and when to look again come out.
//
// Nothing reaches a cluster, or leaves one, without a grant. A grant is created
// in one decision and used in a later one, after the caller has pushed the
// record and passed it back as World.Durable.
package decide

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/window"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/render"
	"github.com/fleetwave/fleetwave/render/schedule"
)

// Commit is a commit of the source, resolved.
type Commit struct {
	ID string
	*render.Resolved
	// Verified is set if an allowed signer signed it. Refusal is set if one had to, and none did.
	Verified bool
	Refusal  string
	Author   string
	// Time is when it was committed, if that is known.
	Time time.Time

	confined *confined
	// reading is the key, once it has been asked for.
	reading string
}

// World is everything that a decision rests on, besides the record.
type World struct {
	Now time.Time
	// Durable is the record as it was last pushed.
	Durable *record.Fleet

	// Head is the last head that was read, or nil. FetchError is set if it may be out of date.
	Head       *Commit
	FetchError string
	// Stopped is why the operator has stopped all rollouts, or "". After a change, the caller must ask for all placements.
	Stopped string
	// Resting holds placements that a decision for all may pass over. See Unaffected.
	Resting map[string]bool
	// Tags gives the tag of each commit that has one.
	Tags map[string]string
	// Revisions answers Outcome.Revisions. A nil commit does not exist.
	Revisions map[work.Revision]*Commit

	// Reports are by placement, then cluster.
	Reports map[string]map[string]work.Heard
	// Properties are those read from nodes. A cluster that could not be read has an empty entry.
	Properties   map[string]api.Properties
	Measurements map[work.Query]work.Measurement
	Answers      map[record.Gate]work.Answer
	Authors      map[work.Edit]work.Author
}

// Decision is the next record, and what follows from it.
type Decision struct {
	Fleet *record.Fleet
	// Urgent is set if something waits for the record to be pushed.
	Urgent bool
	// Again is set if something has changed for all placements, so that the caller must ask for all.
	Again  bool
	Events []record.Event
	// Outcomes has an entry for each placement that was looked at.
	Outcomes map[string]Outcome
}

// Outcome is what one placement needs from the outside.
type Outcome struct {
	// Assignments are by cluster.
	Assignments map[string]work.Assignment
	// Wake is when time alone changes something. It is zero if it never does.
	Wake time.Time
	// Busy is set while progress needs nothing but clusters and git to answer.
	Busy bool
	// Pressing is set if that progress is a rollback's, or a waived run's.
	Pressing bool
	// Independent is set if what it asks of its clusters follows from its own manifests alone. See Unconcerned.
	Independent bool

	Revisions []work.Revision
	// Probe lists clusters whose nodes should be read.
	Probe   []string
	Queries []work.Query
	Edits   []work.Edit
	// Halt is set if so many clusters hold content which the record never authorised that it must have been lost or rewound.
	Halt string
}

// decision is the state that the placements of one decision share.
type decision struct {
	Decision
	*World
	// stamp is Now in whole seconds, as it is recorded.
	stamp   time.Time
	windows window.Calendar
	// unreadable is why the head cannot be trusted as a whole, or "".
	unreadable string
	// newHead is set if the record names the head for the first time in this decision.
	newHead bool
	// relabelled is set if the fleet's description changed in this decision.
	relabelled bool
	// failures are the head's errors. outages are those that only tell of a missing remote, and stop some placements.
	failures, outages []api.Problem
	requests          map[string][]request
	interventions     map[string][]*api.Intervention
	owners            map[string]string
	// passes are by placement.
	passes map[string]*pass
	// entering gives the stage that each run of a group has found nothing to keep it from, its clusters' health included.
	entering map[string]string
	// rebuilt holds the clusters whose identity was replaced in this decision.
	rebuilt    map[string]bool
	candidates []schedule.Cluster
	// ownClusters is set once Fleet.Clusters is this decision's to change.
	ownClusters bool
	// elsewhere holds what other shards select, once it has been asked for.
	elsewhere map[object.Key]bool
}

// mostOpen is how many placements keep their own copy of every binding while they wait to act. All of a large fleet's would double its memory.
const mostOpen = 16

// Next decides for the given placements and those that dependsOn or a group ties to them, or for all
// if there are none. After a new head or a change of FetchError, the caller must ask for all.
func Next(fleet *record.Fleet, world *World, only ...string) Decision {
	next := *fleet
	next.Placements = maps.Clone(fleet.Placements)
	d := &decision{
		Decision: Decision{Fleet: &next, Outcomes: map[string]Outcome{}},
		World:    world, stamp: world.Now.UTC().Truncate(time.Second), passes: map[string]*pass{}, entering: map[string]string{},
	}
	d.readHead(len(only) == 0)
	if len(only) == 0 {
		only = d.allPlacements()
	} else {
		only = d.withGroups(slices.Concat(only, concernedBy(fleet, only)))
	}
	// Every placement states what it wants before any acts, so that an object can move between two.
	var passes []*pass
	for _, id := range d.inDependencyOrder(only) {
		if s := d.begin(id); s != nil {
			passes, d.passes[id] = append(passes, s), s
			if s.prepare(); len(passes) > mostOpen && d.groupOf(s.p) == "" {
				s.p.ShareBindings(fleet.Placements[id])
				s.shelved = true
			}
		}
	}
	startGroups(passes)
	for _, s := range passes {
		if s.shelved {
			s.p.OwnBindings()
		}
		s.act()
		s.p.ShareBindings(fleet.Placements[s.p.ID])
	}
	d.noteUnchanged()
	changed := false
	for _, s := range passes {
		id := s.p.ID
		d.Outcomes[id] = s.out
		if s.p.Same(fleet.Placements[id]) && next.Placements[id] != nil {
			next.Placements[id] = fleet.Placements[id]
		}
		changed = changed || next.Placements[id] != fleet.Placements[id]
	}
	if !changed && reflect.DeepEqual(next.Ledger, fleet.Ledger) && maps.Equal(next.Clusters, fleet.Clusters) {
		d.Fleet = fleet
	}
	return d.Decision
}

func (d *decision) allPlacements() []string {
	ids := slices.Collect(maps.Keys(d.Fleet.Placements))
	if d.unreadable == "" {
		ids = slices.AppendSeq(ids, maps.Keys(d.Head.Set.Placements))
		for _, p := range slices.Concat(d.failures, d.outages) {
			ids = append(ids, p.Placements...)
		}
	}
	return slices.DeleteFunc(ids, func(id string) bool { return d.Resting[id] })
}

// inDependencyOrder puts each placement after those that it depends on, so that
// it sees the grants that they get in the same decision.
func (d *decision) inDependencyOrder(ids []string) (ordered []string) {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	visited := map[string]bool{}
	var visit func(string)
	visit = func(id string) {
		if _, asked := slices.BinarySearch(ids, id); visited[id] || !asked {
			return
		}
		visited[id] = true
		if policy := d.policyOf(id); policy != nil {
			for _, dependency := range policy.DependsOn {
				visit(dependency)
			}
		}
		ordered = append(ordered, id)
	}
	for _, id := range ids {
		visit(id)
	}
	return ordered
}

// policyOf returns a placement's policy at the head, with dependsOn resolved to IDs.
func (d *decision) policyOf(id string) *api.RolloutPolicySpec {
	if d.Head == nil {
		return nil
	}
	manifest, account := d.Head.Set.Policies[id], d.Head.Accounts[id]
	if manifest == nil && account.Name == "" {
		return nil
	} else if manifest == nil {
		_, name := api.SplitID(id)
		return &api.RolloutPolicySpec{PlacementName: name, ServiceAccount: account}
	}
	policy := manifest.Spec
	policy.ServiceAccount, policy.Group = cmp.Or(account, policy.ServiceAccount), d.Head.Set.GroupOf(manifest)
	policy.DependsOn = slices.Clone(policy.DependsOn)
	for i, name := range policy.DependsOn {
		policy.DependsOn[i] = d.Head.Set.Dependency(manifest, name)
	}
	return &policy
}
