package sandbox

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// plane is one control plane, spoken to in plain HTTP.
type plane struct {
	t      *testing.T
	config *rest.Config
}

func startPlane(t *testing.T, options Options) plane {
	fleet, err := StartWith(t.Context(), t.TempDir(), options, "one")
	must(t, err)
	t.Cleanup(fleet.Close)
	return plane{t, fleet.Clusters["one"]}
}

func (p plane) send(method, path, manifest string) string {
	p.t.Helper()
	client, err := rest.HTTPClientFor(p.config)
	must(p.t, err)
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.config.Host+path, strings.NewReader(manifest))
	must(p.t, err)
	request.Header.Set("Content-Type", "application/yaml")
	response, err := client.Do(request)
	must(p.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	must(p.t, err)
	return string(reply)
}

// await repeats a request until the reply holds some words.
func (p plane) await(method, path, manifest, words string) (reply string) {
	p.t.Helper()
	err := wait.PollUntilContextTimeout(p.t.Context(), 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		reply = p.send(method, path, manifest)
		return strings.Contains(reply, words), nil
	})
	if err != nil {
		p.t.Fatalf("%s %s never held %q: %s", method, path, words, reply)
	}
	return reply
}

// convertsThroughWebhook has the server convert an object, and reports whether that reached our webhook on loopback.
func (p plane) convertsThroughWebhook() bool {
	var dialled atomic.Bool
	webhook := httptest.NewUnstartedServer(http.NotFoundHandler())
	webhook.Config.ConnState = func(net.Conn, http.ConnState) { dialled.Store(true) }
	webhook.Config.ErrorLog = log.New(io.Discard, "", 0)
	webhook.StartTLS()
	defer webhook.Close()
	definition := f.Doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", fmt.Sprintf(`spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q}}}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}`, webhook.URL))
	p.await(http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition, `"uid"`)
	p.await(http.MethodPost, "/apis/example.com/v2/widgets", f.Doc("example.com/v2", "Widget", "one", ""), "conversion webhook")
	return dialled.Load()
}

func TestAnOrdinaryServerCallsAWebhook(t *testing.T) {
	if !startPlane(t, Options{}).convertsThroughWebhook() {
		t.Error("the webhook was not dialled")
	}
}

func TestAClusterForCharts(t *testing.T) {
	p := startPlane(t, Options{Charts: true})
	if p.convertsThroughWebhook() {
		t.Error("the webhook was dialled")
	}

	const core, apps = "/api/v1/namespaces/default", "/apis/apps/v1/namespaces/default"
	p.send(http.MethodPost, core+"/services", f.Doc("v1", "Service", "web", "spec: {type: LoadBalancer, ports: [{port: 80}]}"))
	p.await(http.MethodGet, core+"/services/web", "", balancerAddress)

	agent := strings.Replace(f.Workload("DaemonSet", "agent", "slow-log-reader", ""), "containers:", "nodeSelector: {kubernetes.io/os: linux}, containers:", 1)
	p.send(http.MethodPost, apps+"/daemonsets", agent)
	p.await(http.MethodGet, apps+"/daemonsets/agent", "", `"numberAvailable":1`)
	if pods := p.send(http.MethodGet, core+"/pods", ""); strings.Contains(pods, "podIP") {
		t.Errorf("a pod has an address: %s", pods)
	}
}

func TestHelmSkipsASchemaThatNeedsAnother(t *testing.T) {
	for schema, skipped := range map[string]bool{
		`{"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/a", "definitions": {"a": {}}}`: false,
		`{"properties": {"a": {"$ref": "https://schemas.invalid/a.json"}}}`:                                           true,
		`{"$schema": "https://schemas.invalid/meta.json"}`:                                                            true,
	} {
		dir := t.TempDir()
		must(t, os.MkdirAll(filepath.Join(dir, "charts", "inner"), 0o755))
		for name, content := range map[string]string{
			"Chart.yaml":                      "{apiVersion: v2, name: outer, version: 1.0.0}",
			"charts/inner/Chart.yaml":         "{apiVersion: v2, name: inner, version: 1.0.0}",
			"charts/inner/values.schema.json": schema,
		} {
			must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		}
		if flags := OfflineFlags(dir); (flags != nil) != skipped {
			t.Errorf("%s: got flags %v", schema, flags)
		}
	}
}
