package decide

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/model/window"
)

// readHead takes from the head what concerns the whole fleet. The ledger changes only when all placements are decided.
func (d *decision) readHead(all bool) {
	var memory *record.Memory
	if d.Head != nil {
		world, confined := *d.World, d.Head.confine(d.Fleet)
		world.Head, memory = confined.head, confined.after
		d.World = &world
		d.failures = forRecord(d.Head.Problems, func(p api.Problem) bool { return isError(p) && !isOutage(p) })
		for _, p := range d.Head.Problems {
			if isOutage(p) {
				d.outages = append(d.outages, p)
			}
		}
		d.collectRequests()
		d.collectInterventions()
	}
	switch {
	case d.Stopped != "":
		d.unreadable = d.Stopped
	case d.FetchError != "" || d.Head == nil:
		d.unreadable = "the source cannot be fetched"
	case len(api.Errors(d.failures, "")) > 0:
		d.unreadable = "commit " + text.ShortCommit(d.Head.ID) + " is invalid"
	}
	if all {
		d.noteSource()
		d.noteWindows()
	}
	if all && d.unreadable == "" {
		if d.newHead || !d.fetching() {
			d.Fleet.Ledger.Memory = memory
		}
		d.noteClusters()
		d.noteArrivals()
	}
	d.windows = window.NewCalendar(window.ParseAll(d.Fleet.Ledger.Windows), d.Now)
}

func isWarning(p api.Problem) bool { return p.Warning }

func isOutage(p api.Problem) bool { return p.Contained && p.Outage() != api.NoOutage }

// forRecord picks problems, and leaves out their gaps, which are large and never stored.
func forRecord(problems []api.Problem, wanted func(api.Problem) bool) (picked []api.Problem) {
	for _, p := range problems {
		if wanted(p) {
			p.Gap = nil
			picked = append(picked, p)
		}
	}
	return picked
}

func (d *decision) say(weight record.Weight, format string, args ...any) {
	d.Events = append(d.Events, record.Event{Weight: weight, Message: fmt.Sprintf(format, args...)})
}

func (d *decision) noteSource() {
	source := &d.Fleet.Ledger.Source
	switch {
	case d.FetchError != "" && source.Error == "":
		// Only the first error is kept: later ones differ in detail, and each would be a commit.
		source.Error, source.ErrorTime = d.FetchError, d.stamp
		d.say(record.Trouble, "the source cannot be fetched, so nothing new starts: %s", d.FetchError)
	case d.FetchError == "" && source.Error != "":
		source.Error, source.ErrorTime = "", time.Time{}
		d.say(record.Milestone, "the source can be fetched again")
	}
	if d.Head == nil {
		return
	}
	moved := d.noteRemotes()
	if !moved && source.Revision == d.Head.ID && d.fetching() && len(d.failures) == 0 {
		return
	}
	const mostProblems = 100
	unreachable := forRecord(d.outages, func(p api.Problem) bool { return p.Outage() == api.Unreachable })
	for i, p := range unreachable {
		// The commit is not at fault.
		unreachable[i].Warning = true
		if !slices.ContainsFunc(source.Problems, func(told api.Problem) bool { return told.Message == p.Message }) {
			d.say(record.Trouble, "%s", p)
		}
	}
	source.Problems = slices.Concat(d.failures, unreachable, forRecord(d.Head.Problems, isWarning))
	source.Problems = source.Problems[:min(len(source.Problems), mostProblems)]
	if source.Revision != d.Head.ID {
		source.ReadTime = d.stamp
		d.say(record.Detail, "read commit %s", text.ShortCommit(d.Head.ID))
	} else if !moved {
		return
	}
	source.Revision, source.Heads, d.newHead = d.Head.ID, source.Heads+1, true
	for _, p := range d.failures[:min(len(d.failures), mostProblems)] {
		verdict := "is invalid"
		if p.Contained {
			verdict = "has an error that stops " + cmp.Or(text.List(p.Placements, 5), "no placement")
		}
		d.say(record.Trouble, "commit %s %s: %s", text.ShortCommit(d.Head.ID), verdict, p)
	}
}

// noteWindows lets an invalid commit add a Deny window, but lift none.
func (d *decision) noteWindows() {
	if d.Head == nil {
		return
	}
	windows := map[string]api.WindowSpec{}
	if d.unreadable != "" {
		maps.Copy(windows, d.Fleet.Ledger.Windows)
	}
	for name, w := range d.Head.Set.Windows {
		switch old, known := windows[name]; {
		case d.unreadable == "" || w.Spec.Type == api.Deny && !known:
			windows[name] = w.Spec
		case w.Spec.Type == api.Deny && !reflect.DeepEqual(old, w.Spec):
			windows[name+" (edited)"] = w.Spec
		}
	}
	if len(windows) == 0 {
		windows = nil
	}
	d.Fleet.Ledger.Windows = windows
}

func (d *decision) noteClusters() {
	clusters := map[string]*record.Cluster{}
	d.rebuilt = map[string]bool{}
	for name, c := range d.Head.Set.Clusters {
		clusters[name] = &record.Cluster{Name: name, Labels: c.Labels, HeldUntil: c.HeldUntil().UTC(), HoldReason: c.Annotations[api.ReasonAnnotation]}
		old := d.Fleet.Clusters[name]
		was := cmp.Or(old, &record.Cluster{}).Identity
		if clusters[name].Identity = cmp.Or(c.Annotations[api.IdentityAnnotation], was); was != "" && was != clusters[name].Identity {
			d.rebuilt[name], d.Urgent = true, true
			d.say(record.Milestone, "%s is accepted as rebuilt, with identity %s", name, clusters[name].Identity)
		}
		if reflect.DeepEqual(old, clusters[name]) {
			clusters[name] = old
		}
	}
	d.Fleet.Clusters, d.relabelled = clusters, !maps.Equal(clusters, d.Fleet.Clusters)
}

// noteIdentity records the identity that a cluster shows first.
func (d *decision) noteIdentity(name, identity string) {
	if c := d.Fleet.Clusters[name]; identity != "" && c != nil && c.Identity == "" {
		if !d.ownClusters {
			d.Fleet.Clusters, d.ownClusters = maps.Clone(d.Fleet.Clusters), true
		}
		d.Fleet.Clusters[name] = new(*c)
		d.Fleet.Clusters[name].Identity = identity
	}
}

func runArrival(id string) string      { return "run " + id }
func approvalArrival(id string) string { return "approval " + id }

// noteArrivals remembers the head at which each run and each bare approval was first seen.
func (d *decision) noteArrivals() {
	ledger, arrivals := &d.Fleet.Ledger, map[string]int{}
	arrive := func(key string) { arrivals[key] = cmp.Or(ledger.Arrivals[key], ledger.Source.Heads) }
	for _, runs := range []map[string]*api.Run{d.Head.Set.Runs, d.Head.Set.Broken} {
		for id := range runs {
			arrive(runArrival(id))
		}
	}
	for id, approval := range d.Head.Set.Approvals {
		if approval.Approved() && approval.Annotations[api.ContentAnnotation] == "" {
			arrive(approvalArrival(id))
		}
	}
	if ledger.Arrivals = arrivals; len(arrivals) == 0 {
		ledger.Arrivals = nil
	}
}
