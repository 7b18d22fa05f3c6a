// Package batch releases one workload on one cluster in steps. It is pure:
// Next moves the record, and Overlay turns the record into objects.
package batch

import (
	"bytes"
	"fmt"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// Revision says how the workload that the cluster should end up with relates to a release.
type Revision int

// The relations.
const (
	Updated Revision = iota
	Stable
	Another
	Absent
)

// Input is what a round rests on.
type Input struct {
	Now  time.Time
	Seen work.Workload
	// Rollout is the one in git now. It is nil if that is removed or disabled.
	Rollout *kruise.Rollout
	// Cancelled and Held say why the release must end, or may not go further.
	Cancelled, Held string

	// Snapshot is what the cluster should end up with, and Batched whether getting there takes batches.
	Snapshot int
	Revision Revision
	Batched  bool
	// GoesBack is set for a rollback, which takes no batches.
	GoesBack bool
	// Approved is set once the current step has been.
	Approved bool
}

// round is one call of Next. The embedded batch is its own copy.
type round struct {
	Input
	record.Batch
	wake time.Time
}

// Next takes a release one state on. A new shape comes back as Next, for the
// caller to store before anything acts on it. wake is zero unless time alone changes something.
func Next(b record.Batch, in Input) (_ record.Batch, wake time.Time) {
	r := &round{Input: in, Batch: b}
	switch r.Resting = false; {
	case r.Phase == record.BatchCancelled:
		r.conclude(r.From)
	case r.special():
	case r.Phase == record.BatchProgressing:
		r.progress()
	default:
		r.finish()
	}
	return r.Batch, r.wake
}

// intend asks for a changed shape.
func (r *round) intend(change func(*record.Shape)) {
	next := r.Shape
	change(&next)
	r.Next, r.Since = &next, time.Time{}
}

func (r *round) enter(state record.BatchState) {
	r.intend(func(s *record.Shape) { s.State = state })
}

func (r *round) say(reason, format string, args ...any) {
	r.Reason, r.Message = reason, fmt.Sprintf(format, args...)
}

// waited reports whether some seconds have passed since it was first asked in this state.
func (r *round) waited(seconds int) bool {
	if seconds == 0 {
		return true
	}
	if r.Since.IsZero() {
		r.Since = r.Now.UTC().Add(time.Second - 1).Truncate(time.Second)
	}
	r.wake = r.Since.Add(time.Duration(seconds) * time.Second)
	return !r.Now.Before(r.wake)
}

func (r *round) wanted() int { return Pods(r.Workload.Kind, r.Shape, r.Seen.Replicas) }

// Pods is how many of a workload's n pods should be new.
func Pods(kind string, s record.Shape, n int) int {
	return min(max(s.Plan.Pods(kind, s.Step, n), s.Floor), n)
}

func (r *round) ready() bool { return r.Plan.Ready(r.wanted(), r.Seen.Updated, r.Seen.Ready) }

func (r *round) position() string {
	return fmt.Sprintf("step %d/%d, %d/%d new pods ready of %d", r.Step, len(r.Plan.Steps), r.Seen.Ready, r.wanted(), r.Seen.Replicas)
}

func (r *round) progress() {
	if r.Step == 0 {
		r.say(string(r.State), "preparing step 1/%d", len(r.Plan.Steps))
	} else {
		r.say(string(r.State), "%s", r.position())
	}
	step, grace := r.Plan.Step(r.Step), r.Plan.Routing.GraceSeconds
	switch {
	case r.State == record.Preparing:
		r.prepare()
	case r.State == record.Pausing:
		r.Since = time.Time{}
		r.nextStep(r.Shape)
	case r.State == record.Pinning && r.waited(grace):
		r.nextStep(r.Shape)
	case r.State == record.Pinning || !r.ready():
	case r.State == record.Upgrading && (step.Routes() || r.Plan.Step(r.Routed).Routes()):
		r.intend(func(s *record.Shape) { s.State, s.Routed = record.Routing, s.Step })
	case r.State == record.Routing && !r.waited(grace):
	case r.State != record.Shrinking && r.Workload.Kind == kruise.Deployment && !r.Plan.Extra && !r.Seen.Autoscaled:
		r.intend(func(s *record.Shape) { s.State, s.Shrunk = record.Shrinking, s.Step })
	default:
		r.enter(record.Pausing)
	}
}

func (r *round) prepare() {
	shape := r.Shape
	shape.UID, r.Replicas = r.Seen.UID, r.Seen.Replicas
	switch {
	case r.Seen.Replicas == 0:
		shape.Phase, shape.State = record.BatchFinalising, record.RestoringPods
		r.Next = &shape
	case r.Plan.Routing.Service != "" && r.Seen.Revision != "":
		shape.State, shape.Pin, shape.PinnedAt = record.Pinning, r.Seen.Revision, r.Seen.Number
		r.Next = &shape
	default:
		r.nextStep(shape)
	}
}

func (r *round) nextStep(s record.Shape) {
	// Promotion does the work of a last step that is all pods and steers no traffic.
	following, last := s.Plan.Step(s.Step+1), len(s.Plan.Steps)
	if s.Step == last || s.Step+1 == last && following.Whole() && !following.Routes() {
		s.Phase, s.State, s.Routed, s.Pin = record.BatchFinalising, record.RestoringTraffic, 0, ""
	} else {
		s.State, s.Step = record.Upgrading, s.Step+1
	}
	r.intend(func(next *record.Shape) { *next = s })
}

func samePlan(a, b kruise.Plan) bool { return bytes.Equal(object.Encode(a), object.Encode(b)) }

// Start returns the first shape of a release. It only holds the workload as it is, so it needs no push.
func Start(from, to int, rollout *kruise.Rollout) record.Shape {
	return record.Shape{Phase: record.BatchProgressing, State: record.Preparing, From: from, To: to, Plan: rollout.Plan}
}
