package simulation

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// guards are lines of the product, each with a version that does not guard while OFF is true, and the violation that should follow.
var guards = []struct{ name, file, line, without, violation string }{
	{
		"the approval gate", "apply/decide/gates.go",
		"names...); ok {\n\t\ttask.Passed", "names...); ok || OFF && !before {\n\t\ttask.Passed", "without approval",
	},
	{
		"the timed wait", "apply/decide/gates.go",
		`case !s.reached(end):`, `case !OFF && !s.reached(end):`, "had been healthy on it",
	},
	{
		"a check that fails", "apply/decide/checks.go",
		`case !m.Expected:`, `case !OFF && !m.Expected:`, "before the check of stage",
	},
	{
		"a check without a result", "apply/decide/checks.go",
		`case state.Outcome == record.NoData:`, `case OFF && state.Outcome == record.NoData:
		case state.Outcome == record.NoData:`, "before the check of stage",
	},
	{
		"checking again after the wait", "apply/decide/checks.go",
		`case !fresh && wait.Reason == "":`, `case !OFF && !fresh && wait.Reason == "":`, "before the check of stage",
	},
	{
		"reading health again at a gate", "apply/decide/health.go",
		`len(silent) > t.stage.margin()`, `!OFF && len(silent) > t.stage.margin()`, "had lost its pods",
	},
	{
		"authorising before acting", "apply/decide/grants.go",
		`return number <= s.Durable.Ledger.Grants`, `return OFF || number <= s.Durable.Ledger.Grants`, "before that was pushed",
	},
	{
		"the compare-and-swap", "status/branch.go",
		`if err := b.remote.Push(ctx, b.name, b.Tip(), draft)`, `expected := b.Tip()
		if OFF {
			refs, _ := b.remote.List(ctx)
			expected = refs.Branch(b.name)
		}
		if err := b.remote.Push(ctx, b.name, expected, draft)`, "compare-and-swap",
	},
	{
		"the ownership check", "apply/internal/action/scene.go",
		`s.Installation && l.Placement == s.Placement && !l.Written.IsZero()`, `s.Installation && l.Placement == s.Placement && (OFF || !l.Written.IsZero())`, "was someone else's",
	},
	{
		"looking for a later grant", "apply/internal/action/scene.go",
		`l.Grant > s.Grant`, `!OFF && l.Grant > s.Grant`, "was moved back",
	},
	{
		"maxConcurrency", "apply/decide/wants.go",
		`w.Lane.Enter(b.Cluster)`, `if !OFF { w.Lane.Enter(b.Cluster) }`, "maxConcurrency",
	},
	{
		"the dependency's commit", "apply/internal/admission/dependencies.go",
		`; linked && (`, `; !OFF && linked && (`, "dependsOn: ",
	},
	{
		"keeping a cluster's history", "apply/decide/grants.go",
		`b.Versions = history.Merge(b.Versions, entry`, `if OFF { b.Versions.History = nil }
		b.Versions = history.Merge(b.Versions, entry`, "history: entry 0 of",
	},
	{
		"going back only where the policy says so", "apply/decide/group.go",
		`s.p.Rules().OnFailure == api.OnFailureRollback`, `(OFF || s.p.Rules().OnFailure == api.OnFailureRollback)`, "for no reason",
	},
	{
		"waiting for a hook", "apply/cluster/waves.go",
		`if awaited == nil && action.AnnotatedAsHook(`, `if !OFF && awaited == nil && action.AnnotatedAsHook(`, "before its hook had passed",
	},
	{
		"a batch's pause", "apply/internal/batch/special.go",
		`r.atPause() && seconds != nil`, `!OFF && r.atPause() && seconds != nil`, "before its canary had been ready",
	},
	{
		"a pause", "apply/internal/admission/gates.go",
		`s.Placement.PauseOn(cluster); p != nil`, `s.Placement.PauseOn(cluster); !OFF && p != nil`, "pause: ",
	},
	{
		"an abort", "apply/decide/interventions.go",
		`func (s intake) intervene() {`, `func (s intake) intervene() { if OFF { return }`, "abort: ",
	},
	{
		"a hold", "apply/cluster/holds.go",
		`		return p.leaveAlone(ctx, it, l, "it is held until "+it.hold.End()), true`, `return p.leaveAlone(ctx, it, l, ""), !OFF || p.HeldSince[it.Key].IsZero()`, "hold: ",
	},
	{
		"verifying last", "apply/cluster/lifecycle.go",
		`if !slices.ContainsFunc(c.local.Hooks, hook.IsOwn) {`, `if OFF || !slices.ContainsFunc(c.local.Hooks, hook.IsOwn) {`, "before its pods are ready",
	},
	{
		"waiting for partners", "internal/model/record/group.go",
		`(ids []string) {`, `(ids []string) { if OFF { return nil }`, "group: ",
	},
	{
		"the deletion budget", "apply/decide/deletion.go",
		`func (s *pass) judgeDeletions() {`, `func (s *pass) judgeDeletions() { if OFF { return }`, "deletion budget: ",
	},
}

// The simulation is built once more, through an overlay in which each guard can be turned off. Without any one it must fail.
func TestEachGuardThatIsRemovedIsMissed(t *testing.T) {
	mutant := buildMutant(t)
	for _, guard := range guards {
		t.Run(guard.name, func(t *testing.T) {
			command := exec.Command(mutant, "-test.run", "Promises", "-histories", "500", "-lines", "0")
			if strings.HasSuffix(guard.file, "checks.go") {
				// No other histories have checks.
				command.Args = append(command.Args, "-seed", "3", "-stride", "4")
			}
			command.Env = append(os.Environ(), "GUARD_OFF="+guard.name)
			out, _ := command.CombinedOutput()
			_, found, _ := strings.Cut(string(out), ": seed ")
			if found, _, _ = strings.Cut(found, "\n"); !strings.Contains(found, guard.violation) {
				t.Fatalf("the simulation should have found %q:\n%s", guard.violation, out)
			}
			t.Log("seed " + found)
		})
	}
}

func buildMutant(t *testing.T) (program string) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := filepath.Abs("../../..")
	must(err)
	sources := map[string]string{}
	for _, guard := range guards {
		file := filepath.Join(root, guard.file)
		if sources[file] == "" {
			code, err := os.ReadFile(file)
			must(err)
			sources[file] = string(code)
		}
		if strings.Count(sources[file], guard.line) != 1 {
			t.Fatalf("%s must hold %q once", guard.file, guard.line)
		}
		without := strings.ReplaceAll(guard.without, "OFF", fmt.Sprintf("(guardOff == %q)", guard.name))
		sources[file] = strings.Replace(sources[file], guard.line, without, 1)
		folder := filepath.Dir(file)
		sources[filepath.Join(folder, "guard_off.go")] = "package " + filepath.Base(folder) + `; import "os"; var guardOff = os.Getenv("GUARD_OFF")`
	}
	dir, replacements := t.TempDir(), map[string]string{}
	for file, code := range sources {
		replacements[file] = filepath.Join(dir, fmt.Sprint(len(replacements), ".go"))
		must(os.WriteFile(replacements[file], []byte(code), 0o600))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replacements})
	must(err)
	must(os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))
	program = filepath.Join(dir, "mutant")
	command := exec.Command("go", "test", "-c", "-o", program, "-trimpath", "-vet=off", "-overlay", filepath.Join(dir, "overlay.json"), ".")
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return program
}
