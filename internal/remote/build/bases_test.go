package build

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnAddressIsReadAsKustomizeReadsIt(t *testing.T) {
	commit := strings.Repeat("ab", 20)
	for address, want := range map[string]string{
		"https://github.com/org/repo//deploy/base?ref=v1&timeout=90": "git https://github.com/org/repo v1 deploy/base",
		"https://github.com/org/repo/deploy/base/?version=v1":        "git https://github.com/org/repo v1 deploy/base/",
		"github.com/org/repo?ref=" + commit:                          "git https://github.com/org/repo commit",
		"github.com:org/repo/deploy":                                 "git https://github.com/org/repo deploy",
		"git::https://git.example.com/a/b/c.git/deploy":              "git https://git.example.com/a/b/c.git deploy",
		"https://git.example.com/a/b/c.git//deploy?ref=feature/x":    "git https://git.example.com/a/b/c.git feature/x deploy",
		"git@git.example.com:org/repo.git//deploy":                   "git git@git.example.com:org/repo.git deploy",
		"ssh://git@git.example.com:2222/org/repo/deploy":             "git ssh://git@git.example.com:2222/org/repo deploy",
		"https://dev.example.com/org/project/_git/repo/deploy":       "git https://dev.example.com/org/project/_git/repo deploy",
		"https://example.com/org/repo/releases/v1/install.yaml":      "file https://example.com/org/repo/releases/v1/install.yaml",
		"https://example.com/install.yaml#sha256:00":                 "file https://example.com/install.yaml sha256:00",
	} {
		wanted, within, err := parseAddress(address, true)
		got := fmt.Sprintln(wanted.Type, wanted.URL, wanted.Ref.Name, strings.Replace(wanted.Ref.Commit, commit, "commit", 1), wanted.Ref.Digest, within)
		if got = strings.Join(strings.Fields(got), " "); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", address, got, err, want)
		}
	}
}
