package action

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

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
	switch holdsData, user := object.HoldsData(t.GroupKind()), s.UserOf(t.Key); {
	case l.Placement != s.Placement:
		remedy = "it is not ours to delete, so make git agree with it until it has been adopted"
	case holdsData && (!Recreatable(t.Object) || t.Annotations[object.PruneAnnotation] != "enabled"):
		remedy = fmt.Sprintf("give it a new name, or annotate it %s: enabled and %s: enabled to have it deleted with its data", object.RecreateAnnotation, object.PruneAnnotation)
	case !Recreatable(t.Object):
		remedy = fmt.Sprintf("give it a new name, or annotate it %s: enabled to have it deleted and created again", object.RecreateAnnotation)
	case holdsData && user != nil:
		remedy = fmt.Sprintf("its deletion would wait for ever for the pods of %s, so give it a new name, or set their replicas to 0 first", user)
	default:
		return ""
	}
	return text.List(s.Narrow(t, l, fields), 10) + " cannot change on the live object; " + remedy
}

// NotInBatches is the refusal of a change that needs a workload to be recreated in the middle of its batches.
func NotInBatches(field string) string {
	return field + " cannot change in batches; revert the change, and then release it with the Rollout disabled"
}

// Unbatchable reports whether batches would lead to a selector that their workload cannot take.
// Only a Deployment can be recreated at its promotion: the other kinds take their steps in place.
func Unbatchable(stable, update *object.Object) bool {
	return (update.Kind != "Deployment" || !Recreatable(update)) &&
		gjson.GetBytes(stable.Public, "spec.selector").Raw != gjson.GetBytes(update.Public, "spec.selector").Raw
}

// Narrow replaces the server's names for whole parts, such as spec, with the fields that differ within them.
func (s *Scene) Narrow(t Target, l *live.Object, fields []string) (narrowed []string) {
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
