package signature

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// Keys are the files of our own private keys, read for each use. The first signs; the others are still recognised.
type Keys []string

type key struct {
	Signers
	sign func(payload []byte) ([]byte, error)
}

func readKey(file string) (*key, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if signer, err := ssh.ParsePrivateKey(data); err == nil {
		return &key{Signers{ssh: []sshSigner{{key: signer.PublicKey()}}}, func(payload []byte) ([]byte, error) {
			signature, err := sshsig.Sign(bytes.NewReader(payload), signer, sshsig.HashSHA512, namespace)
			if err != nil {
				return nil, err
			}
			return sshsig.Armor(signature), nil
		}}, nil
	}
	ring, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(data))
	if err != nil || len(ring) != 1 || ring[0].PrivateKey == nil || ring[0].PrivateKey.Encrypted {
		return nil, fmt.Errorf("%s is not one SSH or OpenPGP private key without a passphrase; make one with `ssh-keygen -t ed25519 -N ''`", file)
	}
	return &key{Signers{pgp: ring}, func(payload []byte) ([]byte, error) {
		var signature bytes.Buffer
		err := openpgp.ArmoredDetachSign(&signature, ring[0], bytes.NewReader(payload), nil)
		return signature.Bytes(), err
	}}, nil
}

// Check reads every key.
func (k Keys) Check() (err error) {
	for _, file := range k {
		_, fault := readKey(file)
		err = errors.Join(err, fault)
	}
	return err
}

// Sign signs with the first key.
func (k Keys) Sign(payload []byte) ([]byte, error) {
	first, err := readKey(k[0])
	if err != nil {
		return nil, err
	}
	return first.sign(payload)
}

// Signer returns the index of the key that made a signature.
func (k Keys) Signer(payload, signature []byte) (index int, err error) {
	for i, file := range k {
		own, fault := readKey(file)
		if fault != nil {
			return 0, fault
		}
		if err = own.Verify(payload, signature, time.Now()); err == nil {
			return i, nil
		}
	}
	return 0, err
}
