// Package build runs kustomize and Helm in process, on the repository's files alone.
package build

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/fleetwave/fleetwave/internal/files"
	"github.com/fleetwave/fleetwave/internal/object"
)

// Output is what a build made.
type Output struct {
	Files []File
	// Inputs lists the files that the build read.
	Inputs []string
}

// File is YAML text from one template or kustomization.
type File struct {
	Name string
	YAML []byte
	// Again is a second rendering, if it differed from the first.
	Again []byte
}

// Cache remembers builds by what they read. Failures are never kept. The zero
// value is ready; it is not safe for concurrent use.
type Cache struct {
	recent, older map[string]cached
	// Builds counts the builds that were really run.
	Builds int
}

type cached struct {
	output *Output
	reads  map[access]string
}

// Age forgets the builds that were not used since it was last called.
func (c *Cache) Age() { c.older, c.recent = c.recent, nil }

func (c *Cache) run(tree *files.Tree, key string, build func(*reader) ([]File, error)) (output *Output, err error) {
	entry, found := c.recent[key]
	if !found {
		entry, found = c.older[key]
	}
	if !found || !entry.current(tree) {
		r := &reader{tree: tree, reads: map[access]string{}}
		defer func() {
			if cause := recover(); cause != nil {
				output, err = nil, fmt.Errorf("the build crashed: %v", cause)
			}
		}()
		c.Builds++
		built, err := build(r)
		if err != nil {
			return nil, err
		}
		entry = cached{output: &Output{Files: built, Inputs: r.inputs()}, reads: r.reads}
	}
	if c.recent == nil {
		c.recent = map[string]cached{}
	}
	c.recent[key] = entry
	return entry.output, nil
}

func (c cached) current(tree *files.Tree) bool {
	r := &reader{tree: tree, reads: map[access]string{}}
	for a := range c.reads {
		// The results, failures included, are compared through r.reads.
		switch a.verb {
		case reading:
			_, _ = r.read(a.name)
		case listing:
			_, _ = r.list(a.name)
		case resolving:
			_, _, _ = r.resolve(a.name)
		}
	}
	return maps.Equal(r.reads, c.reads)
}

type verb int

const (
	reading verb = iota
	listing
	resolving
)

type access struct {
	verb verb
	name string
}

// reader notes the outcome of every access to a tree.
type reader struct {
	tree  *files.Tree
	reads map[access]string
}

func (r *reader) note(a access, outcome []byte, err error) error {
	r.reads[a] = object.Digest(outcome) + fmt.Sprint(err)
	if err != nil {
		return &fs.PathError{Op: "reading", Path: a.name, Err: err}
	}
	return nil
}

func (r *reader) read(name string) ([]byte, error) {
	data, err := r.tree.Read(name)
	return data, r.note(access{reading, name}, data, err)
}

func (r *reader) list(dir string) ([]files.Entry, error) {
	entries, err := r.tree.List(dir)
	return entries, r.note(access{listing, dir}, object.Encode(entries), err)
}

func (r *reader) resolve(name string) (string, files.Kind, error) {
	resolved, kind, err := r.tree.Resolve(name)
	return resolved, kind, r.note(access{resolving, name}, fmt.Append(nil, resolved, kind), err)
}

// readOptional returns nil for a file that does not exist.
func (r *reader) readOptional(name string) ([]byte, error) {
	data, err := r.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (r *reader) inputs() (names []string) {
	for a := range r.reads {
		if a.verb == reading {
			names = append(names, a.name)
		}
	}
	slices.Sort(names)
	return names
}
