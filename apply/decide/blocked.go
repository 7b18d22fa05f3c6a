package decide

import (
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// This file keeps content that was rolled back from returning under the cover of another change.

// inheritBlock blocks a new snapshot that is not really new. before is the one that was the latest, or nil.
func (s *pass) inheritBlock(snapshot, before *record.Snapshot) {
	for _, old := range s.p.Snapshots {
		if old.Blocked != "" && old.ApplyStrategy == snapshot.ApplyStrategy && old.Comparable().Resembles(snapshot.Content) {
			snapshot.Blocked = old.Blocked
		}
	}
	if before != nil && before.Blocked != "" && before.ApplyStrategy == snapshot.ApplyStrategy && s.bringsBack(before, snapshot) {
		snapshot.Blocked = before.Blocked
	}
}

// bringsBack reports whether values for some clusters are all that is new, so that others would get just what was blocked.
// New values for all the clusters on which it failed are taken for its fix.
func (s *pass) bringsBack(blocked, next *record.Snapshot) bool {
	if !blocked.Comparable().SameSource(next.Content) {
		return false
	}
	// sound is what the placement went back to, if anything.
	var sound *record.Snapshot
	if entries := s.p.Versions.History; len(entries) > 0 {
		sound = s.p.Snapshot(entries[0].Snapshot)
	}
	returns, failed, mended := false, 0, 0
	for _, b := range s.p.Status.Bindings {
		if !b.Picked() {
			continue
		}
		was := blocked.Comparable().For(b.Cluster, blocked.Labels[b.Cluster])
		same := was.Same(next.For(b.Cluster))
		returns = returns || same && was.Failure == nil && (sound == nil || sound.Blocked != "" || !was.Same(sound.For(b.Cluster)))
		if was.Failure != nil && b.Current.Snapshot != nil || s.neverWorkedOn(b, blocked.Blocked) {
			if failed++; !same {
				mended++
			}
		}
	}
	return returns && (failed == 0 || mended < failed)
}

// neverWorkedOn reports whether a cluster got content that is blocked for a reason, and was not healthy on it.
func (s *pass) neverWorkedOn(b *record.Binding, why string) bool {
	return slices.ContainsFunc(b.Versions.History, func(e record.Entry) bool {
		snapshot := s.p.Snapshot(e.Snapshot)
		return e.State == record.Partial && snapshot != nil && snapshot.Blocked == why
	})
}
