package render

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// pool indexes the objects of one commit, envelopes included.
type pool struct {
	set *api.Set
	// byKind holds sorted lists, and masked those of their objects that have an encrypted label.
	byKind, masked map[schema.GroupKind][]*object.Object
	// unscoped holds the kinds of which some object has no namespace, and written those of which one is from no build or team.
	unscoped, written map[schema.GroupKind]bool
	byNamespace       map[string][]*object.Object
	entries           map[*object.Object][]*object.Object
	// built holds what charts and kustomizations made.
	built []*object.Object
	// builds are distinct, and byBuild gives the positions in built of what each made.
	builds    []*object.Build
	byBuild   map[object.Build][]int
	overrides overrideIndex
	// trusted lists the builds that are not from walled sources, if there are any such sources.
	trusted []*object.Build
}

func newPool(set *api.Set) *pool {
	p := &pool{
		set: set, byKind: map[schema.GroupKind][]*object.Object{}, byNamespace: map[string][]*object.Object{},
		entries: map[*object.Object][]*object.Object{}, masked: map[schema.GroupKind][]*object.Object{},
		unscoped: map[schema.GroupKind]bool{}, written: map[schema.GroupKind]bool{}, byBuild: map[object.Build][]int{},
	}
	all := slices.Clone(set.Pool)
	for _, w := range set.Envelopes {
		all, p.entries[w.Envelope] = append(all, w.Envelope), w.Entries
	}
	for _, o := range all {
		p.add(o)
	}
	for kind, objects := range p.byKind {
		// Unlike the pool, envelopes are in the order in which they were read.
		if kind.Group == api.PlacementGroup {
			object.Sort(objects)
		}
	}
	p.overrides = indexOverrides(set.Overrides)
	if len(set.Mounts) > 0 {
		p.findTrusted()
	}
	return p
}

func (p *pool) add(o *object.Object) {
	kind := o.GroupKind()
	p.byKind[kind], p.byNamespace[o.Namespace] = append(p.byKind[kind], o), append(p.byNamespace[o.Namespace], o)
	if o.Namespace == "" {
		p.unscoped[kind] = true
	}
	if len(o.Hidden) > 0 && slices.Contains(slices.Collect(maps.Values(o.Labels)), object.Masked) {
		p.masked[kind] = append(p.masked[kind], o)
	}
	if o.Build == nil {
		p.written[kind] = p.written[kind] || !o.Walled
		return
	}
	if p.byBuild[*o.Build] == nil {
		p.builds = append(p.builds, o.Build)
	}
	p.built, p.byBuild[*o.Build] = append(p.built, o), append(p.byBuild[*o.Build], len(p.built))
}

func (p *pool) findTrusted() {
	seen := map[object.Build]bool{}
	note := func(b *object.Build) {
		if b != nil && !seen[*b] && p.teamOf(b.File) == nil {
			seen[*b], p.trusted = true, append(p.trusted, b)
		}
	}
	for _, b := range p.builds {
		note(b)
	}
	for _, chart := range p.set.Charts {
		note(chart.Build)
	}
	for _, problem := range p.set.Problems {
		if problem.Gap != nil {
			note(problem.Gap.Build)
		}
	}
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
	return !p.unscoped[kind], true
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

// withHiddenLabel returns an object of which a selector cannot tell whether it matches. A wrong guess could delete it.
func (p *pool) withHiddenLabel(s api.ResourceSelector, namespace string) *object.Object {
	if s.LabelSelector == nil {
		return nil
	}
	keys := slices.Collect(maps.Keys(s.LabelSelector.MatchLabels))
	for _, e := range s.LabelSelector.MatchExpressions {
		keys = append(keys, e.Key)
	}
	for _, o := range p.masked[s.GroupKind()] {
		if (!o.Walled || o.Namespace == namespace) && slices.ContainsFunc(keys, func(key string) bool { return o.Labels[key] == object.Masked }) {
			return o
		}
	}
	return nil
}

// choose returns what one selector picks within a namespace, which is "" for the whole cluster.
func (p *pool) choose(s api.ResourceSelector, namespace string) (chosen []*object.Object) {
	ofKind := p.byKind[s.GroupKind()]
	first, _ := slices.BinarySearchFunc(ofKind, object.Key{Group: s.Group, Kind: s.Kind, Namespace: namespace, Name: s.Name}, (*object.Object).Compare)
	for _, o := range ofKind[first:] {
		if o.Namespace != namespace || s.Name != "" && o.Name != s.Name {
			break
		} else if s.Matches(o) {
			chosen = append(chosen, o)
		}
	}
	for _, name := range p.wholeNamespaces(s) {
		chosen = append(chosen, p.byNamespace[name]...)
	}
	return chosen
}

// wholeNamespaces lists the namespaces that a selector takes with all that is in them.
func (p *pool) wholeNamespaces(s api.ResourceSelector) (names []string) {
	if s.GroupKind() != object.NamespaceKind || s.SelectionScope == api.NamespaceOnly || s.SelectionScope == api.NamespaceWithResourceSelectors {
		return nil
	}
	if s.Name != "" {
		return []string{s.Name}
	}
	for _, o := range p.byKind[object.NamespaceKind] {
		if s.Matches(o) {
			names = append(names, o.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// within returns the namespace in which a placement's selectors choose, or "".
func within(placement *api.Placement) string {
	for _, s := range placement.Spec.ResourceSelectors {
		if s.GroupKind() == object.NamespaceKind && s.SelectionScope == api.NamespaceWithResourceSelectors {
			return s.Name
		}
	}
	return placement.Namespace
}

// scopeOf says what a placement takes of a chart.
func (p *pool) scopeOf(placement *api.Placement, chart *object.Build) api.Scope {
	scope := api.Scope{Within: within(placement)}
	for _, s := range placement.Spec.ResourceSelectors {
		scope.Whole = scope.Whole || p.names(placement, s, chart)
		scope.Namespaces = append(scope.Namespaces, p.wholeNamespaces(s)...)
		if !s.SelectsBuilds() && s.GroupKind() != object.NamespaceKind {
			scope.Selectors = append(scope.Selectors, s)
		}
	}
	return scope
}

// names reports whether a selector names a build. A ResourcePlacement sees no HelmChart of another namespace.
// A team cannot get into another's placement by giving its build the name of a trusted one.
func (p *pool) names(placement *api.Placement, s api.ResourceSelector, b *object.Build) bool {
	return s.Names(b) && (placement.Namespace == "" || b.Namespace == "" || b.Namespace == placement.Namespace) && p.sees(placement, b.File) &&
		(p.teamOf(b.File) == p.teamOf(placement.Origin.File) || !p.trustedBuild(s))
}

// trustedBuild reports whether a selector names a build that is not from a walled source, even one that has failed.
func (p *pool) trustedBuild(s api.ResourceSelector) bool {
	return slices.ContainsFunc(p.trusted, s.Names)
}

// sees is false for a team's placement and what is not the team's own.
func (p *pool) sees(placement *api.Placement, file string) bool {
	team := p.teamOf(placement.Origin.File)
	return team == nil || team == p.teamOf(file)
}

// selection is one placement's selecting.
type selection struct {
	*pool
	placement *api.Placement
	problems  []api.Problem
}

func (sel *selection) report(item int, warning bool, format string, args ...any) {
	placement := sel.placement
	sel.problems = append(sel.problems, api.Problem{
		Origin: placement.Origin, Warning: warning, Contained: true, Placements: []string{placement.ID()},
		Message: fmt.Sprintf("%s %s: spec.resourceSelectors[%d]: %s", placement.Kind, placement.Name, item, fmt.Sprintf(format, args...)),
	})
}

// selectFor returns a placement's objects, envelopes still wrapped.
func (p *pool) selectFor(placement *api.Placement) (selected []*object.Object, problems []api.Problem) {
	if placement.Imported != nil {
		return p.set.Translations[placement.ID()].Objects, nil
	}
	sel, selectors := &selection{pool: p, placement: placement}, placement.Spec.ResourceSelectors
	reachedBy := map[*object.Object]int{}
	for i, s := range selectors {
		choose := sel.ofKind
		if s.SelectsBuilds() {
			choose = sel.ofBuild
		}
		for _, o := range choose(i, s) {
			if !p.sees(placement, api.DeclaredIn(o)) {
				continue
			}
			first, twice := reachedBy[o]
			// A build is usually selected beside its namespace, and their overlap is no mistake.
			if twice && !s.SelectsBuilds() && !selectors[first].SelectsBuilds() {
				sel.report(i, false, "%s is also selected by item %d; narrow one of them", o.Key, first)
				break
			}
			if !twice {
				reachedBy[o], selected = i, append(selected, o)
			}
		}
	}
	return selected, sel.problems
}

func (sel *selection) ofKind(item int, s api.ResourceSelector) (chosen []*object.Object) {
	namespaced, known := sel.namespaced(s.GroupKind())
	switch namespace := within(sel.placement); {
	case sel.misspelt(s):
		sel.report(item, false, "there is no kind %s in group %q, version %s; check the spelling", s.Kind, s.Group, s.Version)
		return nil
	case known && !namespaced && sel.placement.Namespace != "":
		sel.report(item, false, "%s has no namespace, and a ResourcePlacement cannot reach outside its own; set metadata.namespace on the objects, or use a ClusterResourcePlacement", s.Kind)
		return nil
	case namespaced && namespace == "" && !sel.guessed(s.GroupKind()):
		sel.report(item, false, "%s is namespaced; select its Namespace, or use a ResourcePlacement", s.Kind)
		return nil
	case namespaced && namespace == "":
		// A chart or a kustomization gives its namespace to every kind whose scope it does not know.
		chosen = slices.DeleteFunc(slices.Clone(sel.byKind[s.GroupKind()]), func(o *object.Object) bool { return !s.Matches(o) || o.Walled })
	case namespaced:
		chosen = sel.choose(s, namespace)
	case known:
		chosen = sel.choose(s, "")
	}
	if o := sel.withHiddenLabel(s, within(sel.placement)); o != nil {
		sel.report(item, false, "it reads a label of %s that SOPS has encrypted; leave labels unencrypted", o.Key)
	}
	if len(chosen) == 0 {
		sel.report(item, true, "matches no object in the repository")
	}
	return chosen
}

// guessed reports whether only builds say that a kind is namespaced, with no CRD to go by.
func (p *pool) guessed(kind schema.GroupKind) bool {
	_, defined := p.set.Namespaced[kind]
	return !defined && !object.BuiltIn(kind.Group) && kind.Group != api.PlacementGroup && !p.written[kind]
}

func (sel *selection) ofBuild(item int, s api.ResourceSelector) (chosen []*object.Object) {
	own := sel.placement.Namespace
	var positions []int
	for _, b := range sel.builds {
		if sel.names(sel.placement, s, b) {
			positions = append(positions, sel.byBuild[*b]...)
		}
	}
	slices.Sort(positions)
	for _, position := range positions {
		o := sel.built[position]
		if own != "" && o.Namespace != own {
			sel.report(item, false, "%s %s makes %s, and a ResourcePlacement cannot reach outside its namespace; use a ClusterResourcePlacement", s.Kind, s.Name, o.Key)
			return nil
		}
		chosen = append(chosen, o)
	}
	if i := slices.IndexFunc(chosen, func(o *object.Object) bool { return o.Walled }); i >= 0 && own == "" && s.Name == chosen[i].Build.Name {
		sel.report(item, true, "any team could give a %s this name; write it as %s", s.Kind, chosen[i].Build.FullName())
	}
	empty := func(c api.ChartVariants) bool { return sel.names(sel.placement, s, c.Build) }
	failed := func(p api.Problem) bool {
		return p.Gap != nil && p.Gap.Build != nil && sel.names(sel.placement, s, p.Gap.Build)
	}
	if len(chosen) == 0 && !slices.ContainsFunc(sel.set.Charts, empty) && !slices.ContainsFunc(sel.set.Problems, failed) {
		var others []string
		for _, b := range sel.builds {
			if b.Kind == s.Kind {
				others = append(others, cmp.Or(b.Name, path.Dir(b.File)))
			}
		}
		sel.report(item, true, "no %s %q makes any object; %s", s.Kind, s.Name, text.Suggest(s.Name, slices.Compact(slices.Sorted(slices.Values(others)))))
	}
	return chosen
}
