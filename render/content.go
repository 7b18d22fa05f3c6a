package render

import (
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

type (
	// Content is a placement's objects and overrides: what a snapshot holds.
	Content = contents.Content
	// Rendering is what one cluster gets.
	Rendering = contents.Rendering
	// Change is one thing that an override did.
	Change = contents.Change
)

// Selects reports whether an override's selector, in a namespace or none, takes an object.
func Selects(namespace string, s api.ResourceSelector, target *object.Object) bool {
	return contents.Selects(namespace, s, target)
}

// Unmarshal reads what Content.Marshal wrote.
func Unmarshal(data []byte) (*Content, error) { return contents.Unmarshal(data) }
