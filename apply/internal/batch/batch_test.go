package batch

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

var noon = time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)

// planOf pauses for a minute after each step.
func planOf(sizes ...string) (plan kruise.Plan) {
	for _, size := range sizes {
		plan.Steps = append(plan.Steps, kruise.Step{Replicas: intstr.Parse(size), PauseSeconds: new(60)})
	}
	return plan
}

// midPause is half way through the pause of step 2, with 5 of 10 pods new and ready.
func midPause() (record.Batch, Input) {
	plan := planOf("1", "50%", "80%")
	return record.Batch{
			Workload: object.Key{Kind: kruise.Deployment}, Replicas: 10, Since: noon.Add(-30 * time.Second),
			Shape: record.Shape{Phase: record.BatchProgressing, State: record.Pausing, To: 1, Plan: plan, Step: 2, Shrunk: 2, UID: "a"},
		}, Input{
			Now: noon, Rollout: &kruise.Rollout{Plan: plan}, Snapshot: 1, Batched: true,
			Seen: work.Workload{UID: "a", Observed: true, Rerouted: true, Settled: true, Replicas: 10, Updated: 5, Ready: 5},
		}
}

func intent(b record.Batch) string {
	if b.Next == nil {
		return "keep"
	}
	return fmt.Sprint(b.Next.Phase, "/", b.Next.State, "/", b.Next.Step)
}

func TestTheSpecialCasesApplyInOrder(t *testing.T) {
	cases := []struct {
		cause func(*record.Batch, *Input)
		want  string
	}{
		{func(b *record.Batch, in *Input) { b.State, in.Seen = record.Preparing, work.Workload{} }, "FirstInstall Released/Preparing/2"},
		{func(_ *record.Batch, in *Input) { in.Cancelled = "it is leaving" }, "PlanCancelled Terminating/RestoringTraffic/2"},
		{func(_ *record.Batch, in *Input) { in.Revision = Absent }, "WorkloadGone Terminating/RestoringTraffic/2"},
		{func(_ *record.Batch, in *Input) { in.Seen.Error = "100% forbidden" }, "GetWorkloadError keep"},
		{func(_ *record.Batch, in *Input) { in.Revision = Stable }, "StableOrRollback RollingBack/RestoringTraffic/2"},
		{func(_ *record.Batch, in *Input) { in.Rollout.Paused = true }, "PlanPaused keep"},
		{func(b *record.Batch, _ *Input) { b.State = "Dancing" }, "PlanStatusUnhealthy Restarting/RestoringTraffic/2"},
		{func(_ *record.Batch, in *Input) { in.Rollout.Plan = planOf("60%") }, "PlanChanged Progressing/Upgrading/1"},
		{func(_ *record.Batch, in *Input) { in.Seen.Replicas = 9 }, "ReplicasChanged keep"},
		{func(_ *record.Batch, in *Input) { in.Revision = Another }, "RevisionChanged Restarting/RestoringTraffic/2"},
		{func(_ *record.Batch, in *Input) { in.Seen.Observed, in.Seen.Ready = true, 4 }, "WorkloadUnhealthy keep"},
		{func(_ *record.Batch, in *Input) { in.Seen.Observed = false }, "WorkloadNotStable keep"},
		{func(b *record.Batch, _ *Input) { b.Plan.Steps[1].PauseSeconds = nil }, "AwaitingApproval keep"},
		{func(*record.Batch, *Input) {}, "TimedPause keep"},
	}
	for i, tc := range cases {
		// Each must win over all that follow it.
		b, in := midPause()
		for j := len(cases) - 1; j >= i; j-- {
			cases[j].cause(&b, &in)
		}
		if next, _ := Next(b, in); next.Reason+" "+intent(next) != tc.want || next.Message == "" {
			t.Errorf("got %s %s (%q), want %s", next.Reason, intent(next), next.Message, tc.want)
		}
	}
}

func TestAPauseSurvivesScalingButNotALapse(t *testing.T) {
	b, in := midPause()
	for _, seen := range [][2]int{{12, 5}, {12, 5}, {12, 6}} {
		in.Seen.Replicas, in.Seen.Updated, in.Seen.Ready = seen[0], seen[1], seen[1]
		b, _ = Next(b, in)
	}
	if _, wake := Next(b, in); !wake.Equal(noon.Add(30 * time.Second)) {
		t.Errorf("after scaling the pause ends at %s", wake)
	}
	in.Seen.Ready = 5
	b, _ = Next(b, in)
	in.Seen.Ready = 6
	b, wake := Next(b, in)
	if !wake.Equal(noon.Add(time.Minute)) {
		t.Errorf("after a lapse the pause ends at %s", wake)
	}
	in.Now = wake
	if b, _ = Next(b, in); intent(b) != "Progressing/Upgrading/3" {
		t.Errorf("after the pause: %s", intent(b))
	}
}

func TestWhatFollowsTheWayBack(t *testing.T) {
	const back = "RestoringTraffic RestoringWorkload CleaningUp "
	for want, cause := range map[string]func(*Input){
		back + "Cancelled": func(in *Input) { in.Rollout = nil },
		back + "Released":  func(in *Input) { in.Revision, in.GoesBack = Another, true },
		back + "Preparing": func(in *Input) { in.Seen.UID = "recreated" },
	} {
		b, in := midPause()
		cause(&in)
		// The stable version never becomes healthy, and clean-up must not depend on that.
		in.Seen.Settled = false
		var states []string
		for ; len(states) < 4 && in.Now.Before(noon.Add(time.Hour)); in.Now = in.Now.Add(time.Minute) {
			if b, _ = Next(b, in); b.Next != nil {
				b.Shape, b.Next = *b.Next, nil
				if states = append(states, string(b.State)); b.State == "" {
					states[len(states)-1] = string(b.Phase)
				}
			}
		}
		if got := strings.Join(states, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if again, _ := Next(b, in); b.Phase == record.BatchCancelled && (again.Next != nil || again.Message != b.Message) {
			t.Errorf("a cancelled release is not at rest: %+v", again)
		}
	}
}

func TestOnlyAReturnToTheStableVersionUndoesAPromotionThatHasReachedTheWorkload(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*Input)
		phase  record.BatchPhase
		stable int
	}{
		"a newer revision":       {func(in *Input) { in.Revision = Another }, record.BatchRestarting, 1},
		"a rollback further":     {func(in *Input) { in.Revision, in.GoesBack = Another, true }, record.BatchRollingBack, 1},
		"a cancelled plan":       {func(in *Input) { in.Cancelled = "it is leaving" }, record.BatchTerminating, 1},
		"a deleted workload":     {func(in *Input) { in.Seen.UID = "another" }, record.BatchTerminating, 1},
		"a return to the stable": {func(in *Input) { in.Revision = Stable }, record.BatchRollingBack, 0},
	} {
		for state, stable := range map[record.BatchState]int{record.RestoringTraffic: 0, record.Promoting: tc.stable, record.RestoringPods: tc.stable} {
			b, in := midPause()
			b.Phase, b.State = record.BatchFinalising, state
			tc.change(&in)
			if b, _ = Next(b, in); b.Next.Phase != tc.phase || b.Next.From != stable {
				t.Errorf("%s in %s: got %+v, want %s from snapshot %d", name, state, b.Next, tc.phase, stable)
			}
		}
	}
}

func TestNoPodsAreMadeOfAVersionWhoseHooksMayNotHavePassed(t *testing.T) {
	version := func(image string) *contents.Rendering {
		return &contents.Rendering{Objects: []*object.Object{object.New(object.Decode([]byte(`{"apiVersion":"apps/v1","kind":"Deployment",
			"metadata":{"name":"web","namespace":"shop"},"spec":{"replicas":10,"template":{"metadata":{"labels":{"v":"` + image + `"}}}}}`)))}}
	}
	stable, update, newer := version("1"), version("2"), version("3")
	for _, tc := range []struct {
		phase   record.BatchPhase
		state   record.BatchState
		wanted  *contents.Rendering
		uid     string
		dormant string
	}{
		{record.BatchProgressing, record.Upgrading, update, "a", ""},
		{record.BatchProgressing, record.Upgrading, newer, "a", "web canary"},
		{record.BatchProgressing, record.Preparing, update, "", "web"},
		{record.BatchFinalising, record.RestoringPods, newer, "a", "web canary"},
		{record.BatchRollingBack, record.RestoringTraffic, stable, "a", "web canary"},
		{record.BatchRollingBack, record.RestoringPods, stable, "a", "canary"},
		{record.BatchTerminating, record.RestoringPods, update, "a", "canary"},
		{record.BatchCancelled, "", newer, "", ""},
	} {
		b, _ := midPause()
		b.Phase, b.State = tc.phase, tc.state
		under := work.Batch{Workload: stable.Objects[0].Key, Shape: b.Shape, Stable: stable, Update: update}
		objects := Overlay(under, tc.wanted, Live{UID: tc.uid, Replicas: 10})
		var dormant []string
		for _, key := range objects.Dormant {
			dormant = append(dormant, map[object.Key]string{under.Workload: "web", objects.Canary: "canary"}[key])
		}
		if got := strings.Join(dormant, " "); got != tc.dormant {
			t.Errorf("%s/%s: got %q, want %q", tc.phase, tc.state, got, tc.dormant)
		}
	}
}

func TestAShorterPlanTakesNoPodAway(t *testing.T) {
	b, in := midPause()
	in.Rollout.Plan = planOf("2")
	if b, _ = Next(b, in); Pods(kruise.Deployment, *b.Next, 10) != 5 {
		t.Errorf("got %+v", b.Next)
	}
}

func TestADaemonSetLosesNoMorePodsThanItMay(t *testing.T) {
	for _, tc := range []struct{ ready, oldReady, oldUnready, wanted, maxUnavailable, deleted int }{
		{0, 10, 0, 5, 2, 2}, {0, 9, 0, 5, 1, 0}, {0, 7, 3, 5, 1, 3}, {4, 6, 0, 5, 3, 1}, {4, 5, 0, 5, 3, 0},
	} {
		c := Census{Ready: tc.ready, OldReady: make([]corev1.Pod, tc.oldReady), OldUnready: make([]corev1.Pod, tc.oldUnready)}
		if got := len(c.Replaceable(10, tc.wanted, tc.maxUnavailable)); got != tc.deleted {
			t.Errorf("%+v: deletes %d", tc, got)
		}
	}
}

func TestARouteKeepsItsOtherBackendsAndRedirects(t *testing.T) {
	doc := object.Decode([]byte(`{"spec":{"rules":[{"filters":[]},{"backendRefs":[{"name":"web","weight":3},{"name":"legacy"}]}]}}`))
	splitRoute(doc, "web", "web-canary", kruise.Step{Weight: 10})
	const want = `{"spec":{"rules":[{"filters":[]},{"backendRefs":[{"name":"web","weight":270},{"name":"legacy","weight":100},{"name":"web-canary","weight":30}]}]}}`
	if got := string(object.Encode(doc)); got != want {
		t.Errorf("got %s", got)
	}
}
