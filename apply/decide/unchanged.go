package decide

import (
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// This file lets a start read one commit for all secret values, and not one for each placement that was last released from another.

// noteUnchanged lists the snapshots that the head still gives whole, once the last such list has served.
func (d *decision) noteUnchanged() {
	last := d.Fleet.Ledger.Source.Unchanged
	if d.unreadable != "" || !d.newHead && (last == nil || last.Revision == d.Head.ID) {
		return
	}
	next := &record.Unchanged{Revision: d.Head.ID, Snapshots: map[string]int{}}
	for id, p := range d.Fleet.Placements {
		switch latest, content := p.Latest(), d.Head.Contents[id]; {
		case latest == nil:
		case last.Lists(id, latest) && !latest.Restored && !latest.Content.Whole():
			return
		case content == nil || latest.Revision == d.Head.ID || !latest.Content.HoldsSecrets() || !latest.Content.Whole():
		case slices.EqualFunc(latest.Sources, d.Head.Sources[id], func(a api.Pin, b api.Fetched) bool { return a.Same(b.Pin) }) && latest.Content.Same(content):
			next.Snapshots[id] = latest.Index
		}
	}
	if d.Fleet.Ledger.Source.Unchanged = next; len(next.Snapshots) == 0 {
		d.Fleet.Ledger.Source.Unchanged = nil
	}
}

// restoreFromLater tries, once, a later commit that is known to have a snapshot's secret values. It reports whether that has been done.
func (s *pass) restoreFromLater(snapshot *record.Snapshot) (tried bool) {
	unchanged := s.Fleet.Ledger.Source.Unchanged
	if snapshot.TriedLater || !unchanged.Lists(s.p.ID, snapshot) {
		return true
	}
	commit, known := s.commitAt(work.RevisionFor(unchanged.Revision, snapshot.Sources, nil))
	if snapshot.TriedLater = known; commit != nil {
		if fresh := commit.Salvage(s.p.ID, s.Fleet.Ledger.Memory); fresh != nil && fresh.Digest() == snapshot.ContentDigest {
			snapshot.Content = snapshot.Content.Restore(fresh)
		}
	}
	return known
}
