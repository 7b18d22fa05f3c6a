// Package status stores the record on a git branch, with pages for people to read.
package status

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/git"
	"github.com/fleetwave/fleetwave/internal/record"
)

// Branch is a status branch. It is not safe for concurrent use.
type Branch struct {
	// Signing and RefuseEdits are for a writer, and must be set before the first use.
	Signing     Signing
	RefuseEdits bool

	remote git.Host
	name   string
	// tip is the commit that holds stored. The next push must find the branch there.
	tip    git.Base
	stored *record.Fleet
	// resign is set while the tip is acceptable only thanks to an older key, or to being vouched for.
	resign bool
}

// Open does not contact the repository.
func Open(remote git.Host, name string) *Branch {
	return &Branch{remote: remote, name: name, stored: &record.Fleet{}}
}

func (b *Branch) String() string { return b.name + " in " + b.remote.String() }

// Tip returns the commit that was last loaded or pushed, or "".
func (b *Branch) Tip() string { return b.tip.ID }

// Moved reports whether the branch is anywhere else than at Tip.
func (b *Branch) Moved(ctx context.Context) (bool, error) {
	refs, err := b.remote.List(ctx)
	return refs.Branch(b.name) != b.tip.ID, err
}

// Load reads the record. It returns nil if the branch does not exist.
func (b *Branch) Load(ctx context.Context) (*record.Fleet, error) {
	commit, err := b.remote.Tip(ctx, b.name)
	if err != nil || commit == nil {
		return nil, err
	}
	if b.resign, err = b.Signing.check(commit); err != nil {
		return nil, err
	}
	base, err := commit.Base()
	if err != nil {
		return nil, err
	}
	var names []string
	for name := range base.Paths {
		names = append(names, name)
	}
	slices.Sort(names)
	fleet, err := decodeFrom(names, func(name string) []byte {
		// A failure is reported as damage.
		data, _ := commit.Blob(name)
		return data
	})
	if err = cmp.Or(commit.Damage(), err); err != nil {
		return nil, err
	}
	if err := b.checkEdits(ctx, commit); err != nil {
		return nil, err
	}
	b.tip, b.resign = base, b.resign || commit.ID == b.Signing.Trusted
	b.stored = fleet
	return fleet, nil
}

// Replace commits a record on top of whatever the branch holds, and keeps none of its files.
func (b *Branch) Replace(ctx context.Context, fleet *record.Fleet, events []record.Event, now time.Time) error {
	commit, err := b.remote.Tip(ctx, b.name)
	if err != nil {
		return err
	}
	b.tip, b.stored = git.Base{}, &record.Fleet{}
	changes := git.Changes{}
	if commit != nil {
		if b.tip, err = commit.Base(); err != nil {
			return err
		}
	}
	for name := range b.tip.Paths {
		changes[name] = nil
	}
	maps.Copy(changes, encode(b.stored, fleet))
	return b.commit(ctx, changes, fleet, events, now)
}

// Store commits a record on top of the one last loaded or stored, unless no file
// would change. The error is git.ErrMoved if someone else has written since.
func (b *Branch) Store(ctx context.Context, fleet *record.Fleet, events []record.Event, now time.Time) error {
	return b.commit(ctx, encode(b.stored, fleet), fleet, events, now)
}

func (b *Branch) commit(ctx context.Context, changes git.Changes, fleet *record.Fleet, events []record.Event, now time.Time) error {
	signing := git.Signing{Always: b.resign}
	if len(b.Signing.Keys) > 0 {
		signing.Sign = b.Signing.Keys.Sign
	}
	if b.resign {
		events = append(slices.Clone(events), record.Event{Weight: record.Milestone, Message: "take the branch over from its last writer"})
	}
	draft, err := b.tip.SignedDraft(changes, message(b.stored, fleet, events)+b.Signing.trailer(), now, signing)
	if err != nil {
		return err
	}
	if draft != nil {
		if err := b.remote.Push(ctx, b.name, b.tip.ID, draft); err != nil {
			return err
		}
		b.tip, b.resign = draft.Base, false
	}
	b.stored = fleet
	return nil
}
