package simulation

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// guards are lines of the product, each with a version that does not guard, and the violation that should follow.
var guards = []struct{ name, file, line, without, violation string }{
	{
		"the approval gate", "apply/decide/gates.go",
		`names...); ok {
		task.Passed`, `names...); ok || !before {
		task.Passed`, "without approval",
	},
	{
		"the timed wait", "apply/decide/gates.go",
		`case !s.reached(end):`, `case false:`, "had been healthy on it",
	},
	{
		"authorising before acting", "apply/decide/grants.go",
		`return number <= s.Durable.Ledger.Grants`, `return true`, "before that was pushed",
	},
	{
		"the compare-and-swap", "status/branch.go",
		`if err := b.remote.Push(ctx, b.name, b.Tip(), draft)`, `refs, _ := b.remote.List(ctx)
		if err := b.remote.Push(ctx, b.name, refs.Branch(b.name), draft)`, "compare-and-swap",
	},
	{
		"the ownership check", "apply/cluster/prune.go",
		` && !l.written.IsZero()`, ``, "was someone else's",
	},
	{
		"looking for a later grant", "apply/cluster/pass.go",
		`l.grant > p.Grant`, `false`, "was moved back",
	},
	{
		"maxConcurrency", "apply/internal/admission/gates.go",
		`{ask: concurrency},`, ``, "maxConcurrency",
	},
	{
		"reading health again at a gate", "apply/decide/health.go",
		`len(silent) > max(0, stage.spare())`, `false`, "had lost its pods",
	},
	{
		"keeping a cluster's history", "apply/decide/grants.go",
		`history.Merge(b.Versions, entry`, `history.Merge(record.Versions{}, entry`, "history: entry 0 of shop on",
	},
}

// The simulation is built again with each guard taken out, through an overlay, and must then fail.
func TestEachGuardThatIsRemovedIsMissed(t *testing.T) {
	for _, guard := range guards {
		t.Run(guard.name, func(t *testing.T) {
			file, err := filepath.Abs("../../" + guard.file)
			if err != nil {
				t.Fatal(err)
			}
			code, err := os.ReadFile(file)
			if err != nil || strings.Count(string(code), guard.line) != 1 {
				t.Fatalf("%s must hold %q once: %v", guard.file, guard.line, err)
			}
			mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			replacements, _ := json.Marshal(map[string]map[string]string{"Replace": {file: mutant}})
			for name, content := range map[string]string{mutant: strings.Replace(string(code), guard.line, guard.without, 1), overlay: string(replacements)} {
				if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			command := exec.Command("go", "test", "-trimpath", "-vet=off", "-overlay", overlay, "-run", "Promises", ".", "-histories", "500", "-lines", "0")
			command.Env = append(os.Environ(), "CGO_ENABLED=0")
			out, _ := command.CombinedOutput()
			_, found, _ := strings.Cut(string(out), ": seed ")
			if found, _, _ = strings.Cut(found, "\n"); !strings.Contains(found, guard.violation) {
				t.Fatalf("the simulation should have found %q:\n%s", guard.violation, out)
			}
			t.Log("seed " + found)
		})
	}
}
