package health

import (
	"flag"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

var argoFixtures = flag.String("argo-cd", "", "Argo CD's resource_customizations `folder`")

// BenchmarkAgainstArgoCD is a measurement, and no test: it counts the verdicts on the objects with which Argo CD tests its own checks.
func BenchmarkAgainstArgoCD(b *testing.B) {
	if *argoFixtures == "" {
		b.Skip("it needs -argo-cd")
	}
	folder, counts := os.DirFS(*argoFixtures), map[string]int{}
	read := func(name string) gjson.Result {
		data, err := fs.ReadFile(folder, name)
		if err == nil {
			data, err = yaml.YAMLToJSON(data)
		}
		if err != nil {
			b.Fatal(err)
		}
		return gjson.ParseBytes(data)
	}
	lists, _ := fs.Glob(folder, "*/*/health_test.yaml")
	for _, list := range lists {
		for _, test := range read(list).Get("tests").Array() {
			name := path.Join(path.Dir(list), test.Get("inputPath").Str+test.Get("inputpath").Str)
			doc, theirs := read(name), test.Get("healthStatus.status").Str
			kind := schema.FromAPIVersionAndKind(doc.Get("apiVersion").Str, doc.Get("kind").Str).GroupKind()
			verdict := Judge(Subject{Kind: kind, JSON: []byte(doc.Raw), HasStatus: true}, nil)
			ours := "not healthy"
			if verdict.Silent {
				ours = "no status"
			} else if verdict.Health == record.Healthy {
				ours = "healthy"
			}
			if counts[theirs+", and we say "+ours]++; (theirs == "Healthy") != (ours == "healthy") {
				b.Logf("%s: %s, and we say %s %s", name, theirs, ours, verdict.Message)
			}
		}
	}
	for _, outcome := range slices.Sorted(maps.Keys(counts)) {
		b.Logf("%4d %s", counts[outcome], outcome)
	}
}
