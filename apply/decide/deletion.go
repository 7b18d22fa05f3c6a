package decide

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// budgetFloor is the number of deletions below which the default budget does not apply.
const budgetFloor = 5

// losses is what the placement is about to delete, and out of how much.
type losses struct {
	objects, held map[object.Key]bool
	clusters      []string
	placed        int
	// leaving is set if any object is no longer wanted, even if another placement claims it.
	leaving bool
}

// claimOf returns what a placement's newest content has for a cluster, or nil.
func claimOf(p *record.Placement, cluster string) *contents.Rendering {
	b, latest := p.Binding(cluster), p.Latest()
	switch {
	case b == nil || b.State == record.Unscheduled || latest == nil:
		return nil
	case latest.For(cluster).Failure != nil && b.Current.Snapshot != nil:
		return p.Snapshot(*b.Current.Snapshot).For(cluster)
	}
	return latest.For(cluster)
}

// onTheWayTo returns what the snapshots between a cluster's and the newest have for it. A gate stands between it and their losses.
func onTheWayTo(p *record.Placement, b *record.Binding) (renderings []*contents.Rendering) {
	for i := 0; b.Picked() && p.Spec.Strategy.Staged() && i < len(p.Snapshots)-1; i++ {
		if passed := &p.Snapshots[i]; b.Current.Snapshot == nil || passed.Index > *b.Current.Snapshot && !b.Current.Rollback {
			renderings = append(renderings, passed.For(b.Cluster))
		}
	}
	return renderings
}

// destination returns the snapshot that a binding is heading for. It is nil for one that is leaving.
func (s *pass) destination(b *record.Binding) *int {
	if !b.Picked() {
		return nil
	}
	for _, g := range slices.Backward(b.Grants) {
		if g.Snapshot != nil && s.p.MayUse(b, g) && s.p.Snapshot(*g.Snapshot).For(b.Cluster).Failure == nil {
			return g.Snapshot
		}
	}
	return b.Current.Snapshot
}

// doomed works out the losses. Objects on a dropped cluster count as that one
// cluster, unless the placement is left with no cluster at all.
func (s *pass) doomed() losses {
	l := losses{objects: map[object.Key]bool{}, held: map[object.Key]bool{}}
	nowhere := s.p.Picked() == 0
	kept := map[[2]*contents.Rendering][]object.Key{}
	for _, b := range s.p.Status.Bindings {
		if b.Current.Number == 0 {
			continue
		}
		l.placed++
		if s.p.Abandons(b) || b.Evicted || b.ApplyStrategy.Type == api.ReportDiff {
			continue
		}
		var wanted *contents.Rendering
		destination, loses := s.destination(b), false
		if destination != nil {
			wanted = s.p.Snapshot(*destination).For(b.Cluster)
		}
		for _, index := range b.Inventory {
			if destination != nil && index == *destination {
				continue
			}
			pair := [2]*contents.Rendering{s.p.Snapshot(index).For(b.Cluster), wanted}
			if _, known := kept[pair]; !known {
				kept[pair] = l.compare(pair[0], wanted)
			}
			for _, key := range kept[pair] {
				l.leaving = true
				if (!l.objects[key] || !loses) && !ClaimedByOther(s.Fleet, s.p.ID, b.Cluster, key) {
					if loses = true; destination != nil || nowhere {
						l.objects[key] = true
					}
				}
			}
		}
		if destination == nil && loses {
			l.clusters = append(l.clusters, b.Cluster)
		}
	}
	return l
}

// compare notes what a cluster has held, and returns what of it would be pruned.
func (l losses) compare(old, wanted *contents.Rendering) (pruned []object.Key) {
	for _, o := range old.Objects {
		left := wanted.Find(o.Key) == nil && !wanted.HasHook(o.Key)
		if l.held[o.Key] = true; left && object.Prunable(o.GroupKind(), o.Annotations) && !contents.Outlives(o, o.Annotations, wanted) {
			pruned = append(pruned, o.Key)
		}
	}
	return pruned
}

func exceeds(budget *intstr.IntOrString, lost, total int) bool {
	return lost > api.Share(budget, intstr.FromString("50%"), total, api.RoundDown) &&
		(lost >= budgetFloor || budget != nil && (budget.Type == intstr.Int || budget.StrVal == "0%"))
}

// over words the ways in which the losses exceed a budget.
func (l losses) over(budget api.DeletionBudget) (ways []string) {
	if exceeds(budget.Objects, len(l.objects), len(l.held)) {
		ways = append(ways, fmt.Sprintf("%d of %s", len(l.objects), text.Count(len(l.held), "object")))
	}
	if exceeds(budget.Clusters, len(l.clusters), l.placed) {
		ways = append(ways, fmt.Sprintf("everything on %d of %s", len(l.clusters), text.Count(l.placed, "cluster")))
	}
	return ways
}

// judgeDeletions holds a mass deletion until its exact list is approved.
func (s *pass) judgeDeletions() {
	if s.frozen != "" {
		return
	}
	status, l, budget := &s.p.Status, s.doomed(), s.p.Rules().DeletionBudget
	objects := slices.SortedFunc(maps.Keys(l.objects), object.Key.Compare)
	over := l.over(budget)
	s.deletes, s.sheds = len(objects) > 0, l.leaving
	switch old := status.Deletion; {
	case old != nil && old.Approval.Given() && len(objects)+len(l.clusters) > 0 && within(objects, old.Objects) && within(l.clusters, old.Clusters):
	case len(over) == 0:
		// An approved list stays until its approver is on record.
		if old == nil || old.Holding() || len(objects)+len(l.clusters) > 0 || !s.p.HasRequest(old.Name) {
			status.Deletion = nil
		}
	case old == nil || !slices.Equal(objects, old.Objects) || !slices.Equal(l.clusters, old.Clusters):
		// The number keeps an old approval of the same list from counting again.
		digest := digestOf(s.p.ID, objects, l.clusters, s.nextGrant())
		status.Deletion = &record.Deletion{
			Name: api.JoinID(s.p.Namespace(), s.p.Name()+"-deletion-"+digest[:8]), Digest: digest,
			Message: "deleting " + strings.Join(over, " and "), Objects: objects, Clusters: l.clusters,
		}
		s.tell(record.Trouble, "", "%s", s.deletionWait())
	}
	if deletion := status.Deletion; deletion.Holding() {
		if file, ok := s.approvalFor(s.deletionGate(), 0, deletion.Name); ok {
			deletion.Approval, s.Urgent = record.Approval{Time: s.stamp, File: file}, true
			s.noteRequest(s.deletionGate())
			s.tell(record.Milestone, "", "%s is approved", deletion.Message)
		}
	}
}

func within[T comparable](part, whole []T) bool {
	set := make(map[T]bool, len(whole))
	for _, v := range whole {
		set[v] = true
	}
	return !slices.ContainsFunc(part, func(v T) bool { return !set[v] })
}

func (s *pass) deletionGate() record.Gate { return s.p.Status.Deletion.Gate(s.p.ID) }

// mayPrune reports whether a binding's leftovers may be deleted now.
func (s *pass) mayPrune(b *record.Binding) bool {
	switch {
	case s.frozen != "" || s.p.Status.Deletion.Holding() || b.Current.Number == 0 || len(b.Batches) > 0:
		return false
	case s.owesItsGates(b):
		return false
	case b.Current.Withdraws():
	case !b.Picked() || b.Refusal != nil || len(b.Grants) > 0:
		// The budget was judged for where the binding is going, not for where it is.
		return false
	case s.p.Snapshot(*b.Current.Snapshot).Blocked != "" && !b.Proven:
		return false
	}
	if s.sheltered(b) {
		return false
	}
	// A cluster cannot show that a deletion is what put it ahead of its record, so the record goes first.
	durable := s.Durable.Placements[s.p.ID]
	if recorded := durable.Binding(b.Cluster); recorded == nil || recorded.Current.Number != b.Current.Number || durable.Status.Deletion.Holding() {
		if report, _ := s.reportOn(s.p.ID, b); report.Leftovers > report.Reserved {
			s.out.Busy = true
			s.Urgent = s.Urgent || !slices.ContainsFunc(s.p.Status.Bindings, func(other *record.Binding) bool { return other.Health == record.Starting })
		}
		return false
	}
	return true
}

// sheltered reports whether a leftover may be meant for a placement whose errors hide what it selects.
func (s *pass) sheltered(b *record.Binding) bool {
	if len(s.outages) == 0 && !slices.ContainsFunc(s.failures, func(p api.Problem) bool { return len(p.Placements) > 0 }) {
		return false
	}
	var wanted *contents.Rendering
	if b.Current.Snapshot != nil {
		wanted = s.p.Snapshot(*b.Current.Snapshot).For(b.Cluster)
	}
	return slices.ContainsFunc(b.Inventory, func(index int) bool {
		return slices.ContainsFunc(s.p.Snapshot(index).For(b.Cluster).Objects, func(o *object.Object) bool {
			defined := s.Head.Holds(o.Key) || s.Head.MayHold(o.Key)
			return wanted.Find(o.Key) == nil && defined && (s.content == nil || !s.content.Holds(o.Key))
		})
	})
}
