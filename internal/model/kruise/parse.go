package kruise

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

const (
	styleAnnotation = "rollouts.kruise.io/rolling-style"
	canaryField     = "/spec/strategy/canary"
)

// Fault is what is wrong with one field.
type Fault struct {
	Path    object.Path
	Message string
}

type parser struct {
	Rollout
	alpha  bool
	faults []Fault
}

func (p *parser) require(ok bool, pointer, format string, args ...any) bool {
	if !ok {
		p.faults = append(p.faults, Fault{object.ParsePath(pointer), fmt.Sprintf(format, args...)})
	}
	return ok
}

func (p *parser) refuse(used bool, pointer, what string) {
	p.require(!used, pointer, "%s is not supported; if the clusters run Kruise, annotate the Rollout %s: enabled", what, PassThroughAnnotation)
}

// Parse reads a Rollout strictly. The result is usable only if there is no fault.
func Parse(o *object.Object) (*Rollout, []Fault) {
	p := &parser{Rollout: Rollout{Name: o.Name}, alpha: o.Version == "v1alpha1"}
	p.require(p.alpha || o.Version == "v1beta1", "/apiVersion", "must be rollouts.kruise.io/v1beta1 or v1alpha1")
	var s spec
	unknown, err := kjson.UnmarshalStrict(object.Encode(object.Decode(o.Public)["spec"]), &s, kjson.DisallowUnknownFields)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		p.require(false, pointerTo(mistyped.Field), "cannot be a %s; check its type and quotes", mistyped.Value)
	} else {
		p.require(err == nil, "/spec", "%v", err)
	}
	for _, e := range unknown {
		if field, ok := errors.AsType[kjson.FieldError](e); ok {
			p.require(false, pointerTo(field.FieldPath()), "unknown field; remove it, or check its spelling")
		}
	}
	if err != nil {
		return nil, p.faults
	}
	p.Paused, p.Disabled = s.Strategy.Paused, s.Disabled
	p.workload(s, o.Namespace)
	p.refuse(s.Strategy.BlueGreen != nil, "/spec/strategy/blueGreen", "blueGreen")
	p.refuse(o.Annotations["rollouts.kruise.io/rollback-in-batch"] == "true", "/metadata/annotations", "rollback-in-batch")
	p.refuse(o.Annotations["rollouts.kruise.io/trafficrouting"] != "", "/metadata/annotations", "a shared TrafficRouting")
	if s.Strategy.BlueGreen == nil && p.require(s.Strategy.Canary != nil, canaryField, "is required") {
		p.canary(s.Strategy.Canary, strings.ToLower(o.Annotations[styleAnnotation]))
	}
	return &p.Rollout, p.faults
}

func pointerTo(field string) string {
	return "/spec/" + strings.NewReplacer(".", "/", "[", "/", "]", "").Replace(field)
}

func (p *parser) workload(s spec, namespace string) {
	ref, at := s.WorkloadRef, "/spec/workloadRef"
	if p.alpha {
		p.require(ref == nil, at, "belongs under objectRef in v1alpha1")
		if ref, at = nil, "/spec/objectRef/workloadRef"; s.ObjectRef != nil {
			ref = s.ObjectRef.WorkloadRef
		}
	}
	p.require(p.alpha || s.ObjectRef == nil, "/spec/objectRef", "is v1alpha1's; write workloadRef")
	if p.require(ref != nil && ref.Name != "", at, "must name a workload") {
		p.refuse(ref.APIVersion != "apps/v1" || !slices.Contains([]string{Deployment, StatefulSet, DaemonSet}, ref.Kind), at, ref.Kind+" of "+ref.APIVersion)
		p.Workload = object.Key{Group: "apps", Kind: ref.Kind, Namespace: namespace, Name: ref.Name}
	}
}

func (p *parser) canary(c *canary, style string) {
	p.require(!p.alpha || c.Extra == nil, canaryField+"/enableExtraWorkloadForCanary", "is v1beta1's; use the annotation %s", styleAnnotation)
	p.refuse(p.alpha && !slices.Contains([]string{"", "canary", "partition"}, style), "/metadata/annotations", "rolling-style "+style)
	p.refuse(c.RoutingRef != nil, canaryField+"/trafficRoutingRef", "trafficRoutingRef")
	p.refuse(c.NoCanaryService && len(c.Routings) > 0, canaryField+"/disableGenerateCanaryService", "disableGenerateCanaryService")
	p.Plan.Extra = p.Workload.Kind == Deployment && (p.alpha && style != "partition" || c.Extra != nil && *c.Extra)
	p.Plan.FailureThreshold = c.FailureThreshold
	p.require(within(c.FailureThreshold, 0), canaryField+"/failureThreshold", "must be a count or a percentage")
	if c.Patch != nil {
		p.require(p.Workload.Kind == Deployment, canaryField+"/patchPodTemplateMetadata", "works on a Deployment only; remove it")
		p.Plan.Patch = *c.Patch
	}
	if p.require(len(c.Routings) <= 1, canaryField+"/trafficRoutings", "may have one entry") && len(c.Routings) == 1 {
		p.routing(c.Routings[0], canaryField+"/trafficRoutings/0")
	}
	p.require(len(c.Steps) > 0 && len(c.Steps) <= 50, canaryField+"/steps", "must have 1 to 50 entries")
	for i, s := range c.Steps {
		p.Plan.Steps = append(p.Plan.Steps, p.step(s, canaryField+"/steps/"+strconv.Itoa(i)))
	}
}

func (p *parser) routing(r routing, at string) {
	p.Plan.Routing = Routing{r.Service, r.Ingress.Name, r.Gateway.HTTPRouteName, *cmp.Or(r.GraceSeconds, new(3))}
	p.refuse(r.Custom != nil, at+"/customNetworkRefs", "customNetworkRefs")
	p.refuse(cmp.Or(r.Ingress.ClassType, "nginx") != "nginx", at+"/ingress/classType", "ingress class "+r.Ingress.ClassType)
	p.refuse(p.Workload.Kind == DaemonSet, at, "traffic routing for a DaemonSet")
	p.require(r.Service != "", at+"/service", "is required")
	p.require(r.Custom != nil || r.Ingress.Name+r.Gateway.HTTPRouteName != "", at, "needs ingress.name or gateway.httpRouteName")
	p.require(p.Plan.Routing.GraceSeconds >= 0, at+"/gracePeriodSeconds", "cannot be negative")
}

func (p *parser) step(s step, at string) Step {
	out, routed := Step{Matches: s.Matches, PauseSeconds: s.Pause.Duration}, p.Plan.Routing != Routing{}
	p.refuse(s.HeaderModifier != nil, at+"/requestHeaderModifier", "requestHeaderModifier")
	p.require(s.Pause.Duration == nil || *s.Pause.Duration >= 0, at+"/pause/duration", "cannot be negative")
	if s.Weight != nil && p.require(p.alpha, at+"/weight", "is v1alpha1's; write traffic") &&
		p.require(*s.Weight >= 1 && *s.Weight <= 100, at+"/weight", "must be from 1 to 100") {
		if s.Replicas = cmp.Or(s.Replicas, new(intstr.FromString(strconv.Itoa(*s.Weight)+"%"))); routed {
			out.Weight = *s.Weight
		}
	}
	if s.Traffic != nil && p.require(!p.alpha, at+"/traffic", "is v1beta1's; write weight") &&
		p.require(within(intstr.FromString(*s.Traffic), 1), at+"/traffic", "must be from 1%% to 100%%") &&
		p.require(routed, at+"/traffic", "needs trafficRoutings") {
		out.Weight = share(intstr.FromString(*s.Traffic), 100)
	}
	p.require(routed || len(s.Matches) == 0, at+"/matches", "needs trafficRoutings")
	p.require(len(s.Matches) <= 16, at+"/matches", "may have 16 entries")
	if len(s.Matches) > 0 && p.Plan.Routing.Ingress != "" {
		first := s.Matches[0]
		p.require(len(s.Matches) == 1 && len(first.Headers) == 1 && first.Path == nil && first.QueryParams == nil,
			at+"/matches", "ingress-nginx can match one header and nothing else")
	}
	if !p.require(s.Replicas != nil && within(*s.Replicas, 1), at+"/replicas", "must be a count above 0, or from 1%% to 100%%") {
		return out
	}
	out.Replicas = *s.Replicas
	before := p.Plan.Step(len(p.Plan.Steps)).Replicas
	p.require(before.Type != out.Replicas.Type || share(before, 100) <= share(out.Replicas, 100), at+"/replicas", "cannot be less than the step before: it counts all new pods so far")
	return out
}

// within reports whether a value is a count, or a percentage up to 100, of at least least.
func within(value intstr.IntOrString, least int) bool {
	n, err := intstr.GetScaledValueFromIntOrPercent(&value, 100, true)
	return err == nil && n >= least && (value.Type == intstr.Int || n <= 100)
}
