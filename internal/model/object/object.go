// Package object holds users' Kubernetes objects as immutable values whose
// secret parts cannot be printed or stored by accident.
package object

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"
)

// Key identifies a stored object. It has no version, since every version of a
// kind reads and writes the same object.
type Key struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (k Key) String() string {
	kind := k.Kind
	if !BuiltIn(k.Group) {
		kind += "." + k.Group
	}
	if k.Namespace == "" {
		return kind + " " + k.Name
	}
	return kind + " " + k.Namespace + "/" + k.Name
}

// Names words some keys.
func Names(keys []Key) (names []string) {
	for _, key := range keys {
		names = append(names, key.String())
	}
	return names
}

// GroupKind returns the key's type.
func (k Key) GroupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group, Kind: k.Kind} }

// Compare orders keys by namespace, type and name.
func (k Key) Compare(o Key) int {
	switch {
	case k.Namespace != o.Namespace:
		return strings.Compare(k.Namespace, o.Namespace)
	case k.Group != o.Group:
		return strings.Compare(k.Group, o.Group)
	case k.Kind != o.Kind:
		return strings.Compare(k.Kind, o.Kind)
	}
	return strings.Compare(k.Name, o.Name)
}

// Origin is a place in the repository.
type Origin struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// Audience limits an object to some clusters. The zero value means all.
type Audience struct {
	// Selector is a label selector on clusters.
	Selector string `json:"clusterSelector,omitempty"`
	// Variant names the rendering of a chart that produced the object.
	Variant string `json:"variant,omitempty"`
}

// Build is a chart or a kustomization, as a placement can name it.
type Build struct {
	// Kind is HelmChart or Kustomization.
	Kind string
	// Namespace is a HelmChart's own, which may be "". A kustomization may have no Name.
	Namespace, Name string
	// File declares it.
	File string
}

// FullName is a name that no other build of its kind has.
func (b *Build) FullName() string {
	if b.Kind == "Kustomization" {
		return path.Dir(b.File)
	}
	return path.Join(b.Namespace, b.Name)
}

// Role is what an object is to the chart that made it.
type Role string

// The roles. An object has none if no chart made it, or if its snapshot was made in status format 1.
const (
	Templated Role = "template"
	// Definition is from crds/. It is applied before the chart is rendered for a cluster.
	Definition Role = "crds"
	Hook       Role = "hook"
)

// Object is one manifest. It is never changed once built.
type Object struct {
	Key
	Version  string
	Origin   Origin
	Audience Audience
	// Envelope names the envelope that carried the object, if any.
	Envelope string
	Role     Role
	// Walled is set if its source may place nothing outside a namespace. Only a cluster knows the scope of every kind.
	Walled bool
	// Build is what made the object, if anything did. Like Origin, it is not stored.
	Build *Build

	// Public is canonical JSON with a placeholder for each hidden value. Labels,
	// Annotations and Hash derive from it, so all four are safe to publish.
	Public      []byte
	Labels      map[string]string
	Annotations map[string]string
	Hash        string
	Hidden      []Hidden

	// private is the whole object. It is nil if nothing is hidden, or if the
	// object came from a snapshot and its values have not been restored.
	private []byte
}

// New builds an object from a manifest, hiding its secret values.
func New(doc map[string]any) *Object { return FromPair(Decode(Encode(doc)), doc) }

// FromPair builds an object from a document that may already hold placeholders,
// and its counterpart with the real values, which is nil if they are unknown.
// It takes ownership of public.
func FromPair(public, private map[string]any) *Object {
	hideSecrets(public)
	u := unstructured.Unstructured{Object: public}
	gvk := u.GroupVersionKind()
	o := &Object{
		Key:         Key{Group: gvk.Group, Kind: gvk.Kind, Namespace: u.GetNamespace(), Name: u.GetName()},
		Version:     gvk.Version,
		Public:      Encode(public),
		Labels:      u.GetLabels(),
		Annotations: u.GetAnnotations(),
	}
	o.Hash = Digest(o.Public)
	if bytes.Contains(o.Public, []byte(placeholderPrefix)) {
		o.Hidden = findHidden(public)
	}
	if len(o.Hidden) > 0 && private != nil {
		o.private = Encode(private)
	}
	return o
}

// Like gives a newly built object the place and audience of the one it derives from.
func (o *Object) Like(from *Object) *Object {
	o.Origin, o.Audience, o.Envelope, o.Role, o.Build = from.Origin, from.Audience, from.Envelope, from.Role, from.Build
	o.Walled = from.Walled
	return o
}

// Edited returns a changed copy, with its hidden values still hidden.
func (o *Object) Edited(edit func(map[string]any)) *Object {
	public := Decode(o.Public)
	edit(public)
	var private map[string]any
	if o.Whole() {
		private = o.Reveal()
		edit(private)
	}
	return FromPair(Decode(Encode(public)), private).Like(o)
}

// GroupVersionKind returns the type as the manifest spells it.
func (o *Object) GroupVersionKind() schema.GroupVersionKind {
	return o.GroupKind().WithVersion(o.Version)
}

// Whole reports whether every hidden value is known.
func (o *Object) Whole() bool { return len(o.Hidden) == 0 || o.private != nil }

// Reveal returns a copy of the manifest with its real values, if it is Whole.
func (o *Object) Reveal() map[string]any { return Decode(RevealedJSON(o)) }

// RevealedJSON is Reveal as canonical JSON, which must not be changed.
func RevealedJSON(o *Object) json.RawMessage {
	if o.private != nil {
		return o.private
	}
	return o.Public
}

// Sort orders objects by key, then audience.
func Sort(objects []*Object) {
	slices.SortStableFunc(objects, func(a, b *Object) int {
		if order := a.Compare(b.Key); order != 0 {
			return order
		}
		return cmp.Or(strings.Compare(a.Audience.Selector, b.Audience.Selector), strings.Compare(a.Audience.Variant, b.Audience.Variant))
	})
}

// Count returns how many objects there are, with those that differ only by audience counted once.
func Count(objects []*Object) int {
	keys := map[Key]bool{}
	for _, o := range objects {
		keys[o.Key] = true
	}
	return len(keys)
}

// Encode returns canonical JSON for a value that JSON can hold.
func Encode(v any) []byte {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(fmt.Sprintf("encoding %T: %v", v, err))
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

// Decode parses a JSON object, keeping integers whole. Anything else gives nil.
func Decode(data []byte) map[string]any {
	var doc map[string]any
	if kjson.UnmarshalCaseSensitivePreserveInts(data, &doc) != nil {
		return nil
	}
	return doc
}

// DecodeValue is Decode for any JSON value.
func DecodeValue(data []byte) any {
	return Decode(slices.Concat([]byte(`{"v":`), data, []byte("}")))["v"]
}

// Digest returns a 128-bit content hash in hexadecimal.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// BuiltIn reports whether an API group is part of Kubernetes itself.
func BuiltIn(group string) bool {
	name, ours := strings.CutSuffix(group, ".k8s.io")
	return !strings.Contains(group, ".") || ours && slices.Contains(builtInGroups, name)
}

var builtInGroups = []string{
	"admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery", "events",
	"flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling", "storage",
}

// Find returns an object with a key from a sorted list, or nil.
func Find(sorted []*Object, key Key) *Object {
	if i, ok := slices.BinarySearchFunc(sorted, key, (*Object).Compare); ok {
		return sorted[i]
	}
	return nil
}
