package build

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
)

// This file keeps kustomize from fetching anything. The parent fetches, and each address becomes a path to what it got.

// remote matches what kustomize would download or clone rather than open.
var remote = regexp.MustCompile(`(?i)^([a-z][a-z0-9+.-]*://|git::|github\.com[/:]|[a-z0-9._-]+@[^/]+[:/]|https?:)`)

var (
	// folderFields may name another kustomization.
	folderFields = []string{"resources", "bases", "components"}
	// pathFields are the fields, of kustomizations and of built-in plugins, that name files.
	pathFields = append([]string{
		"crds", "configurations", "generators", "transformers", "validators",
		"patchesStrategicMerge", "patches", "path", "paths", "files", "envs", "env", "targetFilePath",
	}, folderFields...)
)

// mention is a place that names a file or a folder.
type mention struct {
	at object.Path
	// key is what a generator puts before the name, with its "=".
	field, key, name string
}

// kustomize matches field names regardless of case.
func isOneOf(field string, fields []string) bool {
	return slices.ContainsFunc(fields, func(f string) bool { return strings.EqualFold(f, field) })
}

func mentionsIn(doc yamldoc.Document) (mentions []mention) {
	object.Walk(doc.Value, func(at object.Path, value any) {
		entry, _ := value.(string)
		field := len(at) - 1
		if field > 0 && strings.Trim(at[field], "0123456789") == "" {
			field--
		}
		if entry == "" || field < 0 || !isOneOf(at[field], pathFields) || strings.Contains(entry, "\n") {
			return
		}
		m := mention{at: slices.Clone(at), field: at[field], name: entry}
		if key, name, keyed := strings.Cut(entry, "="); keyed && !remote.MatchString(entry) && (remote.MatchString(name) || strings.EqualFold(m.field, "files")) {
			m.key, m.name = key+"=", name
		}
		mentions = append(mentions, m)
	})
	return mentions
}

// localise fetches what a kustomization names by address, and reports whether it has changed the document.
func (f *confinedFS) localise(file string, doc yamldoc.Document) (changed bool, err error) {
	if err := f.keepInside(file, path.Dir(file), doc); err != nil {
		return false, err
	}
	for _, m := range mentionsIn(doc) {
		if !remote.MatchString(m.name) {
			continue
		}
		// The rest are still asked for, so that all are fetched side by side.
		local, fetchErr := f.fetch(m)
		if fetchErr != nil && err == nil {
			err = &FileError{object.Origin{File: file, Line: doc.Line(m.at)}, fetchErr.Error()}
		}
		m.at.Set(doc.Value, m.key+strings.Repeat("../", strings.Count(file, "/"))+"./"+local)
		changed = true
	}
	return changed, err
}

func (f *confinedFS) fetch(m mention) (local string, err error) {
	wanted, within, err := parseAddress(m.name, isOneOf(m.field, folderFields))
	if err != nil {
		return "", err
	}
	fetched := f.reader.ask(access{fetching, string(object.Encode(wanted))})
	if fetched.Failure != "" {
		return "", errors.New(fetched.Failure)
	}
	top, _, _ := strings.Cut(fetched.Resolved, "/")
	if f.fetched[top] = true; within != "" && !strings.HasPrefix(path.Join(top, within)+"/", top+"/") {
		return "", errors.New("the path leads outside the repository that it names")
	}
	return path.Join(fetched.Resolved, within), nil
}

// keepInside refuses a remote base that names a file of the repository which uses it.
func (f *confinedFS) keepInside(file, dir string, doc yamldoc.Document) error {
	top, _, _ := strings.Cut(dir, "/")
	if !f.fetched[top] {
		return nil
	}
	for _, m := range mentionsIn(doc) {
		target := path.Join("/", dir, m.name)
		if path.IsAbs(m.name) {
			target = path.Clean(m.name)
		}
		if !remote.MatchString(m.name) && !strings.HasPrefix(target+"/", "/"+top+"/") && f.Exists(target) {
			return &FileError{object.Origin{File: file, Line: doc.Line(m.at)}, "a remote base cannot read outside its own repository"}
		}
	}
	return nil
}

func refuseRemote(file string, doc yamldoc.Document) error {
	for _, m := range mentionsIn(doc) {
		if remote.MatchString(m.name) {
			return &FileError{object.Origin{File: file, Line: doc.Line(m.at)}, "a plugin's remote files are not fetched; name the file in the kustomization, or copy it in"}
		}
	}
	return nil
}

var (
	// repositoryEnd finds where a repository's address ends and the path in it begins: at a mark, or else after two segments.
	repositoryEnd = regexp.MustCompile(`^(?:(.*?_git/[^/]+)|(.+?)//|(.+?\.git)(?:/|$)|([^/]+(?:/[^/]+)?))/*(.*)$`)
	hostPart      = regexp.MustCompile(`^([a-z]+://[^/]+/|[^/@]+@[^/:]+[:/])(.+)$`)
	commitID      = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// parseAddress reads an address as kustomize does. within is the path in a repository.
func parseAddress(address string, mayBeFolder bool) (wanted api.Remote, within string, err error) {
	address, digest, _ := strings.Cut(strings.TrimPrefix(address, "git::"), "#")
	if strings.HasPrefix(strings.ToLower(address), "github.com") {
		address = "https://github.com/" + address[len("github.com/"):]
	}
	location, rawQuery, _ := strings.Cut(address, "?")
	query, _ := url.ParseQuery(rawQuery)
	ref, parts := query.Get("ref")+query.Get("version"), hostPart.FindStringSubmatch(location)
	isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(location))
	switch {
	case parts == nil:
		return wanted, "", errors.New("the address names neither a file nor a repository")
	case strings.HasPrefix(location, "http") && (!mayBeFolder || isManifest && ref == "" && !strings.Contains(parts[2], "//")):
		return api.Remote{Type: api.RemoteFile, URL: address, Ref: api.Ref{Digest: digest}}, "", nil
	case digest != "":
		return wanted, "", fmt.Errorf("#%s is for a single file; pin a repository with ?ref=COMMIT", digest)
	}
	host, split := parts[1], repositoryEnd.FindStringSubmatch(parts[2])
	if !strings.Contains(host, "://") {
		host = host[:len(host)-1] + ":"
	}
	wanted = api.Remote{Type: api.RemoteGit, URL: host + strings.Join(split[1:5], ""), Ref: api.Ref{Name: ref}}
	if commitID.MatchString(ref) {
		wanted.Ref = api.Ref{Commit: ref}
	}
	return wanted, split[5], nil
}
