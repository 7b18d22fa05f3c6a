package action

import (
	"errors"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

var replicasPath = object.Path{"spec", "replicas"}

// Body returns the manifest as it should be sent to an object, which is nil if
// there is none.
func (s *Scene) Body(t Target, v *live.View) (body map[string]any, err error) {
	body = t.Reveal()
	(&unstructured.Unstructured{Object: body}).SetNamespace(t.At.Namespace)
	var doc map[string]any
	if v != nil {
		doc = v.Doc
	}
	carry := func(path object.Path) bool {
		value, _, found := diff.Counterpart(body, doc, path)
		if found {
			path.Set(body, value)
		}
		return found
	}
	for _, hidden := range t.Hidden {
		if !hidden.Generated && t.Whole() || carry(hidden.Path) {
			continue
		}
		value, generated := hidden.Path.Get(t.FormerValues)
		if !generated || !hidden.Generated {
			return nil, errors.New("its secret values cannot be read, as their commit, chart or key is missing; if that is gone for good, push a change to make a new snapshot")
		}
		hidden.Path.Set(body, value)
	}
	if t.Group == rbacv1.GroupName && body["aggregationRule"] != nil {
		// Its controller fills them, and manifests have an empty list only to say so.
		delete(body, "rules")
	}
	if v == nil {
		if t.Replicas != nil {
			replicasPath.Set(body, *t.Replicas)
		}
		return body, nil
	}
	resetFamilyPolicy(t, *v, body)
	for _, path := range injected(t, *v, body) {
		path.Delete(body)
	}
	for _, path := range s.Ignored(t) {
		if _, written := path.Get(body); (written || v.Ours.Owns(doc, path)) && !carry(path) {
			path.Delete(body)
		}
	}
	// Dropping a field that only we own resets it, so the live count is sent until someone else takes it.
	if _, written := replicasPath.Get(body); !written || s.autoscaled(t, *v) {
		if replicasPath.Delete(body); scalable(t.Key) && v.Ours.Owns(doc, replicasPath) || written && v.Ours == nil {
			carry(replicasPath)
		}
	}
	return body, nil
}

func scalable(key object.Key) bool { return key.Group == "apps" || !object.BuiltIn(key.Group) }

// Ignored lists the fields that the user leaves to others.
func (s *Scene) Ignored(t Target) (paths []object.Path) {
	for _, rule := range s.IgnoreFields {
		fits := func(wanted, actual string) bool { return wanted == "" || wanted == actual }
		if !t.Temporary && rule.Kind == t.Kind && fits(rule.Group, t.Group) && fits(rule.Namespace, t.At.Namespace) && fits(rule.Name, t.Name) {
			for _, pointer := range rule.Paths {
				paths = append(paths, object.ParsePath(pointer))
			}
		}
	}
	return paths
}

func (s *Scene) markedBody(t Target, v *live.View) (map[string]any, error) {
	body, err := s.Body(t, v)
	if err == nil {
		s.Mark(t, body)
	}
	return body, err
}

// Mark puts our label and annotations on a body.
func (s *Scene) Mark(t Target, body map[string]any) {
	object.Path{"metadata", "labels", object.InstallationLabel}.Set(body, s.Installation)
	for name, value := range map[string]string{
		object.PlacementAnnotation: s.Placement,
		object.HashAnnotation:      t.Hash,
		object.GrantAnnotation:     fmt.Sprintf("%s/%d", s.Epoch, s.Grant),
	} {
		object.Path{"metadata", "annotations", name}.Set(body, value)
	}
}
