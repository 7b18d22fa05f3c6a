package binding

import (
	"fmt"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Check returns the first invariant that a binding breaks, or nil.
func Check(b *record.Binding) error {
	phase, content := PhaseOf(b), b.Current.Snapshot != nil
	numbers, listed := []int64{b.Current.Number}, true
	for _, g := range b.Grants {
		numbers = append(numbers, g.Number)
	}
	for _, g := range append(slices.Clone(b.Grants), b.Current) {
		listed = listed && (g.Snapshot == nil || slices.Contains(b.Inventory, *g.Snapshot))
	}
	unlisted := func(index int) bool { return !slices.Contains(b.Inventory, index) }
	for _, invariant := range []struct {
		holds bool
		says  string
	}{
		{rises(numbers), "each pending grant is newer than the one before, and than the current one"},
		{listed && rises(b.Inventory), "the inventory lists each granted snapshot, once and in order"},
		{len(b.Withheld) == 0 || !b.UnreachableTime.IsZero(), "only a cluster that is away has content withheld"},
		{!slices.ContainsFunc(b.Withheld, unlisted), "what is withheld is in the inventory"},
		{b.Lapsed == 0 || b.Lapsed > b.Current.Number, "a lapsed grant is forgotten once a newer one is current"},
		{phase != Empty || !content && !b.Proven && !b.Missed && b.Previous == nil, "with no grant, nothing has been sent, proven or missed"},
		{!b.Missed || !b.Proven && b.Behind != "", "a missed move is unproven, and names the stage that went on"},
		{!b.CatchingUp || phase == CatchingUp, "only an update is a catching up"},
		{b.State != record.Bound || content, "a bound cluster has content"},
		{content || len(b.Batches) == 0 && !b.Proven, "batches and proof belong to content"},
	} {
		if !invariant.holds {
			return fmt.Errorf("%s is %s, and it is not so that %s", b.Cluster, phase, invariant.says)
		}
	}
	return nil
}

// CheckFleet checks every binding, and that the record has given out the grants and kept the snapshots that they name.
func CheckFleet(fleet *record.Fleet) error {
	for _, p := range fleet.SortedPlacements() {
		for _, b := range p.Status.Bindings {
			if err := Check(b); err != nil {
				return fmt.Errorf("%s: %w", p.ID, err)
			}
			unknown := func(g record.Grant) bool { return g.Number > fleet.Ledger.Grants }
			if unknown(b.Current) || slices.ContainsFunc(b.Grants, unknown) {
				return fmt.Errorf("%s: %s has a grant that was never given out", p.ID, b.Cluster)
			}
			if slices.ContainsFunc(b.Inventory, func(index int) bool { return p.Snapshot(index) == nil }) {
				return fmt.Errorf("%s: %s may hold a snapshot that is gone", p.ID, b.Cluster)
			}
		}
	}
	return nil
}

func rises[T int | int64](values []T) bool {
	return slices.IsSorted(values) && len(slices.Compact(slices.Clone(values))) == len(values)
}
