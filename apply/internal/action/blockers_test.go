package action

import (
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/contents"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func TestWhatBlocksItsReplacement(t *testing.T) {
	pods := func(name, fields string) string {
		return strings.Replace(f.Workload("Deployment", "shop/"+name, "web", ""), "containers: [{", fields, 1)
	}
	const (
		onHost, onClaim = "containers: [{ports: [{hostPort: 80}], ", "volumes: [{persistentVolumeClaim: {claimName: data}}], containers: [{"
		quota           = "exceeded quota: small, requested: 1"
	)
	service := func(name, port string) string {
		return f.Doc("v1", "Service", "shop/"+name, "spec: {ports: [{nodePort: "+port+"}]}")
	}
	ingress := func(name string) string { return f.Doc("networking.k8s.io/v1", "Ingress", "shop/"+name, "") }
	class := func(name string) string {
		return f.Doc("scheduling.k8s.io/v1", "PriorityClass", name, "globalDefault: true")
	}
	guard := f.Doc("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "guard", "webhooks: [{name: a.example.com}]")
	user := pods("user", "volumes: [{configMap: {name: mounted}}], containers: [{")
	for _, tc := range []struct {
		name, leftover, wanted, refusal string
		unstarted, blocks               bool
	}{
		{"its node port", service("old", "30001"), service("new", "30001"), "port is already allocated", false, true},
		{"another node port", service("old", "30002"), service("new", "30001"), "port is already allocated", false, false},
		{"its node port, and another fault", service("old", "30001"), service("new", "30001"), "forbidden", false, false},
		{"the default class", class("old"), class("new"), "PriorityClass old is already marked as default. Only one default can exist", false, true},
		{"its host port", pods("old", onHost), pods("new", onHost), "", true, true},
		{"its host port, on another node", pods("old", onHost), pods("new", onHost), "", false, false},
		{"its claim", pods("old", onClaim), pods("new", onClaim), "", true, true},
		{"nothing in common", pods("old", onClaim), pods("new", onHost), "", true, false},
		{"a route that is named", ingress("old"), ingress("new"), "path / is already defined in ingress shop/old", false, true},
		{"a route whose name begins another", ingress("old"), ingress("new"), "path / is already defined in ingress shop/older", false, false},
		{"a route named like its namespace", ingress("shop"), ingress("new"), `it already fails in namespace "shop"`, false, false},
		{"the webhook that refuses", guard, ingress("new"), `admission webhook "a.example.com" denied the request`, false, true},
		{"another webhook", guard, ingress("new"), `admission webhook "b.example.com" denied the request`, false, false},
		{"the quota", f.Doc("v1", "ResourceQuota", "shop/small", ""), ingress("new"), quota, false, true},
		{"what uses the quota", pods("old", onHost), pods("new", onClaim), quota, false, true},
		{"a ConfigMap that uses the quota", f.ConfigMap("shop/unused", ""), f.ConfigMap("shop/new", ""), quota, false, true},
		{"one that pods need", f.ConfigMap("shop/mounted", ""), f.ConfigMap("shop/new", ""), quota, false, false},
	} {
		scene := newScene(rendering(t, tc.wanted), nil)
		scene.Inventory = map[int]*contents.Rendering{0: rendering(t, tc.leftover, user)}
		leftover := Found{target(t, tc.leftover), written{}.of(t, tc.leftover)}
		if got := scene.Blocks(leftover, Stuck{target(t, tc.wanted), tc.refusal, tc.unstarted}); got != tc.blocks {
			t.Errorf("%s: got %t", tc.name, got)
		}
	}
}

func TestANamespaceSaysWhatItsDeletionWaitsFor(t *testing.T) {
	const namespace = `{"spec":{"finalizers":["kubernetes"]},"status":{"conditions":[
		{"type":"NamespaceContentRemaining","status":"True","message":"1 widget is left"},{"type":"NamespaceDeletionContentFailure","status":"False","message":"fine"}]}}`
	if got := Finalizers([]byte(namespace)); got != "its deletion waits for finalizer kubernetes; 1 widget is left" {
		t.Errorf("got %q", got)
	}
}
