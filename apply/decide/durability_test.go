package decide_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func TestNothingNewHappensUntilItIsPushed(t *testing.T) {
	s := threeStages(t, "", "", "", "")
	s.Commit("extra.yaml", f.ConfigMap("shop/extra", "x"))
	s.RefusePushes = true
	s.Commit("app.yaml", app("v2"), "extra.yaml", "")
	s.Pass(time.Hour)
	s.runs("v1 v1 v1")
	s.deleted()
	s.RefusePushes = false
	s.Settle()
	s.runs("v2 v2 v2")
	s.deletions(3)
}

func TestAClusterAheadOfItsRecordIsNotMovedBack(t *testing.T) {
	s := begin(t, "prod-a prod-b prod-c", "shop.yaml", f.Automatic("shop", ""), "strategy.yaml", f.Strategy(f.Stage("prod")))
	s.OnlyUrgent, s.Health["prod-b"] = true, record.Starting
	s.release("v2")
	s.check("what was pushed", s.World.Durable.Placements["shop"].Binding("prod-b").Version, "v1")
	s.Stage("freeze.yaml", freeze)
	s.Restart()
	s.runs("v2 v2 v1")
	s.check("the record", s.shop().Binding("prod-b").Version, "v2")
}

func TestALateWriteFromAnEarlierProcessHaltsNothing(t *testing.T) {
	for name, tc := range map[string]struct {
		meanwhile func(*story)
		want      string
	}{
		"after a newer release": {func(s *story) { s.release("v3-slow") }, "v2-slow v2-slow"},
		"after a rollback":      {func(s *story) { s.Pass(time.Hour) }, "v1 v1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, "a b", "shop.yaml", f.Placement("shop", "strategy: {rollingUpdate: {maxUnavailable: 1}}")+f.Policy("shop", goBack))
			s.release("v2-slow")
			arrive := s.DelayedWrite("shop", "b")
			tc.meanwhile(s)
			arrive()
			s.runs(tc.want)
			s.Restart()
			s.release("v4")
			s.Pass(6 * time.Minute)
			s.runs("v4 v4")
		})
	}
}

func TestAGrantIsNotTakenBackOnAnOldReport(t *testing.T) {
	s := begin(t, "a b", "shop.yaml", f.Placement("shop", "strategy: {rollingUpdate: {maxUnavailable: 1}}"))
	s.release("v2-slow")
	s.Silent["b"] = true
	s.DelayedWrite("shop", "b")()
	s.Commit("abort.yaml", f.Own("Abort", "stop", "placementName: shop, runName: "+s.shop().UpdateID()+", reason: errors"))
	delete(s.Silent, "b")
	s.Settle()
	s.runs("v2-slow v2-slow")
}

func TestWhatALateWriteAddsIsPruned(t *testing.T) {
	s := begin(t, "a b", "shop.yaml", f.Placement("shop", "strategy: {rollingUpdate: {maxUnavailable: 1}}")+f.Policy("shop", goBack))
	s.Commit("app.yaml", app("v2-slow")+f.ConfigMap("shop/extra", "x"))
	arrive := s.DelayedWrite("shop", "b")
	s.Pass(time.Hour)
	arrive()
	s.runs("v1 v1")
	s.check("the added object", s.Value("b", "shop/extra"), "-")
}

func TestAClusterWhoseFirstInstallIsNotOnRecordIsLookedAtBeforeItsNextGrant(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", ""))
	s.OnlyUrgent = true
	s.join("b")
	s.check("what was pushed", s.World.Durable.Placements["shop"].Binding("b").Version, "")
	s.Silent["b"] = true
	s.Stage("app.yaml", app("v2"))
	s.Restart()
	s.Silent["b"] = false
	s.Settle()
	s.runs("v2 v2")
	s.check("entries in its history", fmt.Sprint(len(s.shop().Binding("b").Versions.History)), "2")
}

func TestAfterARestartAClusterThatWentOutOfTurnKeepsItsPlace(t *testing.T) {
	s := oneStage(t, "prod-a prod-b prod-c", "")
	s.OnlyUrgent = true
	s.Health["prod-c"] = record.Starting
	s.Commit("app.yaml", app("v2"), "freeze.yaml", f.Own("RolloutWindow", "freeze",
		`type: Deny, from: "2026-12-22T00:00:00Z", until: "2026-12-22T12:01:00Z", clusterSelector: {matchLabels: {kubernetes-fleet.io/member-name: prod-b}}`))
	s.runs("v2 v1 v2")
	s.check("what was pushed", s.World.Durable.Placements["shop"].Binding("prod-c").Version, "v1")
	s.Silent["prod-c"] = true
	s.World.Now = s.World.Now.Add(2 * time.Minute)
	s.Restart()
	s.runs("v2 v1 v2")
	s.Silent["prod-c"] = false
	s.set("prod-c", "")
	s.runs("v2 v2 v2")
}

func TestARollbackIsOneOnAClusterWhoseFirstInstallWasNotOnRecord(t *testing.T) {
	for _, away := range []bool{false, true} {
		s := begin(t, "a", "shop.yaml", f.Placement("shop", ""))
		s.release("v2")
		s.OnlyUrgent = true
		s.join("b")
		s.Stage("back.yaml", rollback("back", "0"))
		if away {
			s.Health["b"] = record.Unreachable
		}
		s.Restart()
		delete(s.Health, "b")
		s.Settle()
		s.runs("v1 v1")
		s.check(fmt.Sprint("whether it goes back, with away=", away), fmt.Sprint(s.shop().Binding("b").Current.Rollback), "true")
	}
}

func TestAGrantNumberThatAnotherWriterGaveOutTooIsNotTakenForOurs(t *testing.T) {
	t.Run("as a stamp", func(t *testing.T) {
		s := threeStages(t, "", "", "", "")
		s.RefusePushes = true
		s.release("v2")
		s.DelayedWrite("shop", "staging")()
		s.check("the record", s.shop().Binding("staging").Version, "v1")
	})
	t.Run("as a grant that was taken back", func(t *testing.T) {
		s := threeStages(t, "", "", "", "")
		s.RefusePushes = true
		s.release("v2")
		theirs := s.shop().Binding("staging").Grants[0].Number
		s.Commit("shop.yaml", "", "freeze.yaml", freeze)
		s.check("the lapsed grant", fmt.Sprint(s.shop().Binding("staging").Lapsed), fmt.Sprint(theirs))
		s.Stamp("shop", "staging", theirs)
		s.Settle()
		s.check("whether their write is undone", fmt.Sprint(s.shop().Binding("staging").Floor == theirs), "false")
	})
	t.Run("as the floor of a report", func(t *testing.T) {
		s := threeStages(t, "", "", "", "")
		s.release("v2-slow")
		report := s.World.Reports["shop"]["staging"].Report()
		report.Terms.Held, report.Health = 0, record.Healthy
		s.World.Reports["shop"]["staging"], s.Silent["staging"] = work.Hear(report), true
		s.Settle()
		s.check("the health", string(s.shop().Binding("staging").Health), string(record.Starting))
	})
}

func TestTimersSurviveARestart(t *testing.T) {
	s := threeStages(t, "", f.WaitAfter("1h"), "", "")
	s.Pass(40 * time.Minute)
	s.Restart()
	s.Pass(20*time.Minute - time.Second)
	s.runs("v1 - -")
	s.Pass(time.Second)
	s.runs("v1 v1 v1")
}

func TestAtRestNothingIsPushed(t *testing.T) {
	s := threeStages(t, goBack, "", "", "")
	pushes := len(s.Pushes)
	s.Pass(30 * 24 * time.Hour)
	s.Settle()
	s.check("pushes", strconv.Itoa(len(s.Pushes)), strconv.Itoa(pushes))
}

func TestWhileTheSourceIsInvalidOrDownNoStageOpens(t *testing.T) {
	for name, tc := range map[string]struct{ spoil, mend func(*story) }{
		"a broken file":      {func(s *story) { s.Commit("x.yaml", "a: [") }, func(s *story) { s.Commit("x.yaml", "") }},
		"a broken placement": {func(s *story) { s.Commit("x.yaml", f.Run("x", "shop", "stat: Run")) }, func(s *story) { s.Commit("x.yaml", "") }},
		"a failed fetch":     {func(s *story) { s.World.FetchError = "refused"; s.Settle() }, func(s *story) { s.World.FetchError = ""; s.Settle() }},
	} {
		t.Run(name, func(t *testing.T) {
			s := threeStages(t, "", f.WaitAfter("1h"), "", "")
			tc.spoil(s)
			s.Pass(2 * time.Hour)
			s.Restart()
			s.runs("v1 - -")
			s.waitsFor(record.ForSource)
			tc.mend(s)
			s.runs("v1 v1 v1")
		})
	}
}

func TestAnErrorInOnePlacementLeavesTheOthersGoing(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", ""), "other.yaml", f.Placement("other", "")+f.ConfigMap("other/app", "v1"))
	s.Commit("app.yaml", app("v2"), "other.yaml", f.Placement("other", "")+f.ConfigMap("other/app, labels: {version: 1.10}", "v2"))
	s.runs("v2")
	s.check("the other", s.Value("a", "other/app"), "v1")
	s.condition(s.Fleet.Placements["other"].Versions.Conditions, "Invalid", "True InvalidClusterVersion")
}

func TestAnInvalidCommitCanStopAndFreezeButLiftsNeither(t *testing.T) {
	for name, pairs := range map[string][]string{"Stop": {"run.yaml", f.Run("first", "shop", "state: Stop")}, "Deny": {"freeze.yaml", freeze}} {
		t.Run(name, func(t *testing.T) {
			s := manual(t, "prod-a prod-b", "state: Initialize", f.Stage("prod"))
			s.Health["prod-a"] = record.Starting
			s.Commit("run.yaml", f.Run("first", "shop", ""))
			s.Commit(append(pairs, "x.yaml", "a: [")...)
			s.Commit("run.yaml", f.Run("first", "shop", ""), "freeze.yaml", "")
			s.set("prod-a", "")
			s.runs("v1 -")
			s.Commit("x.yaml", "")
			s.runs("v1 v1")
		})
	}
}

func TestSecretValuesAreVersionedWithoutBeingStored(t *testing.T) {
	encoded := func(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) }
	s := threeStages(t, "", "", f.ApprovalAfter, "")
	first := s.Commit("secret.yaml", f.Secret("shop/db", "first-password"))
	s.Approve("shop-1")
	s.Restart()
	s.Commit("secret.yaml", f.Secret("shop/db", "second-password"))
	s.Restart()
	s.check("canary", s.Value("canary", "shop/db"), encoded("second-password"))
	s.check("prod", s.Value("prod", "shop/db"), encoded("first-password"))
	old, next := s.shop().Snapshot(1), s.shop().Snapshot(2)
	if old.ContentDigest != next.ContentDigest || old.Digest == next.Digest {
		t.Error("the content digest must not depend on a secret value, and the approval's digest must")
	}
	if stored := string(next.Content.Marshal()); strings.Contains(stored, "second-password") || strings.Contains(stored, encoded("second-password")) {
		t.Errorf("the snapshot holds the value:\n%s", stored)
	}
	s.Lose(first)
	s.Restart()
	s.check("prod", s.Value("prod", "shop/db"), encoded("first-password"))
	s.contains("story", s.Story(), "live Secrets are left alone")
}

func TestACommitThatIsNotTakenUpYetIsNeverCurrent(t *testing.T) {
	commits := map[string][]string{
		"a rollback": {"back.yaml", rollback("back", "0")},
		"a revert":   {"app.yaml", app("v1")},
	}
	for name, commit := range commits {
		for _, crash := range []bool{false, true} {
			s := begin(t, "a", "shop.yaml", f.Placement("shop", ""), "secret.yaml", f.Secret("shop/db", "password"))
			s.release("v2")
			s.Commit("unrelated.md", "text")
			if s.Stage(commit...); crash {
				s.Crash()
			}
			for s.Step() {
				if s.shop().Status.Phase == record.Current && s.shop().Binding("a").Version == "v2" {
					t.Fatalf("%s, crash %v: the placement is Current on v2\n%s", name, crash, s.Story())
				}
			}
			s.runs("v1")
			for s.Crash(); s.Step(); {
				s.check("the phase in a restart with no new commit", string(s.shop().Status.Phase), string(record.Current))
			}
		}
	}
}

func TestALaterTagRenamesTheEntry(t *testing.T) {
	s := begin(t, "a", "shop.yaml", f.Placement("shop", ""))
	id := s.Commit("app.yaml", app("v2"))
	s.history(id[:7] + ":Completed v1:Completed")
	s.World.Tags[id] = "v2"
	s.Settle()
	s.history("v2:Completed v1:Completed")
	s.check("the cluster's", s.shop().Binding("a").Versions.History[0].Version, "v2")
}

// Whatever happens, production gets only what was approved, and when the faults stop the fleet converges.
func TestRandomHistoriesKeepTheGatesAndConverge(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			policy := []string{"", goBack, goBack + ", stages: [{name: prod, maxFailures: 1}]"}[seed%3]
			s := begin(t, "canary prod-a prod-b", "shop.yaml", f.Automatic("shop", policy),
				"strategy.yaml", f.Strategy(f.Stage("canary", f.WaitAfter("10m")), f.Stage("prod", f.ApprovalBefore)))
			approved := map[string]bool{"-": true}
			approveAll := func() {
				for _, gate := range s.Open() {
					if run := s.World.Durable.Placements["shop"].Run(gate.Run); run != nil {
						content := s.World.Durable.Placements["shop"].Snapshot(*run.Snapshot).Content
						version, _ := object.Path{"data", "v"}.Get(content.Objects[0].Reveal())
						approved[version.(string)] = true
					}
					s.Merge(gate)
				}
			}
			for i := range 40 {
				switch cluster := s.clusters[random.IntN(len(s.clusters))]; random.IntN(9) {
				case 0, 1:
					version := fmt.Sprint("v", i+2, []string{"", "", "", "-slow", "-broken", "-fatal"}[random.IntN(6)])
					s.World.Tags[s.Stage("app.yaml", app(version), "many.yaml", f.ConfigMaps("shop", random.IntN(4)))] = version
					for range random.IntN(8) {
						s.Step()
					}
				case 2:
					approveAll()
				case 3:
					s.Restart()
				case 4:
					s.set(cluster, []record.Health{"", "", record.Unreachable, record.Ailing}[random.IntN(4)])
				case 5:
					s.RefusePushes, s.OnlyUrgent = random.IntN(4) == 0, random.IntN(2) == 0
				default:
					s.Settle()
					s.Pass(time.Duration(random.IntN(15)) * time.Minute)
				}
				for _, cluster := range s.clusters[1:] {
					if version := s.Value(cluster, "shop/app"); !approved[version] {
						t.Fatalf("%s runs %s, which was not approved\n%s", cluster, version, s.Story())
					}
				}
			}
			clear(s.Health)
			s.RefusePushes, s.OnlyUrgent = false, false
			s.Release("last", "app.yaml", app("last"), "many.yaml", "")
			for range 4 {
				s.Pass(20 * time.Minute)
				approveAll()
			}
			s.runs("last last last")
			s.is(record.Current)
			for _, cluster := range s.clusters {
				s.check("a leftover on "+cluster, s.Value(cluster, "shop/c0"), "-")
			}
		})
	}
}
