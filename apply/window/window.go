// Package window decides when updates may start on a cluster. It is the public name of internal/model/window.
package window

import (
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/window"
)

type (
	// Window is a checked RolloutWindow.
	Window = window.Window
	// Verdict says whether updates may start.
	Verdict = window.Verdict
)

// Parse checks a window. On failure it also names the field at fault.
func Parse(name string, spec api.WindowSpec) (w *Window, field string, err error) {
	return window.Parse(name, spec)
}

// ParseTime reads a date or a time. One without an offset is taken in the given zone.
func ParseTime(s string, zone *time.Location) (time.Time, error) { return window.ParseTime(s, zone) }

// Check judges a moment by the windows that bind a cluster.
func Check(windows []*Window, now time.Time) Verdict { return window.Check(windows, now) }
