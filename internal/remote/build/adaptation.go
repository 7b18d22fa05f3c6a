package build

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Adaptation is how another tool's way with a chart differs from Helm's. The zero value is Helm's.
type Adaptation struct {
	// VersionMetadata replaces what follows the "+" of the chart's version.
	VersionMetadata string
	// Defaults, or else the chart's own DefaultFiles, replace its values.yaml.
	Defaults       []json.RawMessage
	DefaultFiles   []string
	IgnoreMissing  bool
	SkipValidation bool
	// OwnValues has, for each of the release's layers of values, the chart's file that stands in its place, or "".
	OwnValues []string
	// Settings go on top of all the layers.
	Settings []Setting
	// Templated is for `helm template`: each rendering is a first install, and lookup finds nothing.
	Templated bool
	// PostRendered is set if the tool always has a post-renderer. A block of text at the end of a document then keeps its line breaks.
	PostRendered bool
	// PostRenderers change the output in turn. With SpareHooks they do not see hooks.
	PostRenderers []PostRenderer
	SpareHooks    bool
}

// Setting is a value as --set takes it or, if Literal, --set-file.
type Setting struct {
	Name, Value       string
	AsString, Literal bool
}

// PostRenderer is the part of a kustomization that names no file.
type PostRenderer struct {
	Patches []Patch           `json:"patches,omitempty"`
	Images  []json.RawMessage `json:"images,omitempty"`
}

// Patch is one of a kustomization's.
type Patch struct {
	Patch  string          `json:"patch"`
	Target json.RawMessage `json:"target,omitempty"`
}

// Adapted returns a chart that is rendered in another tool's way.
func Adapted(c *Chart, a Adaptation) *Chart {
	terms := object.Encode(a)
	if bytes.Equal(terms, object.Encode(Adaptation{})) {
		return c
	}
	adapted := *c
	adapted.adaptation = a
	adapted.digest, adapted.substance = object.Digest(append(terms, c.digest...)), object.Digest(append(terms, c.substance...))
	return &adapted
}

// adapt runs in a worker, on a chart that has just been loaded.
func (r *helmRun) adapt(files []*archive.BufferedFile) (err error) {
	a := r.Adaptation
	if version, err := semver.NewVersion(r.chart.Metadata.Version); err == nil && a.VersionMetadata != "" {
		longer, err := version.SetMetadata(a.VersionMetadata)
		if err != nil {
			return err
		}
		r.chart.Metadata.Version = longer.String()
	}
	layers := slices.Clone(a.Defaults)
	for _, name := range a.DefaultFiles {
		layer, err := r.ownFile(files, name)
		if err != nil {
			return err
		} else if layer != nil {
			layers = append(layers, layer)
		}
	}
	if len(layers) > 0 {
		r.chart.Values, err = merged(layers)
	}
	return err
}

// ownFile returns nil for one that is missing, and may be.
func (r *helmRun) ownFile(files []*archive.BufferedFile, name string) ([]byte, error) {
	if i := slices.IndexFunc(files, func(file *archive.BufferedFile) bool { return file.Name == path.Clean(name) }); i >= 0 {
		return files[i].Data, nil
	} else if r.Adaptation.IgnoreMissing {
		return nil, nil
	}
	return nil, fmt.Errorf("the chart has no values file %s", name)
}

func merged(layers []json.RawMessage) (map[string]any, error) {
	values := map[string]any{}
	for _, layer := range layers {
		parsed, err := loader.LoadValues(bytes.NewReader(layer))
		if err != nil {
			return nil, err
		}
		values = loader.MergeMaps(values, parsed)
	}
	return values, nil
}

// values are the release's, without the chart's defaults.
func (r *helmRun) values(files []*archive.BufferedFile) (values map[string]any, err error) {
	layers := slices.Clone(r.Release.Values)
	for i, name := range r.Adaptation.OwnValues {
		if name != "" && err == nil {
			layers[i], err = r.ownFile(files, name)
		}
	}
	if err == nil {
		values, err = merged(layers)
	}
	for _, s := range r.Adaptation.Settings {
		switch {
		case err != nil:
		case s.Literal:
			err = strvals.ParseLiteralInto(s.Name+"="+s.Value, values)
		case s.AsString:
			err = strvals.ParseIntoString(s.Name+"="+s.Value, values)
		default:
			err = strvals.ParseInto(s.Name+"="+s.Value, values)
		}
	}
	return values, err
}

// positionKey follows a document through kustomize.
const positionKey = "internal.fleetwave.dev/position"

// postRender runs in a worker. It does not see crds/, as under Helm.
func (r *helmRun) postRender(p PostRenderer) error {
	var input []byte
	given, names := map[int]bool{}, map[object.Key]bool{}
	for i, d := range slices.Backward(r.Documents) {
		if d.Role == object.Definition || d.Role == object.Hook && r.Adaptation.SpareHooks {
			continue
		}
		u := unstructured.Unstructured{Object: object.Decode([]byte(d.JSON))}
		// kustomize takes one object of a name, and Helm leaves the last.
		if key := (object.Key{Group: d.Type.Group, Kind: d.Type.Kind, Namespace: u.GetNamespace(), Name: u.GetName()}); key.Name != "" && !names[key] {
			object.Path{"metadata", "annotations", positionKey}.Set(u.Object, strconv.Itoa(i))
			input, given[i], names[key] = fmt.Appendf(input, "---\n%s\n", object.Encode(u.Object)), true, true
		}
	}
	folder := filesys.MakeFsInMemory()
	_ = folder.WriteFile("/all.yaml", input)
	_ = folder.WriteFile("/kustomization.yaml", object.Encode(struct {
		PostRenderer
		Resources []string `json:"resources"`
	}{p, []string{"all.yaml"}}))
	output, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(folder, "/")
	if err != nil {
		return fmt.Errorf("postRenderers: %s", withoutObjects(err))
	}
	for _, resource := range output.Resources() {
		data, err := resource.MarshalJSON()
		if err != nil {
			return err
		}
		u := unstructured.Unstructured{Object: object.Decode(data)}
		i, err := strconv.Atoi(u.GetAnnotations()[positionKey])
		if err != nil || !given[i] {
			return fmt.Errorf("postRenderers: a patch replaces all the annotations of %s %s; patch single ones", u.GetKind(), u.GetName())
		}
		object.DropAnnotation(u.Object, positionKey)
		data = object.Encode(u.Object)
		r.Documents[i].JSON, r.Documents[i].Digest, r.Documents[i].Type, given[i] = string(data), object.Digest(data), u.GroupVersionKind(), false
	}
	for i := len(r.Documents) - 1; i >= 0; i-- {
		if deleted := given[i]; deleted {
			r.Documents = slices.Delete(r.Documents, i, i+1)
		}
	}
	return nil
}
