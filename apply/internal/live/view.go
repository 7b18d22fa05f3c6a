package live

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// View is a live object, decoded for one comparison.
type View struct {
	*Object
	Doc  map[string]any
	Meta metav1.ObjectMeta
	// Ours are the fields that we manage.
	Ours diff.Fields
}

// Open decodes the object, which is of that kind.
func (l *Object) Open(kind schema.GroupVersionKind) View {
	var header struct{ Metadata metav1.ObjectMeta }
	raw := l.JSON()
	if raw == nil {
		return View{Object: l}
	}
	// What does not fit stays empty.
	_ = json.Unmarshal(raw, &header)
	v := View{Object: l, Doc: object.Decode(raw), Meta: header.Metadata}
	// Items of a list come without their type.
	v.Doc["apiVersion"], v.Doc["kind"] = kind.ToAPIVersionAndKind()
	return v.ManagedBy(v.Meta.ManagedFields)
}

// ManagedBy returns the object with other managers.
func (v View) ManagedBy(entries []metav1.ManagedFieldsEntry) View {
	v.Meta.ManagedFields, v.Ours = entries, nil
	for _, entry := range entries {
		if IsOurs(entry) {
			v.Ours = v.Ours.Union(FieldsOf(entry))
		}
	}
	return v
}

// FieldsOf returns a manager's fields.
func FieldsOf(entry metav1.ManagedFieldsEntry) (fields diff.Fields) {
	if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil || len(fields) == 0 {
		return nil
	}
	return fields
}

// OtherManager returns the entry of someone else who manages a field.
func (v View) OtherManager(path object.Path) (metav1.ManagedFieldsEntry, bool) {
	for _, entry := range v.Meta.ManagedFields {
		if !IsOurs(entry) && FieldsOf(entry).Owns(v.Doc, path) {
			return entry, true
		}
	}
	return metav1.ManagedFieldsEntry{}, false
}

// WithinOurs reports whether a field lies in a value that we own whole, such as a roleRef. Whoever changed the
// field would have taken all of that, so what differs there is the server's doing.
func (v View) WithinOurs(path object.Path) bool {
	ours, owned := v.Ours.Depth(v.Doc, path)
	// A map with no schema looks the same once its keys have been taken, but for those who took them.
	return owned && ours < len(path) && !slices.ContainsFunc(v.Meta.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		theirs, taken := FieldsOf(entry).Depth(v.Doc, path)
		return taken && theirs > ours
	})
}
