package source

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	"github.com/fleetwave/fleetwave/internal/remote/build"
)

// valueLayers reads the chart's values in the order in which they merge, and describes each in variants.
func (r *reader) valueLayers(chart *api.HelmChart, variants *api.ChartVariants) (values []json.RawMessage, used map[string]bool, ok bool) {
	used, ok = map[string]bool{}, true
	base := api.ClusterValues{ClusterSelector: &metav1.LabelSelector{}, ValuesFiles: chart.Spec.ValuesFiles, Values: chart.Spec.Values}
	for _, group := range append([]api.ClusterValues{base}, chart.Spec.ClusterValues...) {
		selector, _ := metav1.LabelSelectorAsSelector(group.ClusterSelector)
		add := func(layer json.RawMessage) {
			values = append(values, layer)
			keys := slices.Compact(slices.Sorted(slices.Values(api.VariableLabels(layer))))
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
		layers = append(layers, object.Encode(doc.Value))
	}
	for _, err := range errs {
		r.failChart(chart, object.Origin{File: name, Line: err.Line}, err.Message)
	}
	return layers, len(errs) == 0
}

func releaseFor(chart *api.HelmChart, variants api.ChartVariants, values []json.RawMessage, clusterLabels map[string]string) (build.Release, error) {
	release := build.Release{
		Chart: path.Join(path.Dir(chart.Origin.File), chart.Spec.Chart), Name: chart.Spec.ReleaseName,
		Namespace: chart.Spec.Namespace, KubeVersion: chart.Spec.KubeVersion, APIVersions: chart.Spec.APIVersions,
	}
	for i, layer := range variants.Layers {
		if api.MatchesString(layer.Selector, clusterLabels) {
			filled, err := api.Substitute(values[i], clusterLabels)
			if err != nil {
				return release, err
			}
			release.Values = append(release.Values, filled)
		}
	}
	return release, nil
}
