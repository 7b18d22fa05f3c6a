package release_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fleetwave/fleetwave/apply/internal/release"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

var (
	migration = f.Job("migrate, annotations: {helm.sh/hook: 'pre-install,pre-upgrade,pre-rollback'}", "job", "")
	revisions = secret("seen", `print .Values.v " " .Release.Revision " " .Release.IsUpgrade`) + migration
)

// outcome says what a release would do: its operation and number, and whether its hooks have yet to run.
func outcome(b release.Begun) string {
	return fmt.Sprint(b.Operation, " ", b.Number, " ", b.Progress.Step)
}

func TestARollbackHoldsWhatItsTargetWasRenderedWith(t *testing.T) {
	c, first := newCluster(t), chartOf(t, revisions, "values: {v: a}")
	equal(t, "first", outcome(c.begin(first, false))+", "+c.data("seen"), "install 1 before, a 1 false")
	equal(t, "second", outcome(c.release(revisions, "values: {v: b}"))+", "+c.data("seen"), "upgrade 2 before, b 2 true")
	equal(t, "rollback", outcome(c.begin(first, true))+", "+c.data("seen"), "rollback 3 before, a 1 false")
	equal(t, "a target that never was here", outcome(c.begin(chartOf(t, revisions, "values: {v: c}"), true))+", "+c.data("seen"), "rollback 4 before, c 4 true")
	equal(t, "a revert in git", outcome(c.begin(first, false))+", "+c.data("seen"), "upgrade 5 before, a 5 true")
}

func TestOnlyAChangeOnThatClusterRunsHooks(t *testing.T) {
	template := revisions + `{{ if and .Values.watch (.Capabilities.APIVersions.Has "example.com/v1") }}` + f.Doc("example.com/v1", "Monitor", "m", "") + "{{ end }}"
	with, without := newCluster(t), newCluster(t)
	for _, c := range []*cluster{with, without} {
		c.release(template, "values: {v: a}")
	}
	with.apis = []string{"example.com/v1"}
	equal(t, "without the API", outcome(without.release(template, "values: {v: a, watch: true}")), "install 1 finished")
	begun := with.release(template, "values: {v: a, watch: true}")
	equal(t, "with it", outcome(begun), "upgrade 2 before")
	equal(t, "its inventory", begun.Own[1].Key, "Monitor.example.com shop/m")

	onUpgrade := secret("v", `ternary .Values.v "" .Release.IsUpgrade`) + migration
	c := newCluster(t)
	c.release(onUpgrade, "values: {v: a}")
	equal(t, "a change that only an upgrade shows", outcome(c.release(onUpgrade, "values: {v: b}"))+", "+c.data("v"), "upgrade 2 before, b")
}

func TestCapabilitiesAreTheClustersUnlessTheManifestSetsThem(t *testing.T) {
	template := secret("v", `print .Capabilities.KubeVersion.Version " " .Capabilities.KubeVersion.Minor " " (.Capabilities.APIVersions.Has "x/v1")`)
	c := newCluster(t)
	c.release(template, "")
	equal(t, "from the cluster", c.data("v"), "v1.33.4-gke.1 33+ false")
	c.release(template, "kubeVersion: v1.30.0, apiVersions: [x/v1]")
	equal(t, "from the manifest", c.data("v"), "v1.30.0 30 true")
}

func TestAFailureOnAClusterQuotesNothingFromIt(t *testing.T) {
	c := newCluster(t)
	c.release(secret("password", "randAlphaNum 12"), "")
	_, err := c.try(chartOf(t, guarded+"\n{{ with $old }}{{ fail (b64dec .data.password) }}{{ end }}"+secret("a", `"b"`), ""), false)
	fails(t, err, "chart/templates/all.yaml:2: "+object.Masked)
}

func TestAChartWhoseCommitIsGoneIsHeldAsFarAsItsSnapshotTells(t *testing.T) {
	shared := chartOf(t, secret("password", "randAlphaNum 12")+f.ConfigMap("app", "1")+migration, "")
	begun := newCluster(t).begin(shared, false)
	lost := *shared
	lost.Recipe = nil
	local := release.Replay(t.Context(), &lost, begun.Rendering)
	equal(t, "objects, opaque ones and hooks", fmt.Sprint(local.Objects, local.Opaque, local.Hooks), "[ConfigMap shop/app Secret shop/db] map[Secret shop/db:true] [Job shop/migrate]")
	equal(t, "the Secret's hash", local.Objects[1].Hash, begun.Local.Objects[1].Hash)
}

func TestAReleaseIsRenderedAgainOnlyIfItDiffersFromTheSharedRendering(t *testing.T) {
	shared := chartOf(t, secret("v", `print (.Capabilities.APIVersions.Has "x/v1")`), "")
	shared.Scope.Whole = true
	alike, other := newCluster(t), newCluster(t)
	other.apis = []string{"x/v1"}
	asShared, own := alike.begin(shared, false), other.begin(shared, false)
	shared.Recipe.Render = func(context.Context, chart.Request) (*chart.Output, error) { return nil, errors.New("rendered") }
	replayed := func(r release.Rendering) error { return release.Replay(t.Context(), shared, r).Lost }
	equal(t, "a cluster like the shared rendering", replayed(asShared.Rendering), "<nil>")
	equal(t, "another", replayed(own.Rendering), "rendered")
	asShared.Output = own.Output
	equal(t, "one that recorded another output", replayed(asShared.Rendering), "rendered")
}

func TestTheLedgerHasWhatOnlyAnUnkeptArchiveCouldRender(t *testing.T) {
	hookFor := func(event, image string) string {
		return f.Job("migrate, annotations: {helm.sh/hook: "+event+"}", image, "")
	}
	shared := chartOf(t, secret("password", "randAlphaNum 12")+f.ConfigMap("app", "{{ .Capabilities.KubeVersion }}")+
		hookFor("pre-install", "'job:{{ .Capabilities.KubeVersion.Minor }}'")+hookFor("pre-delete", "job"), "")
	shared.Recipe.Unkept = true
	c := newCluster(t)
	begun := c.begin(shared, false)
	lost := *shared
	lost.Recipe = nil
	describe := func(local *release.Local) (all []string) {
		for _, o := range slices.Concat(local.Objects, local.Hooks) {
			all = append(all, fmt.Sprint(o.Role, string(o.Public), o.Reveal()))
		}
		return slices.Sorted(slices.Values(all))
	}
	ledger, _ := release.Decode(c.ledger)
	local := release.Replay(t.Context(), &lost, ledger.Latest("shop").Rendering)
	equal(t, "opaque objects, and lost hooks", fmt.Sprint(local.Opaque, local.HooksLost), "map[] false")
	equal(t, "objects and hooks", describe(local), describe(begun.Local))
}

func TestCopiesGiveWayToReleases(t *testing.T) {
	ledger, noise := &release.Ledger{}, rand.NewChaCha8([32]byte{})
	for range 3 {
		large := make([]byte, 400<<10)
		_, _ = noise.Read(large)
		ledger.Add(&release.Release{Rendering: release.Rendering{Own: []release.Own{{Copy: &release.Copy{Public: object.Encode(large)}}}}})
	}
	_, err := ledger.Encode()
	var copies []bool
	for _, r := range ledger.Releases {
		copies = append(copies, r.Own[0].Copy != nil)
	}
	equal(t, "the error, and which releases have copies", fmt.Sprint(err, copies), "<nil> [false true true]")
}

// installedByHelm leaves a cluster with the objects of its last release, and Helm's record of them in place of ours.
func (c *cluster) installedByHelm(version int, status string, more string) {
	manifest := more
	for key, doc := range c.objects {
		if key.Kind != "Job" {
			manifest += "\n---\n" + string(object.Encode(doc))
			object.Path{"metadata", "annotations", "meta.helm.sh/release-name"}.Set(doc, "db")
		}
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(object.Encode(map[string]any{"version": version, "info": map[string]any{"status": status}, "manifest": manifest}))
	_ = w.Close()
	var err error
	if c.helm, err = release.ReadHelm(base64.StdEncoding.AppendEncode(nil, packed.Bytes())); err != nil {
		c.t.Fatal(err)
	}
	c.ledger, c.ours, c.proven = nil, false, nil
}

func TestHelmsReleaseCountsAsInstalled(t *testing.T) {
	template := secret("password", "randAlphaNum 12", "v", ".Values.v") + migration
	for _, tc := range []struct{ status, values, more, want string }{
		{"deployed", "a", "", "upgrade 7 finished []"},
		{"deployed", "b", "", "upgrade 8 before []"},
		{"deployed", "a", f.ConfigMap("old", "1"), "upgrade 8 before [ConfigMap shop/old]"},
		{"failed", "a", "", "upgrade 8 before []"},
		{"uninstalled", "a", "", "install 1 before []"},
	} {
		c := newCluster(t)
		c.release(template, "values: {v: a}")
		password := c.data("password")
		c.installedByHelm(7, tc.status, tc.more)
		begun := c.release(template, "values: {v: "+tc.values+"}")
		equal(t, fmt.Sprint(tc), fmt.Sprint(outcome(begun), " ", begun.Unadopted), tc.want)
		equal(t, "password", c.data("password"), password)
	}

	c := newCluster(t)
	c.release(template, "values: {v: a}")
	c.installedByHelm(2, "pending-upgrade", "")
	_, err := c.try(chartOf(t, template, "values: {v: a}"), false)
	fails(t, err, "pending-upgrade")
	c.installedByHelm(2, "deployed", "")
	c.objects = nil
	equal(t, "a record of Helm's whose objects are gone", outcome(c.release(template, "values: {v: a}")), "install 1 before")
}

func TestAnInstallIsAdoptedAsItSawTheCluster(t *testing.T) {
	template := guarded + secret("password", `(dig "data" "password" "" $old | b64dec | default (randAlphaNum 12))`, "first", "print (empty $old)") + migration
	c := newCluster(t)
	c.release(template, "")
	password := c.data("password")
	c.installedByHelm(1, "deployed", "")
	equal(t, "adoption", outcome(c.release(template, ""))+", "+c.data("first")+", "+c.data("password"), "install 1 finished, true, "+password)
	equal(t, "an upgrade", outcome(c.release(template+f.ConfigMap("more", "1"), ""))+", "+c.data("first")+", "+c.data("password"), "upgrade 2 before, false, "+password)
}

func TestALostLedgerRunsHooksOnlyForNewContent(t *testing.T) {
	template := secret("seen", `print .Values.v " " .Release.IsUpgrade`) + migration
	c := newCluster(t)
	c.release(template, "values: {v: a}")
	c.loseLedger()
	equal(t, "as installed", outcome(c.release(template, "values: {v: a}"))+", "+c.data("seen"), "install 1 finished, a false")
	c.loseLedger()
	equal(t, "new content", outcome(c.release(template, "values: {v: b}"))+", "+c.data("seen"), "upgrade 2 before, b true")
	c.loseLedger()
	equal(t, "as upgraded", outcome(c.release(template, "values: {v: b}"))+", "+c.data("seen"), "upgrade 2 finished, b true")
}

func TestALedgerStaysBounded(t *testing.T) {
	ledger := &release.Ledger{}
	for i := range 25 {
		ledger.Add(&release.Release{Placement: fmt.Sprint(min(i, 1)), Number: i})
	}
	equal(t, "releases, and the oldest two", fmt.Sprint(len(ledger.Releases), ledger.Releases[0].Number, ledger.Releases[1].Number), "11 0 15")
}
