// Package diff compares a manifest with a live object, with no help from the server.
package diff

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Difference is one field. A value that is absent is nil.
type Difference struct {
	Path           object.Path
	Wanted, Actual any
}

// Drift lists the fields of a manifest that someone else has changed or removed.
//
// Whoever changes a field takes it from its manager, so a field that is still in
// owned holds what we sent, or the server's own rendering of that. Defaults,
// normalised values and admission changes are therefore never drift, and no
// memory of an earlier apply is needed. With no owned fields this is a plain
// comparison of what the manifest sets.
func Drift(wanted, live map[string]any, owned Fields) (found []Difference) {
	drift(nil, wanted, live, owned, &found)
	return found
}

func drift(path object.Path, wanted, live any, owned Fields, found *[]Difference) {
	switch w := wanted.(type) {
	case map[string]any:
		l, _ := live.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(w)) {
			drift(path.Child(key), w[key], l[key], owned.field(key), found)
		}
	case []any:
		l, _ := live.([]any)
		if owned != nil && len(owned) == 0 || len(w) == 0 {
			return
		}
		if owned == nil && !keyed(w) && len(w) != len(l) && path.String() != "/metadata/finalizers" {
			*found = append(*found, Difference{path, wanted, live})
			return
		}
		if (owned == nil || slices.Contains(runInOrder, path[len(path)-1])) && keyed(w) && reordered(w, l) {
			*found = append(*found, Difference{path, keysOf(w), keysOf(l)})
		}
		for i, item := range w {
			itemFields := owned.item(item)
			switch at := match(w, i, l); {
			case at >= 0:
				drift(path.Child(strconv.Itoa(at)), item, l[at], itemFields, found)
			case itemFields == nil:
				*found = append(*found, Difference{path.Child(strconv.Itoa(i)), item, nil})
			}
		}
	default:
		if owned == nil && wanted != nil && !SameValue(path, wanted, live) {
			*found = append(*found, Difference{path, wanted, live})
		}
	}
}

// runInOrder are the lists whose order matters, though no manager owns it.
var runInOrder = []string{"initContainers", "env"}

func reordered(wanted, live []any) bool {
	var places []int
	for i := range wanted {
		if at := match(wanted, i, live); at >= 0 {
			places = append(places, at)
		}
	}
	return !slices.IsSorted(places)
}

// keysOf stands for a list by the order of its items. Their values are beside the point, and may be secret.
func keysOf(list []any) (keys []any) {
	for _, item := range list {
		fields, _ := item.(map[string]any)
		if i := slices.IndexFunc(itemKeys, func(name string) bool { return fields[name] != nil }); i >= 0 {
			keys = append(keys, fields[itemKeys[i]])
		}
	}
	return keys
}

// itemKeys tell the items of a list apart, in the order in which they are tried.
var itemKeys = []string{"mountPath", "containerPort", "port", "name"}

func keyOf(item any) (string, bool) {
	fields, _ := item.(map[string]any)
	for _, name := range itemKeys {
		if value, ok := fields[name]; ok {
			if protocol, _ := fields["protocol"].(string); protocol != "" && protocol != "TCP" {
				value = fmt.Sprint(value, protocol)
			}
			return fmt.Sprint(name, value), true
		}
	}
	return "", false
}

func keyed(list []any) bool {
	seen := map[string]bool{}
	for _, item := range list {
		key, ok := keyOf(item)
		if !ok || seen[key] {
			return false
		}
		seen[key] = true
	}
	return true
}

// match returns the index in live of the counterpart of wanted[i], or -1.
func match(wanted []any, i int, live []any) int {
	if key, _ := keyOf(wanted[i]); keyed(wanted) {
		return slices.IndexFunc(live, func(item any) bool {
			other, _ := keyOf(item)
			return other == key
		})
	}
	if len(live) != len(wanted) {
		if at := slices.IndexFunc(live, func(item any) bool { return reflect.DeepEqual(item, wanted[i]) }); at >= 0 {
			return at
		}
	}
	if i < len(live) {
		return i
	}
	return -1
}

// Counterpart returns the live value for a path in a manifest, following list items by name where they have one.
func Counterpart(wanted, live any, path object.Path) (value any, at object.Path, ok bool) {
	for _, step := range path {
		liveStep := step
		if list, isList := wanted.([]any); isList {
			if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
				liveList, _ := live.([]any)
				liveStep = strconv.Itoa(match(list, i, liveList))
			}
		}
		wanted, _ = object.Path{step}.Get(wanted)
		if live, ok = (object.Path{liveStep}).Get(live); !ok {
			return nil, nil, false
		}
		at = append(at, liveStep)
	}
	return live, at, true
}

var quantityFields = []string{"resources", "hard", "capacity", "limits", "sizeLimit", "overhead"}

// SameValue reports whether a live scalar is a wanted one, as a server writes that.
func SameValue(path object.Path, wanted, live any) bool {
	if live == nil {
		// Servers leave out zero values.
		return wanted == nil || reflect.ValueOf(wanted).IsZero()
	}
	if reflect.DeepEqual(wanted, live) {
		return true
	}
	_, isText := wanted.(string)
	if _, liveText := live.(string); (isText || liveText) && !slices.ContainsFunc(path, func(s string) bool { return slices.Contains(quantityFields, s) }) {
		return false
	}
	return sameAmount(wanted, live)
}

// Extra lists what the live object has and the manifest lacks, less what every server adds.
func Extra(wanted, live map[string]any) []Difference { return Lacking(wanted, live, serverSet) }

// Lacking lists what the live object has and another lacks, less the fields that do not count.
func Lacking(other, live map[string]any, uncounted func(object.Path) bool) (found []Difference) {
	extra(nil, other, live, uncounted, &found)
	return found
}

func extra(path object.Path, wanted, live any, uncounted func(object.Path) bool, found *[]Difference) {
	fields, isMap := live.(map[string]any)
	switch list, isList := live.([]any); {
	case bookkeeping(path) || uncounted(path):
	case isMap && (wanted != nil || len(path) == 2 && path[0] == "metadata"):
		w, _ := wanted.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			extra(path.Child(key), w[key], fields[key], uncounted, found)
		}
	case wanted == nil && live != nil:
		*found = append(*found, Difference{path, nil, live})
	case isList:
		w, _ := wanted.([]any)
		counterparts := make([]any, len(list))
		for i := range w {
			if at := match(w, i, list); at >= 0 {
				counterparts[at] = w[i]
			}
		}
		for i := range list {
			extra(path.Child(strconv.Itoa(i)), counterparts[i], list[i], uncounted, found)
		}
	}
}

// bookkeeping reports whether a field is the server's alone.
func bookkeeping(path object.Path) bool {
	return len(path) == 1 && path[0] == "status" || len(path) == 2 && path[0] == "metadata" && path[1] != "labels" && path[1] != "annotations"
}

func serverSet(path object.Path) bool {
	return len(path) == 3 && path[0] == "metadata" &&
		slices.ContainsFunc([]string{"kubernetes.io/", "k8s.io/", "kubernetes-fleet.io/", "fleetwave.dev/"},
			func(domain string) bool { return strings.Contains(path[2], domain) })
}
