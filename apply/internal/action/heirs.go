package action

import (
	"reflect"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/fleetwave/fleetwave/apply/internal/batch"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file hands what a workload controls to the one that is created in its place.
// For a moment neither exists, so what the successor must know is written on the dependents.

const (
	heirLabel = "fleetwave.dev/heir"
	// countAnnotation is a replica count that git does not give. outdatedAnnotation is on pods that differ, though their template does not.
	countAnnotation, outdatedAnnotation = "fleetwave.dev/replicas", "fleetwave.dev/outdated"
)

// Dependents returns the addresses of the lists that hold what a workload controls. It is nil for other kinds.
// They are left running when it is recreated, and its successor replaces them by its own strategy.
func Dependents(t Target) []string {
	apps, pods := "/apis/apps/v1/namespaces/"+t.At.Namespace, "/api/v1/namespaces/"+t.At.Namespace+"/pods"
	return map[string][]string{
		"Deployment.apps": {apps + "/replicasets"}, "ReplicaSet.apps": {pods},
		"StatefulSet.apps": {pods, apps + "/controllerrevisions"}, "DaemonSet.apps": {pods, apps + "/controllerrevisions"},
	}[t.GroupKind().String()]
}

var selectorPath = object.Path{"spec", "selector"}

func metadataPatch(labels, annotations map[string]any) []byte {
	return object.Encode(map[string]any{"metadata": map[string]any{"labels": labels, "annotations": annotations}})
}

// Bequest is the merge patch for a workload's dependents, before it is deleted. It is nil if the successor needs no help.
func (s *Scene) Bequest(t Target, l *live.Object) []byte {
	wanted, actual := object.Decode(t.Public), object.Decode(l.JSON())
	differs := func(path object.Path) bool {
		a, _ := path.Get(wanted)
		b, _ := path.Get(actual)
		return !reflect.DeepEqual(a, b) && (a != nil || b != "")
	}
	notes := map[string]any{}
	_, written := replicasPath.Get(wanted)
	if count, has := replicasPath.Get(actual); has && (!written || s.LeavesReplicas(t, l)) {
		notes[countAnnotation] = string(object.Encode(count))
	}
	const claims = "spec.volumeClaimTemplates.#.metadata.name"
	addsClaim := slices.ContainsFunc(gjson.GetBytes(t.Public, claims).Array(), func(name gjson.Result) bool {
		return !slices.ContainsFunc(gjson.GetBytes(l.JSON(), claims).Array(), func(had gjson.Result) bool { return had.Str == name.Str })
	})
	if addsClaim || differs(object.Path{"spec", "serviceName"}) {
		notes[outdatedAnnotation] = "true"
	}
	if len(notes) == 0 && !differs(selectorPath) {
		return nil
	}
	return metadataPatch(map[string]any{heirLabel: batch.Owner(t.At)}, notes)
}

// Heirs is the label selector for the dependents that have been left to a workload.
func Heirs(t Target) string { return heirLabel + "=" + batch.Owner(t.At) }

// Inherit returns the merge patch that has a workload take up a dependent with these annotations, and the count to create it with, if any.
func Inherit(t Target, annotations map[string]string) (patch []byte, replicas *int64) {
	// A DaemonSet counts a pod as up to date if this label has its generation, which starts again at 1.
	labels := map[string]any{"pod-template-generation": nil}
	pods := podsOf(t.Object)
	for name, value := range pods.Spec.Template.Metadata.Labels {
		if pods.selectsBy(name) {
			labels[name] = value
		}
	}
	if annotations[outdatedAnnotation] != "" {
		labels[batch.RevisionLabel(t.Kind)] = "outdated"
	}
	if count, err := strconv.ParseInt(annotations[countAnnotation], 10, 32); err == nil {
		replicas = &count
	}
	return metadataPatch(labels, map[string]any{}), replicas
}

// Inherited is the merge patch that takes a bequest's marks off again.
func Inherited() []byte {
	return metadataPatch(map[string]any{heirLabel: nil}, map[string]any{countAnnotation: nil, outdatedAnnotation: nil})
}
