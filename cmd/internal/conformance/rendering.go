package conformance

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// parseRelease returns the objects and hooks in what `helm install --output=json` prints.
func parseRelease(output []byte) (docs []document, err error) {
	var printed struct {
		Manifest string
		Hooks    []struct{ Manifest string }
	}
	if err := json.Unmarshal(output, &printed); err != nil {
		return nil, fmt.Errorf("reading helm's output: %w", err)
	}
	stream := printed.Manifest
	for _, hook := range printed.Hooks {
		stream += "\n---\n" + hook.Manifest
	}
	for reader := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(stream))); ; {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return docs, nil
		}
		var doc document
		if err := errors.Join(err, yaml.Unmarshal(text, &doc)); err != nil {
			return nil, fmt.Errorf("reading helm's manifest: %w", err)
		}
		docs = append(docs, unlisted(doc)...)
	}
}

func unlisted(doc document) (docs []document) {
	if items, isList := doc["items"].([]any); isList && strings.HasSuffix(keyOf(doc).Kind, "List") {
		for _, item := range items {
			inner, _ := item.(document)
			docs = append(docs, unlisted(inner)...)
		}
	} else if doc != nil {
		docs = append(docs, withPlainSecret(doc))
	}
	return docs
}

// renderings is what helm made of a chart, and what of that it makes anew each time.
// Its keys have no namespace, since a template may leave that out.
type renderings struct {
	docs      map[object.Key][]document
	generated map[place][]shape
	// names holds the shapes of the names that are generated, under keys with no name.
	names map[object.Key][]shape
	// fixed holds the objects whose names are not.
	fixed map[object.Key]bool
}

// place is a field of an object.
type place struct {
	key     object.Key
	pointer string
}

func (p place) String() string { return p.key.String() + " " + p.pointer }

// templateOf returns the key under which renderings knows a live object.
func templateOf(key object.Key) object.Key {
	key.Name, _, _ = strings.Cut(key.Name, ordinalMark)
	key.Namespace = ""
	return key
}

func kindOf(key object.Key) object.Key { return object.Key{Group: key.Group, Kind: key.Kind} }

// newRenderings takes two renderings of each step, from the same input. Only what differs between them counts as generated.
func newRenderings(first, second map[Step][]document) *renderings {
	r := &renderings{docs: map[object.Key][]document{}, generated: map[place][]shape{}, names: map[object.Key][]shape{}, fixed: map[object.Key]bool{}}
	for _, step := range lifeCycle {
		r.learn(first[step], second[step])
	}
	return r
}

func (r *renderings) learn(first, second []document) {
	partners := pairUp(first, second)
	for i, doc := range first {
		key, partner := templateOf(keyOf(doc)), partners[i]
		if other := keyOf(partner).Name; other == key.Name {
			r.fixed[key] = true
		} else {
			name := newShape(key.Name, other)
			r.names[kindOf(key)] = append(r.names[kindOf(key)], name)
			key.Name = name.String()
		}
		r.docs[key] = append(r.docs[key], doc)
		eachDifference(nil, doc, partner, func(path object.Path, a, b any) {
			if textA, textB := scalarText(a), scalarText(b); textA != textB {
				at := place{key, path.String()}
				r.generated[at] = append(r.generated[at], newShape(textA, textB))
			}
		})
	}
}

// pairUp finds each document's counterpart: by name, or else the next of its kind that has none, or else itself.
func pairUp(first, second []document) []document {
	partners, free := make([]document, len(first)), slices.Clone(second)
	for _, identity := range []func(object.Key) object.Key{func(key object.Key) object.Key { return key }, kindOf} {
		for i, doc := range first {
			if partners[i] != nil {
				continue
			}
			wanted := identity(keyOf(doc))
			if j := slices.IndexFunc(free, func(other document) bool { return identity(keyOf(other)) == wanted }); j >= 0 {
				partners[i] = free[j]
				free = slices.Delete(free, j, j+1)
			}
		}
	}
	for i := range partners {
		if partners[i] == nil {
			partners[i] = first[i]
		}
	}
	return partners
}

// scalarText returns "" for what is not a string or a number.
func scalarText(value any) string {
	switch value.(type) {
	case string, int64, float64:
		return fmt.Sprint(value)
	}
	return ""
}

// steadyKey replaces the generated part of a name, so that both tools' objects have one key.
func (r *renderings) steadyKey(key object.Key) object.Key {
	if r.fixed[templateOf(key)] {
		return key
	}
	for _, name := range r.names[kindOf(key)] {
		if _, fits := name.cut(key.Name); fits {
			key.Name = name.String()
			break
		}
	}
	return key
}

// valueAt returns what the chart's templates put in a field.
func (r *renderings) valueAt(key object.Key, path object.Path) any {
	for _, doc := range r.docs[templateOf(key)] {
		if value := valueAt(doc, path); value != absent && value != nil {
			return value
		}
	}
	return absent
}

func (r *renderings) shapesAt(key object.Key, path object.Path) []shape {
	return r.generated[place{templateOf(key), path.String()}]
}
