package decide

import (
	"github.com/fleetwave/fleetwave/apply/internal/admission"
	"github.com/fleetwave/fleetwave/internal/model/binding"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/window"
)

// admit asks the gates about a want. If time will end their refusal, it asks to be woken then.
func (s *pass) admit(w admission.Want) admission.Refusal {
	refusal := admission.Scene{
		Now: s.Now, Fleet: s.Fleet, Placement: s.p, Windows: s.windows,
		Frozen: s.frozen, Stopped: s.Stopped != "", Healthy: s.healthyIn,
	}.Admit(w)
	if closed, is := refusal.(admission.WindowClosed); is && closed.Until.IsZero() {
		// It may open later than the search went.
		s.wakeAt(s.Now.Add(window.SearchedAtLeast))
	} else if refusal != nil {
		s.wakeAt(refusal.Wait().Until)
	}
	return refusal
}

// move is the one way to move a cluster. Once the gates admit a want it makes a grant, and once that
// has been pushed it binds the cluster to it. With neither result set, it waits for that push, a report or a rendering.
func (s *pass) move(w admission.Want) (moved bool, refusal admission.Refusal) {
	b := w.Binding
	if s.made(b, w.Grant) {
		return true, nil
	}
	if refusal := s.admit(w); refusal != nil {
		return false, refusal
	}
	w.Lane.Enter(b.Cluster)
	if resumes(b, w.Grant) {
		binding.Apply(b, binding.Resumed{})
		b.HealthTime = s.soon()
		return true, nil
	}
	grant := s.authorise(b, w.Grant)
	if !s.pushed(grant.Number) || s.mayHoldAnother(b, grant) {
		return false, nil
	}
	if grant.Snapshot != nil {
		switch r := s.renderingFor(*grant.Snapshot, b.Cluster); {
		case r == nil:
			return false, nil
		case r.Failure != nil:
			s.refuse(b, *grant.Snapshot, s.whyNot(*grant.Snapshot, r))
			return true, nil
		}
	}
	s.bind(b, grant)
	return true, nil
}

// made reports whether a move would change nothing.
func (s *pass) made(b *record.Binding, g record.Grant) bool {
	return b.Holds(g) && !b.Missed && (g.Snapshot == nil || !s.p.LeavesReportDiff(b))
}

// resumes reports whether a move is the one that a cluster was lost in, and so has its grant already.
func resumes(b *record.Binding, g record.Grant) bool { return b.Missed && b.Holds(g) }
