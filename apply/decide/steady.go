package decide

import (
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// steadied returns a report in the words that are on record, wherever it says the same again.
// Webhooks and controllers put times, counts and request IDs in their errors, and each would be a commit.
func steadied(report work.Report, b *record.Binding) work.Report {
	subject, words, _ := strings.Cut(report.Message, ": ")
	_, earlier, sameSubject := strings.Cut(b.Message, subject+": ")
	if report.Health == b.Health && (report.Quotes || report.Health.Failing()) && sameSubject && text.SaysTheSame(words, earlier) {
		report.Message = subject + ": " + earlier
	}
	report.Failures, report.Undeleted = asRecorded(report.Failures, b.Failures), asRecorded(report.Undeleted, b.Undeleted)
	report.Warnings = asRecorded(report.Warnings, b.Warnings)
	return report
}

func asRecorded(findings, recorded []record.Finding) []record.Finding {
	findings = slices.Clone(findings)
	for i, f := range findings {
		j := slices.IndexFunc(recorded, func(r record.Finding) bool { return r.Key == f.Key && r.Reason == f.Reason })
		if j >= 0 && text.SaysTheSame(f.Message, recorded[j].Message) {
			findings[i].Message = recorded[j].Message
		}
	}
	return findings
}
