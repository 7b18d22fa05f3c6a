package artifact

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	oras "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/remote/allow"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

const (
	maxManifest = 4 << 20
	maxTags     = 100_000
)

// chartLayers are the types under which Helm has pushed a chart's archive.
var chartLayers = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}

// registry serves charts and other artifacts over the OCI distribution protocol.
type registry struct{}

func repositoryAt(route *allow.Route) (*oras.Repository, error) {
	scheme, name, _ := strings.Cut(route.Address, "://")
	repository, err := oras.NewRepository(strings.TrimSuffix(name, "/"))
	if err != nil {
		return nil, faultf("%s is not the address of a repository in a registry", route.Address)
	}
	repository.PlainHTTP = scheme == "http" || route.MayLackTLS()
	repository.Client = &auth.Client{
		Client: &http.Client{Transport: route}, Cache: auth.NewCache(),
		Credential: func(context.Context, string) (auth.Credential, error) {
			return auth.Credential{Username: route.Credential.Username, Password: route.Credential.Password}, nil
		},
	}
	return repository, nil
}

// A tag cannot hold a plus sign.
func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }

func (registry) resolve(ctx context.Context, route *allow.Route, remote api.Remote) (version, digest string, err error) {
	repository, err := repositoryAt(route)
	if err != nil {
		return "", "", err
	}
	if version, exact := remote.Exact(); exact {
		found, err := repository.Resolve(ctx, tagOf(version))
		if !errors.Is(err, errdef.ErrNotFound) {
			return version, found.Digest.String(), signIn(err)
		}
		if remote.Ref.Tag != "" {
			return "", "", faultf("the registry has no tag %q; push it, or correct the ref", version)
		}
	}
	var published []string
	err = repository.Tags(ctx, "", func(tags []string) error {
		for _, tag := range tags {
			published = append(published, strings.ReplaceAll(tag, "_", "+"))
		}
		if len(published) > maxTags {
			return faultf("it has more than %d tags; name an exact version", maxTags)
		}
		return nil
	})
	if err == nil {
		version, err = newest(remote.Ref.Semver, published)
	}
	if err != nil {
		return "", "", signIn(err)
	}
	found, err := repository.Resolve(ctx, tagOf(version))
	return version, found.Digest.String(), err
}

func signIn(err error) error {
	if refused, ok := errors.AsType[*errcode.ErrorResponse](err); ok && refused.StatusCode == http.StatusUnauthorized || errors.Is(err, auth.ErrBasicCredentialNotFound) {
		return errors.New("the registry refuses to be read; check the address, and --source-credentials")
	}
	return err
}

func (registry) download(ctx context.Context, route *allow.Route, pin api.Pin, to io.Writer) (string, error) {
	repository, manifest, err := openManifest(ctx, route, pin.Digest)
	switch {
	case err != nil:
		return "", err
	case pin.Type == api.RemoteChart:
		_, err = pullChart(ctx, repository, manifest, to)
		return pin.Digest, err
	}
	w := newTreeWriter(to)
	for _, layer := range manifest.Layers {
		if err := pull(ctx, repository, layer, w.budget.mostBytes, func(blob io.Reader) error { return w.addLayer(layer, blob) }); err != nil {
			return "", err
		}
	}
	if len(manifest.Layers) == 0 {
		return "", faultf("it has no layers; push the manifests as files, or as a gzipped archive")
	}
	return pin.Digest, w.close(about{Author: manifest.Annotations[ocispec.AnnotationAuthors]})
}

func openManifest(ctx context.Context, route *allow.Route, reference string) (repository *oras.Repository, manifest ocispec.Manifest, err error) {
	if repository, err = repositoryAt(route); err != nil {
		return nil, manifest, err
	}
	found, body, err := repository.FetchReference(ctx, reference)
	if errors.Is(err, errdef.ErrNotFound) {
		return nil, manifest, faultf("the registry has no %s", reference)
	} else if err != nil {
		return nil, manifest, signIn(err)
	}
	defer body.Close()
	if found.Size > maxManifest {
		return nil, manifest, faultf("its manifest is larger than %d MiB", maxManifest>>20)
	}
	data, err := content.ReadAll(body, found)
	if err == nil {
		err = json.Unmarshal(data, &manifest)
	}
	return repository, manifest, err
}

// pull hands a layer on, and fails afterwards if its bytes were not those of its digest.
func pull(ctx context.Context, repository *oras.Repository, layer ocispec.Descriptor, limit int64, use func(io.Reader) error) error {
	if layer.Size > limit {
		return faultf("it is larger than %d MiB", limit>>20)
	}
	if err := layer.Digest.Validate(); err != nil {
		return Fault{err}
	}
	blob, err := repository.Blobs().Fetch(ctx, layer)
	if err != nil {
		return err
	}
	defer blob.Close()
	verified := content.NewVerifyReader(blob, layer)
	if err := use(verified); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, verified); err != nil {
		return err
	}
	return verified.Verify()
}

// pullChart returns the digest of the archive.
func pullChart(ctx context.Context, repository *oras.Repository, manifest ocispec.Manifest, to io.Writer) (string, error) {
	i := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool { return slices.Contains(chartLayers, layer.MediaType) })
	if i < 0 {
		return "", faultf("it is not a Helm chart; for other artifacts use an OCISource")
	}
	return manifest.Layers[i].Digest.String(), pull(ctx, repository, manifest.Layers[i], files.MaxSize, func(blob io.Reader) error {
		_, err := io.Copy(to, blob)
		return err
	})
}

// pullListed is for an index that has its charts in a registry.
func (f *Fetcher) pullListed(ctx context.Context, from *allow.Route, address, version string, to io.Writer) (digest string, err error) {
	listed := api.Pin{Remote: api.Remote{URL: strings.TrimSuffix(address, ":"+tagOf(version)), Ref: api.Ref{Tag: version}}}
	route, err := from.Onward(listed.URL)
	if err != nil {
		return "", Fault{err}
	}
	defer func() {
		if route.Refused() != nil {
			err = Fault{route.Refused()}
		}
	}()
	if listed.Version, listed.Digest, err = (registry{}).resolve(ctx, route, listed.Remote); err != nil {
		return "", err
	}
	if err := f.checkManifest(ctx, route, listed); err != nil {
		return "", err
	}
	repository, manifest, err := openManifest(ctx, route, listed.Digest)
	if err != nil {
		return "", err
	}
	return pullChart(ctx, repository, manifest, to)
}

// addLayer takes an archive, as Flux and oras push a folder, or one file with a name, as oras pushes that.
func (w *treeWriter) addLayer(layer ocispec.Descriptor, blob io.Reader) error {
	title := layer.Annotations[ocispec.AnnotationTitle]
	if strings.HasSuffix(layer.MediaType, "gzip") || strings.HasSuffix(title, ".tgz") || strings.HasSuffix(title, ".tar.gz") {
		return unpack(blob, w.budget, w.add)
	}
	if title == "" {
		return Fault{fmt.Errorf("its layer of type %q is neither a gzipped archive nor a file with a name", shown(layer.MediaType))}
	}
	name, err := localName(title)
	if err = cmp.Or(err, w.budget.spend(layer.Size)); err != nil {
		return err
	}
	return w.add(name, files.File, blob)
}
