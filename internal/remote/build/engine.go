package build

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/build/internal/incremental"
)

// This file drives Helm's engine, inside a worker.

// defaultKubeVersion is for the shared rendering. It is fixed so that an upgrade of Fleetwave re-renders nothing.
const defaultKubeVersion = "v1.34.0"

type helmJob struct {
	// Path is where the chart is in the repository, and Digest identifies its files.
	Path, Digest string
	Release      Release
	Request      chart.Request
	Adaptation   Adaptation
}

type helmResult struct {
	Documents     []document
	Calls         []chart.Call
	Queries       []chart.Query
	Mentions      Mentions
	Warnings      []chart.Error
	AlsoAsUpgrade bool
}

// helmWorker keeps the charts that it has rendered, by their digests, since clusters take their turns with them.
type helmWorker map[string]*resident

// helmRun is one rendering.
type helmRun struct {
	helmJob
	helmResult
	chart *helmchart.Chart
	// served lists the APIs that crds/ defines.
	served []string
	// size is that of the documents so far.
	size int
	// at notes the file that is being worked on.
	at func(file string)
}

func (w helmWorker) render(j helmJob, ask func(access) outcome, at func(string)) (_ helmResult, err error) {
	c := w[j.Digest]
	if c == nil {
		if c, err = newResident(ask(access{Verb: loadingChart}).Chart); err != nil {
			return helmResult{}, err
		}
		w[j.Digest] = c
	}
	if j.Adaptation.Templated {
		j.Request.Upgrade, j.Request.Revision, j.Request.Lookups = false, 1, nil
	}
	run := &helmRun{helmJob: j, at: at}
	err = run.render(c)
	for i := 0; err == nil && i < len(j.Adaptation.PostRenderers); i++ {
		err = run.postRender(j.Adaptation.PostRenderers[i])
	}
	if j.Adaptation.Templated {
		run.Mentions.Release = false
	}
	return run.helmResult, err
}

func (r *helmRun) render(c *resident) error {
	values, err := r.values(c.files)
	if err != nil {
		return err
	}
	outline := incremental.OutlineOf(values)
	a, err := r.cast(c, values, outline)
	if err != nil {
		return err
	}
	r.chart, r.Mentions = a.chart, a.mentions
	for _, crd := range r.chart.CRDObjects() {
		// Projects keep one there for kustomize's users, and no server takes it.
		if slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(crd.Filename)) {
			r.warn(r.fileOf(crd.Filename), "a kustomization is not a definition, so it is left out")
			continue
		}
		if err := r.readDefinitions(c.parser, crd.Filename, crd.File.Data); err != nil {
			return err
		}
	}
	r.Warnings = append(r.Warnings, a.warnings...)
	r.at("")
	capabilities, err := r.capabilities()
	if err != nil {
		return err
	}
	rendered := r.incrementally(a, outline, a.share(capabilities))
	if rendered == nil {
		if rendered, err = r.fromScratch(values, capabilities); err != nil {
			return err
		}
	}
	return r.readTemplates(c.parser, rendered)
}

// incrementally returns nil if anything is amiss, so that all errors are Helm's own.
func (r *helmRun) incrementally(a casting, outline incremental.Outline, capabilities *common.Capabilities) map[string]string {
	if a.mould == nil {
		return nil
	}
	merged := a.mould.Fill(outline)
	scope, err := commonutil.ToRenderValues(&helmchart.Chart{Metadata: &helmchart.Metadata{}}, nil, r.options(), capabilities)
	if err != nil || !r.Adaptation.SkipValidation && !a.plainlyAccepts(r.chart, merged) {
		return nil
	}
	r.Mentions.noteValues(merged)
	scope["Values"], *a.functions = common.Values(merged), r.functions(a.engine.Called)
	result := a.engine.Render(scope)
	if result == nil {
		return nil
	}
	r.noteCalls(a.functions)
	r.AlsoAsUpgrade = !result.TellsUpgrades
	return result.Files
}

func (r *helmRun) fromScratch(values map[string]any, capabilities *common.Capabilities) (map[string]string, error) {
	scope, err := commonutil.ToRenderValuesWithSchemaValidation(r.chart, values, r.options(), capabilities, r.Adaptation.SkipValidation)
	if err != nil {
		return nil, err
	}
	r.Mentions.noteValues(scope["Values"].(common.Values).AsMap())
	f := r.functions(func(func() bool) {})
	rendered, err := engine.Engine{CustomTemplateFuncs: f.funcMap()}.RenderWithContext(context.Background(), r.chart, scope)
	if r.noteCalls(&f); err != nil {
		return nil, r.explain(err, &f)
	}
	return rendered, nil
}

func (r *helmRun) options() common.ReleaseOptions {
	upgrade := r.Request.Upgrade
	return common.ReleaseOptions{Name: r.Release.Name, Namespace: r.Release.Namespace, Revision: max(1, r.Request.Revision), IsInstall: !upgrade, IsUpgrade: upgrade}
}

func (r *helmRun) functions(called func(again func() bool)) functions {
	return functions{request: r.Request, open: []frame{{}}, entered: func(template string) { r.at(r.fileOf(template)) }, called: called}
}

func (r *helmRun) noteCalls(f *functions) {
	if r.Adaptation.Templated {
		f.queries = nil
	}
	r.Calls, r.Queries = f.calls, f.queries
}

// noteValues is there because values can be templates too.
func (m *Mentions) noteValues(value any) {
	if m.Release && m.Capabilities {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			m.noteText(key)
			m.noteValues(inner)
		}
	case []any:
		for _, inner := range value {
			m.noteValues(inner)
		}
	case string:
		m.noteText(value)
	}
}

func (m *Mentions) noteText(text string) {
	if strings.Contains(text, "Is") || strings.Contains(text, "Re") || strings.Contains(text, "Capabilities") {
		quoted, _ := json.Marshal(text)
		m.note(quoted)
	}
}

// note errs on the side of yes, which costs only a rendering for each cluster.
func (m *Mentions) note(text []byte) {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(text, []byte(word)) })
	}
	m.Release = m.Release || has("IsInstall", "IsUpgrade", ".Revision", `"Revision`) || releasePiped.Match(text) || releasePassed.Match(text)
	m.Capabilities = m.Capabilities || has(".Capabilities", `"Capabilities`)
}

// These find .Release printed whole. Apart, each starts with plain text, which makes the search many times faster.
var (
	releasePiped  = regexp.MustCompile(`\.Release *\| *to`)
	releasePassed = regexp.MustCompile(`to(Yaml|Json) +\$?\.Release\b[^.]`)
)

func (r *helmRun) capabilities() (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(cmp.Or(r.Release.KubeVersion, defaultKubeVersion))
	if err != nil {
		return nil, fmt.Errorf("kubeVersion: %w", err)
	}
	capabilities := common.DefaultCapabilities.Copy()
	remedy := "set spec.kubeVersion"
	if cluster := r.Request.Capabilities; cluster != nil {
		if capabilities.APIVersions = cluster.APIVersions; r.Release.KubeVersion == "" {
			version, remedy = &common.KubeVersion{Version: cluster.Version, Major: cluster.Major, Minor: cluster.Minor}, "use a version of the chart that fits the cluster"
		}
	}
	// A cluster has what crds/ defines by the time that the chart is rendered for it, though its discovery may lag.
	capabilities.KubeVersion, capabilities.APIVersions = *version, slices.Concat(capabilities.APIVersions, r.served, r.Release.APIVersions)
	needed := r.chart.Metadata.KubeVersion
	if r.Mentions.Capabilities = r.Mentions.Capabilities || needed != ""; needed != "" && !chartutil.IsCompatibleRange(needed, version.String()) {
		return nil, fmt.Errorf("the chart needs Kubernetes %s, and is rendered for %s; %s", needed, version, remedy)
	}
	return capabilities, nil
}

// fileOf turns Helm's name for a file, which starts with the chart's name, into its path in the repository.
func (r *helmRun) fileOf(name string) string {
	_, within, _ := strings.Cut(name, "/")
	return path.Join(r.Path, within)
}

func (r *helmRun) warn(file, format string, args ...any) {
	r.Warnings = append(r.Warnings, chart.Error{Origin: object.Origin{File: file}, Message: fmt.Sprintf(format, args...)})
}

// explain finds the template and the line in the engine's words. The last that they name is the innermost.
func (r *helmRun) explain(err error, f *functions) error {
	failure := &chart.Error{Message: err.Error(), Keyless: f.keyless, Queries: f.queries}
	location := regexp.MustCompile(`(?:(?:execution|parse) error (?:at|in) \()?(` + regexp.QuoteMeta(r.chart.Name()) + `/[^\s:()"]+):(\d+)(?::\d+)?(?:\): )?`)
	for _, m := range location.FindAllStringSubmatchIndex(err.Error(), -1) {
		line, _ := strconv.Atoi(err.Error()[m[4]:m[5]])
		failure.Origin, failure.Message = object.Origin{File: r.fileOf(err.Error()[m[2]:m[3]]), Line: line}, err.Error()[m[1]:]
	}
	if failure.Origin.File != "" && f.outermost != "" && r.fileOf(f.outermost) != failure.Origin.File {
		failure.Message += " (in rendering " + f.outermost + ")"
	}
	var made []string
	for _, call := range f.calls {
		made = slices.Concat(made, object.Spellings(call.Text), object.Spellings(call.Key))
	}
	failure.Message = object.Redact(failure.Message, made)
	return failure
}
