package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

var all = []string{staging, canary, production}

func app(version string) string { return f.ConfigMap("NS/app", version) }
func web(image string) string   { return f.Workload("Deployment", "NS/web", image, "") }

// rolling is the placement, with no gate between clusters.
var rolling = f.Namespace("NS") + f.Placement("NS", "strategy: {rollingUpdate: {maxUnavailable: 100%}}")

func staged(policy, canaryFields string) string {
	return f.Namespace("NS") + f.Automatic("NS", policy) + f.Strategy(f.Stage(staging), f.Stage(canary, canaryFields), f.Stage(production))
}

func TestAPushRollsOutInStagesAndLandsOnTheStatusBranch(t *testing.T) {
	w := parallel(t, all...)
	commit := w.push("fleet.yaml", staged("", "afterStageTasks: [{type: Approval}, {type: TimedWait, waitTime: 1s}]"), "app.yaml", app("v1")+web("web:1"),
		"override.yaml", f.Override("ConfigMap", "NS/app", f.Rule("", f.Patch("replace", "/data/v", `"for-${MEMBER-CLUSTER-NAME}"`))))
	w.start()
	w.awaitState(commit, record.Waiting, "waiting for approval")
	w.equal("values", w.values(), "for-staging for-canary -")
	w.approve()
	w.cli(0, "status --wait --timeout 2m --interval 300ms --commit "+commit)
	w.equal("values", w.values(), "for-staging for-canary for-production")
	w.eventually("the approval branch is gone", func() bool { return w.git("ls-remote", "origin", "fleetwave/approve/*") == "" })
	w.stop()

	w.contains("history", w.cli(0, "history NS --cluster production"), "NS-0-after-canary approved by Sandbox")
	w.contains("the status branch", w.statusHistory(), "NS: canary passed "+commit[:7])
	for file, want := range map[string]string{
		"runs/NS-0.yaml": "reason: UpdateRunSucceeded", "placements/NS/history.yaml": "state: Completed",
		"placements/NS/status.yaml": "type: ClusterResourcePlacementAvailable", "placements/NS/manifests/NS/Deployment.web.yaml": "image: web:1",
	} {
		w.contains(file, w.git("show", "origin/"+statusBranch+":"+w.expand(file)), want)
	}
	if _, err := w.repository.Git("merge-base", "origin/main", "origin/"+statusBranch); err == nil {
		t.Error("the status branch shares history with the source")
	}
}

func TestKilledMidStageItResumesFromAnEmptyDisk(t *testing.T) {
	w := parallel(t, all...)
	w.push("fleet.yaml", f.Automatic("NS", "")+f.Strategy("{name: all, labelSelector: {}}"), "app.yaml", app("v1")+web("web:1"))
	w.once(0)
	// Clusters go by name, so canary finishes, production is in flight and staging has not started.
	slowInProduction := f.Fleet("ResourceOverride", "NS/web", "resourceSelectors: [{group: apps, version: v1, kind: Deployment, name: web}], "+
		"policy: {overrideRules: ["+f.Rule("env: production", f.Patch("replace", image, "web:slow"))+"]}")
	w.push("app.yaml", app("v2")+web("web:2")+slowInProduction)
	w.start("--status-interval", "1h")
	w.awaitField(production, "deployments/web", "/status/updatedReplicas", "1")
	w.eventually("production has a slow pod", func() bool { return len(w.pods(production)) == 2 })
	w.kill()
	w.equal("the record, which lags", w.placement().Binding(production).ObservedResourceIndex, "0")
	w.equal("values", w.values(), "v1 v2 v2")

	w.writes(canary)
	w.writes(production)
	w.start()
	w.eventually("the record has caught up", func() bool { return w.placement().Binding(production).ObservedResourceIndex == "1" })
	w.equal("values", w.values(), "v1 v2 v2")
	w.setFate(production, sandbox.Fine)
	w.awaitState("", record.Current, "")
	w.equal("values", w.values(), "v2 v2 v2")
	w.equal("writes to the clusters that were ahead", slices.Concat(w.writes(canary), w.writes(production)), "[]")
}

func TestABrokenCommitStartsNothingAndDeletesNothing(t *testing.T) {
	w := parallel(t, staging)
	w.push("fleet.yaml", rolling, "app.yaml", app("v1"), "extra.yaml", f.ConfigMap("NS/extra", "x"))
	w.once(0)
	w.push("app.yaml", app("v2"), "extra.yaml", "", "oops.yaml", "kind: ConfigMap\napiVersion: v1\nkind: Secret\n", "run.yaml", f.Run("r", "NS", "stat: Run"))
	w.edit(staging, "someone", "configmaps/app", `{"data":{"v":"drifted"}}`)
	out := w.once(1)
	w.contains("the output", out, `oops.yaml:3: key "kind" is already set on line 1`)
	w.contains("the output", out, `run.yaml:5: ClusterStagedUpdateRun r: spec.stat: unknown field; did you mean "state"?`)
	w.equal("phase", w.placement().Status.Phase, record.Invalid)
	w.equal("the last good content, enforced", w.values(), "v1 - -")
	w.equal("the extra object stays", w.exists(staging, "configmaps/extra"), true)

	w.push("oops.yaml", "", "run.yaml", "")
	w.once(0)
	w.equal("values", w.values(), "v2 - -")
	w.equal("the extra object stays", w.exists(staging, "configmaps/extra"), false)
}

func TestAFolderThatDisappearsIsAnErrorAndARemovedPlacementIsWithdrawn(t *testing.T) {
	w := parallel(t)
	w.flags = []string{"--path", "live"}
	w.push("live/clusters.yaml", f.Clusters(staging), "live/app.yaml", rolling+app("v1"))
	w.once(0)
	w.git("mv", "live", "lve")
	w.push()
	w.contains("the output", w.once(1), "live: there is no such folder")
	w.equal("values", w.values(), "v1 - -")
	w.push("live/clusters.yaml", f.Clusters(staging))
	w.once(0)
	w.equal("values", w.values(), "- - -")
	w.equal("placements on record", len(w.record().Placements), 0)
	w.equal("the namespace stays", w.field(staging, "namespaces/NS", "/status/phase"), "Active")
}

func TestAnUnreachableClusterSlowsNoOtherAndCatchesUp(t *testing.T) {
	w := parallel(t, all...)
	w.push("fleet.yaml", rolling, "app.yaml", app("v1")+f.ConfigMap("NS/extra", "x"))
	w.start()
	w.awaitState("", record.Current, "")
	w.proxies[canary].cut()
	w.proxies[production].hang()
	w.awaitState("", record.Degraded, canary)
	w.push("app.yaml", app("v2"))
	w.awaitGone(staging, "configmaps/extra")
	w.equal("values", w.values(), "v2 v1 v1")
	w.contains("status", w.cli(0, "status NS"), "unreachable since")
	for _, cluster := range all {
		w.proxies[cluster].mend()
	}
	w.proxies[production].CloseClientConnections()
	for _, cluster := range all {
		w.awaitGone(cluster, "configmaps/extra")
	}
	w.awaitState("", record.Current, "")
	w.equal("values", w.values(), "v2 v2 v2")
}

func TestAClusterWithoutUsableCredentialsIsUnknownAndNotDropped(t *testing.T) {
	w := parallel(t, all...)
	w.push("fleet.yaml", rolling, "app.yaml", app("v1"))
	w.once(0)
	good, err := os.ReadFile(w.kubeconfig)
	must(t, err)
	config, err := clientcmd.Load(good)
	must(t, err)
	marker := filepath.Join(w.dir, "ran")
	delete(config.Contexts, canary)
	config.AuthInfos[production] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "touch", Args: []string{marker}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}}
	must(t, clientcmd.WriteToFile(*config, w.kubeconfig))
	w.push("app.yaml", app("v2"))
	w.start()
	w.eventually("both are on record", func() bool {
		status := w.cli(0, "status NS")
		return strings.Contains(status, `no context "canary"`) && strings.Contains(status, "--allow-exec-plugin")
	})
	w.awaitField(staging, "configmaps/app", "/data/v", "v2")
	_, err = os.Stat(marker)
	w.equal("values, and whether the plugin ran", fmt.Sprint(w.values(), " ", err == nil), "v2 v1 v1 false")
	must(t, os.WriteFile(w.kubeconfig, good, 0o600))
	w.eventually("both catch up", func() bool { return w.values() == "v2 v2 v2" })
}

func TestOnlyWhatDiffersIsSentAndAtRestNothing(t *testing.T) {
	w := parallel(t, staging)
	// Much of this is spelt otherwise by the server.
	content := f.ConfigMaps("NS", 10) + f.Secret("NS/db", "swordfish") + f.Doc("v1", "Service", "NS/dns",
		"spec: {selector: {app: web}, ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}], externalIPs: []}") +
		strings.Replace(web("web:1"), "name: main", `name: main, env: [{name: A, value: ""}], resources: {limits: {cpu: 0.5, memory: 1024Mi}}`, 1) +
		f.Workload("StatefulSet", "NS/db", "db:1", "volumeClaimTemplates: [{metadata: {name: data}, "+
			"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]")
	w.push("fleet.yaml", rolling, "content.yaml", content, "app.yaml", app("v1"))
	w.once(0)
	w.equal("writes for 16 objects", len(w.writes(staging)), 16)

	w.record()
	tip := w.branch.Tip()
	w.once(0)
	for _, request := range w.proxies[staging].take() {
		if strings.Contains(request, "/namespaces/"+w.ns) || !strings.HasPrefix(request, "GET") && !strings.HasPrefix(request, "WATCH") {
			t.Errorf("a restart should only list and watch, and sent %s", request)
		}
	}
	w.start()
	w.rollOut("README.md", "No manifest changes.")
	w.equal("status commits, at rest and for that one commit", w.git("--git-dir", w.repository.URL, "rev-list", "--count", tip+".."+statusBranch), 1)
	w.rollOut("app.yaml", app("v2"))
	w.equal("writes", w.writes(staging), "[PATCH /api/v1/namespaces/NS/configmaps/app]")
	w.rollOut("app.yaml", app("v3"))
	w.stop()
	w.equal("requests of any kind", w.proxies[staging].take(), "[PATCH /api/v1/namespaces/NS/configmaps/app]")
}

func TestOnceRollsBackABadImageAndLeavesProductionUntouched(t *testing.T) {
	w := parallel(t, all...)
	w.push("fleet.yaml", staged("timeout: 2m, onFailure: Rollback", ""), "app.yaml", app("v1")+web("web:1"))
	w.once(0)
	w.writes(production)
	w.push("app.yaml", app("v2")+web("web:1")+f.Job("NS/migrate", "migrate:broken", ""))
	w.contains("the output", w.once(1), "failed and was rolled back")
	w.equal("values", w.values(), "v1 v1 v1")
	w.equal("the bad release's Job", w.exists(staging, "jobs/migrate"), false)
	w.push("fleet.yaml", staged("timeout: 2s, onFailure: Rollback", ""), "app.yaml", app("v3")+web("web:broken"))
	w.contains("the output", w.once(1), "not healthy after 2s")
	w.equal("image", w.field(staging, "deployments/web", image), "web:1")
	w.equal("writes to production", w.writes(production), "[]")
}

func TestOnceDoesNotSleepThroughGates(t *testing.T) {
	w := parallel(t, all...)
	w.push("fleet.yaml", staged("", f.ApprovalAfter), "app.yaml", app("v1"))
	w.contains("the output", w.once(3), "waiting for approval NS-0-after-canary")
	w.cli(0, "approve NS-0 canary")
	w.push()
	w.once(0)
	w.push("app.yaml", app("v2"))
	w.once(3)
	w.cli(0, "rollback NS")
	w.push("freeze.yaml", f.Own("RolloutWindow", "freeze", "type: Deny, from: 2000-01-01, until: 2999-01-01"))
	w.once(0)
	w.equal("values", w.values(), "v1 v1 v1")
	w.equal("approval branches", w.git("ls-remote", "origin", "fleetwave/approve/*"), "")
	w.push("app.yaml", app("v3"))
	w.contains("the output", w.once(3), "window freeze is closed for staging until 2999-01-01T00:00:00Z")
	w.push("app.yaml", app("v3")+web("web:slow"), "freeze.yaml", "")
	w.contains("the output", w.once(3, "--timeout", "5s"), "the time ran out")
}

func TestAFixReplacesABadImageWithoutWaitingForItsTimeout(t *testing.T) {
	w := parallel(t, all...)
	w.start()
	w.rollOut("fleet.yaml", staged("timeout: 30m", ""), "app.yaml", web("web:1"))
	w.awaitState(w.push("app.yaml", web("web:broken")), record.Updating, "image web:broken cannot be pulled")
	w.rollOut("app.yaml", web("web:3"))
	w.equal("the bad run", w.placement().Run(w.ns+"-1").Status.Phase, record.Superseded)
	w.equal("image", w.field(production, "deployments/web", image), "web:3")
}

func TestACrashingCanaryRestartsItsSoak(t *testing.T) {
	w := parallel(t, all...)
	w.push("fleet.yaml", staged("", f.WaitAfter("1h")), "app.yaml", web("web:1"))
	w.start()
	w.awaitState("", record.Waiting, "canary soaks")
	first := w.placement().Status.Wait.Until
	w.setFate(canary, sandbox.Crashing)
	w.awaitState("", record.Waiting, "container main is in CrashLoopBackOff")
	w.setFate(canary, sandbox.Fine)
	w.awaitState("", record.Waiting, "canary soaks")
	w.equal("the wait ends later", w.placement().Status.Wait.Until.After(first), true)
}

func TestAGateDoesNotTrustAWatchThatIsBehind(t *testing.T) {
	w := parallel(t, all...)
	events := w.proxies[canary].watchLock()
	w.push("fleet.yaml", staged("", f.ApprovalAfter), "app.yaml", web("web:1"))
	w.start()
	w.awaitRequest()
	events.Lock()
	deliver := sync.OnceFunc(events.Unlock)
	defer deliver()
	w.setFate(canary, sandbox.Crashing)
	w.awaitField(canary, "deployments/web", "/status/availableReplicas", absent)
	w.approve()
	w.awaitState("", record.Waiting, "canary is not healthy")
	w.equal("production has it", w.exists(production, "deployments/web"), false)
	deliver()
	w.setFate(canary, sandbox.Fine)
	w.awaitState("", record.Current, "")
}

func TestKubeFleetsExampleRunsToItsFirstWait(t *testing.T) {
	const samples = "../../../../shared/samples/kubefleet/examples/stagedupdaterun"
	if _, err := os.Stat(samples); err != nil {
		t.Skip("KubeFleet's samples are not beside this checkout")
	}
	w := parallel(t)
	must(t, os.CopyFS(w.repository.Dir, os.DirFS(samples)))
	w.push("app.yaml", f.Namespace("test-namespace")+f.ConfigMap("test-namespace/app", "v1"), "clusters.yaml", f.Cluster(staging, "environment: staging")+
		f.Cluster(canary, `environment: canary, name: "1"`)+f.Cluster(production, `environment: production, order: "1"`))
	w.contains("the output", w.once(3), "staging soaks")
	w.ns = "test-namespace"
	w.equal("values", w.values(), "v1 - -")
	w.remove(staging, "configmaps/app")
}

func TestTheExamplesRun(t *testing.T) {
	for name, checks := range map[string][][4]string{
		"shop":      {{staging, "deployments/web", "/spec/template/spec/containers/0/env/0/value", "debug"}, {production, "deployments/web", image, absent}},
		"kustomize": {{staging, "deployments/blog", image, "example.com/blog:1.1.0"}, {production, "deployments/blog", "/status/availableReplicas", "3"}},
		"batches":   {{staging, "deployments/cart", "/status/availableReplicas", "10"}, {production, "ingresses/cart-canary", "/kind", absent}},
		"helm": {
			{staging, "deployments/site", "/spec/template/spec/containers/0/env/0/value", "eu.example.com"}, {staging, "configmaps/site-cache", "/data/size", absent},
			{production, "configmaps/site-cache", "/data/size", "64Mi"}, {production, "jobs/site-migrate", "/status/succeeded", "1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t)
			w.ns = map[string]string{"shop": "shop", "kustomize": "blog", "helm": "site", "batches": "cart"}[name]
			must(t, os.CopyFS(w.repository.Dir, os.DirFS(filepath.Join("../../../examples", name))))
			w.equal("warnings", strings.Contains(w.cli(0, "validate ."), "warning"), false)
			w.push()
			w.once(map[string]int{"shop": 3}[name])
			for _, c := range checks {
				w.equal(c[1]+" on "+c[0], w.field(c[0], c[1], c[2]), c[3])
			}
		})
	}
}

func TestInitGivesARepositoryThatRollsOut(t *testing.T) {
	w := parallel(t)
	w.cli(0, "init --kubeconfig "+w.kubeconfig)
	w.push()
	w.start("--listen", "127.0.0.1:0")
	w.approve()
	w.awaitField(production, "/api/v1/namespaces/hello/configmaps/greeting", "/data/message", "Hello from Fleetwave")
	response, err := http.Get("http://" + regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(w.log())[1] + "/readyz")
	must(t, err)
	defer response.Body.Close()
	w.equal("readiness", response.StatusCode, http.StatusOK)
}

func TestALostOrRewoundStatusBranchHalts(t *testing.T) {
	w := parallel(t, staging)
	bare := func(args ...string) string { return w.git(append([]string{"--git-dir", w.repository.URL}, args...)...) }
	w.push("fleet.yaml", rolling, "app.yaml", app("v1"))
	w.once(0)
	old := bare("rev-parse", statusBranch)
	w.push("app.yaml", app("v2"))
	w.once(0)
	good, lost := bare("rev-parse", statusBranch), w.record().Ledger.Grants
	w.push("app.yaml", app("v3"))
	w.writes(staging)

	bare("update-ref", "-d", "refs/heads/"+statusBranch)
	w.contains("the output", w.once(1), "it does not exist, but cluster staging holds")
	bare("update-ref", "refs/heads/"+statusBranch, old)
	w.eventually("the clock has passed the lost grant", func() bool { return time.Now().Unix() > lost })
	w.contains("the output", w.once(1), "which the status branch does not list")
	w.equal("writes", w.writes(staging), "[]")
	bare("update-ref", "refs/heads/"+statusBranch, good)
	w.once(0)
	w.equal("values", w.values(), "v3 - -")
}

func TestWhilePushesAreRefusedDriftIsRepairedAndNothingNewIsSent(t *testing.T) {
	w := parallel(t, staging)
	w.start()
	w.rollOut("fleet.yaml", rolling, "app.yaml", app("v1"))
	hook := filepath.Join(w.repository.URL, "hooks", "update")
	must(t, os.WriteFile(hook, []byte("#!/bin/sh\ntest \"$1\" = refs/heads/main\n"), 0o755))
	w.push("app.yaml", app("v2"))
	w.eventually("a push has failed", func() bool { return strings.Contains(w.log(), "nothing new is authorised") })
	w.remove(staging, "configmaps/app")
	w.awaitField(staging, "configmaps/app", "/data/v", "v1")
	must(t, os.Remove(hook))
	w.awaitField(staging, "configmaps/app", "/data/v", "v2")
}

func TestTwoWritersBothGoOnFromTheBranch(t *testing.T) {
	w := parallel(t, all...)
	w.start()
	first := w.process
	t.Cleanup(func() { first.Stop(os.Kill) })
	w.rollOut("fleet.yaml", staged("", ""), "app.yaml", app("v1"))
	w.start()
	for _, version := range []string{"v2", "v3"} {
		w.rollOut("app.yaml", app(version))
	}
	w.equal("values", w.values(), "v3 v3 v3")
	w.equal("history entries", len(w.placement().Versions.History), 3)
	w.equal("either has halted", first.Exited() || w.process.Exited(), false)
}
