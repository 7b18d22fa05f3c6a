package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/maphash"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/golang/snappy"
	"github.com/tidwall/gjson"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/apply/internal/batch"
	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/internal/object"
)

// live is an object as a cluster last showed it. It is immutable.
type live struct {
	// packed is its JSON, compressed. It is nil once that has been shed.
	packed          []byte
	namespace, name string
	uid             types.UID
	version         string
	generation      int64
	deleting        bool
	// content is a hash of all of the object that a manifest could set, and of whether we manage it.
	content uint64

	// The marks, any of which may be missing.
	installation, placement, hash, epoch string
	grant                                int64
	// batch is set on a temporary object.
	batch string
	// written is when our manager last changed the object. It is zero if we manage no field.
	written time.Time
}

var contentSeed = maphash.MakeSeed()

// parseLive runs for every reply and every event, so it picks out what it needs and decodes nothing else.
func parseLive(raw []byte) (*live, error) {
	doc := gjson.ParseBytes(raw)
	if !doc.IsObject() || !gjson.Valid(doc.Raw) {
		return nil, errors.New("the answer is not a Kubernetes object")
	}
	l := &live{packed: bytes.Clone(snappy.Encode(nil, raw))}
	var content maphash.Hash
	content.SetSeed(contentSeed)
	for key, value := range doc.ForEach {
		switch key.Str {
		case "apiVersion", "kind", "status":
		case "metadata":
			l.readMetadata(value, &content)
		default:
			content.WriteString(key.Raw)
			content.WriteString(value.Raw)
		}
	}
	maphash.WriteComparable(&content, l.written.IsZero())
	l.content = content.Sum64()
	return l, nil
}

// shared returns a string that does not keep the document alive, and that the same object on other clusters can use too.
func shared(s string) string { return unique.Make(s).Value() }

func (l *live) readMetadata(metadata gjson.Result, content *maphash.Hash) {
	for key, value := range metadata.ForEach {
		switch key.Str {
		case "resourceVersion":
			l.version = strings.Clone(value.Str)
			continue
		case "generation":
			l.generation = value.Int()
			continue
		case "managedFields":
			l.readManagers(value)
			continue
		case "namespace":
			l.namespace = shared(value.Str)
		case "name":
			l.name = shared(value.Str)
		case "uid":
			l.uid = types.UID(strings.Clone(value.Str))
		case "deletionTimestamp":
			l.deleting = value.Str != ""
		case "labels", "annotations":
			l.readMarks(key.Str == "labels", value)
		}
		content.WriteString(key.Raw)
		content.WriteString(value.Raw)
	}
}

func (l *live) readMarks(labels bool, entries gjson.Result) {
	for key, value := range entries.ForEach {
		switch {
		case labels && key.Str == object.InstallationLabel:
			l.installation = shared(value.Str)
		case labels && key.Str == batch.OwnerLabel:
			l.batch = shared(value.Str)
		case labels:
		case key.Str == object.PlacementAnnotation:
			l.placement = shared(value.Str)
		case key.Str == object.HashAnnotation:
			l.hash = shared(value.Str)
		case key.Str == object.GrantAnnotation:
			epoch, number, _ := strings.Cut(value.Str, "/")
			if grant, err := strconv.ParseInt(number, 10, 64); err == nil {
				l.epoch, l.grant = shared(epoch), grant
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
	if l == nil || l.packed == nil {
		return nil
	}
	// We compressed it ourselves.
	raw, _ := snappy.Decode(nil, l.packed)
	return raw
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
