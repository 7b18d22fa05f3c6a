package artifact_test

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/remote/allow"
	"github.com/fleetwave/fleetwave/internal/remote/artifact"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

func app(repository, version string) api.Remote {
	return api.ChartAt(repository, "app", api.Ref{Semver: version})
}

func startRegistry(t *testing.T, password string) string {
	t.Helper()
	address, process, err := sandbox.StartRegistry(t.Context(), t.TempDir(), password)
	must(t, err)
	t.Cleanup(func() { process.Stop(os.Kill) })
	return address
}

func credentialsFor(t *testing.T, prefix string, allowed ...string) allow.Settings {
	dir := t.TempDir()
	must(t, sandbox.WriteFiles(dir, "c", fmt.Sprintf("- {prefix: %q, username: %s, password: hunter2}", prefix, sandbox.RegistryUser)))
	return allow.Settings{Allowed: allowed, CredentialsFile: filepath.Join(dir, "c")}
}

func TestARangeGivesTheChartThatHelmPulls(t *testing.T) {
	t.Parallel()
	charts, archives := chartRepository(t, "1.2.0", "1.10.0+build.7", "1.11.0-rc.1", "2.0.0")
	registry := "oci://" + startRegistry(t, "hunter2") + "/charts"
	signIn := []string{"--plain-http", "--username", sandbox.RegistryUser, "--password", "hunter2"}
	for _, archive := range archives {
		_, err := charts.Helm.Run(t.Context(), append([]string{"push", archive, registry}, signIn...)...)
		must(t, err)
	}
	f := follow(t, credentialsFor(t, registry, charts.URL, registry))
	for repository, pull := range map[string][]string{charts.URL: {"app", "--repo", charts.URL}, registry: append([]string{registry + "/app"}, signIn...)} {
		for _, version := range []string{"1.2.0", "1.x", "~1.2", ">=1.11.0-0 <2.0.0-0", "*", "1.10.0+build.7"} {
			dir := t.TempDir()
			_, err := charts.Helm.Run(t.Context(), append([]string{"pull", "--version", version, "--destination", dir}, pull...)...)
			must(t, err)
			pulled, _ := filepath.Glob(filepath.Join(dir, "*"))
			want, _ := os.ReadFile(pulled[0])
			got := f.get(app(repository, version))
			if got.Err != nil || got.Data != string(want) {
				t.Fatalf("%s at %s: %s, and helm pulls %s", version, repository, words(got), pulled)
			}
			byDigest := f.get(api.ChartAt(repository, "app", api.Ref{Digest: got.Digest}))
			contains(t, "by its digest", words(byDigest), words(got))
		}
		contains(t, "no match", words(f.get(app(repository, "3.x"))), "fault: no version matches 3.x; there are 2.0.0, 1.11.0-rc.1")
	}
	contains(t, "a misspelt name", words(f.get(api.ChartAt(charts.URL, "ap", api.Ref{Semver: "*"}))), `did you mean "app"`)
	contains(t, "no password", words(follow(t, allowing(registry)).get(app(registry, "*"))), "--source-credentials")
	mirrored := credentialsFor(t, registry)
	mirrored.Mirrors = []string{"oci://registry.example.com/public=" + registry, "https://charts.example.com/stable=" + charts.URL}
	for _, named := range []string{"oci://registry.example.com/public", "https://charts.example.com/stable"} {
		contains(t, "through a mirror", words(follow(t, mirrored).get(app(named, "*"))), "got app 2.0.0 by Charts Team")
	}
}

func TestAVersionKeepsItsFirstBytes(t *testing.T) {
	t.Parallel()
	charts, _ := chartRepository(t, "1.0.0")
	f, remote := follow(t, allowing(charts.URL)), app(charts.URL, "1.x")
	first := f.get(remote)
	f.get(app(charts.URL, "1.0.0"))
	contains(t, "downloads for two ways to ask", fmt.Sprint(charts.Downloads.Load()), "1")

	archive, err := charts.PublishFiles(t.Context(), "app", "1.0.0", "values.yaml", "other: bytes")
	must(t, err)
	data, _ := os.ReadFile(archive)
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(data))
	again := f.next(remote)
	contains(t, "published again", words(again), "got app 1.0.0 by Charts Team version 1.0.0 has been published again with other bytes")
	contains(t, "its digest", again.Digest, first.Digest)

	restarted := follow(t, allowing(charts.URL))
	restarted.Recall([]api.Pin{first.Pin})
	contains(t, "from an empty disk", words(restarted.get(app(charts.URL, "1.0.0"))), "outage: version 1.0.0 has been published again")
	contains(t, "with the new digest", restarted.get(api.ChartAt(charts.URL, "app", api.Ref{Semver: "1.0.0", Digest: digest})).Digest, digest)

	charts.Down.Store(true)
	contains(t, "while it is down", words(f.next(remote)), "index.yaml answers 503")
	charts.Down.Store(false)
	_, err = charts.PublishFiles(t.Context(), "app", "1.0.1")
	must(t, err)
	if got := words(f.next(remote)); got != "got app 1.0.1 by Charts Team" {
		t.Errorf("a patch: %s", got)
	}
}

func TestOnlyOfflineCommandsTakeFromTheCacheWhatIsNotAllowed(t *testing.T) {
	t.Parallel()
	charts, _ := chartRepository(t, "1.0.0")
	warm := follow(t, allowing(charts.URL))
	pin := warm.get(app(charts.URL, "1.x")).Pin
	charts.Close()
	from := func(rules *allow.Rules, offline bool) *follower {
		return followWith(t, &artifact.Fetcher{Rules: rules, Cache: warm.Cache, Offline: offline})
	}
	contains(t, "offline", words(from(&allow.Rules{}, true).get(pin.Remote)), "got app 1.0.0")
	contains(t, "offline, and allowed", words(from(warm.Rules, true).get(pin.Remote)), "got app 1.0.0")
	contains(t, "the reconciler, which must not go back to an old version", words(from(warm.Rules, false).get(pin.Remote)), "outage")
	_, err := from(&allow.Rules{}, false).Open(t.Context(), pin)
	contains(t, "the reconciler, for a pin", fmt.Sprint(err), "is not allowed")
	pin.URL = charts.URL + "/another/app"
	_, err = warm.Open(t.Context(), pin)
	contains(t, "the same digest at another address", fmt.Sprint(err), "refused")
}

func TestTheCacheStaysWithinItsSizeAndSurvivesDamage(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path, strings.Repeat("x", 10_000)) })
	f := follow(t, allowing(server.URL))
	f.Cache.MaxBytes = 35_000
	var last artifact.Outcome
	for i := range 10 {
		last = f.get(api.Remote{Type: api.RemoteFile, URL: fmt.Sprint(server.URL, "/", i)})
	}
	size := 0
	names, _ := filepath.Glob(filepath.Join(f.Cache.Dir, "*"))
	for _, name := range names {
		data, _ := os.ReadFile(name)
		size += len(data)
		must(t, os.WriteFile(name, data[:len(data)/2], 0o600))
	}
	again, err := f.Open(t.Context(), last.Pin)
	if size > 35_000 || size < 30_000 || err != nil || again.Data != last.Data {
		t.Errorf("the cache held %d bytes, and after damage gave %v", size, err)
	}
}

const chartFile = "{apiVersion: v2, name: app, version: 1.0.0}"

// indexOf lists one version, with no digest.
func indexOf(address string) string {
	return "{apiVersion: v1, entries: {app: [{version: 1.0.0, urls: ['" + address + "']}]}}"
}

func TestAHostileArchiveIsRefused(t *testing.T) {
	t.Parallel()
	good, many := file("app/Chart.yaml", chartFile), []entry{}
	for i := range 10_001 {
		many = append(many, file(fmt.Sprint("app/", i), ""))
	}
	for want, archive := range map[string][]byte{
		`"app/../../x" leads outside`:     pack(t, good, file("app/../../x", "")),
		`"/etc/x" leads outside`:          pack(t, good, file("/etc/x", "")),
		`"app\\..\\x" leads outside`:      pack(t, good, file(`app\..\x`, "")),
		"is a link":                       pack(t, good, entry{Header: tar.Header{Name: "app/x", Typeflag: tar.TypeSymlink, Linkname: "/etc/passwd"}}),
		"is neither a file nor a folder":  pack(t, good, entry{Header: tar.Header{Name: "app/x", Typeflag: tar.TypeLink, Linkname: "/etc/passwd"}}),
		"it unpacks to more than 100 MiB": pack(t, good, entry{Header: tar.Header{Name: "app/x", Size: 1 << 40}}),
		"it has more than 10000 files":    pack(t, many...),
		"its archive has no Chart.yaml":   pack(t, file("app/x", "")),
		"it is not a gzipped archive":     []byte("<html>Please sign in</html>"),
		"fault: it is larger than 32 MiB": make([]byte, 33<<20),
	} {
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/index.yaml" {
				fmt.Fprint(w, indexOf("app.tgz"))
			} else {
				_, _ = w.Write(archive)
			}
		})
		contains(t, "the outcome", words(follow(t, allowing(server.URL)).get(app(server.URL, "1.0.0"))), want)
	}
}

func TestAnIndexThatLiesOrIsNoIndexGivesNoChart(t *testing.T) {
	t.Parallel()
	for index, want := range map[string]string{
		"<html>Please sign in</html>": "outage: its index.yaml is not the index",
		"":                            "outage: its index.yaml is not the index",
		strings.Replace(indexOf("app.tgz"), "urls", "digest: 0a, urls", 1): "should have sha256:0a",
	} {
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/index.yaml" {
				fmt.Fprint(w, index)
			} else {
				_, _ = w.Write(pack(t, file("app/Chart.yaml", chartFile)))
			}
		})
		contains(t, index, words(follow(t, allowing(server.URL)).get(app(server.URL, "1.0.0"))), want)
	}
}

func TestARemoteThatHangsKeepsNoOtherWaiting(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			<-release
		}
	})
	f, slow := follow(t, allowing(server.URL)), api.Remote{Type: api.RemoteFile, URL: server.URL + "/slow"}
	var outcome artifact.Outcome
	f.Settle(t.Context(), 0, func(fetch artifact.Fetch) { outcome = fetch(slow) })
	contains(t, "the slow one", words(outcome), artifact.ErrPending.Error())
	contains(t, "another", words(f.get(api.Remote{Type: api.RemoteFile, URL: server.URL + "/quick"})), "got quick")
	close(release)
	contains(t, "the slow one, at last", words(f.get(slow)), "got slow")
}
