// Package render turns manifests into the content of each placement, and that
// content into the objects of each cluster.
package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/hook"
	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// Resolved is a commit with each placement's content worked out.
type Resolved struct {
	Set *api.Set
	// Contents holds the valid placements. It is empty if the commit is invalid as a whole.
	Contents map[string]*contents.Content
	// Sources and Accounts are by placement too: what its content has from outside the repository, and the service account that a source gives it.
	Sources  map[string][]api.Fetched
	Accounts map[string]api.ServiceAccount
	// Problems has those of the set and those of selection, by file and line.
	Problems []api.Problem

	pool *pool
}

// Resolve selects each placement's objects and overrides.
func Resolve(set *api.Set) *Resolved {
	r := &Resolved{Set: set, Contents: map[string]*contents.Content{}, Problems: slices.Clone(set.Problems), pool: newPool(set)}
	r.Sources, r.Accounts = map[string][]api.Fetched{}, map[string]api.ServiceAccount{}
	if len(api.Errors(r.Problems, "")) == 0 {
		r.selectAll()
	}
	r.Problems = SortProblems(r.Problems)
	return r
}

// SortProblems orders problems by file and line, and drops repeats.
func SortProblems(problems []api.Problem) []api.Problem {
	slices.SortStableFunc(problems, func(a, b api.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(problems, func(a, b api.Problem) bool {
		return a.Origin == b.Origin && a.Message == b.Message && slices.Equal(a.Placements, b.Placements)
	})
}

// Holds reports whether the commit defines an object, whether or not a placement selects it.
func (r *Resolved) Holds(key object.Key) bool {
	for _, translation := range r.Set.Translations {
		if object.Find(translation.Objects, key) != nil {
			return true
		}
	}
	return object.Find(r.Set.Pool, key) != nil || slices.ContainsFunc(r.Set.Envelopes, func(w api.Wrapped) bool {
		return slices.ContainsFunc(w.Entries, func(o *object.Object) bool { return o.Key == key })
	})
}

func (r *Resolved) selectAll() {
	selections, selectedBy := map[string][]*object.Object{}, map[object.Key][]string{}
	for _, id := range slices.Sorted(maps.Keys(r.Set.Placements)) {
		selected, problems := r.pool.selectFor(r.Set.Placements[id])
		r.Problems = append(r.Problems, problems...)
		for _, o := range selected {
			entries, wrapped := r.pool.entries[o]
			if wrapped {
				selectedBy[o.Key] = append(selectedBy[o.Key], id)
			} else {
				entries = []*object.Object{o}
			}
			for _, entry := range entries {
				selections[id], selectedBy[entry.Key] = append(selections[id], entry), append(selectedBy[entry.Key], id)
			}
		}
	}
	if r.findDuplicates(); len(r.Set.Mounts) > 0 {
		r.guardTeams(selectedBy, selections)
		r.guardStages(selections)
		for id := range r.Set.Placements {
			r.findAccount(id, selections[id])
		}
	}
	for i, p := range r.Problems {
		if p.Object != (object.Key{}) {
			r.Problems[i].Placements = slices.Compact(slices.Clone(selectedBy[p.Object]))
			if p.Object.GroupKind() == object.NamespaceKind && len(selectedBy[p.Object]) == 0 {
				r.Problems[i].Placements = r.placementsIn(p.Object.Name, selectedBy)
			}
		}
	}
	failed := slices.DeleteFunc(slices.Clone(r.Problems), func(p api.Problem) bool { return p.Warning })
	for id := range r.Set.Placements {
		if len(api.Errors(failed, id)) == 0 {
			r.admit(id, r.contentOf(id, selections[id]))
		}
	}
	if len(failed) == 0 {
		r.warnUnselected(selectedBy)
		r.warnUnknownScopes()
	}
}

// admit gives a placement its content, unless that could not be stored.
func (r *Resolved) admit(id string, content *contents.Content) {
	if problem := content.Storable(); problem != nil {
		problem.Placements = []string{id}
		r.Problems = append(r.Problems, *problem)
		return
	}
	r.Contents[id] = content
	r.Sources[id] = r.sourcesOf(id)
}

func (r *Resolved) placementsIn(namespace string, selectedBy map[object.Key][]string) (ids []string) {
	for _, o := range r.pool.byNamespace[namespace] {
		ids = append(ids, selectedBy[o.Key]...)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

func (r *Resolved) contentOf(id string, objects []*object.Object) *contents.Content {
	overrides := r.pool.overridesFor(id, objects)
	if translation := r.Set.Translations[id]; translation != nil {
		return contents.New(objects, overrides, translation.Charts, r.Set.Values)
	}
	variants := map[string]bool{}
	for _, o := range objects {
		variants[o.Audience.Variant] = true
	}
	var charts []api.ChartVariants
	for _, chart := range r.Set.Charts {
		scope := r.pool.scopeOf(r.Set.Placements[id], chart.Build)
		// On some cluster a chart may make objects, though its shared rendering has none.
		mayTake := chart.Release.PerCluster && r.pool.sees(r.Set.Placements[id], chart.Build.File) && (scope.Whole || slices.Contains(scope.Namespaces, chart.Release.Namespace))
		if !mayTake && !slices.ContainsFunc(chart.Rendered, func(v string) bool { return variants[v] }) {
			continue
		}
		if chart.Release.PerCluster {
			chart.Release = new(*chart.Release)
			chart.Release.Scope = scope
		}
		charts = append(charts, chart)
	}
	return contents.New(objects, overrides, charts, r.Set.Values)
}

// findDuplicates reports two definitions of one object that some cluster would both get.
func (r *Resolved) findDuplicates() {
	all := slices.DeleteFunc(r.Set.Selectable(), func(o *object.Object) bool { return o.Role == object.Hook && !hook.IsOwn(o) })
	object.Sort(all)
	reach := r.reach()
	for start, end := 0, 1; start < len(all); start, end = end, end+1 {
		for end < len(all) && all[end].Key == all[start].Key {
			end++
		}
		if end-start == 1 {
			continue
		}
		holders := map[string]*object.Object{}
		for i, o := range all[start:end] {
			var twin *object.Object
			if i > 0 && all[start+i-1].Audience == o.Audience {
				twin = all[start+i-1]
			}
			for _, cluster := range reach(o.Audience) {
				twin, holders[cluster] = cmp.Or(twin, holders[cluster]), o
			}
			if twin != nil && !contents.SameDefinition(twin, o) {
				r.Problems = append(r.Problems, api.Problem{Origin: o.Origin, Message: contents.DuplicateMessage(twin), Contained: true, Object: o.Key})
			}
		}
	}
}

// reach returns a function that lists the clusters of an audience.
func (r *Resolved) reach() func(object.Audience) []string {
	byVariant, bySelector := map[string][]string{}, map[string][]string{}
	names := slices.Sorted(maps.Keys(r.Set.Clusters))
	for _, chart := range r.Set.Charts {
		for _, name := range names {
			if labels := r.Set.Clusters[name].Labels; api.MatchesString(chart.Selector, labels) {
				variant := chart.VariantFor(labels)
				byVariant[variant] = append(byVariant[variant], name)
			}
		}
	}
	return func(a object.Audience) []string {
		if a.Variant != "" {
			return byVariant[a.Variant]
		}
		if _, known := bySelector[a.Selector]; !known {
			bySelector[a.Selector] = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
				return !api.MatchesString(a.Selector, r.Set.Clusters[name].Labels)
			})
		}
		return bySelector[a.Selector]
	}
}

func (r *Resolved) warnUnselected(selectedBy map[object.Key][]string) {
	byFile := map[string][]*object.Object{}
	for _, o := range r.Set.Pool {
		if len(selectedBy[o.Key]) == 0 {
			byFile[o.Origin.File] = append(byFile[o.Origin.File], o)
		}
	}
	for _, objects := range byFile {
		message := "no placement selects " + objects[0].Key.String()
		if more := len(objects) - 1; more > 0 {
			message += fmt.Sprintf(" or %d more in this file", more)
		}
		if b := objects[0].Build; b != nil && b.Kind == api.ChartKind {
			message += fmt.Sprintf("; to take the whole chart, select {group: %s, version: v1alpha1, kind: %s, name: %s}", api.Group, b.Kind, b.Name)
		} else {
			message += r.hintFor(objects[0])
		}
		r.Problems = append(r.Problems, api.Problem{Origin: objects[0].Origin, Message: message, Warning: true})
	}
}

// hintFor suggests a namespace that is placed, for an object whose own is spelt nearly so.
func (r *Resolved) hintFor(unselected *object.Object) string {
	var placed []string
	for _, p := range r.Set.Placements {
		placed = append(placed, within(p))
		for _, s := range p.Spec.ResourceSelectors {
			placed = append(placed, r.pool.wholeNamespaces(s)...)
		}
	}
	own := unselected.Namespace
	if unselected.GroupKind() == object.NamespaceKind {
		own = unselected.Name
	}
	if near := text.Slip(own, slices.Sorted(slices.Values(placed)), 2); near != "" && own != "" && near != own {
		return fmt.Sprintf("; did you mean namespace %q?", near)
	}
	return ""
}

// warnUnknownScopes names each kind that has no CRD in the repository, where its scope decides what becomes of an object.
func (r *Resolved) warnUnknownScopes() {
	for kind, objects := range r.pool.byKind {
		if _, defined := r.Set.Namespaced[kind]; defined || object.BuiltIn(kind.Group) || kind.Group == api.PlacementGroup || kind.Group == kruise.Group {
			continue
		}
		if i := slices.IndexFunc(objects, func(o *object.Object) bool { return o.Namespace == "" || o.Build != nil }); i >= 0 {
			r.Problems = append(r.Problems, api.Problem{Origin: objects[i].Origin, Warning: true, Message: fmt.Sprintf(
				"the scope of %s is not known, as its CRD is not in the repository; each cluster says whether it has a namespace", kind)})
		}
	}
}
