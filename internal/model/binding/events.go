package binding

import (
	"cmp"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Event is something that happens to a binding.
type Event interface{ happenTo(*record.Binding) }

// Apply is the transition function. It changes the binding in place.
func Apply(b *record.Binding, e Event) { e.happenTo(b) }

// Picked says that the placement wants the cluster. One that is being cleaned up finishes that first, and then starts afresh.
type Picked struct{}

func (Picked) happenTo(b *record.Binding) {
	if b.State = record.Scheduled; b.Current.Snapshot != nil && !b.Evicted {
		b.State = record.Bound
	}
}

// Dropped says that the placement no longer wants the cluster. Its objects stay until a withdrawal is granted.
type Dropped struct{ Evicted bool }

func (e Dropped) happenTo(b *record.Binding) {
	b.State, b.Evicted, b.Refusal = record.Unscheduled, b.Evicted || e.Evicted, nil
}

// Authorised adds a pending grant, whose number is above all that the binding knows.
type Authorised struct{ record.Grant }

func (e Authorised) happenTo(b *record.Binding) {
	b.Grants = append(b.Grants, e.Grant)
	// The cluster may get these objects before the next push, so they enter the inventory now.
	if e.Snapshot == nil || slices.Contains(b.Inventory, *e.Snapshot) {
		return
	}
	// A cluster that misses one release takes it up when it answers, even with git down. One that misses more needs a push first.
	if !b.UnreachableTime.IsZero() && len(b.Inventory) > 1 {
		b.Withheld = append(b.Withheld, *e.Snapshot)
	}
	b.Inventory = slices.Sorted(slices.Values(append(b.Inventory, *e.Snapshot)))
}

// Moved makes a pending grant, which has been pushed, the current one. Older ones go.
type Moved struct {
	record.Grant
	// Untried is set if the cluster has so far only been compared with its content, which proves nothing.
	Untried bool
	// Late is set if the grant's stage has gone on already.
	Late bool
	// StillBehind is set if the stage that went on without the cluster is cleared for something newer.
	StillBehind bool
}

func (e Moved) happenTo(b *record.Binding) {
	same := e.Snapshot != nil && b.Current.Gives(*e.Snapshot) && !e.Untried
	switch {
	case e.Revert || e.Untried:
		b.Previous = nil
	case (b.Proven || b.Current.Revert) && (!same || b.Current.Order != e.Order):
		// What a revert returns to has been healthy before, even if the cluster is not back on it yet.
		b.Previous = b.Current.Snapshot
	}
	b.Current, b.Refusal, b.Missed, b.Proven = e.Grant, nil, false, b.Proven && same
	b.CatchingUp = e.Late && !b.Proven && !e.Revert && !e.Withdraws()
	b.Grants = slices.DeleteFunc(b.Grants, func(other record.Grant) bool { return other.Number <= e.Number })
	if e.Withdraws() || !e.StillBehind {
		b.Behind = ""
	}
	if b.Lapsed <= e.Number {
		b.Lapsed, b.LapsedSnapshot = 0, nil
	}
	if b.State == record.Scheduled && !e.Withdraws() {
		b.State = record.Bound
	}
}

// Reshaped gives a workload's batch its next shape, which has been pushed. Writes are stamped
// with the shape's number from then on, so that a process which knows an earlier shape undoes none.
type Reshaped struct{ Workload object.Key }

func (e Reshaped) happenTo(b *record.Binding) {
	for i, under := range b.Batches {
		if under.Workload == e.Workload {
			b.Batches[i].Shape, b.Batches[i].Next, b.Floor = *under.Next, nil, max(b.Floor, under.Next.Intent)
		}
	}
	b.Batches = slices.DeleteFunc(b.Batches, func(under record.Batch) bool { return under.Phase == record.BatchReleased })
}

// Found is for a record that is being made up: the cluster is taken to hold a grant's content, and nothing else.
type Found struct{ record.Grant }

func (e Found) happenTo(b *record.Binding) {
	b.State, b.Current, b.Grants, b.Inventory = record.Bound, e.Grant, nil, []int{*e.Snapshot}
}

// Healthy says that the cluster has been seen healthy on its current grant. Of a withdrawal that proves nothing.
type Healthy struct{}

func (Healthy) happenTo(b *record.Binding) { b.Proven, b.CatchingUp = b.Current.Snapshot != nil, false }

// PassedOver says that a stage goes on without the cluster. InMidMove is set if it had the stage's grant, and was not done with it.
type PassedOver struct {
	Stage     string
	InMidMove bool
}

func (e PassedOver) happenTo(b *record.Binding) {
	b.Behind, b.Missed = e.Stage, b.Missed || e.InMidMove
	b.CatchingUp = b.CatchingUp && !b.Missed
}

// Resumed lets a Missed binding go on with its move.
type Resumed struct{}

func (Resumed) happenTo(b *record.Binding) { b.Missed, b.CatchingUp = false, !b.Current.Withdraws() }

// Level says that the stage which went on without the cluster has nothing newer for it.
type Level struct{}

func (Level) happenTo(b *record.Binding) { b.Behind = "" }

// Searched says that the cluster was searched for all of its inventory, and is not ahead of its record.
type Searched struct {
	// Live reports whether something may still use a pending grant.
	Live func(record.Grant) bool
	// Clean is set if nothing of other snapshots is left there.
	Clean bool
}

func (e Searched) happenTo(b *record.Binding) {
	kept := b.Grants[:0]
	for i, g := range b.Grants {
		// An earlier process may still have a write under way, so a grant that is about to be replaced stays until it is.
		replaced := !b.Current.Withdraws() && i+1 < len(b.Grants) && e.Live(b.Grants[i+1])
		if replaced || e.Live(g) {
			kept = append(kept, g)
		} else if g.Number > b.Lapsed {
			b.Lapsed, b.LapsedSnapshot = g.Number, cmp.Or(g.Snapshot, b.LapsedSnapshot)
		}
	}
	if b.Grants = kept; e.Clean {
		b.Inventory = slices.DeleteFunc(b.Inventory, func(index int) bool { return !granted(b, index) })
	}
}

// Sheds reports whether a search that finds nothing would take a snapshot out of the inventory, with no grant lapsing.
func Sheds(b *record.Binding) bool {
	return slices.ContainsFunc(b.Inventory, func(index int) bool { return !granted(b, index) })
}

func granted(b *record.Binding, snapshot int) bool {
	return b.Current.Gives(snapshot) || slices.ContainsFunc(b.Grants, func(g record.Grant) bool { return g.Gives(snapshot) })
}

// Unanswered says that the cluster is away. It cannot hold what was withheld, so that goes with no search once nothing needs it.
type Unanswered struct {
	Now time.Time
	// Live reports whether something may still use a pending grant.
	Live func(record.Grant) bool
}

func (e Unanswered) happenTo(b *record.Binding) {
	if b.UnreachableTime.IsZero() {
		b.UnreachableTime = e.Now
	}
	b.Grants = slices.DeleteFunc(b.Grants, func(g record.Grant) bool { return slices.ContainsFunc(b.Withheld, g.Gives) && !e.Live(g) })
	unused := func(index int) bool {
		return slices.Contains(b.Withheld, index) && !granted(b, index) && !writes(b, index)
	}
	b.Inventory = slices.DeleteFunc(b.Inventory, unused)
	b.Withheld = slices.DeleteFunc(b.Withheld, func(index int) bool { return !slices.Contains(b.Inventory, index) })
}

// Answered says that the cluster can be reached. What was withheld may be written once that has been pushed.
type Answered struct{}

func (Answered) happenTo(b *record.Binding) { b.UnreachableTime, b.Withheld = time.Time{}, nil }

// WrittenLate says that a write arrived with a grant that had been taken back. Its stamp does not count as a move.
type WrittenLate struct {
	Stamp int64
	// OnRecord reports whether a snapshot is still kept.
	OnRecord func(index int) bool
}

func (e WrittenLate) happenTo(b *record.Binding) {
	b.Floor = e.Stamp
	// The search that took it out of the inventory came before the write.
	if index := b.LapsedSnapshot; index != nil && e.OnRecord(*index) && !slices.Contains(b.Inventory, *index) {
		b.Inventory = slices.Sorted(slices.Values(append(b.Inventory, *index)))
	}
}

// Withdrawn starts a binding afresh, for a cluster that was picked again while it was being cleaned up. Its history stays.
type Withdrawn struct{ Floor int64 }

func (e Withdrawn) happenTo(b *record.Binding) {
	*b.BindingStatus = record.BindingStatus{State: record.Scheduled, Score: b.Score, Floor: e.Floor, Versions: b.Versions}
}
