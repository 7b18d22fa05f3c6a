package yamldoc

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	kubectlyaml "sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

func values(data string) string {
	docs, errs := Parse([]byte(data))
	var parts []string
	for _, doc := range docs {
		parts = append(parts, string(object.Encode(doc.Value)))
	}
	for _, err := range errs {
		parts = append(parts, err.Error())
	}
	return strings.Join(parts, " ")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean, want = "a: é\n---\nb: 2\n", `{"a":"é"} {"b":2}`
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(clean)
		return encoded
	}
	for name, data := range map[string]string{
		"a byte order mark":      "\ufeff" + clean,
		"two files joined":       "\ufeffa: é\n\ufeff---\nb: 2\n",
		"CRLF":                   strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16LE":               utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":               utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 with no mark":    utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"content after ---":      "--- {a: é}\n--- # comment\nb: 2",
		"an end marker":          "a: é\n...\nb: 2\n...\n",
		"empty documents":        "---\n# nothing\n---\na: é\n---\n---\nb: 2\n---\n",
		"a directive at the top": "%YAML 1.1\n---\n" + clean,
	} {
		if got := values(data); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestValuesAreReadAsKubectlReadsThem(t *testing.T) {
	for _, data := range []string{
		"a: [no, On, y, nO, 'no', 0644, 0x1F, 1.10, 1e3, 9007199254740993, 2026-12-24, ~, 1_000, 1:30]",
		"n: 1\n1: 2\ntrue: 3",
		"base: &b {x: 1, y2: 2}\nuse: {<<: *b, x: 3}",
	} {
		converted, err := kubectlyaml.YAMLToJSON([]byte(data))
		if want := string(object.Encode(object.Decode(converted))); err != nil || values(data) != want {
			t.Errorf("%s:\n got %s\nwant %s (%v)", data, values(data), want, err)
		}
	}
	if got := values("{\n\t\"a\": \"\\ud83d\\ude00 \\/ \\\\/\"\n}"); got != `{"a":"😀 / \\/"}` {
		t.Errorf("JSON: got %s", got)
	}
}

func TestFaultsNameTheirLineAndQuoteNoValue(t *testing.T) {
	bomb := "a0: &a0 " + strings.Repeat("x", 1000) + "\n"
	for i := range 9 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	for data, want := range map[string]string{
		"a: 1\n---\nb: 1\nb: 2":                        `line 4: key "b" is already set on line 3`,
		"a: 1\n<<<<<<< HEAD\nb: 1\n=======\n>>>>>>> x": "line 2: the file holds a git conflict marker",
		"a:\n\tb: 1":               "indent with spaces",
		"a: 1\nb: caf\xe9":         "line 2: the text is not UTF-8",
		"a: 1\npassword: *hunter2": "line 2: not valid YAML: an alias names no anchor",
		"password: !hunter2":       "line 1: the value carries a YAML tag",
		"a: &a [*a]":               "refers to itself",
		"a: .inf":                  "cannot be stored",
		bomb:                       "aliases expand to more than 16 MiB",
	} {
		if got := values(data); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.40q: got %.200s, want %s", data, got, want)
		}
	}
}

func FuzzWhatIsWrittenReadsBackTheSame(f *testing.F) {
	for _, seed := range []string{
		"", "plain words", "no", "Y", "null", "1.10", "0644", "a: b", "a #b", "- x", "<<", "trailing ", "two\nlines\n", "\n  lead", "x\n\n\ny", "x\n\n",
		"tab\there\n", "é😀\u0085\u2028\x7f\ufeff", "...\n---\n", "a:", strings.Repeat("k", 1100),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if !utf8.ValidString(s) {
			return
		}
		want := object.Encode(map[string]any{"list": []any{s, []any{s, map[string]any{}}, map[string]any{s: s, s + "2": []any{}}}, "text": s})
		written := FromJSON(want)
		if docs, errs := Parse(written); len(errs) > 0 || !bytes.Equal(object.Encode(docs[0].Value), want) {
			t.Fatalf("%s\nreads back as %s", written, values(string(written)))
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a: [1, {b: c}]\n---\n- x", `{"a": "\ud83d"}`, "\xff\xfea\x00", "&a {<<: *a}", "? [a]\n: b"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		docs, _ := Parse(data)
		for _, doc := range docs {
			if len(object.Encode(doc.Value)) == 0 || doc.Line(nil) < 1 {
				t.Fatal("a document has no value or no line")
			}
		}
	})
}

func FuzzTheFastReaderAgreesWithTheParser(f *testing.F) {
	for _, seed := range []string{
		"a: 1\nb:\n  c: \"x: y\"\n  d:\n  - e: true\n    f: []\n  - - null\n    - \"\\u00e9\\n\"\n\"0\": -7\n", "a: 1\na: 2\n", "a: 010\n", "a: no\n", "a:\n", "a:\nb: 1\n", "- 1\n",
	} {
		f.Add(seed)
	}
	if _, ok := ToJSON(FromJSON([]byte(`{"a":[{"b":"c d: e","f":{}},[1]],"1":"2026-12-25T00:00:00Z"}`))); !ok {
		f.Error("it does not read what FromJSON wrote")
	}
	f.Fuzz(func(t *testing.T, data string) {
		// Only the parser refuses two keys that JSON has made alike.
		if strings.ContainsRune(data, utf8.RuneError) {
			return
		}
		if converted, ok := ToJSON([]byte(data)); ok && string(object.Encode(object.Decode(converted))) != values(data) {
			t.Errorf("got %s, want %s", converted, values(data))
		}
	})
}
