package build

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/api"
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
	// fetching names a remote in JSON, and is told where that can be read.
	fetching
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

// read is an access, with what tells its outcome from any other.
type read struct {
	access
	outcome string
}

// recorder answers from a tree and the remotes that it has fetched, and notes each outcome.
type recorder struct {
	tree    *files.Tree
	fetch   Fetch
	fetched map[string]*files.Tree
	reads   []read
}

func newRecorder(tree *files.Tree, fetch Fetch) *recorder {
	return &recorder{tree: tree, fetch: fetch, fetched: map[string]*files.Tree{}}
}

// mount returns the path of a remote's folder or file. Another digest gives another.
func (r *recorder) mount(request string) (string, error) {
	var wanted api.Remote
	if err := json.Unmarshal([]byte(request), &wanted); err != nil {
		return "", err
	}
	got, err := r.fetch(wanted)
	if err != nil {
		return "", err
	}
	dir, file := api.RemotePrefix+got.Name+"-"+object.Digest([]byte(got.URL + got.Digest))[:12], ""
	if got.Files == nil {
		file, got.Files = got.Name, files.Memory{got.Name: got.Data}
	}
	r.fetched[dir] = files.New(files.Under(dir, got.Files))
	return path.Join(dir, file), nil
}

func (r *recorder) answer(a access) (o outcome) {
	top, _, _ := strings.Cut(a.Name, "/")
	var err error
	switch tree := cmp.Or(r.fetched[top], r.tree); a.Verb {
	case reading:
		o.Data, err = tree.Read(a.Name)
	case fetching:
		o.Resolved, err = r.mount(a.Name)
	default:
		o.Resolved, o.Kind, err = tree.Resolve(a.Name)
	}
	if err != nil {
		o.Failure, o.Missing = err.Error(), errors.Is(err, fs.ErrNotExist)
	}
	r.reads = append(r.reads, read{a, fmt.Sprint(object.Digest(o.Data), o.Resolved, o.Kind, o.Failure)})
	return o
}

func (r *recorder) inputs() (names []string) {
	for _, a := range r.reads {
		if a.Verb == reading {
			names = append(names, a.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// repeats reports whether it answers as another did. It stops at the first difference, and so fetches nothing that is no longer named.
func (r *recorder) repeats(reads []read) bool {
	for i, earlier := range reads {
		if r.answer(earlier.access); r.reads[i] != earlier {
			return false
		}
	}
	return true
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
