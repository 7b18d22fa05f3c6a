package status

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/google/go-cmp/cmp"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/internal/remote/git"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
	"github.com/fleetwave/fleetwave/internal/testbed/scenario"
)

func manifestOf(kind, namespace, name, value string) map[string]any {
	return map[string]any{"apiVersion": "v1", "kind": kind, "metadata": map[string]any{"name": name, "namespace": namespace}, "data": value}
}

func configMap(name, value string) map[string]any {
	return manifestOf("ConfigMap", "shop", name, value)
}

// snapshotOf gives each manifest an audience of its own, by its position.
func snapshotOf(index int, manifests ...map[string]any) record.Snapshot {
	text := fmt.Sprintf("objects: %d\n", len(manifests))
	for i, manifest := range manifests {
		text += "---\n" + string(yamldoc.FromJSON(object.New(manifest).Public))
		if i > 0 {
			text += fmt.Sprintf("x-fleetwave:\n  clusterSelector: n=%d\n", i)
		}
	}
	content := must(contents.Unmarshal([]byte(text)))
	return record.Snapshot{Index: index, Content: content, ContentDigest: content.Digest()}
}

func fleetWith(snapshots ...record.Snapshot) *record.Fleet {
	fleet, p := record.New("installation", "epoch"), &record.Placement{ID: "shop", Snapshots: snapshots}
	p.Status.Latest, fleet.Placements[p.ID] = new(snapshots[len(snapshots)-1].Index), p
	return fleet
}

func TestObjectsHaveReadableNamesThatAreOnlyText(t *testing.T) {
	old := snapshotOf(0, configMap("app", "old"), configMap("same", ""))
	fleet := fleetWith(old, snapshotOf(1,
		configMap("app", "one"), configMap("app", "two"), configMap("app", "two"), configMap("same", ""), configMap("Same", ""),
		configMap(strings.Repeat("n", 253), ""), manifestOf("ClusterRole", "", "system:view", ""),
		manifestOf("Odd", ".git", "../../format", ""), manifestOf("Odd", "..", "a\n.", ""), manifestOf("Con", "aux", "x", ""),
	))
	var got []string
	for _, name := range slices.Sorted(maps.Keys(layOut(fleet.Placements["shop"]))) {
		got = append(got, strings.TrimPrefix(name, "placements/shop/"))
	}
	want := []string{
		"earlier/" + old.Content.Objects[0].Hash + ".yaml",
		"manifests/__/Odd.a__.yaml",
		"manifests/_aux/_Con.x.yaml",
		"manifests/_cluster/ClusterRole.system_view.yaml",
		"manifests/_git/Odd..._.._format.yaml",
		"manifests/shop/ConfigMap.Same.yaml",
		"manifests/shop/ConfigMap.app/all.yaml",
		"manifests/shop/ConfigMap.app/n=1.yaml",
		"manifests/shop/ConfigMap." + strings.Repeat("n", 81) + "-" + object.Digest([]byte("ConfigMap." + strings.Repeat("n", 253)))[:8] + ".yaml",
		"manifests/shop/ConfigMap.same+2.yaml",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// oddHistory is a series of records, in which objects come, go and return.
func oddHistory(odd f.Odd) (history []*record.Fleet) {
	pool := make([]map[string]any, 12)
	for i := range pool {
		pool[i] = odd.Manifest()
	}
	var snapshots []record.Snapshot
	for index := range 5 {
		manifests := make([]map[string]any, odd.IntN(len(pool)))
		for i := range manifests {
			manifests[i] = f.Pick(odd, pool...)
		}
		kept := snapshots[odd.IntN(len(snapshots)+1):]
		snapshots = append(slices.Clone(kept), snapshotOf(index, manifests...))
		fleet := fleetWith(snapshots...)
		status := &fleet.Placements["shop"].Status
		status.Latest = f.Pick(odd, status.Latest, status.Latest, new(snapshots[0].Index), nil)
		status.Message = odd.Text()
		status.Problems = []api.Problem{{Origin: object.Origin{File: odd.Text()}, Message: odd.Text()}}
		fleet.Ledger.Arrivals = map[string]int{odd.Text(): 1, odd.Text(): 2, "\xfe": 3, "\xff": 4}
		fleet.Clusters["c"] = &record.Cluster{Name: "c", Labels: map[string]string{odd.Text(): odd.Text()}, HoldReason: odd.Text()}
		history = append(history, fleet)
	}
	return history
}

// summary is the record as JSON would carry it, with each snapshot's objects.
func summary(fleet *record.Fleet) map[string]any {
	p := fleet.Placements["shop"]
	var contents []string
	for _, snapshot := range p.Snapshots {
		contents = append(contents, string(snapshot.Content.Marshal()))
	}
	return object.Decode(object.Encode(map[string]any{"fleet": fleet, "snapshots": p.Snapshots, "contents": contents}))
}

func TestWhateverIsPushedCanBeRead(t *testing.T) {
	for seed := range 60 {
		host := git.NewMemory()
		writer := Open(host, "status")
		for step, fleet := range oddHistory(f.NewOdd(seed)) {
			store(t, writer, fleet)
			reader := Open(host, "status")
			loaded, err := reader.Load(t.Context())
			if err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
			if diff := cmp.Diff(summary(fleet), summary(loaded)); diff != "" {
				t.Fatalf("seed %d, step %d: %s", seed, step, diff)
			}
			if fault := layoutFault(fleet.Placements["shop"], reader.stored.objects["shop"]); fault != "" {
				t.Fatalf("seed %d, step %d: %s", seed, step, fault)
			}
			if step%2 == 1 {
				writer = reader
			}
		}
	}
}

func layoutFault(p *record.Placement, files objectFiles) string {
	distinct, spellings := map[string]bool{}, map[string]string{}
	for _, snapshot := range p.Snapshots {
		for _, o := range snapshot.Content.Objects {
			distinct[o.Hash] = true
		}
	}
	if len(files) != len(distinct) {
		return fmt.Sprintf("%d files hold %d objects", len(files), len(distinct))
	}
	for name := range files {
		for ; name != "."; name = path.Dir(name) {
			folded := strings.ToLower(name)
			if other := spellings[folded]; other != "" && other != name || len(path.Base(name)) > 255 {
				return fmt.Sprintf("not every file system can hold %q", name)
			}
			spellings[folded] = name
		}
	}
	return ""
}

func TestGitAcceptsOddNames(t *testing.T) {
	repository := must(sandbox.NewRepository(t.TempDir(), ""))
	branch := Open(must(git.NewRemote(repository.URL, git.Credentials{})), "status")
	odd := f.NewOdd(0)
	var manifests []map[string]any
	for _, reserved := range []string{".git", ".GIT", ".git ", "git~1", ".g\u200cit", ".gitmodules", "..", "."} {
		manifests = append(manifests, manifestOf("Odd", reserved, reserved, ""))
	}
	for range 500 {
		manifests = append(manifests, manifestOf(odd.Text(), odd.Text(), odd.Text(), ""))
	}
	store(t, branch, fleetWith(snapshotOf(0, manifests...)))
	for _, args := range [][]string{{"--git-dir", repository.URL, "fsck", "--strict"}, {"fetch", "origin"}, {"checkout", "status"}} {
		if _, err := repository.Git(args...); err != nil {
			t.Error(err)
		}
	}
}

// blobSpy keeps the files of the last push.
type blobSpy struct {
	*git.Memory
	sent string
}

func (s *blobSpy) Push(ctx context.Context, branch, expected string, draft *git.Draft) error {
	s.sent = ""
	for o := range draft.Objects {
		if o.Type == plumbing.BlobObject {
			s.sent += string(o.Content)
		}
	}
	return s.Memory.Push(ctx, branch, expected, draft)
}

func TestAReleaseSendsOnlyTheObjectsThatAreNew(t *testing.T) {
	host := &blobSpy{Memory: git.NewMemory()}
	first := snapshotOf(0, configMap("app", "first"), configMap("bulk", "unchanged"))
	store(t, Open(host, "status"), fleetWith(first))
	restarted := Open(host, "status")
	must(restarted.Load(t.Context()))
	store(t, restarted, fleetWith(first, snapshotOf(1, configMap("app", "second"), configMap("bulk", "unchanged"))))
	for value, want := range map[string]bool{"first": false, "unchanged": false, "second": true} {
		if got := strings.Contains(host.sent, "data: "+value); got != want {
			t.Errorf("whether the object with %q is sent: got %v, want %v", value, got, want)
		}
	}
}

func TestTheFurtherPartsOfAnIndexComeAndGoWithIt(t *testing.T) {
	var manifests []map[string]any
	for i := range 150 {
		manifests = append(manifests, configMap(fmt.Sprint(strings.Repeat("n", 10_000), i), ""))
	}
	host := git.NewMemory()
	branch := Open(host, "status")
	hasPart := func() bool {
		return filesAt(must(host.Tip(t.Context(), "status")))["placements/shop/snapshots/0/2.yaml"] != nil
	}
	store(t, branch, fleetWith(snapshotOf(0, manifests...)))
	if _, err := branch.Load(t.Context()); err != nil || !hasPart() {
		t.Fatalf("whether there is a second part: %v; reading: %v", hasPart(), err)
	}
	if store(t, branch, fleetWith(snapshotOf(1))); hasPart() {
		t.Error("the part has outlived its snapshot")
	}
}

func TestARecordThatCannotBeStoredIsNotPushed(t *testing.T) {
	huge := fleetWith(snapshotOf(0))
	huge.Ledger.RetiredRuns = []string{strings.Repeat("x", maxFileSize)}
	longHistory := fleetWith(snapshotOf(0))
	history := record.Versions{History: []record.Entry{{Note: huge.Ledger.RetiredRuns[0]}}}
	longHistory.Placements["shop"].Status.Bindings = []*record.Binding{{Cluster: "prod", BindingStatus: &record.BindingStatus{Versions: history}}}
	misdigested := fleetWith(snapshotOf(0))
	misdigested.Placements["shop"].Snapshots[0].ContentDigest = "other"
	unreadable := fleetWith(snapshotOf(0, configMap("app", "")))
	unreadable.Placements["shop"].Snapshots[0].Content.Objects[0].Public = []byte(`{"z":1,"a":2}`)
	for want, fleet := range map[string]*record.Fleet{
		"fleet.yaml cannot be stored, so nothing was pushed: it is larger than 100 MiB":            huge,
		"shop.yaml cannot be stored, so nothing was pushed: it is larger than 100 MiB":             longHistory,
		"0.yaml cannot be stored, so nothing was pushed: its content does not match its digest":    misdigested,
		"app.yaml cannot be stored, so nothing was pushed: ConfigMap shop/app would read back as ": unreadable,
	} {
		branch := Open(git.NewMemory(), "status")
		if err := branch.Store(t.Context(), fleet, nil, scenario.Start); err == nil || !strings.Contains(err.Error(), want) || branch.Tip() != "" {
			t.Errorf("got %v and tip %q, want %q", err, branch.Tip(), want)
		}
	}
}

func TestHistoryIsReadFromAFileTooLargeForAUsers(t *testing.T) {
	fleet := fleetWith(snapshotOf(0))
	entry := record.Entry{Release: record.Release{Version: "v1"}, StartedTime: scenario.Start}
	fleet.Placements["shop"].Versions.History = []record.Entry{entry}
	stored := filesOf(fleet)
	stored["placements/shop/history.yaml"] = fmt.Appendf(stored["placements/shop/history.yaml"], "padding: %s\n", strings.Repeat("x", files.MaxSize))
	_, open := hostWith(t, stored, Signing{})
	if got, _, err := open().At(t.Context(), "shop", "", scenario.Start); err != nil || got.Version != "v1" {
		t.Errorf("got %q, %v", got.Version, err)
	}
}
