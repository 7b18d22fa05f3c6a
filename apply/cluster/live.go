package cluster

import (
	"encoding/json"
	"errors"
	"hash/maphash"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/apply/internal/batch"
	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// live is an object as a cluster last showed it. It is immutable.
type live struct {
	*form
	// values fill the form's blanks.
	values  string
	uid     types.UID
	version string
	// content is a hash of all of the object that a manifest could set, and of whether we manage it.
	content uint64
	// written is when our manager last changed the object. It is zero if we manage no field.
	written time.Time
}

var contentSeed = maphash.MakeSeed()

// parseLive runs for every reply and every event, so it picks out what it needs and decodes nothing else.
func parseLive(raw string) (*live, error) {
	doc := gjson.Parse(raw)
	if !doc.IsObject() || !gjson.Valid(doc.Raw) {
		return nil, errors.New("the answer is not a Kubernetes object")
	}
	l, f := &live{}, form{}
	var content maphash.Hash
	content.SetSeed(contentSeed)
	for key, value := range doc.ForEach {
		switch key.Str {
		case "apiVersion", "kind", "status":
		case "metadata":
			l.readMetadata(value, &f, &content)
		default:
			content.WriteString(key.Raw)
			content.WriteString(value.Raw)
		}
	}
	maphash.WriteComparable(&content, l.written.IsZero())
	l.content = content.Sum64()
	// An event's object ends without the line break that a reply has.
	l.form, l.values = f.holding(strings.TrimSpace(raw))
	return l, nil
}

func (l *live) readMetadata(metadata gjson.Result, f *form, content *maphash.Hash) {
	for key, value := range metadata.ForEach {
		switch key.Str {
		case "resourceVersion":
			l.version = strings.Clone(value.Str)
			continue
		case "generation":
			f.generation = value.Int()
			continue
		case "managedFields":
			l.readManagers(value)
			continue
		case "namespace":
			f.namespace = value.Str
		case "name":
			f.name = value.Str
		case "uid":
			l.uid = types.UID(strings.Clone(value.Str))
		case "deletionTimestamp":
			f.deleting = value.Str != ""
		case "labels", "annotations":
			f.readMarks(key.Str == "labels", value)
		}
		content.WriteString(key.Raw)
		content.WriteString(value.Raw)
	}
}

func (f *form) readMarks(labels bool, entries gjson.Result) {
	for key, value := range entries.ForEach {
		switch {
		case labels && key.Str == object.InstallationLabel:
			f.installation = value.Str
		case labels && key.Str == batch.OwnerLabel:
			f.batch = value.Str
		case labels:
		case key.Str == object.PlacementAnnotation:
			f.placement = value.Str
		case key.Str == object.HashAnnotation:
			f.hash = value.Str
		case key.Str == object.GrantAnnotation:
			epoch, number, _ := strings.Cut(value.Str, "/")
			if grant, err := strconv.ParseInt(number, 10, 64); err == nil {
				f.epoch, f.grant = epoch, grant
			}
		}
	}
}

func (l *live) readManagers(entries gjson.Result) {
	for _, entry := range entries.ForEach {
		if entry.Get("manager").Str == manager && entry.Get("operation").Str == string(metav1.ManagedFieldsOperationApply) {
			if l.written = entry.Get("time").Time(); l.written.IsZero() {
				l.written = time.Unix(1, 0)
			}
		}
	}
}

// raw returns the object's JSON, or nil if that has been shed.
func (l *live) raw() []byte {
	if l == nil || l.isShed() {
		return nil
	}
	return l.fill(l.values)
}

func (l *live) isShed() bool { return l.packed == "" }

// withoutJSON returns the object, shed.
func (l *live) withoutJSON() *live {
	light, f := *l, *l.form
	f.packed = ""
	light.form, light.values = f.shared(), ""
	return &light
}

func isOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply
}

// newer compares resource versions. Servers that do not use numbers get the benefit of the doubt.
func newer(a, b string) bool {
	x, errA := strconv.ParseUint(a, 10, 64)
	y, errB := strconv.ParseUint(b, 10, 64)
	if errA != nil || errB != nil {
		return a != b
	}
	return x > y
}

// view is a live object, decoded for one comparison.
type view struct {
	*live
	doc  map[string]any
	meta metav1.ObjectMeta
	ours diff.Fields
}

func (l *live) open(r resource) view {
	var header struct{ Metadata metav1.ObjectMeta }
	raw := l.raw()
	if raw == nil {
		return view{live: l}
	}
	// What does not fit stays empty.
	_ = json.Unmarshal(raw, &header)
	v := view{live: l, doc: object.Decode(raw), meta: header.Metadata}
	// Items of a list come without their type.
	v.doc["apiVersion"], v.doc["kind"] = r.ToAPIVersionAndKind()
	for _, entry := range v.meta.ManagedFields {
		if isOurs(entry) {
			v.ours = fieldsOf(entry)
		}
	}
	return v
}

func fieldsOf(entry metav1.ManagedFieldsEntry) (fields diff.Fields) {
	if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil || len(fields) == 0 {
		return nil
	}
	return fields
}

// otherManager returns the entry of someone else who manages a field.
func (v view) otherManager(path object.Path) (metav1.ManagedFieldsEntry, bool) {
	for _, entry := range v.meta.ManagedFields {
		if !isOurs(entry) && fieldsOf(entry).Owns(v.doc, path) {
			return entry, true
		}
	}
	return metav1.ManagedFieldsEntry{}, false
}
