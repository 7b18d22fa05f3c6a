package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// This file is about the order of deleting.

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

func TestAnAddressMovesOnlyToPodsThatAreReady(t *testing.T) {
	s := newSeries(t)
	named := func(name, image string) string {
		return f.Workload("Deployment", "NS/"+name, image, "") + service("NS/"+name, "clusterIP: 10.96.0.80, selector: {app: "+name+"}")
	}
	s.rollOut(named("old", "web:1"))
	s.release(named("new", "web:broken"))
	s.says(record.Ailing, "cannot be pulled")
	s.equal("whether the old Service is there", s.exists(staging, "services/old"), true)
	s.rollOut(named("new", "web:2"))
}

func TestWhatAWorkloadStillNamesStays(t *testing.T) {
	s := newSeries(t)
	user := strings.Replace(web("web:1"), "containers:", "volumes: [{name: a, configMap: {name: needed}}, {name: b, configMap: {name: extra, optional: true}}], containers:", 1)
	s.rollOut(user + f.ConfigMap("NS/needed", "x") + f.ConfigMap("NS/extra", "x"))
	s.release(user)
	s.says(record.Healthy, "it stays while Deployment NS/web names it")
	s.awaitGone(staging, "configmaps/extra")
	s.rollOut(web("web:1"))
	s.has("configmaps/needed", "/metadata/uid", absent)
}

func TestWhatKeepsOldPodsAgainstGitIsNamed(t *testing.T) {
	s := newSeries(t)
	both := func(image string) string { return web(image) + f.Workload("StatefulSet", "NS/db", image, "") }
	s.rollOut(both("web:1"))
	s.edit(staging, "kubectl-rollout", "deployments/web", `{"spec":{"paused":true}}`)
	s.edit(staging, "someone", "statefulsets/db", `{"spec":{"updateStrategy":{"rollingUpdate":{"partition":1}}}}`)
	s.release(both("web:2"))
	s.says(record.Starting, "spec.paused, which git does not set, keeps its old pods; it was set by kubectl-rollout")
	s.edit(staging, "kubectl-rollout", "deployments/web", `{"spec":{"paused":false}}`)
	s.says(record.Starting, "partition, which git does not set")
	s.edit(staging, "someone", "statefulsets/db", `{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}`)
	s.release(both("web:broken"))
	s.eventually("its pod is broken", func() bool { return s.field(staging, "pods/db-0", "/status/message") == sandbox.Broken })
	s.release(both("web:3"))
	s.says(record.Starting, "its controller waits for the old pod db-0")
}
