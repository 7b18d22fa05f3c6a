package plan

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
)

// Action is what happens to an object.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
	// Keep leaves an object on the cluster, though the placement no longer has it.
	Keep Action = "keep"
	// Run is for a hook that is in no chart.
	Run Action = "run"
)

// Change is what happens to one object. It holds no secret value.
type Change struct {
	Object object.Key `json:"object"`
	Action Action     `json:"action"`
	Note   string     `json:"note,omitempty"`
	// Diff is in unified form, without file names.
	Diff string `json:"diff,omitempty"`
}

func (c Change) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s %s (%s)", c.Action, c.Object, c.Note), " ()")
}

// Group is clusters that undergo the same changes.
type Group struct {
	Clusters []string `json:"clusters"`
	Changes  []Change `json:"changes"`
	// Error is why the content cannot be rendered for them.
	Error string `json:"error,omitempty"`
}

// Groups compares each cluster's content before and after, and leaves out clusters where nothing changes.
func Groups(fleet *record.Fleet, placement string, moves []decide.Move) []Group {
	return Compare(moves, func(cluster string, changes []Change) []Change {
		for i, change := range changes {
			if change.Action == Delete && decide.ClaimedByOther(fleet, placement, cluster, change.Object) {
				changes[i].Action, changes[i].Note = Keep, "another placement takes it over"
			}
		}
		return changes
	})
}

// Compare is Groups for a caller that knows more of each cluster's changes than the two renderings say. amend may change its argument.
func Compare(moves []decide.Move, amend func(cluster string, changes []Change) []Change) (groups []Group) {
	compared := map[[2]*contents.Rendering]Group{}
	for _, move := range moves {
		pair := [2]*contents.Rendering{move.From, move.To}
		group, known := compared[pair]
		if !known {
			group = compare(move.From, move.To, move.GoesBack)
			compared[pair] = group
		}
		group.Changes = amend(move.Cluster, slices.Clone(group.Changes))
		if len(group.Changes) == 0 && group.Error == "" {
			continue
		}
		i := slices.IndexFunc(groups, func(g Group) bool { return g.Error == group.Error && slices.Equal(g.Changes, group.Changes) })
		if i < 0 {
			i, groups = len(groups), append(groups, group)
		}
		groups[i].Clusters = append(groups[i].Clusters, move.Cluster)
	}
	return joinAlike(groups)
}

func objectsOf(r *contents.Rendering) []*object.Object {
	if r == nil {
		return nil
	}
	return r.Objects
}

func compare(from, to *contents.Rendering, goesBack bool) (group Group) {
	if to != nil && to.Failure != nil {
		return Group{Error: to.Failure.String()}
	}
	// Deletions come first, so that they survive where a list is cut short.
	for _, o := range objectsOf(from) {
		switch {
		case to.Find(o.Key) != nil || to.HasHook(o.Key):
		case object.Prunable(o.GroupKind(), o.Annotations):
			group.Changes = append(group.Changes, Change{Object: o.Key, Action: Delete})
		default:
			group.Changes = append(group.Changes, Change{Object: o.Key, Action: Keep, Note: "it is not pruned"})
		}
	}
	for _, o := range objectsOf(to) {
		old := from.Find(o.Key)
		if old == nil {
			group.Changes = append(group.Changes, Change{Object: o.Key, Action: Create, Diff: unified(nil, yamldoc.FromJSON(o.Public))})
			continue
		}
		change := Change{Object: o.Key, Action: Update}
		if old.Hash != o.Hash {
			change.Diff = unified(yamldoc.FromJSON(old.Public), yamldoc.FromJSON(o.Public))
		}
		if !old.SameSecrets(o) {
			if change.Note = "secret values change"; !old.Whole() || !o.Whole() {
				change.Note = "secret values may change"
			}
		}
		if batches := decide.Batches(from, to, o.Key); batches != "" {
			change.Note = strings.TrimPrefix(change.Note+"; "+batches, "; ")
		}
		if change.Diff+change.Note != "" {
			group.Changes = append(group.Changes, change)
		}
	}
	group.Changes = append(group.Changes, chartChanges(from, to, goesBack)...)
	return group
}

func unified(before, after []byte) string {
	whole := diff.Diff("", before, "", after)
	return string(whole[max(0, bytes.Index(whole, []byte("@@"))):])
}

// WriteMarkdown writes groups until out has about limit bytes. It shortens in
// steps: first diffs go, then the names of objects, then whole groups.
func WriteMarkdown(out *strings.Builder, groups []Group, limit int) {
	const longestDiff, reserve = 6000, 200
	for i, group := range groups {
		if out.Len() > limit-2*reserve-len(text.List(group.Clusters, 8))-500 {
			fmt.Fprintf(out, "\nAnd %s of clusters, left out for length.\n", text.Count(len(groups)-i, "more group"))
			return
		}
		fmt.Fprintf(out, "\n**On %s**\n\n", text.Code(text.List(group.Clusters, 8)))
		if group.Error != "" {
			fmt.Fprintf(out, "Nothing can be rendered: %s\n", text.Code(text.Clip(group.Error, 400)))
		}
		room := out.Len() + (limit-reserve-out.Len())/min(len(groups)-i, 10)
		var diffs strings.Builder
		for j, change := range group.Changes {
			line := fmt.Sprintf("- %s %s", change.Action, text.Code(change.Object.String()))
			if change.Action == Delete {
				line = "- **delete** " + text.Code(change.Object.String())
			}
			if change.Note != "" {
				line += " (" + change.Note + ")"
			}
			if out.Len()+len(line)+reserve > room {
				fmt.Fprintf(out, "- and %d more\n", len(group.Changes)-j)
				break
			}
			out.WriteString(line + "\n")
		}
		omitted := 0
		for _, change := range group.Changes {
			if change.Diff == "" {
				continue
			}
			part := "# " + text.Line(change.Object.String()) + "\n" + strings.TrimSuffix(text.Clip(change.Diff, longestDiff), "\n") + "\n"
			if out.Len()+len(text.Block("diff", diffs.String()+part))+reserve > room {
				omitted++
			} else {
				diffs.WriteString(part)
			}
		}
		if diffs.Len() > 0 {
			out.WriteString("\n" + text.Block("diff", diffs.String()))
		}
		if omitted > 0 {
			fmt.Fprintf(out, "\nThe diffs of %s are left out for length.\n", text.Count(omitted, "object"))
		}
	}
}
