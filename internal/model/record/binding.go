package record

import (
	"fmt"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// BindingState is KubeFleet's state of a binding.
type BindingState string

// The states of a binding.
const (
	// Scheduled clusters are chosen, and have been sent nothing.
	Scheduled BindingState = "Scheduled"
	Bound     BindingState = "Bound"
	// Unscheduled clusters await removal.
	Unscheduled BindingState = "Unscheduled"
)

// Health is the state of an object, or of all of a binding's objects.
type Health string

// The states of health.
const (
	// Unsent bindings have no content.
	Unsent  Health = ""
	Healthy Health = "Healthy"
	// Starting is neither ready nor known to be in trouble.
	Starting Health = "Starting"
	// Ailing has pods that cannot start. It may recover by itself.
	Ailing Health = "Ailing"
	// Rejected has an object that could not be applied. The apply is retried.
	Rejected Health = "Rejected"
	// Broken has been declared failed by its own controller, or by a health rule.
	Broken      Health = "Broken"
	Unreachable Health = "Unreachable"
	// OnHold works, but not as git has it: a person keeps some object as it is.
	OnHold Health = "Held"
)

// Failing reports whether something is visibly wrong with the content.
func (h Health) Failing() bool { return h == Ailing || h == Rejected || h == Broken }

// Grant is the authorisation for a cluster to get a snapshot, or to lose its
// objects. It takes effect only once it has been pushed.
type Grant struct {
	// Number rises across the fleet. Objects are stamped with it, so a cluster shows how far it has got.
	Number int64 `json:"number"`
	// Snapshot is nil for a withdrawal.
	Snapshot *int   `json:"snapshotIndex,omitempty"`
	Run      string `json:"run,omitempty"`
	Stage    string `json:"stage,omitempty"`
	Order    int    `json:"order,omitempty"`
	// Revert marks a return to what the cluster had before the run or target of that order.
	Revert bool `json:"revert,omitempty"`
	// Rollback marks any return to earlier content, by hand or after a failure, of a cluster that has some.
	Rollback bool `json:"rollback,omitempty"`
}

// Withdraws reports whether the grant removes the placement from the cluster.
func (g Grant) Withdraws() bool { return g.Number != 0 && g.Snapshot == nil }

// Gives reports whether the grant is for a snapshot.
func (g Grant) Gives(index int) bool { return g.Snapshot != nil && *g.Snapshot == index }

// Move is a grant without its number. Two grants for one move stand for each other.
type Move struct {
	snapshot   int
	run, stage string
	order      int
	revert     bool
}

// Move returns what the grant is for.
func (g Grant) Move() Move {
	move := Move{-1, g.Run, g.Stage, g.Order, g.Revert}
	if g.Snapshot != nil {
		move.snapshot = *g.Snapshot
	}
	return move
}

// Binding is one placement on one cluster.
type Binding struct {
	Cluster        string `json:"clusterName"`
	*BindingStatus `json:",inline"`
}

// BindingStatus is one value for all the clusters of a placement that are alike. Only a Clone's may be changed.
type BindingStatus struct {
	State                 BindingState `json:"state"`
	ObservedResourceIndex string       `json:"observedResourceIndex,omitempty"`
	Version               string       `json:"version,omitempty"`
	Health                Health       `json:"health,omitempty"`
	Message               string       `json:"message,omitempty"`
	// HealthTime is when the binding last became healthy, stopped being so, or was given content.
	HealthTime      time.Time  `json:"healthTime,omitzero"`
	UnreachableTime time.Time  `json:"unreachableTime,omitzero"`
	Conditions      Conditions `json:"conditions,omitempty"`

	ClusterOverrides []string  `json:"applicableClusterResourceOverrides,omitempty"`
	Overrides        []string  `json:"applicableResourceOverrides,omitempty"`
	Failures         []Finding `json:"failedPlacements,omitempty"`
	Drifts           []Finding `json:"driftedPlacements,omitempty"`
	Diffs            []Finding `json:"diffedPlacements,omitempty"`
	// Warnings are the server's, about each object's last write. Undeleted are leftovers that something keeps on the cluster.
	Warnings  []Finding `json:"warnings,omitempty"`
	Undeleted []Finding `json:"undeleted,omitempty"`
	Notes     []string  `json:"notes,omitempty"`
	// Held lists the objects that people keep as they are.
	Held []Hold `json:"holds,omitempty"`

	Score Score `json:"clusterScore,omitzero"`
	// Floor is the newest grant whose stamp does not mean that the cluster has moved: it is older than the binding, came too late,
	// or is that of a batch's shape.
	Floor int64 `json:"grantFloor,omitempty"`
	// Lapsed is the newest grant that was taken back unused. A write that was under way may still arrive with it.
	Lapsed         int64 `json:"lapsedGrant,omitempty"`
	LapsedSnapshot *int  `json:"lapsedSnapshotIndex,omitempty"`
	// Current is what the cluster is held at. Grants are what it may move to, oldest first.
	Current       Grant             `json:"grant,omitzero"`
	Grants        []Grant           `json:"pendingGrants,omitempty"`
	ApplyStrategy api.ApplyStrategy `json:"applyStrategy,omitzero"`
	// Inventory lists the snapshots whose objects may be on the cluster.
	Inventory []int `json:"inventory,omitempty"`
	// Withheld are those of the inventory that came while the cluster was away, and that no process may have written.
	Withheld []int `json:"withheld,omitempty"`
	// Proven is set once the current content has been healthy. Previous is the last before it that was.
	Proven      bool `json:"proven,omitempty"`
	Previous    *int `json:"previousSnapshotIndex,omitempty"`
	Untrackable bool `json:"untrackable,omitempty"`
	// Refusal is set while the snapshot that the cluster should get cannot be rendered for it.
	Refusal *Refusal `json:"refusal,omitempty"`
	// Behind names the stage that went on without the cluster.
	Behind string `json:"behind,omitempty"`
	// Missed is set if the cluster was lost before its current content was healthy. It is only looked at until it may catch up.
	Missed bool `json:"missed,omitempty"`
	// CatchingUp is set from when the cluster gets content that its stage has finished with, until that has been healthy.
	CatchingUp bool    `json:"catchingUp,omitempty"`
	Evicted    bool    `json:"evicted,omitempty"`
	Batches    []Batch `json:"batches,omitempty"`
	// Jobs remembers each Job by "namespace/name", since it may delete itself.
	Jobs map[string]Job `json:"jobs,omitempty"`

	Versions Versions `json:"-"`
}

// Picked reports whether the cluster should hold the placement, and is free to get content.
func (b *Binding) Picked() bool {
	return b.State != Unscheduled && !b.Evicted && !b.Current.Withdraws()
}

// Holds reports whether the binding has made a move.
func (b *Binding) Holds(g Grant) bool { return b.Current.Number != 0 && b.Current.Move() == g.Move() }

// Awaits reports whether the binding has a pending grant for a move.
func (b *Binding) Awaits(g Grant) bool {
	return slices.ContainsFunc(b.Grants, func(pending Grant) bool { return pending.Move() == g.Move() })
}

// HasTemporaries reports whether a release in batches may still have objects of its own on the cluster.
func (b *Binding) HasTemporaries() bool {
	return b.ApplyStrategy.Type != api.ReportDiff && slices.ContainsFunc(b.Batches, func(under Batch) bool { return under.Phase != BatchCancelled })
}

// Untouched reports whether there is nothing to tell of the cluster yet, so that the binding has no file of its own.
func (b *Binding) Untouched() bool { return b.Health == Unsent && len(b.Versions.History) == 0 }

// Score ranks a cluster for PickN: by topology first, then by affinity.
type Score struct {
	Topology int `json:"topologySpreadScore,omitempty"`
	Affinity int `json:"affinityScore,omitempty"`
}

// Refusal is a failed rendering.
type Refusal struct {
	Snapshot int    `json:"snapshotIndex"`
	Message  string `json:"message"`
}

// OnlyCompared reports whether the cluster has been given content under ReportDiff, which writes nothing.
func (b *Binding) OnlyCompared() bool {
	return b.Current.Snapshot != nil && b.ApplyStrategy.Type == api.ReportDiff
}

// LacksObjects reports whether a comparison has found that some object is not on the cluster at all.
func (b *Binding) LacksObjects() bool {
	return slices.ContainsFunc(b.Diffs, func(f Finding) bool { return len(f.ObservedDiffs) > 0 && f.ObservedDiffs[0].Path == WholeObject })
}

// WholeObject is the path of a Difference for an object that is absent.
const WholeObject = "/"

// Job is what was last seen of a Job with a given manifest.
type Job struct {
	Hash   string `json:"hash"`
	Health Health `json:"health"`
}

// Finding is a failure of one object, or how it differs from its manifest.
type Finding struct {
	Resource `json:",inline"`
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`

	FirstDrifted   time.Time    `json:"firstDriftedObservedTime,omitzero"`
	ObservedDrifts []Difference `json:"observedDrifts,omitempty"`
	FirstDiffed    time.Time    `json:"firstDiffedObservedTime,omitzero"`
	ObservedDiffs  []Difference `json:"observedDiffs,omitempty"`
}

// The reasons for which a leftover is not deleted.
const (
	HeldByFinalizer = "Finalizer"
	// HeldByOrder is for one that goes after an object which has a finalizer.
	HeldByOrder   = "DeletionOrder"
	HeldByHealth  = "NotHealthy"
	HeldByOldPods = "OldPods"
	HeldByUser    = "InUse"
	HeldForOther  = "OtherPlacement"
	HeldByHand    = "Hold"
)

// Summarise words the first of some findings, and counts the rest. With none it returns "".
func Summarise(findings []Finding) string {
	if len(findings) == 0 {
		return ""
	}
	first := findings[0].Key.String() + ": " + findings[0].Message
	if len(findings) > 1 {
		first += fmt.Sprintf(" (and %d more)", len(findings)-1)
	}
	return first
}

// Difference is one field. The hub, in KubeFleet's names, is git.
type Difference struct {
	Path    string `json:"path"`
	Wanted  string `json:"valueInHub,omitempty"`
	Actual  string `json:"valueInMember,omitempty"`
	Manager string `json:"manager,omitempty"`
}

// Change says what writing git's value would do.
func (d Difference) Change() string {
	actual, wanted := text.Clip(d.Actual, 80), text.Clip(d.Wanted, 80)
	switch {
	case d.Path == WholeObject:
		return "it is created"
	case wanted == "":
		return d.Path + " is removed"
	case actual == "":
		return d.Path + " becomes " + wanted
	case d.Actual == object.Masked:
		return d.Path + " gets the secret value in git"
	}
	return d.Path + " goes from " + actual + " to " + wanted
}
