package source

import (
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
)

// The limits of a whole commit. Each file has lower ones of its own.
const (
	maxText           = 256 << 20
	maxLinesAndCommas = 10_000_000
	maxExpansion      = 32 << 20
)

// spending is what a commit has used of its limits.
type spending struct {
	text, linesAndCommas, expansion int
	// refusal is set once a limit is passed. Nothing more is parsed then, and nothing of the commit is kept.
	refusal *api.Problem
}

func (r *reader) refuse(file, format string, limit int) {
	if r.spent.refusal == nil {
		r.spent.refusal = new(problem(object.Origin{File: file}, format, limit))
	}
}

// overLimit reports whether the commit is refused, so that further work is wasted.
func (r *reader) overLimit() bool { return r.spent.refusal != nil }

// charge counts the text of a file or of a build's output, before it is parsed. It reports whether to go on.
func (r *reader) charge(file string, text []byte) bool {
	r.spent.text += len(text)
	r.spent.linesAndCommas += yamldoc.LinesAndCommas(text)
	if r.spent.text > maxText {
		r.refuse(file, "the commit's manifests come to more than %d MiB; list other files in .fleetwaveignore, or split it with --path", maxText>>20)
	}
	if r.spent.linesAndCommas > maxLinesAndCommas {
		r.refuse(file, "the commit's manifests have more than %d lines and commas; list other files in .fleetwaveignore, or split it with --path", maxLinesAndCommas)
	}
	return !r.overLimit()
}

func (r *reader) chargeExpansion(file string, bytes int) {
	if r.spent.expansion += bytes; r.spent.expansion > maxExpansion {
		r.refuse(file, "the commit's aliases expand to more than %d MiB in all; write the values out, or use fewer", maxExpansion>>20)
	}
}

// parseYAML is yamldoc.Parse, within the commit's limit on aliases.
func (r *reader) parseYAML(file string, data []byte) ([]yamldoc.Document, []*yamldoc.Error) {
	if r.overLimit() {
		return nil, nil
	}
	docs, errs, expanded := yamldoc.ParseAndMeasure(data)
	r.chargeExpansion(file, expanded)
	return docs, errs
}

// refusedSet holds only the error that matters, however far reading had got.
func (r *reader) refusedSet() *api.Set {
	set := emptySet()
	set.Problems = []api.Problem{*r.spent.refusal}
	return set
}
