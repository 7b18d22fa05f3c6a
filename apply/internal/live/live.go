// Package live holds objects as clusters show them, in little memory.
package live

import (
	"errors"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/apply/internal/batch"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// FieldManager is ours. Changing it would orphan every field that we own.
const FieldManager = "fleetwave"

// Object is an object as a cluster last showed it. It is immutable.
type Object struct {
	*form
	// values fill the form's blanks.
	values  string
	UID     types.UID
	Version string
	// Content is a hash of all of the object that a manifest could set, and of whether we manage it.
	Content uint64
	// Likeness is a hash of the same and of its managers, less what tells it from its twins on other clusters.
	Likeness uint64
	// Written is when our manager last changed the object. It is zero if we manage no field.
	Written time.Time
}

var (
	contentSeed    = maphash.MakeSeed()
	errNotAnObject = errors.New("the answer is not a Kubernetes object")
)

// Parse runs for every reply and every event, so it picks out what it needs and decodes nothing else.
func Parse(raw string) (*Object, error) {
	doc := gjson.Parse(raw)
	if !doc.IsObject() {
		return nil, errNotAnObject
	}
	l, f := &Object{}, form{}
	var content, managers maphash.Hash
	content.SetSeed(contentSeed)
	managers.SetSeed(contentSeed)
	created := ""
	for key, value := range doc.ForEach {
		switch key.Str {
		case "apiVersion", "kind", "status":
		case "metadata":
			created = l.readMetadata(value, &f, &content, &managers)
		default:
			content.WriteString(key.Raw)
			content.WriteString(value.Raw)
		}
	}
	maphash.WriteComparable(&content, l.Written.IsZero())
	l.Likeness = maphash.Comparable(contentSeed, [2]uint64{content.Sum64(), managers.Sum64()})
	content.WriteString(string(l.UID))
	content.WriteString(created)
	l.Content = content.Sum64()
	// An event's object ends without the line break that a reply has.
	if l.form, l.values = f.holding(strings.TrimSpace(raw)); l.form == nil {
		return nil, errNotAnObject
	}
	return l, nil
}

func (l *Object) readMetadata(metadata gjson.Result, f *form, content, managers *maphash.Hash) (created string) {
	for key, value := range metadata.ForEach {
		switch key.Str {
		case "resourceVersion":
			l.Version = strings.Clone(value.Str)
			continue
		case "generation":
			f.Generation = value.Int()
			continue
		case "managedFields":
			l.readManagers(value, f, managers)
			continue
		case "namespace":
			f.Namespace = value.Str
		case "name":
			f.Name = value.Str
		case "uid":
			l.UID = types.UID(strings.Clone(value.Str))
			continue
		case "creationTimestamp":
			created = value.Raw
			continue
		case "deletionTimestamp":
			f.Deleting = value.Str != ""
		case "labels", "annotations":
			f.readMarks(key.Str == "labels", value)
		}
		content.WriteString(key.Raw)
		content.WriteString(value.Raw)
	}
	return created
}

func (f *form) readMarks(labels bool, entries gjson.Result) {
	for key, value := range entries.ForEach {
		switch {
		case labels && key.Str == object.InstallationLabel:
			f.Installation = value.Str
		case labels && key.Str == batch.OwnerLabel:
			f.Batch = value.Str
		case labels:
		case key.Str == object.PlacementAnnotation:
			f.Placement = value.Str
		case key.Str == object.HoldAnnotation:
			f.HoldUntil = value.Str
		case key.Str == object.HashAnnotation:
			f.Hash = value.Str
		case key.Str == object.GrantAnnotation:
			epoch, number, _ := strings.Cut(value.Str, "/")
			if grant, err := strconv.ParseInt(number, 10, 64); err == nil {
				f.Epoch, f.Grant = epoch, grant
			}
		}
	}
}

func (l *Object) readManagers(entries gjson.Result, f *form, managers *maphash.Hash) {
	for _, entry := range entries.ForEach {
		var ours, applies, onSubresource bool
		var at gjson.Result
		for key, value := range entry.ForEach {
			switch key.Str {
			case "time":
				at = value
				continue
			case "manager":
				ours = value.Str == FieldManager
			case "operation":
				applies = value.Str == string(metav1.ManagedFieldsOperationApply)
			case "subresource":
				onSubresource = value.Str != ""
			}
			managers.WriteString(key.Raw)
			managers.WriteString(value.Raw)
		}
		if onSubresource {
			continue
		}
		if f.Shared = f.Shared || !ours || !applies; ours {
			l.Written = slices.MaxFunc([]time.Time{l.Written, at.Time(), time.Unix(1, 0)}, time.Time.Compare)
		}
	}
}

// JSON returns the object's JSON, or nil if that has been shed.
func (l *Object) JSON() []byte {
	if l == nil || l.IsShed() {
		return nil
	}
	return l.fill(l.values)
}

// IsShed reports whether only the marks and hashes are left.
func (l *Object) IsShed() bool { return l.packed == "" }

// WithoutJSON returns the object, shed.
func (l *Object) WithoutJSON() *Object {
	light, f := *l, *l.form
	f.packed, f.digest = "", [2]uint64{}
	light.form, light.values = f.shared(nil), ""
	return &light
}

// Form is equal for two objects that are not shed, and differ only in their UIDs, versions and times.
func (l *Object) Form() [2]uint64 { return l.digest }

// ID returns the object's namespace and name.
func (l *Object) ID() types.NamespacedName {
	return types.NamespacedName{Namespace: l.Namespace, Name: l.Name}
}

// IsOurs reports whether an entry is that of our applies, or of our other writes.
func IsOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == FieldManager && entry.Subresource == ""
}

// Newer compares resource versions. Servers that do not use numbers get the benefit of the doubt.
func Newer(a, b string) bool {
	x, errA := strconv.ParseUint(a, 10, 64)
	y, errB := strconv.ParseUint(b, 10, 64)
	if errA != nil || errB != nil {
		return a != b
	}
	return x > y
}
