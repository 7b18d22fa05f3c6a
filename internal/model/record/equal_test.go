package record

import (
	"testing"

	"github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func TestBindingsThatDifferInAnyFieldAreNotEqual(t *testing.T) {
	again := map[string]*BindingStatus{}
	for path, status := range fixture.WithEachField[BindingStatus] {
		again[path] = status
	}
	for path, status := range fixture.WithEachField[BindingStatus] {
		if status.equal(&BindingStatus{}) || !status.equal(again[path]) {
			t.Errorf("%s is not compared by its value", path)
		}
	}
}
