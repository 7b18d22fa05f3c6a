package action

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file finds the changes that a server accepts, and does not make.

var clusterIPPath = object.Path{"spec", "clusterIP"}

// fixedFields lists the changes that a server would not refuse in words. It keeps a Service headless in silence, and may crash on making one so.
func fixedFields(t Target, v live.View, body map[string]any) []diff.Difference {
	actual, _ := clusterIPPath.Get(v.Doc)
	if !isService(t) || actual == nil {
		return nil
	}
	wanted, _ := clusterIPPath.Get(body)
	listed, _ := object.Path{"spec", "clusterIPs", "0"}.Get(body)
	kind, _ := object.Path{"spec", "type"}.Get(body)
	if (wanted == "None" || listed == "None") == (actual == "None") || kind == "ExternalName" {
		return nil
	}
	return []diff.Difference{{Path: clusterIPPath, Wanted: wanted, Actual: actual}}
}

// dropped lists what a live object lacks of a manifest. zeros are the values such as
// automountServiceAccountToken: false, which a server tells from none though they are zero.
func dropped(t Target, body, live map[string]any) (values, zeros []diff.Difference) {
	for _, d := range diff.Dropped(body, live) {
		switch {
		case moot(t, body, d.Path):
		case d.IsZero():
			zeros = append(zeros, d)
		default:
			values = append(values, d)
		}
	}
	if zeros == nil {
		return values, nil
	}
	// Only a built-in kind's type says which those are.
	var stored map[string]any
	if typed, err := scheme.Scheme.New(t.GroupVersionKind()); err == nil && runtime.DefaultUnstructuredConverter.FromUnstructured(body, typed) == nil {
		stored, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	}
	return values, slices.DeleteFunc(zeros, func(d diff.Difference) bool {
		value, _ := d.Path.Get(stored)
		return value == nil
	})
}

// moot reports whether a field is never stored, or could have no effect beside the rest of its manifest. Charts write such fields.
func moot(t Target, body map[string]any, path object.Path) bool {
	spec, _ := body["spec"].(map[string]any)
	return t.IsSecret() && path[0] == "stringData" || isService(t) && len(path) > 1 && (path[1] == "internalTrafficPolicy" && spec["type"] == "ExternalName" ||
		path[1] == "sessionAffinityConfig" && spec["sessionAffinity"] != "ClientIP")
}

func isService(t Target) bool { return t.Group == "" && t.Kind == "Service" }

// resetFamilyPolicy spells out a Service's default once git has stopped giving another. A server would keep the old value.
func resetFamilyPolicy(t Target, v live.View, body map[string]any) {
	spec, _ := body["spec"].(map[string]any)
	if !isService(t) || spec == nil || spec["ipFamilyPolicy"] != nil || spec["ipFamilies"] != nil || spec["type"] == "ExternalName" {
		return
	}
	path, policy := object.Path{"spec", "ipFamilyPolicy"}, "SingleStack"
	if selector, _ := spec["selector"].(map[string]any); spec["clusterIP"] == "None" && len(selector) == 0 {
		policy = "RequireDualStack"
	}
	// That of a headless Service follows from whether it has a selector.
	actual, _ := path.Get(v.Doc)
	_, theirs := v.OtherManager(path)
	if v.Ours.Owns(v.Doc, path) || spec["clusterIP"] == "None" && v.Hash != t.Hash && actual != policy && !theirs {
		path.Set(body, policy)
	}
}

// Unheeded names the fields of a manifest that an object lacks, or has as earlier content had them, though it was written from that manifest.
func (s *Scene) Unheeded(t Target, l *live.Object) []string {
	compared := s.comparisonOf(t, l)
	if s.Twins.passed(compared, heedsEachField) {
		return nil
	}
	v := l.Open(t.GroupVersionKind())
	body, err := s.Body(t, &v)
	if err != nil {
		return nil
	}
	values, zeros := dropped(t, body, v.Doc)
	fields := s.unheeded(t, v, body, slices.Concat(values, zeros))
	if len(fields) == 0 && !s.excusesCount(t, v) {
		s.Twins.pass(compared, heedsEachField)
	}
	return fields
}

func (s *Scene) unheeded(t Target, v live.View, body map[string]any, lacking []diff.Difference) (fields []string) {
	// No gate turns on a feature with 0 or "", and those may differ between versions of Kubernetes.
	found := slices.DeleteFunc(lacking, func(d diff.Difference) bool { return d.IsZero() && d.Wanted != false })
	for _, earlier := range s.earlier() {
		if was := earlier.Find(t.Key); was != nil && was.Hash != t.Hash {
			found = append(found, diff.Kept(body, object.Decode(was.Public), v.Doc)...)
		}
	}
	for _, d := range found {
		fields = append(fields, dotted(d.Path))
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}
