package yamldoc

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// deepestJSON is how deep encoding/json reads, so no value that we hold is deeper.
const deepestJSON = 10_000

// ToJSON undoes FromJSON for any mapping that has fields. It is many times faster than
// Parse, and has none of its limits. For text in any other style it reports false.
func ToJSON(data []byte) ([]byte, bool) {
	r := rereader{rest: data, out: make([]byte, 0, len(data))}
	r.nextLine()
	if !r.mapping(0, 0) || r.line != nil {
		return nil, false
	}
	// Writing it again proves that nothing was misread: only one value is written this way.
	again, fits := FromJSONWithin(r.out, len(data))
	return r.out, fits && bytes.Equal(again, data)
}

type rereader struct {
	// line is what is left of the current line, which starts in column indent. It is nil at the end.
	line, rest, out []byte
	indent          int
}

func (r *rereader) nextLine() {
	if r.line, r.indent = nil, -1; len(r.rest) > 0 {
		r.line, r.rest, _ = bytes.Cut(r.rest, []byte("\n"))
		for r.indent = 0; len(r.line) > 0 && r.line[0] == ' '; r.indent++ {
			r.line = r.line[1:]
		}
	}
}

func (r *rereader) atItem() bool { return bytes.HasPrefix(r.line, []byte("- ")) }

// key returns the key that the line starts with, or nil.
func (r *rereader) key() []byte {
	if len(r.line) > 0 && r.line[0] == '"' {
		quoted, _ := strconv.QuotedPrefix(string(r.line))
		if len(r.line) > len(quoted) && r.line[len(quoted)] == ':' {
			return r.line[:len(quoted)]
		}
		return nil
	}
	if key, _, found := bytes.Cut(r.line, []byte(": ")); found {
		return key
	} else if key, found = bytes.CutSuffix(r.line, []byte(":")); found {
		return key
	}
	return nil
}

// atLongKey reports whether the line holds a key whose colon is on the next.
func (r *rereader) atLongKey() bool { return bytes.HasPrefix(r.line, []byte("? ")) }

// takeKey returns the next key, or nil, and moves past its colon.
func (r *rereader) takeKey() []byte {
	key := r.key()
	if r.atLongKey() {
		key = r.line[len("? "):]
		r.nextLine()
	} else {
		r.line = r.line[len(key):]
	}
	rest, found := bytes.CutPrefix(r.line, []byte(":"))
	if !found {
		return nil
	}
	r.line = rest
	return key
}

func (r *rereader) mapping(indent, depth int) bool {
	keys := make([][]byte, 0, 24)
	for r.out = append(r.out, '{'); r.indent == indent && !r.atItem(); r.out = append(r.out, ',') {
		key := r.takeKey()
		if key == nil || !r.text(key) {
			return false
		}
		keys, r.out = append(keys, key), append(r.out, ':')
		if !r.value(indent, depth) {
			return false
		}
	}
	r.out[len(r.out)-1] = '}'
	return len(keys) > 0 && !repeats(keys)
}

// repeats finds a repeated key, which is for Parse to report. Keys that are not
// UTF-8 do not count, since JSON itself can make two of them alike.
func repeats(keys [][]byte) bool {
	slices.SortFunc(keys, bytes.Compare)
	for i := 1; i < len(keys); i++ {
		if bytes.Equal(keys[i-1], keys[i]) && !bytes.ContainsRune(keys[i], utf8.RuneError) {
			return true
		}
	}
	return false
}

// value reads what follows the colon of a key in column indent.
func (r *rereader) value(indent, depth int) bool {
	switch string(r.line) {
	case "":
		r.nextLine()
		return r.nested(depth + 1)
	case " |":
		r.out = append(r.out, object.Encode(r.block(indent+2))...)
	case " |-":
		r.out = append(r.out, object.Encode(strings.TrimSuffix(r.block(indent+2), "\n"))...)
	default:
		r.line = r.line[1:]
		return r.scalar()
	}
	return true
}

// block reads the lines of a block scalar that starts in column margin.
func (r *rereader) block(margin int) string {
	var text []byte
	for r.nextLine(); r.line != nil && (r.indent >= margin || len(r.line) == 0); r.nextLine() {
		for range r.indent - margin {
			text = append(text, ' ')
		}
		text = append(append(text, r.line...), '\n')
	}
	return string(text)
}

func (r *rereader) nested(depth int) bool {
	indent := r.indent
	switch {
	case depth > deepestJSON || r.line == nil:
		return false
	case r.atLongKey(), !r.atItem() && r.key() != nil:
		return r.mapping(indent, depth)
	case !r.atItem():
		return r.scalar()
	}
	for r.out = append(r.out, '['); r.indent == indent && r.atItem(); r.out = append(r.out, ',') {
		if r.line, r.indent = r.line[2:], indent+2; !r.nested(depth + 1) {
			return false
		}
	}
	r.out[len(r.out)-1] = ']'
	return true
}

func (r *rereader) scalar() bool {
	value := r.line
	r.nextLine()
	if word := string(value); word == "true" || word == "false" || word == "null" || word == "[]" || word == "{}" {
		r.out = append(r.out, value...)
		return true
	}
	if len(value) > 0 && (value[0] == '-' || value[0] >= '0' && value[0] <= '9') {
		r.out = append(r.out, value...)
		_, err := strconv.ParseFloat(string(value), 64)
		return err == nil && json.Valid(value)
	}
	return r.text(value)
}

func (r *rereader) text(s []byte) bool {
	switch last := len(s) - 1; {
	case isPlain(s):
		r.out = append(append(append(r.out, '"'), s...), '"')
	case last < 1 || s[0] != '"' || s[last] != '"':
		return false
	case isBare(s[1:last]):
		r.out = append(r.out, s...)
	default:
		value, err := strconv.Unquote(string(s))
		r.out = append(r.out, object.Encode(value)...)
		return err == nil
	}
	return true
}
