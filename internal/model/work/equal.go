package work

import (
	"maps"
	"reflect"
	"slices"
	"time"
)

// Every decision compares an assignment for each binding, so this does without reflection. A test finds any field that is missing here.

// AsksTheSame reports whether two assignments differ in nothing but their hints. It compares renderings by identity: they are shared, and large.
func (a *Assignment) AsksTheSame(b *Assignment) bool {
	return a.Terms == b.Terms && a.sameContent(b) && a.sameRestraints(b) && a.sameRules(b)
}

// HasHintsOf compares what a cluster needs no pass for: its turn in the queue, and what it has told us itself.
func (a *Assignment) HasHintsOf(b *Assignment) bool {
	return a.FirstInstall == b.FirstInstall && a.Pressing == b.Pressing && maps.Equal(a.Jobs, b.Jobs) && sameList(a.Warnings, b.Warnings)
}

func (a *Assignment) sameContent(b *Assignment) bool {
	return a.Wanted == b.Wanted && a.Claimed == b.Claimed && a.Proven == b.Proven && a.Rollback == b.Rollback && maps.Equal(a.Inventory, b.Inventory) &&
		slices.Equal(a.OnTheWay, b.OnTheWay) && slices.EqualFunc(a.Batches, b.Batches, Batch.equal)
}

func (a *Assignment) sameRestraints(b *Assignment) bool {
	return a.Paused == b.Paused && a.Suspended == b.Suspended && a.HandsOff == b.HandsOff && a.Provisional == b.Provisional &&
		a.Prune == b.Prune && a.Shedding == b.Shedding && a.Abandon == b.Abandon && slices.Equal(a.Spare, b.Spare) &&
		a.Recheck.Equal(b.Recheck) && a.Lapsing == b.Lapsing && maps.EqualFunc(a.HeldSince, b.HeldSince, time.Time.Equal)
}

func (a *Assignment) sameRules(b *Assignment) bool {
	return a.TakeFromShards == b.TakeFromShards && a.User == b.User && a.Namespace == b.Namespace && a.TakeOverFrom == b.TakeOverFrom &&
		a.Imported == b.Imported && sameList(a.IgnoreFields, b.IgnoreFields) && sameList(a.HealthRules, b.HealthRules)
}

func (b Batch) equal(o Batch) bool {
	return b.Stable == o.Stable && b.Update == o.Update && reflect.DeepEqual(b, o)
}

func sameList[T any](a, b []T) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0] || reflect.DeepEqual(a, b))
}
