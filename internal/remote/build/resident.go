package build

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/remote/build/internal/incremental"
)

// This file is what a worker keeps of a chart, since each cluster has it rendered several times.

// resident is a chart's files, and all that follows from them alone.
type resident struct {
	files       []*archive.BufferedFile
	parser      parser
	byShape     map[string]casting
	bySubcharts map[string]*arrangement
}

// casting is what follows from the shape of a release's values.
type casting struct {
	*arrangement
	// mould is nil if the values cannot be merged.
	mould *incremental.Mould
}

// arrangement is a chart with some of its subcharts enabled, ready for the engine. Rendering does not change it.
type arrangement struct {
	chart    *helmchart.Chart
	mentions Mentions
	warnings []chart.Error
	schemas  map[*helmchart.Chart]*jsonschema.Schema
	// functions are bound to the engine, and set up anew for each rendering.
	functions *functions
	engine    *incremental.Engine
	// capabilities are the last few, so that equal ones are one value.
	capabilities []*common.Capabilities
}

func newResident(found []chartFile) (*resident, error) {
	c := &resident{parser: newParser(), byShape: map[string]casting{}, bySubcharts: map[string]*arrangement{}}
	for _, file := range found {
		if file.Name != "" {
			c.files = append(c.files, &archive.BufferedFile{Name: file.Name, Data: file.Data})
			continue
		}
		within, err := archive.LoadArchiveFiles(bytes.NewReader(file.Data))
		if err != nil {
			return nil, err
		}
		for _, file := range within {
			// It was read into a buffer of up to twice its size.
			file.Data, c.files = bytes.Clone(file.Data), append(c.files, file)
		}
	}
	return c, nil
}

// cast returns the chart as some values make it.
func (r *helmRun) cast(c *resident, values map[string]any, outline incremental.Outline) (found casting, err error) {
	if found, known := c.byShape[outline.Shape]; known {
		return found, nil
	}
	if err := r.load(c.files); err != nil {
		return found, err
	}
	if err := chartutil.ProcessDependencies(r.chart, values); err != nil {
		return found, err
	}
	subcharts := subchartsOf(r.chart)
	a := c.bySubcharts[subcharts]
	if a == nil {
		a = &arrangement{chart: r.chart, schemas: map[*helmchart.Chart]*jsonschema.Schema{}, functions: &functions{}}
		if err := r.prepare(a, r.chart); err != nil {
			return found, err
		}
		a.engine = incremental.New(a.chart, a.functions.funcMap())
	}
	found.arrangement = a
	if mould, err := incremental.NewMould(a.chart, outline); err == nil {
		found.mould = &mould
	}
	c.byShape[outline.Shape], c.bySubcharts[subcharts] = found, a
	return found, nil
}

func subchartsOf(c *helmchart.Chart) string {
	all := fmt.Sprintf("%q{", c.Name())
	for _, wanted := range c.Metadata.Dependencies {
		all += fmt.Sprintf("%q%q%t", wanted.Name, wanted.Version, wanted.Enabled)
	}
	for _, sub := range c.Dependencies() {
		all += subchartsOf(sub)
	}
	return all + "}"
}

// load makes a fresh chart, since processing its dependencies changes it.
func (r *helmRun) load(unpacked []*archive.BufferedFile) (err error) {
	copies := make([]*archive.BufferedFile, len(unpacked))
	for i, file := range unpacked {
		copies[i] = new(*file)
	}
	if r.chart, err = loader.LoadFiles(copies); err != nil {
		return err
	}
	if kind := r.chart.Metadata.Type; kind != "" && kind != "application" {
		return fmt.Errorf("a %s chart cannot be installed; name the chart that uses it", kind)
	}
	if lacking := lackingIn(r.chart); lacking != nil {
		return &chart.Error{Lacking: lacking, Message: fmt.Sprintf("subchart %s is not in charts/; vendor it with `helm dependency build` and commit the result", lacking[0].Name)}
	}
	return r.adapt(unpacked)
}

func (r *helmRun) prepare(a *arrangement, c *helmchart.Chart) error {
	for _, file := range c.Files {
		if bytes.Contains(file.Data, []byte("{{")) && path.Ext(file.Name) != ".md" && !strings.HasPrefix(file.Name, "crds/") {
			a.mentions.note(file.Data)
		}
	}
	// The copies of a subchart under its aliases share their templates.
	c.Templates = slices.Clone(c.Templates)
	for i, template := range c.Templates {
		if !strings.HasSuffix(template.Name, notesFile) {
			a.mentions.note(template.Data)
		}
		if !strings.HasPrefix(path.Base(template.Name), "_") {
			c.Templates[i] = &common.File{Name: template.Name, Data: announced(path.Join(c.ChartFullPath(), template.Name), template.Data)}
		}
	}
	for _, sub := range c.Dependencies() {
		if err := r.prepare(a, sub); err != nil {
			return err
		}
	}
	return a.confineSchema(c, r.fileOf(path.Join(c.ChartFullPath(), "values.schema.json")))
}

func (a *arrangement) share(capabilities *common.Capabilities) *common.Capabilities {
	const few = 8
	for _, known := range a.capabilities {
		if known.KubeVersion == capabilities.KubeVersion && slices.Equal(known.APIVersions, capabilities.APIVersions) {
			return known
		}
	}
	a.capabilities = slices.Insert(a.capabilities[:min(len(a.capabilities), few-1)], 0, capabilities)
	return capabilities
}
