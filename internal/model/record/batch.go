package record

import (
	"time"

	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// BatchPhase is the direction that a release of one workload is going in.
type BatchPhase string

// The phases.
const (
	BatchProgressing BatchPhase = "Progressing"
	BatchFinalising  BatchPhase = "Finalising"
	// These three return to the stable version, and differ in why.
	BatchRollingBack BatchPhase = "RollingBack"
	BatchRestarting  BatchPhase = "Restarting"
	BatchTerminating BatchPhase = "Terminating"
	// BatchCancelled holds the stable version, though git has another.
	BatchCancelled BatchPhase = "Cancelled"
	// BatchReleased leaves the record once it has been pushed.
	BatchReleased BatchPhase = "Released"
)

// Returning reports whether the phase leads back to the stable version.
func (p BatchPhase) Returning() bool {
	return p == BatchRollingBack || p == BatchRestarting || p == BatchTerminating
}

// BatchState is the work at hand within a phase.
type BatchState string

// The states while progressing, and then those that end a release either way. Each list is in order.
const (
	Preparing BatchState = "Preparing"
	Pinning   BatchState = "Pinning"
	Upgrading BatchState = "Upgrading"
	Routing   BatchState = "Routing"
	Shrinking BatchState = "Shrinking"
	Pausing   BatchState = "Pausing"

	RestoringTraffic BatchState = "RestoringTraffic"
	Promoting        BatchState = "Promoting"
	RestoringPods    BatchState = "RestoringWorkload"
	CleaningUp       BatchState = "CleaningUp"
)

// Shape is all that the objects of a release depend on, besides the workload's size.
type Shape struct {
	// Intent is drawn from the grants' numbers. A shape takes effect only once it has been pushed.
	Intent int64       `json:"intent"`
	Phase  BatchPhase  `json:"phase"`
	State  BatchState  `json:"state,omitempty"`
	From   int         `json:"stableSnapshotIndex"`
	To     int         `json:"updateSnapshotIndex"`
	Plan   kruise.Plan `json:"plan"`
	// Step counts from 1. Routed and Shrunk are the steps that traffic and the stable Deployment are at.
	Step   int `json:"step,omitempty"`
	Routed int `json:"routedStep,omitempty"`
	Shrunk int `json:"shrunkStep,omitempty"`
	// Floor keeps an edited plan from taking new pods away.
	Floor int    `json:"podFloor,omitempty"`
	UID   string `json:"workloadUID,omitempty"`
	// Pin is the revision label of the stable pods, for the Service to select.
	Pin string `json:"stableRevision,omitempty"`
	// PinnedAt is the Deployment's revision number then. Once that moves, the pods of Pin are on their way out.
	PinnedAt string `json:"deploymentRevision,omitempty"`
}

// Batch is the release of one workload on one cluster. While it is on record
// the binding is not done, and nothing is pruned or withdrawn.
type Batch struct {
	Workload object.Key `json:"workload"`
	Shape    `json:",inline"`
	Next     *Shape `json:"next,omitempty"`

	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Resting is set while it waits for time or people, so that no timeout runs.
	Resting  bool `json:"resting,omitempty"`
	Replicas int  `json:"observedReplicas"`
	// Since is when the state's wait began.
	Since time.Time `json:"since,omitzero"`
}

// StepGate is the approval of one step, which all clusters of a stage or a rolling update share.
type StepGate struct {
	Gate     `json:",inline"`
	Order    int      `json:"order"`
	Snapshot int      `json:"snapshotIndex"`
	Step     int      `json:"step"`
	Approval Approval `json:"approval,omitzero"`
	// RejectedBy closed its pull request.
	RejectedBy string `json:"rejectedBy,omitempty"`
}

// Open reports whether the gate has had no answer.
func (g StepGate) Open() bool { return !g.Approval.Given() && g.RejectedBy == "" }

// StepGate finds a gate among those of steps, or returns nil.
func (p *Placement) StepGate(gate Gate) *StepGate {
	for i := range p.Status.StepGates {
		if p.Status.StepGates[i].Gate == gate {
			return &p.Status.StepGates[i]
		}
	}
	return nil
}
