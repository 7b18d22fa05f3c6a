package incremental

import (
	"fmt"
	"maps"
	"slices"
	"unsafe"

	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
)

// This file spares merging each cluster's values with the chart's. Helm looks only at tables, booleans and nulls as it merges, and as
// it enables subcharts. So values that differ in nothing else are merged once, with holes for the rest.

// hole stands for a leaf, by its number.
type hole int

// Outline is a release's values, taken apart.
type Outline struct {
	// Shape is the same for values that Helm treats alike.
	Shape  string
	holed  map[string]any
	leaves []any
}

// OutlineOf takes values apart.
func OutlineOf(values map[string]any) (o Outline) {
	var shape []byte
	var outline func(any) any
	outline = func(value any) any {
		switch value := value.(type) {
		case map[string]any:
			holed := make(map[string]any, len(value))
			for _, key := range slices.Sorted(maps.Keys(value)) {
				shape = fmt.Appendf(shape, "%q", key)
				holed[key] = outline(value[key])
			}
			shape = append(shape, '}')
			return holed
		case bool, nil:
			shape = fmt.Append(shape, value)
			return value
		}
		shape, o.leaves = append(shape, '.'), append(o.leaves, value)
		return hole(len(o.leaves) - 1)
	}
	o.holed = outline(values).(map[string]any)
	o.Shape = string(shape)
	return o
}

// Mould is a chart's values, merged with those of one shape.
type Mould struct{ merged map[string]any }

// NewMould takes a chart whose dependencies have been processed for values of that shape.
func NewMould(chart *helmchart.Chart, o Outline) (Mould, error) {
	merged, err := commonutil.CoalesceValues(chart, o.holed)
	return Mould{merged}, err
}

// Fill returns what Helm would merge. Templates may change it.
func (m Mould) Fill(o Outline) map[string]any {
	c := copier{}
	c.leaves = c.copy(o.leaves).([]any)
	return c.copy(m.merged).(map[string]any)
}

// copier copies tables and lists, which are all that a template can change. As under Helm, some tables are in two places.
type copier struct {
	leaves []any
	tables map[unsafe.Pointer]map[string]any
}

func (c *copier) copy(value any) any {
	switch value := value.(type) {
	case hole:
		return c.leaves[value]
	case []any:
		list := slices.Clone(value)
		for i, inner := range list {
			list[i] = c.copy(inner)
		}
		return list
	case map[string]any:
		if known := c.tables[addressOf(value)]; known != nil {
			return known
		}
		table := maps.Clone(value)
		for key, inner := range table {
			switch inner.(type) {
			case hole, []any, map[string]any:
				table[key] = c.copy(inner)
			}
		}
		if c.tables == nil {
			c.tables = map[unsafe.Pointer]map[string]any{}
		}
		c.tables[addressOf(value)] = table
		return table
	}
	return value
}
