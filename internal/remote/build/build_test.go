package build

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

func unpack(t *testing.T, name string) (dir string) {
	t.Helper()
	archive, err := txtar.ParseFile(filepath.Join("testdata", name))
	dir = t.TempDir()
	if err != nil || txtar.Write(archive, dir) != nil {
		t.Fatalf("%s cannot be unpacked: %v", name, err)
	}
	return dir
}

func runProgram(t *testing.T, dir, name string, args ...string) []byte {
	t.Helper()
	program, err := sandbox.Program(name)
	if err != nil {
		t.Fatal(err)
	}
	command := exec.Command(program, args...)
	command.Dir, command.Env = dir, []string{"HOME=" + t.TempDir()}
	out, err := command.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		t.Fatalf("%s: %s", name, exit.Stderr)
	}
	return out
}

func documents(t *testing.T, built ...File) (all []string) {
	t.Helper()
	for _, file := range built {
		docs, errs := yamldoc.Parse(file.YAML)
		if len(errs) > 0 {
			t.Fatal(errs[0])
		}
		for _, doc := range docs {
			all = append(all, string(object.Encode(doc.Value)))
		}
	}
	slices.Sort(all)
	return all
}

func TestOutputEqualsKustomizeBuild(t *testing.T) {
	dir := unpack(t, "kustomize.txtar")
	output, err := new(Cache).Kustomize(files.New(files.Disk(dir)), "overlays/prod+eu/kustomization.yaml")
	if err != nil {
		t.Fatal(err)
	}
	want := documents(t, File{YAML: runProgram(t, dir, "kustomize", "build", "overlays/prod+eu")})
	if diff := cmp.Diff(want, documents(t, output.Files...)); diff != "" || len(want) != 4 {
		t.Errorf("%d objects; -kustomize +ours:\n%s", len(want), diff)
	}
}

func TestOutputEqualsHelmTemplate(t *testing.T) {
	dir := unpack(t, "helm.txtar")
	runProgram(t, dir, "helm", "package", "packed", "--destination", "chart/charts")
	const values = `{"replicas":1000000,"removed":null,"cache":{"enabled":true},"global":{"zone":"eu"}}`
	if err := os.WriteFile(filepath.Join(dir, "values.json"), []byte(values), 0o644); err != nil {
		t.Fatal(err)
	}
	output, err := new(Cache).Helm(files.New(files.Disk(dir)), Release{
		Chart: "chart", Name: "site", Namespace: "web", Values: []json.RawMessage{[]byte(values)}, APIVersions: []string{"example.com/v1"},
	})
	if err != nil {
		t.Fatal(err)
	}
	want := documents(t, File{YAML: runProgram(t, dir, "helm", "template", "site", "chart", "--include-crds", "--namespace", "web",
		"--values", "values.json", "--kube-version", defaultKubeVersion, "--api-versions", "example.com/v1")})
	if diff := cmp.Diff(want, documents(t, output.Files...)); diff != "" || len(want) != 5 {
		t.Errorf("%d objects; -helm +ours:\n%s", len(want), diff)
	}
}

// Every address is on loopback, at a port that nothing serves.
func TestKustomizeReachesNothingOutsideTheRepository(t *testing.T) {
	const address, remoteRefused = "http://127.0.0.1:1/x", "nothing is fetched here"
	plugin := "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\npath: " + address + "\n"
	for kustomization, want := range map[string]string{
		"resources: [" + address + "]":                                          remoteRefused,
		"Resources: [" + address + "]":                                          remoteRefused,
		"bases: ['ssh://git@127.0.0.1:1/x']":                                    remoteRefused,
		"components: ['file:///nowhere']":                                       "names neither a file nor a repository",
		"patches: [{path: '" + address + "'}]":                                  remoteRefused,
		"configMapGenerator: [{name: c, files: ['key=" + address + "']}]":       remoteRefused,
		"openapi: {path: '" + address + "'}":                                    remoteRefused,
		"resources: [../nested]":                                                "nested/kustomization.yaml:1: " + address + " is remote",
		"transformers: [plugin.yaml]":                                           "plugin.yaml:4: a plugin's remote files",
		"transformers: [/app/plugin.yaml]":                                      "plugin.yaml:4: a plugin's remote files",
		"transformers: [" + string(object.Encode(plugin)) + "]":                 "a plugin's remote files",
		"transformers: [../nested]":                                             "is a folder",
		"helmCharts: [{name: x}]":                                               "use a HelmChart",
		"resources: [../../outside]":                                            "leads outside the repository",
		"configMapGenerator: [{name: c, files: [../nested/kustomization.txt]}]": "",
		"configMapGenerator: [{name: c, files: [/etc/hostname]}]":               "does not exist",
		"configMapGenerator: [{name: c, files: [../../../etc/hostname]}]":       "does not exist",
		"resources: [broken.yaml]":                                              "app/broken.yaml:2:",
		"secretGenerator: [{name: s, literals: [hunter2]}]":                     "kustomize:",
		"configMapGenerator: [{name: c, literals: ['u=" + address + "']}]":      "",
	} {
		_, err := new(Cache).Kustomize(files.New(files.Memory{
			"app/kustomization.yaml": kustomization, "nested/kustomization.txt": "", "app/plugin.yaml": plugin, "app/broken.yaml": "a: 1\n b: [", "nested/kustomization.yaml": "resources: [" + address + "]",
		}), "app/kustomization.yaml")
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: got %v, want %q", kustomization, err, want)
		}
	}
}

func TestAChartMustBeWholeInTheRepository(t *testing.T) {
	const chart = "apiVersion: v2\nname: c\nversion: 1.0.0\n"
	for want, tree := range map[string]files.Memory{
		"helm dependency build": {"c/Chart.yaml": chart + "dependencies: [{name: db, version: 1.0.0, repository: 'http://127.0.0.1:1'}]"},
		"library chart cannot":  {"c/Chart.yaml": chart + "type: library"},
		"set spec.kubeVersion":  {"c/Chart.yaml": chart + "kubeVersion: '>=2.0.0'"},
		"set spec.repository":   {"other": ""},
		object.Masked:           {"c/Chart.yaml": chart, "c/templates/x.yaml": "{{ fail .Values.password }}"},
	} {
		_, err := new(Cache).Helm(files.New(tree), Release{Chart: "c", Name: "r", Values: []json.RawMessage{[]byte(`{"password":"hunter2"}`)}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBuildsAreCachedByTheirInputs(t *testing.T) {
	const valid = "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"
	var cache Cache
	tree := files.Memory{"k/kustomization.yaml": "resources: [a.yaml]", "k/a.yaml": valid, "c/Chart.yaml": "apiVersion: v2\nname: c\nversion: 1.0.0"}
	for _, step := range []struct {
		file, content string
		builds        int
	}{
		{"README.md", "first", 2}, {"README.md", "not an input", 2}, {"k/a.yaml", valid + "\n", 3},
		{"c/templates/new.yaml", valid, 4}, {"k/a.yaml", "[", 5}, {"README.md", "a failure is kept too", 5}, {"k/a.yaml", valid, 6},
	} {
		tree[step.file] = step.content
		cache.Age()
		_, _ = cache.Kustomize(files.New(tree), "k/kustomization.yaml")
		if _, err := cache.Helm(files.New(tree), Release{Chart: "c", Name: "r"}); err != nil || cache.Builds != step.builds {
			t.Fatalf("after %s became %q: %d builds, want %d (%v)", step.file, step.content, cache.Builds, step.builds, err)
		}
	}
}
