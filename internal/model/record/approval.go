package record

import (
	"fmt"
	"path"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// ApprovalBranchPrefix starts the name of every approval branch.
const ApprovalBranchPrefix = "fleetwave/approve/"

// flatName is distinct for every gate: no Kubernetes name holds an underscore.
func flatName(gate Gate) string {
	name := strings.ReplaceAll(gate.Name, "/", "_")
	// File systems allow 255 bytes for a name, and git adds a suffix to lock one.
	const longest = 200
	if len(name) > longest {
		name = name[:longest-9] + "_" + object.Digest([]byte(name))[:8]
	}
	return name
}

// ApprovalBranch is the same for a gate every time, which is how a request is found again.
func ApprovalBranch(gate Gate) string {
	return ApprovalBranchPrefix + flatName(gate) + "-" + gate.Digest[:min(len(gate.Digest), 8)]
}

// ApprovalFile is the approval's path under --path.
func ApprovalFile(gate Gate) string { return path.Join(api.ApprovalsDir, flatName(gate)+".yaml") }

// ApprovalManifest is the file whose arrival on the source branch passes a gate.
func ApprovalManifest(gate Gate) []byte {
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
