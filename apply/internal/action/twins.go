package action

import (
	"reflect"
	"slices"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"

	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Twins spares comparing a manifest with an object that is just like one on another cluster, which was found to be fine, or simple to update.
// A comparison decodes both, and a CRD can take megabytes. It is safe for concurrent use, and a nil one remembers nothing.
type Twins struct{ passes *lru.Cache }

// NewTwins remembers only a few. Clusters take their turns with a placement together.
func NewTwins() *Twins { return &Twins{lru.New(4000)} }

// question is what a comparison asks.
type question int

const (
	holdsItsManifest question = iota + 1
	heedsEachField
	updatesUnseen
)

// comparison is all that one depends on.
type comparison struct {
	likeness uint64
	// hashes are the manifest's, and those of its earlier versions. They do not cover hidden values.
	hashes       string
	confidential *object.Object
	namespace    string
	option       string
	imported     bool
}

// answer is what Twins remembers of a comparison that has passed.
type answer struct {
	comparison
	question
}

// comparisonOf returns the zero value if the outcome may depend on more.
func (s *Scene) comparisonOf(t Target, l *live.Object) comparison {
	if s.Ignored(t) != nil || t.FormerValues != nil {
		return comparison{}
	}
	c := comparison{likeness: l.Likeness, hashes: t.Hash, namespace: t.At.Namespace, option: s.Strategy.ComparisonOption, imported: s.Imported}
	if len(t.Hidden) > 0 {
		c.confidential = t.Object
	}
	for _, earlier := range s.earlier() {
		if was := earlier.Find(t.Key); was != nil && was.Hash != t.Hash {
			c.hashes += was.Hash
		}
	}
	return c
}

// excusesCount reports whether a comparison has left out the manifest's replicas. Another cluster may have no autoscaler.
func (s *Scene) excusesCount(t Target, v live.View) bool {
	return gjson.GetBytes(t.Public, "spec.replicas").Exists() && s.autoscaled(t, v)
}

// needsNoLook reports whether an update takes nothing from the live object, here or on any cluster that has its twin and no autoscaler in git.
func (s *Scene) needsNoLook(t Target, v live.View) bool {
	inOtherVersion := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.APIVersion != t.GroupVersionKind().GroupVersion().String()
	}
	elsewhere := *s
	elsewhere.HasAutoscaler = func(Target) bool { return true }
	if v.Shared || v.Hash == t.Hash || len(t.Hidden) > 0 || slices.ContainsFunc(v.Meta.ManagedFields, inOtherVersion) || elsewhere.autoscaled(t, v) {
		return false
	}
	seeing, _ := s.Body(t, &v)
	if blind, _ := s.Body(t, &live.View{Object: v.Object}); !reflect.DeepEqual(seeing, blind) {
		return false
	}
	if !MayHaveStaleDefaults(t) {
		return true
	}
	r, err := s.Replace(t, v)
	return err == nil && !r.Needed
}

func (t *Twins) passed(c comparison, asked question) (found bool) {
	if t != nil {
		_, found = t.passes.Get(answer{c, asked})
	}
	return found
}

func (t *Twins) pass(c comparison, asked question) {
	if t != nil && c != (comparison{}) {
		t.passes.Add(answer{c, asked}, nil)
	}
}
