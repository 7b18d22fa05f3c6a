package contents

import (
	"errors"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Chart is the part of a rendering that comes from one chart. It is immutable.
type Chart struct {
	api.ChartRelease
	// Objects are sorted by key. They and Hooks have been through the overrides.
	Objects, Hooks []*object.Object
	// Digest covers the objects and hooks without their hidden values. Private covers those
	// values and the recipe, so status must not hold it. It is "" while some are unknown.
	Digest, Private string
	// Recipe is nil unless the chart is rendered for each cluster, and its commit has been read.
	Recipe *chart.Recipe
	// Unplaced lists what the chart makes on this cluster alone, and the placement does not select.
	Unplaced []object.Key

	// selected are the objects and hooks before the overrides.
	selected  []*object.Object
	overrides []override
	variables variables
	// kept are the secret values that a rollback keeps, for the cluster's own rendering to get too.
	kept map[object.Key][]replacement
}

func perCluster(c api.ChartVariants) bool { return c.Release != nil && c.Release.PerCluster }

func sameRecipe(a, b *chart.Recipe) bool { return a != nil && b != nil && a.Digest == b.Digest }

// add takes an object as the chart wrote it, and as the overrides left it, which may be nil.
func (c *Chart) add(written, o *object.Object) {
	switch c.selected = append(c.selected, written); {
	case o == nil:
	case o.Role == object.Hook:
		c.Hooks = append(c.Hooks, o)
	default:
		c.Objects = append(c.Objects, o)
	}
}

func (c *Chart) seal() {
	public, private := []string{c.Name, c.Namespace, c.Renewal}, []any{}
	whole := !c.PerCluster || c.Recipe != nil
	if c.Recipe != nil {
		private = append(private, c.Recipe.Digest)
	}
	for _, o := range slices.Concat(c.Objects, c.Hooks) {
		public, whole = append(public, o.Hash), whole && o.Whole()
		if o.HoldsSecrets() {
			private = append(private, object.RevealedJSON(o))
		}
	}
	if c.Digest = object.Digest(object.Encode(public)); whole {
		c.Private = object.Digest(object.Encode(private))
	}
}

// Key names the chart's release, as if it were an object.
func (c *Chart) Key() object.Key {
	return object.Key{Group: api.Group, Kind: api.ChartKind, Namespace: c.Namespace, Name: c.Name}
}

// NeedsLedger reports whether a cluster has anything to remember of the chart. Otherwise its objects are like plain ones.
func (c *Chart) NeedsLedger() bool {
	return c.PerCluster || len(c.Hooks) > 0 || c.Awaited || len(c.After) > 0
}

// SameRelease reports whether two charts are one release on a cluster.
func (c *Chart) SameRelease(other *Chart) bool { return c.Key() == other.Key() }

// SameSecrets reports whether two charts are known to be carried out alike, given that their public parts are equal.
func (c *Chart) SameSecrets(other *Chart) bool {
	return c.Private != "" && c.Private == other.Private && c.NoWait == other.NoWait
}

// Chart returns the rendering's chart for a release, or nil. A nil rendering has none.
func (r *Rendering) Chart(release object.Key) *Chart {
	for i := 0; r != nil && i < len(r.Charts); i++ {
		if r.Charts[i].Key() == release {
			return r.Charts[i]
		}
	}
	return nil
}

// Hooks returns those of all the rendering's charts.
func (r *Rendering) Hooks() (hooks []*object.Object) {
	for i := 0; r != nil && i < len(r.Charts); i++ {
		hooks = append(hooks, r.Charts[i].Hooks...)
	}
	return hooks
}

// HasHook reports whether some chart has a hook with a key.
func (r *Rendering) HasHook(key object.Key) bool {
	return r != nil && slices.ContainsFunc(r.Charts, func(c *Chart) bool { return object.Find(c.Hooks, key) != nil })
}

// FormerRecipe returns the recipe of an object's chart, if its snapshot was made in status format 1 and its commit has been read.
func (r *Rendering) FormerRecipe(o *object.Object) *chart.Recipe {
	if r == nil {
		return nil
	}
	return r.formerRecipes[o.Audience.Variant]
}

// With returns the rendering with a chart replaced by another of the same release.
func (r *Rendering) With(replacement *Chart) *Rendering {
	old, next := r.Chart(replacement.Key()), *r
	if old == replacement {
		return r
	}
	next.Charts = slices.Clone(r.Charts)
	next.Charts[slices.Index(r.Charts, old)] = replacement
	next.Objects = slices.DeleteFunc(slices.Clone(r.Objects), func(o *object.Object) bool { return object.Find(old.Objects, o.Key) == o })
	// Where another source has an object too, the first counts.
	next.Objects = append(next.Objects, replacement.Objects...)
	slices.SortStableFunc(next.Objects, func(a, b *object.Object) int { return a.Compare(b.Key) })
	next.Objects = slices.CompactFunc(next.Objects, func(a, b *object.Object) bool { return a.Key == b.Key })
	return &next
}

// Localised returns the chart as one cluster gets it, given that cluster's output. If that may hold secrets,
// because the chart generated or looked up values, all of its text that the shared rendering lacks is masked.
func (c *Chart) Localised(output []*object.Object, secret bool) (*Chart, error) {
	local := &Chart{ChartRelease: c.ChartRelease, Recipe: c.Recipe}
	output = slices.Clone(output)
	object.Sort(output)
	shared, selected := byPlace(c.Recipe.Shared), byPlace(c.selected)
	for _, written := range output {
		at := Place{Key: written.Key, events: written.Annotations[object.HookAnnotation]}
		if selected[at] == nil && !c.Scope.Takes(written) {
			if shared[at] == nil {
				local.Unplaced = append(local.Unplaced, written.Key)
			}
			continue
		}
		if shared[at] != written && (secret || c.Recipe.Confidential) {
			written = maskedBeside(written, shared[at])
		}
		o, problem := overridden(written, c.overrides, c.variables, func(Change) {})
		if problem != nil {
			return nil, errors.New(problem.String())
		}
		if o != nil {
			o = replaced(o, c.kept[o.Key])
		}
		local.add(written, o)
	}
	local.seal()
	// This one covers the objects themselves, however they were arrived at.
	local.Private = outputDigest(slices.Concat(local.Objects, local.Hooks))
	local.selected = nil
	return local, nil
}

func byPlace(objects []*object.Object) map[Place]*object.Object {
	index := make(map[Place]*object.Object, len(objects))
	for _, o := range objects {
		index[Place{Key: o.Key, events: o.Annotations[object.HookAnnotation]}] = o
	}
	return index
}

func outputDigest(objects []*object.Object) string {
	var parts []byte
	for _, o := range objects {
		if len(o.Hidden) == 0 {
			parts = append(parts, o.Hash...)
		} else {
			parts = append(parts, object.Digest(object.RevealedJSON(o))...)
		}
	}
	return object.Digest(parts)
}

// maskedBeside hides each text of an object that its shared twin, which may be nil, does not show in the same field.
func maskedBeside(o, twin *object.Object) *object.Object {
	var shown map[string]any
	if twin != nil {
		shown = object.Decode(twin.Public)
	}
	public := o.Reveal()
	object.Walk(public, func(at object.Path, value any) {
		if known, _ := at.Get(shown); known != value && !steers(at) {
			if _, isText := value.(string); isText {
				at.Set(public, object.Masked)
			}
		}
	})
	return object.FromPair(public, o.Reveal()).Like(o)
}

// steers reports whether a field is read to tell what an object is, or how it is treated.
func steers(at object.Path) bool {
	switch pointer := at.String(); pointer {
	case "/apiVersion", "/kind", "/metadata/name", "/metadata/namespace", "/type", "/spec/scaleTargetRef/kind", "/spec/scaleTargetRef/name":
		return true
	default:
		return strings.HasPrefix(pointer, "/metadata/annotations/helm.sh~1") || strings.HasPrefix(pointer, "/metadata/annotations/"+api.Group+"~1")
	}
}
