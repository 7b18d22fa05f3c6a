package render

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/fleetwave/fleetwave/internal/api"
	"github.com/fleetwave/fleetwave/internal/kruise"
	"github.com/fleetwave/fleetwave/internal/object"
)

// Rendering is what one cluster gets. Clusters with equal results share one. It is immutable.
type Rendering struct {
	// Objects are sorted by key.
	Objects []*object.Object
	// Changes lists what overrides did, in order.
	Changes []Change
	// Digest covers the objects without their hidden values.
	Digest string
	// Failure, if set, is why there are no objects. It never means that there should be none.
	Failure *api.Problem
}

// Find returns the object with a key, or nil. A nil rendering has no objects.
func (r *Rendering) Find(key object.Key) *object.Object {
	if r == nil {
		return nil
	}
	return find(r.Objects, key)
}

func find(sorted []*object.Object, key object.Key) *object.Object {
	if i, ok := slices.BinarySearchFunc(sorted, key, (*object.Object).Compare); ok {
		return sorted[i]
	}
	return nil
}

// Same reports whether two renderings are known to be equal, secret values included.
func (r *Rendering) Same(other *Rendering) bool {
	if r == other || r.Failure != nil || other.Failure != nil {
		return (r.Failure == nil) == (other.Failure == nil)
	}
	return r.Digest == other.Digest && slices.EqualFunc(r.Objects, other.Objects, (*object.Object).SameSecrets)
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
				result.Write(object.Encode(o.Reveal()))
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
	variants := map[string]bool{"": true}
	for _, chart := range c.charts {
		if variant := chart.VariantFor(clusterLabels); slices.Contains(chart.Rendered, variant) {
			variants[variant] = true
		} else if api.MatchesString(chart.Selector, clusterLabels) {
			return failure(object.Origin{}, "HelmChart %s was not rendered for this cluster; give the cluster every label that the chart's values use", chart.Name)
		}
	}
	r := &Rendering{}
	var hashes []byte
	var previous *object.Object
	for _, o := range c.Objects {
		if !variants[o.Audience.Variant] || !api.MatchesString(o.Audience.Selector, clusterLabels) {
			continue
		}
		if previous != nil && previous.Key == o.Key {
			return failure(o.Origin, "%s", duplicateMessage(previous))
		}
		previous = o
		for i := 0; o != nil && i < len(c.overrides); i++ {
			if override := c.overrides[i]; override.selects(o) {
				var err error
				if o, err = override.apply(o, clusterLabels, func(change Change) { r.Changes = append(r.Changes, change) }); err != nil {
					return failure(override.Origin, "%v", err)
				}
			}
		}
		if o != nil {
			r.Objects, hashes = append(r.Objects, o), append(hashes, o.Hash...)
		}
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

func duplicateMessage(first *object.Object) string {
	return fmt.Sprintf("%s is also defined at %s; remove one, or annotate each kustomization or HelmChart with %s (such as env=prod) so that no cluster gets both",
		first.Key, first.Origin, api.ClusterSelectorAnnotation)
}
