// Package signature signs and verifies git commits, with SSH or OpenPGP keys.
package signature

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// namespace keeps a signature that was made for a file or a mail from counting for a commit.
const namespace = "git"

const pgpStart, pgpEnd = "-----BEGIN PGP PUBLIC KEY BLOCK-----", "-----END PGP PUBLIC KEY BLOCK-----"

// Signers are the keys whose signatures count.
type Signers struct {
	ssh []sshSigner
	pgp openpgp.EntityList
}

type sshSigner struct {
	key           ssh.PublicKey
	after, before time.Time
}

// ParseSigners reads lines of git's allowed signers format, SSH public keys and armoured OpenPGP keys, in any mix.
func ParseSigners(data []byte) (*Signers, error) {
	s, block, number := &Signers{}, "", 0
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		var err error
		switch number, line = number+1, strings.TrimSpace(line); {
		case line == pgpEnd:
			var keys openpgp.EntityList
			keys, err = openpgp.ReadArmoredKeyRing(strings.NewReader(block + line))
			s.pgp, block = append(s.pgp, keys...), ""
		case line == pgpStart || block != "":
			block += line + "\n"
		case line != "" && line[0] != '#':
			err = s.addSSH(line)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if block != "" || len(s.ssh)+len(s.pgp) == 0 {
		return nil, errors.New("it holds no whole key; add SSH public keys, or the output of `gpg --export --armor`")
	}
	return s, nil
}

func (s *Signers) addSSH(line string) error {
	// Principals come first. Which of them signed makes no difference here.
	_, rest, _ := strings.Cut(strings.ReplaceAll(line, "\t", " "), " ")
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(rest))
	if err != nil {
		if key, _, options, _, err = ssh.ParseAuthorizedKey([]byte(line)); err != nil || options != nil {
			return errors.New("not a public key; write `name@example.com ssh-ed25519 AAAA...`")
		}
	}
	signer := sshSigner{key: key}
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		switch value = strings.Trim(value, `"`); strings.ToLower(name) {
		case "namespaces":
			if names := strings.Split(value, ","); !slices.Contains(names, namespace) && value != "*" {
				return nil
			}
		case "valid-after":
			signer.after, err = parseDate(value)
		case "valid-before":
			signer.before, err = parseDate(value)
		default:
			err = fmt.Errorf("option %s is not supported; list each signer's own key", name)
		}
		if err != nil {
			return err
		}
	}
	s.ssh = append(s.ssh, signer)
	return nil
}

func parseDate(value string) (time.Time, error) {
	const layout = "20060102150405"
	value = strings.TrimSuffix(value, "Z")
	return time.Parse(layout[:max(len("20060102"), min(len(value), len(layout)))], value)
}

// Verify returns nil if one of the signers made the signature. A key must be valid now: whoever signs picks the commit's date.
func (s *Signers) Verify(payload, signature []byte, now time.Time) error {
	switch {
	case len(signature) == 0:
		return errors.New("it is not signed")
	case bytes.HasPrefix(signature, []byte("-----BEGIN SSH SIGNATURE-----")):
		return s.verifySSH(payload, signature, now)
	}
	_, err := openpgp.CheckArmoredDetachedSignature(s.pgp, bytes.NewReader(payload), bytes.NewReader(signature), nil)
	if errors.Is(err, pgperrors.ErrUnknownIssuer) {
		return errors.New("it is signed with an OpenPGP key that is not allowed")
	} else if err != nil {
		return fmt.Errorf("its signature is not valid: %w", err)
	}
	return nil
}

func (s *Signers) verifySSH(payload, armoured []byte, now time.Time) error {
	signature, err := sshsig.Unarmor(armoured)
	if err == nil {
		err = sshsig.Verify(bytes.NewReader(payload), signature, signature.PublicKey, signature.HashAlgorithm, namespace)
	}
	if err != nil {
		return fmt.Errorf("its signature is not valid: %w", err)
	}
	if !slices.ContainsFunc(s.ssh, func(signer sshSigner) bool {
		return bytes.Equal(signer.key.Marshal(), signature.PublicKey.Marshal()) && !now.Before(signer.after) && (signer.before.IsZero() || now.Before(signer.before))
	}) {
		return fmt.Errorf("it is signed with key %s, which is not allowed", ssh.FingerprintSHA256(signature.PublicKey))
	}
	return nil
}
