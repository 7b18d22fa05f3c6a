package build

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/chart"
	"github.com/fleetwave/fleetwave/internal/hook"
	"github.com/fleetwave/fleetwave/internal/object"
)

// This file turns rendered text into objects, inside a worker.

const notesFile = "NOTES.txt"

// document is a Document on its way from a worker.
type document struct {
	File, JSON, Digest string
	Role               object.Role
	Type               schema.GroupVersionKind
}

// parsed is what came of the text of one document.
type parsed struct {
	documents []document
	// served lists the APIs that it defines, as .Capabilities spells them.
	served  []string
	warning string
}

// parser spares parsing what the last rendering had too, which is nearly all.
type parser struct {
	last, this map[[sha256.Size]byte]parsed
	size       int
}

func (p *parser) begin() {
	p.last, p.this, p.size = p.this, map[[sha256.Size]byte]parsed{}, 0
}

func (p *parser) parse(text string, role object.Role) (result parsed, err error) {
	key := sha256.Sum256([]byte(string(role) + text))
	result, known := p.last[key]
	if !known {
		if result, err = parseDocument(text, role); err != nil {
			return result, err
		}
	}
	p.this[key] = result
	for _, d := range result.documents {
		p.size += len(d.JSON)
	}
	if p.size > maxOutput {
		return result, errTooMuchOutput
	}
	return result, nil
}

func (r *helmRun) readTemplates(p *parser, rendered map[string]string) error {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		if size += len(rendered[name]); size > maxOutput {
			return &chart.Error{Origin: object.Origin{File: r.fileOf(name)}, Message: errTooMuchOutput.Error()}
		}
		if strings.HasSuffix(name, notesFile) {
			continue
		}
		if err := r.read(p, name, rendered[name], object.Templated); err != nil {
			return err
		}
	}
	return nil
}

func (r *helmRun) read(p *parser, name, text string, role object.Role) error {
	file := r.fileOf(name)
	r.at(file)
	for i, piece := range chart.Split(text) {
		result, err := p.parse(piece, role)
		if err != nil {
			return &chart.Error{Origin: object.Origin{File: file}, Message: fmt.Sprintf("document %d of its output: %v", i+1, err), Queries: r.Queries}
		}
		if result.warning != "" {
			r.warn(file, "%s", result.warning)
		}
		for _, d := range result.documents {
			d.File = file
			r.Documents = append(r.Documents, d)
		}
		if role == object.Definition {
			r.served = append(r.served, result.served...)
		}
	}
	return nil
}

// quotation is where the YAML parser starts to quote what it read.
var quotation = regexp.MustCompile("(?s)([`'\"]|map\\[|\\[\\]interface).*")

func parseDocument(text string, role object.Role) (result parsed, err error) {
	fields, err := chart.Parse(text)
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
