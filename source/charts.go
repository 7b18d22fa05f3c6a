package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetwave/fleetwave/internal/api"
	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/text"
	"github.com/fleetwave/fleetwave/internal/yamldoc"
	"github.com/fleetwave/fleetwave/render/build"
)

// buildChart renders each variant that some cluster gets, and returns the values files that it read.
func (r *reader) buildChart(chart *api.HelmChart) map[string]bool {
	selector, _ := labels.Parse(chart.Annotations[api.ClusterSelectorAnnotation])
	variants := api.ChartVariants{Name: chart.ID(), Selector: selector.String()}
	if variants.Selector != "" {
		variants.Name += "[" + variants.Selector + "]"
	}
	values, used, ok := r.valueLayers(chart, &variants)
	if !ok {
		return used
	}
	// With no labels, the base values are rendered even if no cluster exists, so they are always checked.
	audiences := []map[string]string{nil}
	for _, name := range slices.Sorted(maps.Keys(r.set.Clusters)) {
		if cluster := r.set.Clusters[name]; selector.Matches(labels.Set(cluster.Labels)) {
			audiences = append(audiences, cluster.Labels)
		}
	}
	if len(audiences) > 1 {
		audiences = audiences[1:]
	}
	for _, clusterLabels := range audiences {
		variant := variants.VariantFor(clusterLabels)
		if slices.Contains(variants.Rendered, variant) {
			continue
		}
		release, err := releaseFor(chart, variants, values, clusterLabels)
		if err != nil {
			// Only a placement that sends the chart to this cluster is at fault, and rendering reports that.
			continue
		}
		output, decoy, err := r.renderChart(release)
		if err != nil {
			r.failChart(chart, chart.Origin, "HelmChart %s: %v", chart.Name, err)
			return used
		}
		variants.Rendered = append(variants.Rendered, variant)
		for _, file := range output.Files {
			r.addChartFile(chart, file, decoy, object.Audience{Selector: variants.Selector, Variant: variant})
		}
	}
	if len(variants.Rendered) == 0 && audiences[0] != nil {
		_, err := releaseFor(chart, variants, values, audiences[0])
		r.fail(chart.Origin, "HelmChart %s cannot be rendered for any cluster: %v", chart.Name, err)
	}
	slices.Sort(variants.Rendered)
	r.set.Charts = append(r.set.Charts, variants)
	return used
}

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
		r.fail(chart.Origin, "HelmChart %s: values file %s: %v; paths are relative to this file", chart.Name, name, err)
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
		r.fail(object.Origin{File: name, Line: err.Line}, "%s", err.Message)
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

func (r *reader) addChartFile(chart *api.HelmChart, file build.File, decoy *build.Output, audience object.Audience) {
	template := document{file: file.Name, built: true, build: chart.Build(), audience: audience, namespace: chart.Spec.Namespace}
	docs, problems := r.parse(template, file.YAML)
	r.set.Problems = append(r.set.Problems, problems...)
	docs = slices.DeleteFunc(docs, neverApplied)
	if decoy != nil {
		var other []document
		if i := slices.IndexFunc(decoy.Files, func(f build.File) bool { return f.Name == file.Name }); i >= 0 {
			other, _ = parse(template, decoy.Files[i].YAML)
		}
		secret, err := compareRenders(docs, slices.DeleteFunc(other, neverApplied))
		if err != nil {
			r.fail(object.Origin{File: file.Name}, "%v, with other values for what SOPS decrypted; leave unencrypted the values that name objects or turn them on", err)
			return
		}
		for i := range docs {
			docs[i].secret = secret[i]
		}
	}
	if file.Again != nil {
		again, _ := parse(template, file.Again)
		if err := r.markGenerated(docs, slices.DeleteFunc(again, neverApplied)); err != nil {
			r.fail(object.Origin{File: file.Name}, "%v; give it a fixed value, or turn it off in the values", err)
		}
	}
	r.addAll(docs)
}

// neverApplied picks out the hooks that belong to neither an install nor an upgrade.
func neverApplied(doc document) bool {
	hooks, isHook, _ := unstructured.NestedString(doc.fields, "metadata", "annotations", object.HookAnnotation)
	return isHook && !strings.Contains(hooks, "-install") && !strings.Contains(hooks, "-upgrade")
}

// compareRenders returns, for each document, the fields that differ in another render of its template.
func compareRenders(docs, again []document) (paths [][]object.Path, err error) {
	if len(docs) != len(again) {
		return nil, errors.New("the number of objects differs between two renders")
	}
	for i, doc := range docs {
		paths = append(paths, differences(nil, doc.fields, again[i].fields))
		if slices.ContainsFunc(paths[i], func(at object.Path) bool {
			return len(at) == 0 || at[0] == "apiVersion" || at[0] == "kind" || at[0] == "metadata" && (len(at) < 3 || at[1] != "labels" && at[1] != "annotations")
		}) {
			return nil, fmt.Errorf("the name or metadata of a %s differs between two renders", again[i].gvk.Kind)
		}
	}
	return paths, nil
}

func (r *reader) markGenerated(docs, again []document) error {
	generated, err := compareRenders(docs, again)
	for i, paths := range generated {
		doc := &docs[i]
		name, _ := object.Path{"metadata", "name"}.Get(doc.fields)
		var fields []string
		for _, at := range paths {
			fields = append(fields, at.String())
		}
		if doc.generated = paths; len(fields) > 0 {
			r.warn(doc.at(), "%s %v: %s differs between two renders, so it is written only if the cluster lacks it",
				doc.gvk.Kind, name, text.List(fields, 3))
		}
	}
	return err
}

func differences(at object.Path, a, b any) (found []object.Path) {
	if reflect.DeepEqual(a, b) {
		return nil
	}
	mapA, _ := a.(map[string]any)
	mapB, _ := b.(map[string]any)
	listA, _ := a.([]any)
	listB, _ := b.([]any)
	switch keys := slices.Sorted(maps.Keys(mapA)); {
	case mapA != nil && slices.Equal(keys, slices.Sorted(maps.Keys(mapB))):
		for _, key := range keys {
			found = append(found, differences(at.Child(key), mapA[key], mapB[key])...)
		}
	case listA != nil && len(listA) == len(listB):
		for i := range listA {
			found = append(found, differences(at.Child(strconv.Itoa(i)), listA[i], listB[i])...)
		}
	}
	if found == nil {
		return []object.Path{at}
	}
	return found
}
