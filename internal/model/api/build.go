package api

import (
	"maps"
	"path"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// The kinds of build.
const (
	ChartKind         = "HelmChart"
	KustomizationKind = "Kustomization"
)

// KustomizeGroup is the API group of a kustomization file.
const KustomizeGroup = "kustomize.config.k8s.io"

// Build names the chart as a placement does.
func (h *HelmChart) Build() *object.Build {
	return &object.Build{Kind: ChartKind, Namespace: h.Namespace, Name: h.Name, File: h.Origin.File}
}

// SelectsBuilds reports whether the selector stands for all that a chart or a kustomization makes.
func (s ResourceSelector) SelectsBuilds() bool {
	return s.Group == Group && (s.Kind == ChartKind || s.Kind == KustomizationKind) || s.Group == KustomizeGroup && s.Kind == KustomizationKind
}

// Names reports whether the selector names a build. A kustomization also goes by its folder's path in the repository.
func (s ResourceSelector) Names(b *object.Build) bool {
	if b == nil || !s.SelectsBuilds() || s.Kind != b.Kind || s.Name == "" {
		return false
	}
	return s.Name == b.Name || s.Name == JoinID(b.Namespace, b.Name) || b.Kind == KustomizationKind && s.Name == path.Dir(b.File)
}

// Matches reports whether an object of the selector's kind has its name or its labels.
func (s ResourceSelector) Matches(o *object.Object) bool {
	if s.Name != "" || s.LabelSelector == nil {
		return s.Name == "" || s.Name == o.Name
	}
	labels := o.Labels
	if o.GroupKind() == object.NamespaceKind {
		labels = map[string]string{"kubernetes.io/metadata.name": o.Name}
		maps.Copy(labels, o.Labels)
	}
	return Matches(s.LabelSelector, labels)
}
