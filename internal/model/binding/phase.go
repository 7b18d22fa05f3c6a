// Package binding is the state machine of one placement on one cluster.
//
// PhaseOf names where a binding stands, Apply is the only thing that moves it,
// and Check holds what is true in every phase. Whether it may move is for
// others to say. docs/architecture.md has the diagram.
package binding

import (
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Phase is how far a binding has got with its grant. It follows from the stored fields, and is not stored itself.
type Phase string

// The phases.
const (
	// Empty bindings have been sent nothing.
	Empty Phase = "Empty"
	// Updating ones hold content that has not been healthy there yet.
	Updating Phase = "Updating"
	// CatchingUp is Updating, after the stage has gone on. No run waits for the cluster.
	CatchingUp Phase = "CatchingUp"
	// Missed ones were lost before their move was done. They are only looked at, until the gates let them resume it.
	Missed Phase = "Missed"
	// Proven ones hold content that has been healthy there, whatever its health is now.
	Proven Phase = "Proven"
	// Withdrawing ones are having their objects deleted.
	Withdrawing Phase = "Withdrawing"
)

// PhaseOf returns a binding's phase.
func PhaseOf(b *record.Binding) Phase {
	switch {
	case b.Current.Number == 0:
		return Empty
	case b.Missed:
		return Missed
	case b.Current.Withdraws():
		return Withdrawing
	case b.Proven:
		return Proven
	case b.CatchingUp:
		return CatchingUp
	}
	return Updating
}

// Withholds reports whether a version of a binding, which may be nil, forbids writing what b is held at.
func Withholds(version, b *record.Binding) bool {
	return version != nil && slices.ContainsFunc(version.Withheld, func(index int) bool { return writes(b, index) })
}

// writes reports whether holding a cluster at its binding takes a snapshot's objects.
func writes(b *record.Binding, snapshot int) bool {
	return b.Current.Gives(snapshot) ||
		slices.ContainsFunc(b.Batches, func(under record.Batch) bool { return under.From == snapshot || under.To == snapshot })
}

// New returns the binding for a cluster that has never been picked. Stamps up to floor are older than it.
func New(cluster string, floor int64) *record.Binding {
	return &record.Binding{Cluster: cluster, BindingStatus: &record.BindingStatus{State: record.Unscheduled, Floor: floor}}
}
