package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"filippo.io/age"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
	"github.com/fleetwave/fleetwave/internal/testbed/simkube"
)

// simulate gives the world simulated clusters in place of the real ones. Every request passes through observe first.
func (w *world) simulate(n int, observe func(*http.Request)) (clusters []*simkube.Cluster) {
	handlers, names := map[string]http.Handler{}, []string{}
	for i := range n {
		c := simkube.New(fmt.Sprintf("edge-%03d", i))
		clusters, names = append(clusters, c), append(names, c.Name)
		handlers[c.Name] = http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			observe(r)
			c.ServeHTTP(out, r)
		})
	}
	fleet, err := sandbox.Simulate(w.t.Context(), w.t.TempDir(), handlers)
	must(w.t, err)
	w.t.Cleanup(fleet.Close)
	w.kubeconfig = fleet.Kubeconfig
	w.write("clusters.yaml", f.Clusters(names...))
	return clusters
}

func (w *world) holders(clusters []*simkube.Cluster, value string) (n int) {
	for _, c := range clusters {
		if at(c.Objects(w.ns)[object.Key{Kind: "ConfigMap", Namespace: w.ns, Name: "app"}], "/data/v") == value {
			n++
		}
	}
	return n
}

func TestFiveSilentClustersOfTwoHundredHoldUpNoOtherAndTheBudgetDecides(t *testing.T) {
	w := parallel(t)
	clusters := w.simulate(200, func(*http.Request) {})
	for i, c := range clusters {
		c.SetFaults(simkube.Faults{Hang: i%40 == 0, Throttle: 7})
	}
	fleet := func(maxFailures string) string {
		return f.Namespace("NS") + f.Automatic("NS", "stages: [{name: edge, maxFailures: "+maxFailures+"}]") + f.Strategy(f.Stage("edge", "maxConcurrency: 50%"))
	}
	w.push("fleet.yaml", fleet("4"), "app.yaml", app("v1"))
	w.start()
	w.eventually("the others have the release", func() bool { return w.holders(clusters, "v1") == 195 })
	w.awaitState("", record.Updating, "did not answer in time")
	w.awaitState(w.push("fleet.yaml", fleet("5")), record.Degraded, "")
	w.equal("the run", w.placement().Run(w.ns+"-0").Status.Phase, record.Succeeded)
	for _, c := range clusters {
		c.SetFaults(simkube.Faults{})
		c.ExpireWatches()
	}
	w.awaitState("", record.Current, "")
	w.equal("clusters with the release", w.holders(clusters, "v1"), 200)
}

func TestARestartReadsOnlyWhatIsManagedAndOnlyByList(t *testing.T) {
	w := parallel(t)
	var restarted atomic.Bool
	var requests atomic.Int32
	clusters := w.simulate(20, func(r *http.Request) {
		ours, discovery := strings.HasPrefix(r.URL.Query().Get("labelSelector"), object.InstallationLabel+"="), strings.HasSuffix(r.URL.Path, "/v1")
		if r.URL.Query().Get("watch") == "" && restarted.Load() {
			requests.Add(1)
		}
		if restarted.Load() && (r.Method != http.MethodGet || !ours && !discovery && !strings.HasSuffix(r.URL.Path, "/kube-system")) {
			t.Errorf("a restart sent %s %s", r.Method, r.URL)
		}
	})
	for _, c := range clusters {
		c.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/api/v1/namespaces/default/configmaps",
			strings.NewReader(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"unrelated"}}`)))
	}
	w.push("fleet.yaml", rolling, "app.yaml", app("v1")+web("web:1")+f.ConfigMaps("NS", 20))
	w.once(0)
	restarted.Store(true)
	w.once(0)
	w.equal("requests: for each cluster its identity, two API versions and three kinds", requests.Load(), 20*6)
}

func TestAChangeToAPlatformWritesOnlyWhatChangedOnEachCluster(t *testing.T) {
	w := parallel(t)
	var mu sync.Mutex
	written := map[string]int{}
	w.simulate(10, func(r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		// How often the ledger is written depends on how soon a hook ends.
		if r.Method != http.MethodGet && path.Base(r.URL.Path) != path.Base(ledger) {
			written[r.Method+" "+path.Base(r.URL.Path)]++
		}
	})
	writesFor := func(pairs ...string) string {
		w.push(pairs...)
		w.once(0)
		mu.Lock()
		defer mu.Unlock()
		defer clear(written)
		return fmt.Sprint(written)
	}
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	w.flags = []string{"--age-key-file", w.file("age", identity.String())}
	w.write("shop/secret.yaml", f.Secret("db", "swordfish"))
	w.shell(w.repository.Dir, "sops", "encrypt", "--age", identity.Recipient().String(), "--encrypted-regex", "^stringData$", "--in-place", "shop/secret.yaml")
	chart := func(retention string) string {
		return helmChart(`values: {retention: ` + retention + `, cluster: "${MEMBER-CLUSTER-NAME}"}`)
	}
	kustomization := func(tag string) string {
		return "namespace: shop\nresources: [web.yaml, secret.yaml]\nimages: [{name: web, newTag: " + tag + "}]\n"
	}
	writesFor("fleet.yaml", byName+f.Placement("shop", "strategy: {rollingUpdate: {maxUnavailable: 100%}}"), "app.yaml", chart("10d"), "chart/Chart.yaml", chartFile,
		"chart/templates/all.yaml", f.ConfigMap("retention", "{{ .Values.retention }}")+f.ConfigMap("name", "{{ .Values.cluster }}")+
			f.Secret("admin", "{{ randAlphaNum 20 }}")+hookJob("migrate", "pre-upgrade"),
		"shop/kustomization.yaml", kustomization("v1"), "shop/web.yaml", f.Namespace("shop")+f.Workload("Deployment", "web", "web", ""))

	w.equal("writes for a value", writesFor("app.yaml", chart("20d")), "map[PATCH migrate:10 PATCH retention:10]")
	w.equal("writes for an image", writesFor("shop/kustomization.yaml", kustomization("v2")), "map[PATCH web:10]")
	w.equal("writes for a restart", writesFor("notes.txt", "nothing"), "map[]")
}
