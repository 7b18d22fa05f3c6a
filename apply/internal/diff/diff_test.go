package diff

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return object.Decode(data)
}

func TestDrift(t *testing.T) {
	const ports = `{"f:ports": {'k:{"port":53,"protocol":"TCP"}': {".": {}, "f:port": {}, "f:name": {}}, 'k:{"port":53,"protocol":"UDP"}': {".": {}, "f:port": {}, "f:protocol": {}}}}`
	for _, tc := range []struct{ name, wanted, live, owned, want string }{
		{"a field that we own is as the server made it", "a: 0.5", "a: 500m", `{"f:a": {}}`, "[]"},
		{"one that was taken has drifted", "{a: 1, b: 1}", "{a: 2, b: 1}", `{"f:b": {}}`, "[{/a 1 2}]"},
		{"unless it was changed back", "a: 1", "a: 1", "null", "[]"},
		{"a removed key", "data: {a: x}", "{}", `{"f:data": {}}`, "[{/data/a x <nil>}]"},
		{"zero values that servers drop", `{a: "", b: 0, c: false, d: [], e: {}, f: null}`, "{}", "null", "[]"},
		{"quantities", "resources: {cpu: 0.5, memory: 1024Mi}", "resources: {cpu: 500m, memory: 1Gi}", "null", "[]"},
		{"text that only looks like one", `data: {a: "1.0"}`, `data: {a: "1"}`, "null", "[{/data/a 1.0 1}]"},
		{"an injected item", "env: [{name: a, value: x}]", "env: [{name: new}, {name: a, value: z}]", "null", "[{/env/1/value x z}]"},
		{"a rewritten list", "args: [a]", "args: [a, b]", "null", "[{/args [a] [a b]}]"},
		{
			"one port number, two protocols", "ports: [{port: 53, name: t}, {port: 53, protocol: UDP, name: u}]",
			"ports: [{port: 53, protocol: UDP, name: other}, {port: 53, protocol: TCP, name: t}]", ports, "[{/ports/0/name u other}]",
		},
	} {
		var owned Fields
		if err := yaml.Unmarshal([]byte(tc.owned), &owned); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(Drift(parse(t, tc.wanted), parse(t, tc.live), owned)); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}

func TestExtraShowsDefaultsButNotWhatEveryServerAdds(t *testing.T) {
	live := "{metadata: {uid: u, labels: {team: a, app.kubernetes.io/name: b, fleetwave.dev/installation: c}}, spec: {a: 1, b: 2}, status: {c: 3}}"
	if got := fmt.Sprint(Extra(parse(t, "{metadata: {}, spec: {a: 1}}"), parse(t, live))); got != "[{/metadata/labels/team <nil> a} {/spec/b <nil> 2}]" {
		t.Errorf("got %s", got)
	}
}
