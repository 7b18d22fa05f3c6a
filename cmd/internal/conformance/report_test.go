package conformance

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestTheDocsListWhatIsMeant(t *testing.T) {
	page, err := os.ReadFile("../../../docs/testing.md")
	must(t, err)
	_, table, _ := strings.Cut(string(page), "| Meant difference | Reason |\n|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	var want []string
	for _, row := range meant {
		want = append(want, fmt.Sprintf("| %s | %s |", row.name, row.reason))
	}
	equal(t, strings.Split(table, "\n"), want)
}

func TestAReportPassesOnlyOnEvidence(t *testing.T) {
	same, refused := Result{}, Result{Refusal: "install: no"}
	differs := Result{Refusal: "upgrade: no", Differences: []Difference{{Step: Install, Check: Hooks, Detail: "others"}}}
	for counts, tc := range map[string]struct {
		report Report
		passed bool
	}{
		"2 tried, 1 equal, 0 differing, 1 refused by helm":                     {Report{same, refused}, true},
		"1 tried, 0 equal, 0 differing, 1 refused by helm":                     {Report{refused}, false},
		"2 tried, 1 equal, 1 differing, 0 refused by helm":                     {Report{same, differs}, false},
		"2 tried, 1 equal, 0 differing, 0 refused by helm, 1 could not be run": {Report{same, {Err: errors.New("no disk")}}, false},
	} {
		var out strings.Builder
		if tc.report.Print(&out); !strings.HasSuffix(out.String(), counts+"\n") || tc.report.Passed() != tc.passed {
			t.Errorf("want %q and passed %t, got passed %t and:\n%s", counts, tc.passed, tc.report.Passed(), &out)
		}
	}
}
