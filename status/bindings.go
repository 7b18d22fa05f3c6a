package status

import (
	"bytes"
	"reflect"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
)

// Bindings are nearly all of a record, and most of a placement's differ only in their first line, which names the cluster.
// This file writes and reads the rest once for all of those.

func toYAML(v any) []byte { return yamldoc.FromJSON(object.Encode(v)) }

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
	rests := map[*record.BindingStatus][]byte{}
	for _, b := range p.Status.Bindings {
		if rests[b.BindingStatus] == nil {
			whole := toYAML(map[string]map[string][]*record.Binding{"status": {"placementStatuses": {b}}})
			_, rests[b.BindingStatus], _ = bytes.Cut(whole[len(opening):], []byte("\n"))
		}
		text = append(append(append(text, "  - "...), nameLine(b.Cluster)...), rests[b.BindingStatus]...)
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
	rests := map[*record.BindingStatus][]byte{}
	for _, b := range p.Status.Bindings {
		if was := before.Binding(b.Cluster); was != b && !b.Untouched() && (was == nil || was.Health != b.Health || !reflect.DeepEqual(was.Versions, b.Versions)) {
			if rests[b.BindingStatus] == nil {
				_, rests[b.BindingStatus], _ = bytes.Cut(toYAML(bindingRecord{b.Cluster, p.ID, b.Version, b.Health, withHistory(b.Versions)}), []byte("\n"))
			}
			e.write(record.BindingFile(b.Cluster, p.ID), append(nameLine(b.Cluster), rests[b.BindingStatus]...))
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
