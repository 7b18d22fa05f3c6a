package yamldoc

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// FromJSON rewrites valid JSON as block YAML. Unlike the YAML libraries it keeps
// the order of fields, never folds a line, and reads back as the same value
// under YAML 1.1 and 1.2, so diffs are small and stored content is exact.
func FromJSON(data []byte) []byte {
	out, _ := FromJSONWithin(data, math.MaxInt)
	return out
}

// FromJSONWithin is FromJSON, but gives up once the result would pass limit bytes.
// Indentation can make deeply nested JSON hundreds of times as long.
func FromJSONWithin(data []byte, limit int) (out []byte, fits bool) {
	w := writer{in: data, out: make([]byte, 0, len(data)+len(data)/4), limit: limit}
	w.value(0, 0, false)
	if !w.hasRoom(0) {
		return nil, false
	}
	return w.out, true
}

type writer struct {
	in, out []byte
	limit   int
	full    bool
}

// hasRoom reports whether n more bytes fit. Once they do not, nothing does.
func (w *writer) hasRoom(n int) bool {
	w.full = w.full || len(w.out)+n > w.limit
	return !w.full
}

// peek returns the first byte of the next token. In valid JSON, commas and colons tell nothing.
func (w *writer) peek() byte {
	for ; len(w.in) > 0; w.in = w.in[1:] {
		if c := w.in[0]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
	return '}'
}

func (w *writer) more() bool {
	c := w.peek()
	return c != '}' && c != ']'
}

func (w *writer) take(n int) []byte {
	n = min(n, len(w.in))
	taken := w.in[:n]
	w.in = w.in[n:]
	return taken
}

// text takes a string, and returns its value.
func (w *writer) text() []byte {
	end, simple := 1, true
	for ; end < len(w.in)-1 && w.in[end] != '"'; end++ {
		if simple = simple && w.in[end] != '\\' && w.in[end] < utf8.RuneSelf; w.in[end] == '\\' {
			end++
		}
	}
	quoted := w.take(end + 1)
	if simple {
		return quoted[1:end]
	}
	var value string
	_ = json.Unmarshal(quoted, &value)
	return []byte(value)
}

func (w *writer) indent(n int) {
	for range n {
		w.out = append(w.out, ' ')
	}
}

// value writes the next value. The current line holds either a key and its colon,
// or nothing but indentation and dashes. Nested lines have the given indent.
func (w *writer) value(indent, listIndent int, afterKey bool) {
	open := w.peek()
	if open == '[' || open == '{' {
		if w.take(1); w.more() {
			if open == '[' {
				indent = listIndent
			}
			w.entries(open, indent, afterKey)
			return
		}
	}
	if afterKey {
		w.out = append(w.out, ' ')
	}
	switch open {
	case '[', '{':
		w.out = append(append(w.out, open), w.take(1)...)
	case '"':
		w.scalar(w.text(), indent, afterKey)
	default:
		end := bytes.IndexAny(w.in, ",]} \t\r\n")
		if end < 0 {
			end = len(w.in)
		}
		w.out = append(w.out, w.take(end)...)
	}
	w.out = append(w.out, '\n')
}

func (w *writer) entries(open byte, indent int, afterKey bool) {
	if afterKey {
		w.out = append(w.out, '\n')
	}
	for first := true; w.more() && w.hasRoom(0); first = false {
		if !first || afterKey {
			w.indent(indent)
		}
		if open == '[' {
			w.out = append(w.out, "- "...)
			w.value(indent+2, indent+2, false)
			continue
		}
		// Parsers look only so far ahead for a key's colon.
		const longestKey = 1000
		start := len(w.out)
		if w.out = appendQuoted(w.out, w.text()); len(w.out)-start > longestKey {
			w.out = append(w.out[:start], "? "+string(w.out[start:])+"\n"...)
			w.indent(indent)
		}
		w.out = append(w.out, ':')
		w.value(indent+2, indent, true)
	}
	w.take(1)
}

func (w *writer) scalar(value []byte, indent int, afterKey bool) {
	if !afterKey || bytes.IndexByte(value, '\n') < 0 || !fitsBlock(string(value)) {
		w.out = appendQuoted(w.out, value)
		return
	}
	body, ended := strings.CutSuffix(string(value), "\n")
	// Of the blank lines in a row, only every other one is indented.
	if indented := strings.Count(body, "\n") / 2; !w.hasRoom(indented * indent) {
		return
	}
	header, margin := "|-", "\n"+strings.Repeat(" ", indent)
	if ended {
		header = "|"
	}
	w.out = append(w.out, header+strings.ReplaceAll(strings.ReplaceAll("\n"+body, "\n", margin), margin+"\n", "\n\n")...)
}

// The classes of bytes in text that needs no quotes.
const (
	starts = 1 << iota
	continues
	followsGap
)

var classes = func() (table [256]byte) {
	const letters, digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz/", "0123456789_.("
	for class, members := range map[byte]string{starts: letters, continues: letters + digits + "@=+)',;%-", followsGap: letters + digits} {
		for _, c := range []byte(members) {
			table[c] |= class
		}
	}
	return table
}()

// isPlain reports whether every YAML parser reads the text, unquoted, as itself.
func isPlain(s []byte) bool {
	need := byte(starts)
	for _, c := range s {
		switch {
		case need == continues && (c == ' ' || c == ':'):
			need = followsGap
		case classes[c]&need != 0:
			need = continues
		default:
			return false
		}
	}
	if need != continues || len(s) > len("false") {
		return need == continues
	}
	lower := strings.ToLower(string(s))
	_, boolean := oldBooleans[lower]
	return !boolean && lower != "true" && lower != "false" && lower != "null"
}

// isBare reports whether text can stand between double quotes as it is, in YAML and in JSON.
func isBare(s []byte) bool {
	for _, c := range s {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

func appendQuoted(out, s []byte) []byte {
	switch {
	case isPlain(s):
		return append(out, s...)
	case isBare(s):
		return append(append(append(out, '"'), s...), '"')
	}
	// Go's escapes are a subset of YAML's.
	return strconv.AppendQuote(out, string(s))
}

func fitsBlock(s string) bool {
	return !unicode.IsSpace(rune(s[0])) && !strings.HasSuffix(s, "\n\n") && !strings.Contains(s+"\n", " \n") &&
		!strings.ContainsFunc(s, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
}

// MostYAML returns a size that FromJSON cannot pass for some JSON, in a tenth of the time that it takes.
func MostYAML(data []byte) int {
	// An escape takes four bytes for one, and a line has a margin, a dash and a block's header besides.
	size, depth, quoted := 4*len(data), 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i, size = i+1, size+2*depth+4
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '}' || c == ']':
			depth--
		case c == '{' || c == '[':
			depth++
			fallthrough
		case c == ',' || c == ':':
			size += 2*depth + 4
		}
	}
	return size
}
