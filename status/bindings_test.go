package status

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBindingsThatShareTheirTextAreWrittenAsAnyOther(t *testing.T) {
	for _, push := range busyFleet(t).Pushes {
		for id, p := range push.Fleet.Placements {
			if diff := cmp.Diff(string(toYAML(p)), string(statusText(p))); diff != "" {
				t.Fatalf("%s at %s:\n%s", id, push.Time, diff)
			}
		}
	}
}
