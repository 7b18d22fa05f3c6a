package generated

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// readBack cuts a call's value out of the live fields in which it lands.
func (c *call) readBack(live func(*object.Object) (map[string]any, error)) (answer chart.Answer, ok bool, err error) {
	answer = chart.Answer{Function: c.Function, Found: true}
	witnesses := map[*string]field{}
	for _, found := range c.copies {
		if runs(found.object) {
			continue
		}
		text, err := found.live(live)
		if err != nil {
			return answer, false, err
		}
		part, shape := &answer.Text, chart.Functions[c.Function].Shape
		if found.isKey {
			part, shape = &answer.Key, chart.KeyShape
		}
		value := found.cut(strings.TrimSuffix(shape, `\n?`), atDepth(text, found.depth))
		if strings.HasPrefix(value, "-----BEGIN") {
			value += "\n"
		}
		switch {
		case value == "":
		case *part == "":
			*part, witnesses[part] = value, found.field
		case *part != value:
			return answer, false, fmt.Errorf("%s and %s should hold one generated value, and differ on the cluster; make them agree, or delete the object that is wrong",
				witnesses[part].name(), found.name())
		}
	}
	return answer, answer.Text != "" && answer.WellFormed(), nil
}

var (
	lastWord       = regexp.MustCompile(`\w*\W*$`)
	lastSeparators = regexp.MustCompile(`\W*$`)
	nextSeparator  = regexp.MustCompile(`^\W?`)
)

// cut returns what stands in a live text where the stand-in does in ours, or "". It tries less and less of the fixed
// text around it, which git may have changed, and trusts only a pattern that finds the stand-in itself as well.
func (c copyOf) cut(shape, live string) string {
	before := c.within[strings.LastIndexByte(c.within[:c.start], '\n')+1 : c.start]
	after, _, _ := strings.Cut(c.within[c.end:], "\n")
	closing := regexp.QuoteMeta(nextSeparator.FindString(after))
	if after == "" {
		closing = "$"
	}
	patterns := []string{"^" + regexp.QuoteMeta(before) + "(" + shape + ")" + regexp.QuoteMeta(after) + "$"}
	for _, opening := range []string{lastWord.FindString(before), lastSeparators.FindString(before)} {
		if opening = regexp.QuoteMeta(opening); before == "" {
			opening = "^"
		}
		if opening != "" && closing != "" {
			patterns = append(patterns, opening+"("+shape+")"+closing)
		}
	}
	for _, pattern := range patterns {
		search, err := regexp.Compile("(?m)" + pattern)
		if err != nil {
			continue
		}
		ours, theirs := search.FindAllStringSubmatchIndex(c.within, -1), search.FindAllStringSubmatch(live, -1)
		i := slices.IndexFunc(ours, func(m []int) bool { return m[2] == c.start && m[3] == c.end })
		if i >= 0 && len(ours) == len(theirs) {
			return theirs[i][1]
		}
	}
	return ""
}
