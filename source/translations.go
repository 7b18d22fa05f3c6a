package source

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"unique"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/build"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/source/internal/imports"
	"github.com/fleetwave/fleetwave/source/internal/kinds"
)

// This file turns the groups of an imported placement into its content. Clusters that get equal groups share a variant.

// importedChart is a chart with one set of values, rendered.
type importedChart struct {
	renderedChart
	objects []*imports.Object
	err     error
}

// render is imports.Host.Render.
func (i *importing) render(wanted *imports.Chart, at object.Origin) (_ []*imports.Object, needs []api.Remote, _ error) {
	key := wanted.Key()
	c := i.charts[key]
	if c == nil {
		c = &importedChart{}
		c.manifest = &api.HelmChart{Meta: api.Meta{ObjectMeta: objectMeta(wanted.Release.Name), Origin: at}, Spec: api.HelmChartSpec{Public: new(i.Spec.PublicCharts)}}
		c.Build = &object.Build{Kind: api.ChartKind, Name: key, File: at.File}
		i.charts[key], c.err = c, i.renderAnew(c, wanted)
	}
	for _, archive := range c.archives {
		needs = append(needs, archive.Remote)
	}
	return c.objects, needs, c.err
}

func (i *importing) renderAnew(c *importedChart, wanted *imports.Chart) (err error) {
	if c.remote = wanted.Remote; wanted.Repository != nil {
		if !wanted.Repository.Has(wanted.Folder) {
			return fmt.Errorf("its source has no chart at %s; correct the path", wanted.Folder)
		}
		c.tree, c.folder = wanted.Repository.Tree(), wanted.Folder
		// Messages name the chart's files as its repository does.
		if top := wanted.Repository.Name("."); top != "." {
			store := wanted.Repository.Store
			for _, step := range slices.Backward(strings.Split(top, "/")) {
				store = files.Under(step, store)
			}
			c.tree, c.folder = files.New(store), path.Join(top, wanted.Folder)
		}
	}
	c.adapt = func(source *build.Chart) *build.Chart {
		adaptation := wanted.Adaptation
		if wanted.DigestInVersion {
			_, hex, _ := strings.Cut(c.archives[0].Digest, ":")
			adaptation.VersionMetadata = hex[:min(12, len(hex))]
		}
		return build.Adapted(source, adaptation)
	}
	v := &variant{}
	if v.release, v.decoy, err = i.revealValues(wanted.Release); err != nil {
		return err
	}
	c.variants = []*variant{v}
	if err = c.render(i.reader); err == nil && wanted.Steady {
		err = i.requireSteady(c.source, v)
	}
	for n := 0; err == nil && n < len(v.install.Documents); n++ {
		c.objects = append(c.objects, importedObject(v.install.Documents[n]))
	}
	return err
}

// requireSteady keeps a stand-in from being deployed as if it were a password.
func (i *importing) requireSteady(source *build.Chart, v *variant) error {
	var request chart.Request
	for _, call := range v.install.Calls {
		request.Vary = append(request.Vary, call.Name)
	}
	varied, err := i.builds.Render(source, v.release, request)
	if err == nil && !slices.Equal(varied.Documents, v.install.Documents) {
		return errors.New("the chart generates values, which a kustomization cannot keep on each cluster; set them in its values, or make the chart a source of its own")
	}
	return err
}

func importedObject(d build.Document) *imports.Object {
	o := imports.NewObject(d.File, d.JSON.Value(), d.Digest)
	o.Role = d.Role
	return o
}

// editor applies an edit to renderings, on any goroutine.
type editor struct {
	edit imports.Edit
	// definitions are large, and the same in every rendering.
	definitions sync.Map
}

// document returns nil for one that is left out.
func (e *editor) document(d build.Document) (*build.Document, error) {
	if known, found := e.definitions.Load(d); found {
		return known.(*build.Document), nil
	}
	o, err := e.edit(importedObject(d))
	if err != nil {
		return nil, &chart.Error{Origin: object.Origin{File: d.File}, Message: err.Error()}
	}
	var edited *build.Document
	if o != nil {
		edited = &build.Document{File: d.File, Role: o.Role, Type: d.Type, JSON: unique.Make(o.JSON), Digest: o.Digest}
	}
	if d.Role == object.Definition {
		e.definitions.Store(d, edited)
	}
	return edited, nil
}

// rendering also returns the position that each document had.
func (e *editor) rendering(r *build.Rendering) (_ *build.Rendering, from []int, _ error) {
	edited := *r
	edited.Documents = nil
	for n, d := range r.Documents {
		if kept, err := e.document(d); err != nil {
			return nil, nil, err
		} else if kept != nil {
			edited.Documents, from = append(edited.Documents, *kept), append(from, n)
		}
	}
	return &edited, from, nil
}

func (v *variant) edited(edit imports.Edit) (_ *variant, err error) {
	e, edited := &editor{edit: edit}, &variant{release: v.release, decoy: v.decoy}
	edited.edit = func(r *build.Rendering) (*build.Rendering, error) {
		r, _, err := e.rendering(r)
		return r, err
	}
	var from []int
	if edited.install, from, err = e.rendering(v.install); err == nil && v.upgrade != nil {
		edited.upgrade, err = edited.edit(v.upgrade)
	}
	for _, n := range from {
		edited.secret = append(edited.secret, v.secret[n])
	}
	return edited, err
}

func keyOf(g *imports.Group) string {
	terms := object.Encode([]any{g.Name, g.Namespace, g.Walled, g.Release, g.EditKey})
	if g.Chart != nil {
		terms = append(terms, g.Chart.Key()...)
	}
	for _, o := range g.Objects {
		terms = append(terms, o.Digest...)
	}
	return object.Digest(terms)
}

// translationOf gives a part a failure for what cannot be converted.
func (i *importing) translationOf(id string, parts []*imports.Part) *api.Translation {
	made := &object.Build{Kind: api.ImportKind, Name: id, File: api.ImportKind + " " + i.Name + " " + id}
	t := &api.Translation{Charts: []api.ChartVariants{{Name: "@", Rendered: []string{"@"}, Clusters: clustersOf(parts), Roster: true, Build: made}}}
	positions, failures := map[string]int{}, map[string][]*imports.Failure{}
	for _, part := range parts {
		for _, remote := range part.Needs {
			// Translating has had it already.
			_, _ = i.reader.fetch(made.File, part.Origin, remote)
		}
		for _, g := range part.Groups {
			key := keyOf(g)
			if positions[key] == 0 {
				name := g.Name + "@" + part.Cluster
				variants := api.ChartVariants{Name: name, Rendered: []string{name}, Build: made}
				objects, problems := i.convert(g, &variants)
				positions[key], failures[key] = len(t.Charts), i.sortOut(problems)
				t.Objects, t.Charts = append(t.Objects, objects...), append(t.Charts, variants)
			}
			variants := &t.Charts[positions[key]]
			variants.Clusters, part.Failures = append(variants.Clusters, part.Cluster), append(part.Failures, failures[key]...)
		}
	}
	object.Sort(t.Objects)
	return t
}

// sortOut reports the warnings, and returns the errors.
func (i *importing) sortOut(problems []api.Problem) (failures []*imports.Failure) {
	for _, p := range problems {
		if p.Warning {
			i.set.Problems = append(i.set.Problems, p)
		} else {
			failures = append(failures, &imports.Failure{Origin: p.Origin, Message: p.Message})
		}
	}
	return failures
}

// convert knows no kind's scope but the built-in ones. A definition may be in a chart that cannot be fetched, and no key may depend on that.
func (i *importing) convert(g *imports.Group, variants *api.ChartVariants) (objects []*object.Object, problems []api.Problem) {
	out := outputReader{namespace: g.Namespace, tests: true, build: variants.Build, audience: object.Audience{Variant: variants.Name}, walled: g.Walled}
	if g.Release != nil {
		variants.Release = new(*g.Release)
	}
	if g.Chart != nil {
		return i.convertChart(g, out, variants)
	}
	scratch := newReader(files.New(files.Memory{}), Options{})
	scratch.vault = i.vault
	for _, written := range g.Objects {
		role := cmp.Or(written.Role, object.Templated)
		key := fmt.Sprint(written.Digest, written.File, role, g.Namespace, g.Walled)
		if kinds.Claims(written.GroupKind().WithVersion(written.Version)) {
			scratch.fail(object.Origin{File: written.File}, "%s is a fleet kind, and the other tool reads it too; list its folder in .sourceignore, or in the Application's exclude", written)
		} else if before := len(scratch.set.Problems); i.converted[key] == nil {
			o := out.convert(scratch, build.Document{File: written.File, Role: role}, written.Fields(), nil)
			if slices.ContainsFunc(scratch.set.Problems[before:], func(p api.Problem) bool { return !p.Warning }) {
				continue
			}
			i.converted[key] = o
		}
		if i.converted[key] != nil {
			o := new(*i.converted[key])
			o.Audience, o.Build = out.audience, out.build
			objects = append(objects, o)
		}
	}
	return objects, scratch.set.Problems
}

func (i *importing) convertChart(g *imports.Group, out outputReader, variants *api.ChartVariants) ([]*object.Object, []api.Problem) {
	c := i.charts[g.Chart.Key()].renderedChart
	v, err := c.variants[0].edited(g.Edit)
	if err != nil {
		return nil, []api.Problem{problem(g.Origin, "%v", err)}
	}
	variants.Build, out.build = c.Build, c.Build
	scope := fmt.Sprint(g.Namespace, g.Walled)
	if i.fromCharts[scope] == nil {
		i.fromCharts[scope] = map[conversionKey]conversion{}
	}
	shared, byDigest, problems := out.readShared(v, conversions{present: i.fromCharts[scope]})
	if slices.ContainsFunc(problems, func(p api.Problem) bool { return !p.Warning }) {
		// What was converted with an error must not pass for sound the next time.
		clear(i.fromCharts[scope])
	}
	for _, w := range v.install.Warnings {
		problems = append(problems, warning(w.Origin, "%s", w.Message))
	}
	if release := variants.Release; v.perCluster() {
		release.PerCluster, release.Scope = true, api.Scope{Whole: true}
		variants.Recipes = map[string]*chart.Recipe{variants.Name: recipeFor(c.source, v, out, shared, byDigest)}
	}
	c.ChartVariants = *variants
	i.noteArchives(c, shared)
	return shared, problems
}
