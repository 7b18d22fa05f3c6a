// Package approval asks people to pass gates: it keeps one branch, and one pull
// request if there is a forge, for each gate that waits.
package approval

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/api"
	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/record"
)

// BranchPrefix starts the name of every approval branch.
const BranchPrefix = "fleetwave/approve/"

// flatName is distinct for every gate: no Kubernetes name holds an underscore.
func flatName(gate record.Gate) string {
	name := strings.ReplaceAll(gate.Name, "/", "_")
	// File systems allow 255 bytes for a name, and git adds a suffix to lock one.
	const longest = 200
	if len(name) > longest {
		name = name[:longest-9] + "_" + object.Digest([]byte(name))[:8]
	}
	return name
}

// Branch is the same for a gate every time, which is how a request is found again.
func Branch(gate record.Gate) string {
	return BranchPrefix + flatName(gate) + "-" + gate.Digest[:min(len(gate.Digest), 8)]
}

// File is the approval's path under --path.
func File(gate record.Gate) string { return path.Join(api.ApprovalsDir, flatName(gate)+".yaml") }

// Manifest is the file whose arrival on the source branch passes a gate.
func Manifest(gate record.Gate) []byte {
	namespace, name := api.SplitID(gate.Name)
	_, run := api.SplitID(gate.Run)
	kind, scope := "ClusterApprovalRequest", ""
	if namespace != "" {
		kind, scope = "ApprovalRequest", fmt.Sprintf("\n  namespace: %q", namespace)
	}
	return fmt.Appendf(nil, `apiVersion: %s/v1beta1
kind: %s
metadata:
  name: %q%s
  annotations:
    %s: %q
spec:
  parentStageRollout: %q
  targetStage: %q
status:
  conditions:
  - type: Approved
    status: "True"
    reason: Merged
`, api.PlacementGroup, kind, name, scope, api.ContentAnnotation, gate.Digest, run, gate.Stage)
}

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
