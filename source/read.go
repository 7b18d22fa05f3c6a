// Package source turns a commit into an immutable, validated set of manifests.
package source

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	"github.com/fleetwave/fleetwave/internal/remote/build"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/internal/remote/sops"
	"github.com/fleetwave/fleetwave/source/internal/kinds"
)

// reader accumulates one set.
type reader struct {
	// tree has tokens in place of what SOPS has encrypted, and rawTree does not.
	tree, rawTree *files.Tree
	vault         *sops.Vault
	builds        *build.Cache
	set           *api.Set

	// dir is the folder that is read.
	dir string
	// guests are the labels of clusters that the commit lacks, and that its charts are rendered for too.
	guests []map[string]string

	layout         layout
	kustomizations map[string]*kustomization
	// used holds the real paths of the files that belong to a build.
	used  map[string]bool
	gaps  map[object.Build]*api.Gap
	spent spending

	charts    []*api.HelmChart
	rendered  []renderedChart
	plain     []document
	envelopes []wrapper
	// declared finds a second fleet manifest of one type and name.
	declared map[string]object.Origin
	rejected []rejection

	// earlier are the last commit's memos. replayed counts the objects that came from them.
	earlier, memos memos
	replayed       int
}

// document is a manifest on its way to the set.
type document struct {
	yamldoc.Document
	fields map[string]any
	gvk    schema.GroupVersionKind
	file   string
	// built documents have no lines of their own in any file.
	built bool
	build *object.Build
	// alone is set if the file holds nothing else.
	alone    bool
	audience object.Audience
	// namespace is the default for namespaced kinds, if a chart gives one.
	namespace string
	role      object.Role
	memo      *memo
	// secret lists what a chart has made of decrypted values.
	secret []object.Path
}

func (d document) at(path ...string) object.Origin {
	if d.built {
		return object.Origin{File: d.file}
	}
	return object.Origin{File: d.file, Line: d.Line(path)}
}

// readType fills in the document's fields and type, and reports whether it has one.
func (d *document) readType() bool {
	d.fields, _ = d.Value.(map[string]any)
	apiVersion, _ := d.fields["apiVersion"].(string)
	kind, _ := d.fields["kind"].(string)
	d.gvk = schema.FromAPIVersionAndKind(apiVersion, kind)
	return d.gvk.Version != "" && kind != ""
}

func newReader(tree *files.Tree, builds *build.Cache, vault *sops.Vault) *reader {
	return &reader{
		tree: tree.Filtered(vault.Unlock), rawTree: tree, vault: vault, builds: builds, set: emptySet(),
		declared: map[string]object.Origin{}, used: map[string]bool{}, gaps: map[object.Build]*api.Gap{},
		kustomizations: map[string]*kustomization{},
	}
}

func emptySet() *api.Set {
	return &api.Set{
		Clusters: map[string]*api.MemberCluster{}, Placements: map[string]*api.Placement{},
		Strategies: map[string]*api.Strategy{}, Runs: map[string]*api.Run{}, Approvals: map[string]*api.Approval{},
		Rollbacks: map[string]*api.Rollback{}, Evictions: map[string]*api.Eviction{},
		Budgets: map[string]*api.DisruptionBudget{}, Windows: map[string]*api.RolloutWindow{},
		Policies: map[string]*api.RolloutPolicy{}, Broken: map[string]*api.Run{},
		Namespaced: map[schema.GroupKind]bool{}, Roles: map[string]api.Role{}, Steering: map[string]bool{},
	}
}

// Read loads the manifests under a folder and checks them as a whole. Whatever
// goes wrong is among the set's problems. builds may be nil. What SOPS has
// encrypted gets stand-ins, so the set is for showing, not for applying.
func Read(tree *files.Tree, dir string, builds *build.Cache) *api.Set {
	return ReadWithKeys(tree, dir, builds, sops.Keys{StandIns: true})
}

// ReadWithKeys is like Read, but decrypts.
func ReadWithKeys(tree *files.Tree, dir string, builds *build.Cache, keys sops.Keys) *api.Set {
	return ReadFor(tree, dir, builds, keys, nil)
}

// ReadFor is like ReadWithKeys, but also renders the charts for guests: the labels of clusters that came after the commit.
func ReadFor(tree *files.Tree, dir string, builds *build.Cache, keys sops.Keys, guests []map[string]string) *api.Set {
	set, _ := readAgain(tree, dir, builds, keys, nil, guests...)
	return set
}

// readAgain takes from earlier what has not changed.
func readAgain(tree *files.Tree, dir string, builds *build.Cache, keys sops.Keys, earlier memos, guests ...map[string]string) (*api.Set, memos) {
	r := newReader(tree, cmp.Or(builds, &build.Cache{}), sops.NewVault(keys))
	r.dir, r.guests, r.earlier, r.memos = path.Clean(dir), guests, earlier, memos{}
	r.layout = r.survey(r.dir)

	// Builds say which files are theirs, so nothing joins the set until they have spoken.
	built := r.buildKustomizations()
	plain := r.loadPlain(slices.DeleteFunc(slices.Clone(r.layout.plain), r.lent))
	for _, file := range r.withoutChartInputs(plain, built) {
		r.addFile(file)
	}
	r.addAll(built)
	r.buildCharts()
	r.readBeside()
	if r.fillPool(); r.overLimit() {
		return r.refusedSet(), earlier
	}
	r.attribute()
	r.crossCheck()
	return r.set, r.memos
}

func (r *reader) buildCharts() {
	for _, chart := range r.charts {
		if r.overLimit() {
			return
		}
		for name := range r.buildChart(chart) {
			r.used[r.realPath(name)] = true
		}
	}
}

// readBeside deals with the files in kustomizations' folders that no build has read.
func (r *reader) readBeside() {
	readable := len(api.Errors(r.set.Problems, "")) == 0
	var requests []string
	for _, name := range r.layout.beside {
		switch {
		case r.used[r.realPath(name)]:
		case path.Dir(name) == path.Join(r.dir, api.ApprovalsDir), path.Dir(name) == path.Join(r.dir, api.RollbacksDir):
			requests = append(requests, name)
		case readable:
			r.warn(object.Origin{File: name}, "skipped: its folder is built by a kustomization, which does not list it")
		}
	}
	for _, file := range r.loadPlain(requests) {
		r.addFile(file)
	}
}

// CheckFile checks a file document by document, without cross-references.
func CheckFile(name string, data []byte) []api.Problem {
	if build.IsKustomization(name) {
		return []api.Problem{warning(object.Origin{File: name}, "skipped: to check a kustomization, name its folder")}
	}
	vault, nothing := sops.NewVault(sops.Keys{StandIns: true}), files.New(files.Memory{})
	file := &plainFile{name: name, data: vault.Unlock(data)}
	newReader(nothing, nil, vault).parsePlain(file)
	problems := file.problems
	for _, doc := range file.docs {
		r := newReader(nothing, nil, vault)
		r.addAll([]document{doc})
		r.fillPool()
		r.attribute()
		problems = append(problems, r.set.Problems...)
	}
	return problems
}

func problem(at object.Origin, format string, args ...any) api.Problem {
	return api.Problem{Origin: at, Message: fmt.Sprintf(format, args...)}
}

func warning(at object.Origin, format string, args ...any) api.Problem {
	p := problem(at, format, args...)
	p.Warning = true
	return p
}

func (r *reader) fail(at object.Origin, format string, args ...any) {
	r.set.Problems = append(r.set.Problems, problem(at, format, args...))
}

func (r *reader) warn(at object.Origin, format string, args ...any) {
	r.set.Problems = append(r.set.Problems, warning(at, format, args...))
}

// failFor reports an error that invalidates only the given placements.
func (r *reader) failFor(placements []string, at object.Origin, format string, args ...any) {
	p := problem(at, format, args...)
	p.Contained, p.Placements = true, placements
	r.set.Problems = append(r.set.Problems, p)
}

// parse splits YAML text into manifests, within the commit's limit on aliases.
func (r *reader) parse(template document, data []byte) ([]document, []api.Problem) {
	docs, errs := r.parseYAML(template.file, data)
	return manifestsIn(template, docs, errs)
}

// parse is for text that has no aliases, which needs no counting.
func parse(template document, data []byte) ([]document, []api.Problem) {
	docs, errs := yamldoc.Parse(data)
	return manifestsIn(template, docs, errs)
}

// manifestsIn makes each document a copy of the template, and unrolls lists.
func manifestsIn(template document, parsed []yamldoc.Document, errs []*yamldoc.Error) (docs []document, problems []api.Problem) {
	todo := slices.Clone(parsed)
	for _, err := range errs {
		at := object.Origin{File: template.file, Line: err.Line}
		if template.built {
			at.Line, err.Message = 0, "the rendered text, "+err.Error()
		}
		problems = append(problems, problem(at, "%s", err.Message))
	}
	for slices.Reverse(todo); len(todo) > 0; {
		doc := template
		doc.Document, todo = todo[len(todo)-1], todo[:len(todo)-1]
		typed := doc.readType()
		switch items, within := listItems(doc); {
		case within != nil:
			for i := range slices.Backward(items) {
				todo = append(todo, doc.At(within.Child(strconv.Itoa(i))))
			}
		case doc.fields != nil && len(doc.fields) == 0:
		case !typed:
			problems = append(problems, problem(doc.at(), "a document needs both apiVersion and kind; add them, or remove a stray ---"))
		default:
			docs = append(docs, doc)
		}
	}
	return docs, problems
}

// listItems returns the items of a List or of a bare array, and their path, which is nil for other documents.
func listItems(doc document) ([]any, object.Path) {
	if items, ok := doc.Value.([]any); ok {
		return items, object.Path{}
	}
	items, ok := doc.fields["items"].([]any)
	if doc.gvk.Kind == "List" && (ok || doc.fields["items"] == nil) || ok && strings.HasSuffix(doc.gvk.Kind, "List") {
		return items, object.Path{"items"}
	}
	return nil, nil
}

func (r *reader) addAll(docs []document) {
	for _, doc := range docs {
		if kinds.Claims(doc.gvk) {
			r.addFleetKind(doc)
		} else {
			r.plain = append(r.plain, doc)
		}
	}
}
