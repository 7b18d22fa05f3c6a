package build

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unique"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/hook"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file turns rendered text into objects, inside a worker.

const notesFile = "NOTES.txt"

// document is a Document on its way from a worker.
type document struct {
	File, JSON, Digest string
	Role               object.Role
	Type               schema.GroupVersionKind
}

// transcript holds the documents of a worker's last rendering of a chart, by digest. The worker and its parent each
// keep one, so that the next rendering need carry only the text that is new.
type transcript map[string]Document

// transcripts are by chart.
type transcripts map[string]*transcript

func (t transcripts) of(j *job) *transcript {
	if t[j.Helm.Digest] == nil {
		t[j.Helm.Digest] = &transcript{}
	}
	return t[j.Helm.Digest]
}

// abridge empties the texts that the parent has. The worker's transcript has only the digests.
func (t *transcript) abridge(documents []document) {
	next := make(transcript, len(documents))
	for i, d := range documents {
		if _, told := (*t)[d.Digest]; told {
			documents[i].JSON = ""
		}
		next[d.Digest] = Document{}
	}
	*t = next
}

// restore undoes abridge. Renderings share all that they can, since a commit keeps some for each cluster.
func (t *transcript) restore(abridged []document) []Document {
	next, documents := make(transcript, len(abridged)), make([]Document, len(abridged))
	for i, d := range abridged {
		whole, told := (*t)[d.Digest]
		if !told {
			whole = Document{Type: d.Type, JSON: unique.Make(d.JSON), Digest: d.Digest}
		}
		if whole.File != d.File || whole.Role != d.Role {
			whole.File, whole.Role = d.File, d.Role
		}
		next[whole.Digest], documents[i] = whole, whole
	}
	*t = next
	return documents
}

// parsed is what came of the text of one document.
type parsed struct {
	documents []document
	// served lists the APIs that it defines, as .Capabilities spells them.
	served  []string
	warning string
}

// parser spares parsing what the last rendering of a chart had too, which is nearly all. Both its maps are by file.
type parser struct {
	templates map[string]parsedFile
	// definitions holds the files of crds/. They are large, and no value changes them.
	definitions map[string][]parsed
}

type parsedFile struct {
	text    string
	pieces  []string
	results []parsed
}

func newParser() parser {
	return parser{templates: map[string]parsedFile{}, definitions: map[string][]parsed{}}
}

func (r *helmRun) readDefinitions(p parser, name string, text []byte) (err error) {
	results, known := p.definitions[name]
	if !known {
		results, err = r.parseFile(name, chart.Split(string(text)), func(piece string) (parsed, error) { return parseDocument(piece, object.Definition, chart.Parse) })
		if err != nil {
			return err
		}
		p.definitions[name] = results
	}
	for _, result := range results {
		r.served = append(r.served, result.served...)
	}
	return r.add(name, results)
}

func (r *helmRun) readTemplates(p parser, rendered map[string]string) error {
	size, split, parse := 0, chart.Split, chart.Parse
	if r.Adaptation.PostRendered {
		split, parse = chart.SplitAsIs, chart.ParseAsIs
	}
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		if size += len(rendered[name]); size > maxOutput {
			return r.tooMuchOutput(name)
		}
		if strings.HasSuffix(name, notesFile) {
			continue
		}
		if last := p.templates[name]; last.text != rendered[name] {
			pieces, earlier := split(rendered[name]), make(map[string]int, len(last.pieces))
			for i, piece := range last.pieces {
				earlier[piece] = i
			}
			results, err := r.parseFile(name, pieces, func(piece string) (parsed, error) {
				if i, same := earlier[piece]; same {
					return last.results[i], nil
				}
				return parseDocument(piece, object.Templated, parse)
			})
			if err != nil {
				return err
			}
			p.templates[name] = parsedFile{rendered[name], pieces, results}
		}
		if err := r.add(name, p.templates[name].results); err != nil {
			return err
		}
	}
	return nil
}

func (r *helmRun) parseFile(name string, pieces []string, parse func(piece string) (parsed, error)) (results []parsed, err error) {
	file := r.fileOf(name)
	r.at(file)
	for i, piece := range pieces {
		result, err := parse(piece)
		if err != nil {
			return nil, &chart.Error{Origin: object.Origin{File: file}, Message: fmt.Sprintf("document %d of its output: %v", i+1, err), Queries: r.Queries}
		}
		results = append(results, result)
	}
	return results, nil
}

// add puts a file's documents into the result. Aliases can make them far larger than their text.
func (r *helmRun) add(name string, results []parsed) error {
	if len(results) == 0 {
		return nil
	}
	file := r.fileOf(name)
	for _, result := range results {
		if result.warning != "" {
			r.warn(file, "%s", result.warning)
		}
		for _, d := range result.documents {
			d.File = file
			r.Documents, r.size = append(r.Documents, d), r.size+len(d.JSON)
		}
	}
	if r.size > maxOutput {
		return r.tooMuchOutput(name)
	}
	return nil
}

func (r *helmRun) tooMuchOutput(name string) error {
	return &chart.Error{Origin: object.Origin{File: r.fileOf(name)}, Message: errTooMuchOutput.Error()}
}

// quotation is where the YAML parser starts to quote what it read.
var quotation = regexp.MustCompile("(?s)([`'\"]|map\\[|\\[\\]interface).*")

func parseDocument(text string, role object.Role, parse func(string) (map[string]any, error)) (result parsed, err error) {
	fields, err := parse(text)
	if err != nil {
		cause := quotation.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), "…")
		return result, fmt.Errorf("not valid YAML: %s; `helm template --debug` shows the text", cause)
	}
	if fields == nil {
		return result, nil
	}
	whole := unstructured.Unstructured{Object: fields}
	if role == object.Templated && chart.IsHook(fields) {
		role = object.Hook
		events, _, _ := unstructured.NestedString(fields, "metadata", "annotations", object.HookAnnotation)
		if _, unknown := hook.HelmEvents(events); unknown != nil {
			result.warning = fmt.Sprintf("%s %s is left out, as Helm leaves it out: there is no hook %q", whole.GetKind(), whole.GetName(), unknown[0])
			return result, nil
		}
	}
	for _, item := range chart.Unroll(fields) {
		u := unstructured.Unstructured{Object: item}
		if u.GetAPIVersion() == "" || u.GetKind() == "" {
			return result, errors.New("it needs both apiVersion and kind")
		}
		if role == object.Hook && !chart.IsHook(item) {
			// The items of a list that is a hook are that hook.
			for name, value := range whole.GetAnnotations() {
				object.Path{"metadata", "annotations", name}.Set(item, value)
			}
		}
		data := object.Encode(item)
		result.documents = append(result.documents, document{Role: role, Type: u.GroupVersionKind(), JSON: string(data), Digest: object.Digest(data)})
		result.served = append(result.served, servedBy(u)...)
	}
	return result, nil
}

func servedBy(definition unstructured.Unstructured) (served []string) {
	if definition.GroupVersionKind().GroupKind() != object.CRDKind {
		return nil
	}
	kind, _ := object.Defines(definition.Object)
	listed, _ := object.Path{"spec", "versions"}.Get(definition.Object)
	versions, _ := listed.([]any)
	for _, version := range versions {
		if fields, _ := version.(map[string]any); fields["served"] == true {
			api := fmt.Sprint(kind.Group, "/", fields["name"])
			served = append(served, api, api+"/"+kind.Kind)
		}
	}
	return served
}
