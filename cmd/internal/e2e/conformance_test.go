package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/internal/model/object"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
	"github.com/fleetwave/fleetwave/internal/testbed/simkube"
)

// conversation is a series of requests to one server, with what Fleetwave would read in each answer.
type conversation struct {
	*world
	config *rest.Config
	heard  []string
}

func (c *conversation) open(method, name, query, contentType, body string) *http.Response {
	c.t.Helper()
	client, err := rest.HTTPClientFor(c.config)
	must(c.t, err)
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.config.Host+c.address(name)+"?"+query, strings.NewReader(c.expand(body)))
	must(c.t, err)
	request.Header.Set("Content-Type", contentType)
	response, err := client.Do(request)
	must(c.t, err)
	return response
}

func (c *conversation) send(method, name, query, contentType, body string) map[string]any {
	c.t.Helper()
	response := c.open(method, name, query, contentType, body)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(c.t, err)
	return object.Decode(data)
}

func (c *conversation) apply(name, query, manifest string) map[string]any {
	return c.send(http.MethodPatch, name, query, "application/apply-patch+yaml", manifest)
}

func at(doc any, pointer string) string {
	value, _ := object.ParsePath(pointer).Get(doc)
	return fmt.Sprint(value)
}

func (c *conversation) note(what string, doc map[string]any, pointers ...string) {
	for _, pointer := range pointers {
		what += " " + pointer + "=" + at(doc, pointer)
	}
	c.heard = append(c.heard, what)
}

// noteOwners notes who owns which keys of a ConfigMap.
func (c *conversation) noteOwners(what string, doc map[string]any) {
	entries, _ := object.Path{"metadata", "managedFields"}.Get(doc)
	var owners []string
	for _, entry := range entries.([]any) {
		owners = append(owners, at(entry, "/manager")+" "+at(entry, "/operation")+" "+at(entry, "/fieldsV1/f:data"))
	}
	slices.Sort(owners)
	c.note(fmt.Sprint(what, " ", owners), doc, "/data")
}

func (c *conversation) applies() {
	const name, mine = "configmaps/app", "fieldManager=mine"
	manifest := func(metadata, data string) string {
		return f.Doc("v1", "ConfigMap", "NS/app, labels: {ours: x}, "+metadata, "data: {"+data+"}")
	}
	c.note("before its namespace", c.apply(name, mine, manifest("", "a: x")), "/code", "/details/kind")
	c.send(http.MethodPost, "/api/v1/namespaces", mine, "application/json", `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"NS"}}`)
	c.apply(name, mine+"&dryRun=All", manifest("", "a: x"))
	c.note("after a dry run", c.send(http.MethodGet, name, "", "", ""), "/code", "/reason")
	c.note("a UID, and no object", c.apply(name, mine, manifest("uid: other", "a: x")), "/code")
	first := c.apply(name, mine, manifest("resourceVersion: '1'", "a: x, b: x, c: x"))
	c.noteOwners("a version, and no object", first)
	c.note(fmt.Sprint("the same again keeps its version: ", at(c.apply(name, mine, manifest("", "a: x, b: x, c: x")), "/metadata/resourceVersion") == at(first, "/metadata/resourceVersion")), nil)
	c.noteOwners("edited", c.send(http.MethodPatch, name, "fieldManager=theirs", "application/merge-patch+json", `{"data":{"a":"edited","c":null,"d":"added"}}`))
	c.note("a conflict", c.apply(name, mine, manifest("", "a: x")), "/code", "/details/causes/0/reason", "/details/causes/0/field")
	c.note("an old version", c.apply(name, mine+"&force=true", manifest("resourceVersion: '"+at(first, "/metadata/resourceVersion")+"'", "a: x")), "/code", "/details/causes")
	c.noteOwners("forced, with a field left out", c.apply(name, mine+"&force=true", manifest("", "a: x")))
	c.noteOwners("shared", c.apply(name, "fieldManager=other", manifest("", "a: x")))
	c.noteOwners("left to the other", c.apply(name, mine, manifest("", "e: x")))
	c.note("deleting another UID", c.send(http.MethodDelete, name, "", "application/json", `{"preconditions":{"uid":"other"}}`), "/code")
	c.note("deleting", c.send(http.MethodDelete, name, "", "application/json", `{"preconditions":{"uid":"`+at(first, "/metadata/uid")+`"}}`), "/status")
}

func (c *conversation) listsAndWatches() {
	labelled := func(name, value string) {
		c.apply("configmaps/"+name, "fieldManager=mine", f.ConfigMap("NS/"+name+", labels: {ours: "+value+"}", "x"))
	}
	for _, name := range []string{"c", "a", "b"} {
		labelled(name, "x")
	}
	const ours = "labelSelector=ours%3Dx"
	page := c.send(http.MethodGet, "configmaps", ours+"&limit=2", "", "")
	c.note("a page", page, "/items/0/metadata/name", "/items/1/metadata/name", "/items/2")
	c.note("the last page", c.send(http.MethodGet, "configmaps", ours+"&limit=2&continue="+url.QueryEscape(at(page, "/metadata/continue")), "", ""),
		"/items/0/metadata/name", "/metadata/continue")
	c.note("by name", c.send(http.MethodGet, "configmaps", "fieldSelector=metadata.name%3Db", "", ""), "/items/0/metadata/name", "/items/1")
	labelled("a", "other")
	labelled("a", "x")
	c.send(http.MethodPatch, "configmaps/b", "", "application/json-patch+json", `[{"op":"replace","path":"/data/v","value":"patched"}]`)
	c.send(http.MethodDelete, "configmaps/c", "", "", "")
	stream := c.open(http.MethodGet, "configmaps", ours+"&watch=true&resourceVersion="+at(page, "/metadata/resourceVersion"), "", "")
	defer stream.Body.Close()
	for lines, n := bufio.NewScanner(stream.Body), 0; n < 4 && lines.Scan(); n++ {
		c.note("an event", object.Decode(lines.Bytes()), "/type", "/object/metadata/name", "/object/data/v")
	}
}

func (c *conversation) workloads() {
	for generation, image := range []string{"web:1", "web:broken"} {
		c.note("applied", c.apply("deployments/web", "fieldManager=mine", web(image)), "/metadata/generation")
		c.eventually("its controller has acted", func() bool {
			status := c.send(http.MethodGet, "deployments/web", "", "", "")["status"]
			pods, _ := json.Marshal(c.send(http.MethodGet, "pods", "labelSelector=app%3Dweb", "", ""))
			return at(status, "/observedGeneration") == fmt.Sprint(generation+1) && at(status, "/updatedReplicas") == "1" &&
				at(status, []string{"/availableReplicas", "/unavailableReplicas"}[generation]) == "1" && strings.Contains(string(pods), "ImagePullBackOff") == (generation == 1)
		})
	}
	for name, outcome := range map[string]string{"fine": "Complete", "broken": "Failed"} {
		c.apply("jobs/"+name, "fieldManager=mine", f.Job("NS/"+name, name, ""))
		c.eventually("the Job is "+outcome, func() bool {
			return strings.Contains(at(c.send(http.MethodGet, "jobs/"+name, "", "", ""), "/status/conditions"), "type:"+outcome+"]")
		})
	}
	service := c.apply("services/web", "fieldManager=mine", f.Doc("v1", "Service", "NS/web", "spec: {ports: [{port: 80}]}"))
	c.note(fmt.Sprint("a Service has an address: ", net.ParseIP(at(service, "/spec/clusterIP")) != nil), nil)
	c.note("a group", c.send(http.MethodGet, "/apis/apps", "", "", ""), "/versions")
	c.note("a version", c.send(http.MethodGet, "/apis/batch/v1", "", "", ""), "/groupVersion")
}

// write sends a whole object, and notes the reply's code.
func (c *conversation) write(what, method, path, manifest string, pointers ...string) map[string]any {
	c.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(manifest))
	must(c.t, err)
	response := c.open(method, path, "fieldManager=mine", "application/json", string(body))
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(c.t, err)
	reply := object.Decode(data)
	c.note(fmt.Sprint(what, ": ", response.StatusCode), reply, pointers...)
	return reply
}

func (c *conversation) createsAndUpdates() {
	secret := func(metadata, value string) string {
		return f.Doc("v1", "Secret", "NS/record, "+metadata, "type: example.com/record\ndata: {v: "+value+"}")
	}
	c.write("updating nothing", http.MethodPut, "secrets/record", secret("", "YQ=="), "/reason")
	first := c.write("created", http.MethodPost, "secrets", secret("labels: {a: b}", "YQ=="), "/data")
	c.write("created again", http.MethodPost, "secrets", secret("", "YQ=="), "/reason")
	version := "resourceVersion: '" + at(first, "/metadata/resourceVersion") + "'"
	second := c.write("updated", http.MethodPut, "secrets/record", secret(version, "Yg=="), "/data", "/metadata/labels")
	c.note(fmt.Sprint("it keeps its UID: ", at(first, "/metadata/uid") == at(second, "/metadata/uid")), nil)
	c.write("updated from an old version", http.MethodPut, "secrets/record", secret(version, "Yw=="), "/reason")
	c.write("updated with no version", http.MethodPut, "secrets/record", secret("", "Yw=="), "/data", "/metadata/managedFields/0/operation")
	for _, secretType := range []string{"example.com/record", "Opaque"} {
		c.note("by type", c.send(http.MethodGet, "secrets", "fieldSelector=type%3D"+secretType, "", ""), "/items/0/metadata/name")
	}
}

// awaitStatus waits until some fields of an object's status have these values, given in pairs.
func (c *conversation) awaitStatus(path string, pairs ...string) {
	c.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		c.eventually(fmt.Sprint(path, " has ", pair), func() bool {
			return strings.Contains(at(c.send(http.MethodGet, path, "", "", ""), "/status/"+pair[0]), pair[1])
		})
	}
}

func (c *conversation) otherStatuses() {
	const apps, core = "/apis/apps/v1/namespaces/NS/", "/api/v1/namespaces/NS/"
	const budget = "/apis/policy/v1/namespaces/NS/poddisruptionbudgets/web"
	pod := func(image string) string {
		return f.Doc("v1", "Pod", "NS/"+image, "spec: {restartPolicy: Never, containers: [{name: main, image: "+image+"}]}")
	}
	for _, tc := range []struct {
		path, manifest string
		status         []string
	}{
		{apps + "daemonsets/agent", f.Workload("DaemonSet", "NS/agent", "fine", ""), []string{"observedGeneration", "1", "desiredNumberScheduled", "1", "updatedNumberScheduled", "1", "numberAvailable", "1"}},
		{apps + "statefulsets/db", f.Workload("StatefulSet", "NS/db", "fine", "replicas: 2"), []string{"observedGeneration", "1", "updatedReplicas", "2", "availableReplicas", "2"}},
		{budget, f.Doc("policy/v1", "PodDisruptionBudget", "NS/web", "spec: {minAvailable: 1}"), []string{"observedGeneration", "1"}},
		{core + "persistentvolumeclaims/data", claim("NS/data", "standard"), []string{"phase", "Bound"}},
		{core + "pods/fine", pod("fine"), []string{"phase", "Succeeded"}},
		{core + "pods/broken", pod("broken"), []string{"phase", "Failed"}},
	} {
		c.note(tc.path, c.apply(tc.path, "fieldManager=mine", tc.manifest), "/kind", "/metadata/generation")
		c.awaitStatus(tc.path, tc.status...)
	}
}

func (c *conversation) customKinds() {
	const definitions, group = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/", "/apis/NS.example.com"
	define := func(kind, scope, more string) {
		const anything = "schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}"
		plural := strings.ToLower(kind) + "s"
		name := plural + ".NS.example.com"
		c.note("defined", c.apply(definitions+name, "fieldManager=mine", f.Doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, fmt.Sprintf(
			"spec: {group: NS.example.com, scope: %s, names: {kind: %s, plural: %s}, versions: [{name: v1beta1, served: true, storage: false, %[4]s}, "+
				"{name: v1, served: true, storage: true, %[4]s}, {name: v2, served: false, storage: false, %[4]s}]}", scope, kind, plural, anything+more))), "/metadata/generation")
		c.awaitStatus(definitions+name, "conditions", "status:True type:Established")
		c.eventually("it is discovered", func() bool {
			return strings.Contains(at(c.send(http.MethodGet, group+"/v1", "", "", ""), "/resources"), plural)
		})
	}
	define("Widget", "Namespaced", ", subresources: {status: {}}")
	define("Gadget", "Cluster", "")
	c.note("the group", c.send(http.MethodGet, group, "", "", ""), "/versions", "/preferredVersion")

	const widget, gadget = group + "/v1/namespaces/NS/widgets/one", group + "/v1/gadgets/one"
	all := []string{"/code", "/apiVersion", "/metadata/generation", "/spec", "/status"}
	merge := func(path, patch string) map[string]any {
		return c.send(http.MethodPatch, path, "", "application/merge-patch+json", patch)
	}
	manifest := f.Doc("NS.example.com/v1", "Widget", "NS/one", "spec: {size: 1}\nstatus: {phase: Claimed}")
	c.note("a status that is not its to write", c.apply(widget, "fieldManager=mine", manifest), all...)
	c.note("through the subresource", merge(widget+"/status", `{"spec":{"size":2},"status":{"phase":"Up"}}`), all...)
	c.note("past the subresource", merge(widget, `{"spec":{"size":3},"status":{"phase":"Down"}}`), all...)
	c.note("a label", merge(widget, `{"metadata":{"labels":{"a":"b"}}}`), all...)
	c.write("an update with no version", http.MethodPut, widget, manifest, "/reason")
	c.note("another version", c.send(http.MethodGet, group+"/v1beta1/namespaces/NS/widgets/one", "", "", ""), all...)
	c.write("a version that is not served", http.MethodGet, group+"/v2/namespaces/NS/widgets/one", "")
	c.note("with no subresource", c.apply(gadget, "fieldManager=mine", f.Doc("NS.example.com/v1", "Gadget", "one", "status: {phase: Up}")), all...)
	c.note("its status is a generation", merge(gadget, `{"status":{"phase":"Down"}}`), all...)
	c.write("the subresource that it lacks", http.MethodGet, gadget+"/status", "")
	c.write("a namespace that it lacks", http.MethodGet, group+"/v1/namespaces/NS/gadgets/one", "")
}

func (c *conversation) undefine() {
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"
	c.send(http.MethodDelete, definitions+"gadgets.NS.example.com", "", "", "")
	c.eventually("the kind is gone", func() bool {
		return !strings.Contains(at(c.send(http.MethodGet, "/apis/NS.example.com/v1", "", "", ""), "/resources"), "gadgets")
	})
	c.write("an object of a kind that is gone", http.MethodGet, "/apis/NS.example.com/v1/gadgets/one", "")
}

// discovered describes each resource and subresource, as client-go finds them.
func (c *conversation) discovered() (found map[schema.GroupVersionResource]string) {
	client, err := discovery.NewDiscoveryClientForConfig(c.config)
	must(c.t, err)
	version, err := client.ServerVersion()
	must(c.t, err)
	c.note("major version "+version.Major, nil)
	c.eventually("discovery has the custom kinds", func() bool {
		// Another test's group may fail to answer.
		_, lists, _ := client.ServerGroupsAndResources()
		found = map[schema.GroupVersionResource]string{}
		for _, list := range lists {
			gv, err := schema.ParseGroupVersion(list.GroupVersion)
			must(c.t, err)
			for _, r := range list.APIResources {
				status := slices.ContainsFunc(list.APIResources, func(other metav1.APIResource) bool { return other.Name == r.Name+"/status" })
				found[gv.WithResource(r.Name)] = fmt.Sprintf("%s, namespaced %t, status %t", r.Kind, r.Namespaced, status)
			}
		}
		return found[schema.GroupVersionResource{Group: c.expand("NS.example.com"), Version: "v1", Resource: "gadgets"}] != ""
	})
	return found
}

func TestASimulatedServerAnswersAsARealOneDoes(t *testing.T) {
	w := parallel(t)
	fleet, err := sandbox.Simulate(t.Context(), t.TempDir(), map[string]http.Handler{staging: simkube.New(staging)})
	must(t, err)
	defer fleet.Close()
	actual, simulated := &conversation{world: w, config: planes.Clusters[staging]}, &conversation{world: w, config: fleet.Clusters[staging]}
	for _, c := range []*conversation{actual, simulated} {
		c.applies()
		c.listsAndWatches()
		c.workloads()
		c.createsAndUpdates()
		c.otherStatuses()
		c.customKinds()
	}
	served := actual.discovered()
	for resource, description := range simulated.discovered() {
		if description != served[resource] {
			t.Errorf("%s\nreal:      %s\nsimulated: %s", resource, served[resource], description)
		}
	}
	actual.undefine()
	simulated.undefine()
	w.equal("answers", len(simulated.heard), len(actual.heard))
	for i := range actual.heard {
		if simulated.heard[i] != actual.heard[i] {
			t.Errorf("real:      %s\nsimulated: %s", actual.heard[i], simulated.heard[i])
		}
	}
}
