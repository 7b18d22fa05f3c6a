package sops

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"filippo.io/age"
	"filippo.io/age/armor"
)

var sealed = regexp.MustCompile(`ENC\[AES256_GCM,data:([A-Za-z0-9+/=]*),iv:([A-Za-z0-9+/=]+),tag:([A-Za-z0-9+/=]+),type:([a-z]+)\]`)

// metadata is what a file says under "sops".
type metadata struct {
	Age              []recipient `yaml:"age"`
	KeyGroups        []metadata  `yaml:"key_groups"`
	LastModified     string      `yaml:"lastmodified"`
	MAC              string      `yaml:"mac"`
	MACOnlyEncrypted bool        `yaml:"mac_only_encrypted"`
}

type recipient struct {
	Recipient string `yaml:"recipient"`
	Enc       string `yaml:"enc"`
}

// leaf is one value of a file, in the order in which the MAC covers them.
type leaf struct {
	path []string
	// text is the ciphertext or, for a value in clear, its spelling in the MAC.
	text string
}

var errAltered = errors.New("it was changed after it was encrypted; restore it, and edit it with `sops edit`")

func (m metadata) dataKey(identities []age.Identity) ([]byte, error) {
	if len(m.KeyGroups) > 1 {
		return nil, errors.New("it needs keys from several groups, which is not supported; encrypt it for one age key")
	} else if len(m.KeyGroups) == 1 {
		m.Age = m.KeyGroups[0].Age
	}
	var names []string
	for _, r := range m.Age {
		if plain, err := age.Decrypt(armor.NewReader(strings.NewReader(r.Enc)), identities...); err == nil {
			return io.ReadAll(io.LimitReader(plain, 64))
		}
		names = append(names, r.Recipient)
	}
	if names == nil {
		return nil, errors.New("it has no age recipient; add Fleetwave's with `sops rotate --add-age`")
	}
	return nil, fmt.Errorf("no key of --age-key-file opens it; it is encrypted for %s", strings.Join(names, ", "))
}

// decrypt returns the value of each ciphertext, if the file is whole.
func (m metadata) decrypt(leaves []leaf, identities []age.Identity) (map[string]any, error) {
	key, err := m.dataKey(identities)
	if err != nil {
		return nil, err
	}
	values, sum := map[string]any{}, sha512.New()
	if m.MACOnlyEncrypted {
		seed := sha256.Sum256([]byte("sops"))
		sum.Write(seed[:])
	}
	for _, l := range leaves {
		switch parts := sealed.FindStringSubmatch(l.text); {
		case parts != nil && parts[0] == l.text && parts[4] == "comment":
		case parts != nil && parts[0] == l.text:
			plain, err := unseal(key, l.text, strings.Join(l.path, ":")+":")
			if err != nil {
				return nil, errAltered
			}
			values[l.text] = typed(plain, parts[4])
			sum.Write([]byte(plain))
		case !m.MACOnlyEncrypted:
			sum.Write([]byte(l.text))
		}
	}
	modified, _ := time.Parse(time.RFC3339, m.LastModified)
	if mac, err := unseal(key, m.MAC, modified.Format(time.RFC3339)); err != nil || mac != fmt.Sprintf("%X", sum.Sum(nil)) {
		return nil, errAltered
	}
	values[m.MAC] = ""
	return values, nil
}

func unseal(key []byte, text, place string) (string, error) {
	parts := sealed.FindStringSubmatch(text)
	if parts == nil {
		return "", errAltered
	}
	data, dataErr := base64.StdEncoding.DecodeString(parts[1])
	nonce, nonceErr := base64.StdEncoding.DecodeString(parts[2])
	tag, tagErr := base64.StdEncoding.DecodeString(parts[3])
	block, err := aes.NewCipher(key)
	if err := errors.Join(dataErr, nonceErr, tagErr, err); err != nil {
		return "", err
	}
	mode, err := cipher.NewGCMWithNonceSize(block, len(nonce))
	if err != nil {
		return "", err
	}
	plain, err := mode.Open(nil, nonce, append(data, tag...), []byte(place))
	return string(plain), err
}

func typed(plain, kind string) any {
	switch kind {
	case "int":
		n, _ := strconv.ParseInt(plain, 10, 64)
		return n
	case "float":
		x, _ := strconv.ParseFloat(plain, 64)
		return x
	case "bool":
		return strings.EqualFold(plain, "true")
	}
	return plain
}
