package loop

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/remote/git"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func (b *bed) loseApp(cluster string) {
	b.clusters[cluster].Send(http.MethodDelete, "/api/v1/namespaces/shop/configmaps/app", "")
}

func (b *bed) phaseOnBranchIs(want record.Phase) {
	b.t.Helper()
	if fleet := b.recorded(); fleet.Placements["shop"].Status.Phase != want {
		b.t.Fatalf("the branch says %s, want %s", fleet.Placements["shop"].Status.Phase, want)
	}
}

func TestATimedWaitEndsWithNoOtherEvent(t *testing.T) {
	onBed(t, f.WaitAfter("10m"), func(b *bed) {
		b.pass(9*time.Minute - time.Second)
		b.runs("v1", "")
		b.pass(3 * time.Second)
		b.runs("v1", "v1")
	})
}

func TestTimersFollowTheWallClockThroughASuspend(t *testing.T) {
	onBed(t, f.WaitAfter("10h"), func(b *bed) {
		// Looking for the operator's stop would wake the loop too.
		_ = b.stop()
		b.start(func(o *Options) { o.Stopped = nil })
		b.pass(time.Minute)
		set(b, &b.skew, 10*time.Hour)
		b.pass(30 * time.Second)
		b.runs("v1", "v1")
	})
}

func TestGrantsArePushedAtOnceAndProgressByTheInterval(t *testing.T) {
	onBed(t, "", func(b *bed) {
		b.runs("v1", "v1")
		b.phaseOnBranchIs(record.Updating)
		b.pass(statusInterval)
		b.phaseOnBranchIs(record.Current)
		pushes := len(read(b, &b.pushes))
		if b.pass(4 * statusInterval); len(read(b, &b.pushes)) != pushes {
			t.Error("there was a push at rest")
		}
	})
}

func TestProgressIsPushedAtShutdown(t *testing.T) {
	onBed(t, "", func(b *bed) {
		if err := b.stop(); err != nil {
			t.Fatal(err)
		}
		b.phaseOnBranchIs(record.Current)
	})
}

func TestRefusedPushesAreTriedAgainEachMinuteWhileDriftIsRepaired(t *testing.T) {
	onBed(t, "", func(b *bed) {
		set(b, &b.refusal, errors.New("read-only"))
		b.release("v2")
		b.pass(10 * time.Minute)
		b.loseApp("prod")
		b.pass(time.Second)
		b.runs("v1", "v1")
		pushes := read(b, &b.pushes)
		if gap := pushes[len(pushes)-1].Sub(pushes[len(pushes)-2]); gap != time.Minute {
			t.Errorf("the last two pushes were %s apart", gap)
		}
		set(b, &b.refusal, nil)
		b.pass(time.Minute)
		b.runs("v2", "v2")
	})
}

func TestAProcessWithoutTheLeaseWritesNothing(t *testing.T) {
	onBed(t, "", func(b *bed) {
		set(b, &b.follows, true)
		pushes := len(read(b, &b.pushes))
		b.loseApp("prod")
		b.release("v2")
		if b.pass(time.Minute); len(read(b, &b.pushes)) != pushes {
			t.Error("it pushed")
		}
		b.runs("v1", "")
		set(b, &b.follows, false)
		b.pass(2 * time.Minute)
		b.runs("v2", "v2")
	})
}

func TestTheOperatorsStopIsHeardWithinASecond(t *testing.T) {
	onBed(t, "", func(b *bed) {
		set(b, &b.stopped, "checkout errors")
		b.pass(time.Second)
		b.release("v2")
		b.pass(10 * time.Second)
		b.runs("v1", "v1")
		set(b, &b.stopped, "")
		b.pass(2 * time.Second)
		b.runs("v2", "v2")
	})
}

func TestAStartRepairsDriftBeforeTheHeadIsBuiltAndRecordsNothing(t *testing.T) {
	onBed(t, "", func(b *bed) {
		_ = b.stop()
		pushes := len(read(b, &b.pushes))
		b.loseApp("prod")
		set(b, &b.building, true)
		b.start()
		b.pass(time.Second)
		b.runs("v1", "v1")
		set(b, &b.building, false)
		if b.pass(2 * statusInterval); len(read(b, &b.pushes)) != pushes {
			t.Error("the restart pushed")
		}
	})
}

func TestALostPushRaceIsDecidedAgainFromTheWinnersRecord(t *testing.T) {
	onBed(t, "", func(b *bed) {
		b.recorded(func(theirs *record.Fleet) { theirs.Ledger.RetiredPlacements = map[string]int{"theirs": 7} })
		b.release("v2")
		b.pass(time.Minute)
		b.runs("v2", "v2")
		if b.recorded().Ledger.RetiredPlacements["theirs"] != 7 {
			t.Error("the other writer's record was overwritten")
		}
	})
}

func TestAFetchThatFailsBetweenPollsIsTriedAgainSoon(t *testing.T) {
	onBed(t, f.WaitAfter("5m"), func(b *bed) {
		_ = b.stop()
		b.start(func(o *Options) { o.Interval = time.Hour })
		b.pass(time.Second)
		// The lost race at the end of the wait has the source fetched.
		b.recorded(func(theirs *record.Fleet) { theirs.Ledger.RetiredPlacements = map[string]int{"theirs": 7} })
		set(b, &b.fetchError, errors.New("connection reset"))
		b.pass(15 * time.Minute)
		if failure := b.recorded().Ledger.Source.Error; failure != "" || read(b, &b.fetchError) != nil {
			t.Errorf("the branch says %q, and the error left to give is %v", failure, read(b, &b.fetchError))
		}
		b.runs("v1", "v1")
	})
}

func TestAPushWhoseReplyWasLostIsUndoneThoughNothingSeemsToHaveChanged(t *testing.T) {
	onBed(t, "", func(b *bed) {
		// A placement's conditions would keep the time of the outage.
		delete(b.files, "shop.yaml")
		b.release("v2")
		b.pass(2 * statusInterval)
		_ = b.stop()
		b.start(func(o *Options) { o.Interval = time.Hour })
		b.pass(2 * statusInterval)
		set(b, &b.lands, true)
		set(b, &b.refusal, errors.New("connection reset"))
		set(b, &b.fetchError, errors.New("timeout"))
		b.Nudge()
		b.pass(statusInterval)
		during := b.recorded().Ledger.Source.Error
		b.Nudge()
		b.pass(0)
		set(b, &b.refusal, nil)
		b.pass(statusInterval)
		if after := b.recorded().Ledger.Source.Error; during != "timeout" || after != "" {
			t.Errorf("the branch said %q, and then %q", during, after)
		}
	})
}

func TestAnotherWritersLastWordsAreHeardAtRest(t *testing.T) {
	onBed(t, "", func(b *bed) {
		b.pass(statusInterval)
		b.recorded(func(theirs *record.Fleet) {
			shop := theirs.Placements["shop"].Clone()
			shop.Status.Phase, theirs.Placements["shop"] = record.Degraded, shop
		})
		b.phaseOnBranchIs(record.Degraded)
		b.pass(statusInterval)
		b.phaseOnBranchIs(record.Current)
	})
}

func TestADeletedBranchEndsTheLoop(t *testing.T) {
	onBed(t, "", func(b *bed) {
		set(b, &b.Memory, git.NewMemory())
		b.release("v2")
		b.pass(time.Minute)
		b.runs("v1", "v1")
		if err := b.stop(); !strings.Contains(fmt.Sprint(err), "it has been deleted") {
			t.Errorf("got %v", err)
		}
	})
}

func TestATimerThatIsDueWhileTheBranchIsReadAgainDoesNotSpin(t *testing.T) {
	onBed(t, f.WaitAfter("2m"), func(b *bed) {
		b.pass(2 * time.Minute)
		b.release("v2")
		b.pass(time.Minute)
		set(b, &b.loadTime, 5*time.Minute)
		for _, name := range []string{"prod", "canary"} {
			const stamp = `{"metadata":{"annotations":{"fleetwave.dev/grant":"e/9999999999"}}}`
			b.clusters[name].Send(http.MethodPatch, "/api/v1/namespaces/shop/configmaps/app", stamp)
			b.pass(time.Second)
		}
		b.pass(6 * time.Minute)
		if err := b.stop(); !strings.Contains(fmt.Sprint(err), "halted") {
			t.Errorf("got %v", err)
		}
	})
}
