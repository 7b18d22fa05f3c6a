package conformance

import (
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// pemBlock also matches a block that is indented, or quoted with its line ends escaped.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z ]+)-----(.*?)-----END [A-Z ]+-----`)

// describePEM replaces each key and certificate with what stays the same when it is made again, and returns the blocks.
func describePEM(value string) (text string, blocks []string) {
	if decoded, err := base64.StdEncoding.DecodeString(value); err == nil && pemBlock.Match(decoded) {
		value = "in base64: " + string(decoded)
	}
	text = pemBlock.ReplaceAllStringFunc(value, func(block string) string {
		description := parseCredential(block).String()
		if description == "" {
			return block
		}
		blocks = append(blocks, block)
		return "<" + description + ">"
	})
	return text, blocks
}

// credential is a certificate or a private key. For any other text it is empty.
type credential struct {
	label       string
	certificate *x509.Certificate
	public      crypto.PublicKey
}

func parseCredential(text string) credential {
	groups := pemBlock.FindStringSubmatch(text)
	if groups == nil {
		return credential{}
	}
	der, _ := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(strings.ReplaceAll(groups[2], `\n`, "")), ""))
	if certificate, err := x509.ParseCertificate(der); err == nil {
		return credential{groups[1], certificate, certificate.PublicKey}
	}
	if key, isKey := parsePrivateKey(der).(crypto.Signer); isKey {
		return credential{label: groups[1], public: key.Public()}
	}
	return credential{}
}

func parsePrivateKey(der []byte) any {
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	key, _ := x509.ParsePKCS8PrivateKey(der)
	return key
}

func (c credential) String() string {
	if c.public == nil {
		return ""
	}
	description := fmt.Sprintf("%s with a %T", c.label, c.public)
	if key, isRSA := c.public.(*rsa.PublicKey); isRSA {
		description += fmt.Sprintf(" of %d bits", key.N.BitLen())
	}
	if x := c.certificate; x != nil {
		description += fmt.Sprintf(" for %s %v %v, by %s, lasting %s, CA %t, usage %d %v",
			x.Subject, x.DNSNames, x.IPAddresses, x.Issuer, x.NotAfter.Sub(x.NotBefore).Round(time.Hour), x.IsCA, x.KeyUsage, x.ExtKeyUsage)
	}
	return description
}

func (c credential) sharesKeyWith(other credential) bool {
	key, known := c.public.(interface{ Equal(crypto.PublicKey) bool })
	return known && key.Equal(other.public)
}

func (c credential) isSignedBy(other credential) bool {
	return c.certificate != nil && other.certificate != nil && c.certificate.CheckSignatureFrom(other.certificate) == nil
}
