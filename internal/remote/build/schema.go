package build

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// builtInDraft matches the meta-schemas that the validator carries, and so does not download.
var builtInDraft = regexp.MustCompile(`^https?://json-schema\.org/(draft-0[467]/|draft/(2019-09|2020-12)/)?schema#?$`)

// confineSchema takes out of a chart's schema whatever Helm would fetch or open. The rest is still checked.
func (a *arrangement) confineSchema(c *helmchart.Chart, file string) error {
	schema := object.Decode(c.Schema)
	if schema == nil && len(c.Schema) > 0 {
		return &chart.Error{Origin: object.Origin{File: file}, Message: "it is not a JSON object"}
	}
	var outside []object.Path
	fetched := false
	object.Walk(schema, func(at object.Path, value any) {
		target, isText := value.(string)
		if !isText {
			return
		}
		switch keyword := at[len(at)-1]; {
		case keyword == "$schema" && !builtInDraft.MatchString(target):
			outside = append(outside, at)
		case (keyword == "$ref" || keyword == "$dynamicRef" || keyword == "$recursiveRef") && !strings.HasPrefix(target, "#"):
			outside, fetched = append(outside, at), true
		}
	})
	for _, at := range outside {
		at.Delete(schema)
	}
	if len(outside) > 0 {
		c.Schema = object.Encode(schema)
	}
	if fetched {
		a.warnings = append(a.warnings, chart.Error{
			Origin: object.Origin{File: file}, Message: "other schemas are not fetched, so the values that they describe are not checked",
		})
	}
	a.schemas[c] = compiled(c.Schema)
	return nil
}

// compiled returns nil if there is no schema, or a fault in it.
func compiled(text []byte) *jsonschema.Schema {
	const location = "file:///values.schema.json"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(text)); err != nil || compiler.AddResource(location, doc) != nil {
		return nil
	}
	schema, _ := compiler.Compile(location)
	return schema
}

// plainlyAccepts spares Helm's own check, which compiles each schema every time, for values that are sure to pass it.
func (a *arrangement) plainlyAccepts(c *helmchart.Chart, values map[string]any) bool {
	if schema := a.schemas[c]; c.Schema != nil && (schema == nil || schema.Validate(values) != nil) {
		return false
	}
	for _, sub := range c.Dependencies() {
		if own, isTable := values[sub.Name()].(map[string]any); !isTable || !a.plainlyAccepts(sub, own) {
			return false
		}
	}
	return true
}
