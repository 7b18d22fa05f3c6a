package e2e

import (
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

var (
	webService = f.Doc("v1", "Service", "NS/web", "spec: {selector: {app: web}, ports: [{port: 80}]}")
	webIngress = f.Doc("networking.k8s.io/v1", "Ingress", "NS/web",
		"spec: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}")
	webRoute = f.Doc("gateway.networking.k8s.io/v1", "HTTPRoute", "NS/web", "spec: {rules: [{backendRefs: [{name: web, port: 80}]}]}")
)

const routeDefinition = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: httproutes.gateway.networking.k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, for a test"}
spec:
  group: gateway.networking.k8s.io
  scope: Namespaced
  names: {kind: HTTPRoute, plural: httproutes}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestTrafficFollowsEachStep(t *testing.T) {
	w := parallel(t, canary)
	w.kubectlApply(canary, routeDefinition)
	w.start()
	w.rollOut("fleet.yaml", batched(""), "net.yaml", webService+webIngress+webRoute, "app.yaml", pods("Deployment", "web:1", 3), "rollout.yaml", rollout("Deployment",
		"trafficRoutings: [{service: web, gracePeriodSeconds: 0, ingress: {name: web}, gateway: {httpRouteName: web}}], "+
			"steps: [{replicas: 1, matches: [{headers: [{name: user, value: beta}]}]}, {replicas: 2, traffic: 20%}]"))
	selected := func(service string) (images []string) {
		selector := strings.NewReplacer(`"`, "", "{", "", "}", "", ":", "=").Replace(w.field(canary, "services/"+service, "/spec/selector"))
		for _, pod := range w.items("pods", "labelSelector="+selector) {
			images = append(images, textAt(pod, "/spec/containers/0/image"))
		}
		return images
	}
	const nginx = "/metadata/annotations/nginx.ingress.kubernetes.io~1"

	w.push("app.yaml", pods("Deployment", "web:2", 3))
	w.awaitStep(1, "web:1=2 web:2=1")
	w.equal("the header", w.field(canary, "ingresses/web-canary", nginx+"canary-by-header-value"), "beta")
	w.equal("the extra rule", w.field(canary, "httproutes/web", "/spec/rules/1"),
		`{"backendRefs":[{"name":"web-canary","port":80}],"matches":[{"headers":[{"name":"user","value":"beta"}]}]}`)
	w.approve()
	w.awaitStep(2, "web:1=1 web:2=2")
	w.equal("stable endpoints", selected("web"), "[web:1]")
	w.equal("canary endpoints", selected("web-canary"), "[web:2 web:2]")
	w.equal("the weight", w.field(canary, "ingresses/web-canary", nginx+"canary-weight"), "20")
	w.equal("the rules", w.field(canary, "httproutes/web", "/spec/rules"),
		`[{"backendRefs":[{"name":"web","port":80,"weight":80},{"name":"web-canary","port":80,"weight":20}]}]`)
	w.tool("kubectl", canary, "", "rollout", "restart", "--namespace", w.ns, "deployment/web")
	w.awaitField(canary, "services/web", "/spec/selector", `{"app":"web"}`)
	w.approve()
	w.awaitPlain("", record.Current, "", "web:2=3")
	w.equal("endpoints", selected("web"), "[web:2 web:2 web:2]")
	w.equal("the rules", w.field(canary, "httproutes/web", "/spec/rules"), `[{"backendRefs":[{"name":"web","port":80}]}]`)
}

func TestAStatefulSetIsRoutedByRevisionAndComesBackStableIfDeleted(t *testing.T) {
	w := parallel(t, canary)
	w.start()
	w.rollOut("fleet.yaml", batched(""), "net.yaml", webService+webIngress, "app.yaml", pods("StatefulSet", "web:1", 3), "rollout.yaml", rollout("StatefulSet",
		"trafficRoutings: [{service: web, gracePeriodSeconds: 0, ingress: {name: web}}], steps: [{replicas: 1, traffic: 5%}]"))
	w.push("app.yaml", pods("StatefulSet", "web:2", 3))
	w.awaitStep(1, "web:1=2 web:2=1")
	const selects = "/spec/selector/controller-revision-hash"
	w.equal("the stable Service", w.field(canary, "services/web", selects), w.field(canary, "statefulsets/web", "/status/currentRevision"))
	w.equal("the canary Service", w.field(canary, "services/web-canary", selects), w.field(canary, "statefulsets/web", "/status/updateRevision"))
	deleted := w.uid(canary, "statefulsets/web")
	w.remove(canary, "statefulsets/web")
	w.eventually("the release has begun again", func() bool {
		uid := w.placement().Binding(canary).Batches[0].UID
		return uid != "" && uid != deleted
	})
	w.awaitStep(1, "web:1=2 web:2=1")
}

func TestKilledInEveryStateABatchLeavesNothingBehind(t *testing.T) {
	const (
		step    = " Progressing/Upgrading Progressing/Routing Progressing/Shrinking Progressing/Pausing"
		routing = "trafficRoutings: [{service: web, gracePeriodSeconds: 0, ingress: {name: web}}], "
	)
	begin := func(t *testing.T, steps string) *world {
		w := parallel(t, canary)
		w.push("fleet.yaml", batched(""), "net.yaml", webService+webIngress, "app.yaml", pods("Deployment", "web:1", 3), "rollout.yaml", rollout("Deployment", routing+steps))
		w.once(0)
		w.push("app.yaml", pods("Deployment", "web:2", 3))
		return w
	}
	end := func(w *world, states []string, want, census string) {
		w.t.Helper()
		w.equal("states in which it was killed", strings.Join(states, " "), want)
		w.awaitPlain("", record.Current, "", census)
		w.equal("the selector", w.field(canary, "services/web", "/spec/selector"), `{"app":"web"}`)
	}
	released := func(w *world) func() bool {
		return func() bool {
			batches := w.placement().Binding(canary).Batches
			return len(batches) == 1 && batches[0].Next != nil && batches[0].Next.Phase == record.BatchReleased
		}
	}
	t.Run("forwards", func(t *testing.T) {
		w := begin(t, "steps: [{replicas: 1, traffic: 10%, pause: {duration: 1}}, {replicas: 2, traffic: 50%, pause: {duration: 0}}]")
		end(w, w.killAtEveryPush(released(w)), "Progressing/Pinning"+step+step+
			" Finalising/RestoringTraffic Finalising/Promoting Finalising/RestoringWorkload Finalising/CleaningUp Released", "web:2=3")
	})
	t.Run("back", func(t *testing.T) {
		w := begin(t, "steps: [{replicas: 1, traffic: 10%}]")
		w.once(3)
		w.awaitCensus("web:1=2 web:2=1")
		w.push("app.yaml", pods("Deployment", "web:1", 3))
		end(w, w.killAtEveryPush(released(w)), "RollingBack/RestoringTraffic RollingBack/RestoringWorkload RollingBack/CleaningUp Released", "web:1=3")
	})
}
