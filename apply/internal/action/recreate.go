package action

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// Recreatable reports whether a manifest allows its object to be deleted and created again.
func Recreatable(o *object.Object) bool {
	setting := o.Annotations[object.RecreateAnnotation]
	return setting == "enabled" || AnnotatedAsHook(o) && setting != "disabled"
}

// RefusesRecreation says why an object whose immutable fields differ must stay, or returns "". fields are as the server names them.
func (s *Scene) RefusesRecreation(t Target, l *live.Object, fields []string) string {
	remedy := ""
	switch holdsData := object.HoldsData(t.GroupKind()); {
	case l.Placement != s.Placement:
		remedy = "it is not ours to delete, so make git agree with it first, or delete it by hand"
	case holdsData && (!Recreatable(t.Object) || t.Annotations[object.PruneAnnotation] != "enabled"):
		remedy = fmt.Sprintf("give it a new name, or annotate it %s: enabled and %s: enabled to have it deleted with its data", object.RecreateAnnotation, object.PruneAnnotation)
	case !Recreatable(t.Object):
		remedy = fmt.Sprintf("give it a new name, or annotate it %s: enabled to have it deleted and created again", object.RecreateAnnotation)
	default:
		return ""
	}
	return text.List(s.narrow(t, l, fields), 10) + " cannot change on the live object; " + remedy
}

// narrow replaces the server's names for whole parts, such as spec, with the fields that differ within them.
func (s *Scene) narrow(t Target, l *live.Object, fields []string) (narrowed []string) {
	differences, _, _ := s.compare(t, AsAdopted(l.Open(t.GroupVersionKind())))
	for _, field := range fields {
		var within []string
		for _, d := range differences {
			if strings.HasPrefix(dotted(d.Path), field+".") && (t.Kind != "StatefulSet" || !slices.Contains(mutableInStatefulSet, d.Path[1])) {
				within = append(within, dotted(d.Path))
			}
		}
		if within == nil {
			within = []string{field}
		}
		narrowed = append(narrowed, within...)
	}
	return narrowed
}

var mutableInStatefulSet = []string{
	"replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit", "persistentVolumeClaimRetentionPolicy", "minReadySeconds",
}

// HeirLabel is on a dependent that a workload's successor must take up, and cannot yet select.
const HeirLabel = "fleetwave.dev/heir"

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

// ChangesSelector reports whether a workload's successor selects by other labels.
func ChangesSelector(t Target, l *live.Object) bool {
	wanted, _ := selectorPath.Get(object.Decode(t.Public))
	actual, _ := selectorPath.Get(object.Decode(l.JSON()))
	return !reflect.DeepEqual(wanted, actual)
}

// HeirPatch is the merge patch that has a workload select one of its predecessor's dependents.
func HeirPatch(t Target) []byte {
	// A DaemonSet counts a pod as up to date if this label has its generation, which starts again at 1.
	labels := map[string]any{HeirLabel: nil, "pod-template-generation": nil}
	pods := podsOf(t.Object)
	for name, value := range pods.Spec.Template.Metadata.Labels {
		if pods.selectsBy(name) {
			labels[name] = value
		}
	}
	return object.Encode(map[string]any{"metadata": map[string]any{"labels": labels}})
}
