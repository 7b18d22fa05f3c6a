package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

const (
	subjectLength = 110
	mostLines     = 50
)

// inert keeps a forge from reading text from manifests or clusters as a mention or a reference.
var inert = strings.NewReplacer(" @", " @\u200b", "#", "#\u200b")

// message tells what happened: the main event as the subject, all in the body, and trailers for programs.
func message(old, next *record.Fleet, events []record.Event) string {
	var changed []string
	for id := range maps.Keys(next.Placements) {
		if old.Placements[id] != next.Placements[id] {
			changed = append(changed, id)
		}
	}
	slices.Sort(changed)
	var out strings.Builder
	out.WriteString(text.Clip(inert.Replace(text.Line(subject(next, changed, events))), subjectLength) + "\n\n")
	runs := map[string]bool{}
	for i, event := range events {
		if runs[event.Run] = true; i < mostLines {
			out.WriteString("- " + text.Clip(inert.Replace(text.Line(event.String())), 500) + "\n")
		} else if i == mostLines {
			fmt.Fprintf(&out, "- and %d more\n", len(events)-mostLines)
		}
	}
	if len(events) > 0 {
		out.WriteString("\n")
	}
	fmt.Fprintf(&out, "[skip ci]\n\nFleetwave-Source: %s\n", next.Ledger.Source.Revision)
	delete(runs, "")
	for _, trailer := range []struct {
		key    string
		values []string
	}{{"Placement", changed}, {"Run", slices.Sorted(maps.Keys(runs))}} {
		for _, value := range trailer.values[:min(len(trailer.values), mostLines)] {
			fmt.Fprintf(&out, "Fleetwave-%s: %s\n", trailer.key, value)
		}
	}
	return out.String()
}

func subject(fleet *record.Fleet, changed []string, events []record.Event) string {
	if len(events) == 0 {
		if len(changed) != 1 {
			return "fleet: update " + text.Count(len(changed), "placement")
		}
		status := fleet.Placements[changed[0]].Status
		if status.Phase == record.Updating {
			return changed[0] + ": " + status.Message
		}
		return strings.TrimSuffix(fmt.Sprintf("%s: %s, %s", changed[0], strings.ToLower(string(status.Phase)), status.Message), ", ")
	}
	main := 0
	for i, event := range events {
		if event.Weight >= events[main].Weight {
			main = i
		}
	}
	lead, others := events[main], map[string]bool{}
	for _, event := range events {
		if event.Placement != lead.Placement && event.Placement != "" {
			others[event.Placement] = true
		}
	}
	suffix := ""
	if len(others) > 0 {
		suffix = " (and " + text.Count(len(others), "other placement") + ")"
	}
	// The milestone before it is usually the cause.
	for _, event := range slices.Backward(events[:main]) {
		if event.Placement == lead.Placement && event.Weight == record.Milestone {
			if len(lead.String())+len(event.Message)+len(", ")+len(suffix) <= subjectLength {
				lead.Message = event.Message + ", " + lead.Message
			}
			break
		}
	}
	if lead.Placement == "" {
		lead.Placement = "fleet"
	}
	return text.Clip(lead.String(), subjectLength-len(suffix)) + suffix
}
