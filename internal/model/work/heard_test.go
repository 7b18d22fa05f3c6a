package work

import (
	"reflect"
	"testing"
)

func TestOnlyEqualReportsShareTheirMemory(t *testing.T) {
	listener, reports := NewListener(), []Report{{Identity: "a"}, {Identity: "b"}, {Identity: "c", Leftovers: 1}}
	var heard []Heard
	for _, report := range reports {
		heard = append(heard, listener.Hear("shop", report))
	}
	for i, want := range reports {
		if got := heard[i].Report(); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	if heard[0].shared != heard[1].shared {
		t.Error("two clusters that say the same have a report each")
	}
}
