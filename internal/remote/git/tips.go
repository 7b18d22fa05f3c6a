package git

import (
	"context"
	"errors"

	"github.com/go-git/go-git/v5/plumbing"
)

// ErrNeedsHistory means that only a Mirror can find a revision.
var ErrNeedsHistory = errors.New("the commit cannot be fetched by itself")

// Tips is a disposable copy of single commits of a remote, on disk, so that its cost does not grow with history.
// Previous does not work on its commits. It is not safe for concurrent use.
type Tips struct{ diskCache }

// NewTips keeps its objects in dir, which it may empty at any time.
func NewTips(remote *Remote, dir string) *Tips {
	return &Tips{diskCache{remote: remote, dir: dir, depth: 1}}
}

// Head returns the commit that a branch was seen at. The error is ErrMoved if the branch has gone on since.
func (t *Tips) Head(ctx context.Context, branch, id string) (*Commit, error) {
	return t.commit(ctx, id, refOf(branch))
}

// Last returns the commit that a branch was at when it was last fetched.
func (t *Tips) Last(branch string) (*Commit, error) {
	ref, err := t.open().Reference(plumbing.ReferenceName(refOf(branch)))
	if err != nil {
		return nil, err
	}
	return openCommit(t.open(), ref.Hash().String())
}

// Tag returns the commit of a tag. For any other revision the error is ErrNeedsHistory, unless that is a full id which has been fetched.
func (t *Tips) Tag(ctx context.Context, revision string) (*Commit, error) {
	if plumbing.IsHash(revision) {
		if commit, err := openCommit(t.open(), revision); err == nil {
			return commit, nil
		}
		return nil, ErrNeedsHistory
	}
	refs, err := t.remote.List(ctx)
	if err != nil {
		return nil, err
	}
	if id, tagged := refs.Tags()[revision]; tagged {
		return t.commit(ctx, id, "refs/tags/"+revision)
	}
	return nil, ErrNeedsHistory
}

// ByID returns a commit, or ErrNeedsHistory if the server does not give it out like that. A forge may
// give out one that is on none of its branches, such as a fork's.
func (t *Tips) ByID(ctx context.Context, id string) (*Commit, error) {
	if !plumbing.IsHash(id) {
		return t.Tag(ctx, id)
	}
	commit, err := t.commit(ctx, id, id)
	if err == nil || ctx.Err() != nil || errors.Is(err, errAbandoned) {
		return commit, err
	}
	// Servers have no one way to say that they lack a commit.
	return nil, ErrNeedsHistory
}
