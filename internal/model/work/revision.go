package work

import (
	"encoding/json"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Revision asks for a commit of the source. It is comparable.
type Revision struct {
	// Name is a tag, or a commit's id.
	Name string
	// Fresh asks that every remote which the commit names be fetched as it is now. Otherwise only the pins are.
	Fresh bool
	// guests and pins are JSON.
	guests, pins string
}

// RevisionFor asks for a commit as a snapshot has it. Its charts are also rendered for guests: the labels of clusters that came after it.
func RevisionFor(name string, pins []api.Pin, guests []map[string]string) Revision {
	r := Revision{Name: name}
	if len(guests) > 0 {
		r.guests = string(object.Encode(guests))
	}
	if len(pins) > 0 {
		r.pins = string(object.Encode(pins))
	}
	return r
}

// Guests returns their labels, or nil.
func (r Revision) Guests() (guests []map[string]string) {
	// It is empty, or we encoded it.
	_ = json.Unmarshal([]byte(r.guests), &guests)
	return guests
}

// Pins returns them without their archives, or nil.
func (r Revision) Pins() (pins []api.Pin) {
	_ = json.Unmarshal([]byte(r.pins), &pins)
	return pins
}
