package status

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

func TestBindingsThatShareTheirTextAreWrittenAsAnyOther(t *testing.T) {
	for _, push := range busyFleet(t).Pushes {
		for id, p := range push.Fleet.Placements {
			if diff := cmp.Diff(string(toYAML(p)), string(appendStatus(nil, p, nameLines{}))); diff != "" {
				t.Fatalf("%s at %s:\n%s", id, push.Time, diff)
			}
		}
	}
}

func TestBindingsThatShareTheirTextAreReadAsAnyOther(t *testing.T) {
	edits := map[string]*strings.Replacer{
		"none":                     strings.NewReplacer(),
		"a name that needs quotes": strings.NewReplacer("- clusterName: prod", `- clusterName: "1" #`),
		"a comment after a name":   strings.NewReplacer("\n    state:", " # note\n    state:"),
		"a binding laid out anew":  strings.NewReplacer("  - clusterName: staging", "  -\n    clusterName: staging"),
		"Windows line endings":     strings.NewReplacer("\n", "\r\n"),
		"a mistake":                strings.NewReplacer("proven: true", "proven: [true"),
	}
	shortcuts := 0
	for _, push := range busyFleet(t).Pushes {
		for id, p := range push.Fleet.Placements {
			for name, edit := range edits {
				text := []byte(edit.Replace(string(toYAML(p))))
				open := func() *decoder {
					return &decoder{names: []string{statusFile}, lines: nameLines{}, load: func(string) []byte { return text }}
				}
				plain, byTwins, want := open(), open(), &record.Placement{}
				plain.read(statusFile, want)
				if got := byTwins.status(statusFile); !reflect.DeepEqual(got, want) || fmt.Sprint(byTwins.err) != fmt.Sprint(plain.err) {
					t.Fatalf("%s at %s, with the edit %q: got %v and\n%s\nwant %v and\n%s", id, push.Time, name, byTwins.err, toYAML(got), plain.err, toYAML(want))
				}
				if name == "none" && open().statusByTwins(text) != nil {
					shortcuts++
				}
			}
		}
	}
	if shortcuts == 0 {
		t.Error("no file was read by its twins")
	}
}
