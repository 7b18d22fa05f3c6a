package work

import (
	"slices"
	"testing"

	"github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func TestEachFieldOfAnAssignmentIsEitherAskedOrAHint(t *testing.T) {
	for path, a := range fixture.WithEachField[Assignment] {
		hint := slices.Contains([]string{".Pressing", ".FirstInstall", ".Jobs", ".Warnings"}, path)
		if a.AsksTheSame(&Assignment{}) != hint || a.HasHintsOf(&Assignment{}) == hint || !a.AsksTheSame(new(*a)) || !a.HasHintsOf(new(*a)) {
			t.Errorf("%s is not compared as it should be", path)
		}
	}
}
