package build

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/chart"
)

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// standInEpoch is before any real answer.
var standInEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// dice are fixed by their seed, in every release of Go.
type dice struct{ *rand.ChaCha8 }

func (d dice) below(n int) int { return int(d.Uint64() % uint64(n)) }

func (d dice) text(alphabet string, length int) string {
	text := make([]byte, max(0, length))
	for i := range text {
		text[i] = alphabet[d.below(len(alphabet))]
	}
	return string(text)
}

func (d dice) bytes(length int) []byte {
	data := make([]byte, length)
	_, _ = d.Read(data)
	return data
}

// standIn returns a public answer of the right shape. It depends on the seed, and on no argument that could be secret.
func (in invocation) standIn(seed string) chart.Answer {
	d := dice{rand.NewChaCha8(sha256.Sum256([]byte(seed)))}
	if in.family() != chart.Certificate {
		return chart.Answer{Text: in.standInText(d)}
	}
	key, encoded := standInKey(d)
	if given, ok := in.givenKey(); ok {
		encoded = given
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "stand-in"}, NotBefore: standInEpoch, NotAfter: standInEpoch,
	}
	der, err := x509.CreateCertificate(d, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	return chart.Answer{Text: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), Key: encoded}
}

func standInKey(d dice) (key ed25519.PrivateKey, encoded string) {
	key = ed25519.NewKeyFromSeed(d.bytes(ed25519.SeedSize))
	// It cannot fail for this type of key.
	der, _ := x509.MarshalPKCS8PrivateKey(key)
	return key, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func (in invocation) standInText(d dice) string {
	number := func(i int) int { return int(in.args[i].Int()) }
	switch in.function {
	case "randNumeric":
		// With a leading zero, YAML could read it in another base.
		return d.text(digits[1:], number(0))
	case "randBytes":
		return base64.StdEncoding.EncodeToString(d.bytes(number(0)))
	case "uuidv4":
		return fmt.Sprintf("%x-%x-4%s-a%s-%x", d.bytes(4), d.bytes(2), d.text(digits, 3), d.text(digits, 3), d.bytes(6))
	case "randInt":
		return strconv.Itoa(number(0) + d.below(number(1)-number(0)))
	case "shuffle":
		return d.text(letters, len(in.args[0].String()))
	case "now":
		const decade = 10 * 365 * 24 * 60 * 60
		return standInEpoch.Add(time.Duration(d.below(decade)) * time.Second).Format(time.RFC3339Nano)
	case "bcrypt":
		return "$2a$10$" + d.text(letters, 53)
	case "encryptAES":
		return base64.StdEncoding.EncodeToString(d.bytes(32))
	case "genPrivateKey":
		_, encoded := standInKey(d)
		return encoded
	}
	return d.text(letters, number(0))
}
