package diff

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file makes sets of fields from others, and from manifests.

// itself is the step by which a set has a map or an item, beside what is in it.
const itself = "."

func (f Fields) hasItself() bool { return f != nil && (len(f) == 0 || f[itself] != nil) }

// Union returns the fields of both sets.
func (f Fields) Union(other Fields) Fields {
	if f == nil {
		return other
	} else if other == nil {
		return f
	}
	both := maps.Clone(f)
	for step, child := range other {
		both[step] = both[step].Union(child)
	}
	if len(both) > 0 && (len(f) == 0 || len(other) == 0) {
		both[itself] = Fields{}
	}
	return both
}

// Release returns the set without the fields that it shares with ours, and that a manifest lacks.
// While another manager shares such a field, an apply leaves it in place.
func (f Fields) Release(ours Fields, wanted any) Fields {
	if f == nil || ours == nil {
		return f
	}
	rest := Fields{}
	for step, child := range f {
		switch value := at(wanted, step); {
		case step == itself || ours[step] == nil:
		case value == nil && !strings.HasPrefix(step, "f:"):
			child = nil
		case value == nil && !slices.Contains(openMaps, step) && child.Shares(ours[step]):
			// Whoever wrote part of it also got its defaults, which cannot stand alone.
			child = nil
		default:
			child = child.Release(ours[step], value)
		}
		if child != nil {
			rest[step] = child
		}
	}
	if empty := len(rest) == 0 || len(rest) == 1 && rest[itself] != nil; empty && wanted == nil || len(rest) == 0 && len(f) > 0 {
		return nil
	}
	return rest
}

// openMaps have keys that are unrelated to each other.
var openMaps = []string{"f:labels", "f:annotations", "f:data", "f:metadata"}

// Shares reports whether two sets have a field in common.
func (f Fields) Shares(other Fields) bool {
	for step, child := range f {
		if step != itself && other[step] != nil && (len(child) == 0 || len(other[step]) == 0 || child.Shares(other[step])) {
			return true
		}
	}
	return f != nil && other != nil && (len(f) == 0 || len(other) == 0)
}

// SetIn returns the part of the set that a manifest sets.
func (f Fields) SetIn(wanted any) Fields {
	if wanted == nil || len(f) == 0 {
		return f.onlyIf(wanted != nil)
	}
	part := Fields{}
	for step, child := range f {
		if child = child.SetIn(at(wanted, step)); step != itself && child != nil {
			part[step] = child
		}
	}
	if _, isItem := f[itself]; isItem && len(part) > 0 {
		part[itself] = Fields{}
	}
	return part.onlyIf(len(part) > 0)
}

// WithoutRepeats returns the set without the lists in which a manifest repeats a key. Who changed what in those is not recorded.
func (f Fields) WithoutRepeats(wanted any) Fields {
	if list, _ := wanted.([]any); len(list) > 0 && !keyed(list) {
		_, hasKey := keyOf(list[0])
		_, hasAddress := object.Path{"ip"}.Get(list[0])
		return f.onlyIf(!hasKey && !hasAddress)
	}
	rest := Fields{}
	for step, child := range f {
		if child = child.WithoutRepeats(at(wanted, step)); child != nil {
			rest[step] = child
		}
	}
	return rest.onlyIf(f != nil && (len(rest) > 0 || len(f) == 0))
}

func (f Fields) onlyIf(holds bool) Fields {
	if holds {
		return f
	}
	return nil
}

// at returns the part of a value that a step names, or nil.
func at(value any, step string) any {
	if name, isField := strings.CutPrefix(step, "f:"); isField {
		part, _ := object.Path{name}.Get(value)
		return part
	}
	list, _ := value.([]any)
	identify := Fields{step: nil}.identifier()
	var key any
	if identify == nil || json.Unmarshal([]byte(step[len("k:"):]), &key) != nil {
		return nil
	}
	if i := slices.IndexFunc(list, func(item any) bool { return identify(item) == identify(key) }); i >= 0 {
		return list[i]
	}
	return nil
}
