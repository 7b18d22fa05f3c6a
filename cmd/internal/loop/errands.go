package loop

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/internal/remote/git"
)

// probeInterval is how often nodes are read, while some placement could still use their figures.
const probeInterval = time.Minute

// errands are the slow lookups that decisions ask for. Each is under way at most once.
type errands struct {
	revisions map[work.Revision]bool
	queries   map[work.Query]bool
	edits     map[work.Edit]bool
	// probed is when each cluster's nodes were last asked for. It is zero while that is under way.
	probed map[string]time.Time
}

func newErrands() errands {
	return errands{revisions: map[work.Revision]bool{}, queries: map[work.Query]bool{}, edits: map[work.Edit]bool{}, probed: map[string]time.Time{}}
}

func (l *loop) runErrands(outcomes map[string]decide.Outcome) {
	for id, outcome := range outcomes {
		for _, revision := range outcome.Revisions {
			if !l.errands.revisions[revision] {
				l.errands.revisions[revision] = true
				l.tasks.Go(func() { l.readRevision(revision) })
			}
		}
		for _, query := range outcome.Queries {
			if !l.errands.queries[query] {
				l.errands.queries[query] = true
				l.tasks.Go(func() { l.measure(id, query) })
			}
		}
		for _, edit := range outcome.Edits {
			if !l.errands.edits[edit] {
				l.errands.edits[edit] = true
				l.tasks.Go(func() { l.findAuthor(edit) })
			}
		}
	}
	if len(l.errands.edits) == 0 && len(l.dirty) == 0 {
		clear(l.world.Authors)
	}
	// A commit is large, and the decision has taken what it needs from it. That one is missing is worth keeping.
	maps.DeleteFunc(l.world.Revisions, func(_ work.Revision, commit *decide.Commit) bool {
		// One that lacks a remote or a key will be asked for again, and the same answer would do no good.
		return commit != nil && (len(l.errands.revisions) == 0 || commit.Set.Incomplete()) && len(l.dirty) == 0
	})
}

// forgetMeasurements drops old ones, and those from before the clock was set back, which would pass for fresh.
func (l *loop) forgetMeasurements() {
	now := l.Now().Round(0)
	maps.DeleteFunc(l.world.Measurements, func(_ work.Query, m work.Measurement) bool {
		return m.Time.After(now) || now.Sub(m.Time) > 10*time.Minute
	})
}

func (l *loop) readRevision(revision work.Revision) {
	for attempt := 1; l.ctx.Err() == nil; attempt++ {
		commit, err := l.Source.AtFor(l.ctx, revision)
		if err == nil || errors.Is(err, git.ErrNoRevision) {
			l.post(func() {
				delete(l.errands.revisions, revision)
				if l.world.Revisions[revision] = nil; commit != nil {
					l.world.Revisions[revision] = Resolve(commit)
				}
				l.markIf(func(o decide.Outcome) bool { return slices.Contains(o.Revisions, revision) })
			}, "revision", revision.Name)
			return
		}
		select {
		case <-l.ctx.Done():
		case <-time.After(backoff(attempt)):
			l.Log.Warn("a commit cannot be read", "revision", revision.Name, "error", err)
		}
	}
}

func (l *loop) markIf(concerned func(decide.Outcome) bool) {
	for id, outcome := range l.outcomes {
		if concerned(outcome) {
			l.dirty[id] = true
		}
	}
}

// findAuthor tries a few times. Then history goes without a name, since a commit that was pushed away will not come back.
func (l *loop) findAuthor(edit work.Edit) {
	const patience = 4
	author, err := l.Source.AuthorOf(l.ctx, edit)
	for attempt := 1; err != nil && attempt < patience; attempt++ {
		select {
		case <-l.ctx.Done():
			return
		case <-time.After(backoff(attempt)):
			author, err = l.Source.AuthorOf(l.ctx, edit)
		}
	}
	if err != nil {
		l.Log.Warn("the author of a change cannot be found", "file", edit.File, "error", err)
		author = work.Author{}
	}
	l.post(func() {
		delete(l.errands.edits, edit)
		l.world.Authors[edit] = author
		l.markIf(func(o decide.Outcome) bool { return slices.Contains(o.Edits, edit) })
	}, "author", edit.File)
}

func (l *loop) measure(placement string, query work.Query) {
	measure := l.Prometheus.Measure
	if query.Expect != "" {
		measure = l.Endpoints.Measure
	}
	asked := l.Now()
	measurement := measure(l.ctx, query)
	measurement.Time, measurement.Took = asked, l.Now().Sub(asked)
	l.post(func() {
		delete(l.errands.queries, query)
		l.world.Measurements[query], l.dirty[placement] = measurement, true
	}, "measurement", query.Run, query.PromQL+query.Path)
}

// maybeProbe reads the nodes that are due, and returns when the next will be.
func (l *loop) maybeProbe() (due time.Time) {
	needed := map[string]bool{}
	for _, outcome := range l.outcomes {
		for _, name := range outcome.Probe {
			needed[name] = true
		}
	}
	for name, last := range l.errands.probed {
		// Figures that nothing has kept fresh must not decide a later pick.
		if !last.IsZero() && !needed[name] {
			delete(l.errands.probed, name)
			delete(l.world.Properties, name)
		}
	}
	for name := range needed {
		switch last, known := l.errands.probed[name]; {
		case known && last.IsZero():
		case known && time.Since(last) < probeInterval:
			due = earliest(due, last.Add(probeInterval))
		default:
			l.errands.probed[name] = time.Time{}
			l.tasks.Go(func() { l.probe(name) })
		}
	}
	return due
}

func (l *loop) probe(name string) {
	properties, err := l.clusters.Properties(l.ctx, name)
	l.post(func() {
		if _, known := l.world.Properties[name]; err != nil && !known {
			l.Log.Warn("a cluster's nodes cannot be read, so it has no properties", "cluster", name, "error", err)
		}
		l.errands.probed[name], l.world.Properties[name] = time.Now(), properties
		l.markIf(func(o decide.Outcome) bool { return len(o.Probe) > 0 })
	}, "properties", name)
}
