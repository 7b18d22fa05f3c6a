package files

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Disk is a Store over a folder.
type Disk string

// List implements Store.
func (d Disk) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(d.path(dir))
	var entries []Entry
	for _, e := range found {
		switch {
		case e.Name() == ".git":
		case e.Type()&fs.ModeSymlink != 0:
			entries = append(entries, Entry{e.Name(), Link})
		case e.IsDir() && isRepository(d.path(path.Join(dir, e.Name()))):
			entries = append(entries, Entry{e.Name(), Submodule})
		case e.IsDir():
			entries = append(entries, Entry{e.Name(), Folder})
		case e.Type().IsRegular():
			entries = append(entries, Entry{e.Name(), File})
		}
	}
	return entries, err
}

// Read implements Store.
func (d Disk) Read(name string, kind Kind) ([]byte, error) {
	if kind == Link {
		target, err := os.Readlink(d.path(name))
		return []byte(filepath.ToSlash(target)), err
	}
	if info, err := os.Stat(d.path(name)); err == nil && info.Size() > MaxSize {
		return nil, ErrTooLarge
	}
	return os.ReadFile(d.path(name))
}

func (d Disk) path(name string) string { return filepath.Join(string(d), filepath.FromSlash(name)) }

func isRepository(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, ".git"))
	return err == nil
}

// Checkout returns the top of the git checkout that holds dir, and dir's path
// within it. Outside any checkout, dir is its own top.
func Checkout(dir string) (top Disk, within string, err error) {
	if dir, err = filepath.Abs(dir); err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", "", err
	}
	for at := dir; at != filepath.Dir(at); at = filepath.Dir(at) {
		if isRepository(at) {
			within, err = filepath.Rel(at, dir)
			return Disk(at), filepath.ToSlash(within), err
		}
	}
	return Disk(dir), ".", nil
}

// Under returns a Store that has only another, in a folder.
func Under(dir string, store Store) Store { return under{dir, store} }

type under struct {
	dir   string
	store Store
}

func (u under) inner(name string) string { return path.Join(".", strings.TrimPrefix(name, u.dir)) }

func (u under) List(dir string) ([]Entry, error) {
	if dir == "." {
		return []Entry{{u.dir, Folder}}, nil
	}
	return u.store.List(u.inner(dir))
}

func (u under) Read(name string, kind Kind) ([]byte, error) { return u.store.Read(u.inner(name), kind) }

// Memory is a Store of plain files, by path.
type Memory map[string]string

// List implements Store.
func (m Memory) List(dir string) ([]Entry, error) {
	var entries []Entry
	for name := range m {
		rest, inside := strings.CutPrefix(name, dir+"/")
		if !inside && dir != "." {
			continue
		}
		entry := Entry{rest, File}
		if first, _, deeper := strings.Cut(rest, "/"); deeper {
			entry = Entry{first, Folder}
		}
		if !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// Read implements Store.
func (m Memory) Read(name string, _ Kind) ([]byte, error) { return []byte(m[name]), nil }
