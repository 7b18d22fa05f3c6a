// Package incremental renders one Helm chart many times, and executes only the templates whose inputs have changed.
//
// A fleet renders a chart with the values and facts of each cluster, and nearly all its templates read none of those. Helm's own
// engine still executes the rest. It is kept open so that it parses once, and each template is made to say what it reads.
package incremental

import (
	"context"
	"errors"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"
)

// Engine renders a chart whose dependencies have been processed. It is not safe for concurrent use.
type Engine struct {
	// Executed counts the templates that could not be spared.
	Executed int

	chart *helmchart.Chart
	funcs template.FuncMap
	files []*file
	notes notes
	// untraceable is set if a template cannot be made to say what it reads.
	untraceable error
	// tracing is that of the template which is being executed, and output its result.
	tracing *tracer
	output  string

	// jobs and results are nil unless Helm's engine is open.
	jobs    chan common.Values
	results chan *Result
}

// file is a template that has an output.
type file struct {
	name string
	// owner names the subcharts that lead to it.
	owner    []string
	basePath string
	// memos are the most recently used first.
	memos []memo
}

// memo is an output, which holds for every scope that fits what was read.
type memo struct {
	read *reading
	// calls make again those that the template made, in order, and report whether each has the same result.
	calls  []func() bool
	output string
	// tellsUpgrades is set if the template may have looked at whether this is an install, or at its revision.
	tellsUpgrades bool
}

func (m memo) holdsFor(scope common.Values) bool {
	return m.read.fits(scope) && !slices.ContainsFunc(m.calls, func(again func() bool) bool { return !again() })
}

// Result is a rendering.
type Result struct {
	// Files holds the output of each template.
	Files map[string]string
	// TellsUpgrades is false if the output would be the same for any revision, install or upgrade.
	TellsUpgrades bool
}

// mostMemos lets a template alternate between an install, an upgrade and a few kinds of cluster.
const mostMemos = 6

// New takes functions that are added to Helm's. One whose result depends on more than its arguments must call Called.
func New(chart *helmchart.Chart, funcs template.FuncMap) *Engine {
	e := &Engine{funcs: maps.Clone(funcs)}
	e.funcs[readsFunction], e.funcs[tracedFunction] = e.noteReads, e.traced
	e.funcs[ownPrefix+"Rendered"] = func(output string) string { e.output = output; return "" }
	e.funcs[ownPrefix+"Executions"] = e.executions
	e.chart = e.instrumented(chart, nil)
	// Helm's order: the deepest first, and then backwards by name.
	slices.SortFunc(e.files, func(a, b *file) int {
		if deeper := strings.Count(b.name, "/") - strings.Count(a.name, "/"); deeper != 0 {
			return deeper
		}
		return strings.Compare(b.name, a.name)
	})
	e.chart.Templates = append(e.chart.Templates, &common.File{Name: driverName, Data: []byte(driver)})
	return e
}

// driver is the template that Helm executes first. It never ends, and executes the others as they are asked for.
const driver = `{{range ` + ownPrefix + `Executions .}}{{include .Name .Scope | ` + ownPrefix + `Rendered}}{{end}}`

var driverName = strings.Repeat("z/", 1000) + "driver"

func (e *Engine) instrumented(original *helmchart.Chart, owner []string) *helmchart.Chart {
	c := *original
	c.Templates = nil
	for _, t := range original.Templates {
		text, err := e.notes.instrument(string(t.Data))
		e.untraceable = errors.Join(e.untraceable, err)
		c.Templates = append(c.Templates, &common.File{Name: t.Name, Data: []byte(text)})
		if !strings.HasPrefix(path.Base(t.Name), "_") && !strings.EqualFold(c.Metadata.Type, "library") {
			e.files = append(e.files, &file{name: path.Join(c.ChartFullPath(), t.Name), owner: owner, basePath: path.Join(c.ChartFullPath(), "templates")})
		}
	}
	c.SetDependencies()
	for i, sub := range original.Dependencies() {
		if slices.ContainsFunc(original.Dependencies()[:i], func(other *helmchart.Chart) bool { return other.Name() == sub.Name() }) {
			e.untraceable = errors.New("two subcharts have one name")
		}
		c.AddDependency(e.instrumented(sub, append(slices.Clip(owner), sub.Name())))
	}
	return &c
}

// Render returns what Helm's would for the same values, which it may change as that does. It returns nil for any
// failure. Helm's own engine then has the last word, and the words for it.
func (e *Engine) Render(values common.Values) *Result {
	if e.untraceable != nil {
		return nil
	}
	if e.jobs == nil {
		e.open()
	}
	e.jobs <- values
	rendered := <-e.results
	if rendered == nil {
		e.jobs = nil
	}
	return rendered
}

func (e *Engine) open() {
	e.jobs, e.results = make(chan common.Values, 1), make(chan *Result)
	go func() {
		defer close(e.results)
		_, _ = engine.Engine{CustomTemplateFuncs: e.funcs}.RenderWithContext(context.Background(), e.chart, common.Values{"Values": common.Values{}})
	}()
}

// Called tells of a call by the template that is being executed. again makes it for a later rendering, and reports whether the
// result is the same. If not, the template is executed and makes the call itself, which must then have no further effect.
func (e *Engine) Called(again func() bool) {
	if e.tracing != nil {
		e.tracing.calls = append(e.tracing.calls, again)
	}
}

// execution is what the driver is to include.
type execution struct {
	Name  string
	Scope common.Values
}

// executions runs within the driver. blank is the root's scope as Helm makes it, with no values.
func (e *Engine) executions(blank common.Values) iter.Seq[execution] {
	return func(execute func(execution) bool) {
		defer func() { e.tracing = nil }()
		for values := range e.jobs {
			root, rendered := scopeOf(blank, values, values["Values"]), &Result{Files: make(map[string]string, len(e.files))}
			for _, f := range e.files {
				m := e.memoOf(f, f.scopeIn(root), values["Release"], execute)
				rendered.Files[f.name], rendered.TellsUpgrades = m.output, rendered.TellsUpgrades || m.tellsUpgrades
			}
			e.results <- rendered
		}
	}
}

// memoOf looks at the scope as earlier templates have left it, so a change that one makes reaches the rest as it does under Helm.
func (e *Engine) memoOf(f *file, scope common.Values, release any, execute func(execution) bool) memo {
	if i := slices.IndexFunc(f.memos, func(m memo) bool { return m.holdsFor(scope) }); i >= 0 {
		found := f.memos[i]
		f.memos = slices.Insert(slices.Delete(f.memos, i, i+1), 0, found)
		return found
	}
	t := newTracer(scope)
	e.tracing = t
	e.Executed++
	// The driver has no break, so it always asks for more.
	_ = execute(execution{f.name, scope})
	e.tracing = nil
	m := memo{calls: t.calls, output: strings.ReplaceAll(e.output, "<no value>", ""), tellsUpgrades: t.mayHaveRead(release, "IsInstall", "IsUpgrade", "Revision")}
	if m.read = t.finish(scope); m.read != nil {
		f.memos = slices.Insert(f.memos[:min(len(f.memos), mostMemos-1)], 0, m)
	}
	return m
}

// scopeOf makes a chart's scope and those of its subcharts, as Helm does.
func scopeOf(blank map[string]any, root common.Values, values any) map[string]any {
	subcharts := map[string]any{}
	scope := map[string]any{
		"Chart": new(copier).copy(blank["Chart"]), "Files": blank["Files"], "Release": root["Release"], "Capabilities": root["Capabilities"], "Values": values, "Subcharts": subcharts,
	}
	for name, sub := range blank["Subcharts"].(map[string]any) {
		own, err := common.Values(scope).Table("Values." + name)
		if err != nil {
			own = common.Values{}
		}
		subcharts[name] = scopeOf(sub.(map[string]any), root, own)
	}
	return scope
}

// scopeIn panics if a template has taken a subchart's scope away. Helm's engine makes a failure of that.
func (f *file) scopeIn(root map[string]any) common.Values {
	scope := root
	for _, name := range f.owner {
		scope = scope["Subcharts"].(map[string]any)[name].(map[string]any)
	}
	scope["Template"] = common.Values{"Name": f.name, "BasePath": f.basePath}
	return scope
}

// noteReads is called before each action, with the receivers of that action's reads.
func (e *Engine) noteReads(action int, receivers ...any) string {
	for i, r := range e.notes.reads[action] {
		e.tracing.note(receivers[i], r.keys, r.whole)
	}
	return ""
}

// traced is called with each text that tpl is given.
func (e *Engine) traced(text string) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	return e.notes.instrumentOnce(text)
}
