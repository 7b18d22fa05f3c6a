package diff

import (
	"reflect"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Fields is one manager's set of fields, as metadata.managedFields spells it. Nil
// owns nothing, and an empty set owns a value whole.
type Fields map[string]Fields

func (f Fields) field(name string) Fields { return f["f:"+name] }

// item returns the fields of a list item. A key that the item leaves to its default, such as a port's protocol, matches if nothing better does.
func (f Fields) item(item any) (best Fields) {
	fields, _ := item.(map[string]any)
	for step, child := range f {
		if value, ok := strings.CutPrefix(step, "v:"); ok && value == string(object.Encode(item)) {
			return child
		}
		key, ok := strings.CutPrefix(step, "k:")
		exact := true
		for name, value := range object.Decode([]byte(key)) {
			own, set := fields[name]
			ok, exact = ok && (!set || reflect.DeepEqual(own, value)), exact && (set || value == "TCP")
		}
		if ok && exact {
			return child
		} else if ok {
			best = child
		}
	}
	return best
}

// Owns reports whether the set has a field of the live object, any part of it, or the whole of a parent.
func (f Fields) Owns(live any, path object.Path) bool {
	_, owned := f.Depth(live, path)
	return owned
}

// Depth is how many steps of a path the set spells out. It is fewer than all where a parent is owned whole.
func (f Fields) Depth(live any, path object.Path) (depth int, owned bool) {
	for _, step := range path {
		if len(f) == 0 {
			break
		}
		child, _ := object.Path{step}.Get(live)
		if _, isList := live.([]any); isList {
			f = f.item(child)
		} else {
			f = f.field(step)
		}
		live, depth = child, depth+1
	}
	return depth, f != nil
}
