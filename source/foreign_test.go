package source

import (
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func TestOtherToolsFilesAreSkippedWithAWarning(t *testing.T) {
	for name, content := range map[string]string{
		"mkdocs.yml":              "site_name: x\nmarkdown_extensions:\n- pymdownx.emoji:\n    emoji_index: !!python/name:material.extensions.emoji.twemoji\n",
		".gitlab-ci.yml":          "test:\n  script:\n  - !reference [.setup, script]\n",
		".pre-commit-config.yaml": "repos:\n- repo: local\n hooks: [",
		".drone.yml":              "kind: pipeline\nname: a\n---\nkind: secret\nname: b\n",
		".goreleaser.yaml":        "name_template: {{ .ProjectName }}",
		".large.json":             "version https://git-lfs.github.com/spec/v1\n",
		"ci/pipeline.yml":         "on: push\njobs:\n  a:\n    run: echo: x\n",
		"ci/deploy.yml":           "name: !env N\nrun: |\n  apiVersion: v1\n  kind: Secret\n",
		"tsconfig.json":           "{\n  // why\n  \"compilerOptions\": {\"kind\": \"x\",}, /* more */\n}\n",
		"stack.yaml":              "Resources:\n  A: !Ref B\n",
		"values.yaml":             "kind: DaemonSet\nreplicas: 2\n",
		"values-prod.yaml":        "a: 1\na: 2\n",
		"datasources.yaml":        "apiVersion: 1\ndatasources: []\n",
		"kind.yaml":               "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\nnodes: []\n",
		"skaffold.yaml":           "apiVersion: skaffold/v4beta6\nkind: Config\nmetadata: {name: app}\n",
		"audit.yaml":              "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: []\n",
		"kubeconfig.yaml":         "apiVersion: v1\nkind: Config\nclusters: []\n",
		"helmfile.yaml":           "releases:\n{{ range .Values.apps }}\n- name: {{ . }}\n{{ end }}\n",
		"x/web.yaml":              "{{- if .Values.on }}\napiVersion: v1\nkind: Service\nmetadata:\n  name: {{ .Release.Name }}\n{{- end }}\n",
		"roles/templates/x.yaml":  "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ name }}\n",
	} {
		set := read(files.Memory{name: content})
		if got := problemsOf(set.Problems); len(set.Problems) != 1 || !strings.Contains(got, "warning: skipped") || len(set.Pool) > 0 {
			t.Errorf("%s: got %v and %q", name, set.Pool, got)
		}
	}
}

func TestAManifestWithAMistakeIsAnError(t *testing.T) {
	const rule = "apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nmetadata: {name: a}\nspec:\n"
	for _, content := range []string{
		"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n data: {}\n",
		"apiVersion: v1\nkind: ConfigMap\n",
		"apiVerson: v1\nkind: ConfigMap\nmetadata: {name: a}\n",
		"apiVersion: v1\nknid: ConfigMap\nmetadata: {name: a}\n",
		"apiVersion: example.com/v1\nkind: Widget\nmetdata: {name: a}\n",
		"apiVersion: example.com/v1\nkind: Widget\nmetadata:\nname: a\n",
		"apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  a: !secret\n",
		"apiVersion: placement.kubernetes-fleet.io/v1\nkind: ClusterResourcePlacement\n",
		"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: []\n",
		`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}`,
		rule + "  summary: {{ $labels.pod }} is down\n",
		rule + "  text: |\n    {{ range .Alerts }}\n    {{ end }}\n  a: [\n",
		rule + "  text: |\n    {{ range .Alerts }}\n    {{ end }}\n  text: again\n",
		"{{- if .Values.on }}\n" + f.Placement("p", "") + "{{- end }}\n",
		f.Namespace("a") + "---\nsite_name: [\n",
	} {
		for _, name := range []string{"x.yaml", ".x.yaml"} {
			if problems := read(files.Memory{name: content}).Problems; len(api.Errors(problems, "")) == 0 {
				t.Errorf("%s:\n%s\ngot %q", name, content, problemsOf(problems))
			}
		}
	}
}

func TestADotFileOfManifestsIsRead(t *testing.T) {
	if set := read(files.Memory{".app.yaml": f.Namespace("a")}); len(set.Pool) != 1 || len(set.Problems) > 0 {
		t.Errorf("got %v and %q", set.Pool, problemsOf(set.Problems))
	}
}
