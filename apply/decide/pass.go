package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// pass decides for one placement. p is its own copy, to change as it goes.
// Its methods are what the steps share. Each larger step is a type of its own, which keeps the rest to itself.
type pass struct {
	*decision
	p   *record.Placement
	out Outcome
	// content is the placement's content at the head. It is nil if the placement is invalid or removed.
	content *contents.Content
	// frozen is why nothing new may be authorised and nothing deleted, or "".
	frozen string
	// stalled is set while the head lacks a remote that the placement needs. Then content is nil too.
	stalled *api.Problem
	// group is nil for a placement that is in none.
	group *group
	// shelved is set if p's bindings are shared between prepare and act.
	shelved bool
	// deletes is set if the placement was last judged to delete any object, and sheds if to delete or hand over any.
	deletes, sheds bool
	// numbers holds the grants made in this pass, so that clusters share them.
	numbers map[record.Move]int64
	// recheck is Run.Recheck as the last pass left it, for the run that is being advanced.
	recheck time.Time
	// rechecks gives the clusters that a gate has asked for their health, and when it did.
	rechecks map[string]time.Time
}

func (d *decision) begin(id string) *pass {
	s := &pass{decision: d, frozen: d.unreadable, numbers: map[record.Move]int64{}, rechecks: map[string]time.Time{}}
	if old := d.Fleet.Placements[id]; old != nil {
		s.p = old.Clone()
	} else if s.frozen != "" || d.inOtherShard(id) || d.Head.Set.Placements[id] == nil && len(api.Errors(d.failures, id)) == 0 {
		return nil
	} else {
		s.p = &record.Placement{ID: id, Status: record.PlacementStatus{NextIndex: d.Fleet.Ledger.RetiredPlacements[id]}}
	}
	d.Fleet.Placements[id] = s.p
	return s
}

// prepare brings the record up to date with the clusters and the head.
func (s *pass) prepare() {
	batcher{s}.takeShapes()
	observer{s}.observe()
	s.readManifest()
	s.notePauses()
	s.restoreSecrets()
	if s.frozen == "" && !s.p.Status.Terminating {
		s.evict()
		s.takeSnapshot(s.pickClusters())
	}
}

// takeIn hears what people ask for.
func (s *pass) takeIn() {
	s.hearAnswers()
	s.judgeDeletions()
	intake{s}.takeUpRuns()
}

// act moves what may move, and says where things stand.
func (s *pass) act() {
	if s.group == nil {
		s.takeIn()
	}
	s.linkDependencies()
	batcher{s}.moveBatches()
	for _, run := range s.p.Runs {
		runner{s}.advance(run)
	}
	wait := stragglers{s}.moveOutsideRuns()
	s.judgeDeletions()
	s.listRequests()
	s.attribute()
	s.settleRuns()
	s.trim()
	assigner{s}.assign()
	summary{s}.describe(wait)
	s.letGo()
	s.forgetHalts()
	s.out.Independent = s.independent()
}

func (s *pass) readManifest() {
	status := &s.p.Status
	if s.Head != nil {
		status.Problems = slices.Concat(api.Errors(s.failures, s.p.ID), s.runProblems())
		s.hearOfOutages()
		s.hearOfHiddenImports()
	}
	if s.frozen == "" && s.p.Invalid() {
		s.frozen = "the placement is invalid at commit " + text.ShortCommit(s.Head.ID)
	}
	if s.stalled != nil {
		s.p.Compared = ""
	}
	if s.frozen != "" {
		return
	}
	manifest := s.Head.Set.Placements[s.p.ID]
	if s.inOtherShard(s.p.ID) {
		s.handOver()
		manifest = nil
	}
	if s.noteImport(manifest); manifest == nil {
		if !status.Terminating && len(status.Bindings) > 0 {
			s.tell(record.Milestone, "", "removed from the repository; withdrawing from %s", text.Count(len(status.Bindings), "cluster"))
		}
		status.Terminating, status.Target, status.PolicyHash, status.Relabelled, s.p.Compared = true, nil, "", nil, ""
		for _, b := range slices.Clone(status.Bindings) {
			s.drop(b)
		}
		return
	}
	if status.Terminating {
		// Back before it was gone. Its content goes through the gates again.
		if status.Terminating, status.Latest = false, nil; s.removalRun() != nil {
			// No newer run may start, and this one must not stand for the next removal.
			status.Orders++
		}
	}
	s.content = s.Head.Contents[s.p.ID]
	before := s.p.Rules()
	s.p.Spec, s.p.Policy, s.p.TakeOverFrom = manifest.Spec, s.policyOf(s.p.ID), manifest.Annotations[api.TakeOverAnnotation]
	// A source's account, and an import's rules, may follow from objects that are missing.
	switch policy := s.p.Rules(); {
	case s.stalled == nil:
	case s.p.Imported != nil:
		policy.IgnoreFields, policy.HealthRules, s.p.Policy = before.IgnoreFields, before.HealthRules, &policy
	case before.ServiceAccount.Name != "" && policy.ServiceAccount.Name == "":
		policy.ServiceAccount, s.p.Policy = before.ServiceAccount, &policy
	}
}

func (s *pass) warn(at object.Origin, format string, args ...any) {
	warning := api.Problem{Origin: at, Message: fmt.Sprintf(format, args...), Warning: true}
	if !slices.ContainsFunc(s.p.Status.Problems, func(p api.Problem) bool { return p.Message == warning.Message }) {
		s.p.Status.Problems = append(slices.Clip(s.p.Status.Problems), warning)
	}
}

func isError(p api.Problem) bool { return !p.Warning }

func (s *pass) tell(weight record.Weight, run, format string, args ...any) {
	s.Events = append(s.Events, record.Event{Weight: weight, Placement: s.p.ID, Run: run, Message: fmt.Sprintf(format, args...)})
}

func (s *pass) wakeAt(t time.Time) {
	if t.After(s.Now) && (s.out.Wake.IsZero() || t.Before(s.out.Wake)) {
		s.out.Wake = t
	}
}

// reached reports whether a time has come, and otherwise asks to be woken then.
func (s *pass) reached(t time.Time) bool {
	s.wakeAt(t)
	return !s.Now.Before(t)
}

// soon is Now rounded up to a whole second, for the start of a period that must not come out short.
func (s *pass) soon() time.Time { return s.Now.UTC().Add(time.Second - 1).Truncate(time.Second) }
