package sops_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/fleetwave/fleetwave/internal/remote/sops"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// desk runs real programs, with an environment of its own.
type desk struct {
	t   *testing.T
	env []string
}

func newDesk(t *testing.T, env ...string) *desk {
	return &desk{t, append(env, "SOPS_DISABLE_VERSION_CHECK=1", "HOME="+t.TempDir(), "PATH="+os.Getenv("PATH"))}
}

func (d *desk) run(input, name string, args ...string) string {
	d.t.Helper()
	program, err := sandbox.Program(name)
	must(d.t, err)
	var complaints strings.Builder
	command := exec.CommandContext(d.t.Context(), program, args...)
	command.Stdin, command.Stderr, command.Env = strings.NewReader(input), &complaints, d.env
	out, err := command.Output()
	if err != nil {
		d.t.Fatalf("%s: %v: %s", name, err, &complaints)
	}
	return string(out)
}

func (d *desk) seal(name, content string, flags ...string) string {
	d.t.Helper()
	return d.run(content, "sops", append(flags, "--encrypt", "--filename-override", name, "/dev/stdin")...)
}

func (d *desk) file(content string) string {
	name := filepath.Join(d.t.TempDir(), "file")
	must(d.t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func ageKey(t *testing.T) (identity, recipient string, keys sops.Keys) {
	key, err := age.GenerateX25519Identity()
	must(t, err)
	keys, err = sops.ParseKeys([]byte(key.String()))
	must(t, err)
	return key.String(), key.Recipient().String(), keys
}

// open gives a file as a Secret would carry it, or the error.
func open(keys sops.Keys, sealed string) string {
	vault := sops.NewVault(keys)
	doc := map[string]any{"file": string(vault.Unlock([]byte(sealed)))}
	if _, err := vault.Reveal(doc); err != nil {
		return err.Error()
	}
	return fmt.Sprint(doc["file"])
}

func TestEachFormatOpensAsTheSOPSCommandOpensIt(t *testing.T) {
	identity, recipient, keys := ageKey(t)
	d := newDesk(t, "SOPS_AGE_KEY="+identity)
	const yaml = "# head\nuser: admin # beside\nport: 5432\nratio: 0.5\non: true\nnone: null\nempty: ''\nsince: 2024-01-02T03:04:05Z\nlist:\n  # within\n  - a\n  - {b: \"two\\nlines\"}\nnote_unencrypted: ü\n"
	for _, c := range [][]string{
		{"a.yaml", yaml}, {"a.yaml", yaml + "---\nsecond: x\n---\n"},
		{"a.yaml", yaml, "--encrypted-regex", "^(user|list)$"}, {"a.yaml", yaml, "--unencrypted-regex", "^port$", "--mac-only-encrypted"},
		{"a.yaml", yaml, "--encrypted-comment-regex", "head"}, {"a.yaml", yaml, "--encrypted-suffix", "io"},
		{"a.json", `{"z": "<&>", "a": [1, 2.5, true, null, {"b": ""}], "data": {}}`}, {"a.json", `{"data": {"a": "b"}}`},
		{"a.env", "A=1\nB=two\\nlines\nEMPTY=\nC=x=y\n"},
		{"a.ini", "top = 1\n; about\n[db]\nuser = admin\n; why\npassword = \"a b\"\n"},
		{"a.pem", "-----BEGIN X-----\r\n\x00\xff"},
	} {
		sealed := d.seal(c[0], c[1], append(c[2:], "--age", recipient)...)
		want := d.run(sealed, "sops", "--decrypt", "--filename-override", c[0], "/dev/stdin")
		if got := open(keys, sealed); got != want {
			t.Errorf("%q: got %q, want %q", c, got, want)
		}
		if got := open(keys, "\ufeff"+strings.ReplaceAll(sealed, "\n", "\r\n")); strings.ReplaceAll(got, "\r", "") != strings.ReplaceAll(want, "\r", "") {
			t.Errorf("%q, as Windows saves it: got %q, want %q", c, got, want)
		}
		contains(t, c[0]+" after a bad merge", open(keys, "<<<<<<< HEAD\n"+sealed), "changed after it was encrypted")
		if got := open(sops.Keys{StandIns: true}, sealed); strings.Contains(got, "ENC[") || strings.Contains(got, "SOPS") {
			t.Errorf("%q, with stand-ins: got %q", c, got)
		}
	}
}

func TestAHostileFileEndsNothingAndShowsNothing(t *testing.T) {
	_, recipient, keys := ageKey(t)
	d := newDesk(t)
	sealed := d.seal("a.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {a: hunter2}\n", "--age", recipient, "--encrypted-regex", "^stringData$", "--mac-only-encrypted")
	ciphertext := regexp.MustCompile(`ENC\[.*\]`).FindString(sealed)
	for name, c := range map[string]struct{ file, want string }{
		"a ciphertext as a name": {strings.Replace(sealed, "name: db", "name: "+ciphertext, 1), "changed after it was encrypted"},
		"another type":           {strings.Replace(sealed, "type:str", "type:int", 1), "changed after it was encrypted"},
		"a value as a comment":   {strings.Replace(sealed, "type:str", "type:comment", 1), "changed after it was encrypted"},
		"a context with a null":  {strings.Replace(sealed, "    age:", "    kms: [{arn: x, created_at: '2024-01-02T03:04:05Z', context: {a: null}}]\n    other:", 1), "SOPS: "},
		"an alias of itself":     {sealed + "---\na: &a [*a]\n", "changed after it was encrypted"},
		"keys without end":       {"a=" + ciphertext + "\nsops_mac=" + ciphertext + "\nsops_a" + strings.Repeat("__map_a", 4<<20) + "=x\n", "changed after it was encrypted"},
		"carried inside another": {"data:\n  file: |\n    " + strings.ReplaceAll(sealed, "\n", "\n    "), ciphertext},
	} {
		got := open(keys, c.file)
		if contains(t, name, got[:min(len(got), 1000)], c.want); strings.Contains(got, "hunter2") {
			t.Errorf("%s: the value is shown", name)
		}
	}
	contains(t, "the type of early versions", open(keys, strings.Replace(sealed, "type:str", "type:bytes", 1)), "a: hunter2")
}
