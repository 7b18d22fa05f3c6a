package build

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/fleetwave/fleetwave/internal/files"
	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/text"
)

// defaultKubeVersion is fixed so that an upgrade of Fleetwave re-renders nothing.
const defaultKubeVersion = "v1.34.0"

// Release is one rendering of a chart.
type Release struct {
	// Chart is the path of a chart's folder or archive.
	Chart           string
	Name, Namespace string
	// Values are JSON objects; later ones win.
	Values      []json.RawMessage
	KubeVersion string
	APIVersions []string
}

// Helm does what `helm template --include-crds` does. It renders twice, at two
// different times, to expose values that would not be the same next time.
func (c *Cache) Helm(tree *files.Tree, release Release) (*Output, error) {
	return c.run(tree, "helm "+object.Digest(object.Encode(release)), func(r *reader) ([]File, error) {
		load, err := chartLoader(r, release.Chart)
		if err != nil {
			return nil, err
		}
		now := time.Now()
		first, err := renderChart(load, release, now)
		if err != nil {
			return nil, withoutValues(err, release)
		}
		second, err := renderChart(load, release, now.AddDate(1, 1, 1).Add(time.Hour+time.Minute+time.Second))
		if err != nil {
			return nil, withoutValues(err, release)
		}
		var built []File
		for _, name := range slices.Sorted(maps.Keys(first)) {
			_, within, _ := strings.Cut(name, "/")
			file := File{Name: path.Join(release.Chart, within), YAML: []byte(first[name])}
			if second[name] != first[name] {
				file.Again = []byte(second[name])
			}
			built = append(built, file)
		}
		return built, nil
	})
}

// chartLoader returns a function that gives a fresh chart, since rendering changes it.
func chartLoader(r *reader, name string) (func() (*chart.Chart, error), error) {
	_, kind, err := r.resolve(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no chart at %s; the path is relative to this file. Vendor a remote chart with `helm pull --untar`", name)
	} else if err != nil {
		return nil, err
	}
	if kind == files.File {
		data, err := r.read(name)
		return func() (*chart.Chart, error) { return loader.LoadArchive(bytes.NewReader(data)) }, err
	}
	patterns, err := r.readOptional(path.Join(name, ignore.HelmIgnore))
	if err != nil {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(patterns))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ignore.HelmIgnore, err)
	}
	rules.AddDefaults()
	found, err := chartFiles(r, name, ".", rules)
	return func() (*chart.Chart, error) {
		copies := make([]*archive.BufferedFile, len(found))
		for i, file := range found {
			copies[i] = &file
		}
		return loader.LoadFiles(copies)
	}, err
}

func chartFiles(r *reader, root, dir string, rules *ignore.Rules) ([]archive.BufferedFile, error) {
	const maxDepth = 24
	if strings.Count(dir, "/") > maxDepth {
		return nil, fmt.Errorf("%s: symbolic links form a loop", root)
	}
	entries, err := r.list(path.Join(root, dir))
	if err != nil {
		return nil, err
	}
	var found []archive.BufferedFile
	for _, entry := range entries {
		name := path.Join(dir, entry.Name)
		_, kind, err := r.resolve(path.Join(root, name))
		if rules.Ignore(name, fileInfo(kind)) {
			continue
		}
		more := []archive.BufferedFile{{Name: name}}
		if err == nil && kind == files.Folder {
			more, err = chartFiles(r, root, name, rules)
		} else if err == nil {
			more[0].Data, err = r.read(path.Join(root, name))
			more[0].Data = bytes.TrimPrefix(more[0].Data, []byte("\ufeff"))
		}
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

// fileInfo tells Helm's ignore rules the one thing that they ask.
type fileInfo files.Kind

func (f fileInfo) IsDir() bool      { return files.Kind(f) == files.Folder }
func (fileInfo) Name() string       { return "" }
func (fileInfo) Size() int64        { return 0 }
func (fileInfo) Mode() fs.FileMode  { return 0 }
func (fileInfo) ModTime() time.Time { return time.Time{} }
func (fileInfo) Sys() any           { return nil }

func renderChart(load func() (*chart.Chart, error), release Release, now time.Time) (map[string]string, error) {
	c, err := load()
	if err != nil {
		return nil, err
	}
	capabilities, err := capabilitiesFor(c, release)
	if err != nil {
		return nil, err
	}
	if err := checkSelfContained(c); err != nil {
		return nil, err
	}
	values := map[string]any{}
	for _, layer := range release.Values {
		parsed, err := loader.LoadValues(bytes.NewReader(layer))
		if err != nil {
			return nil, err
		}
		values = loader.MergeMaps(values, parsed)
	}
	if err := chartutil.ProcessDependencies(c, values); err != nil {
		return nil, err
	}
	options := common.ReleaseOptions{Name: release.Name, Namespace: release.Namespace, Revision: 1, IsInstall: true}
	scope, err := commonutil.ToRenderValues(c, values, options, capabilities)
	if err != nil {
		return nil, err
	}
	rendered, err := engine.Engine{CustomTemplateFuncs: steadyFunctions(now)}.RenderWithContext(context.Background(), c, scope)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(rendered, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	for _, crd := range c.CRDObjects() {
		rendered[crd.Filename] = string(crd.File.Data)
	}
	return rendered, nil
}

func capabilitiesFor(c *chart.Chart, release Release) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(cmp.Or(release.KubeVersion, defaultKubeVersion))
	if err != nil {
		return nil, fmt.Errorf("kubeVersion: %w", err)
	}
	if needed := c.Metadata.KubeVersion; needed != "" && !chartutil.IsCompatibleRange(needed, version.String()) {
		return nil, fmt.Errorf("the chart needs Kubernetes %s, and is rendered for %s; set spec.kubeVersion", needed, version)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	capabilities.APIVersions = slices.Concat(capabilities.APIVersions, release.APIVersions)
	return capabilities, nil
}

// checkSelfContained refuses a chart that needs anything from outside the repository.
func checkSelfContained(c *chart.Chart) (err error) {
	for _, wanted := range c.Metadata.Dependencies {
		if !slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == wanted.Name }) {
			return fmt.Errorf("subchart %s is not in charts/; vendor it with `helm dependency build` and commit the result", wanted.Name)
		}
	}
	object.Walk(object.Decode(c.Schema), func(at object.Path, value any) {
		target, isText := value.(string)
		if !isText || strings.HasPrefix(target, "#") {
			return
		}
		switch keyword := at[len(at)-1]; {
		case keyword == "$schema" && builtInDraft.MatchString(target):
		case keyword == "$schema", keyword == "$ref", keyword == "$dynamicRef", keyword == "$recursiveRef":
			err = fmt.Errorf("values.schema.json of %s refers to %s, which is not fetched; copy that schema in", c.Name(), target)
		}
	})
	for _, sub := range c.Dependencies() {
		err = cmp.Or(err, checkSelfContained(sub))
	}
	return err
}

// builtInDraft matches the meta-schemas that the validator carries, and so does not download.
var builtInDraft = regexp.MustCompile(`^https?://json-schema\.org/(draft-0[467]/|draft/(2019-09|2020-12)/)?schema#?$`)

// steadyFunctions replaces the template functions whose result follows map order or the clock.
func steadyFunctions(now time.Time) template.FuncMap {
	return template.FuncMap{
		"now": func() time.Time { return now },
		"keys": func(dicts ...map[string]any) []string {
			keys := []string{}
			for _, dict := range dicts {
				keys = append(keys, slices.Sorted(maps.Keys(dict))...)
			}
			return keys
		},
		"values": func(dict map[string]any) []any {
			values := []any{}
			for _, key := range slices.Sorted(maps.Keys(dict)) {
				values = append(values, dict[key])
			}
			return values
		},
	}
}

// withoutValues keeps Helm values, any of which may be secret, out of an error.
func withoutValues(err error, release Release) error {
	var secrets []string
	for _, layer := range release.Values {
		object.Walk(object.Decode(layer), func(_ object.Path, value any) {
			if s, ok := value.(string); ok {
				secrets = append(secrets, object.Spellings(s)...)
			}
		})
	}
	return errors.New(text.Clip(strings.Join(strings.Fields(object.Redact(err.Error(), secrets)), " "), 600))
}
