package cluster

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/apply/internal/batch"
	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/internal/object"
)

// live is an object as a cluster last showed it. It is immutable.
type live struct {
	raw             []byte
	namespace, name string
	uid             types.UID
	version         string
	generation      int64
	deleting        bool

	// The marks, any of which may be missing.
	installation, placement, hash, epoch string
	grant                                int64
	// batch is set on a temporary object.
	batch string
	// written is when our manager last changed the object. It is zero if we manage no field.
	written time.Time
}

func parseLive(raw []byte) (*live, error) {
	var header struct{ Metadata metav1.ObjectMeta }
	if err := json.Unmarshal(raw, &header); err != nil {
		return nil, err
	}
	meta := header.Metadata
	l := &live{
		raw: raw, namespace: meta.Namespace, name: meta.Name, uid: meta.UID, version: meta.ResourceVersion,
		generation: meta.Generation, deleting: meta.DeletionTimestamp != nil,
		installation: meta.Labels[object.InstallationLabel], batch: meta.Labels[batch.OwnerLabel],
		placement: meta.Annotations[object.PlacementAnnotation], hash: meta.Annotations[object.HashAnnotation],
	}
	epoch, number, _ := strings.Cut(meta.Annotations[object.GrantAnnotation], "/")
	if grant, err := strconv.ParseInt(number, 10, 64); err == nil {
		l.epoch, l.grant = epoch, grant
	}
	for _, entry := range meta.ManagedFields {
		if isOurs(entry) {
			l.written = time.Unix(1, 0)
			if entry.Time != nil {
				l.written = entry.Time.Time
			}
		}
	}
	return l, nil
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
	// parseLive has decoded the same bytes.
	_ = json.Unmarshal(l.raw, &header)
	v := view{live: l, doc: object.Decode(l.raw), meta: header.Metadata}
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

// fingerprint covers all of the object that a manifest could set.
func (v view) fingerprint() string {
	content := map[string]any{"labels": v.meta.Labels, "annotations": v.meta.Annotations, "uid": v.uid}
	for field, value := range v.doc {
		if field != "metadata" && field != "status" {
			content["."+field] = value
		}
	}
	return object.Digest(object.Encode(content))
}
