// Package artifact fetches what a repository names outside itself: charts, other
// repositories, OCI artifacts and single files. It keeps them by digest, and follows them.
package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/remote/allow"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

const (
	resolveTimeout  = time.Minute
	downloadTimeout = 5 * time.Minute
	// perHost bounds the requests to each host, so that one which hangs keeps no other waiting.
	perHost = 16
)

// Artifact is a pin with its content. It is immutable.
type Artifact struct {
	api.Pin
	// Data is a chart's archive or a single file. Anything else has Files.
	Data  string
	Files files.Store
	// Payload and Signature are a git commit's.
	Payload, Signature []byte
}

// Fault is an error that only a change to a manifest, a flag or what was published can end. Any other is an outage.
type Fault struct{ error }

func (f Fault) Unwrap() error { return f.error }

func faultf(format string, args ...any) error { return Fault{fmt.Errorf(format, args...)} }

// IsFault reports whether an error is a Fault.
func IsFault(err error) bool { return errors.As(err, &Fault{}) }

// service is one way of publishing.
type service interface {
	// resolve finds the version that a remote means now, and its digest if the service tells that.
	resolve(ctx context.Context, route *allow.Route, remote api.Remote) (version, digest string, err error)
	// download writes a pin as the cache keeps it, and returns the digest of what it got.
	download(ctx context.Context, route *allow.Route, pin api.Pin, to io.Writer) (digest string, err error)
}

// Fetcher is safe for concurrent use.
type Fetcher struct {
	Rules *allow.Rules
	Cache *Cache
	// Offline lets the cache answer for what cannot be asked, or may not be.
	Offline bool
	// SignersFile, if set, says who must have signed what comes from a registry.
	SignersFile string

	indexes   indexes
	downloads singleflight.Group
	turns     sync.Map
	signed    sync.Map
}

// serviceFor also returns the address that must be allowed.
func (f *Fetcher) serviceFor(remote api.Remote) (_ service, address string) {
	switch {
	case remote.Type == api.RemoteGit:
		return gitHost{f.Cache}, remote.URL
	case remote.Type == api.RemoteFile:
		return webServer{}, remote.URL
	case strings.HasPrefix(remote.URL, "oci://"):
		return registry{}, remote.URL
	}
	return chartRepository{&f.indexes, f}, strings.TrimSuffix(remote.URL, "/"+path.Base(remote.URL))
}

func (f *Fetcher) route(remote api.Remote) (service, *allow.Route, error) {
	s, address := f.serviceFor(remote)
	route, err := f.Rules.Route(address)
	if err != nil {
		return nil, nil, Fault{err}
	}
	if route.Local && remote.Type != api.RemoteGit {
		return nil, nil, faultf("the mirror of %s is a folder, which only git can use; give --source-mirror a URL", address)
	}
	return s, route, nil
}

// call runs one exchange with a service, and words its failure for status.
func (f *Fetcher) call(ctx context.Context, remote api.Remote, timeout time.Duration, exchange func(context.Context, service, *allow.Route) error) error {
	s, route, err := f.route(remote)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	turns, _ := f.turns.LoadOrStore(hostOf(route.Address), make(chan struct{}, perHost))
	select {
	case turns.(chan struct{}) <- struct{}{}:
		err = exchange(ctx, s, route)
		<-turns.(chan struct{})
	case <-ctx.Done():
		err = ctx.Err()
	}
	switch failed, isURL := errors.AsType[*url.Error](err); {
	case err == nil:
		return nil
	case route.Refused() != nil:
		return Fault{route.Refused()}
	case IsFault(err):
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("no answer came within %s", text.Duration(timeout))
	case isURL:
		// It quotes the whole address, which a redirect may have signed.
		err = failed.Err
	}
	return errors.New(text.Clip(text.Line(route.Redact(err.Error())), 300))
}

func hostOf(address string) string {
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		return u.Host
	}
	return address
}

// Resolve finds what a remote means now. The digest is "" if only a download can tell it.
func (f *Fetcher) Resolve(ctx context.Context, remote api.Remote) (api.Pin, error) {
	pin := api.Pin{Remote: remote, Digest: remote.Fixed()}
	if pin.Digest != "" {
		return pin, nil
	}
	err := f.call(ctx, remote, resolveTimeout, func(ctx context.Context, s service, route *allow.Route) (err error) {
		pin.Version, pin.Digest, err = s.resolve(ctx, route, remote)
		return err
	})
	return pin, err
}

// Open returns a pin's content: from the cache, from its own archive, or else by a download.
func (f *Fetcher) Open(ctx context.Context, pin api.Pin) (*Artifact, error) {
	// What the operator no longer allows is not served from the cache either.
	if _, _, err := f.route(pin.Remote); err != nil && !f.Offline {
		return nil, err
	}
	if pin.Archive != "" {
		return load(pin, strings.NewReader(pin.Archive), int64(len(pin.Archive)))
	}
	opened, err, _ := f.downloads.Do(keyOf(pin), func() (any, error) {
		if file := f.Cache.open(keyOf(pin)); file != nil {
			if cached, err := loadFile(pin, file); err == nil {
				return cached, nil
			}
		}
		return f.download(ctx, pin)
	})
	if err != nil {
		return nil, err
	}
	// Another ref may have asked for the same bytes at the same moment.
	return opened.(*Artifact).as(pin), nil
}

// keyOf has the URL too: to know a digest must not be enough to get at another team's private chart.
func keyOf(pin api.Pin) string { return string(pin.Type) + " " + pin.URL + " " + pin.Digest }

func (f *Fetcher) download(ctx context.Context, pin api.Pin) (downloaded *Artifact, err error) {
	file, err := f.Cache.create()
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	var digest string
	err = f.call(ctx, pin.Remote, downloadTimeout, func(ctx context.Context, s service, route *allow.Route) (err error) {
		digest, err = s.download(ctx, route, pin, file)
		return err
	})
	if err == nil && pin.Digest != "" && digest != pin.Digest {
		err = otherBytes(pin, digest)
	}
	if pin.Digest = digest; err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if downloaded, err = loadFile(pin, file); err != nil {
		return nil, Fault{err}
	}
	return downloaded, f.Cache.keep(file.Name(), keyOf(pin))
}

// otherBytes is an outage unless the manifest names the digest: what was deployed stays good, though it cannot be had.
func otherBytes(pin api.Pin, digest string) error {
	if pin.Fixed() != "" {
		return faultf("it has digest %s, and the manifest asks for %s", digest, pin.Digest)
	}
	return fmt.Errorf("its bytes have digest %s, and should have %s", digest, pin.Digest)
}

// as returns the same content under the version and the ref that were asked for.
func (a *Artifact) as(asked api.Pin) *Artifact {
	named := *a
	named.Remote, named.Version = asked.Remote, cmp.Or(asked.Version, a.Version)
	return &named
}

// loadFile leaves a tree's file open, so that it outlives its place in the cache.
func loadFile(pin api.Pin, file *os.File) (*Artifact, error) {
	info, err := file.Stat()
	var loaded *Artifact
	if err == nil {
		loaded, err = load(pin, file, info.Size())
	}
	if err != nil || loaded.Files == nil {
		_ = file.Close()
	}
	return loaded, err
}

func load(pin api.Pin, content io.ReaderAt, size int64) (*Artifact, error) {
	a := &Artifact{Pin: api.Pin{
		Remote: pin.Remote, Name: strings.TrimSuffix(path.Base(strings.SplitN(pin.URL, "?", 2)[0]), ".git"),
		Version: cmp.Or(pin.Version, api.ShortDigest(pin.Digest)), Digest: pin.Digest,
	}}
	if pin.Type == api.RemoteGit || pin.Type == api.RemoteOCI {
		return a, a.openTree(content, size)
	}
	var data strings.Builder
	if _, err := io.Copy(&data, io.NewSectionReader(content, 0, size)); err != nil {
		return nil, err
	}
	if a.Data = data.String(); pin.Type == api.RemoteChart {
		return a, a.describeChart(pin.Version)
	}
	if digestOf(a.Data) != pin.Digest {
		return nil, errors.New("the cache is damaged")
	}
	return a, nil
}
