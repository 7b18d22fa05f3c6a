package generated

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Pin keeps live text that cannot be read backwards, such as a checksum. Wherever the field would have From it has To.
// It ends when the field no longer would, because what it derives from has changed.
type Pin struct {
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// pinned returns the objects with pins in place, and those pins that still hold.
func (c Chart) pinned(objects []*object.Object, pins []Pin) (_ []*object.Object, holding []Pin) {
	if len(pins) == 0 {
		return objects, nil
	}
	objects = slices.Clone(objects)
	unpinned := func(o *object.Object) bool {
		return !slices.ContainsFunc(pins, func(pin Pin) bool { return strings.HasPrefix(pin.Field, o.Key.String()+" ") })
	}
	ours, shared := byName(fieldsOf(slices.DeleteFunc(slices.Clone(objects), unpinned))), byName(fieldsOf(slices.DeleteFunc(slices.Clone(c.Shared), unpinned)))
	edited := map[*object.Object]map[string]any{}
	for _, pin := range pins {
		f, exists := ours[pin.Field]
		if !exists {
			continue
		}
		current, _ := f.path.Get(f.doc)
		raw, _ := current.(string)
		text, encode := f.plain(raw)
		// Pins come from the cluster, so none may replace what git has fixed.
		if fixed, _ := f.plain(shared[pin.Field].text); strings.Contains(text, pin.From) && !strings.Contains(fixed, pin.From) {
			f.path.Set(f.doc, encode(strings.Replace(text, pin.From, pin.To, 1)))
			edited[f.object], holding = f.doc, append(holding, pin)
		}
	}
	for i, o := range objects {
		if edited[o] != nil {
			objects[i] = object.New(edited[o]).Like(o)
		}
	}
	return objects, holding
}

// pinFinder proposes pins for a rendering.
type pinFinder func([]*object.Object) ([]Pin, error)

// unreadValues pins the fields of values that had to be generated, though the cluster has something in their place.
func unreadValues(calls []*call, s Situation) pinFinder {
	return func(objects []*object.Object) ([]Pin, error) {
		var fields []field
		// A hash or a certificate that does not fit its inputs is meant to change.
		changing := map[string]bool{}
		for _, c := range calls {
			meant := c.Family() == chart.Hash || c.Family() == chart.Certificate && (s.Renewing || len(c.copies) > 0)
			switch {
			case c.Source != chart.Generated:
			case meant || c.kept != nil:
				for _, f := range c.fields() {
					changing[f.name()] = true
				}
			default:
				fields = append(fields, c.fields()...)
			}
		}
		return pinsFor(slices.DeleteFunc(fields, func(f field) bool { return runs(f.object) || f.isChecksum() || changing[f.name()] }), objects, s)
	}
}

// checksums pins, at adoption, the annotations by which a chart restarts its pods. Under Helm they
// are hashes of values that exist nowhere. If the configuration does change, the pods are meant to restart.
func checksums(s Situation) pinFinder {
	return func(objects []*object.Object) ([]Pin, error) {
		if s.Unguarded == nil {
			return nil, nil
		}
		if same, err := sameConfiguration(objects, s); err != nil || !same {
			return nil, err
		}
		unguarded, err := s.Unguarded()
		if err != nil || len(unguarded.Calls) == 0 {
			return nil, err
		}
		return pinsFor(slices.DeleteFunc(fieldsOf(unguarded.Objects), func(f field) bool { return runs(f.object) || !f.isChecksum() }), objects, s)
	}
}

var checksumName = regexp.MustCompile(`(?i)sum|hash|digest|sha`)

func (f field) isChecksum() bool {
	last := len(f.path) - 1
	if last < 1 || f.path[last-1] != "annotations" && f.path[last-1] != "podAnnotations" && f.path[last-1] != "labels" {
		return false
	}
	return checksumName.MatchString(f.path[last]) || hexDigest.MatchString(f.text)
}

var hexDigest = regexp.MustCompile(`^[0-9a-f]{32,}$`)

func sameConfiguration(objects []*object.Object, s Situation) (bool, error) {
	for _, o := range objects {
		if o.Role == object.Hook || o.Group != "" || o.Kind != "Secret" && o.Kind != "ConfigMap" {
			continue
		}
		live, err := s.Live(o)
		if err != nil || live == nil {
			return false, err
		}
		ours, _ := o.Reveal()["data"].(map[string]any)
		theirs, _ := live["data"].(map[string]any)
		for key, value := range ours {
			if !reflect.DeepEqual(theirs[key], value) && value != "" {
				return false, nil
			}
		}
	}
	return true, nil
}

// pinsFor takes fields of a rendering with stand-ins. What differs there from our own is the part that may be pinned.
func pinsFor(others []field, objects []*object.Object, s Situation) (pins []Pin, err error) {
	if len(others) == 0 {
		return nil, nil
	}
	fields := byName(fieldsOf(slices.DeleteFunc(slices.Clone(objects), func(o *object.Object) bool {
		return !slices.ContainsFunc(others, func(other field) bool { return other.object.Key == o.Key })
	})))
	for _, other := range others {
		f, exists := fields[other.name()]
		if delete(fields, other.name()); !exists || f.text == other.text {
			continue
		}
		live, err := f.live(s.Live)
		if err != nil {
			return nil, err
		}
		ourText, _ := f.plain(f.text)
		otherText, _ := f.plain(other.text)
		liveText, _ := f.plain(live)
		for _, pin := range pinLines(ourText, otherText, liveText) {
			pin.Field = f.name()
			pins = append(pins, pin)
		}
	}
	return pins, nil
}

// pinLines finds, for each of our lines that has a generated part, the one live line with the same fixed part.
func pinLines(ours, other, live string) (pins []Pin) {
	ourLines, otherLines, liveLines := strings.Split(ours, "\n"), strings.Split(other, "\n"), strings.Split(live, "\n")
	if len(ourLines) != len(otherLines) || len(ourLines) == 1 {
		ourLines, otherLines, liveLines = []string{ours}, []string{other}, []string{live}
	}
	for i, line := range ourLines {
		if line == otherLines[i] || slices.Contains(liveLines, line) {
			continue
		}
		pattern, err := regexp.Compile("(?s)^" + fixedPart(line, otherLines[i]) + "$")
		if err != nil {
			continue
		}
		fitting := slices.DeleteFunc(slices.Clone(liveLines), func(l string) bool { return !pattern.MatchString(l) })
		if len(fitting) > 1 && len(liveLines) == len(ourLines) && pattern.MatchString(liveLines[i]) {
			fitting = liveLines[i : i+1]
		}
		if len(fitting) != 1 {
			continue
		}
		start, end := sameEnds(line, fitting[0])
		pin := Pin{From: line[start : len(line)-end], To: fitting[0][start : len(fitting[0])-end]}
		if !chart.Findable(pin.From) {
			pin = Pin{From: line, To: fitting[0]}
		}
		pins = append(pins, pin)
	}
	return pins
}

// fixedPart returns a regular expression for what two texts share, word by word.
func fixedPart(a, b string) string {
	wordsA, wordsB := strings.Split(a, " "), strings.Split(b, " ")
	if len(wordsA) != len(wordsB) {
		wordsA, wordsB = []string{a}, []string{b}
	}
	for i, word := range wordsA {
		if wordsA[i] = regexp.QuoteMeta(word); word != wordsB[i] {
			start, end := sameEnds(word, wordsB[i])
			wordsA[i] = regexp.QuoteMeta(word[:start]) + ".+" + regexp.QuoteMeta(word[len(word)-end:])
		}
	}
	return strings.Join(wordsA, " ")
}

// sameEnds returns how much two texts share at each end, less the part of a word that may agree by chance.
func sameEnds(a, b string) (start, end int) {
	const separators = " \n\"'=:,;@"
	start = strings.LastIndexAny(a[:commonPrefix(a, b)], separators) + 1
	tail := a[len(a)-commonSuffix(a[start:], b[start:]):]
	if i := strings.IndexAny(tail, strings.ReplaceAll(separators, "=", "")); i >= 0 {
		end = len(tail) - i
	}
	return start, end
}
