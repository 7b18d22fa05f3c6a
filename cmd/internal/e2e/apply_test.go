package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

func claim(id, class string) string {
	return f.Doc("v1", "PersistentVolumeClaim", id, "spec: {accessModes: [ReadWriteOnce], storageClassName: "+class+", resources: {requests: {storage: 1Gi}}}")
}

func widgetDefinition(metadata, fields, version string) string {
	return f.Doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.NS.example.com"+metadata,
		"spec: {group: NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, "+version+
			" schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {"+fields+"}}, "+
			"status: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}]}")
}

func widget(spec string) string {
	return f.Doc("NS.example.com/v1", "Widget", "NS/one", "spec: {"+spec+"}")
}

var withDefinitions = f.Fleet("ClusterResourcePlacement", "NS", `resourceSelectors: [{group: "", version: v1, kind: Namespace, name: NS}, `+
	"{group: apiextensions.k8s.io, version: v1, kind: CustomResourceDefinition}]")

func TestEachKindGatesUntilItIsHealthy(t *testing.T) {
	ready := func(w *world) { w.setFate(staging, sandbox.Fine) }
	for name, tc := range map[string]struct {
		manifest, waiting string
		heal              func(*world)
	}{
		"Deployment":  {web("slow"), "1 of 1 pods updated, 0 available", ready},
		"StatefulSet": {f.Workload("StatefulSet", "NS/db", "slow", "") + claim("NS/data", "standard"), "1 of 1 pods updated, 0 available", ready},
		"DaemonSet":   {f.Workload("DaemonSet", "NS/agent", "slow", ""), "1 of 1 pods updated, 0 available", ready},
		"Job": {f.Job("NS/once", "slow", ""), "it has not completed", func(w *world) {
			w.eventually("the pod exists", func() bool { return len(w.pods(staging)) > 0 })
			ready(w)
		}},
		"Service": {f.Doc("v1", "Service", "NS/web", "spec: {type: LoadBalancer, ports: [{port: 80}]}"), "no address yet", func(w *world) {
			w.edit(staging, "cloud", "services/web/status", `{"status":{"loadBalancer":{"ingress":[{"hostname":"lb.example.com"}]}}}`)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t, staging)
			w.push("fleet.yaml", rolling, "app.yaml", tc.manifest)
			w.start()
			w.eventually("it waits", func() bool {
				b := w.placement().Binding(staging)
				return b != nil && strings.Contains(b.Message, tc.waiting)
			})
			w.equal("phase", w.placement().Status.Phase, record.Updating)
			tc.heal(w)
			w.awaitState("", record.Current, "")
		})
	}
}

func TestHealthCountsOnlyForTheGenerationJustApplied(t *testing.T) {
	w := parallel(t, staging)
	report := func(generation int, phase string) {
		w.edit(staging, "controller", "widgets/one/status", fmt.Sprintf(
			`{"status":{"observedGeneration":%d,"phase":%q,"conditions":[{"type":"Ready","status":"True"}]}}`, generation, phase))
	}
	says := func(words string) {
		w.eventually("the binding says "+words, func() bool {
			b := w.placement().Binding(staging)
			return b != nil && strings.Contains(b.Message, words)
		})
	}
	w.push("fleet.yaml", withDefinitions+widgetDefinition("", "size: {type: integer}", "subresources: {status: {}},"), "app.yaml", widget("size: 1"))
	w.start()
	says("no status yet")
	report(1, "Up")
	w.awaitState("", record.Current, "")
	w.push("app.yaml", widget("size: 2"))
	says("has not seen this generation")
	report(2, "Up")
	w.awaitState("", record.Current, "")

	w.push("policy.yaml", f.Policy("NS", `healthRules: [{group: NS.example.com, kind: Widget, healthy: "status.phase == 'Serving'", failed: "status.phase == 'Lost'"}]`))
	says("health rule does not hold")
	report(2, "Lost")
	says("health rule says that it has failed")
	report(2, "Serving")
	w.awaitState("", record.Current, "")
}

func TestACRDAndItsFirstObjectComeAndGoTogether(t *testing.T) {
	w := parallel(t, staging)
	const prunable = ", annotations: {fleetwave.dev/prune: enabled}"
	w.push("fleet.yaml", withDefinitions, "app.yaml", widget("size: 1")+widgetDefinition(prunable, "size: {type: integer}", "")+f.Namespace("NS"+prunable))
	w.once(0)
	w.push("app.yaml", widget("size: 1, colour: red")+widgetDefinition(prunable, "size: {type: integer}, colour: {type: string}", "")+f.Namespace("NS"+prunable))
	w.once(0)
	w.equal("the new field", w.field(staging, "widgets/one", "/spec/colour"), "red")
	w.push("app.yaml", "")
	out := w.once(0)
	w.equal("what is left", fmt.Sprint(w.exists(staging, "customresourcedefinitions/widgets.NS.example.com"), w.exists(staging, "namespaces/NS")), "false false")
	instance, definition, namespace := strings.Index(out, "Widget."), strings.Index(out, "CustomResourceDefinition "), strings.Index(out, "Namespace ")
	w.equal("deleted in reverse", 0 < instance && instance < definition && definition < namespace, true)
}

func TestPruningDeletesOnlyWhatIsStillOursAndMayGo(t *testing.T) {
	w := parallel(t, staging)
	policy := f.Policy("NS", "deletionBudget: {objects: 100%}")
	w.push("fleet.yaml", rolling+policy, "app.yaml", app("v1"), "old.yaml", f.ConfigMaps("NS", 3)+claim("NS/data", "standard")+
		claim("NS/scratch, annotations: {fleetwave.dev/prune: enabled}", "standard")+f.ConfigMap("NS/kept, annotations: {fleetwave.dev/prune: disabled}", "x"))
	w.once(0)
	w.push("old.yaml", "", "app.yaml", app("v2")+f.Doc("v1", "ConfigMap", "NS/bad", "dta: {}"))
	w.contains("the output", w.once(1), "dta")
	w.equal("after a failed apply, c0 stays", w.exists(staging, "configmaps/c0"), true)

	// c1 is replaced by a copy with the same marks, and c2 is protected on the cluster.
	marks := fmt.Sprintf("labels: %s, annotations: %s", w.field(staging, "configmaps/c1", "/metadata/labels"), w.field(staging, "configmaps/c1", "/metadata/annotations"))
	w.remove(staging, "configmaps/c1")
	w.kubectlApply(staging, f.ConfigMap("NS/c1, "+marks, "mine")+f.ConfigMap("NS/never-listed, "+marks, "mine"))
	w.edit(staging, "someone", "configmaps/c2", `{"metadata":{"annotations":{"fleetwave.dev/prune":"disabled"}}}`)

	w.push("app.yaml", app("v2"))
	w.once(0)
	for name, want := range map[string]bool{
		"configmaps/c0": false, "configmaps/c1": true, "configmaps/c2": true, "configmaps/kept": true, "configmaps/never-listed": true,
		"persistentvolumeclaims/data": true, "persistentvolumeclaims/scratch": false,
	} {
		w.equal(name+" stays", w.exists(staging, name), want)
	}
}

func TestAnObjectSpeltAnotherWayIsNotDeleted(t *testing.T) {
	w := parallel(t, staging)
	scaler := func(version string) string {
		return f.Doc("autoscaling/"+version, "HorizontalPodAutoscaler", "NS/web", "spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}")
	}
	const name = "/apis/autoscaling/v2/namespaces/NS/horizontalpodautoscalers/web"
	w.push("fleet.yaml", rolling, "app.yaml", scaler("v1"))
	w.once(0)
	uid := w.uid(staging, name)
	w.push("app.yaml", scaler("v2"))
	w.once(0)
	w.equal("UID", w.uid(staging, name), uid)
}

func TestAnImmutableFieldStopsUnlessTheObjectOptsIn(t *testing.T) {
	w := parallel(t, staging)
	const optIn = ", annotations: {fleetwave.dev/recreate: enabled}"
	w.push("fleet.yaml", rolling, "app.yaml", f.Job("NS/once", "job:1", "")+claim("NS/data", "slowdisk"))
	w.once(0)
	job, volume := w.uid(staging, "jobs/once"), w.uid(staging, "persistentvolumeclaims/data")
	w.push("app.yaml", f.Job("NS/once", "job:2", "")+claim("NS/data", "fastdisk"))
	w.once(1)
	failures := string(object.Encode(w.placement().Binding(staging).Failures))
	w.contains("the failures", failures, "spec.template.spec.containers.0.image cannot change")
	w.contains("the failures", failures, "spec.storageClassName cannot change")

	w.push("app.yaml", f.Job("NS/once"+optIn, "job:2", "parallelism: -1")+claim("NS/data", "slowdisk"))
	w.once(1)
	w.equal("after an ordinary validation error, the Job", w.uid(staging, "jobs/once"), job)
	w.push("app.yaml", f.Job("NS/once"+optIn, "job:2", "")+claim("NS/data", "slowdisk"))
	w.once(0)
	w.equal("the Job's image", w.field(staging, "jobs/once", image), "job:2")
	w.equal("the claim", w.uid(staging, "persistentvolumeclaims/data"), volume)
}

func TestAJobThatExpiresDoesNotRunAgain(t *testing.T) {
	w := parallel(t, staging)
	w.push("fleet.yaml", rolling, "app.yaml", f.Job("NS/migrate", "job:1", "ttlSecondsAfterFinished: 0"))
	w.once(0)
	w.awaitGone(staging, "jobs/migrate")
	w.equal("writes", w.writes(staging), "[PATCH /api/v1/namespaces/NS PATCH /apis/batch/v1/namespaces/NS/jobs/migrate]")
	w.push("more.yaml", app("v1"))
	w.once(0)
	w.equal("writes after a restart and a release", w.writes(staging), "[PATCH /api/v1/namespaces/NS/configmaps/app]")

	// This one ends and expires while Fleetwave is away.
	w.push("app.yaml", f.Job("NS/migrate", "slow", "ttlSecondsAfterFinished: 0"))
	w.start()
	w.eventually("the start is on record", func() bool {
		return w.placement().Binding(staging).Jobs[w.ns+"/migrate"].Health == record.Starting && len(w.pods(staging)) > 0
	})
	w.kill()
	w.eventually("the Job has ended", func() bool { w.setFate(staging, sandbox.Fine); return !w.exists(staging, "jobs/migrate") })
	w.contains("the output", w.once(1), "expired before its result was seen")
	w.equal("it ran again", w.exists(staging, "jobs/migrate"), false)
}

func TestAHookJobRunsBeforeTheWorkloadChanges(t *testing.T) {
	w := parallel(t, staging)
	release := func(job, deployment string) string {
		return f.Job("NS/migrate, annotations: {helm.sh/hook: pre-upgrade}", job, "") + web(deployment)
	}
	w.push("fleet.yaml", rolling, "app.yaml", release("job:1", "web:1"))
	w.once(0)
	w.push("app.yaml", release("job:broken", "web:2"))
	w.once(1)
	w.equal("image", w.field(staging, "deployments/web", image), "web:1")
	w.push("app.yaml", release("job:3", "web:2"))
	w.once(0)
	w.equal("image", w.field(staging, "deployments/web", image), "web:2")
}

func TestAChartThatRendersDifferentlyEachTimeRotatesNothing(t *testing.T) {
	w := parallel(t, staging)
	chart := func(version string) string {
		return f.Own("HelmChart", "db", "chart: chart, namespace: NS, values: {version: "+version+"}")
	}
	w.push("fleet.yaml", rolling, "db.yaml", chart("v1"), "chart/Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0\n", "chart/templates/all.yaml", `
apiVersion: v1
kind: Secret
metadata: {name: db, labels: {version: "{{ .Values.version }}"}, annotations: {day: "{{ now | date "2006-01-02" }}"}}
stringData: {password: "{{ randAlphaNum 24 }}"}
`)
	w.once(0)
	password := w.field(staging, "secrets/db", "/data/password")
	w.equal("the password's length in base64", len(password), 32)
	w.writes(staging)
	w.push("README.md", "No manifest changes.")
	w.once(0)
	w.equal("writes and snapshots", fmt.Sprint(w.writes(staging), len(w.placement().Snapshots)), "[] 1")
	w.push("db.yaml", chart("v2"))
	w.once(0)
	w.equal("label", w.field(staging, "secrets/db", "/metadata/labels/version"), "v2")
	w.equal("password", w.field(staging, "secrets/db", "/data/password"), password)
}

// admit registers a webhook for one resource in the world's namespace.
func (w *world) admit(group, plural string, review func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var exchange admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&exchange) == nil {
			response := review(exchange.Request)
			response.UID, exchange.Request, exchange.Response = exchange.Request.UID, nil, &response
			_ = json.NewEncoder(out).Encode(exchange)
		}
	}))
	w.t.Cleanup(server.Close)
	const hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
	// The CA is filled in after the rest is expanded, since base64 may hold any letters.
	manifest := w.expand(f.Doc("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "NS", fmt.Sprintf(
		`webhooks: [{name: test.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q, caBundle: "<ca>"}, `+
			`namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}, rules: [{operations: [CREATE, UPDATE], apiGroups: [%q], apiVersions: [v1], resources: [%s]}]}]`,
		server.URL, group, plural)))
	ca := strings.ReplaceAll(base64.StdEncoding.EncodeToString(certificateOf(server)), "NS", `N\x53`)
	w.request(staging, http.MethodPost, hooks, "", "application/yaml", strings.Replace(manifest, "<ca>", ca, 1))
}

func TestSecretValuesReachTheClusterAndNothingElse(t *testing.T) {
	w := parallel(t, staging)
	const inSecret, inOverride, denied = "marker-in-secret", "marker-in-override", "marker-denied"
	override := f.Override("Secret", "NS/db", f.Rule("", f.Patch("add", "/stringData/token", inOverride)))
	w.admit("", "secrets", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: request.Name != "denied", Result: &metav1.Status{Message: string(request.Object.Raw)}}
	})
	first := w.push("fleet.yaml", rolling, "app.yaml", f.Secret("NS/db", inSecret)+override)
	w.once(0)
	encoded := func(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) }
	w.equal("token", w.field(staging, "secrets/db", "/data/token"), encoded(inOverride))

	// After a restart the values come from the snapshot's own commit.
	w.push("more.yaml", "a: [")
	w.edit(staging, "someone", "secrets/db", `{"data":{"password":"eA=="}}`)
	w.once(1)
	w.equal("the repaired password", w.field(staging, "secrets/db", "/data/password"), encoded(inSecret))
	w.push("more.yaml", f.Secret("NS/denied", denied)+f.Doc("v1", "Secret", "NS/malformed", "dta: {password: "+denied+"}"), "app.yaml", f.Secret("NS/db", inSecret+"-2")+override)
	w.once(1)
	w.equal("the new password", w.field(staging, "secrets/db", "/data/password"), encoded(inSecret+"-2"))

	everything := w.log() + w.statusHistory() + w.cli(0, "plan --base "+first) + w.cli(0, "status NS -o json") + w.cli(0, "render . --cluster staging")
	w.contains("the plan", everything, "update Secret NS/db (secret values change)")
	for _, marker := range []string{inSecret, inOverride, denied} {
		if i := slices.IndexFunc([]string{marker, encoded(marker)[:16]}, func(s string) bool { return strings.Contains(everything, s) }); i >= 0 {
			t.Errorf("%s has leaked, in spelling %d", marker, i)
		}
	}
}

// It is not parallel: while an aggregated API is broken, no namespace can be deleted.
func TestABrokenAPIHurtsOnlyThePlacementsThatUseIt(t *testing.T) {
	w := newWorld(t, "", staging)
	w.push("fleet.yaml", rolling+app("v1"), "widgets.yaml", widgetDefinition("", "", "")+strings.ReplaceAll(widget(""), "namespace: NS", "namespace: NS-b")+
		strings.ReplaceAll(withDefinitions, "name: NS", "name: NS-b"))
	w.once(0)
	const services = "/apis/apiregistration.k8s.io/v1/apiservices"
	w.request(staging, http.MethodPost, services, "", "application/yaml", f.Doc("apiregistration.k8s.io/v1", "APIService", "v1.broken.example.com",
		"spec: {group: broken.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: NS, name: none}}"))
	defer w.remove(staging, services+"/v1.broken.example.com")
	w.proxies[staging].setFault(func(out http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		broken := strings.HasPrefix(r.URL.Path, w.expand("/apis/NS.example.com"))
		if broken {
			http.Error(out, "conversion webhook failed", http.StatusServiceUnavailable)
		}
		return broken
	})
	const instance = "/apis/NS.example.com/v1/namespaces/NS-b/widgets/one"
	w.push("fleet.yaml", rolling+app("v2"), "widgets.yaml", widgetDefinition("", "", "")+strings.ReplaceAll(withDefinitions, "name: NS", "name: NS-b"))
	w.start()
	w.awaitField(staging, "configmaps/app", "/data/v", "v2")
	w.eventually("the failure is on record", func() bool {
		return strings.Contains(w.record().Placements[w.ns+"-b"].Status.Message, "cannot be pruned")
	})
	w.equal("the inventory, which a failed discovery must not shrink", w.record().Placements[w.ns+"-b"].Binding(staging).Inventory, "[0 1]")
	w.proxies[staging].mend()
	w.awaitGone(staging, instance)
}
