package record

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/utils/ptr"
)

// A decision for a large fleet compares every binding several times, and reflect.DeepEqual would be a third of it.
// A test finds any field that is missing here.

// Same reports whether a placement is as an earlier one, with which it has shared its bindings.
func (p *Placement) Same(earlier *Placement) bool {
	if earlier == nil || !slices.Equal(p.Status.Bindings, earlier.Status.Bindings) {
		return false
	}
	rest := *p
	rest.Status.Bindings = earlier.Status.Bindings
	return reflect.DeepEqual(&rest, earlier)
}

func (s *BindingStatus) equal(o *BindingStatus) bool {
	return s == o || o != nil && s.sameWords(o) && s.sameFindings(o) && s.sameGrants(o) && s.sameProgress(o) && s.Versions.Equal(&o.Versions)
}

func (s *BindingStatus) sameWords(o *BindingStatus) bool {
	return s.State == o.State && s.Health == o.Health && s.Message == o.Message && s.ObservedResourceIndex == o.ObservedResourceIndex &&
		s.Version == o.Version && s.HealthTime.Equal(o.HealthTime) && s.UnreachableTime.Equal(o.UnreachableTime) && s.Score == o.Score &&
		sameList(s.Conditions, o.Conditions) && sameList(s.ClusterOverrides, o.ClusterOverrides) && sameList(s.Overrides, o.Overrides)
}

func (s *BindingStatus) sameFindings(o *BindingStatus) bool {
	return sameDeepList(s.Failures, o.Failures) && sameDeepList(s.Drifts, o.Drifts) && sameDeepList(s.Diffs, o.Diffs) &&
		sameDeepList(s.Warnings, o.Warnings) && sameDeepList(s.Undeleted, o.Undeleted) && sameList(s.Notes, o.Notes) &&
		sameDeepList(s.Held, o.Held) && s.Untrackable == o.Untrackable && ptr.Equal(s.Refusal, o.Refusal)
}

func (s *BindingStatus) sameGrants(o *BindingStatus) bool {
	return s.Current.equal(o.Current) && slices.EqualFunc(s.Grants, o.Grants, Grant.equal) && s.Floor == o.Floor && s.Lapsed == o.Lapsed &&
		ptr.Equal(s.LapsedSnapshot, o.LapsedSnapshot) && s.ApplyStrategy == o.ApplyStrategy && sameList(s.Inventory, o.Inventory) && sameList(s.Withheld, o.Withheld)
}

func (s *BindingStatus) sameProgress(o *BindingStatus) bool {
	return s.Proven == o.Proven && ptr.Equal(s.Previous, o.Previous) && s.Behind == o.Behind && s.Missed == o.Missed &&
		s.CatchingUp == o.CatchingUp && s.Evicted == o.Evicted && sameDeepList(s.Batches, o.Batches) && maps.Equal(s.Jobs, o.Jobs)
}

func (g Grant) equal(o Grant) bool {
	return g.Number == o.Number && g.Move() == o.Move() && g.Rollback == o.Rollback
}

// Equal reports whether two histories say the same.
func (v *Versions) Equal(o *Versions) bool {
	return v.Desired == o.Desired && v.Progress == o.Progress && sameList(v.Conditions, o.Conditions) && sameList(v.AvailableUpdates, o.AvailableUpdates) &&
		sameDeepList(v.History, o.History) && sameDeepList(v.Interventions, o.Interventions)
}

func sameList[S ~[]T, T comparable](a, b S) bool { return shared(a, b) || slices.Equal(a, b) }

func sameDeepList[S ~[]T, T any](a, b S) bool {
	return shared(a, b) || len(a) == len(b) && reflect.DeepEqual(a, b)
}

func shared[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }
