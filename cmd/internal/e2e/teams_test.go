package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// hostTeam puts a folder of examples/teams into a private repository of its own.
func (h *hosted) hostTeam(name string) *sandbox.Repository {
	project := strings.ReplaceAll(h.project, "/", "/"+name+"-")
	must(h.t, h.gitea.Call(h.t.Context(), maintainer, "POST", "/user/repos", fmt.Sprintf(`{"name":%q,"private":true,"default_branch":"main"}`, filepath.Base(project)), nil))
	repository, err := sandbox.NewRepository(filepath.Join(h.dir, name), strings.Replace(h.repository.URL, h.project, project, 1))
	must(h.t, err)
	must(h.t, os.CopyFS(repository.Dir, os.DirFS("../../../examples/teams/"+name)))
	_, err = repository.Push("Begin", "")
	must(h.t, err)
	h.flags = append(h.flags, "--source-mirror", "https://git.example.com/teams/"+name+"="+h.gitea.URL+"/"+project+".git")
	return repository
}

func TestATeamReleasesThroughThePlatformsGatesWhileAnothersRepositoryIsBroken(t *testing.T) {
	h := onGitea(t)
	// The example's namespaces are fixed, so with -count an earlier round has left these.
	own := h.ns
	for _, cluster := range []string{staging, production} {
		h.ns = "payments"
		h.remove(cluster, "deployments/api")
		h.ns = "search"
		h.remove(cluster, "configmaps/settings")
	}
	h.ns = own
	payments, search := h.hostTeam("payments"), h.hostTeam("search")
	h.write("clusters.yaml", "")
	must(t, os.CopyFS(h.repository.Dir, os.DirFS("../../../examples/teams/platform")))
	h.push()
	must(t, sandbox.WriteFiles(h.dir, "secret", "shared", "credentials", fmt.Sprintf("- {prefix: %q, username: %s, password: %s}", h.gitea.URL, maintainer, h.gitea.Tokens[maintainer])))
	// Only a webhook can bring a team's push in time.
	address := h.startListening("--source-credentials", filepath.Join(h.dir, "credentials"), "--interval", "1h", "--webhook-secret-file", filepath.Join(h.dir, "secret"))
	tell := func(name string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address+"/webhook", strings.NewReader(`{"ref":"refs/heads/main","repository":{"name":"`+name+`"}}`))
		must(t, err)
		request.Header.Set("X-Gitlab-Token", "shared")
		reply, err := http.DefaultClient.Do(request)
		must(t, err)
		must(t, reply.Body.Close())
	}
	await := func(id string, phase record.Phase) {
		h.eventually(fmt.Sprint(id, " is ", phase), func() bool {
			p := h.record().Placements[id]
			return p != nil && p.Status.Phase == phase
		})
	}
	h.awaitPull(2)
	h.merge(1, "merge")
	h.merge(2, "merge")
	tell("fleet")
	await("payments", record.Current)
	await("search", record.Current)
	h.ns = "search"
	h.equal("a value in a team's chart", h.field(production, "configmaps/settings", "/data/host"), "search.production.example.com")

	must(t, search.Replace("deploy/search.yaml", "spec:", "spec: ["))
	_, err := search.Push("Break it", "")
	must(t, err)
	tell("search")
	await("search", record.Invalid)
	h.contains("the error", h.placement().Status.Message, "@search/deploy/search.yaml:")

	must(t, payments.Replace("deploy/api.yaml", "1.0.0", "1.1.0"))
	commit, err := payments.Push("Release 1.1.0", "")
	must(t, err)
	tell("payments")
	h.contains("the pull request", h.awaitPull(3).Body, "`payments "+commit[:7]+" by Sandbox` from `https://git.example.com/teams/payments.git`, in place of")
	h.ns = "payments"
	state := func(cluster string) string {
		return h.field(cluster, "deployments/api", "/spec/replicas") + " of " + h.field(cluster, "deployments/api", "/spec/template/spec/containers/0/image")
	}
	h.equal("at the gate", state(staging)+", "+state(production), "1 of registry.example.com/payments/api:1.1.0, 3 of registry.example.com/payments/api:1.0.0")
	h.merge(3, "merge")
	tell("fleet")
	await("payments", record.Current)
	h.equal("after it", state(production), "3 of registry.example.com/payments/api:1.1.0")
	h.contains("history", h.cli(0, "history payments"), "with payments "+commit[:7]+" by Sandbox")
	h.ns = "search"
	h.equal("the broken team's object exists", h.exists(production, "configmaps/settings"), true)
}
