package action

import (
	"fmt"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Verb is what to do about a wanted object.
type Verb string

// The verbs. Those of the first group may write.
const (
	Create Verb = "create"
	// Update writes because git has changed, or because another of our placements has let go.
	Update Verb = "update"
	// Repair undoes the step's differences.
	Repair Verb = "repair"
	// Adopt takes over the fields of the tool that made the object, and then writes.
	Adopt Verb = "adopt"
	// Recreate deletes the object if that is allowed, since the step's fields cannot change.
	Recreate Verb = "recreate"
	// Insist writes if the server would now heed the step's fields, and otherwise fails.
	Insist Verb = "insist"

	// Agree is for an object of ours that holds its manifest. Its differences are fields that others added.
	Agree Verb = "agree"
	// Accept counts an object as it is, without comparing it.
	Accept Verb = "accept"
	// Share accepts an object that our watch does not show, such as another installation's Namespace.
	Share Verb = "share"
	Wait  Verb = "wait"

	// Refuse fails, for a reason that can go away with no sign in our watches.
	Refuse Verb = "refuse"
	// Concede fails, for as long as another of our placements wants the object.
	Concede Verb = "concede"
	// ReportDrift fails, for as long as the step's differences last.
	ReportDrift Verb = "report drift"
)

// Writes reports whether the verb may change the cluster.
func (v Verb) Writes() bool {
	return slices.Contains([]Verb{Create, Update, Repair, Adopt, Recreate, Insist}, v)
}

// KubeFleet's reasons for an object that is not applied.
const (
	ApplyFailed    = "ManifestApplyFailed"
	TakeOverFailed = "FailedToTakeOver"
)

// Step is the next thing to do about a wanted object.
type Step struct {
	Verb Verb
	// Over is the live object, for a verb that writes over one. It is not decoded if the write takes nothing from it.
	Over            *live.View
	Reason, Message string
	Differences     []record.Difference
	// Fields are what the server does not change.
	Fields []string
	// Retry is how long to wait.
	Retry time.Duration
}

// Past is what this process remembers of an object.
type Past struct {
	// Held is set if the object has agreed with a manifest of ours.
	Held bool
	// AsSent is set if it is exactly what the server made of this manifest. Sending that again would change nothing.
	AsSent bool
}

// Next decides about a wanted object. l is nil if nothing has its name.
func (s *Scene) Next(t Target, l *live.Object, past Past) (Step, error) {
	switch {
	case l == nil:
		return Step{Verb: Create}, nil
	case s.IsAhead(l):
		// Another process has got here since the pass began.
		return Step{Verb: Wait, Message: "it is ahead of the record", Retry: 50 * time.Millisecond}, nil
	case t.Temporary && (!s.Owns(l) || l.Batch == ""):
		return refuse("NameTaken", "a batch needs this name for a temporary object; rename or remove the one that has it"), nil
	case l.Deleting && t.GroupKind() == object.JobKind && l.Hash == t.Hash:
		return Step{Verb: Accept}, nil
	case l.Deleting:
		return Step{Verb: Wait, Message: Finalizers(l.JSON()) + ", and then it is created again", Retry: time.Second}, nil
	case t.Annotations[object.UpdateAnnotation] == "disabled" && s.Owns(l):
		return Step{Verb: Accept}, nil
	case t.Annotations[object.UpdateAnnotation] == "disabled":
		return Step{Verb: Share}, nil
	case l.Placement != s.Placement || l.Written.IsZero() || s.ofAnotherInstallation(l):
		return s.takeOver(t, l.Open(t.GroupVersionKind()), past), nil
	case s.Plain(t) && !l.Shared && l.Hash != t.Hash:
		return Step{Verb: Update, Over: &live.View{Object: l}}, nil
	case !t.Whole() && t.IsSecret():
		// Its values cannot be read from git any more, so it is left alone.
		return Step{Verb: Accept}, nil
	}
	return s.followTwins(t, l, past)
}

// followTwins is maintain, unless that has been done for an object that is just like this one.
func (s *Scene) followTwins(t Target, l *live.Object, past Past) (Step, error) {
	compared := s.comparisonOf(t, l)
	unseen := Step{Verb: Update, Over: &live.View{Object: l}}
	if s.Twins.passed(compared, holdsItsManifest) {
		return Step{Verb: Agree}, nil
	} else if !past.AsSent && s.Twins.passed(compared, updatesUnseen) && !autoscales(s.Wanted, t) {
		return unseen, nil
	}
	v := l.Open(t.GroupVersionKind())
	step, err := s.maintain(t, v, past)
	switch {
	case err != nil || past.AsSent:
	case step.Verb == Agree && len(step.Differences) == 0 && !s.excusesCount(t, v):
		s.Twins.pass(compared, holdsItsManifest)
	case step.Verb == Update && s.Twins != nil && compared != comparison{} && s.needsNoLook(t, v):
		s.Twins.pass(compared, updatesUnseen)
		return unseen, nil
	}
	return step, err
}

func refuse(reason, format string, args ...any) Step {
	return Step{Verb: Refuse, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// maintain handles an object that is ours.
func (s *Scene) maintain(t Target, v live.View, past Past) (Step, error) {
	body, err := s.Body(t, &v)
	if err != nil {
		return Step{}, err
	}
	if s.HasReturned(t, v) {
		// The pass has found that it is no longer at work.
		return Step{Verb: Adopt, Over: &v}, nil
	}
	if !past.AsSent && changedInGit(t, v, body) {
		return unlessFixed(t, v, body, Step{Verb: Update, Over: &v}), nil
	}
	var drifts []diff.Difference
	values, zeros := dropped(t, body, v.Doc)
	if !past.AsSent {
		if scattered(v) {
			v.Ours = v.Ours.WithoutRepeats(body)
		}
		drifts = slices.DeleteFunc(diff.Drift(body, v.Doc, v.Ours), func(d diff.Difference) bool { return d.Actual != nil && v.WithinOurs(d.Path) })
		drifts = append(drifts, besides(drifts, slices.DeleteFunc(slices.Clone(zeros), func(d diff.Difference) bool { return v.Ours.Owns(body, d.Path) }))...)
	}
	extras := s.extras(v, body)
	switch {
	case s.Strategy.WhenToApply == api.IfNotDrifted && len(drifts)+len(extras) > 0:
		return Step{
			Verb: ReportDrift, Reason: "FoundDrifts", Message: "it has drifted, and whenToApply is IfNotDrifted",
			Differences: describe(t, v, append(drifts, extras...)),
		}, nil
	case len(drifts) > 0:
		return Step{Verb: Repair, Over: &v, Differences: describe(t, v, drifts)}, nil
	}
	if fields := s.unheeded(t, v, body, slices.Concat(values, zeros)); len(fields) > 0 {
		return Step{Verb: Insist, Over: &v, Fields: fields}, nil
	}
	return unlessFixed(t, v, body, Step{Verb: Agree, Differences: describe(t, v, extras)}), nil
}

func unlessFixed(t Target, v live.View, body map[string]any, step Step) Step {
	if fixed := fixedFields(t, v, body); len(fixed) > 0 {
		return Step{Verb: Recreate, Over: &v, Fields: []string{dotted(fixed[0].Path)}}
	}
	return step
}
