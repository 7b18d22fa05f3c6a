package yamldoc

import (
	"bytes"
	"strconv"

	"github.com/fleetwave/fleetwave/internal/object"
)

// ToJSON undoes FromJSON for a mapping, many times faster than Parse. For text in any
// other style it reports false, and so it does for block scalars. Parse reads those.
func ToJSON(data []byte) ([]byte, bool) {
	r := rereader{rest: data, out: make([]byte, 0, len(data))}
	r.nextLine()
	// Writing it again proves that nothing was misread: only one value is written this way.
	ok := r.mapping(0, 0) && r.line == nil && bytes.Equal(FromJSON(r.out), data)
	return r.out, ok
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

func (r *rereader) mapping(indent, depth int) bool {
	// A repeated key is for Parse to report.
	seen := make([][]byte, 0, 24)
	for r.out = append(r.out, '{'); r.indent == indent && !r.atItem(); r.out = append(r.out, ',') {
		key := r.key()
		for i := 0; i < len(seen) && key != nil; i++ {
			if bytes.Equal(seen[i], key) {
				return false
			}
		}
		if seen = append(seen, key); key == nil || !r.text(key) {
			return false
		}
		r.out = append(r.out, ':')
		if value := r.line[len(key)+1:]; len(value) > 0 {
			r.line = value[1:]
			if !r.scalar() {
				return false
			}
		} else if r.nextLine(); !r.nested(depth + 1) {
			return false
		}
	}
	r.out[len(r.out)-1] = '}'
	return len(seen) > 0
}

func (r *rereader) nested(depth int) bool {
	indent := r.indent
	switch {
	case depth > maxDepth || r.line == nil:
		return false
	case !r.atItem() && r.key() != nil:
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
		n, err := strconv.ParseInt(string(value), 10, 64)
		r.out = strconv.AppendInt(r.out, n, 10)
		return err == nil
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
