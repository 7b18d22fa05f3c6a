package sops

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/ProtonMail/go-crypto/openpgp"
)

// Wall says which files a walled source may have opened.
type Wall struct {
	Namespaces []string
	// Own are the keys that are listed for the source, and Others those listed for any, as KeyName takes them.
	Own, Others []string
}

var fingerprint = regexp.MustCompile(`^([[:xdigit:]]{40}|[[:xdigit:]]{64})$`)

// KeyName gives one name to all the spellings of a key.
func KeyName(spelling string) (string, error) {
	switch key, found := parseServiceKey(spelling); {
	case found:
		return key.name, nil
	case strings.HasPrefix(spelling, "age1"):
		return spelling, nil
	case fingerprint.MatchString(spelling):
		return strings.ToUpper(spelling), nil
	}
	return "", errors.New("must be the public half of an age key, which starts with age1, the whole fingerprint of a PGP key, or a key of " + serviceFlag)
}

// lets reports whether a key, which may have several names, is the source's own or, if it has none, no one's. A nil wall lets all.
func (w *Wall) lets(names ...string) bool {
	listed := func(spelling string) bool {
		name, _ := KeyName(spelling)
		return slices.Contains(names, name)
	}
	return w == nil || slices.ContainsFunc(w.Own, listed) || w.Own == nil && !slices.ContainsFunc(w.Others, listed)
}

// Within returns the keys for a walled source. A file can claim any recipient, so it is each key that is asked.
func (k Keys) Within(wall Wall) Keys {
	return Keys{
		identities: slices.DeleteFunc(slices.Clone(k.identities), func(key age.Identity) bool { return !wall.lets(recipientOf(key)) }),
		PGP:        slices.DeleteFunc(slices.Clone(k.PGP), func(key *openpgp.Entity) bool { return !wall.lets(fingerprintsOf(key)...) }),
		Services:   k.Services, StandIns: k.standIn(), wall: &wall,
	}
}

func recipientOf(identity age.Identity) string {
	switch identity := identity.(type) {
	case *age.X25519Identity:
		return identity.Recipient().String()
	case *age.HybridIdentity:
		return identity.Recipient().String()
	}
	return ""
}

func fingerprintsOf(key *openpgp.Entity) []string {
	names := []string{fmt.Sprintf("%X", key.PrimaryKey.Fingerprint)}
	for _, subkey := range key.Subkeys {
		names = append(names, fmt.Sprintf("%X", subkey.PublicKey.Fingerprint))
	}
	return names
}

var errNotTheirs = errors.New("a walled source with no decryptionKeys may have only manifests opened that name one of its namespaces; " +
	"write metadata.namespace into the file before it is encrypted, or give the source a key of its own")

// admit says why a file that a shared key has opened may be another team's. The MAC covers the namespace, so a copy cannot be moved.
func (w *Wall) admit(f *file, values map[string]any) error {
	if w == nil || w.Own != nil {
		return nil
	}
	named := 0
	for _, l := range f.leaves {
		if !slices.Equal(l.path, []string{"metadata", "namespace"}) {
			continue
		}
		namespace := l.text
		if plain, encrypted := values[l.text]; encrypted {
			namespace = fmt.Sprint(plain)
		} else if f.Metadata.MACOnlyEncrypted {
			return errNotTheirs
		}
		if named++; !slices.Contains(w.Namespaces, namespace) {
			return errNotTheirs
		}
	}
	if named == 0 || named < f.documents() {
		return errNotTheirs
	}
	return nil
}
