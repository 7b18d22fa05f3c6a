package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func applying(strategy string) string {
	return f.Placement("NS", "strategy: {applyStrategy: {"+strategy+"}}")
}

func TestDriftIsRepairedToEachClustersOwnVersion(t *testing.T) {
	w := parallel(t, all...)
	w.start()
	w.push("fleet.yaml", staged("", f.ApprovalAfter), "app.yaml", app("v1")+web("web:1"))
	w.approve()
	w.awaitState("", record.Current, "")
	w.awaitState(w.push("app.yaml", app("v2")+web("web:2")), record.Waiting, "approval")
	w.edit(staging, "kubectl-edit", "configmaps/app", `{"data":{"v":null,"added":"by hand"}}`)
	w.remove(canary, "configmaps/app")
	w.edit(production, "kubectl-edit", "configmaps/app", `{"data":{"v":"drifted"},"metadata":{"labels":null}}`)
	w.tool("kubectl", production, "", "--namespace", w.ns, "set", "image", "deployment/web", "main=other")
	w.eventually("all is repaired", func() bool { return w.values() == "v2 v2 v1" })
	w.awaitField(production, "deployments/web", image, "web:1")
	w.equal("a field that git does not set", w.field(staging, "configmaps/app", "/data/added"), "by hand")
}

func TestTheReplicaCountIsHandedToAnAutoscalerWithoutADip(t *testing.T) {
	w := parallel(t, staging)
	sized := func(tag, spec string) string {
		return f.Workload("Deployment", "NS/web", "web:"+tag, spec) + f.Workload("Deployment", "NS/early", "web:"+tag, spec)
	}
	replicas := func() string {
		return w.field(staging, "deployments/web", "/spec/replicas") + " " + w.field(staging, "deployments/early", "/spec/replicas")
	}
	w.push("fleet.yaml", rolling, "app.yaml", sized("1", "replicas: 2"))
	w.once(0)
	w.kubectlApply(staging, autoscaler("NS/by-hand", "web"))
	w.edit(staging, "kube-controller-manager", "deployments/web/scale", `{"spec":{"replicas":5}}`)
	w.edit(staging, "kubectl", "deployments/early/scale", `{"spec":{"replicas":7}}`)
	w.once(0)
	w.equal("scaled by an autoscaler, and by hand", replicas(), "5 2")
	w.push("app.yaml", sized("2", "replicas: 2"))
	w.once(0)
	w.equal("after a release", replicas(), "5 2")
	pods := w.pods(staging)
	w.push("app.yaml", sized("2", ""))
	w.once(0)
	w.equal("with the field gone from git, after and before the autoscaler's first write", replicas(), "5 2")
	w.equal("pods", w.pods(staging), pods)
	w.equal("drift", w.placement().Binding(staging).Drifts, "[]")
}

func TestIgnoredFieldsAreSetOnceAndThenLeftAlone(t *testing.T) {
	w := parallel(t, staging)
	settings := func(other string) string {
		return f.Doc("v1", "ConfigMap", "NS/app", "data: {v: first, other: "+other+"}")
	}
	w.push("fleet.yaml", rolling+f.Policy("NS", "ignoreFields: [{kind: ConfigMap, paths: [/data/v]}]"), "app.yaml", settings("a"))
	w.once(0)
	w.equal("values", w.values(), "first - -")
	w.edit(staging, "someone", "configmaps/app", `{"data":{"v":"theirs"}}`)
	w.push("app.yaml", settings("b"))
	w.once(0)
	w.equal("data", w.field(staging, "configmaps/app", "/data"), `{"other":"b","v":"theirs"}`)
}

func TestAdmissionChangesAreNotDriftAndARivalIsNamed(t *testing.T) {
	w := parallel(t, staging)
	w.admit("apps", "deployments", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		patch := `[{"op":"replace","path":"` + image + `","value":"mirror/web:1"}`
		if !strings.Contains(string(request.Object.Raw), `"image":"sidecar"`) {
			patch += `,{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"sidecar","image":"sidecar"}}`
		}
		return admissionv1.AdmissionResponse{Allowed: true, Patch: []byte(patch + "]"), PatchType: new(admissionv1.PatchTypeJSONPatch)}
	})
	w.kubectlApply(staging, f.Namespace("NS"))
	w.eventually("the webhook is in force", func() bool {
		return strings.Contains(fmt.Sprint(w.request(staging, http.MethodPost, "deployments", "dryRun=All", "application/yaml", web("web:1"))), "sidecar")
	})
	w.push("fleet.yaml", rolling, "app.yaml", web("web:1")+app("v1"))
	w.once(0)
	w.writes(staging)
	w.once(0)
	w.equal("writes", w.writes(staging), "[]")

	w.start()
	for !strings.Contains(w.log(), "backing off from a rival writer") {
		w.edit(staging, "rival-operator", "configmaps/app", `{"data":{"v":"theirs"}}`)
		w.eventually("it is repaired or given up", func() bool { return w.values() == "v1 - -" || strings.Contains(w.log(), "backing off") })
	}
	w.eventually("the rival is on record", func() bool {
		return strings.Contains(w.placement().Binding(staging).Remark(), "at /data/v by rival-operator")
	})
	w.awaitField(staging, "configmaps/app", "/data/v", "v1")
}

func TestObjectsOfOtherToolsAreAdoptedInPlace(t *testing.T) {
	manifests := func(extra string) string {
		return f.Doc("v1", "ConfigMap", "NS/app", "data: {v: v1"+extra+"}") + web("web:1")
	}
	with := func(flags ...string) func(*world) {
		return func(w *world) { w.kubectlApply(staging, manifests(", old: field"), flags...) }
	}
	for name, install := range map[string]func(*world){
		"kubectl": with(),
		"Flux":    with("--server-side", "--field-manager", "kustomize-controller"),
		"Argo CD": with("--field-manager", "argocd-controller"),
		"Helm": func(w *world) {
			chart := filepath.Join(w.dir, "chart")
			must(w.t, os.MkdirAll(filepath.Join(chart, "templates"), 0o755))
			must(w.t, os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("apiVersion: v2\nname: web\nversion: 1.0.0\n"), 0o644))
			must(w.t, os.WriteFile(filepath.Join(chart, "templates", "all.yaml"), []byte(w.expand(manifests(", old: field"))), 0o644))
			w.tool("helm", staging, "", "install", "web", chart, "--namespace", w.ns, "--disable-openapi-validation")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t, staging)
			w.kubectlApply(staging, f.Namespace("NS"))
			install(w)
			w.awaitField(staging, "deployments/web", "/status/availableReplicas", "1")
			identity := func() string {
				return fmt.Sprint(w.uid(staging, "configmaps/app"), w.uid(staging, "deployments/web"), w.pods(staging))
			}
			before := identity()
			w.push("fleet.yaml", rolling, "app.yaml", manifests(", old: field"))
			w.once(0)
			w.push("app.yaml", manifests(""))
			w.once(0)
			w.equal("UIDs and pods", identity(), before)
			w.equal("data", w.field(staging, "configmaps/app", "/data"), `{"v":"v1"}`)
		})
	}
}

func TestApplyStrategiesTowardsAnExistingObject(t *testing.T) {
	owned := `, ownerReferences: [{apiVersion: v1, kind: Namespace, name: NS, uid: "<uid>"}]`
	for name, tc := range map[string]struct{ strategy, metadata, live, reason string }{
		"Never":                    {"whenToTakeOver: Never", "", "ours", "NotTakenOver"},
		"IfNoDiff, and it differs": {"whenToTakeOver: IfNoDiff", "", "theirs", "FailedToTakeOver"},
		"IfNoDiff, and it is same": {"whenToTakeOver: IfNoDiff", "", "ours", ""},
		"IfNoDiff, in full":        {"whenToTakeOver: IfNoDiff, comparisonOption: FullComparison", ", labels: {extra: x}", "ours", "FailedToTakeOver"},
		"with an owner":            {"", owned, "theirs", "FailedToTakeOver"},
		"with a co-owner":          {"allowCoOwnership: true", owned, "theirs", ""},
		"server-side":              {"type: ServerSideApply", "", "theirs", "ManifestApplyFailed"},
		"server-side, forced":      {"type: ServerSideApply, serverSideApplyConfig: {force: true}", "", "theirs", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t, staging)
			w.request(staging, http.MethodPost, "namespaces", "", "application/yaml", f.Namespace("NS"))
			metadata := strings.Replace(tc.metadata, "<uid>", w.uid(staging, "namespaces/NS"), 1)
			w.request(staging, http.MethodPost, "configmaps", "fieldManager=helm", "application/yaml", f.ConfigMap("NS/app"+metadata, tc.live))
			w.push("fleet.yaml", applying(tc.strategy), "app.yaml", app("ours")+f.ConfigMap("NS/missing", "x"))
			if tc.reason == "" {
				w.once(0)
				w.equal("values", w.values(), "ours - -")
				return
			}
			w.once(1)
			w.equal("reason", w.placement().Binding(staging).Failures[0].Reason, tc.reason)
			w.equal("the object is untouched", w.values()+w.field(staging, "configmaps/app", "/metadata/annotations"), tc.live+" - --")
			w.equal("a missing one is created", w.exists(staging, "configmaps/missing"), true)
		})
	}
}

func TestReportDiffOnlyReads(t *testing.T) {
	w := parallel(t, staging)
	w.kubectlApply(staging, f.Namespace("NS")+app("theirs")+web("web:1"))
	w.start()
	w.rollOut("fleet.yaml", applying("type: ReportDiff"), "app.yaml", app("ours")+web("web:1")+f.ConfigMap("NS/missing", "x"))
	diffs := func() (all string) {
		for _, d := range w.placement().Binding(staging).Diffs {
			all += fmt.Sprint(d.Name, d.ObservedDiffs)
		}
		return all
	}
	w.equal("diffs", diffs(), "app[{/data/v ours theirs kubectl-client-side-apply}]missing[{/ (the whole object)  }]")
	w.edit(staging, "someone", "configmaps/app", `{"data":{"v":"ours"}}`)
	w.eventually("the diff has gone", func() bool { return strings.HasPrefix(diffs(), "missing") })
	w.push("fleet.yaml", "")
	w.eventually("the placement is let go", func() bool { return len(w.record().Placements) == 0 })
	w.equal("writes", w.writes(staging), "[]")
}

func TestIfNotDriftedReportsUntilTheManifestChanges(t *testing.T) {
	w := parallel(t, staging)
	w.start()
	w.rollOut("fleet.yaml", applying("whenToApply: IfNotDrifted"), "app.yaml", app("v1"))
	w.edit(staging, "someone", "configmaps/app", `{"data":{"v":"hotfix"}}`)
	w.awaitState("", record.Degraded, "it has drifted")
	w.equal("drift", w.placement().Binding(staging).Drifts[0].ObservedDrifts, "[{/data/v v1 hotfix someone}]")
	w.equal("values", w.values(), "hotfix - -")
	w.rollOut("app.yaml", app("v2"))
	w.equal("values", w.values(), "v2 - -")
}

func selecting(id, label, spec string) string {
	return f.Fleet("ClusterResourcePlacement", id, `resourceSelectors: [{group: "", version: v1, kind: Namespace, name: NS, selectionScope: NamespaceWithResourceSelectors}, `+
		`{group: "", version: v1, kind: ConfigMap, labelSelector: {matchLabels: {team: `+label+`}}}], `+spec)
}

func TestAnObjectKeepsItsUIDThroughAMoveAndARename(t *testing.T) {
	w := parallel(t, staging)
	gated := selecting("NS-b", "b", f.External) + f.Policy("NS-b", "strategyName: standard") + f.Strategy(f.Stage(staging, f.ApprovalBefore))
	w.push("a.yaml", selecting("NS", "a", ""), "app.yaml", f.Namespace("NS")+f.ConfigMap("NS/app, labels: {team: a}", "v1"))
	w.once(0)
	uid := w.uid(staging, "configmaps/app")
	owner := func() string {
		return w.uid(staging, "configmaps/app") + " " + w.field(staging, "configmaps/app", "/metadata/annotations/fleetwave.dev~1placement")
	}
	w.push("b.yaml", gated, "app.yaml", f.Namespace("NS")+f.ConfigMap("NS/app, labels: {team: b}", "v2"))
	w.once(3)
	w.equal("while the new placement waits", owner(), uid+" NS")
	w.approve()
	w.once(0)
	w.equal("after the move", owner(), uid+" NS-b")
	w.push("b.yaml", selecting("NS-c", "b", ""))
	w.once(0)
	w.equal("after the rename", owner(), uid+" NS-c")
	w.equal("placements on record", len(w.record().Placements), 2)
}

func TestASharedNamespaceOutlivesOneOfItsPlacements(t *testing.T) {
	w := parallel(t, staging)
	w.push("a.yaml", selecting("NS", "a", ""), "app.yaml", f.Namespace("NS, annotations: {fleetwave.dev/prune: enabled}")+
		f.ConfigMap("NS/app, labels: {team: a}", "v1")+f.ConfigMap("NS/other, labels: {team: b}", "v1"))
	w.once(0)
	w.push("b.yaml", selecting("NS-b", "b", "strategy: {deleteStrategy: {propagationPolicy: Abandon}}"))
	w.once(0)
	w.kubectlApply(staging, claim("NS/by-hand", "standard"))
	w.push("a.yaml", "")
	w.once(0)
	w.push("b.yaml", "")
	w.once(0)
	w.equal("what stays", fmt.Sprint(w.field(staging, "namespaces/NS", "/status/phase"), " ", w.exists(staging, "persistentvolumeclaims/by-hand"),
		w.exists(staging, "configmaps/other"), w.exists(staging, "configmaps/app")), "Active true true false")
	w.equal("the abandoned object's labels", w.field(staging, "configmaps/other", "/metadata/labels"), `{"team":"b"}`)
}

func TestTwoInstallationsNeitherFightNorPrune(t *testing.T) {
	first := parallel(t, staging)
	second := newWorld(t, "", staging)
	second.ns = first.ns
	first.push("fleet.yaml", rolling, "app.yaml", app("first"))
	first.once(0)
	second.push("fleet.yaml", rolling, "app.yaml", app("second")+f.ConfigMap("NS/own", "x"))
	second.contains("the output", second.once(1), "belongs to another Fleetwave installation")
	second.push("app.yaml", "")
	second.once(0)
	first.equal("values", first.values(), "first - -")

	takingOver := f.Fleet("ClusterResourcePlacement", `NS, annotations: {fleetwave.dev/take-over-from: "`+first.record().Format.Installation+`"}`, f.Selects("NS"))
	second.push("fleet.yaml", takingOver, "app.yaml", app("second"))
	second.once(0)
	first.push("fleet.yaml", "")
	first.once(0)
	first.equal("values", first.values(), "second - -")
}

func TestEnvelopesAndNodePropertiesOnRealClusters(t *testing.T) {
	w := parallel(t, staging, canary)
	w.request(canary, http.MethodPost, "/api/v1/nodes", "", "application/yaml", f.Doc("v1", "Node", "NS", "spec: {taints: [{key: test, effect: NoSchedule}]}"))
	defer w.remove(canary, "/api/v1/nodes/NS")
	w.push("fleet.yaml", f.Placement("NS", "policy: {affinity: {clusterAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {clusterSelectorTerms: "+
		`[{propertySelector: {matchExpressions: [{name: kubernetes-fleet.io/node-count, operator: Ge, values: ["2"]}, `+
		`{name: resources.kubernetes-fleet.io/available-memory, operator: Gt, values: [1Gi]}]}}]}}}}`),
		"app.yaml", f.Doc("placement.kubernetes-fleet.io/v1beta1", "ResourceEnvelope", "NS/wrapped",
			"data: {a: {apiVersion: v1, kind: ConfigMap, metadata: {name: app, namespace: NS}, data: {v: wrapped}}}"))
	w.once(0)
	w.equal("values", w.values(), "- wrapped -")
}
