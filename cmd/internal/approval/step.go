package approval

import (
	"fmt"
	"strings"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/cmd/internal/plan"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

func describeStep(out *strings.Builder, fleet *record.Fleet, p *record.Placement, gate *record.StepGate) (title string) {
	version, where := p.Snapshot(gate.Snapshot).Version, "every cluster"
	var moves []decide.Move
	var lines []string
	for _, b := range p.Status.Bindings {
		if b.Current.Order != gate.Order || len(b.Batches) == 0 {
			continue
		}
		if b.Current.Stage != "" {
			where = "every cluster of " + b.Current.Stage
		}
		lines = append(lines, fmt.Sprintf("- %s: %s\n", text.Code(b.Cluster), text.Code(text.Clip(b.Message, 300))))
		moves = append(moves, decide.Move{
			Cluster: b.Cluster, From: p.Snapshot(b.Batches[0].From).For(b.Cluster), To: p.Snapshot(b.Batches[0].To).For(b.Cluster),
		})
	}
	fmt.Fprintf(out, "Merging lets %s of placement %s go past step %d on %s, also on those that get there later. "+
		"Closing this request returns the clusters in flight to the stable version.\n", text.Code(version), text.Code(p.ID), gate.Step, where)
	describeSources(out, p, p.Snapshot(gate.Snapshot))
	fmt.Fprintf(out, "\n### So far\n\n%s\n### What changes\n", strings.Join(lines[:min(len(lines), 20)], ""))
	plan.WriteMarkdown(out, plan.Groups(fleet, p.ID, moves), room)
	return fmt.Sprintf("%s: let %s go past step %d on %s", p.ID, version, gate.Step, where)
}
