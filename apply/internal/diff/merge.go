package diff

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Owners says who manages the parts of a live value.
type Owners struct{ Ours, Theirs Fields }

// Merge returns what an apply of a manifest would leave, before defaults and admission: the manifest,
// and whatever else the live object has, unless that is ours alone. Unlike a server, it takes lists with repeated keys.
func Merge(wanted, live map[string]any, owners Owners) map[string]any {
	return mergeMap(runtime.DeepCopyJSON(wanted), runtime.DeepCopyJSON(live), owners)
}

func merge(wanted, live any, o Owners) any {
	wantedMap, isMap := wanted.(map[string]any)
	wantedList, isList := wanted.([]any)
	switch l := live.(type) {
	case map[string]any:
		// A map that is managed, and not key by key, is replaced whole.
		if atomic := (o.Ours != nil || o.Theirs != nil) && len(o.Ours)+len(o.Theirs) == 0; !atomic && (isMap || wanted == nil) {
			return mergeMap(wantedMap, l, o)
		}
	case []any:
		if isList || wanted == nil {
			return mergeList(wantedList, l, o)
		}
	}
	return wanted
}

func mergeMap(wanted, live map[string]any, o Owners) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, wanted)
	for name, value := range live {
		switch inner := (Owners{o.Ours.field(name), o.Theirs.field(name)}); {
		case wanted[name] != nil:
			merged[name] = merge(wanted[name], value, inner)
		case inner.Ours == nil, inner.Theirs != nil && len(inner.Ours) == 0:
			merged[name] = value
		case inner.Theirs != nil:
			merged[name] = merge(nil, value, inner)
		}
	}
	return merged
}

func mergeList(wanted, live []any, o Owners) []any {
	identify := o.Ours.Union(o.Theirs).identifier()
	if identify == nil {
		return wanted
	}
	places, counts := map[string]int{}, map[string]int{}
	for i, item := range wanted {
		places[identify(item)] = i
		counts[identify(item)]++
	}
	var kept []int
	for i, item := range live {
		switch id, inner := identify(item), (Owners{o.Ours.item(item), o.Theirs.item(item)}); {
		case counts[id] == 1:
			wanted[places[id]] = merge(wanted[places[id]], item, inner)
		case counts[id] == 0 && (inner.Ours == nil || inner.Theirs.hasItself()):
			kept = append(kept, i)
		}
	}
	for _, i := range kept {
		wanted = slices.Insert(wanted, min(i, len(wanted)), live[i])
	}
	return wanted
}

// identifier returns how the items of a list are told apart, or nil if the list is managed whole.
func (f Fields) identifier() func(item any) string {
	for step := range f {
		if strings.HasPrefix(step, "v:") {
			return func(item any) string { return string(object.Encode(item)) }
		}
		if key, ok := strings.CutPrefix(step, "k:"); ok {
			names := slices.Sorted(maps.Keys(object.Decode([]byte(key))))
			return func(item any) string { return identity(item, names) }
		}
	}
	return nil
}

var defaultKeys = map[string]any{"protocol": "TCP"}

func identity(item any, names []string) string {
	fields, _ := item.(map[string]any)
	values := make([]any, len(names))
	for i, name := range names {
		if values[i] = fields[name]; values[i] == nil || values[i] == "" {
			values[i] = defaultKeys[name]
		}
	}
	return string(object.Encode(values))
}
