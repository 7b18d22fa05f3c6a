package generated

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/hook"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// call is a call of the probing rendering, with where its stand-in landed.
type call struct {
	chart.Call
	// copies hold the stand-in as it is. If none does, traces are the fields that change with it.
	copies []copyOf
	traces []field

	kept *Value
	// found is set if its value was read from the cluster.
	found bool
}

// copyOf is a stand-in within a field.
type copyOf struct {
	field
	// within is the field's text under depth layers of base64. The stand-in is within[start:end].
	within            string
	depth, start, end int
	isKey             bool
}

// mostProbes bounds the renderings that are spent on values which no search finds. The rest are known by their calls' names.
const mostProbes = 48

// locate searches for each stand-in. One that is cut, hashed or too short to tell is changed alone, to see what moves.
func (c Chart) locate(probe *chart.Output) (calls []*call, err error) {
	fields := fieldsOf(slices.DeleteFunc(slices.Clone(probe.Objects), func(o *object.Object) bool { return !mayHold(o, probe.Calls) }))
	for _, made := range probe.Calls {
		calls = append(calls, &call{Call: made})
	}
	for _, f := range fields {
		texts := layers(f.text)
		for _, call := range calls {
			if chart.Findable(call.Text) {
				call.search(f, texts)
			}
		}
	}
	lost := slices.DeleteFunc(slices.Clone(calls), func(c *call) bool { return len(c.copies) > 0 })
	// Most are defaults that were not needed, and one rendering shows that for them all.
	if len(lost) > 1 {
		if moved, err := c.moved(probe, lost...); err != nil || moved == nil {
			return calls, err
		}
	}
	for _, call := range lost[:min(len(lost), mostProbes)] {
		if call.traces, err = c.moved(probe, call); err != nil {
			return nil, err
		}
		for _, f := range call.traces {
			call.search(f, layers(f.text))
		}
	}
	return calls, nil
}

// mayHold spares decoding the objects that plainly have no stand-in, such as megabytes of dashboards.
func mayHold(o *object.Object, calls []chart.Call) bool {
	if o.Role == object.Definition {
		return false
	}
	text := object.RevealedJSON(o)
	for _, call := range calls {
		// JSON spells its first line as it is.
		for _, part := range []string{call.Text, call.Key} {
			if start, _, _ := strings.Cut(part, "\n"); start != "" && bytes.Contains(text, []byte(start)) {
				return true
			}
		}
	}
	for between := range bytes.SplitSeq(text, []byte(`"`)) {
		const shortest = 12
		if len(between) >= shortest && bytes.IndexFunc(between, notInBase64) < 0 && len(layers(lineBreaks.Replace(string(between)))) > 1 {
			return true
		}
	}
	return false
}

var lineBreaks = strings.NewReplacer(`\n`, "", `\r`, "")

// notInBase64 allows for line breaks, as JSON spells them.
func notInBase64(c rune) bool {
	return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune(`+/=\`, c)
}

func (c *call) search(f field, texts []string) {
	for depth, text := range texts {
		for _, part := range []string{c.Text, c.Key} {
			// A template may trim the line break that ends a certificate.
			standIn := strings.TrimSuffix(part, "\n")
			if start := strings.Index(text, standIn); start >= 0 && standIn != "" {
				c.copies = append(c.copies, copyOf{f, text, depth, start, start + len(standIn), part == c.Key})
			}
		}
	}
}

func (c Chart) moved(probe *chart.Output, calls ...*call) (fields []field, err error) {
	request := chart.Request{Probe: true}
	for _, call := range calls {
		request.Vary = append(request.Vary, call.Name)
	}
	varied, err := c.Render(request)
	if err != nil || len(varied.Objects) != len(probe.Objects) {
		return nil, err
	}
	for i, o := range probe.Objects {
		if o == varied.Objects[i] {
			continue
		}
		doc := o.Reveal()
		for _, at := range object.Differences(doc, varied.Objects[i].Reveal()) {
			value, _ := at.Get(doc)
			if text, _ := value.(string); len(at) > 0 {
				fields = append(fields, field{o, doc, at, text})
			}
		}
	}
	return fields, nil
}

func (c *call) fields() (fields []field) {
	for _, found := range c.copies {
		fields = append(fields, found.field)
	}
	if fields == nil {
		return c.traces
	}
	return fields
}

func (c *call) places() (places []Place) {
	const context = 80
	for i, f := range c.fields() {
		place := Place{Field: f.name()}
		if len(c.copies) > 0 {
			found := c.copies[i]
			place.After = strings.ToValidUTF8(found.within[max(0, found.start-context):found.start], "")
		}
		places = append(places, place)
	}
	return places
}

func (c *call) once() bool {
	fields := c.fields()
	return len(fields) > 0 && !slices.ContainsFunc(fields, func(f field) bool { return !runs(f.object) })
}

func runs(o *object.Object) bool { return o.Role == object.Hook && hook.FromHelm(o).Runs() }

func (c *call) showsKey() bool {
	return slices.ContainsFunc(c.copies, func(found copyOf) bool { return found.isKey })
}

// hasHiddenSigner reports whether another call signed this one's certificate, and is shown nowhere itself.
func (c *call) hasHiddenSigner(other *call) bool {
	return other.Name == c.Signer && len(other.copies) == 0
}
