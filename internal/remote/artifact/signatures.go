package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/remote/allow"
	"github.com/fleetwave/fleetwave/internal/remote/cosign"
)

// mostSignatures bounds the signatures, and the referrers, of one artifact. Anything larger than maxSignature is an attestation.
const mostSignatures, maxSignature = 50, 1 << 20

// unsigned is a Fault that a signature would end. That is pushed after its artifact, so it is looked for again at each poll.
type unsigned struct {
	error
	digest string
}

// mayNeedSignature leaves out what an index lists, which is checked as it is downloaded.
func (f *Fetcher) mayNeedSignature(remote api.Remote) bool {
	return f.SignersFile != "" && strings.HasPrefix(remote.URL, "oci://")
}

// checkSignature says why a pin may not be used for a new snapshot.
func (f *Fetcher) checkSignature(ctx context.Context, pin api.Pin) error {
	if !f.mayNeedSignature(pin.Remote) {
		return nil
	}
	return f.call(ctx, pin.Remote, resolveTimeout, func(ctx context.Context, _ service, route *allow.Route) error {
		return f.checkManifest(ctx, route, pin)
	})
}

// checkManifest reads the signers for each check, so that they may rotate. It asks the registry only about what they have not yet passed.
func (f *Fetcher) checkManifest(ctx context.Context, route *allow.Route, pin api.Pin) error {
	all, err := cosign.ReadSigners(f.SignersFile)
	if err != nil || all == nil {
		return err
	}
	refuse := func(why string) error {
		return Fault{unsigned{fmt.Errorf("%s is refused: %s", cmp.Or(pin.Version, api.ShortDigest(pin.Digest)), why), pin.Digest}}
	}
	signers := all.For(pin.URL)
	passed := pin.URL + " " + pin.Digest + " " + signers.Version()
	switch _, known := f.signed.Load(passed); {
	case signers == nil:
		return refuse("--source-signers has no item for it; the operator can add one with prefix " + pin.URL)
	case known || signers.Waived():
		return nil
	}
	signatures, err := signaturesOf(ctx, route, pin.Digest)
	if err != nil {
		return err
	}
	if err := signers.Verify(pin.Digest, signatures); err != nil {
		return refuse(err.Error() + "; it needs the signature of one of --source-signers")
	}
	f.signed.Store(passed, true)
	return nil
}

func signaturesOf(ctx context.Context, route *allow.Route, subject string) (found []cosign.Signature, err error) {
	repository, err := repositoryAt(route)
	if err != nil {
		return nil, err
	}
	references, errEnough := []string{cosign.TagFor(subject)}, errors.New("enough")
	// Where a registry has no API for referrers, clients list them under a tag, and not always with their type.
	err = repository.Referrers(ctx, ocispec.Descriptor{Digest: digest.Digest(subject)}, "", func(page []ocispec.Descriptor) error {
		for _, referrer := range page {
			if references = append(references, referrer.Digest.String()); len(references) > mostSignatures {
				return errEnough
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return nil, signIn(err)
	}
	for _, reference := range references {
		_, manifest, err := openManifest(ctx, route, reference)
		if err != nil && !IsFault(err) {
			return nil, err
		}
		for _, layer := range manifest.Layers {
			if !cosign.IsSignature(layer.MediaType) || layer.Size > maxSignature || len(found) == mostSignatures {
				continue
			}
			signature := cosign.Signature{MediaType: layer.MediaType, Annotations: layer.Annotations}
			if err := pull(ctx, repository, layer, maxSignature, func(blob io.Reader) (err error) {
				signature.Content, err = io.ReadAll(blob)
				return err
			}); err != nil {
				return nil, err
			}
			found = append(found, signature)
		}
	}
	return found, nil
}
