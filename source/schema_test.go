package source

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func TestTheSchemaAcceptsTheExamplesAndFindsTypos(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", must(jsonschema.UnmarshalJSON(bytes.NewReader(must(Schema()))))); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("schema.json")
	valid := map[string]bool{
		f.Placement("p", "polcy: {}"): false, f.Run("r", "p", "resourceSnapshotIndex: 0"): false, f.Policy("p", "stages: {}"): false,
		f.Approval("r-s", "r", "s"): true,
	}
	for _, name := range append(must(filepath.Glob("../examples/shop/*/*.yaml")), "../examples/helm/site.yaml") {
		valid[string(must(os.ReadFile(name)))] = true
	}
	for content, want := range valid {
		docs, _ := yamldoc.Parse([]byte(content))
		for _, doc := range docs {
			if err := schema.Validate(doc.Value); (err == nil) != want {
				t.Errorf("%s\ngot %v", content, err)
			}
		}
	}
}
