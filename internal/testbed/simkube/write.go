package simkube

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

func (c *Cluster) create(r request) ([]byte, error) {
	doc := object.Decode(r.body)
	r.Name = (&unstructured.Unstructured{Object: doc}).GetName()
	if r.Name == "" {
		return nil, apierrors.NewBadRequest("the object has no name")
	} else if c.objects[r.kind.resource()][r.NamespacedName] != nil {
		return nil, apierrors.NewAlreadyExists(r.kind.resource(), r.Name)
	}
	update(nil, doc, r.manager())
	return c.commit(r, nil, nil, doc)
}

// replace is an update of the whole object.
func (c *Cluster) replace(r request) ([]byte, error) {
	old, err := c.find(r.kind, r.NamespacedName)
	if err != nil {
		return nil, err
	}
	before, doc := old.decode(r.kind), object.Decode(r.body)
	u := unstructured.Unstructured{Object: doc}
	if u.GetName() != r.Name {
		return nil, apierrors.NewBadRequest("the name of the object does not match the name on the URL")
	}
	if u.GetResourceVersion() == "" && (r.kind.has(custom) || r.kind == definitions) {
		missing := field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update")
		return nil, apierrors.NewInvalid(r.kind.GroupKind(), r.Name, field.ErrorList{missing})
	}
	if err := preconditions(r, before, doc); err != nil {
		return nil, err
	}
	// A second copy, since update changes the owners in place.
	metadata, _ := object.Decode(old.raw)["metadata"].(map[string]any)
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		if value, set := metadata[name]; set {
			object.Path{"metadata", name}.Set(doc, value)
		}
	}
	update(before, doc, r.manager())
	return c.commit(r, old, before, doc)
}

func (c *Cluster) patch(r request) ([]byte, error) {
	old, err := c.find(r.kind, r.NamespacedName)
	var before, doc map[string]any
	if old != nil {
		before = old.decode(r.kind)
	}
	var patched []byte
	switch patchType := types.PatchType(r.Header.Get("Content-Type")); {
	case patchType == types.ApplyPatchType && (old != nil || !r.status):
		return c.serverSideApply(r, old, before)
	case old == nil:
		return nil, err
	case patchType == types.JSONPatchType:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(r.body); err == nil {
			patched, err = operations.Apply(old.as(r.kind))
		}
	case patchType == types.MergePatchType:
		patched, err = jsonpatch.MergePatch(old.as(r.kind), r.body)
	default:
		return nil, apierrors.NewGenericServerResponse(http.StatusUnsupportedMediaType, r.Method, r.kind.resource(), r.Name, "", 0, false)
	}
	if doc = object.Decode(patched); err != nil || doc == nil {
		return nil, apierrors.NewBadRequest("the patch does not fit the object")
	}
	if err := preconditions(r, before, doc); err != nil {
		return nil, err
	}
	update(before, doc, r.manager())
	return c.commit(r, old, before, doc)
}

func (c *Cluster) serverSideApply(r request, old *stored, before map[string]any) ([]byte, error) {
	manifest := object.Decode(r.body)
	if manifest == nil {
		converted, _ := yaml.YAMLToJSON(r.body)
		if manifest = object.Decode(converted); manifest == nil {
			return nil, apierrors.NewBadRequest("the manifest is not an object")
		}
	}
	if err := preconditions(r, before, manifest); err != nil {
		return nil, err
	}
	doc := map[string]any{"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "metadata": map[string]any{"name": r.Name}}
	if old != nil {
		doc = old.decode(r.kind)
	}
	if status, given := manifest["status"]; given {
		doc["status"] = status
	}
	if r.status {
		return c.commit(r, old, before, doc)
	}
	if conflicts := apply(doc, manifest, r.manager(), r.query.Get("force") == "true"); conflicts != nil {
		return nil, apierrors.NewApplyConflict(conflicts, "Apply failed with conflicts: "+conflicts[0].Message+": "+conflicts[0].Field)
	}
	return c.commit(r, old, before, doc)
}

// preconditions checks the UID and the resource version, where wanted gives them. A version does not keep an absent object from being made.
func preconditions(r request, live, wanted map[string]any) error {
	have, want := unstructured.Unstructured{Object: live}, unstructured.Unstructured{Object: wanted}
	if want.GetUID() != "" && want.GetUID() != have.GetUID() || live != nil && want.GetResourceVersion() != "" && want.GetResourceVersion() != have.GetResourceVersion() {
		return apierrors.NewConflict(r.kind.resource(), r.Name, errors.New("the object has been modified"))
	}
	return nil
}

// commit stores what a request has made of an object, unless that is what it was.
func (c *Cluster) commit(r request, old *stored, before, doc map[string]any) ([]byte, error) {
	if _, err := c.find(namespaces, types.NamespacedName{Name: r.Namespace}); err != nil && r.kind.has(namespaced) {
		return nil, err
	}
	if r.status {
		doc = withStatusOf(old.decode(r.kind), doc)
	} else if r.kind.has(hasStatus) {
		doc = withStatusOf(doc, before)
	}
	if address := (object.Path{"spec", "clusterIP"}); r.kind == services {
		if _, given := address.Get(doc); !given {
			// Nothing is routed, so all can have the same.
			address.Set(doc, "10.96.0.2")
		}
	}
	if old != nil && reflect.DeepEqual(before, doc) {
		return old.as(r.kind), nil
	}
	u := unstructured.Unstructured{Object: doc}
	u.SetNamespace(r.Namespace)
	respecified := r.kind.has(hasGeneration|controlled) && (old == nil || !reflect.DeepEqual(specification(r.kind, before), specification(r.kind, doc)))
	if respecified && r.kind.has(hasGeneration) {
		u.SetGeneration(u.GetGeneration() + 1)
	}
	if r.query.Has("dryRun") {
		return object.Encode(doc), nil
	}
	if r.kind == definitions {
		c.establish(doc)
	}
	next, event := c.save(r.kind, old, doc), watch.Modified
	if old == nil {
		event = watch.Added
	}
	if c.tell(r, event, before, doc); respecified && r.kind.has(controlled) {
		c.schedule(r.kind, r.NamespacedName)
	}
	return next.as(r.kind), nil
}

func withStatusOf(doc, other map[string]any) map[string]any {
	if delete(doc, "status"); other["status"] != nil {
		doc["status"] = other["status"]
	}
	return doc
}

// specification returns the fields whose changes count as a generation.
func specification(k *kind, doc map[string]any) map[string]any {
	fields := maps.Clone(doc)
	if delete(fields, "metadata"); k.has(hasStatus) {
		delete(fields, "status")
	}
	return fields
}

func (c *Cluster) tell(r request, event watch.EventType, before, after map[string]any) {
	if c.Written != nil {
		c.Written(Write{event, r.manager(), keyOf(r.kind, r.NamespacedName), before, after})
	}
}

func (c *Cluster) delete(r request) ([]byte, error) {
	old, err := c.find(r.kind, r.NamespacedName)
	if err != nil {
		return nil, err
	}
	var options metav1.DeleteOptions
	// The body is optional.
	_ = json.Unmarshal(r.body, &options)
	before, wanted := old.decode(r.kind), object.Decode(object.Encode(map[string]any{"metadata": options.Preconditions}))
	if err := preconditions(r, before, wanted); err != nil {
		return nil, err
	}
	c.remove(r.kind, old)
	c.tell(r, watch.Deleted, before, nil)
	return []byte(`{"apiVersion":"v1","kind":"Status","status":"Success"}`), nil
}
