package decide

import (
	"maps"
	"reflect"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Unaffected returns the placements that have nothing to do, and for which a new head says nothing new.
// The record must be up to date with the old head. It makes a commit cost what it changes.
func Unaffected(fleet *record.Fleet, old, next *Commit) map[string]bool {
	resting := Unconcerned(fleet, old, next)
	maps.DeleteFunc(resting, func(id string, _ bool) bool { return !atRest(fleet.Placements[id]) })
	return resting
}

// Unconcerned is Unaffected with the placements that are moving. They have to hear of the new head, for its approvals and
// strategies. But those whose Outcome is Independent may do so in a later decision.
func Unconcerned(fleet *record.Fleet, old, next *Commit) map[string]bool {
	if old == nil {
		return nil
	}
	old, next = old.Confined(fleet), next.Confined(fleet)
	if slices.ContainsFunc(old.Problems, isError) || slices.ContainsFunc(next.Problems, isError) ||
		!reflect.DeepEqual(old.Set.Clusters, next.Set.Clusters) || !reflect.DeepEqual(old.Set.Windows, next.Set.Windows) {
		return nil
	}
	asked, unconcerned := askedOf(old.Set), map[string]bool{}
	for id, manifests := range askedOf(next.Set) {
		if reflect.DeepEqual(manifests, asked[id]) {
			delete(asked, id)
		} else {
			asked[id] = manifests
		}
	}
	for id := range fleet.Placements {
		was, is := old.Contents[id], next.Contents[id]
		if asked[id] == nil && was != nil && is != nil && was.Same(is) && old.Accounts[id] == next.Accounts[id] &&
			!slices.ContainsFunc(next.Sources[id], func(f api.Fetched) bool { return f.Stale+f.Notice != "" }) {
			unconcerned[id] = true
		}
	}
	return unconcerned
}

// askedOf lists, for each placement, the manifests that concern it at rest. Strategies and approvals do not.
func askedOf(set *api.Set) map[string]map[string]any {
	asked := map[string]map[string]any{}
	add := func(placement string, meta *api.Meta, manifest any) {
		if asked[placement] == nil {
			asked[placement] = map[string]any{}
		}
		asked[placement][meta.Kind+" "+meta.Name] = manifest
	}
	for id, m := range set.Placements {
		add(id, m.Header(), m)
	}
	for id, m := range set.Policies {
		add(id, m.Header(), m)
	}
	for _, m := range set.Runs {
		add(m.Ref(m.Spec.PlacementName), m.Header(), m)
	}
	for _, m := range set.Rollbacks {
		add(m.Ref(m.Spec.PlacementName), m.Header(), m)
	}
	for _, m := range set.Interventions {
		add(m.PlacementID(), m.Header(), m)
	}
	for _, m := range set.Evictions {
		add(m.Spec.PlacementName, m.Header(), m)
	}
	return asked
}

// atRest is false for a placement with leftovers, since their fate depends on what others select.
func atRest(p *record.Placement) bool {
	return p.Status.Phase == record.Current && p.Status.Message == "" && len(p.Status.Problems)+len(p.Status.Requests) == 0 && len(p.Rules().DependsOn) == 0 && p.Rules().Group == "" &&
		!slices.ContainsFunc(p.Runs, func(r *record.Run) bool { return !r.Settled }) &&
		!slices.ContainsFunc(p.Status.Bindings, func(b *record.Binding) bool { return len(b.Inventory) != 1 || len(b.Grants)+len(b.Batches) > 0 })
}

// independent is false while any object is leaving, since whether that counts against the deletion budget depends on what others select.
func (s *pass) independent() bool {
	return s.current() && !s.sheds && len(s.p.Rules().DependsOn) == 0 && s.p.Rules().Group == ""
}
