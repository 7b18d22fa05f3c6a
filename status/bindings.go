package status

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
)

// Bindings are nearly all of a record, and most of a placement's differ only in their first line, which names the cluster.
// This file writes and reads the rest once for all of those.

func toYAML(v any) []byte { return yamldoc.FromJSON(object.Encode(v)) }

// alike holds the last few texts that were written, without their first lines.
type alike[T any] []written[T]

type written[T any] struct {
	nameless T
	rest     []byte
}

// rest returns the text of a value after its first line.
func (a *alike[T]) rest(nameless T, write func(T) []byte) []byte {
	const few = 6
	for i := range *a {
		if reflect.DeepEqual(&(*a)[i].nameless, &nameless) {
			return (*a)[i].rest
		}
	}
	_, rest, _ := bytes.Cut(write(nameless), []byte("\n"))
	*a = slices.Insert((*a)[:min(len(*a), few-1)], 0, written[T]{nameless, rest})
	return rest
}

func nameLine(cluster string) []byte { return toYAML(map[string]string{"clusterName": cluster}) }

// statusText is toYAML for a placement, whose bindings come last.
func statusText(p *record.Placement) []byte {
	head := *p
	head.Status.Bindings = nil
	text := toYAML(&head)
	if len(p.Status.Bindings) == 0 {
		return text
	}
	const opening = "status:\n  placementStatuses:\n"
	text = append(text, opening[len("status:\n"):]...)
	var texts alike[record.Binding]
	for _, b := range p.Status.Bindings {
		nameless := *b
		nameless.Cluster, nameless.Versions = "", record.Versions{}
		text = append(append(text, "  - "...), nameLine(b.Cluster)...)
		text = append(text, texts.rest(nameless, func(b record.Binding) []byte {
			return toYAML(map[string]map[string][]record.Binding{"status": {"placementStatuses": {b}}})[len(opening):]
		})...)
	}
	return text
}

// bindingRecord is a placement's file in a cluster's folder.
type bindingRecord struct {
	Cluster         string        `json:"clusterName"`
	Placement       string        `json:"placement"`
	Version         string        `json:"version,omitempty"`
	Health          record.Health `json:"health,omitempty"`
	record.Versions `json:",inline"`
}

// bindingFiles writes those that have changed.
func (e *encoder) bindingFiles(before, p *record.Placement) {
	var texts alike[bindingRecord]
	for _, b := range p.Status.Bindings {
		if was := before.Binding(b.Cluster); was != b && !b.Untouched() && (was == nil || was.Health != b.Health || !reflect.DeepEqual(was.Versions, b.Versions)) {
			rest := texts.rest(bindingRecord{"", p.ID, b.Version, b.Health, withHistory(b.Versions)}, func(r bindingRecord) []byte { return toYAML(r) })
			e.write(record.BindingFile(b.Cluster, p.ID), append(nameLine(b.Cluster), rest...))
		}
	}
}

// bindingFiles gives each binding its history.
func (d *decoder) bindingFiles(p *record.Placement) {
	byText := map[string]record.Versions{}
	for _, b := range p.Status.Bindings {
		file := record.BindingFile(b.Cluster, p.ID)
		if !d.has(file) {
			if !b.Untouched() {
				d.fail(file, missingFile)
			}
			continue
		}
		text := d.load(file)
		rest, named := bytes.CutPrefix(text, nameLine(b.Cluster))
		versions, known := byText[string(rest)]
		if !known || !named {
			var stored bindingRecord
			d.parse(file, text, &stored)
			if versions = stored.Versions; named {
				byText[string(rest)] = versions
			}
		}
		b.Versions = versions
	}
}
