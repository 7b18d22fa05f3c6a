// Package window decides when updates may start on a cluster.
package window

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Images built from scratch have no zone files.

	"github.com/robfig/cron/v3"

	"github.com/fleetwave/fleetwave/internal/model/api"
)

// Window is a checked RolloutWindow.
type Window struct {
	name        string
	spec        api.WindowSpec
	zone        *time.Location
	schedule    cron.Schedule
	from, until time.Time
}

// Parse checks a window. On failure it also names the field at fault.
func Parse(name string, spec api.WindowSpec) (w *Window, field string, err error) {
	w = &Window{name: name, spec: spec}
	if w.zone, err = time.LoadLocation(spec.TimeZone); err != nil || spec.TimeZone == "Local" {
		return nil, "timeZone", fmt.Errorf("unknown time zone %q; use a name such as Europe/Berlin", spec.TimeZone)
	}
	switch dated := spec.From != "" || spec.Until != ""; {
	case dated == (spec.Schedule != ""), dated && spec.Duration.Duration != 0:
		return nil, "schedule", errors.New("give either schedule and duration, or from and until")
	case dated:
		field, err = w.parseDates()
	case spec.Duration.Duration < time.Minute || spec.Duration.Duration > 366*24*time.Hour:
		return nil, "duration", errors.New("a schedule needs a duration from 1m to a year, such as 8h")
	default:
		field, err = "schedule", w.parseSchedule()
	}
	if err != nil {
		return nil, field, err
	}
	return w, "", nil
}

func (w *Window) parseDates() (field string, err error) {
	if w.from, err = ParseTime(w.spec.From, w.zone); err != nil {
		return "from", err
	}
	if w.until, err = ParseTime(w.spec.Until, w.zone); err == nil && !w.until.After(w.from) {
		err = errors.New("must be later than from")
	}
	return "until", err
}

// ParseTime reads a date or a time. One without an offset is taken in the given zone.
func ParseTime(s string, zone *time.Location) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, s, zone); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write 2026-12-24, 2026-12-24T18:00 or 2026-12-24T18:00:00Z", s)
}

func (w *Window) parseSchedule() (err error) {
	text := strings.TrimSpace(w.spec.Schedule)
	if strings.Contains(text, "TZ=") {
		return errors.New("put the zone in timeZone, not in the schedule")
	}
	if strings.HasPrefix(text, "@every") {
		return errors.New("@every has no fixed start; use five cron fields")
	}
	if w.schedule, err = cron.ParseStandard(text); err != nil {
		return fmt.Errorf("%w; use five cron fields, such as \"0 9 * * MON-THU\"", err)
	}
	if w.schedule.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return errors.New("no date matches this schedule")
	}
	return nil
}

// nextStart returns the first start after t. The schedule runs on the wall clock,
// so that a start in a skipped hour moves forward by the gap instead of being
// lost, and one in a repeated hour counts once, the first time.
func (w *Window) nextStart(t time.Time) time.Time {
	_, earlier := t.Add(-3 * time.Hour).In(w.zone).Zone()
	_, offset := t.In(w.zone).Zone()
	for wall := t.UTC().Add(time.Duration(min(earlier, offset)) * time.Second); ; {
		if wall = w.schedule.Next(wall); wall.IsZero() {
			return wall
		}
		if start := w.instant(wall); start.After(t) {
			return start
		}
	}
}

func (w *Window) instant(wall time.Time) time.Time {
	const day = 24 * time.Hour
	_, before := wall.Add(-day).In(w.zone).Zone()
	_, after := wall.Add(day).In(w.zone).Zone()
	for _, offset := range []int{before, after} {
		t := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := t.In(w.zone).Zone(); actual == offset {
			return t
		}
	}
	return wall.Add(-time.Duration(before) * time.Second)
}

// span returns the period that holds t, or else the next one. Both times are zero if there is none.
func (w *Window) span(t time.Time) (start, end time.Time) {
	if w.schedule == nil {
		if t.Before(w.until) {
			return w.from, w.until
		}
		return start, end
	}
	if start = w.nextStart(t.Add(-w.spec.Duration.Duration)); start.IsZero() {
		return start, end
	}
	return start, start.Add(w.spec.Duration.Duration)
}

// Binds reports whether the window applies to a placement on a cluster.
func (w *Window) Binds(placement string, labels map[string]string) bool {
	return (len(w.spec.PlacementNames) == 0 || slices.Contains(w.spec.PlacementNames, placement)) &&
		(w.spec.ClusterSelector == nil || api.Matches(w.spec.ClusterSelector, labels))
}

// ParseAll returns those that are valid, by name.
func ParseAll(specs map[string]api.WindowSpec) (windows []*Window) {
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		if w, _, err := Parse(name, specs[name]); err == nil {
			windows = append(windows, w)
		}
	}
	return windows
}

// Binding returns the windows that apply to a placement on a cluster.
func Binding(windows []*Window, placement string, labels map[string]string) []*Window {
	return slices.DeleteFunc(slices.Clone(windows), func(w *Window) bool { return !w.Binds(placement, labels) })
}

// FirstGap returns the first time that some windows forbid and their successors allow, and the window that forbade it. That is "" if none is found.
func FirstGap(old, next []*Window, now time.Time) (by string, at time.Time) {
	const maxSteps = 2000
	for step, t := 0, now; step < maxSteps && !t.IsZero(); step++ {
		closed, _ := obstacle(old, t)
		if still, _ := obstacle(next, t); closed != "" && still == "" {
			return closed, t
		}
		var edge time.Time
		for _, w := range slices.Concat(old, next) {
			start, end := w.span(t)
			for _, change := range []time.Time{start, end} {
				if change.After(t) && (edge.IsZero() || change.Before(edge)) {
					edge = change
				}
			}
		}
		t = edge
	}
	return "", time.Time{}
}

// Verdict says whether updates may start.
type Verdict struct {
	Open bool
	// By names the window that is in the way.
	By string
	// Next is the next opening. It is zero if none was found.
	Next time.Time
}

// SearchedAtLeast is how far ahead Check is sure to look. Each of its steps is a minute or more.
const SearchedAtLeast = 24 * time.Hour

// Check judges the windows that bind one cluster. Deny beats Allow, and with no
// Allow window every time is allowed.
func Check(windows []*Window, now time.Time) Verdict {
	by, next := obstacle(windows, now)
	verdict := Verdict{Open: by == "", By: by}
	const maxSteps = 2000
	for step := 0; step < maxSteps && !next.IsZero(); step++ {
		blocker, later := obstacle(windows, next)
		if blocker == "" {
			verdict.Next = next.UTC()
			break
		}
		next = later
	}
	return verdict
}

// obstacle names a window that forbids t, and the earliest time at which that may change.
func obstacle(windows []*Window, t time.Time) (by string, until time.Time) {
	allowed := false
	for _, w := range windows {
		start, end := w.span(t)
		inside := !start.IsZero() && !start.After(t)
		switch {
		case w.spec.Type == api.Deny && inside:
			return w.name, end
		case w.spec.Type == api.Deny:
		case inside:
			allowed = true
		case by == "" || !start.IsZero() && (until.IsZero() || start.Before(until)):
			by, until = w.name, start
		}
	}
	if allowed {
		return "", time.Time{}
	}
	return by, until
}

// Calendar judges the windows at one moment. A search for the next opening may take thousands of steps, so clusters share it.
type Calendar struct {
	windows  []*Window
	now      time.Time
	verdicts map[string]Verdict
}

// NewCalendar takes all the windows that there are.
func NewCalendar(windows []*Window, now time.Time) Calendar {
	return Calendar{windows, now, map[string]Verdict{}}
}

// Check judges a placement on a cluster.
func (c Calendar) Check(placement string, labels map[string]string) Verdict {
	binding, names := Binding(c.windows, placement, labels), ""
	for _, w := range binding {
		names += w.name + "\n"
	}
	verdict, known := c.verdicts[names]
	if !known && len(binding) > 0 {
		verdict = Check(binding, c.now)
		c.verdicts[names] = verdict
	}
	verdict.Open = verdict.By == ""
	return verdict
}
