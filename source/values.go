package source

import (
	"encoding/json"
	"fmt"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	"github.com/fleetwave/fleetwave/internal/remote/build"
)

// valueLayers reads the chart's values in the order in which they merge, and describes each in variants.
func (r *reader) valueLayers(chart *api.HelmChart, variants *api.ChartVariants) (values []json.RawMessage, used map[string]bool, ok bool) {
	used, ok = map[string]bool{}, true
	base := api.ChartValues{ClusterSelector: &metav1.LabelSelector{}, ValuesFiles: chart.Spec.ValuesFiles, Values: chart.Spec.Values}
	for _, group := range append([]api.ChartValues{base}, chart.Spec.ClusterValues...) {
		selector, _ := metav1.LabelSelectorAsSelector(group.ClusterSelector)
		add := func(layer json.RawMessage) {
			if why := r.encryptedVariableIn(layer); why != "" {
				r.failChart(chart, chart.Origin, why)
				ok = false
			}
			values = append(values, layer)
			keys, _ := api.VariablesIn(layer)
			variants.Layers = append(variants.Layers, api.ValuesLayer{Selector: selector.String(), Labels: keys})
		}
		for _, name := range group.ValuesFiles {
			name = path.Join(path.Dir(chart.Origin.File), name)
			used[name] = true
			layers, good := r.valuesFile(chart, name)
			ok = ok && good
			for _, layer := range layers {
				add(layer)
			}
		}
		if group.Values != nil {
			add(group.Values)
		}
	}
	return values, used, ok
}

func (r *reader) valuesFile(chart *api.HelmChart, name string) (layers []json.RawMessage, ok bool) {
	data, err := r.rawTree.Filtered(r.vault.UnlockFields).Read(name)
	if err != nil {
		r.failChart(chart, chart.Origin, fmt.Sprintf("values file %s: %v; paths are relative to this file", name, err))
		return nil, false
	}
	docs, errs := yamldoc.Parse(data)
	for _, doc := range docs {
		fields, isMap := doc.Value.(map[string]any)
		if !isMap {
			errs = append(errs, &yamldoc.Error{Line: doc.Line(nil), Message: "values must be a mapping of fields"})
		}
		if _, err := r.vault.Open(fields); err != nil {
			errs = append(errs, &yamldoc.Error{Line: doc.Line(object.Path{"sops"}), Message: err.Error()})
		}
		object.Walk(fields, func(at object.Path, value any) {
			if text, isText := value.(string); isText && api.CheckVariables([]byte(text)) != nil {
				errs = append(errs, &yamldoc.Error{Line: doc.Line(at), Message: api.CheckVariables([]byte(text)).Error()})
			}
		})
		layers = append(layers, object.Encode(doc.Value))
	}
	for _, err := range errs {
		r.failChart(chart, object.Origin{File: name, Line: err.Line}, err.Message)
	}
	return layers, len(errs) == 0
}

// clusterValuesIn returns the ClusterValues that some layers read. Which of those match a cluster decides its variant too.
func (r *reader) clusterValuesIn(values []json.RawMessage, variants *api.ChartVariants) api.ValueSets {
	_, names := api.VariablesIn(values...)
	sets := r.chartValues.Only(names, nil)
	for _, set := range sets {
		variants.Layers = append(variants.Layers, api.ValuesLayer{Selector: set.Selector, Labels: set.Labels})
	}
	return sets
}

func releaseFor(chart *api.HelmChart, variants api.ChartVariants, values []json.RawMessage, cluster api.Variables) (build.Release, error) {
	release := build.Release{
		Chart: path.Join(path.Dir(chart.Origin.File), chart.Spec.Chart), Name: chart.Spec.ReleaseName,
		Namespace: chart.Spec.Namespace, KubeVersion: chart.Spec.KubeVersion, APIVersions: chart.Spec.APIVersions,
	}
	for i, layer := range values {
		if api.MatchesString(variants.Layers[i].Selector, cluster.Labels) {
			filled, err := cluster.Substitute(layer)
			if err != nil {
				return release, err
			}
			release.Values = append(release.Values, filled)
		}
	}
	return release, nil
}
