package status

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/remote/git"
)

// ours is false of a commit that someone has amended, as that makes them its committer.
func ours(commit *git.Commit) bool {
	return commit.Author == commit.Committer && (commit.Author == git.Author || strings.Contains(commit.Message, "\n"+byUs))
}

// checkEdits refuses a record that someone has changed by hand. An edit of a page
// does no harm, and nor does one that has been reverted. This guards against
// mistakes; against forgery there is Signing.
func (b *Branch) checkEdits(ctx context.Context, tip *git.Commit) error {
	if !b.RefuseEdits || ours(tip) || tip.ID == b.Signing.Trusted {
		return nil
	}
	last, err := b.lastOfOurs(ctx)
	// With no commit of ours the branch is a copy, and there is nothing to compare it with.
	if err != nil || last == nil {
		return err
	}
	differing := map[string]string{}
	for _, commit := range []*git.Commit{last, tip} {
		base, err := commit.Base()
		if err != nil {
			return err
		}
		for name, id := range base.Paths {
			if differing[name] == id {
				delete(differing, name)
			} else if strings.HasSuffix(name, ".yaml") {
				differing[name] = id
			}
		}
	}
	if len(differing) == 0 {
		return nil
	}
	return fmt.Errorf("%w: it was edited by hand after commit %s: %s. Revert that; or, if you vouch for it, start once with --trust-status %s",
		ErrUnusable, text.ShortCommit(last.ID), text.List(slices.Sorted(maps.Keys(differing)), 3), tip.ID)
}

// lastOfOurs fetches ever more of the history until it has one. All of it can be many times the size of the record.
func (b *Branch) lastOfOurs(ctx context.Context) (*git.Commit, error) {
	for depth := 4; ; depth *= 8 {
		last, err := b.remote.Recent(ctx, b.name, depth)
		for fetched := 1; err == nil && last != nil && !ours(last) && fetched < depth; fetched++ {
			last, err = last.Previous()
		}
		if err != nil || last == nil || ours(last) {
			return last, err
		}
	}
}
