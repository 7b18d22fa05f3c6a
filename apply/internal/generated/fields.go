package generated

import (
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// field is one scalar of a rendering.
type field struct {
	object *object.Object
	// doc is the whole object, revealed.
	doc  map[string]any
	path object.Path
	// text is "" for what is not a string.
	text string
}

// fieldsOf passes over crds/, which is large, and no template.
func fieldsOf(objects []*object.Object) (fields []field) {
	for _, o := range objects {
		if o.Role == object.Definition {
			continue
		}
		doc := o.Reveal()
		object.Walk(doc, func(at object.Path, value any) {
			text, _ := value.(string)
			fields = append(fields, field{o, doc, at, text})
		})
	}
	return fields
}

// name stays the same when a list gains an item, since items go by their names where they have one.
func (f field) name() string {
	steps := make(object.Path, len(f.path))
	var parent any = f.doc
	for i, step := range f.path {
		_, inList := parent.([]any)
		parent, _ = object.Path{step}.Get(parent)
		if name, named := (object.Path{"name"}).Get(parent); inList && named {
			step = fmt.Sprint(name)
		}
		steps[i] = step
	}
	return f.object.Key.String() + " " + steps.String()
}

// live returns the field's text on the cluster, or "".
func (f field) live(get func(*object.Object) (map[string]any, error)) (string, error) {
	doc, err := get(f.object)
	value, _, _ := diff.Counterpart(f.doc, doc, f.path)
	text, _ := value.(string)
	return text, err
}

// layers returns a text, and what it says through each layer of base64.
func layers(text string) []string {
	const deepest = 2
	found := []string{text}
	for len(found) <= deepest && text != "" {
		decoded, err := base64.StdEncoding.Strict().DecodeString(text)
		if err != nil || !utf8.Valid(decoded) {
			break
		}
		text = string(decoded)
		found = append(found, text)
	}
	return found
}

// atDepth returns one of a text's layers, or "".
func atDepth(text string, depth int) string {
	if all := layers(text); depth < len(all) {
		return all[depth]
	}
	return ""
}

// plain returns what a field of a Secret's data says, and a function that undoes that. Any other field is as it is.
func (f field) plain(text string) (_ string, encode func(string) string) {
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && f.object.IsSecret() && f.path[0] == "data" && utf8.Valid(decoded) {
		return string(decoded), func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	}
	return text, strings.Clone
}

// byName indexes fields.
func byName(fields []field) map[string]field {
	index := make(map[string]field, len(fields))
	for _, f := range fields {
		index[f.name()] = f
	}
	return index
}
