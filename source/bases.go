package source

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/build"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

// This file reads what kustomizations say of themselves and of each other, without building them.

// kustomization is a kustomization file. Its fields are nil if it cannot be parsed, which its build reports.
type kustomization struct {
	document
	// dir is the real path of its folder, from which its paths start.
	dir string
}

func (r *reader) kustomization(file string) *kustomization {
	if k := r.kustomizations[file]; k != nil {
		return k
	}
	k := &kustomization{document: document{file: file}, dir: r.realPath(path.Dir(file))}
	r.kustomizations[file] = k
	if data, _ := r.tree.Read(file); r.charge(file, data) {
		if parsed, errs := r.parseYAML(file, data); len(parsed) == 1 && len(errs) == 0 {
			k.Document = parsed[0]
			k.readType()
		}
	}
	return k
}

func (k *kustomization) build() *object.Build {
	name, _, _ := unstructured.NestedString(k.fields, "metadata", "name")
	return &object.Build{Kind: api.KustomizationKind, Name: name, File: k.file}
}

func (k *kustomization) namespace() string {
	namespace, _ := k.fields["namespace"].(string)
	return namespace
}

func (k *kustomization) isComponent() bool { return k.gvk.Kind == "Component" }

// clusterSelector may be annotated and empty, which stands for all clusters.
func (k *kustomization) clusterSelector() (selector string, annotated bool) {
	value, annotated := object.Path{"metadata", "annotations", api.ClusterSelectorAnnotation}.Get(k.fields)
	selector, _ = value.(string)
	return selector, annotated
}

// stringsUnder returns the strings in some fields, at any depth. Like kustomize, it ignores the case of a field's name.
func (k *kustomization) stringsUnder(wanted func(field string) bool) (found []string) {
	object.Walk(k.fields, func(at object.Path, value any) {
		if text, ok := value.(string); ok && wanted(strings.ToLower(at[0])) {
			// A generator's file may be given as key=path.
			_, afterKey, keyed := strings.Cut(text, "=")
			if found = append(found, text); keyed {
				found = append(found, afterKey)
			}
		}
	})
	return found
}

func oneOf(fields ...string) func(string) bool {
	return func(field string) bool { return slices.Contains(fields, field) }
}

// possiblePaths passes over only the fields that are known to hold no path.
func (k *kustomization) possiblePaths() []string {
	holdsNoPath := oneOf("apiversion", "kind", "metadata", "namespace", "nameprefix", "namesuffix", "labels", "commonlabels", "commonannotations", "images", "replicas")
	paths := k.stringsUnder(func(field string) bool { return !holdsNoPath(field) })
	for _, text := range paths {
		// A list that has lost its dashes is one string.
		paths = append(paths, strings.Fields(text)...)
	}
	return slices.DeleteFunc(paths, func(text string) bool { return text == "" })
}

// kustomizationsIn returns the kustomization files of a folder. More than one is an error, which the build reports.
func (r *reader) kustomizationsIn(dir string) (names []string) {
	entries, _ := r.tree.List(dir)
	for _, entry := range entries {
		if entry.Kind != files.Folder && build.IsKustomization(entry.Name) {
			names = append(names, path.Join(dir, entry.Name))
		}
	}
	return names
}

// basesOf returns the real folders of the kustomizations that some others use, directly or not.
// The way may lead through folders that are not read themselves, such as those outside --path.
func (r *reader) basesOf(users []string) map[string]bool {
	bases := map[string]bool{}
	mayNameFolders := oneOf("resources", "bases", "components", "generators", "transformers", "validators")
	for todo := slices.Clone(users); len(todo) > 0; todo = todo[1:] {
		k := r.kustomization(todo[0])
		for _, entry := range k.stringsUnder(mayNameFolders) {
			dir, kind, err := r.tree.Resolve(path.Join(k.dir, entry))
			if err == nil && kind == files.Folder && !bases[dir] {
				bases[dir], todo = true, append(todo, r.kustomizationsIn(dir)...)
			}
		}
	}
	return bases
}

// looksLikeBase reports whether a kustomization is under a folder that is named for bases, or lies beside a base.
// An overlay often lies beside its own base, so that one does not count.
func (r *reader) looksLikeBase(k *kustomization, bases map[string]bool) bool {
	namedForBases := oneOf("base", "bases", "components")
	if slices.ContainsFunc(segments(path.Dir(k.file)), namedForBases) {
		return true
	}
	own := r.basesOf([]string{k.file})
	isSibling := func(dir string) bool { return k.dir != "." && path.Dir(dir) == path.Dir(k.dir) }
	found := false
	for dir := range bases {
		if isSibling(dir) && own[dir] {
			return false
		}
		found = found || isSibling(dir) && !namedForBases(path.Base(dir))
	}
	return found
}
