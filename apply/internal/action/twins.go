package action

import (
	"github.com/tidwall/gjson"
	"k8s.io/utils/lru"

	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Twins spares comparing a manifest with an object that is just like one on another cluster, which was found to be fine.
// A comparison decodes both, and a CRD can take megabytes. It is safe for concurrent use, and a nil one remembers nothing.
type Twins struct{ passes *lru.Cache }

// NewTwins remembers only a few. Clusters take their turns with a placement together.
func NewTwins() *Twins { return &Twins{lru.New(4000)} }

// comparison is all that one depends on.
type comparison struct {
	// whole is false if it is only about whether the server heeded each field.
	whole    bool
	likeness uint64
	// hashes are the manifest's, and those of its earlier versions. They do not cover hidden values.
	hashes       string
	confidential *object.Object
	namespace    string
	option       string
	imported     bool
}

// comparisonOf returns the zero value if the outcome may depend on more.
func (s *Scene) comparisonOf(t Target, l *live.Object, whole bool) comparison {
	if s.Ignored(t) != nil || t.FormerValues != nil {
		return comparison{}
	}
	c := comparison{whole: whole, likeness: l.Likeness, hashes: t.Hash, namespace: t.At.Namespace, option: s.Strategy.ComparisonOption, imported: s.Imported}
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

func (t *Twins) passed(c comparison) (found bool) {
	if t != nil {
		_, found = t.passes.Get(c)
	}
	return found
}

func (t *Twins) pass(c comparison) {
	if t != nil && c != (comparison{}) {
		t.passes.Add(c, nil)
	}
}
