package simkube

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// fieldSet is a tree of fields, as managedFields spells it. A leaf is empty.
type fieldSet map[string]any

// unowned are the fields that no manager gets by writing them.
var unowned = map[string]bool{
	"apiVersion": true, "kind": true, "status": true, "metadata.name": true, "metadata.namespace": true, "metadata.uid": true,
	"metadata.resourceVersion": true, "metadata.generation": true, "metadata.creationTimestamp": true, "metadata.managedFields": true,
}

// leaves visits the fields of an object that have an owner.
func leaves(doc map[string]any, at object.Path, visit func(object.Path, any)) {
	for name, value := range doc {
		path := at.Child(name)
		if inner, _ := value.(map[string]any); len(path) <= 2 && unowned[strings.Join(path, ".")] {
			continue
		} else if len(inner) > 0 {
			leaves(inner, path, visit)
		} else {
			visit(path, value)
		}
	}
}

func (s fieldSet) add(path object.Path) {
	for _, step := range path {
		child, ok := s["f:"+step].(map[string]any)
		if !ok {
			child = map[string]any{}
			s["f:"+step] = child
		}
		s = child
	}
}

func (s fieldSet) has(path object.Path) bool {
	for _, step := range path {
		if s, _ = s["f:"+step].(map[string]any); s == nil {
			return false
		}
	}
	return true
}

// drop removes a field, and the parents that it leaves empty.
func drop(tree map[string]any, prefix string, path object.Path) {
	child, _ := tree[prefix+path[0]].(map[string]any)
	if len(path) > 1 && child != nil {
		drop(child, prefix, path[1:])
	}
	if len(path) == 1 || child != nil && len(child) == 0 {
		delete(tree, prefix+path[0])
	}
}

func (s fieldSet) paths(at object.Path) (paths []object.Path) {
	for name, child := range s {
		path := at.Child(strings.TrimPrefix(name, "f:"))
		if inner, _ := child.(map[string]any); len(inner) > 0 {
			paths = append(paths, fieldSet(inner).paths(path)...)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}

// owners are the entries of managedFields.
type owners []any

var managedFields = object.Path{"metadata", "managedFields"}

func ownersOf(doc map[string]any) owners {
	value, _ := managedFields.Get(doc)
	entries, _ := value.([]any)
	return entries
}

func fieldsOf(entry any) fieldSet {
	fields, _ := entry.(map[string]any)["fieldsV1"].(map[string]any)
	return fields
}

// entry returns a manager's entry, adding it if need be.
func (o *owners) entry(manager string, operation metav1.ManagedFieldsOperationType, apiVersion any) map[string]any {
	for _, entry := range *o {
		if e := entry.(map[string]any); e["manager"] == manager && e["operation"] == string(operation) {
			return e
		}
	}
	e := map[string]any{
		"manager": manager, "operation": string(operation), "apiVersion": apiVersion, "time": now(), "fieldsType": "FieldsV1", "fieldsV1": map[string]any{},
	}
	*o = append(*o, e)
	return e
}

func (o owners) of(path object.Path) (entries []map[string]any) {
	for _, entry := range o {
		if fieldsOf(entry).has(path) {
			entries = append(entries, entry.(map[string]any))
		}
	}
	return entries
}

func (o owners) disown(path object.Path) {
	for _, entry := range o.of(path) {
		drop(fieldsOf(entry), "f:", path)
	}
}

func (o owners) writeTo(doc map[string]any) {
	managedFields.Set(doc, []any(slices.DeleteFunc(o, func(entry any) bool { return len(fieldsOf(entry)) == 0 })))
}

// apply merges a manifest into doc. Unless forced, it returns the fields that are someone else's to change.
func apply(doc, manifest map[string]any, manager string, force bool) (conflicts []metav1.StatusCause) {
	all := ownersOf(doc)
	own, next, changed := all.entry(manager, metav1.ManagedFieldsOperationApply, manifest["apiVersion"]), fieldSet{}, false
	before := fieldsOf(own)
	own["fieldsV1"] = map[string]any{}
	leaves(manifest, nil, func(path object.Path, value any) {
		next.add(path)
		if old, set := path.Get(doc); set && reflect.DeepEqual(old, value) {
			return
		}
		for _, other := range all.of(path) {
			if !force {
				conflicts = append(conflicts, metav1.StatusCause{
					Type: metav1.CauseTypeFieldManagerConflict, Field: "." + strings.Join(path, "."), Message: "conflict with " + other["manager"].(string),
				})
			}
		}
		all.disown(path)
		path.Set(doc, value)
		changed = true
	})
	for _, path := range before.paths(nil) {
		if !next.has(path) && all.of(path) == nil {
			drop(doc, "", path)
			changed = true
		}
	}
	if own["fieldsV1"] = map[string]any(next); changed {
		own["time"] = now()
	}
	all.writeTo(doc)
	return conflicts
}

// update gives a manager the fields that differ from old, which may be nil.
func update(old, doc map[string]any, manager string) {
	all := ownersOf(doc)
	leaves(old, nil, func(path object.Path, _ any) {
		if _, kept := path.Get(doc); !kept {
			all.disown(path)
		}
	})
	leaves(maps.Clone(doc), nil, func(path object.Path, value any) {
		if was, set := path.Get(old); !set || !reflect.DeepEqual(was, value) {
			all.disown(path)
			own := all.entry(manager, metav1.ManagedFieldsOperationUpdate, doc["apiVersion"])
			fieldsOf(own).add(path)
			own["time"] = now()
		}
	})
	all.writeTo(doc)
}
