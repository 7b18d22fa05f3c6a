package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/remote/webhook"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// startListening is start with --listen. It returns the address, once the process is ready.
func (w *world) startListening(flags ...string) (address string) {
	w.t.Helper()
	w.start(append(flags, "--listen", "127.0.0.1:0")...)
	w.eventually("the process is ready", func() bool {
		found := regexp.MustCompile(`listening +address=(\S+)`).FindAllStringSubmatch(w.log(), -1)
		if len(found) <= w.listeners {
			return false
		}
		address = "http://" + found[w.listeners][1]
		return w.get(address+"/readyz") == "ok\n"
	})
	w.listeners++
	return address
}

func (w *world) get(address string) string {
	w.t.Helper()
	response, err := cmp.Or(w.client, http.DefaultClient).Get(address)
	must(w.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(w.t, err)
	return string(body)
}

// elect has replicas share a Lease, which a busy machine has time to renew.
func (w *world) elect() {
	w.flags = append(w.flags, "--lease", w.ns, "--lease-duration", "12s", "--home-context", production)
}

func TestTheStandbyFinishesAStageWhoseLeaderWasKilled(t *testing.T) {
	h := onGitea(t, staging, canary)
	h.elect()
	h.flags = append(h.flags, "--interval", "1h", "--webhook-secret-file", h.file("secret", "shared-secret\n"))
	h.push("fleet.yaml", f.Namespace("NS")+f.Automatic("NS", "")+f.Strategy("{name: all, labelSelector: {}}"), "app.yaml", app("v1")+web("web:1"))
	leaderAt, leader := h.startListening(), h.process
	standbyAt := h.startListening()
	h.awaitState("", record.Current, "")
	h.contains("the leader's metrics", h.get(leaderAt+"/metrics"), "fleetwave_leader 1")
	h.contains("the standby's metrics", h.get(standbyAt+"/metrics"), "fleetwave_leader 0")

	// Only the standby hears of the push, from Gitea itself.
	must(t, h.call(maintainer, "POST", "/hooks",
		fmt.Sprintf(`{"type":"gitea","active":true,"events":["push"],"config":{"url":%q,"content_type":"json","secret":"shared-secret"}}`, standbyAt+"/webhook"), nil))
	h.push("app.yaml", app("v2")+web("web:slow"))
	h.eventually("canary has a slow pod", func() bool { return len(h.pods(canary)) == 2 })
	leader.Stop(syscall.SIGKILL)
	h.equal("values", h.values(), "v1 v2 -")
	h.setFate(canary, "fine")
	h.awaitField(staging, "configmaps/app", "/data/v", "v2")
	h.eventually("the run is complete", func() bool {
		h.setFate(staging, "fine")
		return h.placement().Status.Phase == record.Current && h.placement().Binding(staging).ObservedResourceIndex == "1"
	})
	h.stop()
	h.equal("the holder after an orderly stop", h.field(production, "/apis/coordination.k8s.io/v1/namespaces/default/leases/NS", "/spec/holderIdentity"), absent)
}

func TestADeposedLeaderWritesNothingMore(t *testing.T) {
	w := parallel(t, staging)
	w.elect()
	w.push("fleet.yaml", rolling, "app.yaml", app("v1"))
	w.start()
	frozen := w.process
	w.awaitState("", record.Current, "")
	frozen.Signal(syscall.SIGSTOP)
	w.start()
	w.rollOut("app.yaml", app("v2"))
	// The old leader wakes to an object that is gone, and would put its own version back.
	w.kill()
	w.remove(staging, "configmaps/app")
	w.writes(staging)
	tip := w.git("ls-remote", "origin", statusBranch)
	w.equal("the exit status", frozen.Stop(syscall.SIGCONT), 1)
	w.contains("the log", w.log(), "the Lease was lost")
	w.equal("writes and the status branch", fmt.Sprint(w.writes(staging), w.git("ls-remote", "origin", statusBranch)), "[]"+tip)
}

func TestAPlacementMovesBetweenShardsAndKeepsItsObjects(t *testing.T) {
	w := parallel(t, staging)
	placed := func(name, shard, selector string) string {
		return f.Fleet("ResourcePlacement", "NS/"+name+", labels: {fleetwave.dev/shard: "+shard+"}",
			`resourceSelectors: [{group: "", version: v1, kind: ConfigMap, labelSelector: {matchLabels: {in: `+selector+`}}}]`)
	}
	objects := func(extraIn string) string {
		return f.ConfigMap("NS/app, labels: {in: one}", "v1") + f.ConfigMap("NS/other, labels: {in: two}", "x") + f.ConfigMap("NS/extra, labels: {in: "+extraIn+"}", "x")
	}
	rollOut := func(pairs ...string) {
		w.cli(0, "status --wait --timeout 2m --interval 300ms --commit "+w.push(pairs...))
	}
	owner := func(name string) string {
		_, shard, _ := strings.Cut(w.field(staging, "configmaps/"+name, "/metadata/labels/fleetwave.dev~1installation"), ".")
		return shard
	}
	w.kubectlApply(staging, f.Namespace("NS"))
	w.push("fleet.yaml", placed("one", "a", "one")+placed("two", "b", "two"), "app.yaml", objects("one"))
	w.once(0, "--shard", "a")
	w.equal("whether shard a placed b's object", w.exists(staging, "configmaps/other"), false)
	w.once(0, "--shard", "b")
	w.equal("the placements of both", len(regexp.MustCompile(`/(one|two) +Current`).FindAllString(w.cli(0, "status"), -1)), 2)
	w.contains("the output", w.once(1, "--status-branch", statusBranch+"-a"), `belongs to shard "a"`)
	uids := w.uid(staging, "configmaps/app") + w.uid(staging, "configmaps/extra")

	w.start("--shard", "a")
	w.start("--shard", "b")
	w.push("app.yaml", objects("two"))
	w.eventually("an object has moved", func() bool { return owner("extra") == "b" })
	rollOut("fleet.yaml", placed("one", "b", "one")+placed("two", "b", "two"))
	w.equal("the owner", owner("app"), "b")
	w.equal("UIDs", w.uid(staging, "configmaps/app")+w.uid(staging, "configmaps/extra"), uids)
	w.eventually("shard a has let go", func() bool { return !strings.Contains(w.cli(0, "status --shard a"), "/one") })
}

func TestChatAndMetricsTellOfARollout(t *testing.T) {
	w := parallel(t, all...)
	var mu sync.Mutex
	var heard []string
	chat := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var message webhook.Message
		if _ = json.NewDecoder(r.Body).Decode(&message); heard == nil {
			heard = []string{}
			out.WriteHeader(http.StatusBadGateway)
			return
		}
		heard = append(heard, message.Event)
	}))
	defer chat.Close()
	// One cluster's token runs out.
	w.kubectlApply(staging, f.Namespace("NS")+f.Doc("v1", "ServiceAccount", "NS/admin", "")+f.Doc("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "NS",
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}\nsubjects: [{kind: ServiceAccount, namespace: NS, name: admin}]"))
	must(t, sandbox.WriteKubeconfig(w.kubeconfig,
		map[string]*rest.Config{staging: w.through(staging, w.token(staging, w.ns+"/admin")), canary: w.admin(canary), production: w.admin(production)}))
	w.flags = []string{"--notify-url-file", w.file("chat", chat.URL+"/secret-path")}
	w.push("fleet.yaml", staged("timeout: 2m, onFailure: Rollback", f.ApprovalAfter), "app.yaml", app("v1"))
	w.once(3)
	address := w.startListening()
	w.approve()
	w.awaitState("", record.Current, "")
	w.awaitState(w.push("app.yaml", app("v2")+f.Job("NS/migrate", "migrate:broken", "")), record.Failed, "rolled back")
	w.proxies[production].cut()
	var metrics string
	w.eventually("a cluster is unreachable", func() bool {
		metrics = w.get(address + "/metrics")
		return strings.Contains(metrics, `fleetwave_cluster_unreachable{cluster="production"} 1`)
	})
	w.contains("the metrics", metrics, `fleetwave_placement_phase{phase="Failed",placement="NS"} 1`)
	w.equal("health", w.get(address+"/healthz"), "ok\n")
	const alerts = "../../../examples/deploy/alerts.yaml"
	dashboard, panels := w.shell(".", "cat", "../../../examples/deploy/dashboard.json"), "groups:\n- name: panels\n  rules:\n"
	for i, query := range gjson.Get(dashboard, "panels.#.targets.0.expr").Array() {
		panels += fmt.Sprintf("  - {record: panel%d, expr: %s}\n", i, query.Raw)
	}
	must(t, os.WriteFile(filepath.Join(w.dir, "panels.yaml"), []byte(panels), 0o600))
	w.contains("promtool's verdict", w.shell(".", "promtool", "check", "rules", alerts, filepath.Join(w.dir, "panels.yaml")), "SUCCESS: 13 rules found")
	for _, name := range slices.Compact(regexp.MustCompile(`fleetwave_\w+`).FindAllString(w.shell(".", "cat", alerts)+dashboard, -1)) {
		w.contains("the metrics", metrics, "\n"+name)
	}
	w.stop()
	mu.Lock()
	defer mu.Unlock()
	w.equal("what the chat heard", heard, "[ApprovalNeeded Done Failed RolledBack]")
}

func TestAProcessThatWakesDoesNotPutBackWhatAnotherHasWithdrawn(t *testing.T) {
	w := parallel(t, staging)
	w.start()
	w.rollOut("fleet.yaml", rolling, "app.yaml", app("v1")+web("web:1"))
	frozen := w.process
	frozen.Signal(syscall.SIGSTOP)
	w.push("fleet.yaml", "")
	w.once(0)
	w.writes(staging)
	frozen.Signal(syscall.SIGCONT)
	w.eventually("it has heard of the other", func() bool { return strings.Contains(w.log(), "someone else wrote the status branch") })
	w.equal("the exit status", frozen.Stop(syscall.SIGTERM), 0)
	w.equal("writes", w.writes(staging), "[]")
}
