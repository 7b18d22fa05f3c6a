package api

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// ClusterValues gives values to the variables of some clusters.
type ClusterValues struct {
	Meta `json:",inline"`
	Spec struct {
		// ClusterSelector is nil for all clusters.
		ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
		Priority        int                   `json:"priority,omitempty"`
		Values          json.RawMessage       `json:"values"`
	} `json:"spec"`
}

// ValueSet is a ClusterValues, or the part of one that a snapshot needs.
type ValueSet struct {
	Name     string `json:"name"`
	Selector string `json:"clusterSelector,omitempty"`
	// Labels are those that its variables read. Masking hides variables too.
	Labels []string `json:"labels,omitempty"`
	// Values have what is secret masked. Private has them as written, or is nil if they are unknown.
	Values  json.RawMessage `json:"values"`
	Private json.RawMessage `json:"-"`
	Origin  object.Origin   `json:"-"`
}

// Masked reports whether any value is secret.
func (s ValueSet) Masked() bool { return bytes.Contains(s.Values, []byte(object.Masked)) }

// ValueSets are in the order in which they merge: a later one wins.
type ValueSets []ValueSet

func valuePath(name string) object.Path { return strings.Split(name, ".") }

func sortedKeys(fields map[string]any) []string { return slices.Sorted(maps.Keys(fields)) }

// For returns a cluster's variables, with masks for what is secret.
func (sets ValueSets) For(labels map[string]string) Variables {
	v := Variables{Labels: labels}
	for _, set := range sets {
		if MatchesString(set.Selector, labels) {
			v.Values = merged(v.Values, object.Decode(set.Values))
		}
	}
	return v
}

// Revealed returns the sets with those of their secret values that are known.
func (sets ValueSets) Revealed() ValueSets {
	revealed := slices.Clone(sets)
	for i, set := range sets {
		if set.Private != nil {
			revealed[i].Values = set.Private
		}
	}
	return revealed
}

// merged lays one mapping over another, which it changes. Only mappings merge, and a null removes.
func merged(under, over map[string]any) map[string]any {
	if under == nil {
		under = map[string]any{}
	}
	for key, value := range over {
		switch fields, isMap := value.(map[string]any); {
		case value == nil:
			delete(under, key)
		case isMap:
			below, _ := under[key].(map[string]any)
			under[key] = merged(below, fields)
		default:
			under[key] = value
		}
	}
	return under
}

// Only returns what bears on some values, with those in secret masked too. Sets that say nothing of any are left out.
func (sets ValueSets) Only(names, secret []string) (relevant ValueSets) {
	for i := 0; len(names) > 0 && i < len(sets); i++ {
		set, public := sets[i], pick(sets[i].Values, names)
		if len(public) == 0 {
			continue
		}
		set.Labels, _ = VariablesIn(object.Encode(public))
		for _, name := range secret {
			if value, found := valuePath(name).Get(public); found {
				valuePath(name).Set(public, object.Mask(value))
			}
		}
		set.Values, set.Private = object.Encode(public), object.Encode(pick(set.Private, names))
		relevant = append(relevant, set)
	}
	return relevant
}

func pick(values json.RawMessage, names []string) map[string]any {
	all, picked := object.Decode(values), map[string]any{}
	// A whole mapping comes last, so that it is not cut down to one of its parts.
	for _, name := range slices.Backward(names) {
		path := valuePath(name)
		for end := 1; end <= len(path); end++ {
			value, found := path[:end].Get(all)
			if _, isMap := value.(map[string]any); found && end == len(path) || found && !isMap {
				path[:end].Set(picked, value)
				break
			}
		}
	}
	return picked
}

// Provenance says where one of a cluster's values came from.
type Provenance struct {
	Name   string          `json:"name"`
	Value  json.RawMessage `json:"value"`
	From   string          `json:"clusterValues"`
	Origin object.Origin   `json:"origin"`
	// Over lists the earlier sets that gave it too.
	Over []string `json:"over,omitempty"`
}

// Explain lists each of a cluster's values that is not a mapping.
func (sets ValueSets) Explain(labels map[string]string) (explained []Provenance) {
	matching := slices.DeleteFunc(slices.Clone(sets), func(set ValueSet) bool { return !MatchesString(set.Selector, labels) })
	var visit func(at object.Path, value any)
	visit = func(at object.Path, value any) {
		if fields, isMap := value.(map[string]any); isMap {
			for _, key := range sortedKeys(fields) {
				visit(at.Child(key), fields[key])
			}
			return
		}
		if filled, err := (Variables{Labels: labels}).fill(value); err == nil {
			value = filled
		}
		p := Provenance{Name: strings.Join(at, "."), Value: object.Encode(value)}
		for _, set := range matching {
			if given, _ := at.Get(object.Decode(set.Values)); given == nil {
				continue
			}
			if p.From != "" {
				p.Over = append(p.Over, p.From)
			}
			p.From, p.Origin = set.Name, set.Origin
		}
		explained = append(explained, p)
	}
	visit(nil, matching.For(labels).Values)
	return explained
}
