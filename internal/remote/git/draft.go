package git

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Base is a commit's id and the names in it, without content: all that is
// needed to build on it. It is immutable. The zero value is "no commit".
type Base struct {
	ID   string
	root *node
}

type node struct {
	mode     filemode.FileMode
	hash     plumbing.Hash
	children map[string]*node
}

// Base reads the commit's folders.
func (c *Commit) Base() (Base, error) {
	root, err := c.node(".")
	return Base{ID: c.ID, root: root}, err
}

func (c *Commit) node(name string) (*node, error) {
	n := &node{mode: c.entries[name].Mode, hash: c.entries[name].Hash}
	if n.mode != filemode.Dir {
		return n, nil
	}
	entries, err := c.tree(name)
	n.children = map[string]*node{}
	for i := 0; err == nil && i < len(entries); i++ {
		n.children[entries[i].Name], err = c.node(path.Join(name, entries[i].Name))
	}
	return n, err
}

// File stands for the content of one of the commit's files, or is nil if there is none.
// It holds no data: it serves to give the file another name in a draft on b, with nothing to send.
func (b Base) File(name string) *Content {
	at := b.root
	for step := range strings.SplitSeq(name, "/") {
		if at == nil {
			return nil
		}
		at = at.children[step]
	}
	if at == nil || at.mode == filemode.Dir {
		return nil
	}
	return &Content{kind: plumbing.BlobObject, id: at.hash}
}

// Author is the name on our commits, unless the operator gives another.
const Author = "Fleetwave"

// Changes maps paths to new content. Nil removes a file or a whole folder.
type Changes map[string]*Content

// Draft is a commit that has not been pushed, with the objects that it adds.
type Draft struct {
	Base
	Parent  string
	objects map[plumbing.Hash]*Content
}

// Object is a blob, a tree or a commit.
type Object struct {
	Type    plumbing.ObjectType
	Content []byte
}

// Objects yields what the draft adds.
func (d *Draft) Objects(yield func(Object) bool) {
	for _, content := range d.objects {
		if !yield(Object{content.kind, content.Bytes()}) {
			return
		}
	}
}

// Draft builds a commit on b, rewriting only the folders that change. It returns nil if none does.
func (b Base) Draft(changes Changes, message string, when time.Time) (*Draft, error) {
	return b.SignedDraft(changes, message, when, Signing{})
}

// Signing says how to sign a draft. The zero value leaves it unsigned.
type Signing struct {
	Sign func(payload []byte) ([]byte, error)
	// Always makes a commit even if no file changes, for the sake of its signature.
	Always bool
	// As is the author, if that is not Fleetwave.
	As Person
}

// SignedDraft is like Draft.
func (b Base) SignedDraft(changes Changes, message string, when time.Time, signing Signing) (*Draft, error) {
	for name := range changes {
		if path.Clean(name) != name || path.IsAbs(name) || slices.ContainsFunc(strings.Split(name, "/"), unsafeName) {
			return nil, fmt.Errorf("%q is not a safe path", name)
		}
	}
	d := &Draft{Parent: b.ID, objects: map[plumbing.Hash]*Content{}}
	root, err := d.edit(b.root, changes)
	if err != nil || root == b.root && !signing.Always || root == nil {
		return nil, err
	}
	person := cmp.Or(signing.As, Person{Author, "noreply@fleetwave.dev"})
	author := object.Signature{Name: person.Name, Email: person.Email, When: when}
	commit := object.Commit{Author: author, Committer: author, Message: message, TreeHash: root.hash}
	if b.ID != "" {
		commit.ParentHashes = []plumbing.Hash{plumbing.NewHash(b.ID)}
	}
	if signing.Sign != nil {
		if commit.PGPSignature, err = sign(&commit, signing.Sign); err != nil {
			return nil, fmt.Errorf("signing: %w", err)
		}
	}
	id, err := d.add(commit.Encode)
	d.Base = Base{ID: id.String(), root: root}
	return d, err
}

func sign(commit *object.Commit, with func([]byte) ([]byte, error)) (string, error) {
	_, payload, err := encoded(commit.Encode)
	if err != nil {
		return "", err
	}
	signature, err := with(payload)
	return string(signature), err
}

func unsafeName(name string) bool {
	return name == ".." || name == "." || strings.EqualFold(name, ".git") || strings.ContainsRune(name, 0)
}

func (d *Draft) add(encode func(plumbing.EncodedObject) error) (plumbing.Hash, error) {
	kind, data, err := encoded(encode)
	content := newContent(kind, data)
	d.objects[content.id] = content
	return content.id, err
}

func encoded(encode func(plumbing.EncodedObject) error) (plumbing.ObjectType, []byte, error) {
	var o plumbing.MemoryObject
	err := encode(&o)
	// Reading from memory cannot fail.
	reader, _ := o.Reader()
	content, _ := io.ReadAll(reader)
	return o.Type(), content, err
}

// edit returns old itself if nothing changes, and nil if the folder ends up empty.
func (d *Draft) edit(old *node, changes Changes) (*node, error) {
	children := map[string]*node{}
	if old != nil {
		maps.Copy(children, old.children)
	}
	deeper := map[string]Changes{}
	var err error
	for name, content := range changes {
		if first, rest, nested := strings.Cut(name, "/"); nested {
			if deeper[first] == nil {
				deeper[first] = Changes{}
			}
			deeper[first][rest] = content
		} else {
			children[name] = d.file(children[name], content)
		}
	}
	for name, inner := range deeper {
		if changes[name] != nil {
			// A file has taken the folder's place.
			continue
		}
		if children[name], err = d.edit(children[name], inner); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(children, func(_ string, n *node) bool { return n == nil })
	if len(children) == 0 {
		return nil, nil
	}
	if old != nil && maps.EqualFunc(children, old.children, func(a, b *node) bool { return a.hash == b.hash }) {
		return old, nil
	}
	var tree object.Tree
	for name, child := range children {
		tree.Entries = append(tree.Entries, object.TreeEntry{Name: name, Mode: child.mode, Hash: child.hash})
	}
	sort.Sort(object.TreeEntrySorter(tree.Entries))
	hash, err := d.add(tree.Encode)
	return &node{mode: filemode.Dir, hash: hash, children: children}, err
}

func (d *Draft) file(old *node, content *Content) *node {
	if content == nil {
		return nil
	}
	if old != nil && old.hash == content.id {
		return old
	}
	if content.packed != nil || content.ending != nil {
		d.objects[content.id] = content
	}
	return &node{mode: filemode.Regular, hash: content.id}
}

// Paths yields each file of the commit, with its blob's id.
func (b Base) Paths(yield func(name, id string) bool) {
	var walk func(dir string, n *node) bool
	walk = func(dir string, n *node) bool {
		for name, child := range n.children {
			if name = path.Join(dir, name); child.children == nil && !yield(name, child.hash.String()) || !walk(name, child) {
				return false
			}
		}
		return true
	}
	if b.root != nil {
		walk("", b.root)
	}
}
