package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

const twoSteps = "steps: [{replicas: 1}, {replicas: 50%}, {replicas: 100%}]"

func TestPodsGoThroughEachStep(t *testing.T) {
	for _, tc := range []struct{ name, kind, style, first, second string }{
		{"canary", "Deployment", ", enableExtraWorkloadForCanary: true", "web:1=4 web:2=1", "web:1=4 web:2=2"},
		{"partition", "Deployment", "", "web:1=3 web:2=1", "web:1=2 web:2=2"},
		{"StatefulSet", "StatefulSet", "", "web:1=3 web:2=1", "web:1=2 web:2=2"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := parallel(t, canary)
			w.start()
			w.rollOut("fleet.yaml", batched("timeout: 5m, onFailure: Rollback"), "rollout.yaml", rollout(tc.kind, twoSteps+tc.style), "app.yaml", pods(tc.kind, "web:1", 4))
			w.write("app.yaml", pods(tc.kind, "web:2", 4))
			w.contains("the plan", w.cli(0, "plan"), "1 of 4 pods, approval; then 2 of 4 pods, approval; then 4 of 4 pods")
			w.push()
			w.awaitStep(1, tc.first)
			w.contains("status", w.cli(0, "status NS"), "step 1/3, 1/1 new pods ready of 4")
			w.approve()
			w.awaitStep(2, tc.second)
			w.git("pull", "--quiet", "--ff-only", "origin", "main")
			w.cli(0, "approve NS-1 canary-step-2")
			w.awaitPlain(w.push(), record.Current, "", "web:2=4")
		})
	}
}

func TestABadFirstBatchCostsAtMostThatBatch(t *testing.T) {
	for kind, lost := range map[string]int{"Deployment": 0, "StatefulSet": 1} {
		t.Run(kind, func(t *testing.T) {
			w := parallel(t, canary)
			w.start()
			w.rollOut("fleet.yaml", batched("timeout: 10m"), "rollout.yaml", rollout(kind, twoSteps), "app.yaml", pods(kind, "web:1", 4))
			w.survivesABadBatch(pods(kind, "web:broken", 4), pods(kind, "web:1", 4), lost)
		})
	}
}

func (w *world) survivesABadBatch(bad, good string, lost int) {
	w.t.Helper()
	stable := strings.TrimSuffix(w.census(), "=4")
	before := w.podIDs(stable)
	w.awaitState(w.push("app.yaml", bad), record.Updating, "image web:broken cannot be pulled")
	w.awaitCensus(fmt.Sprint(stable, "=", 4-lost, " web:broken=1"))
	w.awaitPlain(w.push("app.yaml", good), record.Current, "", stable+"=4")
	after, kept := strings.Join(w.podIDs(stable), " "), 0
	for _, id := range before {
		kept += strings.Count(after, id)
	}
	w.equal("stable pods that were never touched", kept, 4-lost)
}

// It adds nodes, so it runs alone.
func TestADaemonSetGoesThroughEachStep(t *testing.T) {
	w := newWorld(t, "", canary)
	for i := range 3 {
		w.request(canary, http.MethodPost, "/api/v1/nodes", "", "application/json", fmt.Sprintf(`{"metadata":{"name":"extra-%d"}}`, i))
		defer w.remove(canary, fmt.Sprint("/api/v1/nodes/extra-", i))
	}
	daemons := func(image string) string {
		return strings.Replace(f.Workload("DaemonSet", "NS/web", image, ""), "containers:", "tolerations: [{operator: Exists}], containers:", 1)
	}
	w.start()
	w.rollOut("fleet.yaml", batched("timeout: 10m"), "rollout.yaml", rollout("DaemonSet", twoSteps), "app.yaml", daemons("web:1"))
	w.push("app.yaml", daemons("web:2"))
	w.awaitStep(1, "web:1=3 web:2=1")
	w.approve()
	w.awaitStep(2, "web:1=2 web:2=2")
	w.approve()
	w.awaitPlain("", record.Current, "", "web:2=4")
	w.equal("strategy", w.field(canary, "daemonsets/web", "/spec/updateStrategy/type"), "RollingUpdate")
	w.git("pull", "--quiet", "--ff-only", "origin", "main")
	w.survivesABadBatch(daemons("web:broken"), daemons("web:2"), 1)
}

func TestABatchThatTimesOutIsRolledBack(t *testing.T) {
	w := parallel(t, canary)
	w.start()
	w.rollOut("fleet.yaml", batched(""), "rollout.yaml", rollout("Deployment", twoSteps), "app.yaml", pods("Deployment", "web:1", 2))
	before := w.podIDs("web:1")
	commit := w.push("fleet.yaml", batched("timeout: 5s, onFailure: Rollback"), "app.yaml", pods("Deployment", "web:slow", 2))
	w.awaitPlain(commit, record.Failed, "was rolled back", "web:1=2")
	w.equal("stable pods", w.podIDs("web:1"), before)
}

func TestARolloutIsPausedEditedRemovedAndRestoredMidRelease(t *testing.T) {
	w := parallel(t, canary)
	w.start()
	w.rollOut("fleet.yaml", batched(""), "rollout.yaml", rollout("Deployment", twoSteps), "app.yaml", pods("Deployment", "web:1", 4))
	w.push("app.yaml", pods("Deployment", "web:2", 4))
	w.awaitStep(1, "web:1=3 web:2=1")
	edited := rollout("Deployment", "steps: [{replicas: 2}]")
	w.awaitState(w.push("rollout.yaml", strings.Replace(edited, "strategy: {", "strategy: {paused: true, ", 1)), record.Waiting, "its Rollout is paused")
	w.equal("pods", w.census(), "web:1=3 web:2=1")
	w.push("rollout.yaml", edited)
	w.awaitStep(1, "web:1=2 web:2=2")

	w.awaitState(w.push("rollout.yaml", ""), record.Failed, "its Rollout was removed or disabled; held at the stable version")
	w.awaitCensus("web:1=4")
	w.equal("temporary objects", w.temporaries(), "[]")
	w.push("rollout.yaml", rollout("Deployment", twoSteps))
	w.awaitStep(1, "web:1=3 web:2=1")
	w.push("app.yaml", pods("Deployment", "web:3", 4))
	w.awaitStep(1, "web:1=3 web:3=1")

	w.push("fleet.yaml", "", "app.yaml", "", "rollout.yaml", "")
	w.eventually("the placement is let go", func() bool { return w.placement().ID == "" })
	w.equal("temporary objects", w.temporaries(), "[]")
	w.awaitCensus("")
}

func TestARemovedRunStaysOnRecordUntilItsBatchIsCleanedUp(t *testing.T) {
	w := parallel(t, canary)
	run := func(name string) string { return f.Run(name, "NS", "") }
	w.start()
	w.rollOut("fleet.yaml", f.Placement("NS", "strategy: {type: External}")+f.Strategy(f.Stage(canary))+f.Namespace("NS"), "first.yaml", run("first"),
		"rollout.yaml", rollout("Deployment", twoSteps), "app.yaml", pods("Deployment", "web:1", 2))
	w.push("app.yaml", pods("Deployment", "web:2", 2), "second.yaml", run("second"))
	w.awaitStep(1, "web:1=1 web:2=1")
	w.push("second.yaml", "")
	w.eventually("the run is let go", func() bool { return w.placement().Run("second") == nil })
	w.equal("temporary objects", w.temporaries(), "[]")
	w.awaitCensus("web:1=2")
	w.contains("the status branch", w.statusHistory(), "+  phase: Terminating")
}

func TestClustersOfARollingUpdateShareAStepsApproval(t *testing.T) {
	w := parallel(t, canary, production)
	w.start()
	w.rollOut("fleet.yaml", f.Placement("NS", "")+f.Namespace("NS"), "rollout.yaml", rollout("Deployment", "steps: [{replicas: 1}]"), "app.yaml", pods("Deployment", "web:1", 2))
	w.push("app.yaml", pods("Deployment", "web:2", 2))
	w.equal("the request", w.awaitRequest().Name, "NS-1-step-1")
	w.approve()
	w.awaitPlain("", record.Current, "", "web:2=2")
	w.equal("image", w.field(production, "deployments/web", image), "web:2")
}

func TestABatchKeepsConfigurationApartFollowsAnAutoscalerAndRepairsDrift(t *testing.T) {
	w := parallel(t, canary)
	app := func(version string) string {
		return f.ConfigMap("NS/app", version) +
			strings.Replace(pods("Deployment", "web:"+version, 2), "name: main,", "name: main, envFrom: [{configMapRef: {name: app}}],", 1)
	}
	w.start()
	w.rollOut("fleet.yaml", batched(""), "app.yaml", app("1"),
		"rollout.yaml", rollout("Deployment", "steps: [{replicas: 50%}], patchPodTemplateMetadata: {labels: {track: canary}}"))
	w.edit(canary, "autoscaler", "deployments/web/scale", `{"spec":{"replicas":4}}`)
	w.push("app.yaml", app("2"))
	w.awaitStep(1, "web:1=4 web:2=2")
	temporary := w.temporaries()
	w.equal("the original", w.field(canary, "configmaps/app", "/data/v"), "1")
	w.equal("the copy", w.field(canary, temporary[1], "/data/v"), "2")
	w.equal("the canary's reference", "configmaps/"+w.field(canary, temporary[0], "/spec/template/spec/containers/0/envFrom/0/configMapRef/name"), temporary[1])
	w.equal("patched pods", len(w.items("pods", "labelSelector=track=canary")), 2)

	w.edit(canary, "autoscaler", "deployments/web/scale", `{"spec":{"replicas":6}}`)
	w.awaitCensus("web:1=6 web:2=3")
	w.edit(canary, "someone", "configmaps/app", `{"data":{"v":"edited"}}`)
	w.awaitField(canary, "configmaps/app", "/data/v", "1")
	w.remove(canary, temporary[1])
	w.awaitField(canary, temporary[1], "/data/v", "2")
	w.approve()
	w.awaitPlain("", record.Current, "", "web:2=6")
	w.equal("the original", w.field(canary, "configmaps/app", "/data/v"), "2")
}

func TestAFixIsNotFailedForTheVersionThatItReplaces(t *testing.T) {
	w := parallel(t, canary)
	hopeless := func(image string) string {
		return f.Workload("Deployment", "NS/web", image, "replicas: 2, progressDeadlineSeconds: 1")
	}
	w.start()
	w.awaitState(w.push("fleet.yaml", batched("timeout: 10m"), "rollout.yaml", rollout("Deployment", "steps: [{replicas: 1}]"),
		"app.yaml", hopeless("web:broken")), record.Failed, "")
	w.awaitState(w.push("app.yaml", hopeless("web:broken-too")), record.Failed, "web-canary")
	w.push("app.yaml", pods("Deployment", "web:3", 2))
	w.awaitStep(1, "web:3=1 web:broken=1")
	w.approve()
	w.awaitPlain("", record.Current, "", "web:3=2")
}

func TestARolloutThatIsPassedThroughBatchesNothing(t *testing.T) {
	w := parallel(t, canary)
	passed := strings.Replace(rollout("Deployment", twoSteps), "metadata: {", "metadata: {annotations: {fleetwave.dev/pass-through: enabled}, ", 1)
	w.start()
	w.rollOut("fleet.yaml", batched(""), "app.yaml", pods("Deployment", "web:1", 2))
	w.push("app.yaml", pods("Deployment", "web:2", 2), "rollout.yaml", passed)
	w.awaitState("", record.Failed, "does not serve this kind (rollouts.kruise.io/v1beta1)")
	w.awaitCensus("web:2=2")
}

func TestABatchWaitsOutRefusalsAndSickPodsAndDistrustsItsRecord(t *testing.T) {
	w := parallel(t, canary)
	refuse := func(method, suffix string) {
		w.proxies[canary].setFault(func(out http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			refused := r.Method == method && strings.HasSuffix(r.URL.Path, suffix)
			if refused {
				out.Header().Set("Audit-Id", "as-the-server")
				out.WriteHeader(http.StatusForbidden)
			}
			return refused
		})
	}
	awaitReason := func(reason string) {
		w.eventually("the reason is "+reason, func() bool {
			batches := w.placement().Binding(canary).Batches
			return len(batches) == 1 && batches[0].Reason == reason && batches[0].Step == 1
		})
	}
	w.start()
	w.rollOut("fleet.yaml", batched(""), "rollout.yaml", rollout("StatefulSet", twoSteps), "app.yaml", pods("StatefulSet", "web:1", 4))
	refuse(http.MethodPatch, "/statefulsets/web")
	w.push("app.yaml", pods("StatefulSet", "web:2", 4))
	awaitReason("WorkloadNotStable")
	refuse(http.MethodGet, "/pods")
	awaitReason("GetWorkloadError")
	w.proxies[canary].mend()
	w.awaitStep(1, "web:1=3 web:2=1")
	w.setFate(canary, sandbox.Crashing)
	awaitReason("WorkloadUnhealthy")
	w.setFate(canary, sandbox.Fine)
	awaitReason("AwaitingApproval")

	w.stop()
	w.editStatus(func() {
		must(t, w.repository.Replace(w.expand("placements/NS/status.yaml"), "      step: 1\n", "      step: 7\n"))
	})
	w.start("--trust-status", w.bare("rev-parse", statusBranch))
	w.eventually("it starts again", func() bool { return strings.Contains(w.log(), "its recorded step is not one of the plan") })
	awaitReason("AwaitingApproval")
	w.awaitCensus("web:1=3 web:2=1")
}
