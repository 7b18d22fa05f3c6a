// Package admission decides whether a cluster may be moved now.
//
// Runs, rolling updates, catching up, rollbacks and withdrawals each state a
// Want. One table of gates admits it, or says what it waits for. A gate binds
// every want but those whose cause it spares by name.
package admission

import (
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/window"
)

// Cause is why a cluster should move.
type Cause int

// The causes.
const (
	// Release is content that a run or a rolling update sends, or that a cluster catches up with.
	Release Cause = iota
	// Rollback is a person's return to content that has passed here before.
	Rollback
	// Revert is the return of a cluster to what it had before a release failed.
	Revert
	// Withdrawal takes the placement off a cluster that it no longer picks.
	Withdrawal
	// Eviction takes it off a cluster that a person has named.
	Eviction
)

// Want asks that a cluster hold some content, or lose the placement.
type Want struct {
	Binding *record.Binding
	// Grant has no number yet.
	Grant record.Grant
	Cause Cause
	// WaivesWindows is set by a run's waiver, and for a withdrawal that deletes nothing.
	WaivesWindows bool
	// Lane, if set, is shared with the clusters that move beside this one.
	Lane *Lane
}

func (w Want) withdraws() bool { return w.Grant.Snapshot == nil }

// Lane is a group of clusters that share a limit on concurrency, and one on failures.
type Lane struct {
	MaxConcurrency, MaxFailures int
	InFlight, Failed            []string
}

// Enter gives a cluster a place in the lane, which may be nil.
func (l *Lane) Enter(cluster string) {
	if l != nil && !slices.Contains(l.InFlight, cluster) {
		l.InFlight = append(l.InFlight, cluster)
	}
}

// Scene is what the gates look at. They change none of it.
type Scene struct {
	Now   time.Time
	Fleet *record.Fleet
	// Placement is the one whose wants are judged.
	Placement *record.Placement
	Windows   window.Calendar
	// Frozen is why nothing new may be authorised and nothing deleted, or "". Stopped is set if the operator is that reason.
	Frozen  string
	Stopped bool
	// Healthy reports whether this process has seen a binding of any placement healthy on what it now holds.
	Healthy func(placement string, b *record.Binding) bool
}
