package cosign

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	common "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	rekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/verify"

	"github.com/fleetwave/fleetwave/internal/model/text"
)

const (
	// cosign 3 attaches a bundle as a referrer. cosign 2 keeps a payload under a tag, with the rest in annotations.
	bundleType  = "application/vnd.dev.sigstore.bundle"
	payloadType = "application/vnd.dev.cosign.simplesigning.v1+json"

	// signPredicate tells a signature from an attestation, which may well say that the artifact is bad.
	signPredicate = "https://sigstore.dev/cosign/sign/v1"
)

// Signature is a layer in a registry.
type Signature struct {
	MediaType   string
	Annotations map[string]string
	Content     []byte
}

// IsSignature reports whether a layer is worth fetching.
func IsSignature(mediaType string) bool {
	return mediaType == payloadType || strings.HasPrefix(mediaType, bundleType)
}

// TagFor returns the tag under which cosign 2 keeps the signatures of a manifest.
func TagFor(digest string) string { return strings.Replace(digest, ":", "-", 1) + ".sig" }

// Verify returns nil if one of the signers has signed the manifest with that digest.
func (all Signers) Verify(digest string, signatures []Signature) error {
	if len(signatures) == 0 {
		return errors.New("it is not signed")
	}
	var first error
	for _, signed := range signatures {
		for _, s := range all {
			check := s.verifyBundle
			if signed.MediaType == payloadType {
				check = s.verifyPayload
			}
			err := check(digest, signed)
			if err == nil {
				return nil
			}
			first = cmp.Or(first, err)
		}
	}
	return fmt.Errorf("none of its signatures counts (%s)", text.Clip(text.Line(fmt.Sprint(first)), 300))
}

func (s signer) verifyBundle(digest string, signed Signature) error {
	var b bundle.Bundle
	algorithm, encoded, _ := strings.Cut(digest, ":")
	sum, err := hex.DecodeString(encoded)
	if err = cmp.Or(err, b.UnmarshalJSON(signed.Content)); err != nil {
		return err
	}
	result, err := s.verifier.Verify(&b, verify.NewPolicy(verify.WithArtifactDigest(algorithm, sum), s.identity))
	if err == nil && result.Statement != nil && result.Statement.PredicateType != signPredicate {
		return errors.New("an attestation is no signature")
	}
	return err
}

func (s signer) verifyPayload(digest string, signed Signature) error {
	var payload struct {
		Critical struct {
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			}
		}
	}
	if json.Unmarshal(signed.Content, &payload) != nil || payload.Critical.Image.Digest != digest {
		return errors.New("it was made for another artifact")
	}
	b, err := asBundle(signed, s.KeyFile == "")
	if err != nil {
		return err
	}
	_, err = s.verifier.Verify(b, verify.NewPolicy(verify.WithArtifact(bytes.NewReader(signed.Content)), s.identity))
	return err
}

// asBundle converts the older form, since the library reads only bundles.
func asBundle(signed Signature, keyless bool) (*bundle.Bundle, error) {
	sum := sha256.Sum256(signed.Content)
	raw, err := base64.StdEncoding.DecodeString(signed.Annotations["dev.cosignproject.cosign/signature"])
	material := &protobundle.VerificationMaterial{Content: &protobundle.VerificationMaterial_PublicKey{PublicKey: &common.PublicKeyIdentifier{}}}
	if keyless && err == nil {
		material, err = certified(signed.Annotations)
	}
	if err != nil {
		return nil, err
	}
	return bundle.NewBundle(&protobundle.Bundle{
		MediaType: bundleType + "+json;version=0.1", VerificationMaterial: material,
		Content: &protobundle.Bundle_MessageSignature{MessageSignature: &common.MessageSignature{
			MessageDigest: &common.HashOutput{Algorithm: common.HashAlgorithm_SHA2_256, Digest: sum[:]}, Signature: raw,
		}},
	})
}

// certified reads a keyless signature's certificate, and what shows that it was used while it was valid.
func certified(annotations map[string]string) (*protobundle.VerificationMaterial, error) {
	certificate, _ := pem.Decode([]byte(annotations["dev.sigstore.cosign/certificate"]))
	if certificate == nil {
		return nil, errors.New("it has no certificate")
	}
	material := &protobundle.VerificationMaterial{Content: &protobundle.VerificationMaterial_X509CertificateChain{
		X509CertificateChain: &common.X509CertificateChain{Certificates: []*common.X509Certificate{{RawBytes: certificate.Bytes}}},
	}}
	var stamp struct{ SignedRFC3161Timestamp []byte }
	if json.Unmarshal([]byte(annotations["dev.sigstore.cosign/rfc3161timestamp"]), &stamp) == nil {
		material.TimestampVerificationData = &protobundle.TimestampVerificationData{
			Rfc3161Timestamps: []*common.RFC3161SignedTimestamp{{SignedTimestamp: stamp.SignedRFC3161Timestamp}},
		}
	}
	var logged struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body                     []byte
			IntegratedTime, LogIndex int64
			LogID                    string
		}
	}
	if json.Unmarshal([]byte(annotations["dev.sigstore.cosign/bundle"]), &logged) != nil {
		return material, nil //nolint:nilerr // The verifier says so if it needs one.
	}
	var body struct{ Kind, APIVersion string }
	log, err := hex.DecodeString(logged.Payload.LogID)
	err = cmp.Or(err, json.Unmarshal(logged.Payload.Body, &body))
	material.TlogEntries = []*rekor.TransparencyLogEntry{{
		LogIndex: logged.Payload.LogIndex, LogId: &common.LogId{KeyId: log}, KindVersion: &rekor.KindVersion{Kind: body.Kind, Version: body.APIVersion},
		IntegratedTime: logged.Payload.IntegratedTime, CanonicalizedBody: logged.Payload.Body,
		InclusionPromise: &rekor.InclusionPromise{SignedEntryTimestamp: logged.SignedEntryTimestamp},
	}}
	return material, err
}
