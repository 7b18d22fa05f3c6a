package decide

import (
	"fmt"
	"math"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// This file holds the approvals of batches' steps.

// gateOfStep lacks the digest. A rolling update has no run or stage, so its placement and snapshot stand in.
func (s *pass) gateOfStep(b *record.Binding, step int) record.Gate {
	gate := record.Gate{Run: b.Current.Run, Stage: fmt.Sprintf("%s-step-%d", b.Current.Stage, step)}
	if b.Current.Stage == "" {
		gate = record.Gate{Run: s.p.ID, Stage: fmt.Sprintf("%d-step-%d", *b.Current.Snapshot, step)}
	}
	gate.Name = gate.Run + "-" + gate.Stage
	return gate
}

func (s *pass) stepGate(b *record.Binding, step int) *record.StepGate {
	name, gates := s.gateOfStep(b, step).Name, s.p.Status.StepGates
	if i := slices.IndexFunc(gates, func(g record.StepGate) bool { return g.Name == name && g.Order == b.Current.Order }); i >= 0 {
		return &gates[i]
	}
	return nil
}

func (s *pass) askForStep(b *record.Binding, step int) {
	if s.stepGate(b, step) != nil {
		return
	}
	gate := s.gateOfStep(b, step)
	// The number keeps an old answer to a gate of the same name from counting again.
	gate.Digest = digestOf(gate.Name, s.p.RenderingOf(b, *b.Current.Snapshot).Digest, s.nextGrant())
	s.p.Status.StepGates = append(s.p.Status.StepGates, record.StepGate{Gate: gate, Order: b.Current.Order, Snapshot: *b.Current.Snapshot, Step: step})
}

func (s *pass) hearStepGates() {
	for i := range s.p.Status.StepGates {
		gate := &s.p.Status.StepGates[i]
		if !gate.Open() {
			continue
		}
		// Only a file that names the digest counts: one written ahead could not know what the step has shown.
		if file, ok := s.approvalFor(gate.Gate, math.MaxInt, gate.Name); ok {
			gate.Approval, s.Urgent = record.Approval{Time: s.stamp, File: file}, true
			s.tell(record.Milestone, "", "%s is approved", gate.Name)
		} else if gate.RejectedBy = s.Answers[gate.Gate].ClosedBy; gate.RejectedBy != "" {
			if run := s.p.Run(gate.Run); run != nil && run.Active() && run.CurrentStage() != nil {
				run.CurrentStage().Phase = record.Aborted
				s.failRun(run, fmt.Sprintf("approval %s was rejected by %s", gate.Name, gate.RejectedBy))
			}
		}
	}
}

// openStepGates forgets the gates that no cluster can still meet, and returns those that one waits at.
func (s *pass) openStepGates() (open []record.Gate) {
	if len(s.p.Status.StepGates) == 0 {
		return nil
	}
	inUse := s.p.SnapshotsInUse()
	s.p.Status.StepGates = slices.DeleteFunc(s.p.Status.StepGates, func(gate record.StepGate) bool {
		var waits, mayCome bool
		for _, b := range s.p.Status.Bindings {
			_, held := s.batchObstacles(b)
			mayCome = mayCome || b.Current.Order < gate.Order || b.Current.Order == gate.Order && len(b.Batches) > 0
			waits = waits || b.Current.Order == gate.Order && (held == "" || held == s.frozen) && slices.ContainsFunc(b.Batches, func(under record.Batch) bool {
				return under.Phase == record.BatchProgressing && under.State == record.Pausing && s.gateOfStep(b, under.Step).Name == gate.Name
			})
		}
		if !gate.Open() {
			return !s.p.HasRequest(gate.Name) && (!mayCome || !inUse[gate.Snapshot])
		}
		if waits {
			open = append(open, gate.Gate)
		}
		return !waits
	})
	return open
}
