package contents

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func configMap(name string, fields map[string]any) *object.Object {
	manifest := map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": name, "labels": map[string]any{"a": "b"}}}
	for key, value := range fields {
		manifest[key] = value
	}
	o := object.New(manifest)
	o.Origin = object.Origin{File: name + ".yaml", Line: 7}
	return o
}

func inVariant(o *object.Object, variant string) *object.Object {
	return note{Audience: object.Audience{Variant: variant}}.on(o)
}

func chartWith(variants int) api.ChartVariants {
	chart := api.ChartVariants{Name: "shop/web"}
	for i := range variants {
		chart.Rendered = append(chart.Rendered, fmt.Sprintf("shop/web@%012d", i))
	}
	return chart
}

// oddContent draws from a few manifests, so that many objects are equal, or have the same key and audience.
func oddContent(odd f.Odd) *Content {
	chart := chartWith(1 + odd.IntN(4))
	var objects []*object.Object
	for range odd.IntN(12) {
		manifest := object.New(odd.Manifest())
		for range 1 + odd.IntN(2) {
			n := note{Audience: object.Audience{Selector: f.Pick(odd, "", "", "env=prod")}, Envelope: f.Pick(odd, "", "", "e")}
			everywhere := odd.IntN(2) == 0
			for _, n.Variant = range f.Pick(odd, chart.Rendered, []string{""}) {
				if everywhere || odd.IntN(2) == 0 {
					objects = append(objects, n.on(manifest))
				}
			}
		}
	}
	odd.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
	value := object.Encode(object.DecodeValue(object.Encode(odd.Value(2))))
	rule := api.OverrideRule{JSONPatchOverrides: []api.Patch{{Op: "add", Path: "/data", Value: value}}}
	overrides := []override{{Name: "o", Origin: object.Origin{File: odd.Text()}, Rules: []api.OverrideRule{rule}}}
	return newContent(objects, header{Overrides: overrides, Charts: []api.ChartVariants{chart}})
}

// throughIndex stores a content as the status branch does, and reads it back.
func throughIndex(t *testing.T, shelf *Shelf, c *Content) (again *Content, index [][]byte) {
	t.Helper()
	added := map[string]bool{}
	for _, o := range c.Objects {
		if added[o.Hash] {
			continue
		}
		file, err := ObjectFile(o)
		if err == nil {
			_, err = shelf.Add(file)
		}
		if added[o.Hash] = true; err != nil {
			t.Fatal(err)
		}
	}
	index, err := c.Index()
	if err == nil {
		again, err = shelf.ReadIndex(func(part int) []byte { return index[part] })
	}
	if err != nil {
		t.Fatal(err)
	}
	return again, index
}

func TestWhateverIsStoredReadsBackTheSame(t *testing.T) {
	for seed := range 300 {
		want := oddContent(f.NewOdd(seed))
		indexed, _ := throughIndex(t, NewShelf(), want)
		whole, err := Unmarshal(want.Marshal())
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for form, got := range map[string]*Content{"an index": indexed, "documents": whole} {
			if got.Digest() != want.Digest() || !slices.EqualFunc(got.Objects, want.Objects, sameStored) {
				t.Fatalf("seed %d, as %s:\n%s\nreads back as\n%s", seed, form, want.Marshal(), got.Marshal())
			}
		}
	}
}

func sameStored(a, b *object.Object) bool {
	return a.Key == b.Key && noteOf(a) == noteOf(b) && bytes.Equal(a.Public, b.Public) && reflect.DeepEqual(a.Labels, b.Labels)
}

// chartContent has 135 objects. A third are in half of the variants, and one differs in each.
func chartContent(variants int, release string) *Content {
	chart := chartWith(variants)
	var objects []*object.Object
	for i := range 134 {
		o, audience := configMap(fmt.Sprint("c", i), nil), chart.Rendered
		if i%3 == 1 {
			audience = audience[:variants/2]
		}
		for _, variant := range audience {
			objects = append(objects, inVariant(o, variant))
		}
	}
	for _, variant := range chart.Rendered {
		objects = append(objects, inVariant(configMap("own", map[string]any{"data": variant + release}), variant))
	}
	return newContent(objects, header{Charts: []api.ChartVariants{chart}})
}

func TestAnIndexListsAVariantOnlyWhereItDiffers(t *testing.T) {
	_, index := throughIndex(t, NewShelf(), chartContent(100, "v1"))
	// Once in the chart, once in the group, and once for the object of its own.
	if got := bytes.Count(index[0], []byte("shop/web@000000000007")); len(index) != 1 || got != 3 {
		t.Errorf("a variant is named %d times in %d files:\n%.2000s", got, len(index), index[0])
	}
}

func TestEqualObjectsShareMemoryAcrossVariantsAndSnapshots(t *testing.T) {
	for form, read := range map[string]func(*Shelf, *Content) *Content{
		"an index": func(shelf *Shelf, c *Content) *Content {
			again, _ := throughIndex(t, shelf, c)
			return again
		},
		"documents": func(shelf *Shelf, c *Content) *Content {
			again, err := shelf.ReadDocuments(c.Marshal(), c.Digest())
			if err != nil {
				t.Fatal(err)
			}
			return again
		},
	} {
		shelf, manifests, labels := NewShelf(), map[*byte]bool{}, map[uintptr]bool{}
		objects := slices.Concat(read(shelf, chartContent(4, "v1")).Objects, read(shelf, chartContent(4, "v2")).Objects)
		for _, o := range objects {
			manifests[&o.Public[0]], labels[reflect.ValueOf(o.Labels).Pointer()] = true, true
		}
		if want := 134 + 2*4; len(manifests) != want || len(labels) != want {
			t.Errorf("as %s: %d manifests and %d sets of labels, want %d", form, len(manifests), len(labels), want)
		}
	}
}

func TestALargeIndexIsSplit(t *testing.T) {
	var objects []*object.Object
	for i := range 1200 {
		objects = append(objects, configMap(fmt.Sprint(strings.Repeat("n", 2000), i), nil))
	}
	want := newContent(objects, header{})
	got, index := throughIndex(t, NewShelf(), want)
	if len(index) != 3 || got.Digest() != want.Digest() {
		t.Errorf("%d parts, with digest %s; want 3, with %s", len(index), got.Digest(), want.Digest())
	}
	for i, part := range index {
		if len(part) > indexPartSize {
			t.Errorf("part %d has %d bytes", i, len(part))
		}
	}
}

// formatOne writes a content as the first release did, with no empty notes.
func formatOne(c *Content) []byte {
	out := toYAML(firstDocument{Objects: len(c.Objects)})
	for _, o := range c.Objects {
		out = append(append(out, separator...), yamldoc.FromJSON(o.Public)...)
		if n := noteOf(o); n != (note{}) {
			out = append(out, n.text()...)
		}
	}
	return out
}

func TestFormatOneTellsAnObjectsOwnFieldFromANote(t *testing.T) {
	own := func(name string, value any) *object.Object { return configMap(name, map[string]any{noteField: value}) }
	likeANote, wrapped := map[string]any{"envelope": "e"}, note{Envelope: "e"}
	for name, objects := range map[string][]*object.Object{
		"unlike a note":          {own("a", "text"), own("b", nil), own("c", map[string]any{}), own("d", map[string]any{"envelope": "e", "more": 1})},
		"not the last field":     {configMap("a", map[string]any{noteField: likeANote, "z": 1})},
		"followed by a note":     {wrapped.on(own("a", likeANote)), wrapped.on(own("b", "text"))},
		"several like a note":    {own("a", likeANote), own("b", map[string]any{"variant": "v"})},
		"one among actual notes": {wrapped.on(configMap("a", nil)), own("b", likeANote), wrapped.on(configMap("c", nil))},
	} {
		want := newContent(objects, header{})
		got, err := NewShelf().ReadDocuments(formatOne(want), want.Digest())
		if err != nil || !slices.EqualFunc(got.Objects, want.Objects, sameStored) {
			t.Errorf("%s: it is misread (%v):\n%s", name, err, formatOne(want))
		}
	}
}

func TestAnObjectThatWouldReadBackDifferentlyIsNotWritten(t *testing.T) {
	// Only New makes text valid before it is hashed.
	o := object.FromPair(map[string]any{"kind": "ConfigMap", "data": "\xff"}, nil)
	if _, err := ObjectFile(o); err == nil || !strings.Contains(err.Error(), "would read back as another object") {
		t.Errorf("got %v", err)
	}
}

func TestContentOverALimitIsRefusedWithItsPlace(t *testing.T) {
	sized := func(name string, size int) *object.Object {
		empty := configMap(name, map[string]any{"data": ""})
		return configMap(name, map[string]any{"data": strings.Repeat("x", size-len(empty.Public))})
	}
	var deep any = make([]int, 100_000)
	for range 150 {
		deep = map[string]any{"in": deep}
	}
	largest := sized("big", maxObjectSize)
	copies := func(o *object.Object, n int, change func(o *object.Object, i string)) (objects []*object.Object) {
		for i := range n {
			objects = append(objects, inVariant(o, fmt.Sprint(i)))
			change(objects[i], fmt.Sprintf("%06d", i))
		}
		return objects
	}
	patch := api.Patch{Value: object.Encode(strings.Repeat("x", maxObjectSize))}
	for name, tc := range map[string]struct {
		objects   []*object.Object
		overrides []override
		want      string
	}{
		"the largest object, for many clusters": {objects: copies(largest, 100, func(*object.Object, string) {})},
		"a byte more": {
			objects: []*object.Object{sized("big", maxObjectSize+1)},
			want:    "big.yaml:7: ConfigMap big is 3.0 MiB as JSON, and an API server takes no request over 3 MiB; split it",
		},
		"deep and long": {
			objects: []*object.Object{configMap("deep", map[string]any{"data": deep})},
			want:    "deep.yaml:7: ConfigMap deep is nested so deeply that it passes 16 MiB as YAML",
		},
		"many large objects": {
			objects: copies(largest, 86, func(o *object.Object, i string) { o.Hash = i }),
			want:    "big.yaml:7: with ConfigMap big, the placement's distinct objects pass 256 MiB",
		},
		"many names": {
			objects: copies(configMap("c", nil), maxSnapshotKeys+1, func(o *object.Object, i string) { o.Name = i }),
			want:    "c.yaml:7: with ConfigMap 100000, the placement has more than 100000 objects",
		},
		"an override": {
			overrides: []override{{Name: "o", Origin: largest.Origin, Rules: []api.OverrideRule{{JSONPatchOverrides: []api.Patch{patch}}}}},
			want:      "big.yaml:7: override o is 3.0 MiB as JSON",
		},
	} {
		problem := newContent(tc.objects, header{Overrides: tc.overrides}).Storable()
		if (problem == nil) != (tc.want == "") || problem != nil && (!problem.Contained || !strings.HasPrefix(problem.String(), tc.want)) {
			t.Errorf("%s: got %v, want %q", name, problem, tc.want)
		}
	}
}
