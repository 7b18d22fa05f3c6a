package source

import (
	"fmt"
	"os"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/remote/git"
	"github.com/fleetwave/fleetwave/internal/remote/signature"
	"github.com/fleetwave/fleetwave/internal/remote/sops"
)

// Trust names the operator's files that commits are read with. Any may be empty. All are read again at each poll.
type Trust struct {
	// AllowedSigners holds the keys of which one must have signed a commit.
	AllowedSigners string
	// AgeKeys and PGPKeys hold the keys that open SOPS files.
	AgeKeys, PGPKeys string
}

type trusted struct {
	signers *signature.Signers
	keys    sops.Keys
	version string
}

// Check reads the files.
func (t Trust) Check() error {
	_, err := t.load()
	return err
}

// Keys reads those that open SOPS files.
func (t Trust) Keys() (sops.Keys, error) {
	loaded, err := t.load()
	return loaded.keys, err
}

func (t Trust) load() (loaded trusted, err error) {
	read := func(flag, name string, parse func([]byte) error) {
		if name == "" || err != nil {
			return
		}
		var data []byte
		if data, err = os.ReadFile(name); err == nil {
			loaded.version, err = loaded.version+object.Digest(data), parse(data)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", flag, err)
		}
	}
	read("--allowed-signers", t.AllowedSigners, func(data []byte) (err error) {
		loaded.signers, err = signature.ParseSigners(data)
		return err
	})
	read("--age-key-file", t.AgeKeys, func(data []byte) (err error) {
		loaded.keys, err = sops.ParseKeys(data)
		return err
	})
	read("--pgp-key-file", t.PGPKeys, func(data []byte) (err error) {
		loaded.keys.PGP, err = sops.ParsePGPKeys(data)
		return err
	})
	return loaded, err
}

// refusal says why a commit must not be rolled out, or returns "". One that cannot be read is damaged, which its reader sees.
func (t trusted) refusal(commit *git.Commit) string {
	if t.signers == nil {
		return ""
	}
	payload, signed, _ := commit.Signature()
	return refusalOf(t.signers, commit.ID, payload, signed)
}

func refusalOf(signers *signature.Signers, commit string, payload, signed []byte) string {
	if signers == nil {
		return ""
	}
	if err := signers.Verify(payload, signed, time.Now()); err != nil {
		return fmt.Sprintf("commit %s is refused: %v; it needs the signature of one of --allowed-signers", text.ShortCommit(commit), err)
	}
	return ""
}
