package status

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Read returns what runs where, from the files of a status branch of any format, such as os.DirFS of a checkout.
// It contacts nothing, and checks no signature. If the files are damaged or no status branch, the error is an ErrUnusable.
func Read(branch fs.FS) (*Fleet, error) {
	t := &tree{FS: branch}
	t.addAll(".")
	d := t.decoder()
	loaded, err := decodeFrom(d.names, d.load)
	if err = cmp.Or(t.err, err); err != nil {
		return nil, err
	}
	return View(loaded.fleet), nil
}

// ReadHistory returns what a placement has run on one cluster, newest first.
func ReadHistory(branch fs.FS, placement, cluster string) ([]Entry, error) {
	t, name := &tree{FS: branch}, record.BindingFile(cluster, placement)
	t.add(name)
	var stored bindingRecord
	d := t.decoder()
	if d.has(name) {
		d.read(name, &stored)
	}
	return stored.History, cmp.Or(t.err, d.err)
}

// tree gathers the names of the files to decode. Like a decoder it keeps the first error. What does not exist is none.
type tree struct {
	fs.FS
	names []string
	err   error
}

func (t *tree) note(err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		t.err = cmp.Or(t.err, err)
	}
}

func (t *tree) add(names ...string) {
	for _, name := range names {
		_, err := fs.Stat(t.FS, name)
		if t.note(err); err == nil {
			t.names = append(t.names, name)
		}
	}
}

func (t *tree) addAll(dir string) {
	t.err = cmp.Or(t.err, fs.WalkDir(t.FS, dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == dir && dir != "." && errors.Is(err, fs.ErrNotExist):
			return fs.SkipAll
		case err != nil:
			return err
		case name == ".git" && entry.IsDir():
			return fs.SkipDir
		case !entry.IsDir():
			t.names = append(t.names, name)
		}
		return nil
	}))
}

// list returns the paths of a folder's folders, or else of its files.
func (t *tree) list(dir string, folders bool) (names []string) {
	entries, err := fs.ReadDir(t.FS, dir)
	t.note(err)
	for _, entry := range entries {
		if entry.IsDir() == folders {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names
}

func (t *tree) decoder() *decoder {
	slices.Sort(t.names)
	return &decoder{names: t.names, lines: nameLines{}, objectFiles: map[string]objectFiles{}, load: func(name string) []byte {
		data, err := fs.ReadFile(t.FS, name)
		t.err = cmp.Or(t.err, err)
		return data
	}}
}
