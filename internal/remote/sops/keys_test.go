package sops_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/remote/sops"
)

const content = "password: hunter2\n"

// pgpKey gives the desk a key in a new home of gpg's, and returns its fingerprint and its export.
func (d *desk) pgpKey(passphrase string) (fingerprint, exported string) {
	// The path of the agent's socket must be short.
	home, err := os.MkdirTemp("", "gpg")
	must(d.t, err)
	d.t.Cleanup(func() {
		_ = exec.Command("gpgconf", "--homedir", home, "--kill", "gpg-agent").Run()
		_ = os.RemoveAll(home)
	})
	d.env = append(d.env, "GNUPGHOME="+home)
	gpg := func(args ...string) string {
		return d.run("", "gpg", append([]string{"--batch", "--pinentry-mode", "loopback", "--passphrase", passphrase}, args...)...)
	}
	gpg("--quick-generate-key", "fleet@example.com", "future-default")
	return regexp.MustCompile(`[0-9A-F]{40}`).FindString(gpg("--list-keys")), gpg("--export-secret-keys", "--armor")
}

func TestPGPKeysAndKeyGroups(t *testing.T) {
	d := newDesk(t)
	_, other := d.pgpKey("")
	fingerprint, exported := d.pgpKey("")
	pgp, err := sops.ParsePGPKeys([]byte("\ufeff" + other + strings.ReplaceAll(exported, "\n", " \r\n")))
	must(t, err)
	sealed := d.seal("a.yaml", content, "--pgp", fingerprint)
	contains(t, "with the key", open(sops.Keys{PGP: pgp}, sealed), content)
	contains(t, "with another", open(sops.Keys{PGP: pgp[:1]}, sealed), "no key of --pgp-key-file opens it; it is encrypted for "+fingerprint)
	listed := []string{strings.ToLower(fingerprint)}
	contains(t, "for the source that lists it", open(sops.Keys{PGP: pgp}.Within(sops.Wall{Own: listed, Others: listed}), sealed), content)
	contains(t, "for another source", open(sops.Keys{PGP: pgp}.Within(sops.Wall{Others: listed}), sealed), "no key of --pgp-key-file opens it")

	_, held, keys := ageKey(t)
	_, absent, _ := ageKey(t)
	rules := d.file(fmt.Sprintf("creation_rules: [{shamir_threshold: 2, key_groups: [{age: [%s]}, {pgp: [%s]}, {age: [%s]}]}]", held, fingerprint, absent))
	for name, plain := range map[string]string{"a.yaml": content, "a.env": "password=hunter2\n", "a.ini": "password = hunter2\n"} {
		sealed = d.seal(name, plain, "--config", rules)
		keys.PGP = nil
		contains(t, name+" with one group", open(keys, sealed), "it needs a key from 2 of its 3 key groups")
		keys.PGP = pgp
		contains(t, name+" with two", open(keys, sealed), plain)
	}
}

func TestAPGPKeyThatCannotBeUsedIsRefusedAtTheStart(t *testing.T) {
	d := newDesk(t)
	_, locked := d.pgpKey("secret")
	for want, exported := range map[string]string{"has a passphrase": locked, "must hold private keys": d.run("", "gpg", "--export", "--armor")} {
		_, err := sops.ParsePGPKeys([]byte(exported))
		contains(t, "the error", fmt.Sprint(err), want)
	}
}
