package git_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"k8s.io/client-go/util/keyutil"

	"github.com/fleetwave/fleetwave/internal/remote/git"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func draft(base git.Base, changes git.Changes) *git.Draft {
	return must(base.Draft(changes, "message", time.Unix(0, 0)))
}

func TestPushIsACompareAndSwap(t *testing.T) {
	repository := must(sandbox.NewRepository(t.TempDir(), ""))
	remote := must(git.NewRemote(repository.URL, git.Credentials{}))
	first := draft(git.Base{}, git.Changes{"a.yaml": git.File([]byte("1")), "a/b": git.File([]byte("2")), "gone/x": git.File([]byte("3"))})
	second := draft(first.Base, git.Changes{"a/b": git.File([]byte("4")), "gone": nil})
	third := draft(second.Base, git.Changes{"c": git.File([]byte("5"))})
	push := func(what, expected string, d *git.Draft, want error) {
		t.Helper()
		if err := remote.Push(t.Context(), "status", expected, d); !errors.Is(err, want) {
			t.Fatalf("%s: got %v, want %v", what, err, want)
		}
	}
	push("creating", "", first, nil)
	push("creating again, as after a lost reply", "", first, nil)
	push("creating over it", "", draft(git.Base{}, git.Changes{"other": git.File([]byte("x"))}), git.ErrMoved)
	push("going on", first.ID, second, nil)
	push("a rival from the same parent", first.ID, draft(first.Base, git.Changes{"rival": git.File([]byte("x"))}), git.ErrMoved)
	if got := must(repository.Git("--git-dir", repository.URL, "ls-tree", "-r", "--name-only", "status")); got != "a.yaml\na/b" {
		t.Errorf("files: %q", got)
	}
	must(repository.Git("--git-dir", repository.URL, "fsck", "--strict"))
	must(repository.Git("--git-dir", repository.URL, "update-ref", "refs/heads/status", first.ID))
	push("onto a rewound branch", second.ID, third, git.ErrMoved)
	push("deleting", first.ID, nil, nil)
	push("onto a deleted branch", second.ID, third, git.ErrMoved)
}

func TestADraftSkipsNoChangeAndRefusesUnsafePaths(t *testing.T) {
	first := draft(git.Base{}, git.Changes{"a/b": git.File([]byte("1"))})
	if draft(first.Base, git.Changes{"a/b": git.File([]byte("1")), "never/there": nil}) != nil {
		t.Error("a commit was made for no change")
	}
	for _, name := range []string{"../x", "/x", "a//b", ".git/config", "a/.GIT/x", "."} {
		if _, err := first.Draft(git.Changes{name: git.File([]byte("x"))}, "", time.Time{}); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestAMirrorFindsTagsAndCommitsOnAnyBranch(t *testing.T) {
	repository := must(sandbox.NewRepository(t.TempDir(), ""))
	first := must(repository.Push("first", ""))
	must(repository.Git("tag", "--annotate", "--message", "release", "v1"))
	must(repository.Git("commit", "--allow-empty", "--message", "fix"))
	must(repository.Git("push", "origin", "v1", "HEAD:refs/heads/fix"))
	fix := must(repository.Git("rev-parse", "HEAD"))
	mirror := git.NewMirror(must(git.NewRemote(repository.URL, git.Credentials{})), t.TempDir())
	for revision, want := range map[string]string{"v1": first, fix: fix, fix[:7]: fix} {
		if got := must(mirror.Find(t.Context(), revision, "main")).ID; got != want {
			t.Errorf("%s: got %s, want %s", revision, got, want)
		}
	}
	for _, revision := range []string{"v2", "fix", strings.Repeat("a", 40), "*"} {
		if _, err := mirror.Find(t.Context(), revision, "main"); !errors.Is(err, git.ErrNoRevision) {
			t.Errorf("%s: got %v", revision, err)
		}
	}
}

func TestASilentSSHServerDoesNotHoldTheCaller(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	dir := t.TempDir()
	credentials := git.Credentials{SSHKeyFile: filepath.Join(dir, "key"), KnownHostsFile: filepath.Join(dir, "hosts")}
	if err := errors.Join(os.WriteFile(credentials.SSHKeyFile, must(keyutil.MakeEllipticPrivateKeyPEM()), 0o600),
		os.WriteFile(credentials.KnownHostsFile, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		if connection, err := listener.Accept(); err == nil {
			t.Cleanup(func() { _ = connection.Close() })
		}
	}()
	_, err := must(git.NewRemote("ssh://git@"+listener.Addr().String()+"/x.git", credentials)).List(ctx)
	if err == nil || !strings.Contains(err.Error(), "did not answer") {
		t.Errorf("got %v", err)
	}
}

func TestAnAddressNeverShowsItsPassword(t *testing.T) {
	remote := must(git.NewRemote("https://user:hunter2@git.example.com:8443/team/fleet.git", git.Credentials{}))
	if got := remote.String() + " " + remote.WebURL() + " " + remote.Project(); got != "https://git.example.com:8443/team/fleet.git https://git.example.com:8443 team/fleet" {
		t.Errorf("got %s", got)
	}
	if _, err := git.NewRemote("https://user:hunter2@bad host/x", git.Credentials{}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestAFileMovesWithoutItsDataAndMayReplaceAFolder(t *testing.T) {
	repository := must(sandbox.NewRepository(t.TempDir(), ""))
	remote := must(git.NewRemote(repository.URL, git.Credentials{}))
	first := draft(git.Base{}, git.Changes{"a/b": git.File([]byte("moved"))})
	second := draft(first.Base, git.Changes{"a/b": nil, "a": first.File("a/b")})
	for o := range second.Objects {
		if o.Type == plumbing.BlobObject {
			t.Errorf("a blob is sent: %q", o.Content)
		}
	}
	if err := errors.Join(remote.Push(t.Context(), "status", "", first), remote.Push(t.Context(), "status", first.ID, second)); err != nil {
		t.Fatal(err)
	}
	if got := must(repository.Git("--git-dir", repository.URL, "show", "status:a")); got != "moved" {
		t.Errorf("the file holds %q", got)
	}
}

func TestFilesThatShareAnEndingArriveWhole(t *testing.T) {
	repository := must(sandbox.NewRepository(t.TempDir(), ""))
	changes, want := git.Changes{}, map[string]string{}
	// A delta inserts 127 bytes at a time, and copies 65,535.
	for _, size := range []int{0, 1, 65535, 65536, 200_000} {
		text := strings.Repeat("0123456", size)[:size]
		ending := git.NewEnding([]byte(text))
		for _, length := range []int{0, 1, 127, 128, 300} {
			name, beginning := fmt.Sprint(size, "-", length), strings.Repeat("b", length)
			changes[name], want[name] = ending.After([]byte(beginning)), beginning+text
		}
	}
	remote := must(git.NewRemote(repository.URL, git.Credentials{}))
	if err := remote.Push(t.Context(), "status", "", draft(git.Base{}, changes)); err != nil {
		t.Fatal(err)
	}
	must(repository.Git("--git-dir", repository.URL, "fsck", "--strict"))
	for name, text := range want {
		if got := must(repository.Git("--git-dir", repository.URL, "show", "status:"+name)); got != text {
			t.Errorf("%s has %d bytes, which are not the %d that it was given", name, len(got), len(text))
		}
	}
}
