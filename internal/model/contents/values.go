package contents

import (
	"bytes"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file holds the ClusterValues that a content's overrides read. Those that its charts read are not stored.

// variables are one cluster's.
type variables struct {
	// private has masks only for what is unknown.
	public, private api.Variables
}

func variablesFor(values api.ValueSets, clusterLabels map[string]string) variables {
	var matching api.ValueSets
	for _, set := range values {
		if api.MatchesString(set.Selector, clusterLabels) {
			matching = append(matching, set)
		}
	}
	return variables{public: matching.For(clusterLabels), private: matching.Revealed().For(clusterLabels)}
}

// valuesReadBy masks, besides what was encrypted, whatever a masked patch reads.
func valuesReadBy(overrides []override, all api.ValueSets) api.ValueSets {
	var names, secret []string
	for _, o := range overrides {
		for i, rule := range o.private {
			for j, patch := range rule.JSONPatchOverrides {
				_, read := api.VariablesIn(patch.Value)
				_, shown := api.VariablesIn(o.Rules[i].JSONPatchOverrides[j].Value)
				if names = append(names, read...); len(shown) < len(read) {
					secret = append(secret, read...)
				}
			}
		}
	}
	return all.Only(slices.Compact(slices.Sorted(slices.Values(names))), secret)
}

func samePublicValues(a, b api.ValueSets) bool {
	return bytes.Equal(object.Encode(a), object.Encode(b))
}

func twinOf(set api.ValueSet, among api.ValueSets) (twin api.ValueSet, found bool) {
	if i := slices.IndexFunc(among, func(other api.ValueSet) bool { return other.Name == set.Name }); i >= 0 {
		return among[i], true
	}
	return twin, false
}

func sameSecretValues(ours, theirs api.ValueSets) bool {
	return !slices.ContainsFunc(ours, func(set api.ValueSet) bool {
		twin, found := twinOf(set, theirs)
		return found && set.Masked() && (set.Private == nil || !bytes.Equal(set.Private, twin.Private))
	})
}

func restoredValues(stored, fresh api.ValueSets) api.ValueSets {
	restored := slices.Clone(stored)
	for i, set := range stored {
		if twin, found := twinOf(set, fresh); found && bytes.Equal(object.Encode(object.Decode(set.Values)), twin.Values) {
			restored[i].Private = twin.Private
		}
	}
	return restored
}
