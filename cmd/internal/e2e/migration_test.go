package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// migrate starts the program on a restored fixture, and checks that nothing changes but the format, in one commit.
func (w *world) migrate(exitStatus int) {
	w.t.Helper()
	before, old := w.record(), w.statusTip()
	w.equal("the fixture's format", before.Format.Version, 1)
	w.readEverything()
	w.equal("the branch, after readers", w.statusTip(), old)

	w.contains("the log", w.once(exitStatus), "the status branch is migrated")
	w.equal("the new commits", w.git("--git-dir", w.repository.URL, "log", "--format=%s", old+".."+statusBranch), "fleet: migrate the status branch to format 2")
	w.equal("the format", w.record().Format.Version, 2)
	w.equal("the snapshots", digests(w.record()), digests(before))
	w.equal("the runs that changed", w.git("--git-dir", w.repository.URL, "diff", "--name-only", old, statusBranch, "--", "runs"), "")
	w.equal("the old copy", w.git("--git-dir", w.repository.URL, "ls-tree", statusBranch, w.expand("placements/NS/manifests.yaml")), "")

	migrated := w.statusTip()
	w.readEverything()
	w.once(exitStatus)
	w.equal("the branch, after readers and a restart", w.statusTip(), migrated)
	w.equal("writes", slices.Concat(w.writes(canary), w.writes(production)), "[]")
}

func (w *world) readEverything() {
	w.t.Helper()
	w.contains("status", w.cli(0, "status NS"), canary)
	w.contains("history", w.cli(0, "history NS --cluster canary --at 2100-01-01T00:00:00Z"), "v2.0.0")
	w.cli(0, "plan")
}

func (w *world) statusTip() string {
	w.t.Helper()
	return w.git("--git-dir", w.repository.URL, "rev-parse", statusBranch)
}

func digests(fleet *record.Fleet) (all []string) {
	for _, p := range fleet.SortedPlacements() {
		for _, snapshot := range p.Snapshots {
			all = append(all, fmt.Sprint(p.ID, snapshot.Index, snapshot.Digest, snapshot.Content.Digest()))
		}
	}
	return all
}

func TestABranchAtRestIsMigrated(t *testing.T) {
	w := restored(t, "at-rest")
	old := w.statusTip()
	w.migrate(0)

	w.remove(canary, "secrets/db")
	w.once(0)
	w.equal("the repaired password", w.field(canary, "secrets/db", "/data/password"), base64.StdEncoding.EncodeToString([]byte("example")))

	// Another process migrates the branch between this one's reading and its first push.
	w.git("fetch", "--quiet", "origin")
	theirs := w.git("-c", "user.name=Fleetwave", "commit-tree", "-m", "theirs", "origin/"+statusBranch+"^{tree}")
	w.git("push", "--quiet", "--force", "origin", theirs+":refs/heads/theirs", old+":refs/heads/"+statusBranch)
	refusal := filepath.Join(w.repository.URL, "hooks", "pre-receive")
	must(t, os.MkdirAll(filepath.Dir(refusal), 0o700))
	must(t, os.WriteFile(refusal, []byte("#!/bin/sh\nexit 1\n"), 0o700))
	w.start()
	w.eventually("a push has failed", func() bool { return strings.Contains(w.log(), "the status cannot be pushed") })
	w.git("--git-dir", w.repository.URL, "update-ref", "refs/heads/"+statusBranch, theirs)
	must(t, os.Remove(refusal))
	w.eventually("it has read the branch again", func() bool {
		return strings.Contains(w.log(), "someone else wrote") || strings.Contains(w.log(), "halted")
	})
	w.stop()
	w.equal("the branch", w.statusTip(), theirs)
}

func TestABranchInMidRunIsMigratedAndItsApprovalStillCounts(t *testing.T) {
	w := restored(t, "mid-run")
	request := record.ApprovalBranch(w.awaitRequest().Gate)
	opened := w.git("ls-remote", "origin", request)
	generated := func(cluster string) string { return w.field(cluster, "secrets/session", "/data/key") }
	keys, hook := generated(canary)+generated(production), w.uid(canary, "jobs/migrate")

	w.migrate(3)
	w.equal("the approval branch", w.git("ls-remote", "origin", request), opened)
	w.equal("production's image, before the approval", w.field(production, "deployments/web", image), "web:1")

	must(t, w.repository.Merge(request))
	w.once(0)
	w.equal("production's image", w.field(production, "deployments/web", image), "web:2")
	w.equal("production's hook", w.field(production, "jobs/migrate", image), "migrate:2")
	w.equal("canary's hook", w.uid(canary, "jobs/migrate"), hook)
	w.equal("the generated values", generated(canary)+generated(production), keys)
	w.equal("writes to canary", w.writes(canary), "[]")
	w.equal("the number of snapshots", len(w.placement().Snapshots), 2)
	w.checkTheChartTakesUpItsLifeCycle()
}

// checkTheChartTakesUpItsLifeCycle goes on from a chart that both clusters hold from a snapshot of format 1.
func (w *world) checkTheChartTakesUpItsLifeCycle() {
	const key, checksum = "/data/key", "/spec/template/metadata/annotations/checksum~1session"
	kept := func() string {
		return w.field(canary, "secrets/session", key) + w.field(canary, "deployments/web", checksum) + w.uid(canary, "secrets/bootstrap")
	}
	w.remove(production, "secrets/session")
	w.once(0)
	made, err := base64.StdEncoding.DecodeString(w.field(production, "secrets/session", key))
	w.equal("the length of a value that had to be made again", fmt.Sprint(len(made), err), "16 <nil>")

	before, hook := kept(), w.uid(canary, "jobs/migrate")
	w.push("unrelated.yaml", f.ConfigMap("NS/unrelated", "1"))
	w.once(3)
	w.equal("the new object", w.exists(canary, "configmaps/unrelated"), true)
	w.equal("the hook, after a release that leaves the chart alone", w.uid(canary, "jobs/migrate"), hook)
	w.equal("the generated value, its checksum and the pre-install Secret", kept(), before)

	w.push("site.yaml", f.Own("HelmChart", "site", `chart: chart, namespace: NS, values: {version: "3", cluster: "${MEMBER-CLUSTER-NAME}"}`))
	w.once(3)
	w.equal("the hook, after an upgrade", w.field(canary, "jobs/migrate", image), "migrate:3")
	w.equal("the generated value, its checksum and the pre-install Secret", kept(), before)
}
