package source

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/remote/artifact"
	"github.com/fleetwave/fleetwave/internal/remote/build"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/source/internal/argocd"
	"github.com/fleetwave/fleetwave/source/internal/flux"
	"github.com/fleetwave/fleetwave/source/internal/imports"
	"github.com/fleetwave/fleetwave/source/internal/kinds"
)

// This file has each Import translated, and names the placements that come of it.

var translators = map[string]func(*imports.Reader) func(imports.Home) []*imports.Part{api.Flux: flux.Translator, api.ArgoCD: argocd.Translator}

// importing is the reading of one Import.
type importing struct {
	*reader
	*api.Import
	// ids gives each unit its placement.
	ids map[imports.Unit]string
	// parts are by placement, and in the order of their clusters.
	parts map[string][]*imports.Part

	charts map[string]*importedChart
	// converted and fromCharts spare converting again what many variants have.
	converted  map[string]*object.Object
	fromCharts map[string]map[conversionKey]conversion
}

func (r *reader) translateImports() {
	for _, manifest := range sorted(r.set.Imports) {
		i := &importing{
			reader: r, Import: manifest, ids: map[imports.Unit]string{}, parts: map[string][]*imports.Part{},
			charts: map[string]*importedChart{}, converted: map[string]*object.Object{}, fromCharts: map[string]map[conversionKey]conversion{},
		}
		if r.overLimit() || !i.canBegin() {
			return
		}
		from := imports.NewReader(imports.Host{
			Files: files.StoreOf(r.rawTree), URL: r.URL, Branch: r.Branch, Revision: r.Revision, Clusters: r.set.Clusters, Values: r.chartValues,
			Builds: r.builds, Vault: r.vault, Fetch: i.fetch, Parse: i.parse, Render: i.render,
		}, manifest)
		i.name(from.Translate(translators[manifest.Spec.From](from)))
		r.set.Problems = append(r.set.Problems, from.Warnings...)
		for _, id := range slices.Sorted(maps.Keys(i.parts)) {
			i.place(id)
		}
		i.reportFailures()
		for _, id := range manifest.Spec.Adopt {
			if i.parts[id] == nil {
				r.warn(i.Origin, "Import %s: spec.adopt names no placement %q; %s", i.Name, id, text.Suggest(id, slices.Sorted(maps.Keys(i.parts))))
			}
		}
	}
}

// canBegin reports what would be wrong with every placement, once.
func (i *importing) canBegin() bool {
	before := len(i.set.Problems)
	if name := i.Spec.RolloutPolicy.StrategyName; name != "" {
		if _, declared := i.declared["ClusterStagedUpdateStrategy "+name]; !declared {
			i.failManifest(i.Header(), "there is no strategy %q; %s", name, text.Suggest(name, slices.Sorted(maps.Keys(i.set.Strategies))))
		}
	}
	if dir, kind, err := i.rawTree.Resolve(i.Spec.Root); i.Spec.Root != "" && (err != nil || kind != files.Folder || dir != i.Spec.Root) {
		i.failManifest(i.Header(), "spec.root: there is no folder %s", i.Spec.Root)
	}
	fixed, _, varies := strings.Cut(path.Join(i.Spec.Root, i.Spec.Path), "${")
	if varies {
		fixed = path.Dir(fixed + "x")
	}
	if fixed != "." && slices.ContainsFunc(slices.Concat(i.layout.plain, i.layout.kustomizations), func(name string) bool { return name == fixed || inFolder(name, fixed) }) {
		i.failManifest(i.Header(), "the files in %s would be read twice; keep the fleet's own manifests in a folder such as fleet/, and name that with --path", fixed)
	}
	return len(i.set.Problems) == before
}

// fetch notes nothing. What a placement ends up needing is fetched again in its name.
func (i *importing) fetch(remote api.Remote) (*artifact.Artifact, error) {
	outcome := i.Fetch(remote)
	if outcome.Err != nil {
		return nil, &fetchError{remote, outcome.Err}
	}
	return outcome.Artifact, nil
}

func (i *importing) parse(file string, data []byte) (manifests []map[string]any, err error) {
	if !i.charge(file, data) {
		return nil, errors.New("the commit is too large")
	}
	docs, problems := i.reader.parse(document{file: file}, data)
	if len(problems) > 0 {
		return nil, &build.FileError{Origin: problems[0].Origin, Message: problems[0].Message}
	}
	for _, doc := range docs {
		manifests = append(manifests, doc.fields)
	}
	return manifests, nil
}

// name gives each unit its own name, or NAMESPACE-NAME if some cluster has two of that.
func (i *importing) name(parts []*imports.Part) {
	type place struct{ cluster, name string }
	first, ambiguous := map[place]imports.Unit{}, map[string]bool{}
	parts = slices.DeleteFunc(parts, func(p *imports.Part) bool { return !p.Holds() })
	slices.SortStableFunc(parts, func(a, b *imports.Part) int { return strings.Compare(a.Cluster, b.Cluster) })
	for _, part := range parts {
		if other, taken := first[place{part.Cluster, part.Name}]; taken && other != part.Unit && part.Cluster != "" {
			ambiguous[part.Name] = true
		}
		first[place{part.Cluster, part.Name}] = part.Unit
	}
	for _, part := range parts {
		id := part.Name
		if ambiguous[id] && part.Namespace != "" {
			id = part.Namespace + "-" + id
		}
		why := ""
		switch at, taken := i.declared["ClusterResourcePlacement "+id]; {
		case taken:
			why = fmt.Sprintf("placement %s is already defined at %s; rename that, or add this to the Import's exclude", id, at)
		case !kinds.ValidName(&api.Meta{ObjectMeta: objectMeta(id)}):
			why = "it cannot name a placement; use at most 63 lower-case letters, digits, '-' and '.'"
			id = i.Name
		case part.Cluster != "" && slices.ContainsFunc(i.parts[id], func(other *imports.Part) bool { return other.Cluster == part.Cluster }):
			why = fmt.Sprintf("cluster %s has something else that becomes placement %s; rename one", part.Cluster, id)
		}
		if why != "" {
			part.Failures = append(part.Failures, &imports.Failure{Origin: part.Origin, Message: fmt.Sprintf("%s %s: %s", part.Kind, part.ID(), why)})
		}
		i.ids[part.Unit], i.parts[id] = id, append(i.parts[id], part)
	}
}

// reported is one message, with all whom it concerns.
type reported struct {
	*imports.Failure
	units, placements, clusters, keys []string
	// partial is set if some cluster of its placements does not have it, and hides if any may have others within it.
	partial, hides bool
}

func (i *importing) reportFailures() {
	var all []*reported
	byKey := map[string]*reported{}
	for _, id := range slices.Sorted(maps.Keys(i.parts)) {
		for _, part := range i.parts[id] {
			for _, own := range part.Failures {
				f := own.Root()
				key := fmt.Sprint(f.Origin, f.Message)
				if f.Lack != nil {
					key = f.Lack.String()
				}
				if byKey[key] == nil {
					byKey[key] = &reported{Failure: f}
					all = append(all, byKey[key])
				}
				r := byKey[key]
				r.units, r.hides = imports.Union(r.units, []string{part.ID()}), r.hides || own.Hides
				r.placements, r.clusters = imports.Union(r.placements, []string{id}), imports.Union(r.clusters, []string{part.Cluster})
				if r.partial = len(r.clusters) < len(i.parts[id]); f.Lack != nil {
					r.keys = imports.Union(r.keys, f.Lack.Keys)
				}
			}
		}
	}
	for _, r := range all {
		i.set.Problems = append(i.set.Problems, i.problemOf(r))
	}
}

func (i *importing) problemOf(r *reported) api.Problem {
	p := api.Problem{Origin: r.Origin, Message: strings.Replace(r.Message, "list it in .fleetwaveignore", "keep the other tool from reading it", 1), Contained: true, Placements: r.placements}
	p.Gap = &api.Gap{File: r.Origin.File, Words: r.Words, Outage: outageOf(r.Failure), Import: i.Name, Units: r.units}
	if failure, ok := errors.AsType[*fetchError](r.Failure); ok {
		i.set.Missing, p.Gap.Unfetched = imports.Union(i.set.Missing, []api.Remote{failure.remote}), true
	}
	if !r.hides {
		p.Gap.Build = &object.Build{Kind: api.ImportKind, File: r.Origin.File}
	}
	switch {
	case r.Lack != nil:
		slices.Sort(r.keys)
		p.Message = fmt.Sprintf("%s is not in git, and is read for %s on %s; add `%s: {%s: ...}` to the values of a ClusterValues", r.Lack.Key,
			text.List(r.placements, 3), text.List(r.clusters, 3), strings.ReplaceAll(r.Lack.Name, ".", "-"), strings.Join(r.keys, ": ..., "))
		if r.Lack.IsSecret() {
			p.Message += ", and encrypt that file"
		}
	case slices.Equal(r.clusters, []string{""}):
		// It is for a cluster that the import leaves alone, unless it has hidden something.
		p.Warning = !r.hides
	case r.partial:
		p.Message = fmt.Sprintf("for %s: %s", text.List(r.clusters, 3), p.Message)
	}
	return p
}
