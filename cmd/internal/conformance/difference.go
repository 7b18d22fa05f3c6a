package conformance

import (
	"fmt"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// Check names the way in which the tools differ.
type Check string

// The checks.
const (
	// Incomplete is a step that helm completed and Fleetwave did not.
	Incomplete Check = "incomplete"
	// Presence is an object that only one server has.
	Presence Check = "presence"
	// Cascade is an object that helm never deleted, and that only Fleetwave's server still has.
	Cascade Check = "cascade"
	// Field is a value that is not generated, and differs.
	Field Check = "field"
	// Generated is a value that helm makes anew each time, and that has the same shape under both.
	Generated Check = "generated"
	// Shape is such a value with another shape.
	Shape Check = "shape"
	// Copies are generated values that belong together only under helm.
	Copies Check = "copies"
	// Rotation is a generated value of ours that a later step changed.
	Rotation Check = "rotation"
	// Hooks are created and deleted in another order, or not at all.
	Hooks Check = "hooks"
	// Haste is a write made while a hook Job was still running.
	Haste Check = "haste"
	// Recreation is a hook that helm patches, and that Fleetwave deletes and creates.
	Recreation Check = "recreation"
	// WriteOrder and DeleteOrder are the chart's own objects, at another point among the hooks.
	WriteOrder  Check = "write order"
	DeleteOrder Check = "delete order"
	// Disturbance is a write or a change where none is due.
	Disturbance Check = "disturbance"
)

// Difference is one thing that the tools do not do alike.
type Difference struct {
	Step   Step
	Check  Check
	Object object.Key
	Path   object.Path
	// Helm and Ours are what each tool made: a value, an object, or a number of hook events.
	Helm, Ours any
	// Rendered is what the chart's template has at Path.
	Rendered any
	Detail   string
}

func (d Difference) String() string { return fmt.Sprintf("%s: %s", d.Step, d.describe()) }

// describe leaves out the step.
func (d Difference) describe() string {
	subject := string(d.Check)
	if d.Object != (object.Key{}) {
		subject += ": " + d.Object.String()
	}
	if d.Path != nil {
		subject += " " + d.Path.String()
	}
	if d.Detail != "" {
		return subject + ": " + text.Line(d.Detail)
	}
	helm, ours := excerpts(d.Helm, d.Ours)
	return fmt.Sprintf("%s: helm has %s, Fleetwave has %s", subject, helm, ours)
}

// excerpts shows two values from shortly before the first byte at which they part.
func excerpts(a, b any) (string, string) {
	const before, width = 30, 120
	textA, textB := show(a), show(b)
	common := 0
	for common < min(len(textA), len(textB)) && textA[common] == textB[common] {
		common++
	}
	if skipped := common - before; common > width/2 {
		textA, textB = "…"+textA[skipped:], "…"+textB[skipped:]
	}
	return text.Clip(strings.ToValidUTF8(textA, ""), width), text.Clip(strings.ToValidUTF8(textB, ""), width)
}

func show(value any) string {
	switch value := value.(type) {
	case absence:
		return "nothing"
	case string:
		return fmt.Sprintf("%q", value)
	}
	return string(object.Encode(value))
}
