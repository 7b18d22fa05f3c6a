// Package kruise reads OpenKruise Rollouts into plans that Fleetwave can carry out.
package kruise

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Group is OpenKruise's API group for rollouts.
const Group = "rollouts.kruise.io"

// PassThroughAnnotation sends a Rollout to clusters that run Kruise.
const PassThroughAnnotation = "fleetwave.dev/pass-through"

// The workloads that can be released in batches.
const (
	Deployment  = "Deployment"
	StatefulSet = "StatefulSet"
	DaemonSet   = "DaemonSet"
)

// Carried reports whether an object is a Rollout that we carry out, and so never send to a cluster.
func Carried(o *object.Object) bool {
	return o.Group == Group && o.Kind == "Rollout" && o.Annotations[PassThroughAnnotation] != "enabled"
}

// Rollout is a manifest of either version.
type Rollout struct {
	Name             string
	Workload         object.Key
	Paused, Disabled bool
	Plan             Plan
}

// Plan is what a release goes through. It is stored on the status branch, and never changed in place.
type Plan struct {
	Steps []Step `json:"steps"`
	// Extra is canary style: new pods come on top of the stable ones.
	Extra            bool               `json:"extraWorkload,omitempty"`
	FailureThreshold intstr.IntOrString `json:"failureThreshold,omitzero"`
	Patch            Metadata           `json:"patchPodTemplateMetadata,omitzero"`
	Routing          Routing            `json:"trafficRouting,omitzero"`
}

// Metadata is added to a canary's pods.
type Metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Routing names the objects through which traffic is moved. It is zero if there are none.
type Routing struct {
	Service      string `json:"service"`
	Ingress      string `json:"ingress,omitempty"`
	HTTPRoute    string `json:"httpRoute,omitempty"`
	GraceSeconds int    `json:"gracePeriodSeconds"`
}

// Step is one batch.
type Step struct {
	// Replicas counts all new pods so far.
	Replicas intstr.IntOrString `json:"replicas"`
	Weight   int                `json:"weight,omitempty"`
	Matches  []Match            `json:"matches,omitempty"`
	// PauseSeconds is nil if the step needs an approval.
	PauseSeconds *int `json:"pauseSeconds,omitempty"`
}

// Match is Gateway API's HTTPRouteMatch, without the method.
type Match struct {
	Path        *Term  `json:"path,omitempty"`
	Headers     []Term `json:"headers,omitempty"`
	QueryParams []Term `json:"queryParams,omitempty"`
}

// Term is one condition of a match.
type Term struct {
	Type  string `json:"type,omitempty"`
	Name  string `json:"name,omitempty"`
	Value string `json:"value"`
}

// Routes reports whether the step steers traffic itself. Otherwise traffic follows pod counts.
func (s Step) Routes() bool { return s.Weight > 0 || len(s.Matches) > 0 }

// Whole reports whether the step is written as all pods.
func (s Step) Whole() bool { return s.Replicas.StrVal == "100%" }

// Step returns a step by its number, from 1. Any other number gives a step of no pods.
func (p Plan) Step(number int) Step {
	if number < 1 || number > len(p.Steps) {
		return Step{}
	}
	return p.Steps[number-1]
}

// Pauses is false for a last step of all pods, after which nothing is left to hold back.
func (p Plan) Pauses(number int) bool { return number < len(p.Steps) || !p.Step(number).Whole() }

// Pods returns how many of a workload's n pods are new at a step.
func (p Plan) Pods(kind string, number, n int) int {
	step := p.Step(number)
	if kind == Deployment && !p.Extra && n > 1 && step.Replicas.Type == intstr.String && !step.Whole() {
		return min(share(step.Replicas, n), n-1)
	}
	return min(share(step.Replicas, n), n)
}

// Ready reports whether a batch of wanted pods may pass. Whatever the threshold, one must be ready.
func (p Plan) Ready(wanted, updated, ready int) bool {
	return updated >= wanted && ready+p.Tolerated(updated) >= wanted && ready >= min(wanted, 1)
}

// Tolerated is how many of the new pods may be unready.
func (p Plan) Tolerated(updated int) int { return share(p.FailureThreshold, updated) }

func share(value intstr.IntOrString, total int) int {
	return max(api.Share(&value, value, total, api.RoundUp), 0)
}

// Enabled returns the Rollouts among a cluster's objects that batch their workloads.
func Enabled(objects []*object.Object) (rollouts []*Rollout) {
	for _, o := range objects {
		if !Carried(o) {
			continue
		}
		if r, faults := Parse(o); len(faults) == 0 && !r.Disabled {
			rollouts = append(rollouts, r)
		}
	}
	return rollouts
}

// For returns a workload's enabled Rollout, or nil.
func For(objects []*object.Object, workload object.Key) *Rollout {
	rollouts := Enabled(objects)
	if i := slices.IndexFunc(rollouts, func(r *Rollout) bool { return r.Workload == workload }); i >= 0 {
		return rollouts[i]
	}
	return nil
}

// Keys returns the Service, and the Ingress and the HTTPRoute, of which one may have no name.
func (r Routing) Keys(namespace string) (service, ingress, route object.Key) {
	return object.Key{Kind: "Service", Namespace: namespace, Name: r.Service},
		object.Key{Group: "networking.k8s.io", Kind: "Ingress", Namespace: namespace, Name: r.Ingress},
		object.Key{Group: "gateway.networking.k8s.io", Kind: "HTTPRoute", Namespace: namespace, Name: r.HTTPRoute}
}
