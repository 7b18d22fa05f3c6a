package loop

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/apply/cluster"
	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/simkube"
)

// rollBackBesideAnother commits a rollback of shop, with the approval that the placement other waits for.
func rollBackBesideAnother(t *testing.T, backlogged bool, canary simkube.Faults, test func(b *bed, otherIs func(record.Phase, string))) {
	onBed(t, "", func(b *bed) {
		_ = b.stop()
		var working *record.Fleet
		b.start(func(o *Options) {
			// The desk would bring the other placement up at each interval.
			o.Interval = time.Hour
			o.StatusInterval = time.Second
			o.Backlogged = func() bool { return backlogged }
			o.Observers = append(o.Observers, watcher{b, &working})
		})
		b.files["other.yaml"] = f.Namespace("other") + f.ConfigMap("other/app", "v1") +
			f.Placement("other", "policy: {placementType: PickFixed, clusterNames: [prod]}, "+f.External) + f.Policy("other", "strategyName: gated") +
			strings.Replace(f.Strategy(f.Stage("prod", f.ApprovalBefore)), "standard", "gated", 1)
		b.release("v2")
		b.Nudge()
		b.pass(time.Minute)
		b.clusters["canary"].SetFaults(canary)
		gate := read(b, &working).Placements["other"].Status.Requests[0].Gate
		b.files["back.yaml"] = f.Own("Rollback", "back", `placementName: shop, resourceSnapshotIndex: "0"`)
		b.files["approval.yaml"] = f.Approval(gate.Name, gate.Run, gate.Stage)
		b.release("v2")
		b.Nudge()
		test(b, func(phase record.Phase, version string) {
			b.t.Helper()
			value, _ := object.Path{"data", "v"}.Get(b.clusters["prod"].Objects("other")[object.Key{Kind: "ConfigMap", Namespace: "other", Name: "app"}])
			if got := read(b, &working).Placements["other"].Status.Phase; got != phase || fmt.Sprint(value) != version {
				b.t.Fatalf("other is %s and runs %v, want %s and %s", got, value, phase, version)
			}
		})
	})
}

// watcher keeps the working record.
type watcher struct {
	*bed
	working **record.Fleet
}

func (w watcher) Turned(fleet *record.Fleet) { set(w.bed, w.working, fleet) }

func TestOnBusyProcessorsOthersMakeWayForARollbackButNotForLong(t *testing.T) {
	rollBackBesideAnother(t, true, simkube.Faults{Hang: true}, func(b *bed, otherIs func(record.Phase, string)) {
		b.pass(longestWay - time.Second)
		otherIs(record.Waiting, "<nil>")
		b.pass(10 * time.Second)
		otherIs(record.Current, "v1")
	})
}

func TestOthersGoOnAsSoonAsTheRollbackIsOver(t *testing.T) {
	rollBackBesideAnother(t, true, simkube.Faults{}, func(b *bed, otherIs func(record.Phase, string)) {
		b.pass(10 * time.Second)
		b.runs("v1", "v1")
		otherIs(record.Current, "v1")
	})
}

func TestOnIdleProcessorsNoOneWaitsForARollback(t *testing.T) {
	rollBackBesideAnother(t, false, simkube.Faults{Hang: true}, func(b *bed, otherIs func(record.Phase, string)) {
		b.pass(5 * time.Second)
		otherIs(record.Current, "v1")
	})
}

func TestOnBusyProcessorsAStartStillRepairsDriftBeforeItHasTheHead(t *testing.T) {
	onBed(t, "", func(b *bed) {
		_ = b.stop()
		b.loseApp("canary")
		b.loseApp("prod")
		set(b, &b.building, true)
		b.start(func(o *Options) { o.Backlogged = func() bool { return true } })
		b.pass(time.Second)
		b.runs("v1", "v1")
	})
}

func TestOnBusyProcessorsRolloutsMakeWayForTheFirstHeadUntilItIsReadOrFails(t *testing.T) {
	for world, want := range map[*decide.World]bool{{}: true, {Head: &decide.Commit{}}: false, {FetchError: "git is down"}: false} {
		l := &loop{Options: Options{Backlogged: func() bool { return true }}, world: *world, clusters: cluster.NewFleet(cluster.Options{})}
		if until := l.makeWay(); until.IsZero() == want {
			t.Errorf("with head %v and error %q, way is made until %v", world.Head, world.FetchError, until)
		}
	}
}
