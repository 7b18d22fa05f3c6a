// Package health judges a live object.
package health

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/celrule"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Verdict is the health of one object.
type Verdict struct {
	Health  record.Health
	Message string
	// Untrackable objects count as healthy, for want of a way to tell.
	Untrackable bool
	// Silent objects should have a status, and have none. Pass the verdict to AfterGrace.
	Silent bool
}

var (
	healthy     = Verdict{Health: record.Healthy}
	untrackable = Verdict{Health: record.Healthy, Untrackable: true}
)

func starting(format string, args ...any) Verdict {
	return Verdict{Health: record.Starting, Message: fmt.Sprintf(format, args...)}
}

func broken(message string) Verdict { return Verdict{Health: record.Broken, Message: message} }

// Subject is a live object, with what else is known of it.
type Subject struct {
	Kind schema.GroupKind
	JSON []byte
	// HasStatus is set if the kind has a status subresource, so that a controller is expected to fill it.
	HasStatus bool
	// Written is when we last changed the object. An older failure is about older content.
	Written time.Time
}

// Rule is a user's way to judge a kind. Failed may be nil.
type Rule struct{ Healthy, Failed *celrule.Rule }

type common struct {
	Metadata struct {
		Generation        int64
		DeletionTimestamp *time.Time
	}
	Status struct {
		ObservedGeneration *int64
		Conditions         []condition
	}
}

type condition struct {
	Type, Status, Reason, Message string
	ObservedGeneration            int64
}

func (c common) condition(kind string) condition {
	for _, found := range c.Status.Conditions {
		if found.Type == kind {
			return found
		}
	}
	return condition{}
}

func (c condition) String() string { return strings.Trim(c.Reason+": "+c.Message, ": ") }

// Unobserved is the verdict until a controller has caught up.
var Unobserved = starting("its controller has not seen this generation yet")

// Inert reports whether an object of a kind is healthy for as long as it is there. Most objects are, and need not be read.
func Inert(kind schema.GroupKind) bool {
	return kind.Group == "" && (kind.Kind == "ConfigMap" || kind.Kind == "Secret" || kind.Kind == "Namespace")
}

// Judge gives a verdict for the object's current generation. rule may be nil.
func Judge(s Subject, rule *Rule) Verdict {
	var c common
	s.JSON = withoutBulk(s.JSON, rule)
	// A custom kind may use these names for other shapes. What does not fit stays empty.
	_ = json.Unmarshal(s.JSON, &c)
	// A Job that is expiring still has its result.
	if observed := c.Status.ObservedGeneration; c.Metadata.DeletionTimestamp != nil && s.Kind != object.JobKind {
		return starting("it is being deleted")
	} else if observed != nil && *observed > 0 && *observed < c.Metadata.Generation {
		return Unobserved
	}
	if rule != nil {
		return byRule(s, *rule)
	}
	switch s.Kind.String() {
	case "Deployment.apps":
		return typed(s, func(d *appsv1.Deployment) Verdict { return deployment(d, s.Written) })
	case "StatefulSet.apps":
		return typed(s, statefulSet)
	case "DaemonSet.apps":
		return typed(s, daemonSet)
	case "Job.batch":
		return typed(s, func(j *batchv1.Job) Verdict { return job(j, c) })
	case "Pod":
		return typed(s, func(p *corev1.Pod) Verdict { return pod(p, c) })
	case "Service":
		return typed(s, service)
	case "PersistentVolumeClaim":
		return typed(s, claim)
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return definition(c)
	case "PodDisruptionBudget.policy":
		if c.Status.ObservedGeneration == nil {
			return Unobserved
		}
		return healthy
	case "Namespace", "Secret", "ConfigMap", "ServiceAccount", "LimitRange", "ResourceQuota", "ControllerRevision.apps",
		"NetworkPolicy.networking.k8s.io", "IngressClass.networking.k8s.io", "PriorityClass.scheduling.k8s.io":
		return healthy
	}
	switch {
	case s.Kind.Group == "rbac.authorization.k8s.io" || s.Kind.Group == "storage.k8s.io":
		return healthy
	case object.BuiltIn(s.Kind.Group):
		return untrackable
	}
	return custom(s, c)
}

// withoutBulk leaves out the largest parts of an object, which only a user's rule could read.
func withoutBulk(data []byte, rule *Rule) []byte {
	if rule != nil {
		return data
	}
	var keep func(out []byte, doc gjson.Result, bulk ...string) []byte
	keep = func(out []byte, doc gjson.Result, bulk ...string) []byte {
		separator := byte('{')
		for key, value := range doc.ForEach {
			if slices.Contains(bulk, key.Str) {
				continue
			}
			out, separator = append(append(append(out, separator), key.Raw...), ':'), ','
			if inner, trimmed := bulkOf[key.Str]; trimmed && bulk == nil && value.IsObject() {
				out = keep(out, value, inner...)
			} else {
				out = append(out, value.Raw...)
			}
		}
		if separator == '{' {
			out = append(out, separator)
		}
		return append(out, '}')
	}
	return keep(make([]byte, 0, 512), gjson.ParseBytes(data))
}

var bulkOf = map[string][]string{"metadata": {"managedFields", "annotations", "labels"}, "spec": {"template", "versions"}}

func typed[T any](s Subject, judge func(*T) Verdict) Verdict {
	var value T
	if err := json.Unmarshal(s.JSON, &value); err != nil {
		return starting("its status cannot be read: %v", err)
	}
	return judge(&value)
}

func byRule(s Subject, rule Rule) Verdict {
	doc := object.Decode(s.JSON)
	// A field that is not there yet makes an expression fail, which is neither verdict.
	if rule.Failed != nil {
		if failed, err := rule.Failed.Holds(doc); err == nil && failed {
			return broken("its health rule says that it has failed")
		}
	}
	switch ok, err := rule.Healthy.Holds(doc); {
	case err != nil:
		return starting("its health rule cannot be evaluated: %v", err)
	case !ok:
		return starting("its health rule does not hold yet")
	}
	return healthy
}

func replicas(n *int32) int32 {
	if n == nil {
		return 1
	}
	return *n
}

func rollingOut(wanted, updated, available int32) Verdict {
	return starting("%d of %d pods updated, %d available", updated, wanted, available)
}

func deployment(d *appsv1.Deployment, written time.Time) Verdict {
	wanted, status := replicas(d.Spec.Replicas), d.Status
	switch {
	case status.ObservedGeneration < d.Generation:
		return Unobserved
	case status.UpdatedReplicas == wanted && status.AvailableReplicas == wanted && status.Replicas == wanted && status.UnavailableReplicas == 0:
		return healthy
	}
	for _, c := range status.Conditions {
		if c.Reason == "ProgressDeadlineExceeded" && c.LastUpdateTime.After(written) {
			return broken("its progress deadline has passed")
		}
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && c.LastUpdateTime.After(written) {
			return Verdict{Health: record.Ailing, Message: "its pods cannot be created: " + c.Message}
		}
	}
	return rollingOut(wanted, status.UpdatedReplicas, status.AvailableReplicas)
}

func statefulSet(s *appsv1.StatefulSet) Verdict {
	wanted, status, strategy := replicas(s.Spec.Replicas), s.Status, s.Spec.UpdateStrategy
	updated := status.UpdatedReplicas >= wanted && (wanted == 0 || status.CurrentRevision == status.UpdateRevision)
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.Partition != nil && *rolling.Partition > 0 {
		updated = status.UpdatedReplicas >= wanted-*rolling.Partition
	}
	switch {
	case status.ObservedGeneration < s.Generation:
		return Unobserved
	case status.AvailableReplicas == wanted && status.Replicas == wanted && (updated || strategy.Type == appsv1.OnDeleteStatefulSetStrategyType):
		return healthy
	}
	return rollingOut(wanted, status.UpdatedReplicas, status.AvailableReplicas)
}

func daemonSet(d *appsv1.DaemonSet) Verdict {
	wanted, status := d.Status.DesiredNumberScheduled, d.Status
	switch {
	case status.ObservedGeneration < d.Generation:
		return Unobserved
	case status.NumberAvailable == wanted && (status.UpdatedNumberScheduled == wanted || d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType):
		return healthy
	}
	return rollingOut(wanted, status.UpdatedNumberScheduled, status.NumberAvailable)
}

func job(j *batchv1.Job, c common) Verdict {
	switch failed := c.condition(string(batchv1.JobFailed)); {
	case failed.Status == "True":
		return broken("it has failed: " + failed.String())
	case c.condition(string(batchv1.JobComplete)).Status == "True":
		return healthy
	case j.Spec.Suspend != nil && *j.Spec.Suspend:
		return untrackable
	}
	return starting("it has not completed")
}

func service(s *corev1.Service) Verdict {
	switch ingress := s.Status.LoadBalancer.Ingress; {
	case s.Spec.Type == corev1.ServiceTypeExternalName:
		return untrackable
	case s.Spec.Type == corev1.ServiceTypeLoadBalancer && (len(ingress) == 0 || ingress[0].IP+ingress[0].Hostname == ""):
		return starting("its load balancer has no address yet")
	case s.Spec.ClusterIP == "":
		return starting("it has no cluster IP yet")
	}
	return healthy
}

func claim(c *corev1.PersistentVolumeClaim) Verdict {
	switch c.Status.Phase {
	case corev1.ClaimBound:
		return healthy
	case corev1.ClaimLost:
		return broken("its volume is lost")
	default:
		return starting("it is not bound to a volume yet")
	}
}

func definition(c common) Verdict {
	switch names := c.condition("NamesAccepted"); {
	case names.Status == "False":
		return broken("its names are refused: " + names.String())
	case names.Status != "True" || c.condition("Established").Status != "True":
		return starting("it is not established yet")
	}
	return healthy
}

// custom follows the conditions that controllers commonly set.
func custom(s Subject, c common) Verdict {
	current := func(found condition) bool {
		return found.ObservedGeneration == 0 || found.ObservedGeneration >= c.Metadata.Generation
	}
	if stalled := c.condition("Stalled"); stalled.Status == "True" && current(stalled) {
		return broken("it has stalled: " + stalled.String())
	}
	if busy := c.condition("Reconciling"); busy.Status == "True" {
		return starting("it is reconciling: %s", busy)
	}
	for _, kind := range []string{"Ready", "Available"} {
		switch found := c.condition(kind); {
		case found.Type == "":
		case !current(found):
			return Unobserved
		case found.Status != "True":
			return starting("it is not %s: %s", strings.ToLower(kind), found)
		case found.ObservedGeneration == 0 && c.Status.ObservedGeneration == nil && c.Metadata.Generation > 1:
			// Nothing says which generation the condition is about.
			return untrackable
		default:
			return healthy
		}
	}
	if status, _ := object.Decode(s.JSON)["status"].(map[string]any); s.HasStatus && len(status) == 0 {
		return silent
	}
	return untrackable
}
