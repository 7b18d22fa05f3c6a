package decide

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/binding"
	"github.com/fleetwave/fleetwave/internal/model/history"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// stuckAfter is how long a cluster may stay unhealthy before it counts as stuck.
const stuckAfter = 5 * time.Minute

func termsOf(b *record.Binding) work.Terms {
	terms := work.Terms{
		Grant: max(b.Current.Number, b.Floor), Held: b.Current.Number, Strategy: b.ApplyStrategy,
		LookOnly: b.Missed || binding.Withholds(b, b),
	}
	for _, under := range b.Batches {
		terms.Shapes += under.Intent + 1
	}
	return terms
}

// reportOn returns a report only if it is about what the binding now holds.
func (d *decision) reportOn(placement string, b *record.Binding) (work.Report, bool) {
	if halt := d.haltOn(b.Cluster, placement); halt != nil {
		return work.Report{Terms: termsOf(b), Health: record.Unreachable, Message: halt.Message}, true
	}
	heard, ok := d.Reports[placement][b.Cluster]
	report := heard.Report()
	return report, ok && report.Terms == termsOf(b) && report.Ahead == 0 && !report.Foreign && !d.rebuilt[b.Cluster]
}

// seen reports whether this process has seen the binding as it is. Recorded health may be old.
func (s *pass) seen(b *record.Binding) bool {
	_, ok := s.reportOn(s.p.ID, b)
	return ok
}

// healthy is true only on fresh evidence.
func (s *pass) healthy(b *record.Binding) bool { return s.healthyIn(s.p.ID, b) }

func (d *decision) healthyIn(placement string, b *record.Binding) bool {
	report, ok := d.reportOn(placement, b)
	return ok && report.Health == record.Healthy && b.Current.Snapshot != nil && len(b.Batches) == 0
}

// observer takes the clusters' reports into the record.
type observer struct{ *pass }

func (s observer) observe() {
	for _, b := range slices.Clone(s.p.Status.Bindings) {
		report := s.Reports[s.p.ID][b.Cluster].Report()
		switch halt := s.haltOn(b.Cluster, s.p.ID); {
		case halt != nil && halt.Placement == s.p.ID:
			s.reviewHalt(b, report)
		case s.rebuilt[b.Cluster]:
		case report.Foreign:
			s.halt(b, report)
		case report.Ahead > termsOf(b).Grant:
			s.catchUpWithCluster(b, report)
		}
		if s.rebuilt[b.Cluster] {
			// What ran on the old cluster has yet to run on the new one.
			if b.Jobs = nil; b.Current.Number != 0 {
				b.HealthTime = s.soon()
				s.setHealth(b, record.Starting, "")
			}
		} else if report, current := s.reportOn(s.p.ID, b); current {
			s.absorb(b, report)
		}
	}
}

// catchUpWithCluster records the moves that were made, but not pushed, before a restart.
func (s observer) catchUpWithCluster(b *record.Binding, report work.Report) {
	stamp := report.Ahead
	switch _, pending := s.pushedGrant(b, stamp); {
	case pending:
		// Each is repeated, since batches start from the one before: the newest may have left a workload as that wrote it.
		for _, number := range report.Later {
			if grant, found := s.pushedGrant(b, number); found {
				s.bind(b, grant)
			}
		}
	case stamp <= b.Lapsed && stamp > s.durablyLapsed(b):
		// Until the branch says that it was taken back, another writer may be right to use the number.
		s.Urgent, s.out.Busy = true, true
	case stamp <= b.Lapsed:
		binding.Apply(b, binding.WrittenLate{Stamp: stamp, OnRecord: func(index int) bool { return s.p.Snapshot(index) != nil }})
		s.tell(record.Trouble, "", "a write reached %s after its grant was taken back, and is undone", b.Cluster)
	default:
		s.halt(b, report)
	}
}

func (s observer) durablyLapsed(b *record.Binding) int64 {
	if durable := s.Durable.Placements[s.p.ID].Binding(b.Cluster); durable != nil {
		return durable.Lapsed
	}
	return 0
}

// pushedGrant finds a pending grant by its number. Until ours has been pushed, another writer may have given out the same.
func (s *pass) pushedGrant(b *record.Binding, number int64) (_ record.Grant, found bool) {
	i := slices.IndexFunc(b.Grants, func(g record.Grant) bool { return g.Number == number })
	if i < 0 || number > s.Durable.Ledger.Grants {
		return record.Grant{}, false
	}
	return b.Grants[i], true
}

func (s observer) absorb(b *record.Binding, report work.Report) {
	live := func(g record.Grant) bool { return s.p.MayUse(b, g) }
	if report.Health == record.Unreachable {
		// Only the first error of an outage is kept, but a halt says what to do.
		if b.UnreachableTime.IsZero() || s.haltOn(b.Cluster, s.p.ID) != nil && b.Message != report.Message {
			s.setHealth(b, record.Unreachable, report.Message)
			s.tell(record.Trouble, b.Current.Run, "%s is unreachable: %s", b.Cluster, report.Message)
		}
		binding.Apply(b, binding.Unanswered{Now: s.stamp, Live: live})
		return
	}
	if s.noteIdentity(b.Cluster, report.Identity); !b.UnreachableTime.IsZero() {
		if binding.Apply(b, binding.Answered{}); b.CatchingUp {
			// No run has waited for it, so its time away does not count against the content.
			b.HealthTime = s.soon()
		}
		s.tell(record.Milestone, b.Current.Run, "%s is reachable again", b.Cluster)
	}
	s.noteDeletions(b, report)
	if slices.Equal(report.Inventory, b.Inventory) {
		unsought := func(g record.Grant) bool { return report.Sought < g.Number && g.Number <= s.Durable.Ledger.Grants }
		binding.Apply(b, binding.Searched{
			Live:  func(g record.Grant) bool { return live(g) || unsought(g) },
			Clean: report.Leftovers == 0 && len(b.Batches) == 0 && (report.Health == record.Healthy || b.Current.Snapshot == nil),
		})
	}
	if b.Current.Withdraws() && len(b.Inventory) == 0 {
		s.finishWithdrawal(b)
		return
	}
	if report.Retrying && b.Health == record.Rejected && len(b.Batches) == 0 {
		// A restart meets the same refusal, and that is no news.
		return
	}
	s.noteNotes(b, report.Notes)
	s.noteHolds(b, report.Holds)
	report = steadied(report, b)
	b.Failures, b.Undeleted, b.Untrackable = report.Failures, report.Undeleted, report.Untrackable
	s.noteWarnings(b, report.Warnings)
	b.Drifts = s.dated(report.Drifts, b.Drifts, func(f *record.Finding) *time.Time { return &f.FirstDrifted })
	b.Diffs = s.dated(report.Diffs, b.Diffs, func(f *record.Finding) *time.Time { return &f.FirstDiffed })
	if !maps.Equal(b.Jobs, report.Jobs) && report.Jobs != nil {
		// A Job may delete itself. If that were not on record, a restart would run it again.
		b.Jobs, s.Urgent = maps.Clone(report.Jobs), true
	}
	switch {
	case b.Current.Number == 0:
		s.setHealth(b, record.Unsent, "")
	case len(b.Batches) > 0 && !b.Missed:
		// moveBatches gives it its health.
	case !report.Resizing || b.Health != record.Healthy:
		s.changeHealth(b, report)
	}
}

func (s observer) changeHealth(b *record.Binding, report work.Report) {
	switch changed := report.Health != b.Health; {
	case changed && report.Health == record.Healthy && b.Current.Snapshot != nil:
		s.tell(record.Detail, b.Current.Run, "%s is healthy on %s", b.Cluster, s.p.VersionOf(*b.Current.Snapshot))
	case changed && report.Health.Failing():
		s.tell(record.Trouble, b.Current.Run, "%s: %s", b.Cluster, report.Message)
	}
	if report.Health == record.Healthy {
		binding.Apply(b, binding.Healthy{})
	}
	s.setHealth(b, report.Health, report.Message)
}

func (s *pass) setHealth(b *record.Binding, health record.Health, message string) {
	// The time of a hold does not count against the content.
	if (health == record.Healthy) != (b.Health == record.Healthy) || (health == record.OnHold) != (b.Health == record.OnHold) {
		b.HealthTime = s.soon()
	}
	b.Health, b.Message = health, message
}

// dated gives each finding the time at which its object was first found to differ.
func (s observer) dated(findings, earlier []record.Finding, field func(*record.Finding) *time.Time) []record.Finding {
	findings = slices.Clone(findings)
	for i := range findings {
		*field(&findings[i]) = s.stamp
		if j := slices.IndexFunc(earlier, func(f record.Finding) bool { return f.Key == findings[i].Key }); j >= 0 {
			*field(&findings[i]) = *field(&earlier[j])
		}
	}
	return findings
}

func (s observer) noteDeletions(b *record.Binding, report work.Report) {
	if len(report.Deleted) == 0 || len(b.Versions.History) == 0 {
		return
	}
	known := b.Versions.History[0].Deleted
	var fresh []string
	for _, key := range report.Deleted {
		if !slices.Contains(known, key.String()) {
			fresh = append(fresh, key.String())
		}
	}
	if len(fresh) > 0 {
		b.Versions = history.Amend(b.Versions, anyEntry, func(e *record.Entry) { e.Deleted = slices.Concat(known, fresh) })
		s.tell(record.Milestone, b.Current.Run, "deleted %s from %s", text.List(fresh, 3), b.Cluster)
	}
}

func (s observer) noteNotes(b *record.Binding, notes []string) {
	for _, note := range notes {
		if !slices.Contains(b.Notes, note) {
			s.tell(record.Trouble, "", "%s: %s", b.Cluster, note)
		}
	}
	b.Notes = notes
}

func (s observer) noteWarnings(b *record.Binding, warnings []record.Finding) {
	if warnings == nil {
		return
	}
	for _, w := range warnings {
		if !slices.ContainsFunc(b.Warnings, func(known record.Finding) bool { return known.Key == w.Key && known.Message == w.Message }) {
			s.tell(record.Detail, b.Current.Run, "%s warns of %s: %s", b.Cluster, w.Key, w.Message)
		}
	}
	b.Warnings = append([]record.Finding(nil), warnings...)
}

func anyEntry(record.Entry) bool { return true }

// lapsed reports whether the binding has gone without health for a while.
func (s *pass) lapsed(b *record.Binding, limit time.Duration) bool {
	return b.Health != record.Healthy && b.Health != record.OnHold && b.Current.Number != 0 && !resting(b) && s.seen(b) && s.reached(b.HealthTime.Add(limit))
}

// failure says why a cluster has failed for good, or returns "". Without a
// RolloutPolicy no cluster does: as in KubeFleet, it keeps its place until it recovers.
func (s *pass) failure(b *record.Binding) string {
	switch timeout := s.p.Rules().Timeout.Duration; {
	case s.p.Policy == nil || b.Missed:
		return ""
	case b.Refusal != nil:
		return b.Refusal.Message
	case b.Health == record.Broken && s.seen(b):
		return b.Message
	case slices.ContainsFunc(b.Batches, func(under record.Batch) bool { return under.Next != nil }):
		// It waits for a push, which is no fault of the content. Its time starts afresh with the next shape.
		return ""
	case timeout > 0 && s.lapsed(b, timeout+timeToReturn(b)):
		return fmt.Sprintf("not healthy after %s: %s", text.Duration(timeout), b.Message)
	}
	return ""
}
