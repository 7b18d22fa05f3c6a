package binding_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/binding"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

func content(number int64, snapshot int) record.Grant {
	return record.Grant{Number: number, Snapshot: &snapshot, Order: snapshot}
}

func describe(b *record.Binding) string {
	previous := "none"
	if b.Previous != nil {
		previous = fmt.Sprint(*b.Previous)
	}
	return fmt.Sprintf("%s %s, %d pending, inventory %v, previous %s", b.State, binding.PhaseOf(b), len(b.Grants), b.Inventory, previous)
}

func TestABindingsLife(t *testing.T) {
	revert, withdrawal := record.Grant{Number: 5, Snapshot: new(1), Revert: true}, record.Grant{Number: 6}
	nothing := func(record.Grant) bool { return false }
	b := binding.New("a", 0)
	for _, step := range []struct {
		event binding.Event
		want  string
	}{
		{binding.Picked{}, "Scheduled Empty, 0 pending, inventory [], previous none"},
		{binding.Authorised{Grant: content(1, 0)}, "Scheduled Empty, 1 pending, inventory [0], previous none"},
		{binding.Moved{Grant: content(1, 0)}, "Bound Updating, 0 pending, inventory [0], previous none"},
		{binding.Healthy{}, "Bound Proven, 0 pending, inventory [0], previous none"},

		{binding.Authorised{Grant: content(2, 1)}, "Bound Proven, 1 pending, inventory [0 1], previous none"},
		{binding.Moved{Grant: content(2, 1)}, "Bound Updating, 0 pending, inventory [0 1], previous 0"},
		{binding.PassedOver{Stage: "prod", InMidMove: true}, "Bound Missed, 0 pending, inventory [0 1], previous 0"},
		{binding.Resumed{}, "Bound CatchingUp, 0 pending, inventory [0 1], previous 0"},
		{binding.Healthy{}, "Bound Proven, 0 pending, inventory [0 1], previous 0"},

		{binding.Authorised{Grant: content(3, 2)}, "Bound Proven, 1 pending, inventory [0 1 2], previous 0"},
		{binding.Searched{Live: nothing}, "Bound Proven, 0 pending, inventory [0 1 2], previous 0"},
		{binding.Searched{Live: nothing, Clean: true}, "Bound Proven, 0 pending, inventory [1], previous 0"},

		{binding.Authorised{Grant: content(4, 3)}, "Bound Proven, 1 pending, inventory [1 3], previous 0"},
		{binding.Moved{Grant: content(4, 3), Late: true}, "Bound CatchingUp, 0 pending, inventory [1 3], previous 1"},
		{binding.Authorised{Grant: revert}, "Bound CatchingUp, 1 pending, inventory [1 3], previous 1"},
		{binding.Moved{Grant: revert, Late: true}, "Bound Updating, 0 pending, inventory [1 3], previous none"},

		{binding.Dropped{}, "Unscheduled Updating, 0 pending, inventory [1 3], previous none"},
		{binding.Authorised{Grant: withdrawal}, "Unscheduled Updating, 1 pending, inventory [1 3], previous none"},
		{binding.Moved{Grant: withdrawal}, "Unscheduled Withdrawing, 0 pending, inventory [1 3], previous 1"},
		{binding.Picked{}, "Scheduled Withdrawing, 0 pending, inventory [1 3], previous 1"},
		{binding.Withdrawn{Floor: 6}, "Scheduled Empty, 0 pending, inventory [], previous none"},
	} {
		binding.Apply(b, step.event)
		if got := describe(b); got != step.want {
			t.Fatalf("after %T: got %s, want %s", step.event, got, step.want)
		}
		if err := binding.Check(b); err != nil {
			t.Fatalf("after %T: %v", step.event, err)
		}
	}
}

func TestAGrantThatIsAboutToBeReplacedStaysUnlessItWouldHoldUpAWithdrawal(t *testing.T) {
	for current, want := range map[*int]int{new(0): 2, nil: 1} {
		b := &record.Binding{BindingStatus: &record.BindingStatus{Current: record.Grant{Number: 1, Snapshot: current}, Grants: []record.Grant{content(2, 1), {Number: 3}}}}
		if binding.Apply(b, binding.Searched{Live: record.Grant.Withdraws}); len(b.Grants) != want {
			t.Errorf("%s: got %v, want %d grants", binding.PhaseOf(b), b.Grants, want)
		}
	}
}

func TestEachInvariantCanFail(t *testing.T) {
	for want, spoil := range map[string]func(*record.Binding){
		"each pending grant is newer": func(b *record.Binding) { b.Grants = []record.Grant{content(2, 0)} },
		"the inventory lists":         func(b *record.Binding) { b.Grants = []record.Grant{content(3, 1)} },
		"only a cluster that is away": func(b *record.Binding) { b.Withheld = []int{0} },
		"what is withheld":            func(b *record.Binding) { b.UnreachableTime, b.Withheld = time.Unix(1, 0), []int{1} },
		"a lapsed grant":              func(b *record.Binding) { b.Lapsed = 1 },
		"with no grant":               func(b *record.Binding) { b.Current.Number = 0 },
		"a missed move":               func(b *record.Binding) { b.Missed = true },
		"only an update":              func(b *record.Binding) { b.Proven, b.CatchingUp = true, true },
		"a bound cluster":             func(b *record.Binding) { b.Current.Snapshot = nil },
		"batches and proof": func(b *record.Binding) {
			b.State, b.Current.Snapshot, b.Batches = record.Unscheduled, nil, []record.Batch{{}}
		},
		"never given out":         func(b *record.Binding) { b.Current.Number = 4 },
		"a snapshot that is gone": func(b *record.Binding) { b.Inventory = []int{0, 1} },
	} {
		b := binding.New("a", 0)
		binding.Apply(b, binding.Found{Grant: content(2, 0)})
		fleet := &record.Fleet{Ledger: record.Ledger{Grants: 3}, Placements: map[string]*record.Placement{
			"shop": {ID: "shop", Snapshots: []record.Snapshot{{Index: 0}}, Status: record.PlacementStatus{Bindings: []*record.Binding{b}}},
		}}
		if err := binding.CheckFleet(fleet); err != nil {
			t.Fatal(err)
		}
		if spoil(b); !strings.Contains(fmt.Sprint(binding.CheckFleet(fleet)), want) {
			t.Errorf("got %v, want %q", binding.CheckFleet(fleet), want)
		}
	}
}
