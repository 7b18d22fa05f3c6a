// Package source turns a commit into an immutable, validated set of manifests.
package source

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/api"
	"github.com/fleetwave/fleetwave/internal/files"
	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/sops"
	"github.com/fleetwave/fleetwave/internal/yamldoc"
	"github.com/fleetwave/fleetwave/render/build"
	"github.com/fleetwave/fleetwave/source/internal/kinds"
)

// reader accumulates one set.
type reader struct {
	// tree has tokens in place of what SOPS has encrypted, and rawTree does not.
	tree, rawTree *files.Tree
	vault         *sops.Vault
	builds        *build.Cache
	set           *api.Set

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
	return &reader{tree: tree.Filtered(vault.Unlock), rawTree: tree, vault: vault, builds: builds, declared: map[string]object.Origin{}, set: &api.Set{
		Clusters: map[string]*api.MemberCluster{}, Placements: map[string]*api.Placement{},
		Strategies: map[string]*api.Strategy{}, Runs: map[string]*api.Run{}, Approvals: map[string]*api.Approval{},
		Rollbacks: map[string]*api.Rollback{}, Evictions: map[string]*api.Eviction{},
		Budgets: map[string]*api.DisruptionBudget{}, Windows: map[string]*api.RolloutWindow{},
		Policies: map[string]*api.RolloutPolicy{}, Broken: map[string]*api.Run{},
		Namespaced: map[schema.GroupKind]bool{},
	}}
}

// Read loads the manifests under a folder and checks them as a whole. Whatever
// goes wrong is among the set's problems. builds may be nil. What SOPS has
// encrypted gets stand-ins, so the set is for showing, not for applying.
func Read(tree *files.Tree, dir string, builds *build.Cache) *api.Set {
	return ReadWithKeys(tree, dir, builds, sops.Keys{StandIns: true})
}

// ReadWithKeys is like Read, but decrypts.
func ReadWithKeys(tree *files.Tree, dir string, builds *build.Cache, keys sops.Keys) *api.Set {
	set, _ := readAgain(tree, dir, builds, keys, nil)
	return set
}

// readAgain takes from earlier what has not changed.
func readAgain(tree *files.Tree, dir string, builds *build.Cache, keys sops.Keys, earlier memos) (*api.Set, memos) {
	r := newReader(tree, cmp.Or(builds, &build.Cache{}), sops.NewVault(keys))
	r.earlier, r.memos = earlier, memos{}
	l := r.survey(path.Clean(dir))

	// A values file is known only once its HelmChart has been read, so its problems are set aside.
	problems := map[string][]api.Problem{}
	for _, name := range l.plain {
		data, err := r.tree.Read(name)
		switch {
		case r.overfull():
			r.fail(object.Origin{File: name}, tooMany, maxObjects)
			return r.set, nil
		case err != nil:
			r.fail(object.Origin{File: name}, "%v", err)
		case r.recall(name, data):
			r.replay(r.memos[name])
		default:
			var docs []document
			docs, problems[name] = r.parseUnlocked(name, data)
			if m := r.memos[name]; m != nil && problems[name] == nil {
				m.pending = len(docs)
				for i := range docs {
					docs[i].memo = m
				}
			}
			r.addAll(docs)
		}
	}
	used := r.buildKustomizations(l.kustomizations)
	for _, chart := range r.charts {
		maps.Copy(used, r.buildChart(chart))
	}
	for _, name := range l.plain {
		if !used[name] {
			r.set.Problems = append(r.set.Problems, problems[name]...)
		}
	}
	readable := len(api.Errors(r.set.Problems, "")) == 0
	for _, name := range l.beside {
		switch {
		case used[name]:
		case path.Dir(name) == path.Join(dir, api.ApprovalsDir), path.Dir(name) == path.Join(dir, api.RollbacksDir):
			docs, found := r.parseFile(name)
			r.set.Problems = append(r.set.Problems, found...)
			r.addAll(docs)
		case readable:
			r.warn(object.Origin{File: name}, "skipped: its folder is built by a kustomization, which does not list it")
		}
	}
	r.fillPool()
	r.attribute()
	r.crossCheck()
	return r.set, r.memos
}

func (r *reader) parseFile(name string) ([]document, []api.Problem) {
	data, err := r.tree.Read(name)
	if err != nil {
		r.fail(object.Origin{File: name}, "%v", err)
		return nil, nil
	}
	return r.parseUnlocked(name, data)
}

func (r *reader) parseUnlocked(name string, data []byte) ([]document, []api.Problem) {
	if problems := r.lockedFile(name, data); problems != nil {
		return nil, problems
	}
	docs, problems := parse(document{file: name}, data)
	if len(docs) == 1 && len(problems) == 0 {
		docs[0].alone = true
	}
	return docs, problems
}

// CheckFile checks a file document by document, without cross-references.
func CheckFile(name string, data []byte) []api.Problem {
	if build.IsKustomization(name) {
		return []api.Problem{warning(object.Origin{File: name}, "skipped: to check a kustomization, name its folder")}
	}
	vault, nothing := sops.NewVault(sops.Keys{StandIns: true}), files.New(files.Memory{})
	docs, problems := newReader(nothing, nil, vault).parseUnlocked(name, vault.Unlock(data))
	for _, doc := range docs {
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

// parse splits YAML text into manifests, each a copy of the template, and unrolls lists.
func parse(template document, data []byte) (docs []document, problems []api.Problem) {
	todo, errs := yamldoc.Parse(data)
	for _, err := range errs {
		at := object.Origin{File: template.file, Line: err.Line}
		if template.built {
			at.Line, err.Message = 0, "the rendered text, "+err.Error()
		}
		problems = append(problems, problem(at, "%s", err.Message))
	}
	if len(errs) == 0 && !template.built && !slices.ContainsFunc(todo, looksLikeManifest) {
		return nil, []api.Problem{warning(object.Origin{File: template.file}, "skipped: no document has apiVersion or kind")}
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

func looksLikeManifest(doc yamldoc.Document) bool {
	if items, ok := doc.Value.([]any); ok && len(items) > 0 {
		_, versioned := object.Path{"apiVersion"}.Get(items[0])
		return versioned
	}
	fields, _ := doc.Value.(map[string]any)
	for name := range fields {
		if strings.EqualFold(name, "apiVersion") || strings.EqualFold(name, "kind") {
			return true
		}
	}
	return false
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
