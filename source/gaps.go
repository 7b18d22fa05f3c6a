package source

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	"github.com/fleetwave/fleetwave/internal/remote/build"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/source/internal/kinds"
)

// This file describes what is missing when a file or a build fails. The text may be
// anything, so it is searched rather than parsed, and a doubt widens the gap.

// blame gives a gap to each error that would invalidate the commit.
func blame(problems []api.Problem, describe func() *api.Gap) {
	var gap *api.Gap
	for i, p := range problems {
		if p.Warning || p.Contained || p.Gap != nil {
			continue
		}
		if gap == nil {
			gap = describe()
		}
		problems[i].Gap = gap
	}
}

// blameSince charges the errors from an index on to the file or the build that a document came from.
func (r *reader) blameSince(first int, doc document) {
	blame(r.set.Problems[first:], func() *api.Gap {
		if doc.build == nil {
			return r.describeOnce(object.Build{File: doc.file}, func() *api.Gap { return fileGap(doc.file, r.textOf(doc.file)) })
		}
		if doc.build.Kind == api.KustomizationKind {
			return r.kustomizationGap(doc.build.File)
		}
		i := slices.IndexFunc(r.charts, func(chart *api.HelmChart) bool { return *chart.Build() == *doc.build })
		if i < 0 {
			// This reader only converts a chart's output, and its caller reports the errors.
			return nil
		}
		return r.chartGap(r.charts[i])
	})
}

// failChart reports an error that leaves a chart's output missing. It stops only the placements that take from the chart.
func (r *reader) failChart(chart *api.HelmChart, at object.Origin, message string) {
	p := problem(at, "HelmChart %s: %s", chart.Name, message)
	p.Gap = r.chartGap(chart)
	r.set.Problems = append(r.set.Problems, p)
}

func (r *reader) describeOnce(source object.Build, describe func() *api.Gap) *api.Gap {
	if r.gaps[source] == nil {
		r.gaps[source] = describe()
	}
	return r.gaps[source]
}

func newGap(file string, made *object.Build) *api.Gap {
	return &api.Gap{File: file, Build: made, Namespaces: map[string]bool{}, Inputs: map[string]bool{}, Words: map[string]bool{}}
}

// textOf is empty for a file that cannot be read. Whoever needs the file reports that.
func (r *reader) textOf(name string) []byte {
	data, _ := r.tree.Read(name)
	return yamldoc.AsUTF8(data)
}

func fileGap(name string, data []byte) *api.Gap {
	gap, text := newGap(name, nil), yamldoc.AsUTF8(data)
	if search(gap, text); slices.Contains(fleetKindsIn(text), api.ChartKind) {
		gap.Steers = true
	}
	return gap
}

func (r *reader) chartGap(chart *api.HelmChart) *api.Gap {
	gap := r.describeOnce(*chart.Build(), func() *api.Gap { return newGap(chart.Origin.File, chart.Build()) })
	// Charts for different clusters may share a name, and so a gap.
	if chart.Spec.Namespace != "" {
		gap.Namespaces[chart.Spec.Namespace] = true
	}
	dir := path.Dir(chart.Origin.File)
	for _, group := range append([]api.ChartValues{{ValuesFiles: chart.Spec.ValuesFiles}}, chart.Spec.ClusterValues...) {
		for _, name := range group.ValuesFiles {
			gap.Inputs[path.Join(dir, name)] = true
		}
	}
	if chart.Spec.Repository != "" {
		return gap
	}
	folder := r.realPath(path.Join(dir, chart.Spec.Chart))
	for _, name := range r.layout.plain {
		if inFolder(cmp.Or(r.layout.linked[name], name), folder) {
			gap.Inputs[name] = true
		}
	}
	r.searchFolder(gap, path.Join(folder, "templates"))
	r.searchFolder(gap, path.Join(folder, "crds"))
	return gap
}

func (r *reader) searchFolder(gap *api.Gap, dir string) {
	if dir = r.realPath(dir); gap.Inputs[dir] {
		return
	}
	gap.Inputs[dir] = true
	entries, _ := r.tree.List(dir)
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name); entry.Kind == files.Folder {
			r.searchFolder(gap, name)
		} else {
			search(gap, r.textOf(name))
		}
	}
}

func (r *reader) kustomizationGap(file string) *api.Gap {
	return r.describeOnce(object.Build{Kind: api.KustomizationKind, File: file}, func() *api.Gap {
		gap := newGap(file, r.kustomization(file).build())
		r.searchKustomization(gap, file, true, map[visit]bool{})
		for name, actual := range r.layout.linked {
			if gap.Inputs[actual] {
				gap.Inputs[name] = true
			}
		}
		return gap
	})
}

// visit is a kustomization, and whether the namespaces in it are the ones that count.
type visit struct {
	file string
	aims bool
}

func (r *reader) searchKustomization(gap *api.Gap, file string, aims bool, visited map[visit]bool) {
	here := visit{r.realPath(file), aims}
	if visited[here] {
		return
	}
	visited[here], gap.Inputs[here.file] = true, true
	k, text := r.kustomization(file), r.textOf(file)
	search(gap, text)
	if aims {
		// A patch may set a namespace too, and so may a field that is misspelt or out of place.
		maps.Copy(gap.Namespaces, valuesOf(namespaceField, text))
	}
	aims = aims && k.namespace() == ""
	patches := map[string]bool{}
	for _, entry := range k.stringsUnder(oneOf("patches", "patchesstrategicmerge")) {
		patches[r.realPath(path.Join(k.dir, entry))] = true
	}
	for _, name := range r.mentionedBy(k, text) {
		if build.IsKustomization(name) {
			r.searchKustomization(gap, name, aims, visited)
			continue
		}
		input := r.textOf(name)
		gap.Inputs[name] = true
		// A patch leaves out the namespace of its target.
		if search(gap, input); aims && !patches[name] {
			maps.Copy(gap.Namespaces, namespacesIn(input))
		}
	}
}

var (
	comment  = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	pathWord = regexp.MustCompile(`[\pL\pN_.@+~][\pL\pN_.@+~/-]*`)
)

// mentionedBy lists the real paths of all that a kustomization may mean to read, under whatever field.
func (r *reader) mentionedBy(k *kustomization, text []byte) (names []string) {
	words := pathWord.FindAllString(string(comment.ReplaceAll(text, nil)), -1)
	if k.fields != nil {
		words = k.possiblePaths()
	}
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		switch name, kind, err := r.tree.Resolve(path.Join(k.dir, word)); {
		case err != nil:
		case kind == files.Folder:
			names = append(names, r.kustomizationsIn(name)...)
		default:
			names = append(names, name)
		}
	}
	for _, name := range r.layout.beside {
		if k.fields == nil && path.Dir(name) == path.Dir(k.file) {
			names = append(names, r.realPath(name))
		}
	}
	return names
}

var (
	identityField  = fieldPattern("kind|name|namespace")
	namespaceField = fieldPattern("namespace")
	kindField      = fieldPattern("kind")
	fleetVersion   = regexp.MustCompile(`(?i)apiVersion\W+[\w.-]*fleet`)
	alias          = regexp.MustCompile(`[\s\[,{]\*[^\s*/]`)
)

// fieldPattern matches a field and its value in block, flow or JSON style, even with a quote or a space missing.
func fieldPattern(names string) *regexp.Regexp {
	return regexp.MustCompile(`\b(?:` + names + `)["']?[ \t]*:[ \t]*["']?([\w.:@-]+)`)
}

func valuesOf(field *regexp.Regexp, text []byte) map[string]bool {
	values := map[string]bool{}
	for _, match := range field.FindAllSubmatch(text, -1) {
		values[string(match[1])] = true
	}
	return values
}

func search(gap *api.Gap, text []byte) {
	maps.Copy(gap.Words, valuesOf(identityField, text))
	for _, kind := range fleetKindsIn(text) {
		yieldsObjects := kind == api.ChartKind || kind == "ResourceEnvelope" || kind == "ClusterResourceEnvelope"
		gap.Steers = gap.Steers || !yieldsObjects
	}
}

func fleetKindsIn(text []byte) (found []string) {
	if !fleetVersion.Match(text) {
		return nil
	}
	for kind := range valuesOf(kindField, text) {
		if _, ours := kinds.All[kind]; ours {
			found = append(found, kind)
		}
	}
	return found
}

// namespacesIn returns those of a file's objects or, if it cannot be parsed cheaply, all that it mentions.
func namespacesIn(text []byte) map[string]bool {
	if alias.Match(text) {
		return valuesOf(namespaceField, text)
	}
	docs, problems := parse(document{}, text)
	if len(problems) > 0 {
		return valuesOf(namespaceField, text)
	}
	namespaces := map[string]bool{}
	for _, doc := range docs {
		field := object.Path{"metadata", "namespace"}
		if doc.gvk.GroupKind() == object.NamespaceKind {
			field = object.Path{"metadata", "name"}
		} else if doc.gvk.Kind == api.ChartKind && doc.Text(object.Path{"spec", "namespace"}) != "" {
			field = object.Path{"spec", "namespace"}
		}
		if namespace := doc.Text(field); namespace != "" {
			namespaces[namespace] = true
		} else if object.BuiltIn(doc.gvk.Group) && !object.BuiltInClusterScoped(doc.gvk.GroupKind()) {
			namespaces["default"] = true
		}
	}
	return namespaces
}
