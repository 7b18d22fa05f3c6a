package decide

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/history"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// commitAt returns a commit of the source. known is false until the caller has looked for it.
func (s *pass) commitAt(revision work.Revision) (commit *Commit, known bool) {
	if s.Head != nil && revision.Name == s.Head.ID && revision.Guests() == nil && s.Head.Set.Has(revision.Pins()...) && s.Head.Refusal == "" {
		return s.Head, true
	}
	if commit, known = s.Revisions[revision]; !known {
		s.out.Revisions = append(s.out.Revisions, revision)
		s.out.Busy = s.out.Busy || s.FetchError == ""
	}
	return commit, known
}

// restoreSecrets fills in the hidden values of the snapshots in use, from their source commits.
func (s *pass) restoreSecrets() {
	used, latest := s.p.SnapshotsInUse(), s.p.Latest()
	// Each costs the reading of a commit, and at rest nothing is about to go back to a past release.
	atRest := s.p.Status.Phase == record.Current
	for i := range s.p.Snapshots {
		if snapshot := &s.p.Snapshots[i]; snapshot == latest || snapshot.Blocked != "" || used[snapshot.Index] && !atRest {
			s.restore(snapshot)
		}
	}
}

// remoteRetry is how often a snapshot that lacks a remote or a key is read again.
const remoteRetry = 30 * time.Second

// restore reports whether the snapshot's values are as complete as they will get.
func (s *pass) restore(snapshot *record.Snapshot) bool {
	if snapshot.Content.Whole() || snapshot.Restored && (snapshot.Retry.IsZero() || !s.reached(snapshot.Retry)) {
		return true
	}
	if !s.restoreFromLater(snapshot) {
		return false
	}
	var commit *Commit
	known := true
	if !snapshot.Content.Whole() {
		commit, known = s.commitAt(revisionOf(snapshot, snapshot.Guests))
	}
	newer, newerKnown := s.commitOfKept(snapshot)
	if !known || !newerKnown {
		return snapshot.Restored
	}
	lacks := ""
	if snapshot.Retry = (time.Time{}); commit != nil {
		if fresh := commit.Salvage(s.p.ID, s.Fleet.Ledger.Memory); fresh != nil && snapshot.Kept != nil {
			snapshot.Content = s.withKeptSecrets(snapshot, snapshot.Content.Restore(fresh), newer)
		} else if fresh != nil {
			snapshot.Content = snapshot.Content.Restore(fresh)
		}
		if !snapshot.Content.Whole() && commit.Set.Incomplete() {
			lacks, snapshot.Retry = lackingIn(commit, snapshot.Sources), s.Now.Add(remoteRetry)
			s.wakeAt(snapshot.Retry)
		}
	}
	lost := !snapshot.Content.Whole()
	told := snapshot.Lacks != ""
	switch snapshot.Lacks = lacks; {
	case lacks != "" && !told:
		s.tell(record.Trouble, "", "%s", lackOf(snapshot))
	case lost && !snapshot.SecretsLost:
		why, revision := "", snapshot.Revision
		if snapshot.Kept != nil && newer == nil {
			revision = snapshot.Kept.Revision
		} else if commit != nil {
			if failures := api.Errors(commit.Problems, s.p.ID); len(failures) > 0 {
				why = " (" + failures[0].String() + ")"
			}
		}
		s.tell(record.Trouble, "", "the secret values of %s cannot be read from commit %s any more%s; live Secrets are left alone",
			snapshot.Version, text.ShortCommit(revision), why)
	}
	snapshot.Restored, snapshot.SecretsLost = true, lost
	return s.reread(snapshot)
}

// reread looks for what today's reading makes of an older snapshot's commit, and reports whether that is known.
// The head is compared with it, so that an upgrade of Fleetwave alone starts no release and runs no hook.
func (s *pass) reread(snapshot *record.Snapshot) bool {
	if snapshot.Reading == record.Reading || snapshot.Sought {
		return true
	}
	commit, known := s.commitAt(work.Revision{Name: snapshot.Revision})
	if snapshot.Sought = known; commit != nil {
		snapshot.Reread = commit.Salvage(s.p.ID, s.Fleet.Ledger.Memory)
	}
	return known
}

// takeSnapshot makes the next snapshot if the head would give any cluster something else than the latest does.
func (s *pass) takeSnapshot(gainedCluster bool) {
	latest := s.p.Latest()
	if s.p.Compared == s.Head.key() && !gainedCluster && (len(s.p.Status.Relabelled) == 0 || s.releasing()) {
		return
	}
	s.p.Compared = ""
	s.pinLabels()
	if latest != nil && s.stalled == nil {
		s.tryAgain(latest)
	}
	if latest != nil && !s.welcome(latest) || s.stalled != nil {
		return
	}
	if slices.ContainsFunc(s.p.Snapshots, func(old record.Snapshot) bool {
		return (old.Blocked != "" || latest != nil && old.Index == latest.Index) && !old.Restored && !old.Content.Whole()
	}) {
		// Secret values are compared too, and they have been asked for.
		return
	}
	unchanged := latest != nil && s.matches(latest, latest.Content, s.content)
	if latest != nil && !unchanged {
		if !s.reread(latest) {
			return
		}
		unchanged = latest.Reread != nil && s.matches(latest, latest.Reread, s.content)
	}
	s.p.Compared = s.Head.key()
	if s.putOffRelabelling(unchanged) {
		return
	}
	if strategy := s.p.Spec.Strategy; unchanged && (!strategy.Staged() || latest.ApplyStrategy == strategy.ApplyStrategy) {
		latest.ApplyStrategy = strategy.ApplyStrategy
		s.reviewArchives(latest)
		return
	}
	snapshot := s.addSnapshot(s.Head, s.content)
	s.p.Status.Latest, snapshot.Dependencies = new(snapshot.Index), s.unlinkedDependencies()
	s.inheritBlock(snapshot, latest)
}

// tryAgain looks at once for what a snapshot lacked, when the head has changed. Without that the head would pass for new content.
func (s *pass) tryAgain(snapshot *record.Snapshot) {
	if snapshot.Tried == s.Head.key() {
		return
	}
	if snapshot.Tried = s.Head.key(); !snapshot.Reinvite.IsZero() {
		snapshot.Invited = nil
	}
	if !snapshot.Retry.IsZero() {
		snapshot.Restored = false
		s.restore(snapshot)
	}
}

// pinLabels fixes the labels with which each retained snapshot renders for a new cluster.
func (s *pass) pinLabels() {
	for i := range s.p.Snapshots {
		s.pin(&s.p.Snapshots[i])
	}
}

func (s *pass) pin(snapshot *record.Snapshot) {
	shared := true
	for _, b := range s.p.Status.Bindings {
		if snapshot.Labels[b.Cluster] != nil {
			continue
		}
		pinned := snapshot.Content.Pin(s.Fleet.LabelsOf(b.Cluster))
		if pinned == nil {
			return
		}
		if shared {
			labels := map[string]map[string]string{}
			maps.Copy(labels, snapshot.Labels)
			snapshot.Labels, shared = labels, false
		}
		snapshot.Labels[b.Cluster] = pinned
	}
}

// matches reports whether content, with today's labels, gives every picked cluster but some what a snapshot does. held is the snapshot's own.
func (s *pass) matches(snapshot *record.Snapshot, held, content *contents.Content, but ...string) bool {
	if !held.SameSource(content) {
		return false
	}
	same, compared := held.Same(content), map[[2]*contents.Rendering]bool{}
	for _, b := range s.p.Status.Bindings {
		if b.State == record.Unscheduled || slices.Contains(but, b.Cluster) {
			continue
		} else if same && maps.Equal(snapshot.Labels[b.Cluster], content.Pin(s.Fleet.LabelsOf(b.Cluster))) {
			// That spares rendering the head for each cluster.
			continue
		}
		pair := [2]*contents.Rendering{held.For(b.Cluster, snapshot.Labels[b.Cluster]), content.For(b.Cluster, s.Fleet.LabelsOf(b.Cluster))}
		if !compared[pair] && !pair[0].Same(pair[1]) {
			return false
		}
		compared[pair] = true
	}
	return true
}

func (s *pass) addSnapshot(commit *Commit, content *contents.Content) *record.Snapshot {
	revision, sources := commit.ID, append(s.sourcesAt(commit), s.emptiedSources(commit, content)...)
	snapshot := record.Snapshot{
		Index: s.p.Status.NextIndex, Revision: revision, Version: s.versionWith(cmp.Or(s.Tags[revision], text.ShortCommit(revision)), sources), Sources: sources,
		Verified: commit.Verified, Created: s.stamp, Content: content, ContentDigest: content.Digest(), ApplyStrategy: s.p.Spec.Strategy.ApplyStrategy,
		Reading: record.Reading, Committed: s.changeTime(commit, sources),
	}
	if content.HoldsSecrets() {
		// Secret values may change with a source alone, and an approval must not cover those.
		snapshot.SecretsRevision = revision + api.ShortKey(sources)
		if latest := s.p.Latest(); latest != nil && latest.SecretsRevision != "" && latest.Content.SameSecrets(content) {
			snapshot.SecretsRevision = latest.SecretsRevision
		}
	}
	s.pin(&snapshot)
	s.noteChangedSecrets(&snapshot)
	snapshot.Digest = object.Digest(object.Encode([]any{snapshot.ContentDigest, snapshot.SecretsRevision, snapshot.ApplyStrategy, snapshot.Labels}))
	s.p.Status.NextIndex++
	s.p.Snapshots = append(s.p.Snapshots, snapshot)
	s.tell(record.Detail, "", "snapshot %d holds %s from %s", snapshot.Index, text.Count(object.Count(content.Objects), "object"), snapshot.Version)
	return s.p.Snapshot(snapshot.Index)
}

// changeTime is that of a snapshot's commit. If a remote has moved, the commit may be old, and the change is dated from when it was seen.
func (s *pass) changeTime(commit *Commit, sources []api.Pin) time.Time {
	latest := s.p.Latest()
	moved := latest != nil && (latest.Revision == commit.ID || !slices.Equal(record.UsesOf(latest.Sources), record.UsesOf(sources)))
	if !commit.Time.IsZero() && moved || commit.Time.After(s.stamp) {
		return s.stamp
	}
	return commit.Time.UTC().Truncate(time.Second)
}

func entryFor(snapshot *record.Snapshot, run string) record.Entry {
	entry := record.Entry{
		Release: record.Release{Version: snapshot.Version, Revision: snapshot.Revision}, Snapshot: snapshot.Index, Run: run, Verified: snapshot.Verified,
		Sources: record.UsesOf(snapshot.Sources), Author: snapshot.Author, Committed: snapshot.Committed,
	}
	if snapshot.Kept != nil {
		entry.SecretsOf = snapshot.Kept.Version
	}
	return entry
}

// trim lets go of old snapshots, and of the runs that were made for them.
func (s *pass) trim() {
	limit := 10
	if s.p.Spec.RevisionHistoryLimit != nil {
		limit = *s.p.Spec.RevisionHistoryLimit
	}
	if len(s.p.Snapshots) > limit {
		used, oldestKept := s.p.SnapshotsInUse(), s.p.Snapshots[len(s.p.Snapshots)-limit].Index
		s.p.Snapshots = slices.DeleteFunc(s.p.Snapshots, func(old record.Snapshot) bool { return old.Index < oldestKept && !used[old.Index] })
	}
	for i := range s.p.Snapshots {
		snapshot := &s.p.Snapshots[i]
		snapshot.Version = history.Name(record.Release{Version: snapshot.Version, Revision: snapshot.Revision}, s.Tags)
	}
	newest, retried := s.p.Status.Orders, ""
	if n := len(s.p.Runs); n > 0 && !s.p.Runs[n-1].Settled {
		retried = s.p.Runs[n-1].Retries
	}
	s.p.Runs = slices.DeleteFunc(s.p.Runs, func(run *record.Run) bool {
		switch {
		case !run.Settled || s.cleansUp(run) || run.ID == retried || slices.ContainsFunc(s.p.Status.Requests, func(r record.Request) bool { return r.Run == run.ID }):
			return false
		case run.Trigger == record.BySnapshot:
			return s.p.Snapshot(*run.Snapshot) == nil
		case !run.HasManifest():
			return run.Order <= newest-limit
		case s.frozen != "" || s.requested(run.ID):
			return false
		}
		s.retire(run)
		return true
	})
}

// mostRetiredRuns is how many names are kept after their manifests have gone, so that reverting a commit runs nothing again.
const mostRetiredRuns = 500

func (s *pass) retire(run *record.Run) {
	if !run.Started() || !run.HasManifest() {
		return
	}
	retired := append(slices.Clone(s.Fleet.Ledger.RetiredRuns), run.ID)
	// An error may hide a manifest that is still there.
	if s.unreadable == "" && len(s.failures)+len(s.outages) == 0 {
		gone := slices.DeleteFunc(slices.Clone(retired), s.requested)
		oldest := gone[:max(0, len(gone)-mostRetiredRuns)]
		retired = slices.DeleteFunc(retired, func(id string) bool { return slices.Contains(oldest, id) })
	}
	s.Fleet.Ledger.RetiredRuns = retired
}

// letGo takes a removed placement off the record, once its clean-up has finished everywhere.
func (s *pass) letGo() {
	status := s.p.Status
	if !status.Terminating || len(status.Bindings)+len(status.Requests) > 0 ||
		slices.ContainsFunc(s.p.Runs, func(r *record.Run) bool { return !r.Settled }) {
		return
	}
	for _, run := range s.p.Runs {
		s.retire(run)
	}
	if status.NextIndex > 0 {
		retired := map[string]int{s.p.ID: status.NextIndex}
		for id, index := range s.Fleet.Ledger.RetiredPlacements {
			retired[id] = max(retired[id], index)
		}
		s.Fleet.Ledger.RetiredPlacements = retired
		if s.Head == nil || !s.inOtherShard(s.p.ID) {
			s.tell(record.Milestone, "", "withdrawn everywhere, and taken off the record")
		}
	}
	delete(s.Fleet.Placements, s.p.ID)
}

func selectedResources(content *contents.Content) (resources []record.Resource) {
	for _, o := range content.Objects {
		resource := record.Resource{Key: o.Key, Version: o.Version, Envelope: o.Envelope}
		if len(resources) == 0 || resources[len(resources)-1] != resource {
			resources = append(resources, resource)
		}
	}
	return resources
}
