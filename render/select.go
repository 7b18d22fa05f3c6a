package render

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/fleetwave/fleetwave/internal/api"
	"github.com/fleetwave/fleetwave/internal/object"
)

// pool indexes the objects of one commit, envelopes included.
type pool struct {
	set         *api.Set
	byKind      map[schema.GroupKind][]*object.Object
	byNamespace map[string][]*object.Object
	entries     map[*object.Object][]*object.Object
}

func newPool(set *api.Set) *pool {
	p := &pool{
		set: set, byKind: map[schema.GroupKind][]*object.Object{}, byNamespace: map[string][]*object.Object{},
		entries: map[*object.Object][]*object.Object{},
	}
	all := slices.Clone(set.Pool)
	for _, w := range set.Envelopes {
		all, p.entries[w.Envelope] = append(all, w.Envelope), w.Entries
	}
	for _, o := range all {
		p.byKind[o.GroupKind()] = append(p.byKind[o.GroupKind()], o)
		p.byNamespace[o.Namespace] = append(p.byNamespace[o.Namespace], o)
	}
	return p
}

// namespaced tells a kind's scope, where that can be known without a cluster.
func (p *pool) namespaced(kind schema.GroupKind) (namespaced, known bool) {
	if object.BuiltIn(kind.Group) {
		return !object.BuiltInClusterScoped(kind), true
	}
	if kind.Group == api.PlacementGroup {
		return kind.Kind == "ResourceEnvelope", true
	}
	if namespaced, known = p.set.Namespaced[kind]; known || len(p.byKind[kind]) == 0 {
		return namespaced, known
	}
	return !slices.ContainsFunc(p.byKind[kind], func(o *object.Object) bool { return o.Namespace == "" }), true
}

// misspelt reports whether a selector names a kind that Kubernetes does not have.
// Taking that for an empty selection would delete everything.
func (p *pool) misspelt(s api.ResourceSelector) bool {
	kind := s.GroupKind()
	if kind.Group == api.PlacementGroup {
		return kind.Kind != "ResourceEnvelope" && kind.Kind != "ClusterResourceEnvelope"
	}
	return object.BuiltIn(kind.Group) && len(p.byKind[kind]) == 0 && kind != object.CRDKind &&
		kind.String() != "APIService.apiregistration.k8s.io" && !scheme.Scheme.Recognizes(kind.WithVersion(s.Version))
}

func matches(s api.ResourceSelector, o *object.Object) bool {
	if s.Name != "" || s.LabelSelector == nil {
		return s.Name == "" || s.Name == o.Name
	}
	labels := o.Labels
	if o.GroupKind() == object.NamespaceKind {
		labels = map[string]string{"kubernetes.io/metadata.name": o.Name}
		maps.Copy(labels, o.Labels)
	}
	return api.Matches(s.LabelSelector, labels)
}

// withHiddenLabel returns an object of which a selector cannot tell whether it matches. A wrong guess could delete it.
func (p *pool) withHiddenLabel(s api.ResourceSelector) *object.Object {
	if s.LabelSelector == nil {
		return nil
	}
	keys := slices.Collect(maps.Keys(s.LabelSelector.MatchLabels))
	for _, e := range s.LabelSelector.MatchExpressions {
		keys = append(keys, e.Key)
	}
	for _, o := range p.byKind[s.GroupKind()] {
		if slices.ContainsFunc(keys, func(key string) bool { return o.Labels[key] == object.Masked }) {
			return o
		}
	}
	return nil
}

// choose returns what one selector picks within a namespace, which is "" for the whole cluster.
func (p *pool) choose(s api.ResourceSelector, namespace string) (chosen []*object.Object) {
	for _, o := range p.byKind[s.GroupKind()] {
		if o.Namespace == namespace && matches(s, o) {
			chosen = append(chosen, o)
		}
	}
	if s.GroupKind() != object.NamespaceKind || s.SelectionScope == api.NamespaceOnly || s.SelectionScope == api.NamespaceWithResourceSelectors {
		return chosen
	}
	names := map[string]bool{}
	for _, o := range chosen {
		names[o.Name] = true
	}
	if s.Name != "" {
		names[s.Name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		chosen = append(chosen, p.byNamespace[name]...)
	}
	return chosen
}

// selectFor returns a placement's objects, envelopes still wrapped.
func (p *pool) selectFor(placement *api.Placement) (selected []*object.Object, problems []api.Problem) {
	within := placement.Namespace
	for _, s := range placement.Spec.ResourceSelectors {
		if s.GroupKind() == object.NamespaceKind && s.SelectionScope == api.NamespaceWithResourceSelectors {
			within = s.Name
		}
	}
	reachedBy := map[*object.Object]int{}
	for i, s := range placement.Spec.ResourceSelectors {
		report := func(warning bool, format string, args ...any) {
			problems = append(problems, api.Problem{
				Origin: placement.Origin, Warning: warning, Contained: true, Placements: []string{placement.ID()},
				Message: fmt.Sprintf("%s %s: spec.resourceSelectors[%d]: %s", placement.Kind, placement.Name, i, fmt.Sprintf(format, args...)),
			})
		}
		namespaced, known := p.namespaced(s.GroupKind())
		var chosen []*object.Object
		switch {
		case p.misspelt(s):
			report(false, "there is no kind %s in group %q, version %s; check the spelling", s.Kind, s.Group, s.Version)
			continue
		case known && !namespaced && placement.Namespace != "":
			report(false, "%s has no namespace, and a ResourcePlacement cannot reach outside its own; set metadata.namespace on the objects, or use a ClusterResourcePlacement", s.Kind)
			continue
		case namespaced && within == "":
			report(false, "%s is namespaced; select its Namespace, or use a ResourcePlacement", s.Kind)
			continue
		case namespaced:
			chosen = p.choose(s, within)
		case known:
			chosen = p.choose(s, "")
		}
		if o := p.withHiddenLabel(s); o != nil {
			report(false, "it reads a label of %s that SOPS has encrypted; leave labels unencrypted", o.Key)
		}
		if len(chosen) == 0 {
			report(true, "matches no object in the repository")
		}
		for _, o := range chosen {
			if first, twice := reachedBy[o]; twice {
				report(false, "%s is also selected by item %d; narrow one of them", o.Key, first)
				break
			}
			reachedBy[o], selected = i, append(selected, o)
		}
	}
	return selected, problems
}
