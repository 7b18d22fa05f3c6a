package build

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

// This file carries a worker's questions about the repository to the process that has it.

type verb int

const (
	reading verb = iota
	resolving
	// loadingChart asks for the files of the job's chart.
	loadingChart
)

type access struct {
	Verb verb
	Name string
}

// outcome answers an access.
type outcome struct {
	Data     []byte
	Resolved string
	Kind     files.Kind
	Chart    []chartFile

	Failure string
	Missing bool
}

func (o outcome) err(name string) error {
	switch {
	case o.Missing:
		return &fs.PathError{Op: "reading", Path: name, Err: fs.ErrNotExist}
	case o.Failure != "":
		return &fs.PathError{Op: "reading", Path: name, Err: errors.New(o.Failure)}
	}
	return nil
}

// recorder answers from a tree, and notes each outcome.
type recorder struct {
	tree  *files.Tree
	reads map[access]string
}

func newRecorder(tree *files.Tree) *recorder {
	return &recorder{tree: tree, reads: map[access]string{}}
}

func (r *recorder) answer(a access) (o outcome) {
	var err error
	if a.Verb == reading {
		o.Data, err = r.tree.Read(a.Name)
	} else {
		o.Resolved, o.Kind, err = r.tree.Resolve(a.Name)
	}
	if err != nil {
		o.Failure, o.Missing = err.Error(), errors.Is(err, fs.ErrNotExist)
	}
	r.reads[a] = fmt.Sprint(object.Digest(o.Data), o.Resolved, o.Kind, o.Failure)
	return o
}

func (r *recorder) inputs() (names []string) {
	for a := range r.reads {
		if a.Verb == reading {
			names = append(names, a.Name)
		}
	}
	slices.Sort(names)
	return names
}

// unchanged reports whether a tree would answer as another did.
func unchanged(tree *files.Tree, reads map[access]string) bool {
	r := newRecorder(tree)
	for a := range reads {
		r.answer(a)
	}
	return maps.Equal(r.reads, reads)
}

// reader is the repository, as a worker sees it.
type reader struct {
	ask    func(access) outcome
	inputs []string
}

func (r *reader) read(name string) ([]byte, error) {
	o := r.ask(access{reading, name})
	r.inputs = append(r.inputs, name)
	return o.Data, o.err(name)
}

func (r *reader) resolve(name string) (string, files.Kind, error) {
	o := r.ask(access{resolving, name})
	return o.Resolved, o.Kind, o.err(name)
}
