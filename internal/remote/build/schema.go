package build

import (
	"path"
	"regexp"
	"strings"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// builtInDraft matches the meta-schemas that the validator carries, and so does not download.
var builtInDraft = regexp.MustCompile(`^https?://json-schema\.org/(draft-0[467]/|draft/(2019-09|2020-12)/)?schema#?$`)

// confineSchema takes out of a chart's schema whatever Helm would fetch or open. The rest is still checked.
func (r *helmRun) confineSchema(c *helmchart.Chart) error {
	file := r.fileOf(path.Join(c.ChartFullPath(), "values.schema.json"))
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
		r.warn(file, "other schemas are not fetched, so the values that they describe are not checked")
	}
	return nil
}
