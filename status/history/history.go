// Package history keeps version history. It is the public name of internal/model/history.
package history

import (
	"time"

	"github.com/fleetwave/fleetwave/internal/model/history"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Limit is how many entries a history keeps.
const Limit = history.Limit

type (
	// Round is what one look at a placement or a cluster found.
	Round = history.Round
	// Failure is what is wrong in a Round.
	Failure = history.Failure
	// Obstacle is what stands in the way of an update.
	Obstacle = history.Obstacle
)

// Judge returns the conditions that follow from a round, and when time alone will change them.
func Judge(v record.Versions, round Round, now time.Time) (record.Versions, time.Time) {
	return history.Judge(v, round, now)
}

// Merge makes a release the newest entry.
func Merge(v record.Versions, target record.Entry, completed bool, now time.Time) record.Versions {
	return history.Merge(v, target, completed, now)
}

// Amend changes the newest entry that matches.
func Amend(v record.Versions, matches func(record.Entry) bool, change func(*record.Entry)) record.Versions {
	return history.Amend(v, matches, change)
}

// Rename applies Name to every entry.
func Rename(v record.Versions, tagOf map[string]string) record.Versions {
	return history.Rename(v, tagOf)
}

// Name returns a release's version, which is its tag as soon as it has one.
func Name(release record.Release, tagOf map[string]string) string {
	return history.Name(release, tagOf)
}

// LastCompleted returns the newest entry that was fully applied.
func LastCompleted(entries []record.Entry) (record.Entry, bool) {
	return history.LastCompleted(entries)
}

// Prune cuts a history down to a limit.
func Prune(entries []record.Entry, limit int) []record.Entry { return history.Prune(entries, limit) }
