package source

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/hook"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/build"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/source/internal/kinds"
)

// This file turns a chart's output into objects: for the pool now, and for a cluster later.

func fieldsOf(d build.Document) map[string]any { return object.Decode([]byte(d.JSON.Value())) }

// documents yields those of every variant.
func (c renderedChart) documents(yield func(build.Document) bool) {
	for _, v := range c.variants {
		for _, d := range v.install.Documents {
			if !yield(d) {
				return
			}
		}
	}
}

func (r *reader) addChart(c renderedChart) {
	spec := c.manifest.Spec
	c.Release = &api.ChartRelease{
		Name: spec.ReleaseName, Namespace: spec.Namespace, NoWait: spec.Wait != nil && !*spec.Wait, Renewal: spec.RenewCertificates,
		PerCluster: slices.ContainsFunc(c.variants, (*variant).perCluster),
	}
	if r.mount.Walled() {
		c.Release.Wall = r.mount.Spec.Namespaces
	}
	c.Recipes = map[string]*chart.Recipe{}
	converted := r.conversionsOf(c)
	var all []*object.Object
	for _, v := range c.variants {
		out := outputReader{
			namespace: spec.Namespace, tests: spec.Test, build: c.Build, namespaced: r.set.Namespaced, mount: r.mount,
			audience: object.Audience{Selector: c.Selector, Variant: v.name},
		}
		shared, byDigest, problems := out.readShared(v, converted)
		for _, w := range v.install.Warnings {
			problems = append(problems, warning(w.Origin, "%s", w.Message))
		}
		if r.reportOutput(c.manifest, problems) {
			return
		}
		r.addFleetKinds(out, v.install)
		if all = append(all, shared...); c.Release.PerCluster {
			c.Recipes[v.name] = recipeFor(c.source, v, out, shared, byDigest)
		}
	}
	r.noteArchives(c, all)
	r.set.Pool, r.set.Charts = append(r.set.Pool, all...), append(r.set.Charts, c.ChartVariants)
}

func (r *reader) reportOutput(manifest *api.HelmChart, problems []api.Problem) (failed bool) {
	for _, p := range problems {
		if failed = failed || !p.Warning; !p.Warning {
			r.failChart(manifest, p.Origin, p.Message)
		} else if !slices.ContainsFunc(r.set.Problems, func(told api.Problem) bool { return told.Origin == p.Origin && told.Message == p.Message }) {
			r.set.Problems = append(r.set.Problems, p)
		}
	}
	return failed
}

// addFleetKinds takes a chart's envelopes, and refuses its other fleet kinds.
func (r *reader) addFleetKinds(out outputReader, rendering *build.Rendering) {
	for _, d := range rendering.Documents {
		if kinds.Claims(d.Type) {
			if r.set.MountOf(d.File) != r.mount {
				// What is wrong with them must be charged to this source, and a remote chart's files are no source's.
				d.File = out.build.File
			}
			docs, _ := parse(out.template(d), []byte(d.JSON.Value()))
			r.addAll(docs)
		}
	}
}

func recipeFor(source *build.Chart, v *variant, out outputReader, shared []*object.Object, byDigest map[string]*object.Object) *chart.Recipe {
	recipe := &chart.Recipe{Shared: shared, Confidential: v.decoy != nil}
	if v.upgrade != nil {
		recipe.AsUpgrade = v.upgrade.Digest()
	}
	if recipe.Digest = v.install.Digest() + recipe.AsUpgrade; v.asksCluster() {
		recipe.Digest += source.InputsDigest(v.release)
	}
	// A recipe lives as long as its snapshot, and has no use for the shared renderings.
	v = &variant{release: v.release, decoy: v.decoy, edit: v.edit}
	recipe.Render = func(ctx context.Context, request chart.Request) (*chart.Output, error) {
		rendering, err := source.Render(ctx, v.release, request)
		if err == nil && v.edit != nil {
			rendering, err = v.edit(rendering)
		}
		if err != nil {
			return nil, v.publishable(err)
		}
		objects, problems := out.read(rendering, func(scratch *reader, i int) *object.Object {
			d := rendering.Documents[i]
			if twin := byDigest[d.Digest]; twin != nil && twin.Role == d.Role {
				return twin
			}
			return out.convert(scratch, d, fieldsOf(d), nil)
		})
		if i := slices.IndexFunc(problems, func(p api.Problem) bool { return !p.Warning }); i >= 0 {
			return nil, &chart.Error{Origin: problems[i].Origin, Message: problems[i].Message, Queries: rendering.Queries}
		}
		return &chart.Output{Objects: objects, Calls: rendering.Calls, Queries: rendering.Queries}, nil
	}
	return recipe
}

// outputReader reads the output of one variant. It is immutable, and outlives the reading of its commit.
type outputReader struct {
	namespace  string
	tests      bool
	build      *object.Build
	audience   object.Audience
	namespaced map[schema.GroupKind]bool
	mount      *api.Mount
	// walled is for what an import may place only within namespaces.
	walled bool
}

// readShared also returns, by their documents' digests, the objects that a cluster can take as they are.
func (out outputReader) readShared(v *variant, converted conversions) (shared []*object.Object, byDigest map[string]*object.Object, problems []api.Problem) {
	byDigest = make(map[string]*object.Object, len(v.install.Documents))
	standIns := standInsOf(v.install.Calls)
	allStandIns := object.Digest(object.Encode(standIns))
	shared, problems = out.read(v.install, func(scratch *reader, i int) *object.Object {
		d := v.install.Documents[i]
		key := conversionKey{digest: d.Digest, file: d.File, role: d.Role, standIns: allStandIns}
		if v.secret[i] != nil {
			key.secret = string(object.Encode(v.secret[i]))
		}
		c := converted.of(key, func() conversion { return out.convertShared(scratch, d, standIns, v.secret[i]) })
		if c.object == nil {
			return nil
		}
		o := new(*c.object)
		if o.Audience = out.audience; !c.holdsStandIn {
			byDigest[d.Digest] = o
		}
		return o
	})
	return shared, byDigest, problems
}

func (out outputReader) convertShared(scratch *reader, d build.Document, standIns []string, secret []object.Path) (c conversion) {
	fields, problems := fieldsOf(d), len(scratch.set.Problems)
	c.holdsStandIn = d.Role != object.Definition && slices.ContainsFunc(standIns, func(s string) bool {
		return strings.Contains(d.JSON.Value(), string(bytes.Trim(object.Encode(s), `"`)))
	})
	if c.holdsStandIn {
		fields = withPlaceholders(fields, standIns)
	}
	c.object = out.convert(scratch, d, fields, secret)
	c.faultless = len(scratch.set.Problems) == problems
	return c
}

// read keeps the objects that Helm would leave on a cluster: of two with one name, the last.
func (out outputReader) read(rendering *build.Rendering, objectOf func(scratch *reader, i int) *object.Object) (objects []*object.Object, problems []api.Problem) {
	scratch := newReader(files.New(files.Memory{}), Options{})
	scratch.set.Namespaced, scratch.mount = out.namespaced, out.mount
	positions, objects := make(map[object.Key]int, len(rendering.Documents)), make([]*object.Object, 0, len(rendering.Documents))
	for i, d := range rendering.Documents {
		if kinds.Claims(d.Type) {
			continue
		}
		o := objectOf(scratch, i)
		if o == nil {
			continue
		}
		switch first, repeated := positions[o.Key]; {
		case o.Role == object.Hook:
			if out.tests || !onlyTests(o) {
				objects = append(objects, o)
			}
		case repeated:
			if objects[first].Hash != o.Hash {
				scratch.warn(o.Origin, "%s replaces the one from %s, as it does under Helm", o.Key, objects[first].Origin)
			}
			objects[first] = o
		default:
			positions[o.Key], objects = len(objects), append(objects, o)
		}
	}
	return objects, scratch.set.Problems
}

func onlyTests(o *object.Object) bool {
	return !hook.IsOwn(o) && !slices.ContainsFunc(hook.FromHelm(o).Events, func(e hook.Event) bool { return e.Step != hook.Verify })
}

func (out outputReader) template(d build.Document) document {
	return document{file: d.File, built: true, build: out.build, audience: out.audience, namespace: out.namespace}
}

func (out outputReader) convert(scratch *reader, d build.Document, fields map[string]any, secret []object.Path) *object.Object {
	doc := out.template(d)
	doc.Value, doc.role, doc.secret = fields, d.Role, secret
	doc.readType()
	name, prefix := object.Path{"metadata", "name"}, object.Path{"metadata", "generateName"}
	if _, named := name.Get(fields); !named && d.Role == object.Hook {
		// A hook is created anew for each release whatever its name, so one name will do.
		if start, ok := prefix.Get(fields); ok {
			name.Set(fields, fmt.Sprint(start, object.Digest([]byte(path.Base(d.File)))[:5]))
		}
	}
	o := scratch.toObject(doc, object.Key{})
	if o != nil && out.walled {
		o.Walled = true
	}
	return o
}

// standInsOf lists the spellings by which stand-ins can be found.
func standInsOf(calls []chart.Call) (standIns []string) {
	for _, call := range calls {
		for _, text := range []string{call.Text, call.Key} {
			if chart.Findable(text) && call.Family() != chart.RandomNumber {
				standIns = append(standIns, text, base64.StdEncoding.EncodeToString([]byte(text)))
			}
		}
	}
	return standIns
}

// withPlaceholders shows people where values will be generated. A name keeps its stand-in, since it must stay a name.
func withPlaceholders(fields map[string]any, standIns []string) map[string]any {
	object.Walk(fields, func(at object.Path, value any) {
		text, isText := value.(string)
		if !isText || identifies(at) {
			return
		}
		for _, standIn := range standIns {
			text = strings.ReplaceAll(text, standIn, object.Generated)
		}
		at.Set(fields, text)
	})
	return fields
}
