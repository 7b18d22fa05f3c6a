package action

import (
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file keeps a Service whose selector changes from selecting no ready pod.

// pods is what a workload says of its pods' labels.
type pods struct {
	Spec struct {
		Selector metav1.LabelSelector
		Template struct {
			Metadata struct{ Labels labels.Set }
		}
	}
}

func podsOf(workload *object.Object) (p pods) {
	// What does not fit stays empty.
	_ = json.Unmarshal(workload.Public, &p)
	return p
}

func (p pods) match(selector labels.Set) bool {
	return selector.AsSelectorPreValidated().Matches(p.Spec.Template.Metadata.Labels)
}

func (p pods) selectsBy(name string) bool {
	return labels.Set(p.Spec.Selector.MatchLabels).Has(name) ||
		slices.ContainsFunc(p.Spec.Selector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool { return e.Key == name })
}

type service struct {
	Spec struct {
		Selector  labels.Set
		ClusterIP string
	}
}

func serviceOf(raw []byte) (s service) {
	// What does not fit stays empty.
	_ = json.Unmarshal(raw, &s)
	return s
}

// Handover is a Service, as it must stand until a workload is healthy.
type Handover struct {
	*object.Object
	Until object.Key
}

// Workloads says how a cluster's workloads stand.
type Workloads interface {
	// Exists is also for those of other content.
	Exists(object.Key) bool
	// Applied is true once a workload is as it is wanted.
	Applied(object.Key) bool
	// Done is true once it is also healthy.
	Done(object.Key) bool
}

// Handover returns nil if a Service may be applied as git has it. l is the live one.
func (s *Scene) Handover(t Target, l *live.Object, on Workloads) *Handover {
	wanted, actual := serviceOf(t.Public).Spec, serviceOf(l.JSON()).Spec.Selector
	if len(wanted.Selector) == 0 || len(actual) == 0 || maps.Equal(wanted.Selector, actual) {
		return nil
	}
	for _, next := range selectedIn(s.Wanted, t.Namespace, wanted.Selector) {
		for _, index := range slices.Backward(slices.Sorted(maps.Keys(s.Inventory))) {
			earlier := s.Inventory[index].Find(t.Key)
			if earlier == nil || on.Done(next.Key) {
				continue
			}
			was := serviceOf(earlier.Public).Spec.Selector
			for _, serving := range selectedIn(s.Inventory[index], t.Namespace, was) {
				if !on.Exists(serving.Key) || podsOf(serving).match(wanted.Selector) {
					continue
				}
				selector := bridge(serving, next, was, wanted.Selector)
				// A headless Service is how a new workload's pods find each other, and the pods of a StatefulSet or DaemonSet that is recreated are relabelled.
				needsNew := serving.Key != next.Key && wanted.ClusterIP == "None" || serving.Key == next.Key && next.Kind != "Deployment" && on.Applied(next.Key)
				if selector == nil && maps.Equal(actual, was) && !needsNew {
					selector = was
				}
				if selector != nil {
					return &Handover{t.Edited(func(doc map[string]any) { selectorPath.Set(doc, object.Decode(object.Encode(selector))) }), next.Key}
				}
			}
		}
	}
	return nil
}

// Backends returns the wanted workloads that a Service selects.
func (s *Scene) Backends(service Target) []*object.Object {
	return selectedIn(s.Wanted, service.Namespace, serviceOf(service.Public).Spec.Selector)
}

func selectedIn(r *contents.Rendering, namespace string, selector labels.Set) (workloads []*object.Object) {
	for _, o := range r.Objects {
		if o.Group == "apps" && o.Namespace == namespace && len(selector) > 0 && podsOf(o).match(selector) {
			workloads = append(workloads, o)
		}
	}
	return workloads
}

// bridge returns a selector for both the old and the new pods of one workload, or nil.
func bridge(serving, next *object.Object, was, wanted labels.Set) labels.Set {
	old, updated := podsOf(serving), podsOf(next)
	if updated.match(was) {
		return was
	}
	both := maps.Clone(labels.Set(updated.Spec.Selector.MatchLabels))
	if serving.Key != next.Key || len(both) == 0 || !old.match(both) {
		return nil
	}
	for name, value := range wanted {
		if was[name] == value {
			both[name] = value
		}
	}
	return both
}
