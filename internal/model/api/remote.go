package api

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// RemoteType says how something outside the repository is fetched.
type RemoteType string

// The types of remote.
const (
	// RemoteChart has the URL of its repository or registry, and then the chart's name.
	RemoteChart RemoteType = "chart"
	RemoteGit   RemoteType = "git"
	RemoteOCI   RemoteType = "oci"
	RemoteFile  RemoteType = "file"
)

// Remote is something outside the repository, as a manifest asks for it. It is comparable.
type Remote struct {
	Type RemoteType `json:"type"`
	URL  string     `json:"url"`
	Ref  Ref        `json:"ref,omitzero"`
}

// Ref says which version is wanted. With no field it is git's default branch.
type Ref struct {
	Branch string `json:"branch,omitempty"`
	Tag    string `json:"tag,omitempty"`
	// Semver is a range or, for a chart, an exact version too.
	Semver string `json:"semver,omitempty"`
	Commit string `json:"commit,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Name is a tag or else a branch, as kustomize has it. No manifest of ours can set it.
	Name string `json:"name,omitempty"`
}

// ChartAt names a chart in a repository or a registry.
func ChartAt(repository, name string, ref Ref) Remote {
	return Remote{Type: RemoteChart, URL: strings.TrimRight(repository, "/") + "/" + name, Ref: ref}
}

// String leaves out the query, which may be signed.
func (r Remote) String() string {
	address, _, _ := strings.Cut(r.URL, "?")
	return address
}

// Exact returns the one version that a remote can ever mean, if there is one. A file has one, with no name.
func (r Remote) Exact() (version string, exact bool) {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(r.Ref.Semver, "v"))
	if r.Type == RemoteChart && err == nil {
		return r.Ref.Semver, true
	}
	return r.Ref.Tag, r.Ref.Tag != "" || r.Type == RemoteFile
}

// Fixed returns the digest or the commit that the manifest names, or "".
func (r Remote) Fixed() string { return cmp.Or(r.Ref.Digest, r.Ref.Commit) }

// Pin is what a remote was found to be. It is comparable.
type Pin struct {
	// Name is that of the source, the chart or the repository.
	Name   string `json:"name"`
	Remote `json:",inline"`
	// Version is a chart's version, a tag, or the start of the digest.
	Version string `json:"version"`
	// Digest is a commit's id, or the SHA-256 of a file or of an OCI manifest.
	Digest string `json:"digest"`
	Author string `json:"author,omitempty"`
	// Kept is set if the status branch has the chart's archive, which is then in Archive.
	Kept    bool   `json:"kept,omitempty"`
	Archive string `json:"-"`
}

// Same reports whether two pins give one remote the same bytes.
func (p Pin) Same(other Pin) bool { return p.Remote == other.Remote && p.Digest == other.Digest }

// Key is equal for pins that are the same.
func (p Pin) Key() string { return fmt.Sprint(p.Type, p.URL, p.Ref, p.Digest) }

func (p Pin) String() string {
	if p.Author == "" {
		return p.Name + " " + p.Version
	}
	return fmt.Sprintf("%s %s by %s", p.Name, p.Version, p.Author)
}

// ShortKey tells one list of pins from another, after a "+". It is "" for none.
func ShortKey(pins []Pin) string {
	var keys []byte
	for _, pin := range pins {
		keys = append(keys, pin.Key()...)
	}
	if keys == nil {
		return ""
	}
	return "+" + object.Digest(keys)[:16]
}

// ShortDigest returns the start of a commit's id, or of a digest without its algorithm.
func ShortDigest(digest string) string {
	hex := digest[strings.Index(digest, ":")+1:]
	return hex[:min(len(hex), 7)]
}

// Fetched is a pin as one reading used it.
type Fetched struct {
	Pin
	// Stale is why there may be something newer. Notice tells of other bytes under the same version.
	Stale, Notice string
}
