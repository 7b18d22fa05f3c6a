package diff

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file finds what a server was sent, and did not store.

// Dropped lists the fields of a manifest that the live object lacks, zero values too. A value that admission has changed is not among them.
func Dropped(wanted, live map[string]any) (found []Difference) {
	dropped(nil, wanted, live, &found)
	return found
}

func dropped(path object.Path, wanted, live any, found *[]Difference) {
	switch w := wanted.(type) {
	case map[string]any:
		l, _ := live.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(w)) {
			if child := path.Child(key); !bookkeeping(child) {
				dropped(child, w[key], l[key], found)
			}
		}
	case []any:
		l, _ := live.([]any)
		byKey := keyed(w)
		for i, item := range w {
			var counterpart any
			if at := match(w, i, l); at >= 0 {
				counterpart = l[at]
			}
			var within []Difference
			dropped(path.Child(strconv.Itoa(i)), item, counterpart, &within)
			// Admission may have put other items before it.
			if len(within) > 0 && (byKey || !slices.ContainsFunc(l, func(other any) bool { return covers(other, item) })) {
				*found = append(*found, within...)
			}
		}
	default:
		if live == nil && wanted != nil {
			*found = append(*found, Difference{path, wanted, nil})
		}
	}
}

func covers(live, wanted any) bool {
	var lacking []Difference
	dropped(object.Path{"", ""}, wanted, live, &lacking)
	return !slices.ContainsFunc(lacking, func(d Difference) bool { return !d.IsZero() })
}

// IsZero reports whether the wanted value is one that servers commonly leave out.
func (d Difference) IsZero() bool { return d.Wanted != nil && reflect.ValueOf(d.Wanted).IsZero() }

// Kept lists the fields that differ between an earlier manifest and the wanted one, and that the live object has as they were.
func Kept(wanted, earlier, live map[string]any) (found []Difference) {
	kept(nil, wanted, earlier, live, &found)
	return found
}

func kept(path object.Path, wanted, earlier, live any, found *[]Difference) {
	if earlier == nil || live == nil || bookkeeping(path) {
		return
	}
	fields, isMap := wanted.(map[string]any)
	switch list, isList := wanted.([]any); {
	case isMap:
		e, _ := earlier.(map[string]any)
		l, _ := live.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			kept(path.Child(key), fields[key], e[key], l[key], found)
		}
	case isList && keyed(list):
		e, _ := earlier.([]any)
		l, _ := live.([]any)
		for i, item := range list {
			if before, now := match(list, i, e), match(list, i, l); before >= 0 && now >= 0 {
				kept(path.Child(strconv.Itoa(now)), item, e[before], l[now], found)
			}
		}
	case wanted == nil || wanted == "" || !reflect.DeepEqual(earlier, live):
	case isList && len(Drift(map[string]any{"": wanted}, map[string]any{"": live}, nil)) > 0, !isList && !sameAmount(wanted, live):
		*found = append(*found, Difference{path, wanted, live})
	}
}

// sameAmount is true for equal values, and for two spellings of a quantity.
func sameAmount(a, b any) bool {
	x, errX := resource.ParseQuantity(fmt.Sprint(a))
	y, errY := resource.ParseQuantity(fmt.Sprint(b))
	return reflect.DeepEqual(a, b) || errX == nil && errY == nil && x.Cmp(y) == 0
}
