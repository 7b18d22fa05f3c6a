package history

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// The limits within which "not healthy yet" counts as progress.
const (
	progressGrace = 10 * time.Minute
	overallGrace  = time.Hour
)

// Failure is what stands between a target and being healthy.
type Failure struct {
	Reason string
	// Summary is a short phrase, and Message the whole story.
	Summary, Message string
	// Name is what is being waited on, if the content was applied and is only not healthy yet.
	// Only such a failure gets grace.
	Name string
}

// Obstacle is something in the way of the next update.
type Obstacle struct{ Reason, Message string }

// Round is what is known at one time.
type Round struct {
	// Done and Total count clusters or objects.
	Done, Total int
	// Retrieving is set while the target's content is being fetched.
	Retrieving bool
	Failure    *Failure
	Invalid    []string
	// Updates are newer releases than the desired one. UpdatesError is why they are unknown.
	Updates      []record.Release
	UpdatesError string
	Obstacles    []Obstacle
}

// Judge sets the conditions. It also returns when they will change by the passing of time alone.
func Judge(v record.Versions, round Round, now time.Time) (record.Versions, time.Time) {
	reconciling := len(v.History) > 0 && isCompleted(v.History[0])
	if round.Done > v.Progress.Done && !reconciling {
		v.Progress = record.Progress{Done: round.Done, Time: now}
	}
	failure, graceEnds := round.Failure, time.Time{}
	var awaited *Failure
	if failure != nil && failure.Name != "" && len(v.History) > 0 && !reconciling && !v.Progress.Time.IsZero() {
		end := v.Progress.Time.Add(progressGrace)
		if overall := v.History[0].StartedTime.Add(overallGrace); overall.Before(end) {
			end = overall
		}
		if !now.After(end) {
			awaited, failure, graceEnds = failure, nil, end.Add(time.Second)
		}
	}

	conditions := append(make([]record.Condition, 0, 6), available(v), failing(failure), progressing(v, round, reconciling, failure, awaited))
	if len(round.Invalid) > 0 {
		message := " " + round.Invalid[0]
		if len(round.Invalid) > 1 {
			message = "\n* " + strings.Join(round.Invalid, "\n* ")
		}
		conditions = append(conditions, record.Condition{
			Type: "Invalid", Status: record.True, Reason: invalidReason, Message: "The cluster version is invalid:" + message,
		})
	}
	retrieved := record.Condition{Type: "RetrievedUpdates", Status: record.True}
	if v.AvailableUpdates = round.Updates; round.UpdatesError != "" {
		v.AvailableUpdates = nil
		retrieved.Status, retrieved.Reason = record.False, "RemoteFailed"
		retrieved.Message = "Unable to retrieve available updates: " + round.UpdatesError
	}
	v.Conditions = v.Conditions.Become(now, append(append(conditions, retrieved), upgradeable(round.Obstacles)...)...)
	return v, graceEnds
}

const invalidReason = "InvalidClusterVersion"

func label(r record.Release) string { return cmp.Or(r.Version, r.Revision, "<unknown>") }

// available keeps naming the old version during an update, and after an error.
func available(v record.Versions) record.Condition {
	if entry, ok := LastCompleted(v.History); ok {
		return record.Condition{Type: "Available", Status: record.True, Message: "Done applying " + label(entry.Release)}
	}
	return record.Condition{Type: "Available", Status: record.False}
}

func failing(failure *Failure) record.Condition {
	if failure == nil {
		return record.Condition{Type: "Failing", Status: record.False}
	}
	return record.Condition{Type: "Failing", Status: record.True, Reason: failure.Reason, Message: failure.Message}
}

func progressing(v record.Versions, round Round, reconciling bool, failure, awaited *Failure) record.Condition {
	version := label(v.Desired)
	is := func(status record.Status, reason, format string, args ...any) record.Condition {
		return record.Condition{Type: "Progressing", Status: status, Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	// Truncated, so that 100% means done.
	percent := 100 * round.Done / max(round.Total, 1)
	switch invalid := len(round.Invalid) > 0; {
	case failure != nil && reconciling:
		return is(record.False, failure.Reason, "Error while reconciling %s: %s", version, cmp.Or(failure.Summary, "an error occurred"))
	case failure != nil:
		return is(record.True, failure.Reason, "Unable to apply %s: %s", version, cmp.Or(failure.Summary, "an error occurred"))
	case reconciling && invalid:
		return is(record.False, invalidReason, "Stopped at %s: the cluster version is invalid", version)
	case reconciling:
		return is(record.False, "", "Cluster version is %s", version)
	case len(v.History) == 0:
		return is(record.False, "", "Nothing has been rolled out yet")
	case invalid:
		return is(record.True, invalidReason, "Working towards %s: the cluster version is invalid", version)
	case round.Done > 0 && awaited != nil:
		return is(record.True, awaited.Reason, "Working towards %s: %d%% complete, waiting on %s", version, percent, awaited.Name)
	case round.Done > 0:
		return is(record.True, "", "Working towards %s: %d of %d done (%d%% complete)", version, round.Done, round.Total, percent)
	case round.Retrieving:
		return is(record.True, "DownloadingUpdate", "Working towards %s: downloading update", version)
	case awaited != nil:
		return is(record.True, awaited.Reason, "Working towards %s: waiting on %s", version, awaited.Name)
	}
	return is(record.True, "", "Working towards %s", version)
}

// upgradeable only advises: it is absent, never True, when nothing objects.
func upgradeable(obstacles []Obstacle) []record.Condition {
	var each []record.Condition
	var reasons []string
	for _, o := range obstacles {
		each = append(each, record.Condition{Type: "Upgradeable" + o.Reason, Status: record.False, Reason: o.Reason, Message: o.Message})
		reasons = append(reasons, o.Reason)
	}
	switch len(each) {
	case 0:
		return nil
	case 1:
		each[0].Type = "Upgradeable"
		return each
	}
	all := record.Condition{Type: "Upgradeable", Status: record.False, Reason: "MultipleReasons", Message: strings.Join(reasons, ", ")}
	return append([]record.Condition{all}, each...)
}
