package generated

import (
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Expiry is when a certificate runs out. The zero value is never.
type Expiry struct {
	Field string
	At    time.Time
	// WarnFrom is 30 days before, or a third of its life if that is less.
	WarnFrom time.Time
}

// FirstExpiry looks at the certificates that a cluster has of its own, in a chart's Secrets, whether generated or looked up.
func FirstExpiry(objects, shared []*object.Object) (first Expiry) {
	notSecret := func(o *object.Object) bool { return !o.IsSecret() }
	fromGit := byName(fieldsOf(slices.DeleteFunc(slices.Clone(shared), notSecret)))
	for _, f := range fieldsOf(slices.DeleteFunc(slices.Clone(objects), notSecret)) {
		for _, c := range certificatesIn(f.text) {
			if fromGit[f.name()].text != f.text && (first.At.IsZero() || c.NotAfter.Before(first.At)) {
				first = Expiry{f.name(), c.NotAfter, c.NotAfter.Add(-min(30*24*time.Hour, c.NotAfter.Sub(c.NotBefore)/3))}
			}
		}
	}
	return first
}

// HoldsCertificate reports whether any field of an object does.
func HoldsCertificate(doc map[string]any) (holds bool) {
	object.Walk(doc, func(_ object.Path, value any) {
		text, _ := value.(string)
		holds = holds || len(certificatesIn(text)) > 0
	})
	return holds
}

func certificatesIn(text string) []*x509.Certificate {
	for _, layer := range layers(text) {
		if strings.Contains(layer, "-----BEGIN CERTIFICATE-----") {
			// What cannot be read has no date to warn of.
			certificates, _ := cert.ParseCertsPEM([]byte(layer))
			return certificates
		}
	}
	return nil
}
