package status

import (
	"cmp"
	"io/fs"
	"slices"
)

// Read returns what runs where, from the files of a status branch of any format, such as os.DirFS of a checkout.
// It contacts nothing, and checks no signature. If the files are damaged or no status branch, the error is an ErrUnusable.
func Read(branch fs.FS) (*Fleet, error) {
	var names []string
	err := fs.WalkDir(branch, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == ".git" && entry.IsDir():
			return fs.SkipDir
		case !entry.IsDir():
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	var unreadable error
	loaded, err := decodeFrom(names, func(name string) []byte {
		data, err := fs.ReadFile(branch, name)
		unreadable = cmp.Or(unreadable, err)
		return data
	})
	if err = cmp.Or(unreadable, err); err != nil {
		return nil, err
	}
	return View(loaded.fleet), nil
}
