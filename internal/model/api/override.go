package api

import (
	"encoding/json"
	"slices"
)

// Override is a ClusterResourceOverride or a ResourceOverride.
type Override struct {
	Meta `json:",inline"`
	Spec OverrideSpec `json:"spec"`
}

// OverrideSpec changes named objects on matching clusters.
type OverrideSpec struct {
	Placement                *PlacementRef      `json:"placement,omitempty"`
	ClusterResourceSelectors []ResourceSelector `json:"clusterResourceSelectors,omitempty"`
	ResourceSelectors        []ResourceSelector `json:"resourceSelectors,omitempty"`
	Policy                   OverridePolicy     `json:"policy"`
}

// Selectors returns whichever list the override's kind uses.
func (s OverrideSpec) Selectors() []ResourceSelector {
	return slices.Concat(s.ClusterResourceSelectors, s.ResourceSelectors)
}

// PlacementRef confines an override to one placement.
type PlacementRef struct {
	Name  string `json:"name"`
	Scope string `json:"scope,omitempty"`
}

// PlacementID returns the placement that the override is confined to, or "".
func (o *Override) PlacementID() string {
	switch ref := o.Spec.Placement; {
	case ref == nil:
		return ""
	case ref.Scope == "Namespaced":
		return o.Ref(ref.Name)
	default:
		return ref.Name
	}
}

// OverridePolicy holds rules, which all run, in order.
type OverridePolicy struct {
	OverrideRules []OverrideRule `json:"overrideRules"`
}

// Values of OverrideRule.OverrideType.
const (
	JSONPatch = "JSONPatch"
	Delete    = "Delete"
)

// OverrideRule patches an object, or leaves it out.
type OverrideRule struct {
	ClusterSelector    *ClusterSelector `json:"clusterSelector,omitempty"`
	OverrideType       string           `json:"overrideType,omitempty"`
	JSONPatchOverrides []Patch          `json:"jsonPatchOverrides,omitempty"`
}

// Matches reports whether the rule is for a cluster. With no selector it is for none.
func (r OverrideRule) Matches(labels map[string]string) bool {
	if r.ClusterSelector == nil {
		return false
	}
	return len(r.ClusterSelector.Terms) == 0 ||
		slices.ContainsFunc(r.ClusterSelector.Terms, func(t ClusterTerm) bool { return Matches(t.LabelSelector, labels) })
}

// Patch is one operation of RFC 6902.
type Patch struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
	// Decrypted is set if SOPS had encrypted any of the value.
	Decrypted bool `json:"-"`
}
