package conformance

import (
	"slices"
	"strings"
)

// shape is what two results of one template have in common: fixed text, with holes where they differ.
type shape []piece

// piece is fixed text, or else a hole.
type piece struct {
	text string
	hole bool
	// length is that of a hole, or anyLength.
	length int
	// alphabet, if set, holds all the bytes that a hole may have.
	alphabet string
}

const (
	anyLength = -1
	digits    = "0123456789"
	hexDigits = digits + "abcdef"
)

// newShape takes two samples. Keys and certificates in them count by their descriptions.
func newShape(a, b string) shape {
	a, _ = describePEM(a)
	b, _ = describePEM(b)
	linesA, linesB := strings.SplitAfter(a, "\n"), strings.SplitAfter(b, "\n")
	if len(a) == len(b) || len(linesA) != len(linesB) {
		return align(a, b)
	}
	var s shape
	for i := range linesA {
		s = append(s, align(linesA[i], linesB[i])...)
	}
	return s
}

func align(a, b string) shape {
	if len(a) != len(b) {
		return aroundOneHole(a, b)
	}
	var s shape
	for varies := varyingBytes(a, b); len(varies) > 0; {
		n := slices.Index(varies, !varies[0])
		if n < 0 {
			n = len(varies)
		}
		if varies[0] {
			s = append(s, holeFor(a[:n], b[:n]))
		} else {
			s = append(s, piece{text: a[:n]})
		}
		a, b, varies = a[n:], b[n:], varies[n:]
	}
	return s
}

// varyingBytes marks where two texts of one length differ. Random texts agree here and there by chance,
// so a mark spreads over its word, and over a gap that is too slight to be trusted as fixed.
func varyingBytes(a, b string) []bool {
	varies := make([]bool, len(a))
	mark := func(from, to int) {
		for i := from; i < to; i++ {
			varies[i] = true
		}
	}
	end := 0
	for i := 0; i < len(a); i++ {
		if a[i] == b[i] {
			continue
		}
		start := max(end, wordStart(a, i))
		if isSlight(a[end:start]) {
			start = end
		}
		end = wordEnd(a, i+1)
		mark(start, end)
	}
	if end > 0 && isSlight(a[end:]) {
		mark(end, len(a))
	}
	return varies
}

// isSlight holds for a byte or two, and for the minutes and seconds of a time.
func isSlight(gap string) bool {
	return len(gap) <= 2 || strings.HasPrefix(gap, ":") && within(gap, digits+":.Z")
}

func aroundOneHole(a, b string) shape {
	shortest, prefix, suffix := min(len(a), len(b)), 0, 0
	for prefix < shortest && a[prefix] == b[prefix] {
		prefix++
	}
	for suffix < shortest-prefix && a[len(a)-1-suffix] == b[len(b)-1-suffix] {
		suffix++
	}
	start, end := wordStart(a, prefix), wordEnd(a, len(a)-suffix)
	return shape{{text: a[:start]}, {hole: true, length: anyLength}, {text: a[end:]}}
}

func holeFor(a, b string) piece {
	// Shorter samples could keep to an alphabet by chance.
	const telling = 8
	hole := piece{hole: true, length: len(a)}
	switch {
	case within(a+b, digits) && len(a) < telling:
		hole.length = anyLength // A random number need not have as many digits each time.
	case within(a+b, digits) && len(a) >= 2*telling:
		hole.alphabet = digits
	case within(a+b, hexDigits) && len(a) >= telling:
		hole.alphabet = hexDigits
	}
	return hole
}

func within(text, alphabet string) bool { return strings.Trim(text, alphabet) == "" }

func isWordByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9'
}

func wordStart(text string, i int) int {
	for i > 0 && isWordByte(text[i-1]) {
		i--
	}
	return i
}

func wordEnd(text string, i int) int {
	for i < len(text) && isWordByte(text[i]) {
		i++
	}
	return i
}

// cut returns the generated parts of a value, if it has this shape.
func (s shape) cut(value string) (parts []string, fits bool) {
	text, blocks := describePEM(value)
	parts, fits = s.match(text)
	return append(parts, blocks...), fits
}

func (s shape) match(text string) (parts []string, fits bool) {
	if len(s) == 0 {
		return nil, text == ""
	}
	first := s[0]
	if !first.hole {
		if rest, found := strings.CutPrefix(text, first.text); found {
			return s[1:].match(rest)
		}
		return nil, false
	}
	shortest, longest := first.length, min(first.length, len(text))
	if first.length == anyLength {
		shortest, longest = 1, len(text)
	}
	for n := shortest; n <= longest; n++ {
		if first.alphabet != "" && !within(text[:n], first.alphabet) {
			break
		}
		if parts, fits := s[1:].match(text[n:]); fits {
			return append([]string{text[:n]}, parts...), true
		}
	}
	return nil, false
}

// String has a star for each hole.
func (s shape) String() string {
	var text strings.Builder
	for _, p := range s {
		if text.WriteString(p.text); p.hole {
			text.WriteByte('*')
		}
	}
	return text.String()
}
