package contents

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
)

// The limits on what a snapshot holds.
const (
	// maxObjectSize is in JSON. It is the largest request that an API server takes.
	maxObjectSize = 3 << 20
	// maxObjectFile is in YAML, where each line pays for its depth.
	maxObjectFile = 16 << 20
	// maxSnapshotSize is in JSON, and counts equal objects once.
	maxSnapshotSize = 256 << 20
	// maxSnapshotKeys bounds the list of selected resources in a placement's status.
	maxSnapshotKeys = 100_000
)

// note is what is stored of an object besides its manifest. It must stay comparable.
// To store another attribute, add it here, to noteOf and to on.
type note struct {
	object.Audience `json:",inline"`
	Envelope        string      `json:"envelope,omitempty"`
	Role            object.Role `json:"role,omitempty"`
	Walled          bool        `json:"walled,omitempty"`
}

func noteOf(o *object.Object) note {
	return note{Audience: o.Audience, Envelope: o.Envelope, Role: o.Role, Walled: o.Walled}
}

// on returns an object that has the note's attributes, and shares all else with manifest.
func (n note) on(manifest *object.Object) *object.Object {
	o := *manifest
	o.Audience, o.Envelope, o.Role, o.Walled = n.Audience, n.Envelope, n.Role, n.Walled
	return &o
}

// header is what is stored of a content besides its objects.
type header struct {
	Overrides []override          `json:"overrides,omitempty"`
	Charts    []api.ChartVariants `json:"charts,omitempty"`
	Values    api.ValueSets       `json:"clusterValues,omitempty"`
}

func (c *Content) header() header { return header{c.overrides, c.charts, c.values} }

func (h header) content(objects []*object.Object) *Content {
	for i, o := range h.Overrides {
		if !o.masked() {
			h.Overrides[i].private = o.Rules
		}
	}
	for i, set := range h.Values {
		if !set.Masked() {
			h.Values[i].Private = set.Values
		}
	}
	return newContent(objects, h)
}

// Storable returns why the content cannot become a snapshot, or nil if it can.
// The problem names no placement; that is for the caller to add.
func (c *Content) Storable() *api.Problem {
	refuse := func(at object.Origin, format string, args ...any) *api.Problem {
		return &api.Problem{Origin: at, Message: fmt.Sprintf(format, args...), Contained: true}
	}
	size, keys, seen := 0, 0, map[string]bool{}
	for i, o := range c.Objects {
		if i == 0 || c.Objects[i-1].Key != o.Key {
			keys++
		}
		if keys > maxSnapshotKeys {
			return refuse(o.Origin, "with %s, the placement has more than %d objects; divide them among several placements", o.Key, maxSnapshotKeys)
		}
		if seen[o.Hash] {
			continue
		}
		seen[o.Hash], size = true, size+len(o.Public)
		if err := checkSize(o.Public); err != nil {
			return refuse(o.Origin, "%s %v", o.Key, err)
		}
		if size > maxSnapshotSize {
			return refuse(o.Origin, "with %s, the placement's distinct objects pass %d MiB; divide them among several placements, "+
				"or keep values that differ by cluster out of large objects", o.Key, maxSnapshotSize>>20)
		}
	}
	for _, o := range c.overrides {
		if err := checkSize(object.Encode(o)); err != nil {
			return refuse(o.Origin, "override %s %v", o.id(), err)
		}
	}
	return nil
}

// checkSize returns the rest of a sentence about a manifest that is too large.
func checkSize(manifest []byte) error {
	if len(manifest) > maxObjectSize {
		return fmt.Errorf("is %.1f MiB as JSON, and an API server takes no request over %d MiB; split it, or move its data to an image or a volume",
			float64(len(manifest))/(1<<20), maxObjectSize>>20)
	}
	if yamldoc.MostYAML(manifest) <= maxObjectFile {
		return nil
	}
	if _, fits := yamldoc.FromJSONWithin(manifest, maxObjectFile); !fits {
		return fmt.Errorf("is nested so deeply that it passes %d MiB as YAML; flatten it, or split it", maxObjectFile>>20)
	}
	return nil
}

// ObjectFile returns an object as YAML, without hidden values and with nothing
// added. It fails unless the file reads back as the same object.
func ObjectFile(o *object.Object) ([]byte, error) {
	file := yamldoc.FromJSON(o.Public)
	again, err := readObject(file)
	if err != nil {
		return nil, fmt.Errorf("%s would not read back: %w", o.Key, err)
	}
	if again.Hash != o.Hash || !bytes.Equal(again.Public, o.Public) {
		return nil, fmt.Errorf("%s would read back as another object", o.Key)
	}
	return file, nil
}

func readObject(file []byte) (*object.Object, error) {
	manifest, err := yamldoc.ReadOwn(file)
	if err != nil {
		return nil, err
	}
	fields := object.Decode(manifest)
	if fields == nil {
		return nil, errors.New("it is not an object")
	}
	return object.FromPair(fields, nil), nil
}

func toYAML(v any) []byte { return yamldoc.FromJSON(object.Encode(v)) }
