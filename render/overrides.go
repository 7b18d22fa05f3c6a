package render

import (
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// overrideIndex gives, for each object that some override names, their positions in the set.
type overrideIndex map[object.Key][]int

func indexOverrides(overrides []*api.Override) overrideIndex {
	index := overrideIndex{}
	for i, manifest := range overrides {
		for _, s := range manifest.Spec.Selectors() {
			key := object.Key{Group: s.Group, Kind: s.Kind, Namespace: manifest.Namespace, Name: s.Name}
			index[key] = append(index[key], i)
		}
	}
	return index
}

// overridesFor returns, in order, those that name one of a placement's objects or its Namespace.
func (p *pool) overridesFor(placement string, objects []*object.Object) (overrides []*api.Override) {
	var positions []int
	for i, o := range objects {
		if i == 0 || objects[i-1].Key != o.Key {
			positions = append(positions, p.overrides[o.Key]...)
		}
		if i == 0 || objects[i-1].Namespace != o.Namespace {
			positions = append(positions, p.overrides[object.Key{Kind: object.NamespaceKind.Kind, Name: o.Namespace}]...)
		}
	}
	slices.Sort(positions)
	for _, position := range slices.Compact(positions) {
		if manifest := p.set.Overrides[position]; manifest.PlacementID() == "" || manifest.PlacementID() == placement {
			overrides = append(overrides, manifest)
		}
	}
	return overrides
}
