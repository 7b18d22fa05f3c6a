package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/singleflight"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/remote/allow"
)

const maxIndex = 64 << 20

// indexes serves the charts of HTTP repositories. It keeps what it needs of each index, by address.
type indexes struct {
	known   sync.Map
	reading singleflight.Group
	// parsing is held for one at a time, since that takes many times an index's size.
	parsing sync.Mutex
}

type index struct {
	APIVersion string                  `yaml:"apiVersion"`
	Entries    map[string][]indexEntry `yaml:"entries"`

	// conditions and digest spare fetching and parsing the same again.
	conditions http.Header
	digest     string
}

type indexEntry struct {
	Version string   `yaml:"version"`
	Digest  string   `yaml:"digest"`
	URLs    []string `yaml:"urls"`
}

func (e indexEntry) digest() string {
	if e.Digest == "" {
		return ""
	}
	return "sha256:" + strings.TrimPrefix(e.Digest, "sha256:")
}

func (x *indexes) versionsOf(ctx context.Context, route *allow.Route, remote api.Remote) ([]indexEntry, error) {
	read, err, _ := x.reading.Do(route.Address, func() (any, error) {
		ix, err := x.read(ctx, route)
		if route.Refused() != nil {
			// Those who share this reading have routes of their own.
			return nil, Fault{route.Refused()}
		}
		return ix, err
	})
	if err != nil {
		return nil, err
	}
	name, entries := path.Base(remote.URL), read.(*index).Entries
	if len(entries[name]) == 0 {
		return nil, faultf("the repository has no chart %q; %s", name, text.Clip(text.Suggest(name, slices.Sorted(maps.Keys(entries))), 200))
	}
	return entries[name], nil
}

func (x *indexes) read(ctx context.Context, route *allow.Route) (*index, error) {
	stored, _ := x.known.LoadOrStore(route.Address, &index{})
	old := stored.(*index)
	reply, err := get(ctx, route, strings.TrimSuffix(route.Address, "/")+"/index.yaml", old.conditions)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusNotModified {
		return old, nil
	}
	var data strings.Builder
	if err := copyAtMost(&data, reply.Body, reply.ContentLength, maxIndex); err != nil {
		return nil, fmt.Errorf("its index.yaml: %w", err)
	}
	next := *old
	if digest := digestOf(data.String()); digest != old.digest {
		x.parsing.Lock()
		defer x.parsing.Unlock()
		// A sign-in page or an empty file is an outage, and not a repository that has lost its charts.
		if next = (index{digest: digest}); yaml.NewDecoder(strings.NewReader(data.String())).Decode(&next) != nil || next.APIVersion == "" {
			return nil, errors.New("its index.yaml is not the index of a chart repository")
		}
	}
	// A date is in whole seconds, so it would hide a version that was published within the same one.
	if next.conditions = nil; reply.Header.Get("ETag") != "" {
		next.conditions = http.Header{"If-None-Match": {reply.Header.Get("ETag")}}
	}
	x.known.Store(route.Address, &next)
	return &next, nil
}

func (x *indexes) resolve(ctx context.Context, route *allow.Route, remote api.Remote) (version, digest string, err error) {
	entries, err := x.versionsOf(ctx, route, remote)
	if err != nil {
		return "", "", err
	}
	published := make([]string, len(entries))
	for i, entry := range entries {
		published[i] = entry.Version
	}
	if version, err = newest(remote.Ref.Semver, published); err != nil {
		return "", "", err
	}
	return version, entries[slices.Index(published, version)].digest(), nil
}

// chartRepository may list charts that are in a registry, whose signatures its fetcher checks.
type chartRepository struct {
	*indexes
	fetcher *Fetcher
}

func (x chartRepository) download(ctx context.Context, route *allow.Route, pin api.Pin, to io.Writer) (string, error) {
	entries, err := x.versionsOf(ctx, route, pin.Remote)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(entries, func(e indexEntry) bool { return pin.Digest != "" && e.digest() == pin.Digest })
	if exact, _ := pin.Exact(); i < 0 {
		i = slices.IndexFunc(entries, func(e indexEntry) bool { return e.Version == pin.Version || pin.Version == "" && e.Version == exact })
	}
	if i < 0 || len(entries[i].URLs) == 0 {
		return "", faultf("the index lists no archive for %s", strings.TrimSpace(pin.Version+" "+pin.Digest))
	}
	base, _ := url.Parse(strings.TrimSuffix(route.Address, "/") + "/")
	address, err := base.Parse(entries[i].URLs[0])
	if err != nil {
		return "", faultf("the index gives version %s an address that is no URL", entries[i].Version)
	}
	if address.Scheme == "oci" {
		return x.fetcher.pullListed(ctx, route, address.String(), entries[i].Version, to)
	}
	return getFile(ctx, route, address.String(), to)
}
