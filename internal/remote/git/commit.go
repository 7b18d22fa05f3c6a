package git

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/fleetwave/fleetwave/internal/remote/files"
)

// Commit is one commit's files, as a files.Store. Like the object store under
// it, it is not safe for concurrent use.
type Commit struct {
	ID                string
	Time              time.Time
	Author, Committer string
	Message           string
	// Parent is the first parent, or "".
	Parent string

	store   storer.EncodedObjectStorer
	entries map[string]object.TreeEntry
	damage  error
}

func openCommit(store storer.EncodedObjectStorer, id string) (*Commit, error) {
	c, err := object.GetCommit(store, plumbing.NewHash(id))
	if err != nil {
		return nil, fmt.Errorf("commit %s: %w", id, err)
	}
	commit := &Commit{
		ID: id, Time: c.Committer.When, Author: c.Author.Name, Committer: c.Committer.Name, Message: c.Message, store: store,
		entries: map[string]object.TreeEntry{".": {Mode: filemode.Dir, Hash: c.TreeHash}},
	}
	if len(c.ParentHashes) > 0 {
		commit.Parent = c.ParentHashes[0].String()
	}
	return commit, nil
}

// Tip fetches only the newest commit of a branch, into memory, so that its cost
// does not grow with history. It returns nil if the branch does not exist.
func (r *Remote) Tip(ctx context.Context, branch string) (*Commit, error) {
	return r.Recent(ctx, branch, 1)
}

// History is like Tip, but Previous works on the result.
func (r *Remote) History(ctx context.Context, branch string) (*Commit, error) {
	return r.Recent(ctx, branch, 0)
}

// Recent is like History, but brings only so many commits of it. With 0 it brings all.
func (r *Remote) Recent(ctx context.Context, branch string, depth int) (*Commit, error) {
	refs, err := r.List(ctx)
	if err != nil || refs.Branch(branch) == "" {
		return nil, err
	}
	store, name := newPackedStore(), refOf(branch)
	ids, err := r.fetch(ctx, store, order{names: []string{name}, depth: depth})
	if err != nil {
		return nil, err
	}
	return openCommit(store, ids[name].String())
}

// Previous returns the first parent, or nil at the root.
func (c *Commit) Previous() (*Commit, error) {
	if c.Parent == "" {
		return nil, nil
	}
	return openCommit(c.store, c.Parent)
}

// Descendants lists the commits of this one's history that are, or come after, the one whose id starts with prefix.
func (c *Commit) Descendants(prefix string) (map[string]bool, error) {
	tip, err := object.GetCommit(c.store, plumbing.NewHash(c.ID))
	if err != nil {
		return nil, err
	}
	children, found := map[string][]string{}, map[string]bool{}
	var todo []string
	err = object.NewCommitPreorderIter(tip, nil, nil).ForEach(func(commit *object.Commit) error {
		for _, parent := range commit.ParentHashes {
			children[parent.String()] = append(children[parent.String()], commit.Hash.String())
		}
		if strings.HasPrefix(commit.Hash.String(), prefix) {
			todo = append(todo, commit.Hash.String())
		}
		return nil
	})
	for ; len(todo) > 0; todo = todo[1:] {
		if !found[todo[0]] {
			found[todo[0]], todo = true, append(todo, children[todo[0]]...)
		}
	}
	return found, err
}

// Signature returns the commit as it was signed, and the signature, which is empty if there is none.
// It works on the stored bytes: a header that a parser drops must not escape the check.
func (c *Commit) Signature() (payload, signature []byte, err error) {
	raw, err := c.read(plumbing.CommitObject, plumbing.NewHash(c.ID))
	if err != nil {
		return nil, nil, c.damaged("the commit", err)
	}
	inHeader, inSignature := true, false
	for line := range bytes.Lines(raw) {
		inHeader = inHeader && len(line) > 1
		rest, continued := bytes.CutPrefix(line, []byte(" "))
		if !continued {
			rest, inSignature = bytes.CutPrefix(line, []byte("gpgsig "))
		}
		if inHeader && inSignature {
			signature = append(signature, rest...)
		} else {
			payload = append(payload, line...)
		}
	}
	return payload, signature, nil
}

// Damage returns the first failure to load an object. Whatever was read from a
// damaged commit is incomplete, and must not be taken for the commit's content.
func (c *Commit) Damage() error { return c.damage }

func (c *Commit) damaged(name string, err error) error {
	if c.damage == nil {
		c.damage = fmt.Errorf("reading %s at %s: %w", name, c.ID, err)
	}
	return c.damage
}

func (c *Commit) tree(dir string) ([]object.TreeEntry, error) {
	tree, err := object.GetTree(c.store, c.entries[dir].Hash)
	if err != nil {
		return nil, c.damaged(dir, err)
	}
	for _, entry := range tree.Entries {
		c.entries[path.Join(dir, entry.Name)] = entry
	}
	return tree.Entries, nil
}

// List implements files.Store.
func (c *Commit) List(dir string) ([]files.Entry, error) {
	found, err := c.tree(dir)
	entries := make([]files.Entry, len(found))
	for i, entry := range found {
		entries[i].Name = entry.Name
		switch entry.Mode {
		case filemode.Dir:
			entries[i].Kind = files.Folder
		case filemode.Symlink:
			entries[i].Kind = files.Link
		case filemode.Submodule:
			entries[i].Kind = files.Submodule
		default:
			entries[i].Kind = files.File
		}
	}
	return entries, err
}

// Read implements files.Store.
func (c *Commit) Read(name string, _ files.Kind) ([]byte, error) {
	if size, err := c.store.EncodedObjectSize(c.entries[name].Hash); err == nil && size > files.MaxSize {
		return nil, files.ErrTooLarge
	}
	return c.Blob(name)
}

// Blob returns a file of any size, or nil if no folder that has been read holds one.
func (c *Commit) Blob(name string) ([]byte, error) {
	if _, listed := c.entries[name]; !listed {
		return nil, nil
	}
	data, err := c.read(plumbing.BlobObject, c.entries[name].Hash)
	if err != nil {
		return nil, c.damaged(name, err)
	}
	return data, nil
}

func (c *Commit) read(kind plumbing.ObjectType, id plumbing.Hash) ([]byte, error) {
	// The way through go-git would copy a file twice more, and some are hundreds of megabytes.
	if packed, ok := c.store.(packedStore); ok && packed.blobs[id] != nil && kind == plumbing.BlobObject {
		return packed.blobs[id].Bytes(), nil
	}
	stored, err := c.store.EncodedObject(kind, id)
	if err != nil {
		return nil, err
	}
	reader, err := stored.Reader()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	data, err := io.ReadAll(reader)
	if err == nil && hashOf(kind, data) != id {
		err = fmt.Errorf("object %s is corrupt", id)
	}
	return data, err
}
