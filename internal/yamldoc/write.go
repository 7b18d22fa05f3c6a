package yamldoc

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// FromJSON rewrites valid JSON as block YAML. Unlike the YAML libraries it keeps
// the order of fields, never folds a line, and reads back as the same value
// under YAML 1.1 and 1.2, so diffs are small and stored content is exact.
func FromJSON(data []byte) []byte {
	w := writer{in: json.NewDecoder(bytes.NewReader(data))}
	w.in.UseNumber()
	w.value("", "", false)
	return w.out.Bytes()
}

type writer struct {
	in  *json.Decoder
	out bytes.Buffer
}

// value writes the next value. The current line holds either a key and its colon,
// or nothing but indentation and dashes. Nested lines start with indent.
func (w *writer) value(indent, listIndent string, afterKey bool) {
	token, _ := w.in.Token()
	if open, nested := token.(json.Delim); nested && w.in.More() {
		if open == '[' {
			indent = listIndent
		}
		for first := true; w.in.More(); first = false {
			if first && afterKey {
				w.out.WriteByte('\n')
			}
			if !first || afterKey {
				w.out.WriteString(indent)
			}
			w.entry(open, indent)
		}
		_, _ = w.in.Token()
		return
	}
	if afterKey {
		w.out.WriteByte(' ')
	}
	w.out.WriteString(w.scalar(token, indent, afterKey) + "\n")
}

func (w *writer) entry(open json.Delim, indent string) {
	if open == '[' {
		w.out.WriteString("- ")
		w.value(indent+"  ", indent+"  ", false)
		return
	}
	token, _ := w.in.Token()
	name, _ := token.(string)
	// Parsers look only so far ahead for a key's colon.
	const longestKey = 1000
	if name = quote(name); len(name) > longestKey {
		name = "? " + name + "\n" + indent
	}
	w.out.WriteString(name + ":")
	w.value(indent+"  ", indent, true)
}

func (w *writer) scalar(token json.Token, indent string, afterKey bool) string {
	switch v := token.(type) {
	case json.Delim:
		closing, _ := w.in.Token()
		return v.String() + closing.(json.Delim).String()
	case json.Number:
		return v.String()
	case bool:
		return strconv.FormatBool(v)
	case string:
		if afterKey && fitsBlock(v) {
			body, ended := strings.CutSuffix(v, "\n")
			header := "|-"
			if ended {
				header = "|"
			}
			return header + strings.ReplaceAll(strings.ReplaceAll("\n"+body, "\n", "\n"+indent), "\n"+indent+"\n", "\n\n")
		}
		return quote(v)
	default:
		return "null"
	}
}

var plain = regexp.MustCompile(`^[A-Za-z/]([A-Za-z0-9_./@=+()',;%-]|[ :][A-Za-z0-9_./(])*$`)

func quote(s string) string {
	if plain.MatchString(s) {
		lower := strings.ToLower(s)
		if _, boolean := oldBooleans[lower]; !boolean && lower != "true" && lower != "false" && lower != "null" {
			return s
		}
	}
	// Go's escapes are a subset of YAML's.
	return strconv.Quote(s)
}

func fitsBlock(s string) bool {
	return strings.Contains(s, "\n") && !unicode.IsSpace(rune(s[0])) && !strings.HasSuffix(s, "\n\n") &&
		!strings.Contains(s+"\n", " \n") &&
		!strings.ContainsFunc(s, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
}
