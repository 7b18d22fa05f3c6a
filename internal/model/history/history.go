// Package history keeps version history and its conditions, after OpenShift's
// cluster version. Every function returns new values and changes none that it is given.
package history

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Limit is how many entries a history keeps.
const Limit = 100

// Merge records that the target is being worked towards, or has been reached.
// Only the newest entry is compared, so going back to an old release adds an entry.
func Merge(v record.Versions, target record.Entry, completed bool, now time.Time) record.Versions {
	if target.Revision == "" {
		return v
	}
	v.Desired, v.History = target.Release, slices.Clone(v.History)
	if len(v.History) == 0 || !sameRelease(v.History[0].Release, target.Release) {
		if len(v.History) > 0 {
			v.History[0].State = cmp.Or(v.History[0].State, record.Partial)
			v.History[0].CompletionTime = cmp.Or(v.History[0].CompletionTime, &now)
		}
		target.StartedTime, v.Progress = now, record.Progress{Time: now}
		v.History = slices.Insert(v.History, 0, target)
	}
	newest := &v.History[0]
	newest.State = cmp.Or(newest.State, record.Partial)
	newest.Version, newest.Revision = cmp.Or(newest.Version, target.Version), target.Revision
	newest.Verified = newest.Verified || target.Verified
	if newest.State == record.Partial {
		newest.Run, newest.Stage, newest.Snapshot = target.Run, target.Stage, target.Snapshot
	}
	if completed {
		newest.State, newest.CompletionTime = record.Completed, cmp.Or(newest.CompletionTime, &now)
	}
	v.History = Prune(v.History, Limit)
	return v
}

func sameRelease(entry, target record.Release) bool {
	if entry.Revision == "" {
		return entry.Version != "" && entry.Version == target.Version
	}
	return entry.Revision == target.Revision && (entry.Version == target.Version || entry.Version == "" || target.Version == "")
}

// Amend changes the newest entry that matches.
func Amend(v record.Versions, matches func(record.Entry) bool, change func(*record.Entry)) record.Versions {
	if i := slices.IndexFunc(v.History, matches); i >= 0 {
		v.History = slices.Clone(v.History)
		change(&v.History[i])
	}
	return v
}

// Rename gives entries the tags that their commits have gained since.
func Rename(v record.Versions, tagOf map[string]string) record.Versions {
	v.Desired.Version = Name(v.Desired, tagOf)
	for i, entry := range v.History {
		if name := Name(entry.Release, tagOf); name != entry.Version {
			v.History = slices.Clone(v.History)
			v.History[i].Version = name
		}
	}
	return v
}

// Name returns a release's version, which is its tag as soon as it has one. That name
// stays, since history says what was deployed under it, unless it is a candidate's and the release is tagged.
func Name(release record.Release, tagOf map[string]string) string {
	tag := tagOf[release.Revision]
	if tag != "" && tag != release.Version && (strings.HasPrefix(release.Revision, release.Version) || promotes(tag, release.Version)) {
		return tag
	}
	return release.Version
}

func promotes(tag, name string) bool {
	candidate, err := semver.NewVersion(name)
	if err != nil || candidate.Prerelease() == "" {
		return false
	}
	version, err := semver.NewVersion(tag)
	return err == nil && version.Prerelease() == ""
}

// LastCompleted returns the newest entry that was fully applied.
func LastCompleted(history []record.Entry) (record.Entry, bool) {
	if i := slices.IndexFunc(history, isCompleted); i >= 0 {
		return history[i], true
	}
	return record.Entry{}, false
}

func isCompleted(e record.Entry) bool { return e.State == record.Completed }

// Prune removes the least telling entries until at most limit remain.
func Prune(history []record.Entry, limit int) []record.Entry {
	for len(history) > limit {
		worst, worstRank := 0, 0.0
		for i := range history {
			// Age outweighs one point, so that equal weights never tie.
			if rank := weight(history, i) - 1.01*float64(i); i == 0 || rank < worstRank {
				worst, worstRank = i, rank
			}
		}
		history = slices.Concat(history[:worst], history[worst+1:])
	}
	return history
}

func weight(history []record.Entry, i int) float64 {
	const recent = 5
	if i < recent || i == len(history)-1 || i == slices.IndexFunc(history, isCompleted) {
		return 1000
	}
	var newer, older *record.Entry
	for j := i - 1; j >= 0 && newer == nil; j-- {
		if isCompleted(history[j]) {
			newer = &history[j]
		}
	}
	if j := slices.IndexFunc(history[i+1:], isCompleted); j >= 0 {
		older = &history[i+1+j]
	}
	bounded, entry := newer != nil && older != nil, &history[i]
	switch {
	case isCompleted(*entry) && (!bounded || series(newer, 2) != series(entry, 2) || series(older, 2) != series(entry, 2)):
		return 30
	case isCompleted(*entry) || !bounded:
		return 0
	case series(newer, 2) != series(older, 2):
		return 20
	case series(newer, 3) != series(older, 3):
		return -20
	}
	return 0
}

// series returns the first parts of a dotted version. Commit ids are all in one series.
func series(e *record.Entry, parts int) string {
	split := strings.Split(strings.TrimPrefix(e.Version, "v"), ".")
	if len(split) == 1 {
		return ""
	}
	return strings.Join(split[:min(parts, len(split))], ".")
}
