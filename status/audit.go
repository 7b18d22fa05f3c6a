package status

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/internal/remote/git"
)

// At returns what a placement ran at a time, on one cluster or, with "", as a
// whole. It reads the branch's past, so entries that were pruned since are found.
// The entry is as it ended, and carries the approvals that it had by then.
// found is false if nothing ran there.
func (b *Branch) At(ctx context.Context, placement, cluster string, when time.Time) (entry record.Entry, found bool, err error) {
	commit, err := b.remote.Recent(ctx, b.name, 0)
	if err != nil {
		return entry, false, err
	}
	if commit == nil {
		return entry, false, fmt.Errorf("there is no branch %s", b)
	}
	// The record lags, so the first commit after the time is the first to know all about it.
	var after []*git.Commit
	for ; commit != nil && commit.Time.After(when); commit, err = commit.Previous() {
		after = append(after, commit)
	}
	if err != nil {
		return entry, false, err
	}
	slices.Reverse(after)
	wholeFile := path.Join(record.PlacementDir(placement), historyFile)
	file := wholeFile
	if cluster != "" {
		file = record.BindingFile(cluster, placement)
	}
	// A few more show how the entry ended, and who approved it.
	const lookAhead = 20
	witnesses := after[:min(len(after), lookAhead)]
	if commit != nil {
		witnesses = slices.Insert(slices.Clone(witnesses), 0, commit)
	}
	var approvals []record.GateApproval
	for _, witness := range witnesses {
		entries, err := historyAt(witness, file)
		if err != nil {
			return entry, false, err
		}
		// A later commit may have pruned the entry, and would then offer an older one.
		if i := slices.IndexFunc(entries, func(e record.Entry) bool { return !e.StartedTime.After(when) }); i >= 0 && !entries[i].StartedTime.Before(entry.StartedTime) {
			entry, found = entries[i], true
		}
		whole, err := historyAt(witness, wholeFile)
		if err != nil {
			return entry, false, err
		}
		if given := ApprovalsFor(entry, whole, cluster != ""); found && given != nil {
			approvals = given
		}
	}
	entry.Approvals = slices.DeleteFunc(slices.Clone(approvals), func(a record.GateApproval) bool { return a.Time.After(when) })
	return entry, found, nil
}

// ApprovalsFor finds, in a placement's history, the approvals behind an entry.
// For a cluster's entry, those are the ones given before it started.
func ApprovalsFor(entry record.Entry, whole []record.Entry, ofCluster bool) (approvals []record.GateApproval) {
	for _, e := range whole {
		if e.Run != entry.Run || e.Snapshot != entry.Snapshot {
			continue
		}
		for _, approval := range e.Approvals {
			if !ofCluster || !approval.Time.After(entry.StartedTime) {
				approvals = append(approvals, approval)
			}
		}
	}
	return approvals
}

func historyAt(commit *git.Commit, file string) ([]record.Entry, error) {
	resolved, _, err := files.New(commit).Resolve(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var data []byte
	if err == nil {
		// A tree would refuse a file that is too large for a user's.
		data, err = commit.Blob(resolved)
	}
	var versions record.Versions
	if err == nil {
		err = yamldoc.DecodeOwn(data, &versions)
	}
	if err != nil {
		return nil, fmt.Errorf("%s at %s: %w", file, commit.ID, err)
	}
	return versions.History, nil
}
