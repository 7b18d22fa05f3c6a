// Package health judges a live object.
package health

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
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
	// OldPods is set if pods of an earlier version may run on, though the object is healthy.
	OldPods bool
	// Overdue is a Deployment's ReplicaSet that missed its deadline before our last write. That counts if it is still the newest.
	Overdue string
	// Class is the storage class of a claim that is not bound. It is fine if that waits for a first consumer.
	Class string
	// Quotes is set if the message has a controller's own words, which may vary.
	Quotes bool
}

var (
	healthy     = Verdict{Health: record.Healthy}
	untrackable = Verdict{Health: record.Healthy, Untrackable: true}
)

func starting(format string, args ...any) Verdict {
	return Verdict{Health: record.Starting, Message: fmt.Sprintf(format, args...)}
}

func broken(message string) Verdict { return Verdict{Health: record.Broken, Message: message} }

func ailing(message string) Verdict { return Verdict{Health: record.Ailing, Message: message} }

// quoting adds a controller's words to a verdict.
func (v Verdict) quoting(words string) Verdict {
	if words != "" {
		v.Message, v.Quotes = v.Message+": "+words, true
	}
	return v
}

// Subject is a live object, with what else is known of it.
type Subject struct {
	Kind schema.GroupKind
	JSON []byte
	// HasStatus is set if the kind has a status subresource, so that a controller is expected to fill it.
	HasStatus bool
	// Written is when we last changed the object.
	Written time.Time
}

// Rule is a user's way to judge a kind. Failed may be nil.
type Rule struct{ Healthy, Failed *celrule.Rule }

// Unobserved is the verdict until a controller has caught up.
var Unobserved = starting("its controller has not seen this generation yet")

// Inert reports whether an object of a kind is healthy for as long as it is there. Most objects are, and need not be read.
func Inert(kind schema.GroupKind) bool {
	return kind.Group == "" && (kind.Kind == "ConfigMap" || kind.Kind == "Secret" || kind.Kind == "Namespace")
}

// Judge gives a verdict for the object's current generation. rule may be nil.
func Judge(s Subject, rule *Rule) Verdict {
	if rule == nil && s.Kind.Kind != "Rollout" {
		s.JSON = withoutBulk(s.JSON)
	}
	o := reading{Subject: s, doc: gjson.ParseBytes(s.JSON)}
	// A Job that is expiring still has its result.
	if o.get("metadata.deletionTimestamp").Str != "" && s.Kind != object.JobKind {
		return starting("it is being deleted")
	} else if o.isBehind(o.get("status.observedGeneration")) {
		return Unobserved
	}
	switch judge := byKind[s.Kind.String()]; {
	case rule != nil:
		return byRule(s, *rule)
	case judge != nil:
		return judge(o)
	case s.Kind.Group == "rbac.authorization.k8s.io" || s.Kind.Group == "storage.k8s.io":
		return healthy
	case object.BuiltIn(s.Kind.Group):
		return untrackable
	}
	return byConvention(o)
}

// byKind holds the rules for kinds that follow no convention, by KIND.GROUP.
var byKind = map[string]func(reading) Verdict{
	"Deployment.apps": typed(deployment), "StatefulSet.apps": typed(statefulSet), "DaemonSet.apps": typed(daemonSet),
	"ReplicaSet.apps": replicaSet, "ReplicationController": replicaSet, "Job.batch": typed(job), "CronJob.batch": cronJob, "Pod": typed(pod),
	"Service": typed(service), "PersistentVolumeClaim": typed(claim), "PersistentVolume": volume, "PodDisruptionBudget.policy": budget,
	"CustomResourceDefinition.apiextensions.k8s.io": definition, "APIService.apiregistration.k8s.io": apiService,

	"Namespace": present, "Secret": present, "ConfigMap": present, "ServiceAccount": present, "LimitRange": present, "ResourceQuota": present,
	"ControllerRevision.apps": present, "NetworkPolicy.networking.k8s.io": present, "IngressClass.networking.k8s.io": present,
	"PriorityClass.scheduling.k8s.io": present,

	"Rollout.argoproj.io": argoRollout, "AnalysisRun.argoproj.io": argoRun, "Experiment.argoproj.io": argoRun, "Workflow.argoproj.io": argoRun,
	"Subscription.operators.coreos.com": subscription,
	"Gateway.gateway.networking.k8s.io": gateway, "GatewayClass.gateway.networking.k8s.io": gatewayClass,
}

// withoutBulk leaves out the largest parts of an object, which few rules read.
func withoutBulk(data []byte) []byte {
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

func typed[T any](judge func(*T, reading) Verdict) func(reading) Verdict {
	return func(o reading) Verdict {
		var value T
		if err := json.Unmarshal(o.JSON, &value); err != nil {
			return starting("its status cannot be read: %v", err)
		}
		return judge(&value, o)
	}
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
