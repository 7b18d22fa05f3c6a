// Package sops decrypts SOPS files that have an age recipient, in memory.
//
// What reads or builds a file never sees its secrets. It sees tokens, made from
// the ciphertext, so no error message and no name hash can give a value away.
// The values are put in last, into objects that know which parts to mask.
//
// The SOPS library is not used: it would call whichever key service a file names.
package sops

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Keys open files.
type Keys struct {
	identities []age.Identity
	// StandIns lets a file that cannot be opened for want of any key be read with made-up values. That is for offline use.
	StandIns bool
	wall     *Wall
}

// ParseKeys reads the output of age-keygen, one key or several.
func ParseKeys(data []byte) (Keys, error) {
	var lines strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		lines.WriteString(strings.TrimSpace(line) + "\n")
	}
	identities, err := age.ParseIdentities(strings.NewReader(lines.String()))
	if err != nil {
		// The parser's own error may quote the line.
		return Keys{}, errors.New("it must hold age keys, as age-keygen writes them")
	}
	return Keys{identities: identities}, nil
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

// Vault holds the secrets of one commit, by token.
type Vault struct {
	keys    Keys
	secrets map[string]secret
}

type secret struct {
	value any
	err   error
}

// NewVault returns an empty vault.
func NewVault(keys Keys) *Vault { return &Vault{keys: keys, secrets: map[string]secret{}} }

// A token is valid as base64, as a name, and as plain YAML.
var token = regexp.MustCompile(`sops[0-9a-f]{28}`)

func (v *Vault) keep(ciphertext string, s secret) string {
	name := "sops" + object.Digest([]byte(ciphertext))[:28]
	v.secrets[name] = s
	return name
}

const sealedPrefix = "ENC[AES256_GCM,"

// Ciphertext reports whether a value is one that SOPS has encrypted.
func Ciphertext(value string) bool {
	return strings.HasPrefix(value, sealedPrefix) && sealed.MatchString(value)
}

// Unlock returns a manifest or a dotenv file with a token for each secret, line
// for line. Any other encrypted file becomes one token. A failure to decrypt is
// kept with the tokens, so it is charged only to what uses them.
func (v *Vault) Unlock(data []byte) []byte { return v.unlock(data, false) }

// UnlockFields is like Unlock, but keeps the fields of any YAML.
func (v *Vault) UnlockFields(data []byte) []byte { return v.unlock(data, true) }

func (v *Vault) unlock(data []byte, keepFields bool) []byte {
	if !bytes.Contains(data, []byte(sealedPrefix)) {
		return data
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	f := parse(data)
	if f == nil {
		return data
	}
	values, err := f.decrypt(f.leaves, v.keys.identities)
	if err == nil {
		err = v.keys.wall.admit(f, values)
	} else if v.keys.wall != nil && !errors.Is(err, errAltered) {
		err = fmt.Errorf("%w; a walled source has only its decryptionKeys or, with none, the keys that no source lists", err)
	}
	if err != nil {
		values, err = nil, fmt.Errorf("SOPS: %w", err)
	}
	find := func(ciphertext string) secret {
		if v.standsIn() {
			return secret{value: standIn(ciphertext)}
		}
		return secret{values[ciphertext], err}
	}
	switch {
	case f.docs == nil:
		data = dotenvMetadata.ReplaceAll(data, nil)
		for ciphertext, value := range values {
			values[ciphertext] = strings.ReplaceAll(fmt.Sprint(value), "\n", `\n`)
		}
	case !keepFields && !f.isManifest():
		whole := find(f.MAC)
		if err == nil {
			whole.value = f.plainText(values, json.Valid(data))
		}
		return []byte(v.keep(string(data), whole))
	}
	names := map[string]bool{}
	for _, l := range f.leaves {
		names[l.text] = !keepFields && f.docs != nil && err == nil && slices.Contains(identifying, strings.Join(l.path, "."))
	}
	return sealed.ReplaceAllFunc(listComment.ReplaceAll(data, nil), func(ciphertext []byte) []byte {
		if name := fmt.Sprint(values[string(ciphertext)]); names[string(ciphertext)] && plainName.MatchString(name) {
			if json.Valid(data) {
				return []byte(name)
			}
			return object.Encode(name)
		}
		return []byte(v.keep(string(ciphertext), find(string(ciphertext))))
	})
}

// identifying fields stay readable even where the whole file is encrypted: status must name the object.
var (
	identifying = []string{"apiVersion", "kind", "metadata.name", "metadata.namespace"}
	plainName   = regexp.MustCompile(`^[\w./:@-]+$`)
)

func (v *Vault) standsIn() bool { return v.keys.StandIns && v.keys.identities == nil }

// standIn changes when the ciphertext does, so two commits can be compared without a key.
func standIn(ciphertext string) any {
	if parts := sealed.FindStringSubmatch(ciphertext); parts != nil && parts[4] != "str" && parts[4] != "bytes" {
		return typed("1", parts[4])
	}
	return "encrypted" + object.Digest([]byte(ciphertext))[:15]
}

// Holds reports whether text has a token in it.
func (v *Vault) Holds(text string) bool {
	return len(v.secrets) > 0 && slices.ContainsFunc(token.FindAllString(text, -1), func(name string) bool { _, ok := v.secrets[name]; return ok })
}

// Open drops SOPS's own field from a document that was unlocked, and returns any failure to decrypt its file.
func (v *Vault) Open(doc map[string]any) (unlocked bool, err error) {
	mac, _ := object.Path{"sops", "mac"}.Get(doc)
	name, _ := mac.(string)
	s, unlocked := v.secrets[name]
	if unlocked {
		delete(doc, "sops")
	}
	return unlocked, s.err
}

// Reveal replaces the tokens of a document with their values, and says where the values went.
func (v *Vault) Reveal(doc map[string]any) ([]object.Path, error) {
	return v.replace(doc, func(_ string, value any) any { return value })
}

// Disguise is like Reveal, but gives other values of the same type. A boolean has none that would not give it away.
func (v *Vault) Disguise(doc map[string]any) ([]object.Path, error) {
	return v.replace(doc, func(name string, value any) any {
		switch value := value.(type) {
		case int64:
			return value + 1
		case float64:
			return value + 1
		case string:
			return "x" + name[len("sops")+1:]
		}
		return value
	})
}

func (v *Vault) replace(doc map[string]any, pick func(name string, value any) any) (paths []object.Path, err error) {
	if len(v.secrets) == 0 {
		return nil, nil
	}
	_, err = v.Open(doc)
	look := func(name string) any {
		s, ok := v.secrets[name]
		if err = cmp.Or(err, s.err); !ok || s.err != nil {
			return name
		}
		return pick(name, s.value)
	}
	within := func(text string) string {
		return token.ReplaceAllStringFunc(text, func(name string) string { return fmt.Sprint(look(name)) })
	}
	object.Walk(doc, func(path object.Path, value any) {
		text, _ := value.(string)
		if _, whole := v.secrets[text]; whole {
			value = look(text)
		} else if v.Holds(text) {
			value = within(text)
		} else if decoded, bad := base64.StdEncoding.DecodeString(text); bad == nil && v.Holds(string(decoded)) {
			// kustomize's secretGenerator has encoded it.
			value = base64.StdEncoding.EncodeToString([]byte(within(string(decoded))))
		} else {
			return
		}
		path.Set(doc, value)
		paths = append(paths, path)
	})
	return paths, err
}

// Locked says why the tokens in some text cannot be revealed. It returns nil if they can.
func (v *Vault) Locked(text string) error {
	if v.standsIn() && v.Holds(text) {
		return ErrNoKey
	}
	_, err := v.Reveal(map[string]any{"": text})
	return err
}

// ErrNoKey means that there are only stand-ins.
var ErrNoKey = errors.New("SOPS: it cannot be read without --age-key-file")
