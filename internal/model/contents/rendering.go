package contents

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/hook"
	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Rendering is what one cluster gets. Clusters with equal results share one. It is immutable.
type Rendering struct {
	// Objects are sorted by key.
	Objects []*object.Object
	// Charts have a life cycle on the cluster. Their objects are among Objects, and their hooks are not.
	Charts []*Chart
	// Changes lists what overrides did, in order.
	Changes []Change
	// Digest covers the objects without their hidden values.
	Digest string
	// Failure, if set, is why there are no objects. It never means that there should be none.
	Failure *api.Problem
	// Unrendered is set if the failure is that a chart has not been rendered with the cluster's values.
	Unrendered bool

	// formerRecipes are by variant, for the generated values of charts in a snapshot of format 1.
	formerRecipes map[string]*chart.Recipe
}

// Find returns the object with a key, or nil. A nil rendering has no objects.
func (r *Rendering) Find(key object.Key) *object.Object {
	if r == nil {
		return nil
	}
	return object.Find(r.Objects, key)
}

// Outlives reports whether an object with some annotations stays, because all that it belongs to has left what is wanted.
func Outlives(o *object.Object, annotations map[string]string, wanted *Rendering) bool {
	if annotations[object.UninstallAnnotation] != "disabled" {
		return false
	}
	return wanted == nil || !slices.ContainsFunc(wanted.Objects, func(other *object.Object) bool { return api.GroupOf(other) == api.GroupOf(o) })
}

// Same reports whether two renderings are known to be equal, secret values included.
func (r *Rendering) Same(other *Rendering) bool {
	if r == other || r.Failure != nil || other.Failure != nil {
		return (r.Failure == nil) == (other.Failure == nil)
	}
	return r.Digest == other.Digest && slices.EqualFunc(r.Objects, other.Objects, (*object.Object).SameSecrets) &&
		slices.EqualFunc(r.Charts, other.Charts, (*Chart).SameSecrets)
}

// For renders the content for a cluster with the given labels.
func (c *Content) For(cluster string, clusterLabels map[string]string) *Rendering {
	if len(c.labelKeys) == 0 && c.byLabels[""] != nil {
		return c.byLabels[""]
	}
	read := map[string]string{}
	var signature []byte
	for _, key := range c.labelKeys {
		value, ok := clusterLabels[key]
		if key == api.MemberNameLabel {
			value, ok = cluster, true
		}
		if ok {
			read[key], signature = value, fmt.Appendf(signature, "%s=%s,", key, value)
		}
	}
	if r := c.byLabels[string(signature)]; r != nil {
		return r
	}
	r := c.render(read)
	if r.Failure == nil {
		// This hash covers secret values, so it stays in memory.
		result := sha256.New()
		result.Write(append(object.Encode(r.Changes), r.Digest...))
		for _, o := range r.Objects {
			if len(o.Hidden) > 0 {
				result.Write(object.RevealedJSON(o))
			}
		}
		for _, part := range r.Charts {
			// Overrides may reach objects that only a cluster's own rendering has.
			if result.Write([]byte(part.Private)); part.PerCluster && len(c.overrides) > 0 {
				result.Write(signature)
			}
		}
		if twin := c.byResult[string(result.Sum(nil))]; twin != nil {
			r = twin
		}
		c.byResult[string(result.Sum(nil))] = r
	}
	c.byLabels[string(signature)] = r
	return r
}

func failure(at object.Origin, format string, args ...any) *Rendering {
	return &Rendering{Failure: &api.Problem{Origin: at, Message: fmt.Sprintf(format, args...), Contained: true}}
}

func (c *Content) render(clusterLabels map[string]string) *Rendering {
	r, cluster := &Rendering{formerRecipes: map[string]*chart.Recipe{}}, variablesFor(c.values, clusterLabels)
	// parts has an entry for each variant that the cluster gets, which is nil if that has no life cycle.
	parts := map[string]*Chart{"": nil}
	for _, variants := range c.charts {
		listed := variants.Clusters == nil || slices.Contains(variants.Clusters, clusterLabels[api.MemberNameLabel])
		switch variant := variants.VariantFor(clusterLabels); {
		case !listed && variants.Roster:
			return failure(object.Origin{}, "this version is from before the Import gave the placement to the cluster")
		case !listed:
		case !api.MatchesString(variants.Selector, clusterLabels):
		case !slices.Contains(variants.Rendered, variant):
			why := cmp.Or(variants.Unfilled[variant], "give the cluster every label and value that the chart's values use")
			r = failure(object.Origin{}, "HelmChart %s was not rendered for this cluster; %s", variants.Name, why)
			r.Unrendered = true
			return r
		case variants.Release == nil:
			parts[variant], r.formerRecipes[variant] = nil, variants.Recipes[variant]
		default:
			parts[variant] = &Chart{ChartRelease: *variants.Release, Recipe: variants.Recipes[variant], overrides: c.overrides, variables: cluster}
			r.Charts = append(r.Charts, parts[variant])
		}
	}
	var newest *Rendering
	if c.newest != nil {
		if newest = c.newest.For(clusterLabels[api.MemberNameLabel], clusterLabels); newest.Failure != nil {
			return failure(newest.Failure.Origin, "the newest secret values cannot be kept: %s", newest.Failure.Message)
		}
	}
	var hashes []byte
	var previous *object.Object
	var hooks []*object.Object
	imported := len(c.charts) > 0 && c.charts[0].Clusters != nil
	for _, position := range c.positionsOf(maps.Keys(parts)) {
		written := c.Objects[position]
		part := parts[written.Audience.Variant]
		if !api.MatchesString(written.Audience.Selector, clusterLabels) {
			continue
		}
		o, problem := overridden(written, c.overrides, cluster, func(change Change) { r.Changes = append(r.Changes, change) })
		if problem != nil {
			return &Rendering{Failure: problem}
		}
		if newest != nil && o != nil {
			o = part.keep(o, newest)
		}
		if part != nil {
			part.add(written, o)
		} else if o != nil && hook.IsOwn(o) {
			hooks = append(hooks, o)
		}
		repeated := previous != nil && previous.Key == written.Key
		switch {
		case written.Role == object.Hook, repeated && SameDefinition(previous, written):
			continue
		case repeated && imported:
			if part == nil && parts[previous.Audience.Variant] == nil && interchangeable(previous, written) {
				continue
			}
			return failure(written.Origin, "%s is given by both %s, at %s, and %s; remove it from one", written.Key, api.GroupOf(previous), previous.Origin, api.GroupOf(written))
		case repeated:
			return failure(written.Origin, "%s", DuplicateMessage(previous))
		case o != nil:
			r.Objects, hashes = append(r.Objects, o), append(hashes, o.Hash...)
		}
		previous = written
	}
	for i, part := range r.Charts {
		if slices.ContainsFunc(r.Charts[:i], part.SameRelease) {
			return failure(object.Origin{}, "two HelmCharts have release %s in namespace %s; give one another releaseName", part.Name, part.Namespace)
		}
		part.seal()
		hashes = append(hashes, part.Digest...)
	}
	if hooks != nil {
		own := releaseOf(r, hooks)
		r.Charts, hashes = append(r.Charts, own), append(hashes, own.Digest...)
	}
	for _, o := range r.Objects {
		if !kruise.Carried(o) {
			continue
		}
		if err := kruise.Check(o, r.Objects); err != nil {
			return failure(o.Origin, "%s: %v", o.Key, err)
		}
	}
	r.Digest = object.Digest(hashes)
	return r
}

// positionsOf finds the objects of some variants, in order. A content may have a variant for each of hundreds of clusters.
func (c *Content) positionsOf(variants iter.Seq[string]) (positions []int32) {
	for variant := range variants {
		positions = append(positions, c.positions[variant]...)
	}
	slices.Sort(positions)
	return positions
}

// overridden runs the overrides that select an object. The result is nil if one leaves it out.
func overridden(o *object.Object, overrides []override, cluster variables, note func(Change)) (*object.Object, *api.Problem) {
	for i := 0; o != nil && i < len(overrides); i++ {
		if override := overrides[i]; override.selects(o) {
			var err error
			if o, err = override.apply(o, cluster, note); err != nil {
				return nil, failure(override.Origin, "%v", err).Failure
			}
		}
	}
	return o, nil
}

// interchangeable reports whether either of two objects of one name will do. The other tools let Applications and releases share those.
func interchangeable(a, b *object.Object) bool {
	return a.GroupKind() == object.NamespaceKind || a.Hash == b.Hash && !a.HoldsSecrets()
}

// SameDefinition reports whether two charts bring one CRD, as two releases of a chart do.
func SameDefinition(a, b *object.Object) bool {
	return a.Role == object.Definition && b.Role == object.Definition && a.Hash == b.Hash
}

// DuplicateMessage tells of a second definition of an object for one cluster.
func DuplicateMessage(first *object.Object) string {
	return fmt.Sprintf("%s is also defined at %s; remove one, or annotate each kustomization or HelmChart with %s (such as env=prod) so that no cluster gets both",
		first.Key, first.Origin, api.ClusterSelectorAnnotation)
}
