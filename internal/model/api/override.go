package api

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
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

const labelVariablePrefix = "${MEMBER-CLUSTER-LABEL-KEY-"

var variable = regexp.MustCompile(`\$\{MEMBER-CLUSTER-(?:NAME|LABEL-KEY-([^}"]*))\}`)

func labelOf(variableText string) string {
	if key, ok := strings.CutPrefix(variableText, labelVariablePrefix); ok {
		return strings.TrimSuffix(key, "}")
	}
	return MemberNameLabel
}

// VariableLabels lists the cluster labels that the variables in JSON text read.
func VariableLabels(value []byte) (keys []string) {
	for _, v := range variable.FindAll(value, -1) {
		keys = append(keys, labelOf(string(v)))
	}
	return keys
}

// UnclosedVariable reports whether JSON text starts a label variable and never ends it.
func UnclosedVariable(value []byte) bool {
	return strings.Contains(string(variable.ReplaceAll(value, nil)), labelVariablePrefix)
}

// Substitute fills in the cluster variables of JSON text. Label values need no escaping.
func Substitute(value []byte, labels map[string]string) ([]byte, error) {
	var err error
	filled := variable.ReplaceAllFunc(value, func(v []byte) []byte {
		key := labelOf(string(v))
		text, ok := labels[key]
		if !ok {
			err = fmt.Errorf("the cluster has no label %q for %s", key, v)
		}
		return []byte(text)
	})
	return filled, err
}
