package source_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/internal/remote/sops"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/render"
)

// readers are the two that take variables. Each puts what it is given under spec.v of Thing shop/x.
var readers = map[string]func(value string) files.Memory{
	"an override": func(value string) files.Memory {
		return files.Memory{"app.yaml": f.Doc("example.com/v1", "Thing", "shop/x", "spec: {}") + f.Fleet("ResourceOverride", "shop/x",
			"resourceSelectors: [{group: example.com, version: v1, kind: Thing, name: x}], policy: {overrideRules: ["+f.Rule("", f.Patch("add", "/spec/v", value))+"]}")}
	},
	"a values file": func(value string) files.Memory {
		return files.Memory{
			"app.yaml": f.Own("HelmChart", "app", "chart: chart, namespace: shop, valuesFiles: [values.yaml]"), "values.yaml": "v: " + value,
			"chart/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}", "chart/templates/x.yaml": f.Doc("example.com/v1", "Thing", "x", "spec: {{ toJson .Values }}"),
		}
	},
}

func errorsOf(r *render.Resolved) (all string) {
	for _, p := range r.Problems {
		if !p.Warning {
			all += p.String() + "\n"
		}
	}
	return all
}

var clusterA = map[string]string{"env": "a", "kubernetes-fleet.io/member-name": "a"}

// thingOn returns spec.v as cluster a gets it, or why it gets nothing.
func thingOn(r *render.Resolved, content *contents.Content) string {
	if content == nil {
		return errorsOf(r)
	}
	rendering := content.For("a", clusterA)
	if rendering.Failure != nil {
		return rendering.Failure.Message
	}
	value, _ := object.Path{"spec", "v"}.Get(rendering.Objects[0].Reveal())
	return string(object.Encode(value))
}

func TestVariablesTakeClusterValuesOfAnyType(t *testing.T) {
	values := f.Own("ClusterValues", "base", `values: {n: 3, big: 123456789012, flag: false, list: [a, 1], quoted: 'say "hi"\n', host: "${MEMBER-CLUSTER-NAME}.example.com", `+
		"db: {host: base, port: 5432, old: x}, byName: first, byPriority: low, gone: x}") +
		f.Own("ClusterValues", "a-first", "priority: 1, values: {byPriority: high}") +
		f.Own("ClusterValues", "env", "clusterSelector: {matchLabels: {env: a}}, values: {db: {host: own, old: null}, byName: last, byPriority: middle, gone: null}") +
		f.Own("ClusterValues", "other", "clusterSelector: {matchLabels: {env: b}}, values: {n: 9, theirs: x}")
	for value, want := range map[string]string{
		"'@n}'": "3", "'@big}'": "123456789012", "'@flag}'": "false", "'@list}'": `["a",1]`, "'@quoted}!'": `"say \"hi\"\\n!"`,
		"'@db}'": `{"host":"own","port":5432}`, "'@db.host}:@db.port}'": `"own:5432"`, "'@host}'": `"a.example.com"`,
		"['@n}', '@n}']": "[3,3]", "{'@byName}': '@byPriority}'}": `{"last":"high"}`, "'${OTHER} $@n}'": `"${OTHER} $3"`,
		"'x@list}'":                  "must be all of its string",
		"'@theirs}'":                 `no ClusterValues gives the cluster a value "theirs"`,
		"'@gone}'":                   `no ClusterValues gives the cluster a value "gone"`,
		"'@db.old}'":                 `no ClusterValues gives the cluster a value "db.old"`,
		"'@n'":                       "lacks its closing brace",
		"'${MEMBER-CLUSTER-VALU-n}'": "${MEMBER-CLUSTER-VALU-n} is not a variable",
	} {
		for name, reader := range readers {
			tree := reader(strings.ReplaceAll(value, "@", "${MEMBER-CLUSTER-VALUE-"))
			tree["cluster-values.yaml"] = strings.ReplaceAll(values, "{n:", "{'n':")
			r := resolve(tree, sops.Keys{})
			if got := thingOn(r, r.Contents["shop"]); got != want && (!strings.Contains(want, " ") || !strings.Contains(got, want)) {
				t.Errorf("%s in %s: got %s, want %s", value, name, got, want)
			}
		}
	}
}

func TestASecretClusterValueIsNeverStoredAndComesBackFromItsCommit(t *testing.T) {
	s := newSealer(t)
	sealed := s.seal("v.yaml", f.Own("ClusterValues", "db", "values: {password: hunter2hunter2, unread: swordfish}"), "--encrypted-regex", "^values$")
	for name, reader := range readers {
		tree := reader("'db://app:${MEMBER-CLUSTER-VALUE-password}@host'")
		tree["cluster-values.yaml"] = sealed
		r := resolve(tree, s.keys)
		if r.Contents["shop"] == nil {
			t.Fatal(errorsOf(r))
		}
		stored := r.Contents["shop"].Marshal()
		again, err := contents.Unmarshal(stored)
		if err != nil || strings.Contains(string(stored), "hunter2") || strings.Contains(string(stored), "unread") {
			t.Fatalf("%s: %v\n%s", name, err, stored)
		}
		got := fmt.Sprint(thingOn(r, again), again.Whole(), thingOn(r, again.Restore(r.Contents["shop"])))
		if want := `"(fleetwave: masked)"false"db://app:hunter2hunter2@host"`; got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestAPlainClusterValueThatGoesIntoASecretIsMaskedToo(t *testing.T) {
	withPassword := func(password string) *contents.Content {
		return resolve(files.Memory{"app.yaml": f.Secret("shop/db", "x") + f.Own("ClusterValues", "db", "values: {db: {password: "+password+"}}") +
			f.Override("Secret", "shop/db", f.Rule("", f.Patch("add", "/stringData/password", "'${MEMBER-CLUSTER-VALUE-db.password}'")))}, sops.Keys{}).Contents["shop"]
	}
	content := withPassword("hunter2")
	if stored := string(content.Marshal()); strings.Contains(stored, "hunter2") || fmt.Sprint(content.For("a", clusterA).Objects[0].Reveal()["data"]) != "map[password:aHVudGVyMg==]" {
		t.Errorf("stored:\n%s", stored)
	}
	if other := withPassword("another"); content.Same(other) || content.Digest() != other.Digest() || !content.Same(withPassword("hunter2")) {
		t.Error("a new password must be a change, and must not show in the digest")
	}
}
