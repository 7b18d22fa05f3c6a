package conformance

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/text"
)

// Verdict is how a case ended.
type Verdict string

// The verdicts.
const (
	Equal   Verdict = "equal"
	Differs Verdict = "differs"
	Refused Verdict = "helm refuses"
	// NotRun is a case that could not be set up or observed.
	NotRun Verdict = "could not be run"
)

// Result is the outcome of one case.
type Result struct {
	Name string
	Took time.Duration
	// Differences are those that are not meant.
	Differences []Difference
	// Meant holds the names of the meant differences that were seen.
	Meant []string
	// Refusal is the step that helm could not complete, with its message. The steps before it are still compared.
	Refusal string
	// Notes say what was left out of the case because helm could not do it.
	Notes []string
	Err   error
}

func (r *Result) add(found ...Difference) {
	for _, d := range found {
		if name := meantBy(d); name == "" {
			r.Differences = append(r.Differences, d)
		} else if !slices.Contains(r.Meant, name) {
			r.Meant = append(r.Meant, name)
		}
	}
}

// Verdict is Equal only if every step was compared.
func (r *Result) Verdict() Verdict {
	switch {
	case r.Err != nil:
		return NotRun
	case len(r.Differences) > 0:
		return Differs
	case r.Refusal != "":
		return Refused
	}
	return Equal
}

func (r *Result) headline() string {
	return fmt.Sprintf("%s: %s (%.1f s)", r.Name, r.Verdict(), r.Took.Seconds())
}

// details gives a difference that several steps share only once.
func (r *Result) details() (lines []string) {
	const longest = 400
	if r.Err != nil {
		lines = append(lines, text.Line(r.Err.Error()))
	}
	if r.Refusal != "" {
		lines = append(lines, "helm refuses the "+text.Clip(text.Line(r.Refusal), longest))
	}
	for _, note := range r.Notes {
		lines = append(lines, "note: "+text.Clip(text.Line(note), longest))
	}
	var order []string
	steps := map[string][]string{}
	for _, d := range r.Differences {
		description := d.describe()
		if steps[description] == nil {
			order = append(order, description)
		}
		steps[description] = append(steps[description], string(d.Step))
	}
	for _, description := range order {
		lines = append(lines, strings.Join(slices.Compact(steps[description]), ", ")+": "+description)
	}
	return lines
}

// Report is the results of a run.
type Report []Result

func (r Report) count(holds func(*Result) bool) (n int) {
	for i := range r {
		if holds(&r[i]) {
			n++
		}
	}
	return n
}

func (r Report) countOf(verdict Verdict) int {
	return r.count(func(result *Result) bool { return result.Verdict() == verdict })
}

// Passed reports whether something was found equal, and nothing differed or went untried.
func (r Report) Passed() bool {
	return r.countOf(Equal) > 0 && r.countOf(Differs) == 0 && r.countOf(NotRun) == 0
}

// Print writes each difference, and then the counts.
func (r Report) Print(out io.Writer) {
	byName := slices.SortedFunc(slices.Values(r), func(a, b Result) int { return strings.Compare(a.Name, b.Name) })
	for _, verdict := range []Verdict{Equal, Refused, NotRun, Differs} {
		for _, result := range byName {
			if result.Verdict() != verdict {
				continue
			}
			if lines := result.details(); len(lines) > 0 {
				fmt.Fprintf(out, "\n%s: %s\n  %s\n", result.Name, verdict, strings.Join(lines, "\n  "))
			}
		}
	}
	fmt.Fprintln(out, "\nDifferences that are meant:")
	for _, row := range meant {
		seen := r.count(func(result *Result) bool { return slices.Contains(result.Meant, row.name) })
		fmt.Fprintf(out, "  %s, in %s\n", row.name, text.Count(seen, "case"))
	}
	fmt.Fprintf(out, "\n%d tried, %d equal, %d differing, %d refused by helm", len(r), r.countOf(Equal), r.countOf(Differs), r.countOf(Refused))
	if n := r.countOf(NotRun); n > 0 {
		fmt.Fprintf(out, ", %d could not be run", n)
	}
	fmt.Fprintln(out)
}
