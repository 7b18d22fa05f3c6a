package render

import (
	"maps"
	"path"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// formerBases lists what was read by itself, though a kustomization used it before.
func formerBases(set *api.Set, memory *record.Memory) map[string]bool {
	former := map[string]bool{}
	for _, file := range memory.Bases {
		if role := set.Roles[file]; role == api.Alone || role == api.LikelyBase {
			former[file] = true
		}
	}
	return former
}

// withoutFormerBases takes out what such a base gave. It was meant for the clusters of its overlays, and alone it would reach all.
func (c *confinement) withoutFormerBases(r *Resolved) *Resolved {
	former := formerBases(r.Set, c.memory)
	if len(former) == 0 {
		return r
	}
	set := *r.Set
	dropped := map[object.Key]bool{}
	drop := func(o *object.Object) bool {
		if former[api.DeclaredIn(o)] {
			dropped[o.Key] = true
		}
		return former[api.DeclaredIn(o)]
	}
	set.Pool = slices.DeleteFunc(slices.Clone(set.Pool), drop)
	set.Envelopes = slices.DeleteFunc(slices.Clone(set.Envelopes), func(w api.Wrapped) bool { return drop(w.Envelope) })
	set.Charts = slices.DeleteFunc(slices.Clone(set.Charts), func(chart api.ChartVariants) bool { return former[chart.Build.File] })
	set.Problems = slices.DeleteFunc(slices.Clone(set.Problems), func(p api.Problem) bool {
		switch {
		case p.Gap != nil:
			return former[p.Gap.File] && !c.hidesMore(p.Gap)
		case p.Object != object.Key{}:
			return former[p.File] || dropped[p.Object] && object.Find(set.Pool, p.Object) == nil
		}
		return former[p.File] && p.Warning
	})
	for _, file := range slices.Sorted(maps.Keys(former)) {
		set.Problems = append(set.Problems, formerBaseProblem(file, set.Steering[file]))
	}
	return Resolve(&set)
}

// hidesMore reports whether the gap of a former base matters, although the base does not.
func (c *confinement) hidesMore(gap *api.Gap) bool {
	for input := range gap.Inputs {
		if len(c.feedsBefore[input]) > 0 {
			return true
		}
	}
	return gap.Steers
}

func formerBaseProblem(file string, steers bool) api.Problem {
	remedy := "delete it or, to have it read by itself, rename it"
	if name := path.Base(file); name == "kustomization.yaml" || name == "kustomization.yml" || name == "Kustomization" {
		remedy = "delete it or, to have it built alone, annotate it " + api.ClusterSelectorAnnotation + `, where "" means all clusters`
	}
	p := api.Problem{Origin: object.Origin{File: file}}
	if steers {
		// To keep them and to drop them are both guesses, and either may delete something.
		p.Message = "it holds fleet kinds, and no kustomization uses it any more; " + remedy
	} else {
		p.Message, p.Warning = "skipped: it was a base, and no kustomization uses it any more; "+remedy, true
	}
	return p
}
