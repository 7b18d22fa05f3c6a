package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// Each folder of testdata/format-1 is what the first release (commit d31c74a) left on real API servers:
//
//	repository.export  every branch and tag, from `git fast-export`, which keeps commit ids
//	CLUSTER.yaml       the cluster's identity, and the live objects with their managedFields
//
// They were recorded by the test below, and are never edited:
//
//	go test ./cmd/internal/e2e -run TestRecordFormatOne -first-release PROGRAM
var firstRelease = flag.String("first-release", "", "the `program` with which to record the fixtures of format 1")

var fixtureClusters = []string{canary, production}

// liveCluster is a fixture's file for one cluster. Objects are by address, as world.address takes it.
type liveCluster struct {
	Identity string                    `json:"identity"`
	Objects  map[string]map[string]any `json:"objects"`
}

// fixtureWorld has the fixture's name as its namespace, and no file in its checkout.
func fixtureWorld(t *testing.T, name string) (w *world, dir string) {
	t.Helper()
	w = newWorld(t, "")
	w.ns = name
	for _, cluster := range fixtureClusters {
		w.remove(cluster, "namespaces/NS")
		w.awaitGone(cluster, "namespaces/NS")
	}
	return w, filepath.Join("testdata", "format-1", name)
}

func TestRecordFormatOne(t *testing.T) {
	if *firstRelease == "" {
		t.Skip("it runs only with -first-release")
	}
	w, dir := fixtureWorld(t, "at-rest")
	w.program = *firstRelease
	w.write("clusters.yaml", f.Clusters(fixtureClusters...), "fleet.yaml", rolling, "db.yaml", f.Secret("NS/db", "example"),
		"override.yaml", f.Override("ConfigMap", "NS/app", f.Rule("", f.Patch("add", "/data/cluster", `"${MEMBER-CLUSTER-NAME}"`))))
	w.release("v1.0.0", 0, "app.yaml", app("v1")+web("web:1"))
	w.release("v2.0.0", 0, "app.yaml", app("v2")+web("web:2"))
	w.saveFixture(dir, "configmaps/app", "secrets/db", "deployments/web")

	w, dir = fixtureWorld(t, "mid-run")
	w.program = *firstRelease
	must(t, os.CopyFS(filepath.Join(w.repository.Dir, "chart"), os.DirFS("testdata/format-1/chart")))
	w.write("clusters.yaml", f.Clusters(fixtureClusters...), "db.yaml", f.Secret("NS/db", "example"),
		"fleet.yaml", f.Namespace("NS")+f.Automatic("NS", "")+f.Strategy(f.Stage(canary, f.ApprovalAfter), f.Stage(production)))
	site := func(version string) string {
		return f.Own("HelmChart", "site", `chart: chart, namespace: NS, values: {version: "`+version+`", cluster: "${MEMBER-CLUSTER-NAME}"}`)
	}
	w.release("v1.0.0", 3, "site.yaml", site("1"))
	// Git's own message for the merge would name the temporary folder.
	w.git("fetch", "--quiet", "origin", record.ApprovalBranch(w.awaitRequest().Gate))
	w.git("merge", "--quiet", "--no-ff", "--message", "Approve v1.0.0", "FETCH_HEAD")
	w.git("push", "--quiet", "origin", "main")
	w.once(0)
	w.release("v2.0.0", 3, "site.yaml", site("2"))
	w.awaitRequest()
	w.saveFixture(dir, "configmaps/app", "secrets/db", "secrets/bootstrap", "secrets/session", "jobs/migrate", "deployments/web")
}

func (w *world) release(tag string, exitStatus int, pairs ...string) {
	w.t.Helper()
	w.write(pairs...)
	_, err := w.repository.Push("Release "+tag, tag)
	must(w.t, err)
	w.once(exitStatus)
}

func (w *world) saveFixture(dir string, addresses ...string) {
	w.t.Helper()
	must(w.t, os.MkdirAll(dir, 0o755))
	export, err := exec.Command("git", "--git-dir", w.repository.URL, "fast-export", "--all").Output()
	must(w.t, err)
	must(w.t, os.WriteFile(filepath.Join(dir, "repository.export"), export, 0o644))
	for _, cluster := range fixtureClusters {
		live := liveCluster{Identity: w.uid(cluster, "namespaces/kube-system"), Objects: map[string]map[string]any{}}
		for _, address := range append(addresses, "namespaces/NS") {
			if live.Objects[address] = w.request(cluster, http.MethodGet, address, "", "", ""); live.Objects[address] == nil {
				w.t.Fatalf("%s lacks %s", cluster, address)
			}
		}
		must(w.t, os.WriteFile(filepath.Join(dir, cluster+".yaml"), yamldoc.FromJSON(object.Encode(live)), 0o644))
	}
}

// restored returns a world that is as the first release left it. The installation's id comes from the status branch.
func restored(t *testing.T, name string) *world {
	t.Helper()
	t.Parallel()
	w, dir := fixtureWorld(t, name)
	export, err := os.Open(filepath.Join(dir, "repository.export"))
	must(t, err)
	defer export.Close()
	load := exec.Command("git", "--git-dir", w.repository.URL, "fast-import", "--quiet")
	load.Stdin = export
	must(t, load.Run())
	w.git("pull", "--quiet", "origin", "main")
	for _, cluster := range fixtureClusters {
		data, err := os.ReadFile(filepath.Join(dir, cluster+".yaml"))
		must(t, err)
		data, err = yamldoc.ReadOwn(data)
		must(t, err)
		var live liveCluster
		must(t, json.Unmarshal(data, &live))
		w.restoreCluster(cluster, live)
	}
	return w
}

func (w *world) restoreCluster(cluster string, live liveCluster) {
	w.t.Helper()
	w.restoreObject(cluster, "namespaces/NS", live.Objects["namespaces/NS"])
	delete(live.Objects, "namespaces/NS")
	for address, manifest := range live.Objects {
		w.restoreObject(cluster, address, manifest)
	}
	w.awaitField(cluster, "deployments/web", "/status/availableReplicas", "1")
	if live.Objects["jobs/migrate"] != nil {
		w.eventually("the hook is complete", func() bool { return w.field(cluster, "jobs/migrate", "/status/completionTime") != absent })
	}
	// A UID cannot be chosen, and the branch is to stay as it was written, so the proxy gives the recorded identity.
	w.proxies[cluster].setFault(func(reply http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.URL.Path != "/api/v1/namespaces/kube-system" {
			return false
		}
		reply.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(reply, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"kube-system","uid":%q}}`, live.Identity)
		return true
	})
}

// serversOwn are the fields that a server fills in anew. A Job's selector and labels hold its UID.
var serversOwn = []object.Path{
	{"status"}, {"metadata", "uid"}, {"metadata", "resourceVersion"}, {"metadata", "managedFields"},
	{"metadata", "labels", "controller-uid"}, {"metadata", "labels", "batch.kubernetes.io/controller-uid"},
	{"spec", "template", "metadata", "labels", "controller-uid"}, {"spec", "template", "metadata", "labels", "batch.kubernetes.io/controller-uid"},
}

func (w *world) restoreObject(cluster, address string, manifest map[string]any) {
	w.t.Helper()
	owners, _ := object.Path{"metadata", "managedFields"}.Get(manifest)
	for _, field := range serversOwn {
		field.Delete(manifest)
	}
	plural, _, _ := strings.Cut(address, "/")
	if plural == "jobs" {
		object.Path{"spec", "selector"}.Delete(manifest)
	}
	w.request(cluster, http.MethodPost, plural, "", "application/json", verbatim(manifest))
	// Whoever creates an object owns all its fields, until they are handed back.
	w.edit(cluster, "restore", address, verbatim(map[string]any{"metadata": map[string]any{"managedFields": owners}}))
}

// verbatim returns JSON in which world.expand finds nothing to replace.
func verbatim(v any) string { return strings.ReplaceAll(string(object.Encode(v)), "NS", `N\u0053`) }
