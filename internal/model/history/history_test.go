package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

func at(second int) time.Time { return time.Unix(int64(second), 0) }

func target(release string) record.Entry {
	version, revision, _ := strings.Cut(release, "@")
	return record.Entry{Release: record.Release{Version: version, Revision: revision}}
}

// parse reads entries written as "C 1.0@a 1-2 V", newest first.
func parse(text string) (v record.Versions) {
	for part := range strings.SplitSeq(text, ";") {
		if words := strings.Fields(part); len(words) > 0 {
			var started, completed int
			e := target(words[1])
			if n, _ := fmt.Sscanf(words[2], "%d-%d", &started, &completed); n == 2 {
				e.CompletionTime = new(at(completed))
			}
			e.State, e.StartedTime, e.Verified = map[string]string{"C": record.Completed, "P": record.Partial}[words[0]], at(started), len(words) > 3
			v.History = append(v.History, e)
		}
	}
	return v
}

func format(history []record.Entry) string {
	var parts []string
	for _, e := range history {
		part := fmt.Sprintf("%.1s %s@%s %d-", e.State, e.Version, e.Revision, e.StartedTime.Unix())
		if e.CompletionTime != nil {
			part += fmt.Sprint(e.CompletionTime.Unix())
		}
		if e.Verified {
			part += " V"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

func TestMerge(t *testing.T) {
	for _, tc := range []struct {
		name, before, target string
		completed, verified  bool
		want                 string
	}{
		{"the first entry", "", "1.0@a", false, false, "P 1.0@a 7-"},
		{"completion", "P 1.0@a 1-", "1.0@a", true, true, "C 1.0@a 1-7 V"},
		{"a later failure takes nothing back", "C 1.0@a 1-2 V", "1.0@a", false, false, "C 1.0@a 1-2 V"},
		{"a target with no version", "C 1.0@a 1-2", "@b", false, false, "P @b 7-; C 1.0@a 1-2"},
		{"its version is filled in", "P @b 4-; C 1.0@a 1-2", "1.1@b", false, true, "P 1.1@b 4- V; C 1.0@a 1-2"},
		{"going back adds an entry", "P 1.1@b 4- V; C 1.0@a 1-2", "1.0@a", false, false, "P 1.0@a 7-; P 1.1@b 4-7 V; C 1.0@a 1-2"},
		{"a moved tag", "C 1.0@a 1-2", "1.0@c", true, false, "C 1.0@c 7-7; C 1.0@a 1-2"},
		{"a new label", "C 1.0@a 1-2", "1.1@a", false, false, "P 1.1@a 7-; C 1.0@a 1-2"},
		{"no revision", "C 1.0@a 1-2", "2.0@", false, false, "C 1.0@a 1-2"},
		{"no version", "C 1.0@a 1-2", "@a", false, false, "C 1.0@a 1-2"},
		{"blanks are repaired", "? 1.0@ 1-", "1.0@a", false, false, "P 1.0@a 1-"},
	} {
		before, entry := parse(tc.before), target(tc.target)
		entry.Verified = tc.verified
		if got := format(Merge(before, entry, tc.completed, at(7)).History); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
		if format(before.History) != format(parse(tc.before).History) {
			t.Errorf("%s: the input was changed", tc.name)
		}
	}
}

func TestPrune(t *testing.T) {
	for _, tc := range []struct {
		name, entries string
		limit         int
		lost          string
	}{
		{"a failed patch release goes first", "C1.2.4 C1.2.3 C1.2.2 C1.2.1 C1.2.0 P1.1.9 C1.1.3 P1.1.2 C1.1.1 C1.1.0 C1.0.0", 10, "P1.1.2"},
		{"of commits the oldest goes, but not the install", "Ca Cb Cc Cd Ce Pf Cg Ch Ci Cj Ck", 10, "Cj"},
		{"the last completed entry outlives any number of failures", "Pa Pb Pc Pd Pe Pf Pg Ch Pi Pj", 7, "Pf Pg Pi"},
		{"a major version is a boundary too", "Ca Cb Cc Cd C2.0.2 C2.0.1 C2.0.0 C1.0.1 C1.0.0", 8, "C2.0.1"},
	} {
		words := strings.Fields(tc.entries)
		var history []record.Entry
		for _, word := range words {
			history = append(history, parse(word[:1]+" "+word[1:]+"@x 1-").History...)
		}
		kept := Prune(history, tc.limit)
		lost := slices.DeleteFunc(words, func(word string) bool {
			return slices.ContainsFunc(kept, func(e record.Entry) bool { return e.Version == word[1:] })
		})
		if got := strings.Join(lost, " "); got != tc.lost {
			t.Errorf("%s: lost %s, want %s", tc.name, got, tc.lost)
		}
	}
}

func describe(v record.Versions, kind string) string {
	c := v.Conditions.Get(kind)
	return fmt.Sprintf("%s/%s/%s", c.Status, c.Reason, c.Message)
}

func TestConditions(t *testing.T) {
	const updating, reconciling, invalid = "P 1.1@b 100-; C 1.0@a 1-2", "C 1.1@b 1-2", "/InvalidClusterVersion/"
	rejected, starting := &Failure{Reason: "ApplyFailed", Summary: "it is refused", Message: "all of it"}, &Failure{Reason: "NotYet", Name: "x"}
	held, closed := Obstacle{"Held", "a is held"}, Obstacle{"Closed", "until Monday"}
	for _, tc := range []struct {
		history    string
		round      Round
		kind, want string
	}{
		{reconciling, Round{Failure: rejected}, "Progressing", "False/ApplyFailed/Error while reconciling 1.1: it is refused"},
		{updating, Round{Failure: rejected}, "Progressing", "True/ApplyFailed/Unable to apply 1.1: it is refused"},
		{reconciling, Round{Invalid: []string{"x"}}, "Progressing", "False" + invalid + "Stopped at 1.1: the cluster version is invalid"},
		{reconciling, Round{}, "Progressing", "False//Cluster version is 1.1"},
		{updating, Round{Invalid: []string{"x"}}, "Progressing", "True" + invalid + "Working towards 1.1: the cluster version is invalid"},
		{updating, Round{Done: 2, Total: 5, Failure: starting}, "Progressing", "True/NotYet/Working towards 1.1: 40% complete, waiting on x"},
		{updating, Round{Done: 249, Total: 250}, "Progressing", "True//Working towards 1.1: 249 of 250 done (99% complete)"},
		{updating, Round{Retrieving: true}, "Progressing", "True/DownloadingUpdate/Working towards 1.1: downloading update"},
		{updating, Round{Failure: starting}, "Progressing", "True/NotYet/Working towards 1.1: waiting on x"},
		{updating, Round{}, "Progressing", "True//Working towards 1.1"},
		{reconciling, Round{Failure: starting}, "Progressing", "False/NotYet/Error while reconciling 1.1: an error occurred"},
		{updating, Round{Failure: rejected}, "Failing", "True/ApplyFailed/all of it"},
		{updating, Round{Failure: rejected, UpdatesError: "down"}, "Available", "True//Done applying 1.0"},
		{"P 1.1@b 100-", Round{}, "Available", "False//"},
		{updating, Round{}, "Invalid", "//"},
		{updating, Round{Invalid: []string{"x", "y"}}, "Invalid", "True" + invalid + "The cluster version is invalid:\n* x\n* y"},
		{updating, Round{}, "RetrievedUpdates", "True//"},
		{updating, Round{UpdatesError: "down"}, "RetrievedUpdates", "False/RemoteFailed/Unable to retrieve available updates: down"},
		{updating, Round{}, "Upgradeable", "//"},
		{updating, Round{Obstacles: []Obstacle{held}}, "Upgradeable", "False/Held/a is held"},
		{updating, Round{Obstacles: []Obstacle{held, closed}}, "Upgradeable", "False/MultipleReasons/Held, Closed"},
		{updating, Round{Obstacles: []Obstacle{held, closed}}, "UpgradeableClosed", "False/Closed/until Monday"},
	} {
		v := parse(tc.history)
		v.Desired, v.Progress.Time = v.History[0].Release, at(100)
		if v, _ = Judge(v, tc.round, at(101)); describe(v, tc.kind) != tc.want {
			t.Errorf("%s: got %q, want %q", tc.kind, describe(v, tc.kind), tc.want)
		}
	}
}

func TestGraceEndsTenMinutesAfterProgressAndAnHourAfterTheStart(t *testing.T) {
	v := Merge(record.Versions{}, target("1.1@b"), false, at(0))
	for _, step := range []struct {
		second, done int
		want         record.Status
	}{{1200, 2, record.False}, {1800, 2, record.False}, {1801, 2, record.True}, {1802, 1, record.True}, {3500, 3, record.False}, {3600, 3, record.False}, {3601, 4, record.True}} {
		var changes time.Time
		v, changes = Judge(v, Round{Done: step.done, Total: 5, Failure: &Failure{Name: "x"}}, at(step.second))
		if got := v.Conditions.Get("Failing").Status; got != step.want || changes.IsZero() != (got == record.True) {
			t.Errorf("at second %d: Failing is %s, and changes at %v", step.second, got, changes)
		}
	}
	if got := v.Conditions.Get("Progressing").LastTransitionTime; !got.Equal(at(1200)) {
		t.Errorf("Progressing never changed its status, and is dated %v", got)
	}
}

func TestALaterTagRenamesOnlyACommitOrACandidate(t *testing.T) {
	for _, tc := range []struct{ name, tag, want string }{
		{"abc", "v1.0.0-rc.1", "v1.0.0-rc.1"},
		{"v1.0.0-rc.1", "v1.0.0", "v1.0.0"},
		{"v1.0.0-rc.1", "v1.0.0-rc.2", "v1.0.0-rc.1"},
		{"v1.0.0-rc.1", "", "v1.0.0-rc.1"},
		{"v1.0.0", "v1.1.0", "v1.0.0"},
		{"nightly", "v1.0.0", "nightly"},
	} {
		if got := Name(record.Release{Version: tc.name, Revision: "abcdef"}, map[string]string{"abcdef": tc.tag}); got != tc.want {
			t.Errorf("%s, then tagged %q: got %s, want %s", tc.name, tc.tag, got, tc.want)
		}
	}
}
