package source

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/build"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

const ignoreFile = ".fleetwaveignore"

// layout sorts the files under a folder by how they are read.
type layout struct {
	plain          []string
	kustomizations []string
	// beside are manifests in a kustomization's folder, which count only if a build reads them.
	beside []string
	// visited holds real paths, so that a link reads nothing twice.
	visited map[string]bool
	// linked gives the real path of each file that is reached through a link.
	linked map[string]string
}

func isManifestName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

func (r *reader) survey(dir string) layout {
	l := layout{visited: map[string]bool{}, linked: map[string]string{}}
	var patterns []gitignore.Pattern
	for i, steps := 0, segments(dir); i < len(steps); i++ {
		patterns = append(patterns, r.ignorePatterns(path.Join(".", path.Join(steps[:i]...)))...)
	}
	switch resolved, kind, err := r.tree.Resolve(dir); {
	case errors.Is(err, fs.ErrNotExist), err == nil && kind != files.Folder:
		r.fail(object.Origin{File: dir}, "there is no such folder in the repository; check --path")
	case err != nil:
		r.fail(object.Origin{File: dir}, "%v", err)
	default:
		l.visited[resolved] = true
		r.walk(&l, dir, patterns, false)
	}
	return l
}

// realPath follows links. A name that leads nowhere stays as it is.
func (r *reader) realPath(name string) string {
	if resolved, _, err := r.tree.Resolve(name); err == nil {
		return resolved
	}
	return name
}

func inFolder(name, dir string) bool { return dir == "." || strings.HasPrefix(name, dir+"/") }

func segments(name string) []string {
	if name == "." {
		return nil
	}
	return strings.Split(name, "/")
}

func (r *reader) ignorePatterns(dir string) (patterns []gitignore.Pattern) {
	name := path.Join(dir, ignoreFile)
	data, err := r.tree.Read(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.fail(object.Origin{File: name}, "%v", err)
	}
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
			patterns = append(patterns, gitignore.ParsePattern(line, segments(dir)))
		}
	}
	return patterns
}

func (r *reader) walk(l *layout, dir string, patterns []gitignore.Pattern, built bool) {
	entries, err := r.tree.List(dir)
	if err != nil {
		r.fail(object.Origin{File: dir}, "%v", err)
		return
	}
	if slices.ContainsFunc(entries, func(e files.Entry) bool { return e.Name == "Chart.yaml" && e.Kind != files.Folder }) {
		return
	}
	patterns = slices.Concat(patterns, r.ignorePatterns(dir))
	ignored := gitignore.NewMatcher(patterns)
	entries = slices.DeleteFunc(slices.Clone(entries), func(e files.Entry) bool {
		return e.Kind != files.File && strings.HasPrefix(e.Name, ".") ||
			ignored.Match(segments(path.Join(dir, e.Name)), e.Kind != files.File)
	})
	built = built || slices.ContainsFunc(entries, func(e files.Entry) bool { return build.IsKustomization(e.Name) })
	for _, entry := range entries {
		name := path.Join(dir, entry.Name)
		resolved, kind, err := r.tree.Resolve(name)
		if err == nil && kind == files.File && resolved != name {
			l.linked[name] = resolved
		}
		switch {
		case err != nil && entry.Kind == files.Link && path.Ext(name) != "" && !isManifestName(name):
			// A link to a README or the like.
		case err != nil && isManifestName(name) && !built:
			// Reading it reports the fault.
			l.plain = append(l.plain, name)
		case err != nil:
			r.fail(object.Origin{File: name}, "%v", err)
		case kind == files.File && !isManifestName(name) && !build.IsKustomization(name), l.visited[resolved]:
		case kind == files.Folder:
			l.visited[resolved] = true
			r.walk(l, name, patterns, built)
		case build.IsKustomization(name):
			l.kustomizations = append(l.kustomizations, name)
		case built:
			l.beside = append(l.beside, name)
		default:
			l.visited[resolved] = true
			l.plain = append(l.plain, name)
		}
	}
}
