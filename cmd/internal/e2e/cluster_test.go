package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// absent is the value of a field, or of an object, that does not exist.
const absent = "-"

var groups = map[string]string{
	"deployments": "/apis/apps/v1", "statefulsets": "/apis/apps/v1", "daemonsets": "/apis/apps/v1", "jobs": "/apis/batch/v1",
	"ingresses": "/apis/networking.k8s.io/v1", "httproutes": "/apis/gateway.networking.k8s.io/v1",
	"horizontalpodautoscalers": "/apis/autoscaling/v2", "replicasets": "/apis/apps/v1",
	"widgets": "/apis/NS.example.com/v1", "customresourcedefinitions": "/apis/apiextensions.k8s.io/v1",
}

// address expands "plural/name". Objects are in the world's namespace, unless the name is a full path.
func (w *world) address(name string) string {
	plural, _, _ := strings.Cut(name, "/")
	group, known := groups[plural]
	if !known {
		group = "/api/v1"
	}
	switch plural {
	case "":
	case "namespaces", "customresourcedefinitions":
		name = path.Join(group, name)
	default:
		name = path.Join(group, "namespaces/NS", name)
	}
	return w.expand(name)
}

// request goes straight to a cluster, as someone else than Fleetwave. It returns nil for 404.
func (w *world) request(cluster, method, name, query, contentType, body string) map[string]any {
	w.t.Helper()
	code, data := w.exchange(cluster, method, name, query, contentType, body)
	if code == http.StatusNotFound {
		return nil
	} else if code/100 != 2 {
		w.t.Fatalf("%s %s: %s", method, name, data)
	}
	return object.Decode(data)
}

func (w *world) exchange(cluster, method, name, query, contentType, body string) (code int, reply []byte) {
	w.t.Helper()
	config := planes.Clusters[cluster]
	client, err := rest.HTTPClientFor(config)
	must(w.t, err)
	request, err := http.NewRequestWithContext(w.t.Context(), method, config.Host+w.address(name)+"?"+query, strings.NewReader(w.expand(body)))
	must(w.t, err)
	request.Header.Set("Content-Type", contentType)
	response, err := client.Do(request)
	must(w.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(w.t, err)
	return response.StatusCode, data
}

func (w *world) field(cluster, name, pointer string) string {
	w.t.Helper()
	value, ok := object.ParsePath(pointer).Get(w.request(cluster, http.MethodGet, name, "", "", ""))
	if !ok {
		return absent
	}
	if text, isText := value.(string); isText {
		return text
	}
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

func (w *world) uid(cluster, name string) string {
	w.t.Helper()
	return w.field(cluster, name, "/metadata/uid")
}

func (w *world) exists(cluster, name string) bool {
	w.t.Helper()
	return w.uid(cluster, name) != absent
}

// values lists data.v of the ConfigMap "app" on staging, canary and production.
func (w *world) values() string {
	w.t.Helper()
	value := func(cluster string) string { return w.field(cluster, "configmaps/app", "/data/v") }
	return fmt.Sprint(value(staging), " ", value(canary), " ", value(production))
}

const image = "/spec/template/spec/containers/0/image"

func (w *world) awaitField(cluster, name, pointer, want string) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("%s%s on %s is %s", name, pointer, cluster, want), func() bool { return w.field(cluster, name, pointer) == want })
}

func (w *world) awaitGone(cluster, name string) {
	w.t.Helper()
	w.awaitField(cluster, name, "/metadata/uid", absent)
}

// edit is a merge patch under a manager's name.
func (w *world) edit(cluster, manager, name, patch string) {
	w.t.Helper()
	if w.request(cluster, http.MethodPatch, name, "fieldManager="+manager, "application/merge-patch+json", patch) == nil {
		w.t.Fatalf("%s does not exist", name)
	}
}

func (w *world) remove(cluster, name string) {
	w.t.Helper()
	w.request(cluster, http.MethodDelete, name, "propagationPolicy=Background", "", "")
}

// tool runs kubectl or helm against a cluster.
func (w *world) tool(name, cluster, stdin string, args ...string) {
	w.t.Helper()
	found, err := sandbox.Program(name)
	must(w.t, err)
	selectContext := map[string]string{"kubectl": "--context", "helm": "--kube-context"}[name]
	command := exec.Command(found, append([]string{"--kubeconfig", planes.Kubeconfig, selectContext, cluster}, args...)...)
	command.Stdin, command.Env = strings.NewReader(w.expand(stdin)), []string{"HOME=" + w.dir}
	if out, err := command.CombinedOutput(); err != nil {
		w.t.Fatalf("%s %v: %v: %s", name, args, err, out)
	}
}

func (w *world) kubectlApply(cluster, manifests string, flags ...string) {
	w.t.Helper()
	w.tool("kubectl", cluster, manifests, append([]string{"apply", "--validate=false", "--filename", "-"}, flags...)...)
}

func (w *world) pods(cluster string) (names []string) {
	w.t.Helper()
	items, _ := w.request(cluster, http.MethodGet, "pods", "", "", "")["items"].([]any)
	for _, pod := range items {
		name, _ := object.Path{"metadata", "name"}.Get(pod)
		names = append(names, name.(string))
	}
	return names
}

// setFate makes the stand-in kubelet treat every pod of the namespace in some way.
func (w *world) setFate(cluster, fate string) {
	w.t.Helper()
	for _, pod := range w.pods(cluster) {
		w.request(cluster, http.MethodPatch, "pods/"+pod, "", "application/merge-patch+json",
			fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, sandbox.FateAnnotation, fate))
	}
}
