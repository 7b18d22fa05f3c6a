package conformance

import (
	"fmt"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// timeline is a step's writes, told by its hooks.
type timeline struct {
	// events are the creations and deletions of hooks, in order.
	events []string
	// written and deleted say when that happened to each of the chart's own objects.
	written, deleted map[object.Key]span
}

// span counts the hook events that came before the first and before the last request for an object.
type span struct{ first, last int }

func (s span) String() string {
	if s.first == s.last {
		return fmt.Sprint(s.first)
	}
	return fmt.Sprintf("%d and again after %d", s.first, s.last)
}

func newTimeline(writes []write) timeline {
	t := timeline{written: map[object.Key]span{}, deleted: map[object.Key]span{}}
	gone := map[object.Key]bool{}
	for _, w := range writes {
		switch {
		case w.Action == deleted && gone[w.Key]:
			// Asking again while an object is terminating changes nothing.
		case w.Hook && w.Action != updated:
			t.events = append(t.events, fmt.Sprintf("%s %s", w.Action, w.Key))
		case w.Hook:
		case w.Action == deleted:
			extend(t.deleted, w.Key, len(t.events))
		default:
			extend(t.written, w.Key, len(t.events))
		}
		gone[w.Key] = w.Action == deleted
	}
	return t
}

func extend(spans map[object.Key]span, key object.Key, position int) {
	s, seen := spans[key]
	if s.last = position; !seen {
		s.first = position
	}
	spans[key] = s
}

// compareTimelines compares the hooks' order, and where among them the chart's own objects are written.
// Those objects' order among themselves is free, as is a write that changes nothing.
func compareTimelines(helmWrites, ourWrites []write) []Difference {
	helmWrites, found := alignRecreations(helmWrites, ourWrites)
	helm, ours := newTimeline(helmWrites), newTimeline(ourWrites)
	if !slices.Equal(helm.events, ours.events) {
		return append(found, Difference{Check: Hooks, Detail: partingOfWays(helm.events, ours.events)})
	}
	found = append(found, hastyWrites(ourWrites, helm)...)
	found = append(found, compareSpans(WriteOrder, helm.written, ours.written)...)
	return append(found, compareSpans(DeleteOrder, helm.deleted, ours.deleted)...)
}

// alignRecreations reports each hook that helm patched and Fleetwave replaced. It writes the replacement
// into helm's account too, so that its place in the order is still compared.
func alignRecreations(helm, ours []write) (aligned []write, found []Difference) {
	creations := func(writes []write, key object.Key) (n int) {
		for _, w := range writes {
			if w.Key == key && w.Action == created {
				n++
			}
		}
		return n
	}
	for _, w := range helm {
		if w.Hook && w.Action == updated && creations(ours, w.Key) > creations(helm, w.Key) {
			found = append(found, Difference{Check: Recreation, Object: w.Key, Detail: "helm patches it, and Fleetwave creates it again"})
			aligned = append(aligned, write{Action: deleted, Key: w.Key, Hook: true})
			w.Action = created
		}
		aligned = append(aligned, w)
	}
	return aligned, found
}

// hastyWrites finds the hook Jobs that we did not wait for. Fleetwave's own record may be written meanwhile.
func hastyWrites(ours []write, helm timeline) (found []Difference) {
	for i, job := range ours {
		if !job.Hook || job.Action != created || job.Key.GroupKind() != jobKind {
			continue
		}
		for _, next := range ours[i+1:] {
			_, written := helm.written[next.Key]
			_, removed := helm.deleted[next.Key]
			if (next.Hook || written || removed) && next.Time.Sub(job.Time) < jobTime {
				found = append(found, Difference{Check: Haste, Object: job.Key, Detail: fmt.Sprintf("Fleetwave goes on to %s %s before it has completed", next.Action, next.Key)})
				break
			}
		}
	}
	return found
}

func partingOfWays(helm, ours []string) string {
	common := 0
	for common < min(len(helm), len(ours)) && helm[common] == ours[common] {
		common++
	}
	next := func(events []string) string {
		if len(events) == common {
			return "does no more"
		}
		return "goes on to " + text.List(events[common:], 4)
	}
	return fmt.Sprintf("after %s alike, helm %s; Fleetwave %s", text.Count(common, "hook event"), next(helm), next(ours))
}

func compareSpans(check Check, helm, ours map[object.Key]span) (found []Difference) {
	for _, key := range sortedKeys(helm) {
		if mine, both := ours[key]; both && mine != helm[key] {
			found = append(found, Difference{
				Check: check, Object: key, Helm: helm[key].first, Ours: mine.first,
				Detail: fmt.Sprintf("counted in hook events, helm does it after %s, and Fleetwave after %s", helm[key], mine),
			})
		}
	}
	return found
}
