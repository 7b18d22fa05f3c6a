package action

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Replacement is a whole object, for a change that a server-side apply cannot make.
type Replacement struct {
	view         live.View
	body, merged map[string]any
	forced       bool
	// Needed is set if it leaves out a field that an apply would keep.
	Needed bool
}

// Replace returns what an apply would leave of an object, less the defaults that follow from what it changes.
func (s *Scene) Replace(t Target, v live.View) (*Replacement, error) {
	body, err := s.markedBody(t, &v)
	if err != nil {
		return nil, err
	}
	others, _ := releasing(v, body)
	owners := diff.Owners{Ours: v.Ours}
	for _, entry := range others {
		owners.Theirs = owners.Theirs.Union(live.FieldsOf(entry))
	}
	r := &Replacement{view: v, body: body, merged: diff.Merge(body, v.Doc, owners), forced: s.Strategy.Forced()}
	for _, path := range staleDefaults(t, r.merged, v.Doc) {
		// The tool that created the object got its defaults, and chose none of them.
		other, _ := v.OtherManager(path)
		r.leaveOut(path, other.Operation == metav1.ManagedFieldsOperationUpdate && live.FieldsOf(other).Shares(v.Ours))
	}
	// An apply would make us a manager of all that it sets. This write does so only for what it changes.
	if ours := v.Ours.Union(owners.Theirs.SetIn(body)); ours != nil {
		entries := object.Encode(append(others, withFields(applyEntry(t, v), ours)))
		object.Path{"metadata", "managedFields"}.Set(r.merged, json.RawMessage(entries))
	}
	return r, nil
}

// leaveOut drops a field that the manifest does not set, and reports whether there was one.
func (r *Replacement) leaveOut(path object.Path, evenIfTheirs bool) bool {
	_, _, written := diff.Counterpart(r.merged, r.body, path)
	_, at, exists := diff.Counterpart(r.merged, r.view.Doc, path)
	if _, merged := path.Get(r.merged); written || !exists || !merged {
		return false
	}
	if _, theirs := r.view.OtherManager(at); theirs && !evenIfTheirs {
		return false
	}
	path.Delete(r.merged)
	r.Needed = true
	return true
}

// MakeWay drops the live fields that cannot stand with the manifest. refused are the fields that the server
// has named. It names either side of a conflict, so for one of the manifest's own it is its neighbours that go.
func (r *Replacement) MakeWay(refused []string) {
	for _, field := range refused {
		path := object.Path(strings.FieldsFunc(field, func(c rune) bool { return c == '.' || c == '[' || c == ']' }))
		if len(path) < 2 || path[0] == "metadata" || path[0] == "status" || r.leaveOut(path, r.forced) || len(path) == 2 {
			continue
		}
		parent := path[:len(path)-1]
		value, _ := parent.Get(r.merged)
		neighbours, _ := value.(map[string]any)
		for name := range neighbours {
			r.leaveOut(parent.Child(name), r.forced)
		}
	}
}

// Conflict returns the error that an apply would give for a field of someone else's, unless it is forced.
func (r *Replacement) Conflict() error {
	if r.forced {
		return nil
	}
	for _, d := range diff.Drift(r.body, r.view.Doc, r.view.Ours) {
		if other, taken := r.view.OtherManager(d.Path); taken && d.Actual != nil {
			return fmt.Errorf("%s conflicts with manager %q; set serverSideApplyConfig.force to take it", dotted(d.Path), other.Manager)
		}
	}
	return nil
}

// Patch returns the replacement as a JSON patch, which needs no right but the one to apply. It names the version that it was made from.
func (r *Replacement) Patch() []byte {
	var patch []api.Patch
	for _, name := range slices.Sorted(maps.Keys(r.view.Doc)) {
		if _, kept := r.merged[name]; !kept {
			patch = append(patch, api.Patch{Op: "remove", Path: object.Path{name}.String()})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.merged)) {
		patch = append(patch, api.Patch{Op: "add", Path: object.Path{name}.String(), Value: object.Encode(r.merged[name])})
	}
	return object.Encode(patch)
}

func dotted(path object.Path) string { return strings.Join(path, ".") }
