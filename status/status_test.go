package status

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/remote/git"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
	"github.com/fleetwave/fleetwave/internal/testbed/scenario"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func release(s *scenario.Scenario, version string) {
	s.Release(version, "app.yaml", f.ConfigMap("shop/app", version))
}

// busyFleet has a complete release, one that was rolled back, one at a gate, and trouble elsewhere.
func busyFleet(t *testing.T) *scenario.Scenario {
	s := scenario.New(t)
	s.Fleet.Ledger.Source.WebURL = "https://git.example.com/team/fleet"
	s.Release("v1.0.0", "clusters.yaml", f.Clusters("staging", "canary", "prod-eu", "prod-us"), "app.yaml", f.ConfigMap("shop/app", "v1.0.0"),
		"shop.yaml", f.Automatic("shop", "timeout: 10m, onFailure: Rollback")+f.Secret("shop/db", "hunter2")+
			f.Override("ConfigMap", "shop/app", f.Rule("env: prod", f.Patch("add", "/data/cluster", `"${MEMBER-CLUSTER-NAME}"`)))+
			f.Strategy(f.Stage("staging", f.WaitAfter("1h")), f.Stage("canary", f.ApprovalAfter), f.Stage("prod")),
		"team.yaml", f.ConfigMap("team/app", "1")+f.Fleet("ResourcePlacement", "team/tools", `resourceSelectors: [{group: "", version: v1, kind: ConfigMap}]`))
	s.Pass(time.Hour)
	s.Approve("shop-0")
	release(s, "v1.1.0-broken")
	s.Pass(time.Hour)
	release(s, "v1.2.0")
	s.Pass(time.Hour)
	cart := func(image string) string {
		return f.Placement("cart", "") + f.Workload("Deployment", "cart/web", image, "replicas: 10") + f.Rollout("cart/web", "Deployment", "steps: [{replicas: 20%}]")
	}
	s.Commit("cart.yaml", cart("cart:1"))
	s.Commit("cart.yaml", cart("cart:2"))
	s.Health["prod-us"] = record.Unreachable
	s.Commit("team.yaml", s.Files["team.yaml"]+f.Doc("v1", "ConfigMap", "team/odd", `data: {"[x](y) | <b> @all `+"`"+` \e[2J": 1}`))
	return s
}

func publish(t *testing.T, s *scenario.Scenario) (*sandbox.Repository, func() *Branch) {
	t.Helper()
	repository := must(sandbox.NewRepository(t.TempDir(), ""))
	open := func() *Branch { return Open(must(git.NewRemote(repository.URL, git.Credentials{})), "status") }
	branch := open()
	for _, push := range s.Pushes {
		if err := branch.Store(t.Context(), push.Fleet, push.Events, push.Time); err != nil {
			t.Fatal(err)
		}
	}
	return repository, open
}

func filesOf(fleet *record.Fleet) map[string][]byte {
	files := map[string][]byte{}
	changes, _, err := encode(state{fleet: &record.Fleet{}}, fleet)
	for name, content := range must(changes, err) {
		if content != nil {
			files[name] = content.Bytes()
		}
	}
	return files
}

func filesAt(tip *git.Commit) map[string][]byte {
	files := map[string][]byte{}
	for name := range must(tip.Base()).Paths {
		files[name] = must(tip.Blob(name))
	}
	return files
}

func archiveOf(files map[string][]byte, suffix string) []byte {
	var archive txtar.Archive
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, suffix) {
			archive.Files = append(archive.Files, txtar.File{Name: name, Data: files[name]})
		}
	}
	return txtar.Format(&archive)
}

func golden(t *testing.T, name string, got []byte) {
	t.Helper()
	if *update {
		if err := os.WriteFile(name, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(string(must(os.ReadFile(name))), string(got)); diff != "" {
		t.Errorf("%s differs; if that is intended, run with -update:\n%s", name, diff)
	}
}

func TestPagesAndTimeline(t *testing.T) {
	s := busyFleet(t)
	repository, _ := publish(t, s)
	golden(t, "testdata/pages.txtar", archiveOf(filesOf(s.Fleet), ".md"))
	log := func(args ...string) string {
		return must(repository.Git(append([]string{"--git-dir", repository.URL, "log", "--reverse", "status"}, args...)...)) + "\n"
	}
	golden(t, "testdata/timeline.txt", []byte(log("--format=%s | %(trailers:key=Fleetwave-Run,valueonly,separator=%x20)")))
	if got, want := strings.Count(log("--format=%b"), "[skip ci]"), strings.Count(log("--format=%h"), "\n"); got != want {
		t.Errorf("%d of %d commits have the skip marker", got, want)
	}
	if diff := log("--format=", "--patch", "--", "placements/shop/manifests"); !strings.Contains(diff, "-  v: v1.1.0-broken\n+  v: v1.2.0") {
		t.Errorf("a release does not show as a diff:\n%s", diff)
	}
}

func TestCommitsOfChangesAddUpToTheWholeRecord(t *testing.T) {
	s := busyFleet(t)
	s.Health["prod-us"] = ""
	s.Commit("team.yaml", "", "clusters.yaml", f.Clusters("staging", "canary", "prod-eu"))
	for i := range 12 {
		release(s, fmt.Sprint("v2.0.", i))
	}
	repository, open := publish(t, s)
	stored := filesAt(must(must(git.NewRemote(repository.URL, git.Credentials{})).Tip(t.Context(), "status")))
	want := string(archiveOf(filesOf(s.Fleet), ".yaml"))
	if diff := cmp.Diff(want, string(archiveOf(stored, ".yaml"))); diff != "" {
		t.Errorf("the branch differs from the record:\n%s", diff)
	}
	if diff := cmp.Diff(want, string(archiveOf(filesOf(must(open().Load(t.Context()))), ".yaml"))); diff != "" {
		t.Errorf("reading loses something:\n%s", diff)
	}
}

// The fixture was written by the first release, and is never regenerated.
func formatOne() map[string][]byte {
	files := map[string][]byte{}
	for _, file := range must(txtar.ParseFile("testdata/format-1.txtar")).Files {
		files[file.Name] = file.Data
	}
	return files
}

func formatTwo() map[string][]byte { return filesOf(must(decode(formatOne()))) }

func TestADamagedBranchIsRefusedByName(t *testing.T) {
	const app = "placements/shop/manifests/shop/ConfigMap.app.yaml"
	for _, tc := range []struct {
		branch                       func() map[string][]byte
		file, old, replacement, want string
	}{
		{formatOne, "placements/shop/snapshots/0.yaml", "v1.0.0", "edited", "does not match its digest"},
		{formatOne, "placements/shop/snapshots/0.yaml", "", "", "snapshots/0.yaml: the file is empty"},
		{formatTwo, "format.yaml", "version: 2", "version: 3", "upgrade Fleetwave"},
		{formatTwo, "format.yaml", "", "", "Fleetwave did not write it"},
		{formatTwo, app, "v1.2.0", "edited", "snapshots/2.yaml: no file holds ConfigMap shop/app"},
		{formatTwo, app, "", "", "snapshots/2.yaml: no file holds ConfigMap shop/app"},
		{formatTwo, app, "data:", "data: [", "ConfigMap.app.yaml: line"},
		{formatTwo, "placements/shop/snapshots/0.yaml", "  hash:", "  envelope: e\n  hash:", "does not match its digest"},
		{formatTwo, "placements/shop/snapshots/0.yaml", "  hash:", "  group: 1\n  hash:", "a group that is not listed"},
		{formatTwo, "placements/shop/snapshots/0.yaml", "objects:", "parts: 2\nobjects:", "snapshots/0.yaml: part 2: the file is empty"},
		{formatTwo, "placements/shop/snapshots/0.yaml", "", "", "snapshots/0.yaml: the file is empty"},
		{formatTwo, "placements/shop/history.yaml", "", "", "history.yaml: the file is missing"},
		{formatTwo, "placements/shop/status.yaml", "latestSnapshotIndex: 2", "latestSnapshotIndex: 9", "snapshot 9 is in use"},
		{formatTwo, "placements/cart/status.yaml", "        name: web", "        name: other", "does not fit its snapshots"},
		{formatTwo, "runs/shop-2.yaml", "status:", "<<<<<<< HEAD\nstatus:", "conflict marker"},
		{formatTwo, "fleet.yaml", "grants: 1", "grants: ", "does not count"},
	} {
		files := tc.branch()
		if files[tc.file] = []byte(strings.Replace(string(files[tc.file]), tc.old, tc.replacement, 1)); tc.old == "" {
			delete(files, tc.file)
		}
		if _, err := decode(files); !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %q", tc.file, err, tc.want)
		}
	}
}

func TestWhatRanLastTuesdayAtTwoAndWhoAllowedIt(t *testing.T) {
	s := scenario.New(t)
	s.Release("v1.0.0", "clusters.yaml", f.Clusters("prod"), "app.yaml", f.ConfigMap("shop/app", "v1.0.0"),
		"shop.yaml", f.Automatic("shop", "")+f.Strategy(f.Stage("prod", f.ApprovalBefore)))
	s.Approve("shop-0")
	s.Pass(time.Hour)
	release(s, "v1.0.1")
	s.Approve("shop-1")
	s.Pass(2 * time.Hour)
	s.Commit("back.yaml", f.Own("Rollback", "back", `placementName: shop, resourceSnapshotIndex: "0"`))
	s.Commit("shop.yaml", f.Placement("shop", ""), "back.yaml", "")
	early := len(s.Pushes)
	for i := range 105 {
		s.Pass(time.Hour)
		release(s, fmt.Sprint("v1.0.", i+2))
	}
	if slices.ContainsFunc(s.Fleet.Placements["shop"].Binding("prod").Versions.History, func(e record.Entry) bool { return e.Version == "v1.0.1" }) {
		t.Fatal("the entry should have been pruned by now")
	}
	// The releases in between are there only to push the entry out.
	s.Pushes = append(s.Pushes[:early], s.Pushes[len(s.Pushes)-1])
	repository, _ := publish(t, s)
	must(repository.Git("fetch", "origin"))
	clone := Open(must(git.NewRemote(repository.Dir, git.Credentials{})), "refs/remotes/origin/status")
	for hour, want := range map[int]string{11: " ", 14: "v1.0.1 shop-1-before-prod approved by release-manager", 15: "v1.0.0 "} {
		entry, _, err := clone.At(t.Context(), "shop", "prod", time.Date(2026, 12, 22, hour, 0, 0, 0, time.UTC))
		if got := entry.Version + " " + entry.Remark(); err != nil || got != want {
			t.Errorf("at %d:00: got %q, want %q (%v)", hour, got, want, err)
		}
	}
}

func TestPagesStayShortForAThousandClusters(t *testing.T) {
	var names []string
	for i := range 1000 {
		names = append(names, fmt.Sprintf("prod-%04d", i))
	}
	s := scenario.New(t)
	s.Health["prod-0999"] = record.Ailing
	s.Commit("fleet.yaml", f.Clusters(names...)+f.ConfigMap("shop/app", "v1")+f.Automatic("shop", "")+f.Strategy(f.Stage("prod", "maxConcurrency: 100%")))
	for name, content := range filesOf(s.Fleet) {
		if lines := strings.Count(string(content), "\n"); strings.HasSuffix(name, ".md") && (lines > 100 || !strings.Contains(string(content), "prod-0999")) {
			t.Errorf("%s has %d lines, and must name the one cluster in trouble:\n%.3000s", name, lines, content)
		}
	}
}

func FuzzDecode(fuzz *testing.F) {
	branches := map[bool]map[string][]byte{false: formatOne(), true: formatTwo()}
	for migrated, files := range branches {
		for name, content := range files {
			if strings.HasPrefix(name, "placements/shop/") || name == "runs/shop-2.yaml" {
				fuzz.Add(migrated, name, content)
			}
		}
	}
	fuzz.Fuzz(func(t *testing.T, migrated bool, name string, content []byte) {
		files := maps.Clone(branches[migrated])
		files[name] = content
		if fleet, err := decode(files); err == nil {
			filesOf(fleet)
		} else if !errors.Is(err, ErrUnusable) {
			t.Error(err)
		}
	})
}

func decode(files map[string][]byte) (*record.Fleet, error) {
	loaded, err := decodeFrom(slices.Sorted(maps.Keys(files)), func(name string) []byte { return files[name] })
	return loaded.fleet, err
}
