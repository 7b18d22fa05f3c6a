package git_test

import (
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/remote/git"
)

func TestACommitIsNamedByItsHighestRelease(t *testing.T) {
	for tags, want := range map[string]string{
		"v1.2.0-rc.1 v1.2.0":       "v1.2.0",
		"v1.3.0-rc.1 v1.2.0":       "v1.2.0",
		"v1.2.0-rc.9 v1.2.0-rc.10": "v1.2.0-rc.10",
		"v1.9.0 v1.10.0":           "v1.10.0",
		"wip v1.2.0-rc.1":          "v1.2.0-rc.1",
		"latest stable":            "stable",
		"1.2.0 v1.2.0":             "v1.2.0",
	} {
		refs := git.Refs{"refs/heads/main": "commit"}
		for tag := range strings.FieldsSeq(tags) {
			refs["refs/tags/"+tag] = "commit"
		}
		if got := refs.Names()["commit"]; got != want {
			t.Errorf("of %s: got %q, want %q", tags, got, want)
		}
	}
}
