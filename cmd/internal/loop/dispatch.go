package loop

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// dispatch hands each cluster the assignments that changed, all placements together,
// so that it never sees an object leave one placement before it joins another.
func (l *loop) dispatch(outcomes map[string]decide.Outcome) {
	changes := map[string]map[string]*work.Assignment{}
	change := func(placement, cluster string, assignment *work.Assignment) {
		if changes[cluster] == nil {
			changes[cluster] = map[string]*work.Assignment{}
		}
		if changes[cluster][placement] = assignment; assignment != nil {
			l.assigned[placement][cluster] = assignment
			return
		}
		delete(l.assigned[placement], cluster)
		delete(l.world.Reports[placement], cluster)
	}
	for id, outcome := range outcomes {
		if l.assigned[id] == nil {
			l.assigned[id], l.world.Reports[id] = map[string]*work.Assignment{}, map[string]work.Heard{}
		}
		var last *work.Assignment
		// Declared here, it is allocated once and not for each cluster.
		var assignment work.Assignment
		for cluster := range outcome.Assignments {
			assignment = outcome.Assignments[cluster]
			if old := l.assigned[id][cluster]; old != nil && old.AsksTheSame(&assignment) && (old.Pressing || !assignment.Pressing) {
				continue
			}
			// Most clusters of a placement get the same, and can share it.
			if last == nil || !last.AsksTheSame(&assignment) || !last.HasHintsOf(&assignment) {
				last = new(assignment)
			}
			change(id, cluster, last)
		}
		for cluster := range l.assigned[id] {
			if _, kept := outcome.Assignments[cluster]; !kept {
				change(id, cluster, nil)
			}
		}
		outcome.Assignments = nil
		l.outcomes[id] = outcome
	}
	for id := range l.outcomes {
		if l.fleet.Placements[id] != nil {
			continue
		}
		for cluster := range l.assigned[id] {
			change(id, cluster, nil)
		}
		delete(l.outcomes, id)
		delete(l.assigned, id)
		delete(l.world.Reports, id)
	}
	for cluster, assignments := range changes {
		l.clusters.Assign(cluster, assignments)
	}
}

func (l *loop) takeReport(placement, cluster string, heard work.Heard) {
	if l.assigned[placement][cluster] != nil {
		l.world.Reports[placement][cluster], l.dirty[placement] = heard, true
	}
}

// expectIdentities passes on those that are on record. A cluster that has been replaced gets all its assignments afresh.
func (l *loop) expectIdentities() {
	if maps.Equal(l.expected, l.fleet.Clusters) {
		return
	}
	for name := range l.expected {
		if l.fleet.Clusters[name] == nil {
			l.clusters.Expect(name, "")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.fleet.Clusters)) {
		identity := l.fleet.Clusters[name].Identity
		if identity == cmp.Or(l.expected[name], &record.Cluster{}).Identity || identity == "" || !l.clusters.Expect(name, identity) {
			continue
		}
		for id := range l.assigned {
			delete(l.assigned[id], name)
			delete(l.world.Reports[id], name)
		}
		l.allDirty = true
	}
	l.expected = l.fleet.Clusters
}
