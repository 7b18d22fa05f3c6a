package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// admin is an administrator's way to a cluster, through its proxy.
func (w *world) admin(cluster string) *rest.Config {
	return w.through(cluster, planes.Clusters[cluster].BearerToken)
}

// demand makes a proxy refuse all but the present token, which it replaces with the real one.
func (p *proxy) demand(present *atomic.Value, swap func(*http.Request) (offered string)) {
	p.setFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		refused := swap(r) != present.Load()
		if refused {
			http.Error(w, "expired", http.StatusUnauthorized)
		}
		return refused
	})
}

func TestTokensThatExpireDuringAWaitAreReadAgain(t *testing.T) {
	h := onGitea(t, all...)
	var present atomic.Value
	rotate := func(token string) {
		for _, cluster := range all {
			// Every file calls its context and its user the same, as kubeadm's do.
			file := h.file("clusters/.new", "")
			must(t, sandbox.WriteKubeconfig(file, map[string]*rest.Config{"admin@kubernetes": h.through(cluster, token)}))
			must(t, os.Rename(file, filepath.Join(h.dir, "clusters", cluster+".yaml")))
		}
		h.file("token", token)
		present.Store(token)
	}
	rotate("first")
	for cluster, p := range h.proxies {
		p.demand(&present, func(r *http.Request) string {
			defer r.Header.Set("Authorization", "Bearer "+planes.Clusters[cluster].BearerToken)
			return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		})
	}
	h.forge.demand(&present, func(r *http.Request) string {
		defer r.Header.Set("Authorization", "token "+h.gitea.Tokens[bot])
		if _, password, ok := r.BasicAuth(); ok {
			return password
		}
		return strings.TrimPrefix(r.Header.Get("Authorization"), "token ")
	})
	h.kubeconfig = filepath.Join(h.dir, "clusters")
	h.push("fleet.yaml", staged("", f.ApprovalAfter), "app.yaml", app("v1"))
	h.start()
	h.awaitPull(1)
	rotate("second")
	h.merge(1, "merge")
	h.awaitState("", record.Current, "")
	rotate("third")
	h.remove(staging, "configmaps/app")
	h.eventually("drift is repaired", func() bool { return h.values() == "v1 v1 v1" })
	h.contains("the report", h.cli(0, "doctor --kubeconfig "+h.kubeconfig+" "+strings.Join(h.flags[:6], " ")), "commit statuses set")
	h.stop()
	if strings.Contains(h.log(), "unreachable") {
		t.Error("a rotation was taken for an outage")
	}
}

func TestASignInRedirectOrANotFoundIsNoEmptyRepository(t *testing.T) {
	h := onGitea(t, staging)
	h.push("fleet.yaml", rolling, "app.yaml", app("v1"))
	h.once(0)
	h.writes(staging)
	for _, answer := range []http.HandlerFunc{
		http.NotFound,
		func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/login" {
				http.Redirect(w, r, "/login", http.StatusFound)
			}
		},
		func(http.ResponseWriter, *http.Request) {},
	} {
		h.forge.setFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool { answer(w, r); return true })
		h.contains("the output", h.once(1), "reading "+h.forge.URL)
		h.contains("the report", h.cli(1, "doctor --kubeconfig "+h.kubeconfig+" "+strings.Join(h.flags[:6], " ")), "Failed  git read")
	}
	h.equal("writes", h.writes(staging), "[]")
}

func TestGitAndTheForgeGoThroughAProxyAndTrustAPrivateCA(t *testing.T) {
	h := onGitea(t, staging)
	secure := newProxy(t, h.gitea.URL, nil, true)
	var tunnels atomic.Int32
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// It leads only to the forge, so a cluster that was sent through it would fail.
		server, err := net.Dial("tcp", secure.Listener.Addr().String())
		if err != nil {
			return
		}
		defer server.Close()
		if client, _, err := http.NewResponseController(w).Hijack(); err == nil && r.Method == http.MethodConnect {
			defer client.Close()
			tunnels.Add(1)
			fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(client, server) }()
			_, _ = io.Copy(server, client)
		}
	}))
	defer gateway.Close()
	h.flags = append(h.flags, "--repo", secure.URL+"/"+h.project+".git", "--proxy", gateway.URL)
	h.push("fleet.yaml", f.Namespace("NS")+f.Automatic("NS", "")+f.Strategy(f.Stage(staging, f.ApprovalAfter)), "app.yaml", app("v1"))
	h.contains("the output", h.once(1), "certificate signed by unknown authority")
	// A single run tries once, so Gitea must be ready to list them.
	h.equal("pull requests before the CA is trusted", len(h.pulls()), 0)
	tunnels.Store(0)
	h.once(3, "--ca-file", h.file("ca.pem", string(certificateOf(secure.Server))))
	h.equal("values, pull requests, and whether the proxy was used", fmt.Sprint(h.values(), " ", len(h.pulls()), tunnels.Load() > 0), "v1 - - 1 true")
}

func TestASwappedCredentialIsRefusedAndARebuiltClusterIsAccepted(t *testing.T) {
	w := parallel(t, staging)
	w.push("fleet.yaml", rolling, "app.yaml", app("v1")+f.Job("NS/seed", "seed:1", ""))
	w.once(0)
	w.equal("the identity on record", w.record().Clusters[staging].Identity, w.uid(staging, "namespaces/kube-system"))
	must(t, sandbox.WriteKubeconfig(w.kubeconfig, map[string]*rest.Config{staging: w.admin(production)}))
	w.start()
	w.awaitState("", record.Degraded, "the credentials lead to another cluster")
	w.contains("the report", w.cli(1, "doctor --kubeconfig "+w.kubeconfig+" --repo "+w.repository.URL), "it is another cluster")
	w.equal("writes to the wrong cluster", w.writes(production), "[]")

	identity := w.uid(production, "namespaces/kube-system")
	w.rollOut("clusters.yaml", f.Doc("cluster.kubernetes-fleet.io/v1beta1", "MemberCluster", "staging, annotations: {fleetwave.dev/identity: "+identity+"}", ""))
	w.equal("values, and whether the Job ran again", fmt.Sprint(w.values(), " ", w.exists(production, "jobs/seed")), "v1 - v1 true")

	// A newcomer's credentials lead to a cluster that has the placement already.
	must(t, sandbox.WriteKubeconfig(w.kubeconfig, map[string]*rest.Config{staging: w.admin(production), canary: w.admin(production)}))
	w.push("clusters.yaml", f.Clusters(staging, canary))
	w.eventually("the twin is refused", func() bool { return strings.Contains(w.cli(0, "status NS"), "its credentials lead to cluster staging") })
	w.equal("the identity, which outlives its annotation", w.record().Clusters[staging].Identity, identity)
}

func TestAPlacementIsConfinedToItsServiceAccount(t *testing.T) {
	w := parallel(t, staging)
	const rbac = "rbac.authorization.k8s.io/v1"
	w.kubectlApply(staging, f.Namespace("NS")+f.Doc("v1", "ServiceAccount", "NS/deployer", "")+f.Secret("NS/theirs", "not-for-the-placement")+
		f.Doc(rbac, "Role", "NS/deployer", `rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, create, patch, delete]}]`)+
		f.Doc(rbac, "RoleBinding", "NS/deployer", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}\nsubjects: [{kind: ServiceAccount, name: deployer}]"))
	w.push("fleet.yaml", f.Placement("NS", "")+f.Policy("NS", "serviceAccount: {namespace: NS, name: deployer}"), "app.yaml", app("v1")+f.ConfigMap("NS/old", "x"))
	w.once(0)
	w.push("app.yaml", app("v2"))
	w.once(0)
	w.equal("whether the old object is left", w.exists(staging, "configmaps/old"), false)
	// Each is pushed alone, since --once ends at the first refusal that counts.
	const refusal = `User "system:serviceaccount:NS:deployer" cannot get resource `
	w.push("app.yaml", app("v3")+web("web:1"))
	w.contains("the output", w.once(1), refusal+`"deployments"`)
	w.equal("values, and whether the Deployment exists", fmt.Sprint(w.values(), " ", w.exists(staging, "deployments/web")), "v3 - - false")
	w.push("app.yaml", app("v4")+f.Secret("NS/theirs", "overwritten"))
	w.contains("the output", w.once(1), refusal+`"secrets"`)
	w.equal("the Secret", w.field(staging, "secrets/theirs", "/data/password"), "bm90LWZvci10aGUtcGxhY2VtZW50")
}
