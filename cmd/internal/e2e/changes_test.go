package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// This file is about the changes that an apply cannot make, that a server ignores, and that are someone else's.

const container = "/spec/template/spec/containers/0"

// idle is a Deployment with no pods, and more fields for its container and for itself.
func idle(fields, spec string) string {
	return strings.Replace(f.Workload("Deployment", "NS/web", "web:1", "replicas: 0, "+spec), `"web:1"`, `"web:1", `+fields, 1)
}

func (w *world) editLists(manager, name, patch string) {
	w.t.Helper()
	w.request(staging, http.MethodPatch, name, "fieldManager="+manager, "application/strategic-merge-patch+json", patch)
}

func TestSomeoneElsesFieldMakesWayOnlyForAForcedChange(t *testing.T) {
	s := newSeries(t)
	s.settings.Strategy.Type = api.ServerSideApply
	s.rollOut(idle("", ""))
	s.edit(staging, "tuner", "deployments/web", `{"spec":{"minReadySeconds":3,"strategy":{"rollingUpdate":{"maxSurge":7}}}}`)
	s.release(idle("", "strategy: {type: Recreate}"))
	s.says(record.Rejected, "spec.strategy.rollingUpdate")
	s.settings.Strategy.Type = api.ClientSideApply
	s.rollOut(idle("", "strategy: {type: Recreate}"))
	s.has("deployments/web", "/spec/strategy", `{"type":"Recreate"}`)
	s.has("deployments/web", "/spec/minReadySeconds", "3")
}

func TestRepeatedKeysAreKeptBesideWhatOthersAdd(t *testing.T) {
	s := newSeries(t)
	const twice = "env: [{name: A, value: '1'}, {name: A, value: '%s'}]"
	s.rollOut(idle(fmt.Sprintf(twice, "2"), ""))
	s.editLists("mesh", "deployments/web", `{"spec":{"template":{"spec":{"initContainers":[{"name":"mesh","image":"mesh"}]}}}}`)
	s.rollOut(idle(fmt.Sprintf(twice, "3"), ""))
	const want = `[{"name":"A","value":"1"},{"name":"A","value":"3"}]`
	s.has("deployments/web", container+"/env", want)
	s.request(staging, http.MethodPatch, "deployments/web", "fieldManager=kubectl-edit", "application/json-patch+json",
		`[{"op":"replace","path":"`+container+`/env/1/value","value":"drifted"}]`)
	s.awaitField(staging, "deployments/web", container+"/env", want)
	s.release(idle(fmt.Sprintf(twice, "3"), "template2: {}"))
	s.says(record.Rejected, "template2")
	s.rollOut(idle("", ""))
	s.has("deployments/web", container+"/env", absent)
	s.has("deployments/web", "/spec/template/spec/initContainers/0/name", "mesh")
}

func TestAFieldThatLeavesGitGoesUnlessSomeoneElseAppliesIt(t *testing.T) {
	s := newSeries(t)
	settings := func(data string) string { return f.Doc("v1", "ConfigMap", "NS/app", "data: {"+data+"}") }
	s.rollOut(settings("a: x, b: x, c: x"))
	s.kubectlApply(staging, settings("a: x"), "--server-side")
	s.kubectlApply(staging, settings("b: x"), "--server-side", "--field-manager", "operator")
	s.rollOut(settings("c: x"))
	s.has("configmaps/app", "/data", `{"b":"x","c":"x"}`)
}

func TestAFieldLeavesWithGitThoughTheManagersWereLost(t *testing.T) {
	for name, managers := range map[string]string{
		"erased":   `[{}]`,
		"restored": `[{"manager":"restorer","operation":"Update","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{"f:data":{".":{},"f:v":{},"f:old":{}}}}]`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSeries(t)
			s.rollOut(f.Doc("v1", "ConfigMap", "NS/app", "data: {v: v1, old: x}"))
			s.Close()
			s.edit(staging, "someone", "configmaps/app", `{"metadata":{"managedFields":`+managers+`}}`)
			s.release(app("v2"))
			s.restart()
			s.until("it is healthy", s.isClean)
			s.has("configmaps/app", "/data", `{"v":"v2"}`)
		})
	}
}

func TestManagersOfVersionsThatAreGoneStopNoChange(t *testing.T) {
	s := newSeries(t)
	definition := func(versions ...string) string {
		var list []string
		for _, name := range versions {
			list = append(list, fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}", name, name == "v1"))
		}
		return f.Doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.NS.example.com",
			"spec: {group: NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: ["+strings.Join(list, ", ")+"]}")
	}
	at := func(version string) string { return "/apis/NS.example.com/" + version + "/namespaces/NS/widgets/one" }
	s.rollOut(definition("v1alpha1", "v1beta1", "v1") + strings.Replace(widget("size: 1, old: true"), "/v1", "/v1alpha1", 1))
	s.edit(staging, "operator", at("v1beta1"), `{"spec":{"theirs":1}}`)
	s.edit(staging, "operator", at("v1"), `{"spec":{"also":1}}`)
	s.Close()
	s.kubectlApply(staging, definition("v1"))
	s.awaitGone(staging, at("v1beta1"))
	s.release(definition("v1") + widget("size: 2"))
	s.restart()
	s.until("it is healthy", s.isClean)
	s.has("widgets/one", "/spec", `{"also":1,"size":2,"theirs":1}`)
}

func TestAFieldBehindAFeatureGateIsNamedUntilItIsIgnored(t *testing.T) {
	s := newSeries(t)
	const field = "spec.updateStrategy.rollingUpdate.maxUnavailable"
	db := f.Workload("StatefulSet", "NS/db", "db:1", "replicas: 0, updateStrategy: {rollingUpdate: {maxUnavailable: 2}}")
	s.release(db)
	s.says(record.Rejected, field+" and ignored it")
	s.restart()
	s.says(record.Rejected, field)
	s.equal("writes after a restart", s.stored, "[]")
	s.settings.IgnoreFields = []api.IgnoreRule{{Kind: "StatefulSet", Paths: []string{"/" + strings.ReplaceAll(field, ".", "/")}}}
	s.rollOut(db)
}

func TestAChangeThatAdmissionUndoesIsNamedAndLandsOnceItStops(t *testing.T) {
	for name, tc := range map[string]struct{ patch, field string }{
		"it keeps the old value": {`[{"op":"replace","path":"/data/v","value":"v1"}]`, "data.v"},
		"it drops a key":         {`[{"op":"remove","path":"/data/w"}]`, "data.w"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSeries(t)
			s.rollOut(app("v1"))
			var meddles atomic.Bool
			meddles.Store(true)
			s.admitAfterWait("", "configmaps", f.Doc("v1", "ConfigMap", "NS/probe", "data: {v: x, w: x}"), func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
				if !meddles.Load() {
					return admissionv1.AdmissionResponse{Allowed: true}
				}
				return admissionv1.AdmissionResponse{Allowed: true, Patch: []byte(tc.patch), PatchType: new(admissionv1.PatchTypeJSONPatch)}
			})
			s.release(f.Doc("v1", "ConfigMap", "NS/app", "data: {v: v2, w: new}"))
			s.says(record.Rejected, tc.field+" and ignored it")
			s.restart()
			s.says(record.Rejected, tc.field)
			meddles.Store(false)
			s.says(record.Healthy, "")
			s.has("configmaps/app", "/data", `{"v":"v2","w":"new"}`)
		})
	}
}

// admitAfterWait is admit, and returns once the webhook is called for a probe.
func (w *world) admitAfterWait(group, plural, probe string, review func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse) {
	var called atomic.Bool
	w.admit(group, plural, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		called.Store(true)
		return review(request)
	})
	w.eventually("the webhook is in force", func() bool {
		w.exchange(staging, http.MethodPost, plural, "dryRun=All", "application/yaml", probe)
		return called.Load()
	})
}

func TestAServiceStopsBeingHeadlessOnlyByBeingRecreated(t *testing.T) {
	s := newSeries(t)
	s.rollOut(service("NS/db", "clusterIP: None"))
	s.release(service("NS/db", ""))
	s.says(record.Rejected, "spec.clusterIP cannot change")
	s.rollOut(service("NS/db"+recreatable, ""))
	s.contains("its address", s.field(staging, "services/db", "/spec/clusterIP"), "10.96.")
}

func TestStepsThatSomeoneReordersArePutBack(t *testing.T) {
	s := newSeries(t)
	s.rollOut(strings.Replace(idle("", ""), "containers:", "initContainers: [{name: migrate, image: a}, {name: seed, image: a}], containers:", 1))
	const steps = "/spec/template/spec/initContainers"
	s.request(staging, http.MethodPatch, "deployments/web", "", "application/json-patch+json", `[{"op":"move","from":"`+steps+`/1","path":"`+steps+`/0"}]`)
	s.awaitField(staging, "deployments/web", steps+"/0/name", "migrate")
}

func TestAdoptionRemovesASecretsKeyThatWasAppliedAsText(t *testing.T) {
	s := newSeries(t)
	s.kubectlApply(staging, f.Doc("v1", "Secret", "NS/db", "stringData: {a: x, b: x}"), "--server-side")
	s.rollOut(f.Doc("v1", "Secret", "NS/db", "data: {a: eA==}"))
	s.has("secrets/db", "/data", `{"a":"eA=="}`)
}

func TestAFalseThatSomeoneRemovesIsPutBack(t *testing.T) {
	s := newSeries(t)
	s.rollOut(f.Doc("v1", "ServiceAccount", "NS/app", "automountServiceAccountToken: false"))
	s.edit(staging, "kubectl-edit", "serviceaccounts/app", `{"automountServiceAccountToken":null}`)
	s.awaitField(staging, "serviceaccounts/app", "/automountServiceAccountToken", "false")
}

func TestAnInjectorsValuesStayAndDriftIsStillRepaired(t *testing.T) {
	s := newSeries(t)
	server := httptest.NewTLSServer(nil)
	server.Close()
	bundle := func(copies int) string {
		return base64.StdEncoding.EncodeToString([]byte(strings.Repeat(string(certificateOf(server)), copies)))
	}
	// Base64 may hold the letters that stand for the namespace.
	quoted := func(text string) string { return `"` + strings.ReplaceAll(text, "NS", `N\u0053`) + `"` }
	const hooks, ca = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/NS", "/webhooks/0/clientConfig/caBundle"
	content := func(release, metadata, caBundle string) string {
		// With no rules, nothing calls it.
		return f.Doc("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "NS, labels: {release: "+release+"}"+metadata,
			"webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore, clientConfig: {url: "+server.URL+", caBundle: "+quoted(caBundle)+"}}]") +
			f.Doc("v1", "Secret", "NS/tls, labels: {release: "+release+"}", `data: {tls.crt: "", other: YQ==}`) +
			f.Doc("rbac.authorization.k8s.io/v1", "ClusterRole", "NS, labels: {release: "+release+"}", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {for: NS}}]}\nrules: []")
	}
	inject := func(manager, fields string) {
		s.editLists(manager, hooks, `{"webhooks":[{"name":"a.example.com",`+fields+`"clientConfig":{"caBundle":`+quoted(bundle(2))+`}}]}`)
	}
	holds := func(copies int) func() bool {
		return func() bool { return s.field(staging, hooks, ca) == bundle(copies) }
	}
	const role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/NS"
	s.rollOut(content("a", "", "Cg=="))
	inject("injector", `"failurePolicy":"Fail",`)
	s.edit(staging, "rotator", "secrets/tls", `{"data":{"tls.crt":"eA==","other":"eA=="}}`)
	s.edit(staging, "aggregator", role, `{"rules":[{"apiGroups":[""],"resources":["pods"],"verbs":["get"]}]}`)
	s.rollOut(content("b", "", "Cg=="))
	s.equal("over a placeholder", fmt.Sprint(holds(2)(), " ", s.field(staging, hooks, "/webhooks/0/failurePolicy")), "true Fail")
	s.awaitField(staging, "secrets/tls", "/data", `{"other":"YQ==","tls.crt":"eA=="}`)
	s.has(role, "/rules/0/verbs", `["get"]`)

	s.rollOut(content("c", "", bundle(1)))
	s.equal("git's own CA", holds(1)(), true)
	inject("injector", "")
	s.until("a CA that nobody asked for is drift", holds(1))

	s.rollOut(content("d", ", annotations: {cert-manager.io/inject-ca-from: NS/ca}", bundle(1)))
	inject("injector", "")
	s.rollOut(content("e", ", annotations: {cert-manager.io/inject-ca-from: NS/ca}", bundle(1)))
	s.equal("one that was asked for", holds(2)(), true)
	s.request(staging, http.MethodPatch, hooks, "fieldManager=injector", "application/json-patch+json", `[{"op":"remove","path":"`+ca+`"}]`)
	s.until("git's returns when the injector lets go", holds(1))
}

func autoscaler(id, target string) string {
	return f.Doc("autoscaling/v2", "HorizontalPodAutoscaler", id, "spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "+target+"}}")
}

func TestACountIsAnAutoscalersForAsLongAsThatIsThere(t *testing.T) {
	sized := func(release string) string {
		return f.Workload("Deployment", "NS/web, labels: {release: "+release+"}", "web:1", "replicas: 1")
	}
	for name, tc := range map[string]struct {
		manager, count string
		byHand         bool
		// after is what git has in the autoscaler's place.
		after string
	}{
		"it leaves git":                   {manager: "kube-controller-manager", count: "2"},
		"it is turned to another":         {manager: "kube-controller-manager", count: "2", after: autoscaler("NS/web", "other")},
		"an unknown manager acts for it":  {manager: "vpa-recommender", count: "2"},
		"it is not in git":                {manager: "kube-controller-manager", count: "2", byHand: true},
		"it is not in git, and is asleep": {manager: "keda", count: "0", byHand: true},
	} {
		t.Run(name, func(t *testing.T) {
			s, placed := newSeries(t), autoscaler("NS/web", "web")
			if tc.byHand {
				s.kubectlApply(staging, placed)
				placed = ""
			}
			s.rollOut(sized("a") + placed)
			s.edit(staging, tc.manager, "deployments/web/scale", `{"spec":{"replicas":`+tc.count+`}}`)
			s.rollOut(sized("b") + placed)
			s.has("deployments/web", "/spec/replicas", tc.count)
			if tc.byHand {
				s.remove(staging, "horizontalpodautoscalers/web")
				s.restart()
			} else {
				s.release(sized("b") + tc.after)
			}
			s.awaitField(staging, "deployments/web", "/spec/replicas", "1")
		})
	}
}

func TestAClaimThatWaitsForItsFirstConsumerHoldsNothingUp(t *testing.T) {
	s := newSeries(t)
	class := func(name, mode string) string {
		return f.Doc("storage.k8s.io/v1", "StorageClass", "NS-"+name, "provisioner: example.com/none\nvolumeBindingMode: "+mode)
	}
	unused := func(name string) string {
		return claim("NS/"+name+", annotations: {"+sandbox.FateAnnotation+": "+sandbox.Slow+"}", "NS-"+name)
	}
	s.rollOut(class("late", "WaitForFirstConsumer") + unused("late"))
	s.has("persistentvolumeclaims/late", "/status/phase", "Pending")
	s.release(class("soon", "Immediate") + unused("soon"))
	s.says(record.Starting, "it is not bound")
}

func TestAdoptionReportsWhatItWouldRemove(t *testing.T) {
	for field, theirs := range map[string]string{
		container + "/env":                                   idle("env: [{name: ONLY_LIVE, value: x}]", ""),
		container + "/resources":                             idle("resources: {limits: {cpu: 1}}", ""),
		"/spec/minReadySeconds":                              idle("", "minReadySeconds: 9"),
		"/metadata/annotations/example.kubernetes.io~1guard": strings.Replace(idle("", ""), "name: web,", "name: web, annotations: {example.kubernetes.io/guard: x},", 1),
		"": idle("imagePullPolicy: IfNotPresent, livenessProbe: null", "revisionHistoryLimit: 10"),
	} {
		t.Run(field, func(t *testing.T) {
			s := newSeries(t)
			s.settings.Strategy.WhenToTakeOver = api.IfNoDiff
			s.kubectlApply(staging, theirs)
			s.edit(staging, "operator", "deployments/web", `{"metadata":{"labels":{"stays":"anyway"}}}`)
			if s.release(idle("", "")); field == "" {
				s.says(record.Healthy, "")
				return
			}
			s.says(record.Rejected, "IfNoDiff")
			s.equal("the differences", s.report(s.ns).Diffs[0].ObservedDiffs[0].Path+fmt.Sprint(len(s.report(s.ns).Diffs[0].ObservedDiffs)), field+"1")
			s.equal("writes", s.stored, "[]")
		})
	}
}
