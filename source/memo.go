package source

import (
	"fmt"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/source/internal/kinds"
)

// memo is what came of one plain file, or of one chart. Manifests and objects are immutable, so the next commit can use them again.
type memo struct {
	// digest covers the bytes, where a link leads, and the wall.
	digest    string
	manifests []kinds.Manifest
	objects   []*object.Object
	// pending counts the documents that have yet to be found faultless, and independent of other files.
	pending int
	// expansion is what its aliases cost the commit.
	expansion int
	converted map[conversionKey]conversion
}

// memos hold the files of the last commit read, by name.
type memos map[string]*memo

// recall reports whether a file is as it was. Otherwise it prepares to remember the file.
func (r *reader) recall(name string, data []byte) bool {
	digest := object.Digest(data) + r.layout.linked[name]
	if r.mount.Walled() {
		digest += fmt.Sprint(r.mount.Spec.Namespaces)
	}
	old := r.earlier[name]
	if old == nil || old.digest != digest || old.pending != 0 {
		// What was decrypted depends on the keys, too.
		if !r.vault.Holds(string(data)) {
			r.memos[name] = &memo{digest: digest, pending: -1}
		}
		return false
	}
	r.memos[name] = old
	return true
}

func (r *reader) replay(m *memo) {
	for _, manifest := range m.manifests {
		r.set.Steering[manifest.Header().Origin.File] = true
		r.register(manifest, document{}, nil)
	}
	r.set.Pool = append(r.set.Pool, m.objects...)
	r.replayed += len(m.objects)
}

func (m *memo) addManifest(manifest kinds.Manifest) {
	switch manifest.(type) {
	case *api.Envelope, *api.HelmChart:
	default:
		if m != nil {
			m.manifests, m.pending = append(m.manifests, manifest), m.pending-1
		}
	}
}

// addObject passes over definitions and custom kinds, whose scopes are settled across files.
func (m *memo) addObject(o *object.Object) {
	if m != nil && object.BuiltIn(o.Group) && o.GroupKind() != object.CRDKind {
		m.objects, m.pending = append(m.objects, o), m.pending-1
	}
}

// conversions spare making an object of a chart's document again. Most are the same in every variant, and at the next commit.
type conversions struct{ present, earlier map[conversionKey]conversion }

type conversionKey struct {
	digest, file, standIns, secret string
	role                           object.Role
}

type conversion struct {
	// object is nil if the document makes none.
	object                  *object.Object
	holdsStandIn, faultless bool
}

func (r *reader) conversionsOf(c renderedChart) conversions {
	m := &memo{digest: fmt.Sprint(c.manifest.Spec.Namespace, *c.Build, c.Release.Wall, r.mount.Walled(), r.set.Namespaced), converted: map[conversionKey]conversion{}}
	// No file has such a name.
	name := c.manifest.Origin.File + "/" + c.Name
	converted := conversions{present: m.converted}
	if old := r.earlier[name]; old != nil && old.digest == m.digest {
		converted.earlier = old.converted
	}
	r.memos[name] = m
	return converted
}

func (c conversions) of(key conversionKey, convert func() conversion) conversion {
	found, known := c.present[key]
	if known {
		return found
	}
	if found = c.earlier[key]; !found.faultless {
		found = convert()
	}
	c.present[key] = found
	return found
}
