// Package approval asks people to pass gates: it keeps one branch, and one pull
// request if there is a forge, for each gate that waits.
package approval

import (
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// spent lists the files of approvals that have done their work, for a new request
// to remove. No two open requests get the same file: git would take each removal
// for a rename, and the second merge would conflict.
func spent(fleet *record.Fleet, set *api.Set, p *record.Placement) (files []string) {
	open, owners := map[string]int{}, map[string]*record.Placement{}
	for _, other := range fleet.Placements {
		for _, request := range other.Status.Requests {
			if !request.Finished {
				open[other.ID]++
			}
		}
		for _, run := range other.Runs {
			owners[run.ID] = other
		}
	}
	if open[p.ID] > 1 {
		return nil
	}
	// What belongs to no run here may belong to one of another shard.
	sharded := false
	for _, manifest := range set.Placements {
		sharded = sharded || manifest.Shard() != fleet.Format.Shard
	}
	for _, a := range set.Approvals {
		parent := a.Ref(a.Spec.ParentStageRollout)
		var finished bool
		switch owner := owners[parent]; {
		case a.Spec.TargetStage == api.DeletionStage:
			finished = parent == p.ID && (p.Status.Deletion == nil || p.Status.Deletion.Name != a.ID()) || fleet.Placements[parent] == nil && len(open) == 1 && !sharded
		case owner != nil:
			finished = owner == p && p.Run(parent).Settled
		default:
			// One without a digest may be meant for a run that is yet to come.
			finished = len(open) == 1 && !sharded && (a.Annotations[api.ContentAnnotation] != "" || slices.Contains(fleet.Ledger.RetiredRuns, parent))
		}
		if finished && a.Alone {
			files = append(files, a.Origin.File)
		}
	}
	slices.Sort(files)
	return files
}
