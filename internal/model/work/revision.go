package work

import (
	"encoding/json"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Revision asks for a commit of the source. It is comparable.
type Revision struct {
	// Name is a tag, or a commit's id.
	Name string
	// guests is JSON.
	guests string
}

// RevisionFor also asks that the charts be rendered for guests: the labels of clusters that came after the commit.
func RevisionFor(name string, guests []map[string]string) Revision {
	if len(guests) == 0 {
		return Revision{Name: name}
	}
	return Revision{name, string(object.Encode(guests))}
}

// Guests returns their labels, or nil.
func (r Revision) Guests() (guests []map[string]string) {
	// It is empty, or we encoded it.
	_ = json.Unmarshal([]byte(r.guests), &guests)
	return guests
}
