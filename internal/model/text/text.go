// Package text words messages, and keeps text from manifests and clusters from
// acting as markup or as terminal commands.
package text

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Line returns s as one line with no control or direction-changing characters.
func Line(s string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' {
			return ' '
		}
		return printable(r)
	}, s)
}

// Lines is like Line, but keeps line breaks and tabs.
func Lines(s string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' {
			return r
		}
		return printable(r)
	}, s)
}

func printable(r rune) rune {
	if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
		return unicode.ReplacementChar
	}
	return r
}

// Code returns s as a Markdown code span that is safe in a table cell. Forges
// turn neither mentions nor references into links inside one.
func Code(s string) string {
	if s == "" {
		return ""
	}
	s = strings.ReplaceAll(Line(s), "|", `\|`)
	fence := fenceFor(s, "`")
	if len(fence) > 1 {
		s = " " + s + " "
	}
	return fence + s + fence
}

// Block returns s as a fenced Markdown block that s cannot close.
func Block(language, s string) string {
	fence := fenceFor(s, "```")
	return fence + language + "\n" + strings.TrimSuffix(Lines(s), "\n") + "\n" + fence + "\n"
}

func fenceFor(s, fence string) string {
	for strings.Contains(s, fence) {
		fence += "`"
	}
	return fence
}

// Clip shortens s to at most limit bytes, marking the cut.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:max(0, limit-len("…"))], "") + "…"
}

// Count returns "1 cluster" or "2 clusters".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins the first few names and counts the rest.
func List(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// ShortCommit abbreviates a commit id.
func ShortCommit(id string) string { return id[:min(len(id), 7)] }

// Duration words a duration without its zero parts: 1h, not 1h0m0s.
func Duration(d time.Duration) string {
	words := d.String()
	for _, zero := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(words, zero) {
			words = words[:len(words)-2]
		}
	}
	return words
}
