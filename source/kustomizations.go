package source

import (
	"cmp"
	"errors"
	"path"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetwave/fleetwave/internal/api"
	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/sops"
	"github.com/fleetwave/fleetwave/internal/yamldoc"
	"github.com/fleetwave/fleetwave/render/build"
)

// buildKustomizations builds those that no other one uses, and returns the files that they read.
func (r *reader) buildKustomizations(found []string) map[string]bool {
	docs, bases, used := map[string]document{}, map[string]bool{}, map[string]bool{}
	for _, name := range found {
		doc := document{file: name}
		// The build reports a file that cannot be read.
		data, _ := r.tree.Read(name)
		if parsed, _ := yamldoc.Parse(data); len(parsed) > 0 {
			doc.Document = parsed[0]
			doc.readType()
		}
		docs[name] = doc
		for _, field := range []string{"resources", "bases", "components"} {
			entries, _, _ := unstructured.NestedStringSlice(doc.fields, field)
			for _, entry := range entries {
				if dir, _, err := r.tree.Resolve(path.Join(path.Dir(name), entry)); err == nil {
					bases[dir] = true
				}
			}
		}
	}
	isBase := func(name string) bool {
		dir, _, _ := r.tree.Resolve(path.Dir(name))
		return bases[dir]
	}
	failed := false
	for _, name := range found {
		if doc := docs[name]; !isBase(name) && doc.gvk.Kind != "Component" {
			inputs, ok := r.buildKustomization(doc)
			failed = failed || !ok
			for _, input := range inputs {
				used[input] = true
			}
		}
	}
	for _, name := range found {
		resolved, _, _ := r.tree.Resolve(name)
		switch doc := docs[name]; {
		case isBase(name) && clusterSelectorOf(doc) != "":
			r.fail(doc.at("metadata", "annotations"), "%s has no effect here, as another kustomization uses this one; move it there", api.ClusterSelectorAnnotation)
		case used[resolved] || used[name] || failed:
		case doc.gvk.Kind == "Component":
			r.warn(object.Origin{File: name}, "skipped: no kustomization uses this component")
		default:
			r.fail(object.Origin{File: name}, "kustomizations use each other in a cycle, so none is built; break the cycle")
		}
	}
	return used
}

func clusterSelectorOf(doc document) string {
	selector, _, _ := unstructured.NestedString(doc.fields, "metadata", "annotations", api.ClusterSelectorAnnotation)
	return selector
}

func (r *reader) buildKustomization(doc document) (inputs []string, ok bool) {
	selector, err := labels.Parse(clusterSelectorOf(doc))
	if err != nil {
		r.fail(doc.at("metadata", "annotations"), "%s is not a label selector such as env=prod: %v", api.ClusterSelectorAnnotation, err)
		return nil, false
	}
	output, err := r.builds.Kustomize(r.tree, doc.file)
	if inFile, ok := errors.AsType[*build.FileError](err); ok {
		r.fail(inFile.Origin, "%s", inFile.Message)
		return nil, false
	} else if err != nil {
		// A patch whose target cannot be decrypted matches nothing.
		err = cmp.Or(r.vault.Locked(err.Error()), err)
		p := problem(object.Origin{File: doc.file}, "%v", err)
		p.Warning = errors.Is(err, sops.ErrNoKey)
		r.set.Problems = append(r.set.Problems, p)
		return nil, false
	}
	name, _, _ := unstructured.NestedString(doc.fields, "metadata", "name")
	made := &object.Build{Kind: api.KustomizationKind, Name: name, File: doc.file}
	docs, problems := parse(document{file: doc.file, built: true, build: made, audience: object.Audience{Selector: selector.String()}}, output.Files[0].YAML)
	r.set.Problems = append(r.set.Problems, problems...)
	r.addAll(docs)
	return output.Inputs, true
}
