package status

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/ssh"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	"github.com/fleetwave/fleetwave/internal/remote/git"
	"github.com/fleetwave/fleetwave/internal/remote/signature"
	"github.com/fleetwave/fleetwave/internal/testbed/scenario"
)

// hostWith returns a repository whose status branch holds the files, and a way to open it as a writer.
func hostWith(t *testing.T, files map[string][]byte, signing Signing) (*git.Memory, func() *Branch) {
	t.Helper()
	host, changes := git.NewMemory(), git.Changes{}
	for name, data := range files {
		changes[name] = git.File(data)
	}
	var signer git.Signing
	if len(signing.Keys) > 0 {
		signer.Sign = signing.Keys.Sign
	}
	draft := must(git.Base{}.SignedDraft(changes, "earlier\n\n"+signing.trailer(), scenario.Start, signer))
	if err := host.Push(t.Context(), "status", "", draft); err != nil {
		t.Fatal(err)
	}
	return host, func() *Branch {
		branch := Open(host, "status")
		branch.Signing, branch.RefuseEdits = signing, true
		return branch
	}
}

func store(t *testing.T, branch *Branch, fleet *record.Fleet) {
	t.Helper()
	if err := branch.Store(t.Context(), fleet, nil, scenario.Start); err != nil {
		t.Fatal(err)
	}
}

func newSigning(t *testing.T) Signing {
	t.Helper()
	key := must(ssh.MarshalPrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), ""))
	file := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(file, pem.EncodeToMemory(key), 0o600); err != nil {
		t.Fatal(err)
	}
	return Signing{Keys: signature.Keys{file}, Installation: "installation"}
}

func TestReadGivesTheSameFromACloneOfEitherFormat(t *testing.T) {
	recorded := must(decode(formatOne()))
	for i, files := range []map[string][]byte{formatOne(), filesOf(recorded)} {
		clone, dir := fstest.MapFS{".git/HEAD": {}}, t.TempDir()
		for name, data := range files {
			clone[name] = &fstest.MapFile{Data: data}
		}
		if err := os.CopyFS(dir, clone); err != nil {
			t.Fatal(err)
		}
		if difference := cmp.Diff(View(recorded), must(Read(os.DirFS(dir)))); difference != "" {
			t.Errorf("format %d: %s", i+1, difference)
		}
	}
}

func TestFormatOneOpensWhole(t *testing.T) {
	want := formatOne()
	maps.DeleteFunc(want, func(name string, _ []byte) bool { return strings.HasSuffix(name, formatOneManifests) })
	fleet := must(decode(want))
	got := filesOf(fleet)
	maps.DeleteFunc(got, func(name string, _ []byte) bool { return objectFile.MatchString(name) })
	got[formatFile] = bytes.Replace(got[formatFile], []byte("version: 2"), []byte("version: 1"), 1)
	for id, p := range fleet.Placements {
		for _, snapshot := range p.Snapshots {
			got[snapshotFile(id, snapshot.Index, 0)] = snapshot.Content.Marshal()
		}
	}
	if diff := cmp.Diff(string(archiveOf(want, ".yaml")), string(archiveOf(got, ".yaml"))); diff != "" {
		t.Error(diff)
	}
}

var objectFile = regexp.MustCompile(`placements/[^/]+/(manifests|earlier)/`)

func TestTheFirstStoreMigratesInOneCommit(t *testing.T) {
	for name, signing := range map[string]Signing{"unsigned": {}, "signed": newSigning(t)} {
		t.Run(name, func(t *testing.T) {
			host, open := hostWith(t, formatOne(), signing)
			tip := func() *git.Commit { return must(host.Tip(t.Context(), "status")) }
			old, branch := tip().ID, open()
			fleet := must(branch.Load(t.Context()))
			if tip().ID != old || fleet.Format.Version != 1 {
				t.Fatalf("reading wrote to the branch, or gave format %d", fleet.Format.Version)
			}
			store(t, branch, fleet)
			store(t, branch, fleet)
			restarted := open()
			store(t, restarted, must(restarted.Load(t.Context())))
			if commit := tip(); commit.Parent != old || !strings.HasPrefix(commit.Message, "fleet: migrate the status branch to format 2\n") {
				t.Errorf("the tip is not the one commit of the migration:\n%s", commit.Message)
			}
			golden(t, "testdata/format-2.txtar", archiveOf(changedFiles(formatOne(), filesAt(tip())), ".yaml"))
		})
	}
}

func changedFiles(before, after map[string][]byte) map[string][]byte {
	for name, data := range before {
		if after[name] == nil {
			after[name] = []byte("(removed)\n")
		} else if bytes.Equal(after[name], data) {
			delete(after, name)
		}
	}
	return after
}

func TestAMigrationTakesOtherChangesAlong(t *testing.T) {
	host, open := hostWith(t, formatOne(), Signing{})
	branch := open()
	next := *must(branch.Load(t.Context()))
	next.Placements = maps.Clone(next.Placements)
	delete(next.Placements, "cart")
	shop := next.Placements["shop"].Clone()
	shop.Snapshots = append(shop.Snapshots, snapshotOf(3, configMap("app", "new")))
	shop.Status.Latest, next.Placements["shop"] = new(3), shop
	store(t, branch, &next)
	got := filesAt(must(host.Tip(t.Context(), "status")))
	if diff := cmp.Diff(string(archiveOf(filesOf(&next), ".yaml")), string(archiveOf(got, ".yaml"))); diff != "" {
		t.Error(diff)
	}
}

func TestAFormatOneBranchThatItsWriterCouldNotReadIsMigrated(t *testing.T) {
	// It is over the first release's limit on lines and commas, over today's on one object, and has a field named like a note.
	manifest := configMap("dashboard", strings.Repeat("a, b,\n", 600_000))
	manifest["x-fleetwave"] = "mine"
	fleet := fleetWith(snapshotOf(0, manifest))
	files := filesOf(fleet)
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return objectFile.MatchString(name) })
	files[formatFile] = bytes.Replace(files[formatFile], []byte("version: 2"), []byte("version: 1"), 1)
	want := fleet.Placements["shop"].Snapshots[0].Content.Objects[0]
	files[snapshotFile("shop", 0, 0)] = append([]byte("objects: 1\n---\n"), yamldoc.FromJSON(want.Public)...)

	_, open := hostWith(t, files, Signing{})
	branch := open()
	store(t, branch, must(branch.Load(t.Context())))
	migrated := must(open().Load(t.Context()))
	if got := migrated.Placements["shop"].Snapshots[0].Content.Objects[0]; migrated.Format.Version != 2 || got.Hash != want.Hash {
		t.Errorf("format %d holds %.100s", migrated.Format.Version, got.Public)
	}
}
