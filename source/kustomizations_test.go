package source

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/remote/files"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func TestWhatBelongsToAKustomizationIsNotReadByItself(t *testing.T) {
	for name, overlay := range map[string]files.Memory{
		"a base":                    {"live/top/kustomization.yaml": "resources: [../lib]"},
		"a field in another case":   {"live/top/kustomization.yaml": "Resources: [../lib]"},
		"a base of one outside":     {"live/top/kustomization.yaml": "resources: [../../out]", "out/kustomization.yaml": "resources: [../live/lib]"},
		"an overlay with bad YAML":  {"live/top/kustomization.yaml": "resources:\n- ../lib\n namePrefix: [x"},
		"an overlay with a typo":    {"live/top/kustomization.yaml": "resourcse: [../lib]"},
		"an overlay with no dashes": {"live/top/kustomization.yaml": "resources:\n  ../lib\n  x.yaml"},
		"an unused component":       {"live/top/kustomization.yaml": "{kind: Component, apiVersion: kustomize.config.k8s.io/v1alpha1, resources: [../lib]}"},
	} {
		tree := files.Memory{"live/lib/kustomization.yaml": "resources: [a.yaml]", "live/lib/a.yaml": f.Namespace("a")}
		maps.Copy(tree, overlay)
		set := Read(files.New(tree), "live", nil)
		for _, o := range set.Pool {
			if o.Origin.File != "live/top/kustomization.yaml" {
				t.Errorf("%s: %s comes from %s", name, o.Key, o.Origin)
			}
		}
		if got := problemsOf(set.Problems); strings.Contains(got, "cycle") || len(set.Pool)+len(set.Problems) == 0 {
			t.Errorf("%s: got %v and %q", name, set.Pool, got)
		}
	}
}

func TestAFileOutsideAKustomizationsFolderBelongsToTheBuild(t *testing.T) {
	for field, content := range map[string]string{
		"resources: [../shared.yaml]":                                f.Namespace("a"),
		"patches: [{path: ../shared.yaml}]":                          f.Namespace("own, labels: {a: b}"),
		"configMapGenerator: [{name: c, files: [v=../shared.yaml]}]": "a: [",
	} {
		set := read(files.Memory{"app/kustomization.yaml": "bases: [own.yaml]\n" + field, "app/own.yaml": f.Namespace("own"), "shared.yaml": content})
		for _, o := range set.Pool {
			if o.Build == nil {
				t.Errorf("%s: %s is placed as a plain manifest", field, o.Key)
			}
		}
		if len(set.Problems) > 0 || len(set.Pool) == 0 {
			t.Errorf("%s: got %v and %s", field, set.Pool, problemsOf(set.Problems))
		}
	}
}

func TestAPlacementThatAGeneratorCopiesStillCounts(t *testing.T) {
	set := read(files.Memory{"app/kustomization.yaml": "configMapGenerator: [{name: c, files: [../p.yaml]}]", "p.yaml": f.Placement("p", "")})
	if set.Placements["p"] == nil {
		t.Errorf("the placement is gone: %s", problemsOf(set.Problems))
	}
}

func TestABaseThatWouldBeBuiltAloneGetsAWarning(t *testing.T) {
	tree := files.Memory{}
	add := func(dir, more string) {
		tree[dir+"/kustomization.yaml"] = "resources: [a.yaml" + more
		tree[dir+"/a.yaml"] = f.ConfigMap(fmt.Sprint("x/c", len(tree)), "")
	}
	for _, dir := range []string{"base/unused", "shop/components/unused", "lib/used", "lib/unused", "apps/plain", "web/base", "web/other"} {
		add(dir, "]")
	}
	add("base/meant", "]\nmetadata: {annotations: {fleetwave.dev/cluster-selector: ''}}")
	add("web/prod", ", ../base, ../../lib/used]")
	var warned []string
	for _, p := range read(tree).Problems {
		if !p.Warning || !strings.Contains(p.Message, "fleetwave.dev/cluster-selector") {
			t.Errorf("got %s", p)
		}
		warned = append(warned, strings.TrimSuffix(p.File, "/kustomization.yaml"))
	}
	if want := []string{"base/unused", "lib/unused", "shop/components/unused"}; !slices.Equal(warned, want) {
		t.Errorf("got warnings for %v, want %v", warned, want)
	}
}
