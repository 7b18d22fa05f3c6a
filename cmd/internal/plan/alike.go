package plan

import (
	"slices"
	"strings"
)

// This file keeps a value that each cluster has of its own from making a group of each, just by standing near a change.

// joinAlike leaves a few groups as they are, since each then shows its own surroundings.
func joinAlike(groups []Group) (joined []Group) {
	const few = 4
	if len(groups) <= few {
		return groups
	}
	for _, group := range groups {
		i := slices.IndexFunc(joined, func(g Group) bool { return g.Error == group.Error && slices.EqualFunc(g.Changes, group.Changes, alike) })
		if i < 0 {
			joined = append(joined, group)
			continue
		}
		for j, change := range group.Changes {
			joined[i].Changes[j].Diff = commonDiff(joined[i].Changes[j].Diff, change.Diff)
		}
		joined[i].Clusters = append(joined[i].Clusters, group.Clusters...)
	}
	for _, group := range joined {
		slices.Sort(group.Clusters)
	}
	return joined
}

// alike reports whether two changes add and remove the same lines, at the same places.
func alike(a, b Change) bool {
	if a.Object != b.Object || a.Action != b.Action || a.Note != b.Note {
		return false
	}
	for x, y := a.Diff, b.Diff; x != y; {
		var ours, theirs string
		ours, x, _ = strings.Cut(x, "\n")
		theirs, y, _ = strings.Cut(y, "\n")
		if ours != theirs && (!strings.HasPrefix(ours, " ") || !strings.HasPrefix(theirs, " ")) {
			return false
		}
	}
	return true
}

const differsByCluster = "(differs by cluster)"

// commonDiff returns what is true of both diffs, which are alike.
func commonDiff(a, b string) string {
	if a == b {
		return a
	}
	lines, others := strings.Split(a, "\n"), strings.Split(b, "\n")
	for i, line := range lines[:min(len(lines), len(others))] {
		if field, _, found := strings.Cut(line, ": "); line == others[i] {
			continue
		} else if found && strings.HasPrefix(others[i], field+": ") {
			lines[i] = field + ": " + differsByCluster
		} else {
			lines[i] = strings.TrimSuffix(line, strings.TrimLeft(line, " ")) + differsByCluster
		}
	}
	return strings.Join(lines, "\n")
}
