package batch

import (
	"strings"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Patience is how long clean-up waits for a stable version that may never be healthy.
const Patience = 5 * time.Minute

const (
	goingBack = "; returning to the stable version"
	heldBack  = "; held at the stable version until its pod template changes or a Rollout takes it up again"
)

// finish ends a release, forwards or back: traffic first, then the workload, then temporary objects.
func (r *round) finish() {
	back := r.Phase.Returning()
	if back {
		r.Message = r.cause() + goingBack
	} else {
		r.say(string(r.State), "promoting the new version to all %d pods", r.Seen.Replicas)
	}
	switch grace := r.Plan.Routing.GraceSeconds; r.State {
	case record.RestoringTraffic:
		if !r.Seen.Rerouted || !r.waited(grace) {
			return
		}
		if !back && r.Shrunk > 0 {
			// With template and count changed at once, the controller would grow the old ReplicaSet first.
			r.enter(record.Promoting)
		} else {
			r.enter(record.RestoringPods)
		}
	case record.Promoting:
		if r.Seen.Settled {
			r.intend(func(s *record.Shape) { s.State, s.Shrunk = record.RestoringPods, 0 })
		}
	case record.RestoringPods:
		if r.Seen.Settled || back && (r.Seen.StableFails && r.Seen.Observed || r.waited(int(Patience.Seconds()))) {
			r.enter(record.CleaningUp)
		}
	case record.CleaningUp:
		switch {
		case r.Seen.Error != "" || r.Seen.Temporaries > 0:
		case !back:
			r.conclude(r.To)
		case r.Pin == "" || r.waited(grace):
			// The Service is unpinned last, when the canary's pods have left it.
			r.conclude(r.From)
		}
	default:
		r.enter(record.RestoringTraffic)
	}
}

func (r *round) cause() string {
	return strings.TrimSuffix(strings.TrimSuffix(r.Message, goingBack), heldBack)
}

// conclude decides what follows a release that has left the cluster at a snapshot.
func (r *round) conclude(at int) {
	promoted := r.Phase == record.BatchFinalising
	arrived := r.Revision == Stable && !promoted || r.Revision == Updated && promoted
	next := record.Shape{Phase: record.BatchCancelled, From: at, To: r.To, Plan: r.Plan}
	switch {
	case arrived || r.Revision == Absent || r.GoesBack || r.Revision != Updated && !r.Batched:
		next.Phase = record.BatchReleased
	case r.Cancelled == "" && r.Rollout != nil:
		next = Start(at, r.Snapshot, r.Rollout)
		r.say(string(record.Preparing), "preparing step 1/%d", len(next.Plan.Steps))
	default:
		r.Message, r.Resting = r.cause()+heldBack, true
		if r.Phase == record.BatchCancelled {
			return
		}
	}
	r.intend(func(s *record.Shape) { *s = next })
}
