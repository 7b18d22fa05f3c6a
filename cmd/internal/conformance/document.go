package conformance

import (
	"maps"
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// document is an object, as JSON is decoded.
type document = map[string]any

// objects are documents by their identity.
type objects map[object.Key]document

var (
	namespaceKind  = schema.GroupKind{Kind: "Namespace"}
	podKind        = schema.GroupKind{Kind: "Pod"}
	jobKind        = schema.GroupKind{Group: "batch", Kind: "Job"}
	definitionKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

func keyOf(doc document) object.Key {
	u := unstructured.Unstructured{Object: doc}
	return object.Key{Group: u.GroupVersionKind().Group, Kind: u.GetKind(), Namespace: u.GetNamespace(), Name: u.GetName()}
}

func isHook(doc document) bool {
	return valueAt(doc, object.Path{"metadata", "annotations", "helm.sh/hook"}) != absent
}

// runsOnce reports whether a hook of this kind is waited for.
func runsOnce(key object.Key) bool { return key.GroupKind() == jobKind || key.GroupKind() == podKind }

// absent stands for a field or an object that is not there, which differs from a null.
var absent any = absence{}

type absence struct{}

func valueAt(doc any, path object.Path) any {
	if value, found := path.Get(doc); found {
		return value
	}
	return absent
}

func sortedKeys[V any](sets ...map[object.Key]V) (keys []object.Key) {
	for _, set := range sets {
		keys = slices.AppendSeq(keys, maps.Keys(set))
	}
	slices.SortFunc(keys, object.Key.Compare)
	return slices.Compact(keys)
}

// eachDifference visits, in a fixed order, the deepest places at which two values differ.
func eachDifference(path object.Path, a, b any, visit func(path object.Path, a, b any)) {
	if reflect.DeepEqual(a, b) {
		return
	}
	steps := stepsInto(a, b)
	if len(steps) == 0 {
		visit(path, a, b)
	}
	for _, step := range steps {
		eachDifference(path.Child(step), valueAt(a, object.Path{step}), valueAt(b, object.Path{step}), visit)
	}
}

// stepsInto returns the keys or indexes that two values have between them, if they can be compared part by part.
func stepsInto(a, b any) (steps []string) {
	mapA, aIsMap := a.(document)
	mapB, bIsMap := b.(document)
	if (aIsMap || a == absent) && (bIsMap || b == absent) {
		steps = slices.AppendSeq(slices.Collect(maps.Keys(mapA)), maps.Keys(mapB))
		slices.Sort(steps)
		return slices.Compact(steps)
	}
	listA, aIsList := a.([]any)
	listB, bIsList := b.([]any)
	if aIsList && bIsList {
		for i := range max(len(listA), len(listB)) {
			steps = append(steps, strconv.Itoa(i))
		}
	}
	return steps
}
