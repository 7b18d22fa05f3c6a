package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

const recreatable = ", annotations: {fleetwave.dev/recreate: enabled}"

func TestRecreatingAWorkloadLeavesItsPodsToItsSuccessor(t *testing.T) {
	reselected := func(kind, image, spec string) string {
		return strings.ReplaceAll(f.Workload(kind, "NS/web"+recreatable, image, spec), "{app: web}", "{app: web, tier: new}")
	}
	for kind, spec := range map[string]string{"Deployment": "replicas: 2", "StatefulSet": "replicas: 2", "DaemonSet": "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}"} {
		t.Run(kind, func(t *testing.T) {
			s := newSeries(t)
			s.rollOut(f.Workload(kind, "NS/web", "web:1", spec))
			first := "pods/" + s.pods(staging)[0]
			uid, count := s.uid(staging, first), len(s.pods(staging))
			s.release(reselected(kind, "web:broken", spec))
			s.says(record.Ailing, "cannot be pulled")
			s.equal("an old pod, while the new ones fail", s.uid(staging, first), uid)
			s.until("no old pod is left", func() bool {
				s.setFate(staging, sandbox.Fine)
				pods := s.pods(staging)
				return s.isClean() && len(pods) == count &&
					!slices.ContainsFunc(pods, func(pod string) bool { return s.field(staging, "pods/"+pod, "/spec/containers/0/image") == "web:1" })
			})
		})
	}
}

func TestRecreatingDeletesNoDataAndNothingThatCannotComeBack(t *testing.T) {
	s := newSeries(t)
	s.rollOut(claim("NS/data", "slow") + f.Job("NS/once", "job:1", ""))
	uids := func() string { return s.uid(staging, "persistentvolumeclaims/data") + s.uid(staging, "jobs/once") }
	before := uids()
	s.release(claim("NS/data"+recreatable, "fast") + f.Job("NS/once", "job:1", ""))
	s.says(record.Rejected, "fleetwave.dev/prune: enabled to have it deleted with its data")
	s.admitAfterWait("batch", "jobs", f.Job("NS/probe", "job:1", ""), func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: request.Operation != admissionv1.Create, Result: &metav1.Status{Code: http.StatusForbidden, Message: "no new jobs"}}
	})
	s.release(claim("NS/data", "slow") + f.Job("NS/once"+recreatable, "job:2", ""))
	s.says(record.Rejected, "no new jobs")
	s.equal("UIDs", uids(), before)
}

func claimTemplate(name, size string) string {
	return "{metadata: {name: " + name + "}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: " + size + "}}}}"
}

func TestAStatefulSetThatIsRecreatedKeepsItsCountAndItsClaims(t *testing.T) {
	s := newSeries(t)
	db := func(service string, claims ...string) string {
		return f.Workload("StatefulSet", "NS/db"+recreatable, "db:1", "serviceName: "+service+", volumeClaimTemplates: ["+strings.Join(claims, ", ")+"], "+
			"persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Delete}")
	}
	uids := func(names ...string) (all []string) {
		for _, name := range names {
			all = append(all, s.uid(staging, name))
		}
		return all
	}
	s.rollOut(db("a", claimTemplate("data", "1Gi")))
	s.edit(staging, "scaler", "statefulsets/db/scale", `{"spec":{"replicas":3}}`)
	s.awaitField(staging, "statefulsets/db", "/status/availableReplicas", "3")
	const lastClaim = "persistentvolumeclaims/data-db-2"
	before := uids(lastClaim, "pods/db-2")
	s.rollOut(db("a", claimTemplate("data", "2Gi")))
	s.equal("the last claim and pod", uids(lastClaim, "pods/db-2"), before)
	s.has("statefulsets/db", "/spec/replicas", "3")

	s.rollOut(db("b", claimTemplate("data", "2Gi")))
	s.has("pods/db-0", "/spec/subdomain", "b")
	s.release(db("b", claimTemplate("data", "2Gi"), claimTemplate("logs", "1Gi")))
	s.says(record.Starting, "pod db-0 lacks the claim logs")
	s.equal("the last claim", uids(lastClaim), before[:1])
}

func TestAClaimOutlivesTheRecreationOfWhatOwnsOrMountsIt(t *testing.T) {
	s := newSeries(t)
	definition := widgetDefinition("", `size: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf, message: it cannot be modified}]}`, "")
	owner := func(size string) string {
		return f.Doc("NS.example.com/v1", "Widget", "NS/one"+recreatable, "spec: {size: "+size+"}")
	}
	s.rollOut(definition + owner("1"))
	s.kubectlApply(staging, claim("NS/owned, ownerReferences: [{apiVersion: NS.example.com/v1, kind: Widget, name: one, uid: '"+s.uid(staging, "widgets/one")+"'}]", "standard"))
	s.rollOut(definition + owner("2"))
	s.has("persistentvolumeclaims/owned", "/metadata/ownerReferences", absent)
	s.equal("whether the claim is there", s.exists(staging, "persistentvolumeclaims/owned"), true)

	const expendable = "NS/data, annotations: {fleetwave.dev/recreate: enabled, fleetwave.dev/prune: enabled}"
	user := strings.Replace(web("web:1"), "containers:", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers:", 1)
	s.rollOut(user + claim(expendable, "slow"))
	s.release(user + claim(expendable, "fast"))
	s.says(record.Rejected, "would wait for ever for the pods of Deployment NS/web")
}

func TestBatchesRefuseWhatWouldNeedTheirWorkloadRecreated(t *testing.T) {
	reselected := func(workload string) string {
		return strings.ReplaceAll(workload, "{app: web}", "{app: web, tier: new}")
	}
	stateful := func(image, size string) string {
		return f.Workload("StatefulSet", "NS/web"+recreatable, image, "replicas: 2, volumeClaimTemplates: ["+claimTemplate("data", size)+"]")
	}
	for name, tc := range map[string]struct{ kind, old, next, selector string }{
		"a Deployment's selector":  {"Deployment", pods("Deployment", "web:1", 2), reselected(pods("Deployment", "web:2", 2)), "tier: new"},
		"a StatefulSet's selector": {"StatefulSet", stateful("web:1", "1Gi"), reselected(stateful("web:2", "1Gi")), "tier: new"},
		"a claim template":         {"StatefulSet", stateful("web:1", "1Gi"), stateful("web:2", "2Gi"), "app: web"},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t, canary)
			w.start()
			w.rollOut("fleet.yaml", batched("")+rollout(tc.kind, twoSteps), "app.yaml", tc.old+service("NS/web", "selector: {app: web}"))
			before := w.podIDs("web:1")
			w.awaitState(w.push("app.yaml", tc.next+service("NS/web", "selector: {"+tc.selector+"}")), record.Failed, "cannot change in batches")
			w.equal("the pods and the selector", fmt.Sprint(w.podIDs("web:1"), w.field(canary, "services/web", "/spec/selector")), fmt.Sprint(before, `{"app":"web"}`))
			w.rollOut("app.yaml", tc.old+service("NS/web", "selector: {app: web}"))
		})
	}
}
