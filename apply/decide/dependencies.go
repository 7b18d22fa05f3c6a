package decide

import (
	"maps"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// unlinkedDependencies is what a new snapshot of the head knows of the placements that it depends on.
func (s *pass) unlinkedDependencies() (dependencies map[string]*int) {
	for _, id := range s.p.Rules().DependsOn {
		if dependencies == nil {
			dependencies = map[string]*int{}
		}
		dependencies[id] = nil
	}
	return dependencies
}

// linkDependencies ties each snapshot to its dependencies' content of the same commit, as soon as that is known.
func (s *pass) linkDependencies() {
	for i := range s.p.Snapshots {
		snapshot := &s.p.Snapshots[i]
		for id, index := range snapshot.Dependencies {
			if dependency := s.Fleet.Placements[id]; index == nil && s.unreadable == "" && followsHead(dependency) {
				snapshot.Dependencies = maps.Clone(snapshot.Dependencies)
				snapshot.Dependencies[id] = dependency.Status.Latest
			}
		}
	}
}

// followsHead reports whether a placement's latest snapshot is its content at the head.
// One that has rested since an earlier head was compared with that, and has not changed.
func followsHead(p *record.Placement) bool {
	return p != nil && p.Compared != "" && p.Status.Latest != nil && !slices.ContainsFunc(p.Status.Problems, isError)
}

// concernedBy returns the placements that may have been waiting for news of some others:
// those that depend on them, and those that they depend on and that are leaving a cluster.
func concernedBy(fleet *record.Fleet, ids []string) (concerned []string) {
	news := make(map[string]bool, len(ids))
	for _, id := range ids {
		news[id] = true
	}
	for id, p := range fleet.Placements {
		if p.Policy == nil {
			continue
		}
		for _, dependency := range p.Policy.DependsOn {
			if news[dependency] {
				concerned = append(concerned, id)
			} else if news[id] && leavesACluster(fleet.Placements[dependency]) {
				concerned = append(concerned, dependency)
			}
		}
	}
	return concerned
}

func leavesACluster(p *record.Placement) bool {
	return p != nil && slices.ContainsFunc(p.Status.Bindings, func(b *record.Binding) bool { return !b.Picked() })
}
