package kruise

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// These types hold the fields of both versions. Raw ones are read only to be refused by name.

type spec struct {
	WorkloadRef *workloadRef `json:"workloadRef"`
	ObjectRef   *struct {
		WorkloadRef *workloadRef `json:"workloadRef"`
	} `json:"objectRef"`
	Disabled bool `json:"disabled"`
	Strategy struct {
		Paused    bool            `json:"paused"`
		Canary    *canary         `json:"canary"`
		BlueGreen json.RawMessage `json:"blueGreen"`
	} `json:"strategy"`
}

type workloadRef struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
}

type canary struct {
	Steps            []step             `json:"steps"`
	FailureThreshold intstr.IntOrString `json:"failureThreshold"`
	Extra            *bool              `json:"enableExtraWorkloadForCanary"`
	Patch            *Metadata          `json:"patchPodTemplateMetadata"`
	Routings         []routing          `json:"trafficRoutings"`
	NoCanaryService  bool               `json:"disableGenerateCanaryService"`
	RoutingRef       json.RawMessage    `json:"trafficRoutingRef"`
}

type step struct {
	Replicas *intstr.IntOrString `json:"replicas"`
	Traffic  *string             `json:"traffic"`
	Weight   *int                `json:"weight"`
	Matches  []Match             `json:"matches"`
	Pause    struct {
		Duration *int `json:"duration"`
	} `json:"pause"`
	HeaderModifier json.RawMessage `json:"requestHeaderModifier"`
}

type routing struct {
	Service      string `json:"service"`
	GraceSeconds *int   `json:"gracePeriodSeconds"`
	Ingress      struct {
		Name      string `json:"name"`
		ClassType string `json:"classType"`
	} `json:"ingress"`
	Gateway struct {
		HTTPRouteName string `json:"httpRouteName"`
	} `json:"gateway"`
	Custom json.RawMessage `json:"customNetworkRefs"`
}
