package render

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/fleetwave/fleetwave/internal/api"
	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/yamldoc"
)

// header is the first document of a stored snapshot.
type header struct {
	Objects   int                 `json:"objects"`
	Overrides []override          `json:"overrides,omitempty"`
	Charts    []api.ChartVariants `json:"charts,omitempty"`
}

// noteField holds what is known of a stored object besides its manifest.
const noteField = "x-fleetwave"

type note struct {
	object.Audience `json:",inline"`
	Envelope        string      `json:"envelope,omitempty"`
	Role            object.Role `json:"role,omitempty"`
}

// Marshal returns the content as YAML documents, without hidden values.
func (c *Content) Marshal() []byte {
	out := yamldoc.FromJSON(object.Encode(header{len(c.Objects), c.overrides, c.charts}))
	for _, o := range c.Objects {
		out = append(append(out, "---\n"...), yamldoc.FromJSON(o.Public)...)
		if n := (note{o.Audience, o.Envelope, o.Role}); n != (note{}) {
			out = append(out, yamldoc.FromJSON(object.Encode(map[string]note{noteField: n}))...)
		}
	}
	return out
}

// Unmarshal reads what Marshal wrote.
func Unmarshal(data []byte) (*Content, error) {
	docs, errs := yamldoc.Parse(data)
	if len(errs) > 0 {
		return nil, errs[0]
	}
	if len(docs) == 0 {
		return nil, errors.New("the file is empty")
	}
	var h header
	if err := json.Unmarshal(object.Encode(docs[0].Value), &h); err != nil {
		return nil, err
	}
	if h.Objects != len(docs)-1 {
		return nil, fmt.Errorf("it should hold %d objects, and holds %d", h.Objects, len(docs)-1)
	}
	for i, o := range h.Overrides {
		if !o.masked() {
			h.Overrides[i].private = o.Rules
		}
	}
	objects := make([]*object.Object, h.Objects)
	for i, doc := range docs[1:] {
		fields, ok := doc.Value.(map[string]any)
		var n note
		if !ok || json.Unmarshal(object.Encode(fields[noteField]), &n) != nil {
			return nil, fmt.Errorf("line %d: not an object", doc.Line(nil))
		}
		delete(fields, noteField)
		objects[i] = object.FromPair(fields, nil)
		objects[i].Audience, objects[i].Envelope, objects[i].Role = n.Audience, n.Envelope, n.Role
	}
	return newContent(objects, h.Overrides, h.Charts), nil
}
