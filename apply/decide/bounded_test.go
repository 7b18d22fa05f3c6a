package decide_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// releaseAlone is a release with an object that no other has.
func (s *story) releaseAlone(version string) {
	s.t.Helper()
	s.Release(version, "app.yaml", app(version)+f.ConfigMap("shop/only-"+version, version))
}

func rollingOnTwo(t *testing.T) *story {
	t.Helper()
	return begin(t, "prod-a prod-b", "shop.yaml", f.Placement("shop", "strategy: {rollingUpdate: {maxUnavailable: 2}}"))
}

func TestAClusterThatIsAwayCostsTheSameAfterManyReleases(t *testing.T) {
	for name, start := range map[string]func(*testing.T) *story{
		"left behind by its stage": func(t *testing.T) *story { return oneStage(t, "prod-a prod-b", twoMayFail) },
		"failing each run":         func(t *testing.T) *story { return oneStage(t, "prod-a prod-b", "timeout: 10m") },
		"rolling each run back":    func(t *testing.T) *story { return oneStage(t, "prod-a prod-b", goBack) },
		"in a rolling update":      rollingOnTwo,
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.set("prod-b", record.Unreachable)
			var costs []string
			for i := range 40 {
				s.releaseAlone(fmt.Sprint("v", i+2))
				if s.Pass(time.Hour); i%7 == 0 {
					s.Restart()
				}
				b := s.shop().Binding("prod-b")
				costs = append(costs, fmt.Sprintf("%d pending grants, %d in the inventory", len(b.Grants), len(b.Inventory)))
			}
			s.check("after 40 releases", costs[39], costs[1])
			if kept := len(s.shop().Snapshots); kept > 12 {
				t.Errorf("%d snapshots are kept, and the limit is 10 with the two that the cluster may hold", kept)
			}
			s.set("prod-b", "")
			s.releaseAlone("last")
			s.runs("last last")
			for i := range 40 {
				s.check("a leftover", s.Value("prod-b", fmt.Sprint("shop/only-v", i+2)), "-")
			}
		})
	}
}

func TestWithheldContentIsNotWrittenUntilTheClustersReturnIsPushed(t *testing.T) {
	s := rollingOnTwo(t)
	s.set("prod-b", record.Unreachable)
	s.releaseAlone("v2")
	s.releaseAlone("v3")
	s.RefusePushes = true
	s.set("prod-b", "")
	// Had it been written, the next process would drop v3 from the inventory, and its object would stay for ever.
	s.runs("v3 v1")
	s.RefusePushes, s.OnlyUrgent = false, true
	s.Settle()
	s.runs("v3 v3")
}

func TestAClusterThatMissesOneReleaseGetsItWithGitDown(t *testing.T) {
	s := rollingOnTwo(t)
	s.set("prod-b", record.Unreachable)
	s.release("v2")
	s.RefusePushes = true
	s.set("prod-b", "")
	s.runs("v2 v2")
}

func TestTheOldestRetiredRunsAreForgottenUnlessTheirManifestsStay(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", ""))
	s.release("v2")
	rollback := func(name string) string {
		return f.Own("Rollback", name, `placementName: shop, resourceSnapshotIndex: "0"`)
	}
	retired := []string{"stays"}
	for i := range 500 {
		retired = append(retired, fmt.Sprint("old-", i))
	}
	s.Fleet.Ledger.RetiredRuns = retired
	s.Commit("stays.yaml", rollback("stays"))
	s.runs("v2")
	s.Commit("new.yaml", rollback("new"))
	s.runs("v1")
	s.Commit("new.yaml", "")
	if got, want := s.Fleet.Ledger.RetiredRuns, slices.Concat(retired[:1], retired[2:], []string{"new"}); !slices.Equal(got, want) {
		t.Errorf("got %d names that begin with %q, want %d that begin with %q", len(got), got[:3], len(want), want[:3])
	}
}

func TestARestartAtRestReadsNoCommitForTheSecretsOfAPastRelease(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", ""), "db.yaml", f.Secret("shop/db", "first"))
	first := s.Value("a", "shop/db")
	s.Commit("db.yaml", f.Secret("shop/db", "second"))
	s.Commit("README.md", "The head is not the release's commit.")
	s.Restart()
	s.check("commits read", fmt.Sprint(s.World.Revisions), "map[]")
	s.Commit("back.yaml", f.Own("Rollback", "back", `placementName: shop, resourceSnapshotIndex: "0"`))
	s.check("the Secret after a rollback", s.Value("a", "shop/db"), first)
}

func TestARestartReadsOneCommitForAllSecretsThatItStillGave(t *testing.T) {
	s := begin(t, "a")
	for _, name := range []string{"one", "two", "three"} {
		s.Commit(name+".yaml", f.Placement(name, "")+f.Secret(name+"/db", name))
	}
	last, before := s.Commit("README.md", "No release is from this commit."), s.Value("a", "one/db")
	s.Stage("one.yaml", f.Placement("one", "")+f.Secret("one/db", "changed"), "freeze.yaml", freeze)
	s.Restart()
	if _, read := s.World.Revisions[work.RevisionFor(last, nil, nil)]; !read || len(s.World.Revisions) != 1 {
		t.Errorf("it read %v, want only %s", s.World.Revisions, last)
	}
	s.check("the Secret during the freeze", s.Value("a", "one/db"), before)
}

func TestSecretsComeFromTheirOwnCommitIfTheLaterOneIsLost(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", ""), "db.yaml", f.Secret("shop/db", "first"))
	s.Lose(s.Commit("README.md", "No release is from this commit."))
	s.Stage("db.yaml", f.Secret("shop/db", "second"), "freeze.yaml", freeze)
	s.Restart()
	if !s.shop().Snapshot(0).Content.Whole() {
		t.Error("the release that the cluster has lacks its secret values")
	}
}

func TestAClusterIsAskedToSearchItsServerBeforeASnapshotLeavesItsInventory(t *testing.T) {
	s := rollingOnTwo(t)
	shedding := func() string {
		return fmt.Sprint(decide.Next(s.Fleet, &s.World).Outcomes["shop"].Assignments["prod-a"].Shedding)
	}
	s.check("at rest", shedding(), "false")
	s.Finalizing["shop"] = true
	s.Commit("more.yaml", f.ConfigMap("shop/more", "x"))
	s.Commit("more.yaml", "")
	s.check("with two snapshots", shedding(), "true")
}

func TestADecisionForManyPlacementsLeavesTheRecordThatItWasGiven(t *testing.T) {
	files := func(version string) (docs string) {
		for i := range 40 {
			name := fmt.Sprint("app", i)
			docs += f.Placement(name, "") + f.Namespace(name) + f.ConfigMap(name+"/app", version)
		}
		return docs
	}
	s := begin(t, "a b c", "apps.yaml", files("v1"))
	before := s.Fleet
	text := string(object.Encode(before))
	s.Commit("apps.yaml", files("v2"))
	s.check("the earlier record", string(object.Encode(before)), text)
	for id, p := range s.Fleet.Placements {
		s.check(id, fmt.Sprint(p.Status.Phase, " ", p.Status.ObservedResourceIndex), "Current 1")
	}
}
