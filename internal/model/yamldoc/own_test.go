package yamldoc

import (
	"bytes"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func canonical(data []byte) []byte { return object.Encode(object.Decode(data)) }

func TestWhateverIsWrittenIsReadWithoutTheParser(t *testing.T) {
	for seed := range 2000 {
		want := object.Encode(fixture.NewOdd(seed).Manifest())
		written := FromJSON(want)
		if got, ok := ToJSON(written); !ok || !bytes.Equal(canonical(got), canonical(want)) {
			t.Fatalf("seed %d: %s\nreads back as %s", seed, written, got)
		}
	}
}

func TestOurOwnFilesHaveNoneOfTheLimitsOnUsersFiles(t *testing.T) {
	for name, value := range map[string]string{
		"lines":  `"` + strings.Repeat(`x\n`, maxValues) + `"`,
		"commas": `"x\n` + strings.Repeat(",", maxValues) + `"`,
		"depth":  strings.Repeat(`{"a":`, 2*maxDepth) + "1.5" + strings.Repeat("}", 2*maxDepth),
	} {
		want := []byte(`{"v":` + value + `}`)
		if got, err := ReadOwn(FromJSON(want)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: got %.80s, %v", name, got, err)
		}
	}
}

func TestAFileThatAPersonHasEditedIsStillRead(t *testing.T) {
	if got, err := ReadOwn([]byte("# mended\na: {b: 'c'}\n")); err != nil || string(got) != `{"a":{"b":"c"}}` {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := ReadOwn([]byte("a: 1\nb: 2\na: 3\n")); err == nil || !strings.Contains(err.Error(), "already set") {
		t.Errorf("a repeated key: got %v", err)
	}
}

func TestWritingStopsExactlyAtALimit(t *testing.T) {
	for seed := range 200 {
		data := object.Encode(fixture.NewOdd(seed).Manifest())
		size := len(FromJSON(data))
		_, fits := FromJSONWithin(data, size)
		_, overflows := FromJSONWithin(data, size-1)
		if !fits || overflows {
			t.Fatalf("seed %d: fits in its size: %v; in a byte less: %v", seed, fits, overflows)
		}
	}
}

func TestNothingIsLargerThanItsBound(t *testing.T) {
	nested := func(opening, leaf, closing string) []byte {
		return []byte(strings.Repeat(opening, 200) + leaf + strings.Repeat(closing, 200))
	}
	all := [][]byte{nested(`{"a":`, `"`+strings.Repeat(`x\n`, 500)+`"`, "}"), nested("[", strings.Repeat("1,", 500)+"1", "]"), nested(`{"":`, "\"\x7f\"", "}")}
	for seed := range 500 {
		all = append(all, object.Encode(fixture.NewOdd(seed).Manifest()))
	}
	for _, data := range all {
		if size, most := len(FromJSON(data)), MostYAML(data); size > most {
			t.Errorf("%.80s takes %d bytes, and its bound is %d", data, size, most)
		}
	}
}

// The status of a placement on 1,000 clusters, as a start reads it.
func BenchmarkReadingOurOwnFile(b *testing.B) {
	const binding = `{"cluster":"prod-eu-0001","state":"Bound","health":"Healthy","healthTime":"2026-01-05T12:00:00Z",` +
		`"current":{"number":1767614400,"snapshot":12,"run":"shop-12","stage":"prod"},"inventory":[11,12]}`
	data := FromJSON([]byte(`{"bindings":[` + strings.Repeat(binding+",", 999) + binding + `]}`))
	b.Run("reread", func(b *testing.B) {
		for b.Loop() {
			if _, ok := ToJSON(data); !ok {
				b.Fatal("it was not read")
			}
		}
	})
	b.Run("library", func(b *testing.B) {
		for b.Loop() {
			if _, err := yaml.YAMLToJSON(data); err != nil {
				b.Fatal(err)
			}
		}
	})
}
