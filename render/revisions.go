package render

import (
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// This file reads commits other than the head. The memory is the head's, so it says less about them.

// Salvage returns what can be read of a placement's content, whatever is wrong with the commit, or nil.
// It may lack objects, so it serves only to restore the secret values of content that is on record.
func (r *Resolved) Salvage(id string, memory *record.Memory) *contents.Content {
	if r.Contents[id] != nil || r.Set.Placements[id] == nil {
		return r.Contents[id]
	}
	twins := map[contents.Place][]*object.Object{}
	for _, o := range r.selection(id) {
		at := contents.PlaceOf(o)
		twins[at] = append(twins[at], o)
	}
	wasBase := func(o *object.Object) bool { return orEmpty(memory).WasBase(api.DeclaredIn(o)) }
	var objects []*object.Object
	for _, candidates := range twins {
		if len(candidates) > 1 {
			candidates = slices.DeleteFunc(candidates, wasBase)
		}
		// No value is better than the wrong one.
		if len(candidates) == 1 {
			objects = append(objects, candidates[0])
		}
	}
	return r.contentOf(id, objects)
}

// Doubtful reports whether the commit's content depends on what the record knows.
func (r *Resolved) Doubtful(memory *record.Memory) bool {
	hasGap := slices.ContainsFunc(r.Set.Problems, func(p api.Problem) bool { return p.Gap != nil })
	return hasGap || len(formerBases(r.Set, orEmpty(memory))) > 0
}

// ConfineFor is Confine for a run that names the commit. Any object that the placement has,
// and the commit lacks, may be in a gap there, or in a base that was still built alone.
func (r *Resolved) ConfineFor(id string, past Past) *Resolved {
	if past.Memory != nil {
		memory := *past.Memory
		memory.Unsure, past.Memory = []string{id}, &memory
	}
	confined, _ := r.Confine(past)
	if confined.Contents[id] == nil || past.Contents[id] == nil {
		return confined
	}
	former, selected := formerBases(r.Set, orEmpty(past.Memory)), r.selection(id)
	i := slices.IndexFunc(selected, func(o *object.Object) bool { return former[api.DeclaredIn(o)] })
	loses := slices.ContainsFunc(past.Contents[id].Objects, func(o *object.Object) bool { return !confined.Contents[id].Holds(o.Key) })
	if i < 0 || !loses {
		return confined
	}
	set := *confined.Set
	set.Problems = append(slices.Clone(set.Problems), api.Problem{
		Origin: object.Origin{File: api.DeclaredIn(selected[i])}, Contained: true, Placements: []string{id},
		Message: "it is a base on the branch, and nothing uses it at this commit, so it is unclear whether to place it; " +
			"name a commit that deletes it, or annotates it " + api.ClusterSelectorAnnotation,
	})
	return Resolve(&set)
}
