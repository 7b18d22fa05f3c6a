package loop

import (
	"maps"
	"reflect"
	"slices"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/work"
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
			l.assigned[id], l.world.Reports[id] = map[string]*work.Assignment{}, map[string]work.Report{}
		}
		for cluster, assignment := range outcome.Assignments {
			if old := l.assigned[id][cluster]; old == nil || !same(*old, assignment) {
				change(id, cluster, &assignment)
			}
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

// same compares renderings by identity: they are shared, and large.
func same(a, b work.Assignment) bool {
	if a.Wanted != b.Wanted || a.Claimed != b.Claimed || !maps.Equal(a.Inventory, b.Inventory) {
		return false
	}
	if !slices.EqualFunc(a.Batches, b.Batches, func(x, y work.Batch) bool { return x.Stable == y.Stable && x.Update == y.Update }) {
		return false
	}
	// The cluster told us about the Jobs, so telling it back is no news.
	a.Inventory, a.Jobs = b.Inventory, b.Jobs
	return reflect.DeepEqual(a, b)
}

func (l *loop) takeReport(placement, cluster string, report work.Report) {
	if l.assigned[placement][cluster] != nil {
		l.world.Reports[placement][cluster], l.dirty[placement] = report, true
	}
}
