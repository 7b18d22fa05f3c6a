package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// maxPacks bounds the mirror: each fetch adds a pack, and lookups try them one by one.
const maxPacks = 200

// ErrNoRevision means that the server answered, and has no such commit, tag or branch.
var ErrNoRevision = errors.New("the repository has no such commit or tag")

// Mirror is a disposable copy of a remote on disk. It is not safe for concurrent use.
type Mirror struct {
	remote *Remote
	dir    string
	store  *filesystem.Storage
}

// NewMirror keeps its objects in dir, which it may empty at any time.
func NewMirror(remote *Remote, dir string) *Mirror { return &Mirror{remote: remote, dir: dir} }

func (m *Mirror) open() *filesystem.Storage {
	if m.store == nil {
		m.store = filesystem.NewStorage(osfs.New(m.dir), cache.NewObjectLRU(8*cache.MiByte))
	}
	return m.store
}

// OpenLocal reads a commit straight from a git directory, which it does not change.
func OpenLocal(gitDir, id string) (*Commit, error) {
	return openCommit((&Mirror{dir: gitDir}).open(), id)
}

// Discard empties the mirror. The next read fetches afresh.
func (m *Mirror) Discard() error {
	m.store = nil
	return os.RemoveAll(m.dir)
}

func (m *Mirror) fetch(ctx context.Context, refs ...string) error {
	if packs, _ := filepath.Glob(filepath.Join(m.dir, "objects", "pack", "*.pack")); len(packs) > maxPacks {
		if err := m.Discard(); err != nil {
			return err
		}
	}
	if err := m.remote.fetch(ctx, m.open(), 0, refs...); err != nil {
		// The cause may be a damaged store, and a cut transfer leaves files behind.
		return errors.Join(err, m.Discard())
	}
	return nil
}

// Commit returns a commit, fetching the branch if the mirror lacks it.
func (m *Mirror) Commit(ctx context.Context, branch, id string) (*Commit, error) {
	if commit, err := openCommit(m.open(), id); err == nil {
		return commit, nil
	}
	for afresh := false; ; afresh = true {
		if err := m.fetch(ctx, "refs/heads/"+branch); err != nil {
			return nil, err
		}
		commit, err := openCommit(m.open(), id)
		if err == nil {
			return commit, nil
		}
		// A damaged mirror passes for up to date.
		if discardErr := m.Discard(); discardErr != nil || afresh {
			return nil, errors.Join(err, discardErr)
		}
	}
}

var commitID = regexp.MustCompile(`^[0-9a-f]{7,40}$`)

// Find returns the commit that a tag or a commit id names. It looks on every
// branch but those that start with one of skip.
func (m *Mirror) Find(ctx context.Context, revision string, skip ...string) (*Commit, error) {
	if plumbing.IsHash(revision) {
		if commit, err := openCommit(m.open(), revision); err == nil {
			return commit, nil
		}
	}
	refs, err := m.remote.List(ctx)
	if err != nil {
		return nil, err
	}
	if id, ok := refs.Tags()[revision]; ok {
		if err := m.fetch(ctx, "refs/tags/"+revision); err != nil {
			return nil, err
		}
		return openCommit(m.open(), id)
	}
	wanted := fetchable(refs, skip)
	if !commitID.MatchString(revision) || len(wanted) == 0 {
		return nil, ErrNoRevision
	}
	if err := m.fetch(ctx, wanted...); err != nil {
		return nil, err
	}
	return m.byPrefix(revision)
}

// Only fetches one commit into an empty mirror, without its history if the server allows that.
func (m *Mirror) Only(ctx context.Context, id string) (*Commit, error) {
	refs, err := m.remote.List(ctx)
	if err != nil {
		return nil, err
	}
	// Not every server gives out a commit by its id.
	name := id
	for _, ref := range fetchable(refs, nil) {
		if refs[ref] == id || refs[ref+"^{}"] == id {
			name = ref
		}
	}
	if m.remote.fetch(ctx, m.open(), 1, name) == nil {
		if commit, err := openCommit(m.open(), id); err == nil {
			return commit, nil
		}
	}
	if err := cmp.Or(ctx.Err(), m.Discard()); err != nil {
		return nil, err
	}
	return m.Find(ctx, id)
}

func fetchable(refs Refs, skip []string) (wanted []string) {
	for ref := range refs {
		branch, isBranch := strings.CutPrefix(ref, "refs/heads/")
		ok := isBranch || strings.HasPrefix(ref, "refs/tags/") && !strings.HasSuffix(ref, "^{}")
		for _, prefix := range skip {
			ok = ok && !strings.HasPrefix(branch, prefix)
		}
		if ok {
			wanted = append(wanted, ref)
		}
	}
	return wanted
}

func (m *Mirror) byPrefix(prefix string) (*Commit, error) {
	padded := plumbing.NewHash(prefix + strings.Repeat("0", 40-len(prefix)))
	candidates, err := m.open().HashesWithPrefix(padded[:len(prefix)/2])
	if err != nil {
		return nil, err
	}
	var found *Commit
	for _, candidate := range candidates {
		commit, err := openCommit(m.open(), candidate.String())
		if err != nil || !strings.HasPrefix(commit.ID, prefix) {
			continue
		}
		if found != nil && found.ID != commit.ID {
			return nil, fmt.Errorf("%w: several commits start with %s", ErrNoRevision, prefix)
		}
		found = commit
	}
	if found == nil {
		return nil, ErrNoRevision
	}
	return found, nil
}
