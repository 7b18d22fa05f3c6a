package action

import (
	"cmp"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// written is how an object stands on the cluster. The zero value is as placement shop wrote it under grant 5.
type written struct {
	installation, placement, stamp, manager string
	// unmarked objects have none of our marks.
	unmarked bool
	// edit is merged into it afterwards, by someone else.
	edit string
}

func decode(t *testing.T, text string) map[string]any {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return object.Decode(data)
}

func target(t *testing.T, manifest string) Target {
	t.Helper()
	o := object.New(decode(t, manifest))
	return Target{Object: o, At: o.Key}
}

func rendering(t *testing.T, manifests ...string) *contents.Rendering {
	t.Helper()
	r := &contents.Rendering{}
	for _, manifest := range manifests {
		r.Objects = append(r.Objects, target(t, manifest).Object)
	}
	object.Sort(r.Objects)
	return r
}

func newScene(wanted *contents.Rendering, neighbours map[string]*work.Assignment) *Scene {
	return &Scene{
		Installation: "fleet.a", Epoch: "e", Placement: "shop", Wanted: wanted,
		Assignment: &work.Assignment{Terms: work.Terms{Grant: 5}, Wanted: wanted, Claimed: wanted},
		Neighbours: func() map[string]*work.Assignment { return neighbours },
	}
}

// of returns a manifest as a cluster would show it.
func (w written) of(t *testing.T, manifest string) *live.Object {
	t.Helper()
	from := target(t, manifest)
	doc := from.Reveal()
	if !w.unmarked {
		scene := newScene(nil, nil)
		scene.Installation, scene.Placement = cmp.Or(w.installation, scene.Installation), cmp.Or(w.placement, scene.Placement)
		scene.Mark(from, doc)
	}
	if w.stamp != "" {
		object.Path{"metadata", "annotations", object.GrantAnnotation}.Set(doc, w.stamp)
	}
	ours, edit := fieldsOf(doc), decode(t, cmp.Or(w.edit, "{}"))
	merge(doc, ours, edit)
	object.Path{"metadata", "managedFields"}.Set(doc, []any{
		map[string]any{"manager": cmp.Or(w.manager, live.FieldManager), "operation": "Apply", "fieldsV1": ours},
		map[string]any{"manager": "editor", "operation": "Update", "fieldsV1": fieldsOf(edit)},
	})
	l, err := live.Parse(string(object.Encode(doc)))
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func fieldsOf(doc map[string]any) map[string]any {
	fields := map[string]any{}
	for key, value := range doc {
		inner, _ := value.(map[string]any)
		fields["f:"+key] = fieldsOf(inner)
	}
	return fields
}

// merge edits a document, and takes the edited fields from their manager.
func merge(doc, managed, edit map[string]any) {
	for key, value := range edit {
		inner, isMap := value.(map[string]any)
		if into, exists := doc[key].(map[string]any); isMap && exists {
			merge(into, managed["f:"+key].(map[string]any), inner)
			continue
		}
		doc[key] = value
		delete(managed, "f:"+key)
	}
}
