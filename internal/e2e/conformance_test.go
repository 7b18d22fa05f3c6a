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

	"k8s.io/client-go/rest"

	f "github.com/fleetwave/fleetwave/internal/fixture"
	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/sandbox"
	"github.com/fleetwave/fleetwave/internal/simkube"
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
	}
	w.equal("answers", len(simulated.heard), len(actual.heard))
	for i := range actual.heard {
		if simulated.heard[i] != actual.heard[i] {
			t.Errorf("real:      %s\nsimulated: %s", actual.heard[i], simulated.heard[i])
		}
	}
}
