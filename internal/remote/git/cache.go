package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// maxPacks bounds a cache: each fetch adds a pack, and lookups try them one by one.
const maxPacks = 200

// diskCache is a disposable store of a remote's objects. It holds commits of one depth only, as go-git would take a missing parent for damage.
type diskCache struct {
	remote *Remote
	dir    string
	depth  int
	store  *filesystem.Storage
}

func (c *diskCache) open() *filesystem.Storage {
	if c.store == nil {
		c.store = filesystem.NewStorage(osfs.New(c.dir), cache.NewObjectLRU(8*cache.MiByte))
	}
	return c.store
}

// OpenLocal reads a commit straight from a git directory, which it does not change.
func OpenLocal(gitDir, id string) (*Commit, error) {
	return openCommit((&diskCache{dir: gitDir}).open(), id)
}

// Discard empties the cache. The next read fetches afresh.
func (c *diskCache) Discard() error {
	c.store = nil
	return os.RemoveAll(c.dir)
}

func (c *diskCache) packs(pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(c.dir, "objects", "pack", pattern))
	return found
}

// fetch keeps what the cache holds if it fails, so that a struggling server is not next asked for everything.
func (c *diskCache) fetch(ctx context.Context, names ...string) error {
	if len(c.packs("*.pack")) > maxPacks || c.remote.onAzure() {
		if err := c.Discard(); err != nil {
			return err
		}
	}
	ids, err := c.remote.fetch(ctx, c.open(), order{names: names, depth: c.depth, held: c.held()})
	if errors.Is(err, errBaseLost) && c.Discard() == nil {
		ids, err = c.remote.fetch(ctx, c.open(), order{names: names, depth: c.depth})
	}
	if err != nil {
		// A transfer that was abandoned may still be using the store.
		c.store = nil
		for _, partial := range c.packs("tmp_*") {
			err = errors.Join(err, os.RemoveAll(partial))
		}
		return err
	}
	for name, id := range ids {
		if tag, notATag := object.GetTag(c.open(), id); notATag == nil {
			id = tag.Target
		}
		err = errors.Join(err, c.open().SetReference(plumbing.NewHashReference(plumbing.ReferenceName(refOf(name)), id)))
	}
	return err
}

// held lists the commits that fetches have brought, and that can still be read.
func (c *diskCache) held() (ids []plumbing.Hash) {
	if refs, err := c.open().IterReferences(); err == nil {
		_ = refs.ForEach(func(ref *plumbing.Reference) error {
			if _, err := object.GetCommit(c.open(), ref.Hash()); err == nil {
				ids = append(ids, ref.Hash())
			}
			return nil
		})
	}
	plumbing.HashesSort(ids)
	return slices.Compact(ids)
}

// commit returns a commit, fetching a name for it if the cache lacks it.
func (c *diskCache) commit(ctx context.Context, id, name string) (*Commit, error) {
	if commit, err := openCommit(c.open(), id); err == nil {
		return commit, nil
	}
	for afresh := false; ; afresh = true {
		if err := c.fetch(ctx, name); err != nil {
			return nil, err
		}
		switch commit, err := openCommit(c.open(), id); {
		case err == nil:
			return commit, nil
		case errors.Is(err, plumbing.ErrObjectNotFound):
			return nil, ErrMoved
		case c.Discard() != nil || afresh:
			// A damaged pack hides the same objects in a sound one.
			return nil, err
		}
	}
}
