package contents

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
)

// A content can also be one file of YAML documents: a header, then each object
// with its note as a last field. Format 1 of the status branch stored snapshots so.

const (
	separator = "---\n"
	noteField = "x-fleetwave"
)

type firstDocument struct {
	Objects int `json:"objects"`
	header
}

// Marshal returns the content as YAML documents, without hidden values.
func (c *Content) Marshal() []byte {
	out := toYAML(firstDocument{len(c.Objects), c.header()})
	for _, o := range c.Objects {
		manifest := yamldoc.FromJSON(o.Public)
		out = append(append(out, separator...), manifest...)
		// An empty note keeps a field of the object's own from being taken for one.
		if n := noteOf(o); n != (note{}) || lastNoteField(manifest) >= 0 {
			out = append(out, n.text()...)
		}
	}
	return out
}

// Unmarshal reads what Marshal wrote.
func Unmarshal(data []byte) (*Content, error) { return NewShelf().ReadDocuments(data, "") }

// ReadDocuments reads what Marshal wrote, one document at a time. Format 1 wrote no empty
// notes, so an object's own field may look like one. The content's digest, if given, decides that.
func (s *Shelf) ReadDocuments(data []byte, digest string) (*Content, error) {
	if bytes.Contains(data, []byte("\r\n")) {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	}
	docs := splitDocuments(data)
	var first firstDocument
	if err := yamldoc.DecodeOwn(docs[0], &first); err != nil {
		return nil, err
	}
	if docs = docs[1:]; first.Objects != len(docs) {
		return nil, fmt.Errorf("it should hold %d objects, and holds %d", first.Objects, len(docs))
	}
	objects := make([]*object.Object, len(docs))
	var doubtful []int
	for i, doc := range docs {
		manifest, n := cutNote(doc)
		hash, err := s.Add(manifest)
		if err != nil {
			return nil, fmt.Errorf("object %d: %w", i+1, err)
		}
		objects[i] = s.object(hash, n)
		if len(manifest) < len(doc) && !first.renders(n.Variant) {
			doubtful = append(doubtful, i)
		}
	}
	content := first.content(slices.Clone(objects))
	if digest == "" || content.Digest() == digest {
		return content, nil
	}
	for _, guess := range guesses(doubtful) {
		if other := first.content(s.withOwnFields(objects, docs, guess)); other.Digest() == digest {
			return other, nil
		}
	}
	return content, nil
}

func (h header) renders(variant string) bool {
	for _, chart := range h.Charts {
		if slices.Contains(chart.Rendered, variant) {
			return true
		}
	}
	return false
}

// guesses lists the sets of documents whose last field may be their own: all, and then each alone.
func guesses(doubtful []int) [][]int {
	// Each guess costs a digest of the whole content.
	const most = 1000
	sets := [][]int{doubtful}
	for _, i := range doubtful[:min(len(doubtful), most)] {
		sets = append(sets, []int{i})
	}
	return sets
}

// withOwnFields returns the objects, with some read again as documents that have no note.
func (s *Shelf) withOwnFields(objects []*object.Object, docs [][]byte, some []int) []*object.Object {
	objects = slices.Clone(objects)
	for _, i := range some {
		if hash, err := s.Add(docs[i]); err == nil {
			objects[i] = s.object(hash, note{})
		}
	}
	return objects
}

// splitDocuments copies nothing. Within a document, a line of dashes is indented or quoted.
func splitDocuments(data []byte) (docs [][]byte) {
	for {
		end := bytes.Index(data, []byte("\n"+separator)) + 1
		if end == 0 {
			return append(docs, data)
		}
		docs, data = append(docs, data[:end]), data[end+len(separator):]
	}
}

func (n note) text() []byte { return toYAML(map[string]note{noteField: n}) }

func lastNoteField(doc []byte) int { return bytes.LastIndex(doc, []byte("\n"+noteField+":")) }

// cutNote takes the last field off a document, if that is exactly how a note is written.
func cutNote(doc []byte) (manifest []byte, n note) {
	start := lastNoteField(doc) + 1
	var fields map[string]note
	if start == 0 || yamldoc.DecodeOwn(doc[start:], &fields) != nil || !bytes.Equal(fields[noteField].text(), doc[start:]) {
		return doc, note{}
	}
	// An empty note is written only after a field of the same name.
	if fields[noteField] == (note{}) && lastNoteField(doc[:start]) < 0 {
		return doc, note{}
	}
	return doc[:start], fields[noteField]
}
