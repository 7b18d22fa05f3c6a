package internal

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/fleetwave/fleetwave/"

// storeys are from the bottom up. A package imports from its own and from earlier ones. The middle floor is in the order of the data's path.
var storeys = []string{
	"internal/model/", "internal/remote/", "internal/testbed/", // the ground floor
	"source/", "render/", "apply/", "status/", // the middle floor
	"cmd/", // the roof
}

// scenario drives the middle floor for tests of several floors, so it can be nowhere else. No program imports it.
const scenario = "internal/testbed/scenario"

// outside matches what a package needs to reach anything beyond its own memory.
var outside = regexp.MustCompile(`^(os|os/.*|net|net/http|syscall|k8s\.io/client-go/.*|github\.com/go-git/.*)$`)

func storeyOf(name string) int {
	return slices.IndexFunc(storeys, func(prefix string) bool { return strings.HasPrefix(name+"/", prefix) })
}

// imports gives those of each package, without its tests'.
func imports(t *testing.T) map[string][]string {
	t.Helper()
	listed, err := exec.Command("go", "list", "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	byPackage := map[string][]string{}
	for line := range strings.Lines(string(listed)) {
		names := strings.Fields(line)
		byPackage[strings.TrimPrefix(names[0], module)] = names[1:]
	}
	return byPackage
}

func TestImportsOnlyGoDown(t *testing.T) {
	for name, imported := range imports(t) {
		if storeyOf(name) < 0 {
			t.Errorf("%s is on no floor", name)
		}
		for _, path := range imported {
			switch other, ours := strings.CutPrefix(path, module); {
			case !ours && storeyOf(name) == 0 && outside.MatchString(path):
				t.Errorf("%s imports %s, and the model does no I/O", name, path)
			case !ours || name == scenario:
			case storeyOf(other) > storeyOf(name):
				t.Errorf("%s imports %s, which is above it", name, other)
			case other == scenario, strings.HasPrefix(other, "internal/testbed/") && !tests(name):
				t.Errorf("%s imports %s, which is for tests", name, other)
			}
		}
	}
}

func tests(name string) bool {
	return strings.HasPrefix(name, "internal/testbed/") ||
		slices.Contains([]string{"cmd/fleetwave-sandbox", "cmd/internal/bench", "cmd/internal/conformance"}, name)
}

func TestTheArchitecturePageNamesEveryPackage(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range imports(t) {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("docs/architecture.md does not name %s", name)
		}
	}
}
