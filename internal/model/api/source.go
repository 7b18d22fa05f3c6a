package api

import (
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// The kinds of source.
const (
	GitSourceKind = "GitSource"
	OCISourceKind = "OCISource"
)

// Source is a GitSource or an OCISource: more manifests, from elsewhere.
type Source struct {
	Meta `json:",inline"`
	Spec SourceSpec `json:"spec"`
}

// SourceSpec is described field by field in docs/sources.md.
type SourceSpec struct {
	URL  string    `json:"url"`
	Ref  SourceRef `json:"ref,omitzero"`
	Path string    `json:"path,omitempty"`
	// Namespaces are the wall. A source with none is trusted like the one that names it.
	Namespaces     []string       `json:"namespaces,omitempty"`
	ServiceAccount ServiceAccount `json:"serviceAccount,omitzero"`
	DecryptionKeys []string       `json:"decryptionKeys,omitempty"`
}

// SourceRef has at most one field.
type SourceRef struct {
	Branch string `json:"branch,omitempty"`
	Tag    string `json:"tag,omitempty"`
	Semver string `json:"semver,omitempty"`
	Commit string `json:"commit,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// Remote says what to fetch.
func (s *Source) Remote() Remote {
	ref, remote := s.Spec.Ref, Remote{Type: RemoteGit, URL: s.Spec.URL}
	if s.Kind == OCISourceKind {
		remote.Type = RemoteOCI
	}
	remote.Ref = Ref{Branch: ref.Branch, Tag: ref.Tag, Semver: ref.Semver, Commit: ref.Commit, Digest: ref.Digest}
	return remote
}

// RemotePrefix starts the name of each file that is not the main repository's.
const RemotePrefix = "@"

// Dir is the folder under which the source's files are named.
func (s *Source) Dir() string { return RemotePrefix + strings.Replace(s.ID(), "/", ":", 1) }

// Mount is a source within a set. Its spec has what it inherits from the source that names it.
type Mount struct {
	*Source
	// Parent is nil if the main repository names it.
	Parent *Mount
	// Steers lists the placements that it declares, or has a manifest for.
	Steers []string
}

// Walled reports whether the source is confined to some namespaces. The main repository, which is nil, is not.
func (m *Mount) Walled() bool { return m != nil && len(m.Spec.Namespaces) > 0 }

// Admits reports whether the source may place something in a namespace, which is "" for the whole cluster.
func (m *Mount) Admits(namespace string) bool {
	return !m.Walled() || slices.Contains(m.Spec.Namespaces, namespace)
}

// Team returns the outermost walled source that this one is within, or nil if it is trusted.
func (m *Mount) Team() *Mount {
	switch {
	case !m.Walled():
		return nil
	case m.Parent.Walled():
		return m.Parent.Team()
	}
	return m
}

func (m *Mount) String() string { return m.Kind + " " + m.ID() }

// MountOf returns the source that a file is from, or nil for the main repository.
func (s *Set) MountOf(file string) *Mount {
	top, _, _ := strings.Cut(file, "/")
	return s.Mounts[top]
}

// Has reports whether the set was read with some pins.
func (s *Set) Has(pins ...Pin) bool {
	return !slices.ContainsFunc(pins, func(pin Pin) bool {
		for _, all := range s.Fetched {
			if slices.ContainsFunc(all, func(fetched Fetched) bool { return fetched.Same(pin) }) {
				return false
			}
		}
		return true
	})
}

// DeclaredIn returns the plain file or the kustomization that an object comes from, through a chart or not.
func DeclaredIn(o *object.Object) string {
	if o.Build != nil {
		return o.Build.File
	}
	return o.Origin.File
}
