package action

import (
	"slices"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file finds the changes that a server accepts, and does not make.

var clusterIPPath = object.Path{"spec", "clusterIP"}

// fixedFields lists what the manifest leaves out, and a server would keep in silence though a new object would not have it.
func fixedFields(t Target, v live.View, body map[string]any) []diff.Difference {
	actual, _ := clusterIPPath.Get(v.Doc)
	if t.Group != "" || t.Kind != "Service" || actual != "None" {
		return nil
	}
	wanted, _ := clusterIPPath.Get(body)
	_, listed := object.Path{"spec", "clusterIPs", "0"}.Get(body)
	kind, _ := object.Path{"spec", "type"}.Get(body)
	if wanted != nil && wanted != "" || listed || kind == "ExternalName" {
		return nil
	}
	return []diff.Difference{{Path: clusterIPPath, Actual: actual}}
}

// Unheeded names the fields of a manifest that an object lacks, or has as earlier content had them, though it was written from that manifest.
func (s *Scene) Unheeded(t Target, l *live.Object) []string {
	v := l.Open(t.GroupVersionKind())
	body, err := s.Body(t, &v)
	if err != nil {
		return nil
	}
	return s.unheeded(t, v, body)
}

func (s *Scene) unheeded(t Target, v live.View, body map[string]any) (fields []string) {
	found := diff.Dropped(body, v.Doc)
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
