package artifact

import (
	"archive/zip"
	"encoding/json"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

// This file holds the form in which the cache keeps a commit or an OCI artifact: a zip, so that only what is read takes memory.

const (
	// filesDir holds the artifact's own files, so that none can pass for aboutFile.
	filesDir  = "files/"
	aboutFile = "about.json"
	// tooLarge marks a file that was left out.
	tooLarge = fs.ModeSocket
)

var modes = map[files.Kind]fs.FileMode{files.File: 0, files.Link: fs.ModeSymlink, files.Submodule: fs.ModeDevice}

type about struct {
	Author             string
	Payload, Signature []byte
}

type treeWriter struct {
	zip    *zip.Writer
	budget *budget
}

func newTreeWriter(to io.Writer) *treeWriter { return &treeWriter{zip.NewWriter(to), treeBudget()} }

func (w *treeWriter) add(name string, kind files.Kind, content io.Reader) error {
	return w.write(filesDir+name, modes[kind], content)
}

func (w *treeWriter) write(name string, mode fs.FileMode, content io.Reader) error {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate}
	header.SetMode(mode)
	entry, err := w.zip.CreateHeader(header)
	if err == nil {
		_, err = io.Copy(entry, content)
	}
	return err
}

func (w *treeWriter) close(a about) error {
	if err := w.write(aboutFile, 0, strings.NewReader(string(object.Encode(a)))); err != nil {
		return err
	}
	return w.zip.Close()
}

// zipStore is a files.Store. Unlike others it is safe for concurrent use.
type zipStore struct {
	files   map[string]*zip.File
	folders map[string][]files.Entry
}

func (a *Artifact) openTree(content io.ReaderAt, size int64) error {
	archive, err := zip.NewReader(content, size)
	if err != nil {
		return err
	}
	store := &zipStore{files: map[string]*zip.File{}, folders: map[string][]files.Entry{".": nil}}
	var described about
	for _, file := range archive.File {
		// A damaged file would be taken for a fault of its author's.
		data, err := readEntry(file, file.Name == aboutFile)
		if name, own := strings.CutPrefix(file.Name, filesDir); err == nil && own {
			err = store.add(name, file)
		} else if err == nil {
			err = json.Unmarshal(data, &described)
		}
		if err != nil {
			return err
		}
	}
	a.Files, a.Author, a.Payload, a.Signature = store, shown(described.Author), described.Payload, described.Signature
	return nil
}

// readEntry always checks the entry's checksum.
func readEntry(file *zip.File, keep bool) ([]byte, error) {
	content, err := file.Open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	if keep {
		return io.ReadAll(content)
	}
	_, err = io.Copy(io.Discard, content)
	return nil, err
}

func (s *zipStore) add(name string, file *zip.File) error {
	if _, isFolder := s.folders[name]; isFolder || s.files[name] != nil {
		return faultf("it has two entries named %q", name)
	}
	kind := files.File
	for other, mode := range modes {
		if file.Mode().Type() == mode {
			kind = other
		}
	}
	s.files[name] = file
	for known := false; !known; name, kind = path.Dir(name), files.Folder {
		dir := path.Dir(name)
		if _, known = s.folders[dir]; s.files[dir] != nil {
			return faultf("it has two entries named %q", dir)
		}
		s.folders[dir] = append(s.folders[dir], files.Entry{Name: path.Base(name), Kind: kind})
	}
	return nil
}

// List returns a copy, which the tree sorts.
func (s *zipStore) List(dir string) ([]files.Entry, error) {
	return append([]files.Entry(nil), s.folders[dir]...), nil
}

func (s *zipStore) Read(name string, _ files.Kind) ([]byte, error) {
	file := s.files[name]
	if file.Mode().Type() == tooLarge || file.UncompressedSize64 > files.MaxSize {
		return nil, files.ErrTooLarge
	}
	return readEntry(file, true)
}
