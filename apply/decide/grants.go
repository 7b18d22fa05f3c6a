package decide

import (
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/binding"
	"github.com/fleetwave/fleetwave/internal/model/history"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// authorise returns the binding's pending grant for a move, making one if need be.
func (s *pass) authorise(b *record.Binding, wanted record.Grant) record.Grant {
	key, newest := wanted.Move(), termsOf(b).Grant
	// A grant that is below the floor would leave no stamp to show that the cluster has moved. A batch's next shape will raise the floor.
	for _, under := range b.Batches {
		if under.Next != nil {
			newest = max(newest, under.Next.Intent)
		}
	}
	if i := slices.IndexFunc(b.Grants, func(g record.Grant) bool { return g.Move() == key && g.Number > newest }); i >= 0 {
		return b.Grants[i]
	}
	if len(b.Grants) > 0 {
		newest = max(newest, b.Grants[len(b.Grants)-1].Number)
	}
	if s.numbers[key] <= newest {
		s.numbers[key] = s.nextGrant()
	}
	wanted.Number, wanted.Rollback = s.numbers[key], s.returns(b, wanted) && b.Current.Snapshot != nil
	binding.Apply(b, binding.Authorised{Grant: wanted})
	return wanted
}

// authoriseAhead makes a grant before a cluster's turn, so that many clusters share one push.
// A cluster that is away gets one at most, since each stays on record until the cluster has been searched.
func (s *pass) authoriseAhead(b *record.Binding, wanted record.Grant) {
	needed := !s.made(b, wanted) && !resumes(b, wanted) && !b.Awaits(wanted)
	if needed && (b.Health != record.Unreachable || len(b.Grants) == 0) {
		s.authorise(b, wanted)
	}
}

// nextGrant follows the clock where it can, so that a branch which has been
// rewound does not hand out again the numbers that clusters already show.
func (s *pass) nextGrant() int64 {
	s.Fleet.Ledger.Grants, s.Urgent = max(s.Fleet.Ledger.Grants+1, s.stamp.Unix()), true
	return s.Fleet.Ledger.Grants
}

func (s *pass) pushed(number int64) bool {
	if number > s.Durable.Ledger.Grants {
		s.out.Busy = true
	}
	return number <= s.Durable.Ledger.Grants
}

// mayHoldAnother reports whether a cluster must be looked at before it is moved. After a
// restart, or once another writer's record is taken up, it may hold any grant that it was given.
func (s *pass) mayHoldAnother(b *record.Binding, next record.Grant) bool {
	heard, looked := s.Reports[s.p.ID][b.Cluster]
	return (!looked || heard.Report().Terms.Grant > termsOf(b).Grant) && (b.Current.Number != 0 || b.Grants[0].Number != next.Number) || s.stableUnknown(b, next)
}

// mayHoldContent reports whether a cluster may have had content before a grant. One that is away may have any that it was granted.
func mayHoldContent(b *record.Binding, next record.Grant) bool {
	earlier := func(g record.Grant) bool {
		return g.Number < next.Number && g.Snapshot != nil && !next.Gives(*g.Snapshot)
	}
	return b.Current.Snapshot != nil || !b.UnreachableTime.IsZero() && slices.ContainsFunc(b.Grants, earlier)
}

// returns reports whether a grant takes a cluster back. A Rollback may name content that a cluster has yet to reach, and is then an upgrade there.
func (s *pass) returns(b *record.Binding, g record.Grant) bool {
	if g.Revert || !s.p.GoesBack(g) || g.Snapshot == nil || b.Current.Snapshot == nil || s.p.RankOf(*b.Current.Snapshot) >= s.p.RankOf(*g.Snapshot) {
		return s.p.GoesBack(g)
	}
	rank := s.p.RankOf(*g.Snapshot)
	ran := func(e record.Entry) bool { return s.p.RankOf(e.Snapshot) == rank && e.State == record.Completed }
	later := func(other record.Grant) bool { return other.Snapshot != nil && s.p.RankOf(*other.Snapshot) > rank }
	return slices.ContainsFunc(b.Versions.History, ran) || !b.UnreachableTime.IsZero() && slices.ContainsFunc(b.Grants, later)
}

// refuse leaves a cluster on its old content, and counts it as failed.
func (s *pass) refuse(b *record.Binding, snapshot int, message string) {
	if refusal := (record.Refusal{Snapshot: snapshot, Message: message}); b.Refusal == nil || *b.Refusal != refusal {
		b.Refusal = &refusal
		s.tell(record.Trouble, "", "%s keeps what it has: %s", b.Cluster, message)
	}
}

func (s *pass) bind(b *record.Binding, g record.Grant) {
	// When the grant was made, a first install may not have been on record.
	g.Rollback = s.returns(b, g) && (g.Rollback || mayHoldContent(b, g))
	untried := s.p.LeavesReportDiff(b)
	same := g.Snapshot != nil && b.Current.Gives(*g.Snapshot) && !untried
	alike := g.Snapshot != nil && b.Current.Snapshot != nil && b.Health == record.Healthy && !untried &&
		s.p.Snapshot(*g.Snapshot).For(b.Cluster).Same(s.p.Snapshot(*b.Current.Snapshot).For(b.Cluster))
	s.startBatches(b, g)
	// A cluster that an older run has moved, or moved back, has still to catch up with a newer one.
	behind := slices.ContainsFunc(s.p.Status.Cleared, func(c record.Clearance) bool { return c.Stage == b.Behind && c.Order > g.Order })
	binding.Apply(b, binding.Moved{Grant: g, Untried: untried, Late: s.p.IsCleared(g), StillBehind: behind})
	if !alike || len(b.Batches) > 0 {
		b.HealthTime, b.Failures, b.Undeleted = s.soon(), nil, nil
		if b.Health != record.Unreachable {
			b.Health, b.Message = record.Starting, ""
		}
	}
	if g.Snapshot == nil {
		s.Urgent = true
		s.tell(record.Detail, g.Run, "withdrawing from %s", b.Cluster)
		return
	}
	snapshot := s.p.Snapshot(*g.Snapshot)
	if b.ApplyStrategy = snapshot.ApplyStrategy; !s.p.Spec.Strategy.Staged() {
		b.ApplyStrategy = s.rollingStrategy(b)
	}
	entry := entryFor(snapshot, g.Run)
	// The placement's own history has them, once for all its clusters.
	entry.Sources, entry.Committed = nil, time.Time{}
	if entry.Stage = g.Stage; g.Revert {
		entry.Note = "returned here after a failure"
	}
	b.Versions = history.Merge(b.Versions, entry, false, s.stamp)
	if !same {
		s.tell(record.Detail, g.Run, "sending %s to %s", snapshot.Version, b.Cluster)
	}
}
