// Package action decides what to write to a cluster, and what to delete from it. It does no I/O, and has no clock.
package action

import (
	"maps"
	"slices"

	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// Scene is what one placement knows on one cluster.
type Scene struct {
	// Installation, Epoch and Placement mark our objects.
	Installation, Epoch, Placement string
	*work.Assignment
	// Wanted is the assignment's, with what each chart gives this cluster.
	Wanted *contents.Rendering
	// Neighbours returns the assignments of the cluster's other placements. It is called only if they matter.
	Neighbours func() map[string]*work.Assignment
	// HasAutoscaler reports whether the cluster holds one for a workload, or may. It too is called only if that matters.
	HasAutoscaler func(Target) bool
	// Rehearse returns what a JSON patch would make of an object, or nil if the server does not say.
	Rehearse func(t Target, patch []byte) *live.Object
	Twins    *Twins
}

// earlier returns the content of the inventory that is older than the wanted one.
func (s *Scene) earlier() (older []*contents.Rendering) {
	for _, index := range slices.Sorted(maps.Keys(s.Inventory)) {
		if s.Inventory[index] == s.Assignment.Wanted {
			return older
		}
		older = append(older, s.Inventory[index])
	}
	return nil
}

// Target is a manifest, and its place on the cluster.
type Target struct {
	*object.Object
	// At is where the cluster stores it.
	At object.Key
	// Temporary objects belong to a batch, and are in no manifest.
	Temporary bool
	// Replicas, if set, is the count to create it with, which it inherits.
	Replicas *int64
	// FormerValues is the object with new generated values, if it has some and its snapshot is of format 1.
	FormerValues map[string]any
}

// Owns is the test for deleting: our label, this placement's name, and our field manager.
func (s *Scene) Owns(l *live.Object) bool {
	return l != nil && l.Installation == s.Installation && l.Placement == s.Placement && !l.Written.IsZero()
}

// Stamped reports whether this placement wrote an object, under any status branch.
func (s *Scene) Stamped(l *live.Object) bool {
	return l != nil && l.Placement == s.Placement && l.Epoch != "" && !l.Written.IsZero()
}

// IsAhead reports whether an object is from a later grant than the assignment's. Repairing it would move the cluster back.
func (s *Scene) IsAhead(l *live.Object) bool {
	return s.Stamped(l) && l.Epoch == s.Epoch && l.Grant > s.Grant
}

// WantedByOthers reports whether another placement has, or is about to have, something. One that only compares may be adopted next.
func (s *Scene) WantedByOthers(holds func(*contents.Rendering) bool) bool {
	for _, other := range s.Neighbours() {
		if holds(other.Wanted) || holds(other.Claimed) || slices.ContainsFunc(other.OnTheWay, holds) {
			return true
		}
	}
	return false
}

// RuleFor returns the user's health rule for an object, or nil.
func (s *Scene) RuleFor(t Target) *api.HealthRule {
	for i, rule := range s.HealthRules {
		if rule.Kind == t.Kind && rule.Group == t.Group {
			return &s.HealthRules[i]
		}
	}
	return nil
}

// Plain reports whether nothing of the live object is needed to update it, or to judge it. ConfigMaps are most of what watches hold.
func (s *Scene) Plain(t Target) bool {
	return t.Group == "" && t.Kind == "ConfigMap" && len(t.Hidden) == 0 &&
		s.Strategy.ComparisonOption != api.FullComparison && s.RuleFor(t) == nil && s.Ignored(t) == nil
}
