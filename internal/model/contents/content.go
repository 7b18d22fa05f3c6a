// Package contents holds a placement's content, what each cluster gets of it, and the form in which it is stored.
package contents

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Content is a placement's objects and overrides: what a snapshot holds. Its
// meaning never changes, but it caches renderings, so For needs a single owner.
type Content struct {
	Objects   []*object.Object
	overrides []override
	charts    []api.ChartVariants
	values    api.ValueSets
	// newest, if set, gives the secret values. See Keeping.
	newest *Content

	// common covers all but the values, and the objects of charts; variants covers those objects.
	common   string
	variants map[string]string
	// positions are those of each variant's objects.
	positions map[string][]int32
	labelKeys []string
	whole     bool

	byLabels map[string]*Rendering
	byResult map[string]*Rendering
}

// New returns the content of some objects, with those of the overrides that select any, and the values that those read.
func New(objects []*object.Object, manifests []*api.Override, charts []api.ChartVariants, values api.ValueSets) *Content {
	var overrides []override
	for _, manifest := range manifests {
		if slices.ContainsFunc(objects, SelectedBy(manifest)) {
			overrides = append(overrides, newOverride(manifest, objects))
		}
	}
	return newContent(objects, header{overrides, charts, valuesReadBy(overrides, values)})
}

// ChartsOf returns the charts that a content takes from. It is no method, since Content is public as render.Content.
func ChartsOf(c *Content) []api.ChartVariants { return c.charts }

func newContent(objects []*object.Object, h header) *Content {
	object.Sort(objects)
	c := &Content{
		Objects: objects, overrides: h.Overrides, charts: h.Charts, values: h.Values, whole: true,
		variants: map[string]string{}, positions: map[string][]int32{}, byLabels: map[string]*Rendering{}, byResult: map[string]*Rendering{},
	}
	keys, parts := map[string]bool{}, map[string][]string{}
	useSelector := func(selector string) {
		if selector == "" {
			return
		} else if parsed, err := labels.Parse(selector); err == nil {
			requirements, _ := parsed.Requirements()
			for _, r := range requirements {
				keys[r.Key()] = true
			}
		}
	}
	for i, o := range objects {
		c.positions[o.Audience.Variant] = append(c.positions[o.Audience.Variant], int32(i))
		parts[o.Audience.Variant] = append(parts[o.Audience.Variant], o.Hash, o.Audience.Selector, o.Envelope+string(o.Role))
		if c.whole = c.whole && o.Whole(); o.Walled {
			parts[o.Audience.Variant] = append(parts[o.Audience.Variant], "walled")
		}
		useSelector(o.Audience.Selector)
	}
	for _, set := range c.values {
		c.whole = c.whole && set.Private != nil
		useSelector(set.Selector)
		for _, key := range set.Labels {
			keys[key] = true
		}
	}
	for _, o := range c.overrides {
		parts[""] = append(parts[""], o.id(), string(object.Encode(o.Selectors)), string(object.Encode(o.Rules)))
		c.whole = c.whole && o.private != nil
		for _, key := range o.labelKeys() {
			keys[key] = true
		}
	}
	for _, variants := range c.charts {
		for _, layer := range variants.Layers {
			useSelector(layer.Selector)
			for _, key := range layer.Labels {
				keys[key] = true
			}
		}
		for _, variant := range variants.Rendered {
			covered := []any{parts[variant], variants.Layers}
			if variants.Release != nil {
				covered = append(covered, variants.Release)
			}
			c.variants[variant] = object.Digest(object.Encode(covered))
			// Which clusters get a variant is content too. It is named after the first of them.
			for _, cluster := range variants.Clusters {
				part, _, _ := strings.Cut(variant, "@")
				c.variants[part+"@"+cluster], keys[api.MemberNameLabel] = c.variants[variant], true
			}
			c.whole = c.whole && (!perCluster(variants) || variants.Recipes[variant] != nil)
		}
	}
	c.common = object.Digest(object.Encode(parts[""]))
	c.labelKeys = slices.Sorted(maps.Keys(keys))
	return c
}

// Digest covers everything but hidden values.
func (c *Content) Digest() string {
	covered := []any{c.common, c.variants}
	if len(c.values) > 0 {
		covered = append(covered, c.values)
	}
	return object.Digest(object.Encode(covered))
}

// Pin returns those of a cluster's labels that rendering reads, or nil if it reads none.
func (c *Content) Pin(clusterLabels map[string]string) map[string]string {
	if !slices.ContainsFunc(c.labelKeys, func(key string) bool { return key != api.MemberNameLabel }) {
		return nil
	}
	pinned := map[string]string{}
	for _, key := range c.labelKeys {
		if value, ok := clusterLabels[key]; ok && key != api.MemberNameLabel {
			pinned[key] = value
		}
	}
	return pinned
}

// SameSource reports whether two contents agree apart from charts, ClusterValues
// and secret values, which count only where some cluster gets them.
func (c *Content) SameSource(other *Content) bool { return c.common == other.common }

// Same reports whether two contents are known to be equal, secret values included.
func (c *Content) Same(other *Content) bool {
	return c.SameSource(other) && maps.Equal(c.variants, other.variants) && samePublicValues(c.values, other.values) &&
		(!c.HoldsSecrets() || c.SameSecrets(other))
}

// Extends reports whether wider, which may be nil, is a content with more variants of its charts.
func Extends(wider, c *Content) bool {
	if wider == nil || !wider.SameSource(c) || len(wider.variants) <= len(c.variants) {
		return false
	}
	for variant, digest := range c.variants {
		if wider.variants[variant] != digest {
			return false
		}
	}
	return true
}

// Resembles reports whether two contents differ at most in which chart variants they hold.
func (c *Content) Resembles(other *Content) bool {
	shared := 0
	for variant, digest := range c.variants {
		if theirs, ok := other.variants[variant]; ok && theirs != digest {
			return false
		} else if ok {
			shared++
		}
	}
	return c.SameSource(other) && (shared > 0 || len(c.variants)+len(other.variants) == 0) &&
		samePublicValues(c.values, other.values) && c.SameSecrets(other)
}

// Place is what tells an object from the others of a content.
type Place struct {
	object.Key
	object.Audience
	// events tells hooks apart, which may share a name with each other and with an object of their chart.
	events string
}

// PlaceOf returns the place of an object.
func PlaceOf(o *object.Object) Place {
	return Place{o.Key, o.Audience, o.Annotations[object.HookAnnotation]}
}

// at returns the last object in a place, or nil.
func (c *Content) at(place Place) (found *object.Object) {
	positions := c.positions[place.Variant]
	i, _ := slices.BinarySearchFunc(positions, place.Key, func(position int32, key object.Key) int { return c.Objects[position].Compare(key) })
	for ; i < len(positions) && c.Objects[positions[i]].Key == place.Key; i++ {
		if o := c.Objects[positions[i]]; PlaceOf(o) == place {
			found = o
		}
	}
	return found
}

// SameSecrets reports whether no secret value that both contents hold is known, or feared, to differ.
func (c *Content) SameSecrets(other *Content) bool {
	for _, o := range c.Objects {
		if !o.HoldsSecrets() {
			continue
		} else if twin := other.at(PlaceOf(o)); twin != nil && !o.SameSecrets(twin) {
			return false
		}
	}
	for _, o := range c.overrides {
		twin, ok := other.override(o.id())
		if ok && o.masked() && (o.private == nil || !reflect.DeepEqual(o.private, twin.private)) {
			return false
		}
	}
	for _, ours := range c.charts {
		twin := other.chart(ours.Name)
		for _, variant := range ours.Rendered {
			if perCluster(ours) && slices.Contains(twin.Rendered, variant) && !sameRecipe(ours.Recipes[variant], twin.Recipes[variant]) {
				return false
			}
		}
	}
	return sameSecretValues(c.values, other.values)
}

func (c *Content) chart(name string) api.ChartVariants {
	if i := slices.IndexFunc(c.charts, func(v api.ChartVariants) bool { return v.Name == name }); i >= 0 {
		return c.charts[i]
	}
	return api.ChartVariants{}
}

func (c *Content) override(id string) (override, bool) {
	if i := slices.IndexFunc(c.overrides, func(o override) bool { return o.id() == id }); i >= 0 {
		return c.overrides[i], true
	}
	return override{}, false
}

// Whole reports whether every hidden value is known.
func (c *Content) Whole() bool { return c.whole }

// Restore returns stored content with its hidden values filled in from a fresh
// reading of the same commit. Nothing else is taken from fresh, so a new version
// of Fleetwave that reads the commit differently changes nothing.
func (c *Content) Restore(fresh *Content) *Content {
	objects := slices.Clone(c.Objects)
	for i, o := range objects {
		if !o.Whole() {
			objects[i] = o.Restore(fresh.at(PlaceOf(o)))
		}
	}
	overrides := slices.Clone(c.overrides)
	for i, o := range overrides {
		if twin, ok := fresh.override(o.id()); ok && slices.Equal(object.Encode(o.Rules), object.Encode(twin.Rules)) {
			overrides[i].private = twin.private
		}
	}
	charts := slices.Clone(c.charts)
	for i, stored := range charts {
		twin := fresh.chart(stored.Name)
		charts[i].Recipes = maps.Clone(twin.Recipes)
		// A recipe that no longer gives what was approved is not used. A chart of format 1 needs one only for its generated values.
		maps.DeleteFunc(charts[i].Recipes, func(variant string, _ *chart.Recipe) bool {
			return stored.Release != nil && c.variants[variant] != fresh.variants[variant]
		})
	}
	return newContent(objects, header{overrides, charts, restoredValues(c.values, fresh.values)})
}

// HoldsSecrets reports whether any value is masked, or a chart's values are needed to render it for a cluster.
func (c *Content) HoldsSecrets() bool {
	return slices.ContainsFunc(c.Objects, (*object.Object).HoldsSecrets) || slices.ContainsFunc(c.overrides, override.masked) ||
		slices.ContainsFunc(c.charts, perCluster) || slices.ContainsFunc(c.values, api.ValueSet.Masked)
}

// Holds reports whether the content has an object, for any cluster.
func (c *Content) Holds(key object.Key) bool { return object.Find(c.Objects, key) != nil }
