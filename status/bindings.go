package status

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	"github.com/fleetwave/fleetwave/internal/remote/git"
)

// Bindings are nearly all of a record, and most of a placement's differ only in their first line, which names the cluster.
// This file writes and reads the rest once for all of those.

func toYAML(v any) []byte { return yamldoc.FromJSON(object.Encode(v)) }

// nameLines holds the first line of each cluster's bindings.
type nameLines map[string][]byte

func (n nameLines) of(cluster string) []byte {
	if n[cluster] == nil {
		n[cluster] = toYAML(map[string]string{"clusterName": cluster})
	}
	return n[cluster]
}

// appendStatus appends what toYAML gives for a placement, whose bindings come last.
func appendStatus(text []byte, p *record.Placement, names nameLines) []byte {
	head := *p
	head.Status.Bindings = nil
	text = append(text, toYAML(&head)...)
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
		text = append(append(append(text, "  - "...), names.of(b.Cluster)...), rests[b.BindingStatus]...)
	}
	return text
}

// status reads a placement's status file.
func (d *decoder) status(name string) *record.Placement {
	p := &record.Placement{}
	if !d.has(name) {
		d.fail(name, missingFile)
		return p
	}
	text := d.load(name)
	if byTwins := d.statusByTwins(text); byTwins != nil {
		return byTwins
	}
	d.parse(name, text, p)
	return p
}

// statusByTwins parses one binding of those that are alike. It returns nil for a file that is not laid out as we write it.
func (d *decoder) statusByTwins(file []byte) *record.Placement {
	const list, item = "\n  placementStatuses:", "\n  - clusterName: "
	head, bindings, _ := bytes.Cut(bytes.TrimSuffix(file, []byte("\n")), []byte(list+item))
	if bindings == nil {
		return nil
	}
	text, distinct := append(slices.Clip(head), list...), map[string]int{}
	var clusters []string
	var twins []int
	for binding := range bytes.SplitSeq(bindings, []byte(item)) {
		cluster, rest, _ := bytes.Cut(binding, []byte("\n"))
		if clusters = append(clusters, string(cluster)); string(d.lines.of(string(cluster))) != "clusterName: "+string(cluster)+"\n" {
			return nil
		}
		twin, known := distinct[string(rest)]
		if !known {
			twin, text = len(distinct), append(append(text, item...), binding...)
			distinct[string(rest)] = twin
		}
		twins = append(twins, twin)
	}
	p := &record.Placement{}
	if yamldoc.DecodeOwn(append(text, '\n'), p) != nil || len(p.Status.Bindings) != len(distinct) || slices.ContainsFunc(p.Status.Bindings, isEmpty) {
		return nil
	}
	parsed := p.Status.Bindings
	p.Status.Bindings = make([]*record.Binding, len(twins))
	for i, twin := range twins {
		p.Status.Bindings[i] = &record.Binding{Cluster: clusters[i], BindingStatus: new(*parsed[twin].BindingStatus)}
	}
	return p
}

func isEmpty(b *record.Binding) bool { return b == nil || b.BindingStatus == nil }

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
	endings := map[*record.BindingStatus]*git.Ending{}
	for _, b := range p.Status.Bindings {
		if was := before.Binding(b.Cluster); was == b || b.Untouched() || was != nil && was.Health == b.Health && was.Versions.Equal(&b.Versions) {
			continue
		}
		file := record.BindingFile(b.Cluster, p.ID)
		if endings[b.BindingStatus] == nil {
			whole := toYAML(bindingRecord{b.Cluster, p.ID, b.Version, b.Health, withHistory(b.Versions)})
			if !e.fits(file, len(whole)) {
				return
			}
			_, rest, _ := bytes.Cut(whole, []byte("\n"))
			endings[b.BindingStatus] = git.NewEnding(rest)
		}
		e.changes[file] = endings[b.BindingStatus].After(e.lines.of(b.Cluster))
	}
}

// bindingFiles gives each binding its history.
func (d *decoder) bindingFiles(p *record.Placement) {
	byText, vocabulary := map[string]record.Versions{}, words{}
	for _, b := range p.Status.Bindings {
		file := record.BindingFile(b.Cluster, p.ID)
		if !d.has(file) {
			if !b.Untouched() {
				d.fail(file, missingFile)
			}
			continue
		}
		text := d.load(file)
		rest, named := bytes.CutPrefix(text, d.lines.of(b.Cluster))
		versions, known := byText[string(rest)]
		if !known || !named {
			var stored bindingRecord
			d.parse(file, text, &stored)
			stored.History = vocabulary.compact(stored.History)
			if versions = stored.Versions; named {
				byText[string(rest)] = versions
			}
		}
		b.Versions = versions
	}
}

// words holds one copy of each string in a placement's histories, which mostly differ in their times alone.
type words map[string]string

// compact returns a history that shares its strings, and has no room to spare.
func (w words) compact(history []record.Entry) []record.Entry {
	history = slices.Clone(history)
	for i := range history {
		e := &history[i]
		for _, word := range []*string{&e.State, &e.Version, &e.Revision, &e.Run, &e.Stage} {
			*word = cmp.Or(w[*word], *word)
			w[*word] = *word
		}
	}
	return history
}
