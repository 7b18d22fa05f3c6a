package api

import (
	"encoding/json"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MemberCluster names a context in the operator's kubeconfig.
type MemberCluster struct {
	Meta   `json:",inline"`
	Spec   MemberClusterSpec   `json:"spec,omitzero"`
	Status MemberClusterStatus `json:"status,omitzero"`
}

// MemberClusterSpec holds taints. Its other fields concern only a hub or an agent.
type MemberClusterSpec struct {
	Taints                 []Taint        `json:"taints,omitempty"`
	Identity               *Identity      `json:"identity,omitempty"`
	HeartbeatPeriodSeconds *int           `json:"heartbeatPeriodSeconds,omitempty"`
	DeleteOptions          *DeleteOptions `json:"deleteOptions,omitempty"`
}

// Identity is the RBAC subject of a KubeFleet agent.
type Identity struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	APIGroup  string `json:"apiGroup,omitempty"`
}

// DeleteOptions steers a KubeFleet hub's admission of a deletion.
type DeleteOptions struct {
	ValidationMode string `json:"validationMode,omitempty"`
}

// Taint keeps placements that do not tolerate it from picking a cluster.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// MemberClusterStatus carries the properties that scheduling may use.
type MemberClusterStatus struct {
	Properties    map[string]PropertyValue `json:"properties,omitempty"`
	ResourceUsage ResourceUsage            `json:"resourceUsage,omitzero"`
	Conditions    json.RawMessage          `json:"conditions,omitempty"`
	AgentStatus   json.RawMessage          `json:"agentStatus,omitempty"`
}

// PropertyValue is one property of a cluster.
type PropertyValue struct {
	Value           string       `json:"value"`
	ObservationTime *metav1.Time `json:"observationTime,omitempty"`
}

// ResourceUsage sums a cluster's nodes.
type ResourceUsage struct {
	Capacity        map[string]resource.Quantity `json:"capacity,omitempty"`
	Allocatable     map[string]resource.Quantity `json:"allocatable,omitempty"`
	Available       map[string]resource.Quantity `json:"available,omitempty"`
	ObservationTime *metav1.Time                 `json:"observationTime,omitempty"`
}

// Properties are a cluster's figures by name.
type Properties map[string]resource.Quantity

// Names of the properties that can be read from a cluster's nodes.
const (
	NodeCountProperty      = "kubernetes-fleet.io/node-count"
	ResourcePropertyPrefix = "resources.kubernetes-fleet.io/"
)

// Properties returns the figures that the manifest states. Values that are not
// quantities are left out; validation reports those that a placement uses.
func (c *MemberCluster) Properties() Properties {
	all := Properties{}
	for name, p := range c.Status.Properties {
		if q, err := resource.ParseQuantity(p.Value); err == nil {
			all[name] = q
		}
	}
	maps.Copy(all, c.Status.ResourceUsage.Properties())
	return all
}

// Properties names each figure as a placement refers to it.
func (u ResourceUsage) Properties() Properties {
	all := Properties{}
	for prefix, list := range map[string]map[string]resource.Quantity{
		"total-": u.Capacity, "allocatable-": u.Allocatable, "available-": u.Available,
	} {
		for name, q := range list {
			all[ResourcePropertyPrefix+prefix+name] = q
		}
	}
	return all
}

// HeldUntil returns the end of the cluster's hold, or the zero time.
func (c *MemberCluster) HeldUntil() time.Time {
	until, _ := time.Parse(time.RFC3339, c.Annotations[HoldUntilAnnotation])
	return until
}

// FromNodes reports whether a property can be read from a cluster's nodes.
func FromNodes(property string) bool {
	return property == NodeCountProperty || strings.HasPrefix(property, ResourcePropertyPrefix)
}
