package artifact

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

// This file reads archives that others have made.

// budget is what one artifact may still unpack to.
type budget struct {
	bytes, mostBytes int64
	files, mostFiles int
}

// chartBudget has Helm's own limit on size.
func chartBudget() *budget { return &budget{mostBytes: 100 << 20, mostFiles: 10_000} }
func treeBudget() *budget  { return &budget{mostBytes: 256 << 20, mostFiles: 100_000} }

// spend counts one file or folder, before it is read.
func (b *budget) spend(size int64) error {
	if b.bytes += min(size, b.mostBytes+1); b.bytes > b.mostBytes {
		return faultf("it unpacks to more than %d MiB; leave out what is not deployed", b.mostBytes>>20)
	}
	if b.files++; b.files > b.mostFiles {
		return faultf("it has more than %d files; leave out what is not deployed", b.mostFiles)
	}
	return nil
}

// localName returns the name of an archive's entry, if that stays inside the archive.
func localName(written string) (string, error) {
	name := path.Clean(written)
	if !fs.ValidPath(name) || strings.Contains(name, `\`) || slices.Contains(strings.Split(written, "/"), "..") {
		return "", faultf("its entry %q leads outside it", text.Clip(written, 100))
	}
	return name, nil
}

// unpack visits each file and link of a gzipped tar archive. A link's content is its target.
func unpack(packed io.Reader, b *budget, visit func(name string, kind files.Kind, content io.Reader) error) error {
	unzipped, err := gzip.NewReader(packed)
	if err != nil {
		return fmt.Errorf("it is not a gzipped archive: %w", err)
	}
	// Headers are not counted below, and an archive may be little else.
	entries := tar.NewReader(io.LimitReader(unzipped, 2*b.mostBytes))
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// The checksum comes last.
			_, err = io.Copy(io.Discard, io.LimitReader(unzipped, 1<<20))
			return err
		} else if err != nil {
			return fmt.Errorf("it is not a whole archive: %w", err)
		}
		name, err := localName(header.Name)
		if err = errors.Join(err, b.spend(header.Size)); err != nil {
			return err
		}
		switch header.Typeflag {
		case tar.TypeDir, tar.TypeXGlobalHeader:
		case tar.TypeReg:
			err = visit(name, files.File, entries)
		case tar.TypeSymlink:
			err = visit(name, files.Link, strings.NewReader(header.Linkname))
		default:
			err = faultf("its entry %q is neither a file nor a folder", text.Clip(name, 100))
		}
		if err != nil {
			return err
		}
	}
}

// describeChart checks an archive before any worker unpacks it, and takes the version and the author from it.
func (a *Artifact) describeChart(version string) error {
	var described struct {
		Version     string
		Maintainers []struct{ Name string }
	}
	found := false
	err := unpack(strings.NewReader(a.Data), chartBudget(), func(name string, kind files.Kind, content io.Reader) error {
		if kind != files.File {
			return faultf("its entry %q is a link", text.Clip(name, 100))
		}
		if _, within, _ := strings.Cut(name, "/"); within != "Chart.yaml" {
			return nil
		}
		data, err := io.ReadAll(io.LimitReader(content, 1<<20))
		// Helm reports what is wrong with it.
		found, _ = true, yaml.Unmarshal(data, &described)
		return err
	})
	if err == nil && !found {
		err = errors.New("its archive has no Chart.yaml")
	}
	if version == "" && described.Version != "" {
		a.Version = shown(described.Version)
	}
	if len(described.Maintainers) > 0 {
		a.Author = shown(described.Maintainers[0].Name)
	}
	return err
}

// shown readies a publisher's words for the record.
func shown(words string) string { return text.Clip(text.Line(words), 80) }
