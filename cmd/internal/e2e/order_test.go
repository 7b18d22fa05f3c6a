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
	"github.com/fleetwave/fleetwave/internal/model/work"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// This file is about the order of deleting.

const recreatable = ", annotations: {fleetwave.dev/recreate: enabled}"

func service(id, spec string) string {
	return f.Doc("v1", "Service", id, "spec: {ports: [{port: 80}], "+spec+"}")
}

// mounting is a workload whose pods use a ConfigMap, with that.
func mounting(kind, image, config, spec string) string {
	return f.ConfigMap("NS/"+config, "x") + strings.Replace(f.Workload(kind, "NS/web", image, spec), "containers:", "volumes: [{name: v, configMap: {name: "+config+"}}], containers:", 1)
}

func TestWhatOldPodsUseOutlivesThem(t *testing.T) {
	for kind, spec := range map[string]string{
		"StatefulSet": "replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}", "DaemonSet": "updateStrategy: {type: OnDelete}", "Deployment": "paused: true",
	} {
		t.Run(kind, func(t *testing.T) {
			s := newSeries(t)
			first := strings.Replace(spec, "paused: true", "", 1)
			s.rollOut(mounting(kind, "web:1", "one", first) + f.ConfigMap("NS/unused", "x"))
			s.release(mounting(kind, "web:2", "two", spec))
			s.says(record.Healthy, "it stays while old pods of "+kind+" NS/web may use it")
			s.awaitGone(staging, "configmaps/unused")
			s.equal("whether the old ConfigMap is there", s.exists(staging, "configmaps/one"), true)
			s.rollOut(mounting(kind, "web:2", "two", ""))
			s.has("configmaps/one", "/metadata/uid", absent)
		})
	}
}

func TestNothingIsPrunedWhileTheClusterIsNotHealthy(t *testing.T) {
	s := newSeries(t)
	s.rollOut(mounting("Deployment", "web:1", "one", "") + f.Secret("NS/old", "x"))
	s.release(mounting("Deployment", "web:broken", "two", ""))
	s.says(record.Ailing, "it stays until the cluster is healthy")
	s.equal("leftovers", s.report(s.ns).Leftovers, 2)
}

func TestWhatBlocksItsReplacementGoesFirst(t *testing.T) {
	limited := f.Doc("v1", "LimitRange", "NS/small", "spec: {limits: [{type: Container, max: {memory: 1Gi}}]}")
	for name, tc := range map[string]struct{ old, next string }{
		"a cluster IP": {old: service("NS/old", "clusterIP: 10.96.0.77"), next: service("NS/new", "clusterIP: 10.96.0.77")},
		"a node port": {
			old:  strings.Replace(service("NS/old", "type: NodePort"), "port: 80", "port: 80, nodePort: 30007", 1),
			next: strings.Replace(service("NS/new", "type: NodePort"), "port: 80", "port: 80, nodePort: 30007", 1),
		},
		"a limit": {old: limited, next: strings.Replace(web("web:1"), `"web:1"`, `"web:1", resources: {limits: {memory: 2Gi}}`, 1)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSeries(t)
			s.rollOut(tc.old)
			s.rollOut(tc.next)
		})
	}
}

func TestARefusalThatPruningWillEndFailsNoRelease(t *testing.T) {
	s := newSeries(t)
	s.rollOut(service("NS/old", "clusterIP: 10.96.0.79"))
	s.edit(staging, "cloud", "services/old", `{"metadata":{"finalizers":["example.com/balancer"]}}`)
	s.settings.Prune = false
	s.release(service("NS/new", "clusterIP: 10.96.0.79"))
	s.says(record.Rejected, "already allocated")
	s.settings.Prune = true
	s.Assign(staging, map[string]*work.Assignment{s.ns: new(s.settings)})
	s.says(record.Starting, "it waits for Service NS/old to be pruned")
	s.edit(staging, "cloud", "services/old", `{"metadata":{"finalizers":null}}`)
	s.until("it is healthy", s.isClean)
}

func TestAServiceKeepsItsAddressFromASuccessorThatCannotBeCreated(t *testing.T) {
	s := newSeries(t)
	s.rollOut(service("NS/old", "clusterIP: 10.96.0.78"))
	s.release(service("NS/new", "clusterIP: 10.96.0.78, sessionAffinity: Sometimes"))
	s.says(record.Rejected, "it stays until the cluster is healthy")
	s.equal("whether the old one is there", s.exists(staging, "services/old"), true)
}

func labelled(workload, labels string) string {
	return strings.Replace(workload, "}}, spec: {containers", ", "+labels+"}}, spec: {containers", 1)
}

func TestAServiceSelectsTheOldPodsUntilTheNewAreHealthy(t *testing.T) {
	for name, tc := range map[string]struct{ next, selector, meanwhile string }{
		"the pods' label changes": {labelled(web("web:slow"), "tier: new"), "tier: new", `{"app":"web"}`},
		"it gains a label":        {labelled(web("web:slow"), "tier: old, zone: a"), "tier: old, zone: a", `{"tier":"old"}`},
		"the workload is renamed": {f.Workload("Deployment", "NS/shop", "web:slow", ""), "app: shop", `{"tier":"old"}`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSeries(t)
			s.rollOut(labelled(web("web:1"), "tier: old") + service("NS/web", "selector: {tier: old}"))
			s.release(tc.next + service("NS/web", "selector: {"+tc.selector+"}"))
			s.says(record.Starting, "pods updated")
			s.restart()
			s.says(record.Starting, "pods updated")
			s.has("services/web", "/spec/selector", tc.meanwhile)
			s.until("it is healthy", func() bool { s.setFate(staging, sandbox.Fine); return s.isClean() })
			s.equal("its selector", fmt.Sprint(s.parse("s: "+s.field(staging, "services/web", "/spec/selector"))), fmt.Sprint(s.parse("s: {"+tc.selector+"}")))
		})
	}
}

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
