package build

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

// renderFiles renders the chart "c", given pairs of a name within it and content.
func renderFiles(t *testing.T, values string, pairs ...string) (*Rendering, error) {
	t.Helper()
	tree := files.Memory{"c/Chart.yaml": "apiVersion: v2\nname: tiny\nversion: 1.0.0\n"}
	for i := 0; i < len(pairs); i += 2 {
		tree["c/"+pairs[i]] = pairs[i+1]
	}
	source, err := new(Cache).Chart(files.New(tree), "c")
	if err != nil {
		t.Fatal(err)
	}
	return source.Render(t.Context(), Release{Name: "r", Namespace: "ns", Values: []json.RawMessage{[]byte(values)}}, chart.Request{})
}

const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n"

// The values are what helm 4.2 sends to a server.
func TestOutputIsReadAsHelmReadsIt(t *testing.T) {
	const hookHead = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, annotations: {helm.sh/hook: %s}}\ndata:\n"
	for template, want := range map[string]string{
		head + "  v: a\n---\n{{- if true -}}\n" + head + "  v: b\n{{ end }}":  `"a" "b" `,
		head + "  v: a\n--- # a remark\n\n# only that\n---\n\n---" + head:     `"a" null `,
		head + "  v: first\n  v: last":                                        `"last" `,
		head + "  v: |\n    no line break ends the file":                      `"no line break ends the file\n" `,
		head + "  v: |+\n    cut  \n\n---\n" + head + "  v: |+\n    kept  \n": `"cut\n" "kept  \n\n" `,
		fmt.Sprintf(hookHead, "pre-install") + "  v: |+\n    kept  \n":        `hook "kept  \n" `,
		fmt.Sprintf(hookHead, "'pre-install,crd-install'") + "  v: dropped":   `there is no hook "crd-install"`,
		head + "  v: {{ .Values.absent }}x{":                                  `"x{" `,
		head + "  v: 2026-01-02\r\n  w: yes\r\n":                              `"2026-01-02" `,
		"{apiVersion: v1, kind: ConfigMapList, items: [{data: {v: item}}]}":   `"item" `,
		"{apiVersion: v1, kind: List, items: null}":                           ``,
	} {
		rendering, err := renderFiles(t, "{}", "templates/a.yaml", template, "templates/NOTES.txt", "not: [yaml", "templates/_part.tpl", "not: [yaml")
		if err != nil {
			t.Errorf("%q: %v", template, err)
			continue
		}
		got := ""
		for _, d := range rendering.Documents {
			v, _ := object.Path{"data", "v"}.Get(object.Decode([]byte(d.JSON.Value())))
			got += map[object.Role]string{object.Hook: "hook "}[d.Role] + string(object.Encode(v)) + " "
		}
		for _, warning := range rendering.Warnings {
			got += warning.Message[strings.LastIndex(warning.Message, ": ")+2:]
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", template, got, want)
		}
	}
}

func TestAKustomizationAmongDefinitionsIsLeftOutWithAWarning(t *testing.T) {
	rendering, err := renderFiles(t, "{}", "crds/kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n")
	if err != nil || len(rendering.Documents) > 0 || len(rendering.Warnings) != 1 || rendering.Warnings[0].Origin.File != "c/crds/kustomization.yaml" {
		t.Errorf("got %+v, %v", rendering, err)
	}
}

func TestAFailureNamesItsTemplateAndLine(t *testing.T) {
	for template, want := range map[string]string{
		"\n\n{{ required \"title is needed\" .Values.title }}": "c/templates/a.yaml:3: title is needed",
		"\n{{ if }}":                        "c/templates/a.yaml:2: missing value for if",
		"{{ include \"inner\" . }}":         "c/templates/_helpers.tpl:2: executing \"inner\" at <.Values.a.b>: nil pointer evaluating interface {}.b (in rendering tiny/templates/a.yaml)",
		head + "---\n" + head + " v: [":     "c/templates/a.yaml: document 2 of its output: not valid YAML: line 5",
		"metadata: {name: a}":               "c/templates/a.yaml: document 1 of its output: it needs both apiVersion and kind",
		"{{ fail .Values.password }}":       "c/templates/a.yaml:1: " + object.Masked,
		"a: *{{ .Values.password | upper}}": "unknown anchor …;",
	} {
		_, err := renderFiles(t, `{"password":"hunter2"}`, "templates/a.yaml", template, "templates/_helpers.tpl", "{{ define \"inner\" }}\n{{ .Values.a.b }}{{ end }}")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", template, err, want)
		}
	}
}

// The address is on loopback, at a port that nothing serves.
func TestASchemaIsCheckedWithoutFetchingAnother(t *testing.T) {
	const schema = `{"$schema": "http://127.0.0.1:1/meta", "properties": {"$ref": {"type": "string"}, "far": {"$ref": "http://127.0.0.1:1/x#/a"}, ` +
		`"local": {"$ref": "file:///nowhere"}, "near": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}`
	rendering, err := renderFiles(t, `{"far": 1, "local": 1, "near": 1}`, "values.schema.json", schema)
	if err != nil || !strings.Contains(fmt.Sprint(rendering.Warnings), "are not checked") {
		t.Errorf("got %v and %v, want a warning", rendering, err)
	}
	if _, err := renderFiles(t, `{"near": "x"}`, "values.schema.json", schema); err == nil || !strings.Contains(err.Error(), "want integer") {
		t.Errorf("got %v, want the schema's own complaint", err)
	}
}

func TestTwoRenderingsAreEqual(t *testing.T) {
	template := head + `  v: {{ list (randAlphaNum 9) uuidv4 now (ago now) (date "2006" "") (keys .Values) (values .Values) (genCA "a" 1) (bcrypt "x") | toJson | quote }}`
	digests := map[string]bool{}
	for range 3 {
		rendering, err := renderFiles(t, `{"a":1,"b":2,"c":3,"d":4,"e":5}`, "templates/a.yaml", template)
		if err != nil {
			t.Fatal(err)
		}
		digests[rendering.Digest()] = true
	}
	if len(digests) != 1 {
		t.Errorf("%d different results", len(digests))
	}
}

func limit(t *testing.T, limits Limits) {
	SetLimits(limits)
	t.Cleanup(func() { SetLimits(Limits{DefaultTime, DefaultMemoryMiB}) })
}

func TestABuildPastALimitEndsAloneAndNamesItsTemplate(t *testing.T) {
	const memory = "c/templates/a.yaml: the build needs more than 64 MiB of memory"
	for _, tc := range []struct {
		template string
		limits   Limits
		want     string
	}{
		{"{{ tpl .Values.self . }}", Limits{time.Hour, 64}, memory},
		{"{{ range until 2000000000 }}{{ end }}", Limits{time.Hour, 64}, memory},
		{`{{ repeat 300000000 "x" | len }}`, Limits{time.Hour, 64}, memory},
		{"{{ range 2000000000 }}{{ range 2000000000 }}{{ end }}{{ end }}", Limits{time.Second, 512}, "the build takes longer than 1s"},
		{`# {{ repeat 68000000 "x" }}`, Limits{time.Hour, 1024}, "c/templates/a.yaml: the output is larger than 64 MiB"},
	} {
		limit(t, tc.limits)
		if _, err := renderFiles(t, `{"self": "{{ tpl .Values.self . }}"}`, "templates/a.yaml", tc.template); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %s", tc.template, err, tc.want)
		}
	}

	limit(t, Limits{time.Hour, 64})
	aliases := "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\nspec:\n  a0: &a0 [x]\n"
	for i := range 10 {
		aliases += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	_, err := new(Cache).Kustomize(files.New(files.Memory{"kustomization.yaml": "resources: [w.yaml]", "w.yaml": aliases}), "kustomization.yaml")
	if err == nil || !strings.Contains(err.Error(), "more than 64 MiB") {
		t.Errorf("nested aliases: got %v", err)
	}
	if _, err := renderFiles(t, "{}", "templates/a.yaml", head); err != nil {
		t.Errorf("the next build: %v", err)
	}
}

func TestChartsThatAWorkerKeepsDoNotCountAgainstABuild(t *testing.T) {
	limit(t, Limits{time.Hour, 128})
	for i := range 10 {
		// Each leaves its output behind, and all together are past the limit.
		if _, err := renderFiles(t, "{}", "templates/NOTES.txt", fmt.Sprintf(`{{ range 100 }}{{ repeat 120000 "%d" }}{{ end }}`, i)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAWorkerThatIsKilledIsReplaced(t *testing.T) {
	for range 2 {
		if _, err := renderFiles(t, "{}", "templates/a.yaml", head); err != nil {
			t.Fatal(err)
		}
		workers.mu.Lock()
		for _, idle := range workers.idle {
			_ = idle.command.Process.Kill()
		}
		workers.mu.Unlock()
	}
}
