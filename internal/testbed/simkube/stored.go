package simkube

import (
	"maps"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// stored is one version of an object. It is immutable.
type stored struct {
	types.NamespacedName
	apiVersion string
	// raw is the object without its bulk, which is one more member of it and is shared among all clusters.
	raw        []byte
	bulk       unique.Handle[string]
	labels     map[string]string
	secretType string
	version    int64
}

// bulkOf names the field of a kind that can be large, and is often the same on every cluster.
func bulkOf(k *kind) string {
	switch {
	case k == configMaps:
		return "data"
	case k == definitions || k.has(custom):
		return "spec"
	}
	return ""
}

func newStored(k *kind, doc map[string]any, version int64) *stored {
	u := unstructured.Unstructured{Object: doc}
	s := &stored{
		NamespacedName: types.NamespacedName{Namespace: u.GetNamespace(), Name: u.GetName()},
		apiVersion:     u.GetAPIVersion(), labels: u.GetLabels(), version: version,
	}
	if k == secrets {
		s.secretType, _ = doc["type"].(string)
	}
	if field := bulkOf(k); field != "" && doc[field] != nil {
		s.bulk = unique.Make(`,"` + field + `":` + string(object.Encode(doc[field])))
		doc = maps.Clone(doc)
		delete(doc, field)
	}
	s.raw = slices.Clone(object.Encode(doc))
	return s
}

// as returns the object in JSON. Versions of a custom kind differ only in their names.
func (s *stored) as(k *kind) []byte {
	raw := s.raw
	if k.has(custom) && s.apiVersion != k.GroupVersion().String() {
		doc := object.Decode(raw)
		doc["apiVersion"] = k.GroupVersion().String()
		raw = object.Encode(doc)
	}
	if s.bulk == (unique.Handle[string]{}) {
		return raw
	}
	bulk := s.bulk.Value()
	whole := append(make([]byte, 0, len(raw)+len(bulk)), raw[:len(raw)-1]...)
	return append(append(whole, bulk...), '}')
}

func (s *stored) decode(k *kind) map[string]any { return object.Decode(s.as(k)) }
