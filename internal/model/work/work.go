// Package work defines what the deciding code asks of the outside world, and what it hears back.
package work

import (
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Terms are the parts of an assignment that a report answers for.
type Terms struct {
	// Grant stamps each write. A cluster that shows a later stamp is left alone.
	Grant int64
	// Held is the binding's own grant. Unlike a floor it has been pushed, so no other writer can have given out its number.
	Held     int64
	Strategy api.ApplyStrategy
	// LookOnly asks whether the cluster answers, and allows no write.
	LookOnly bool
	// Shapes changes whenever a batch begins, ends or takes another shape.
	Shapes int64
}

// Assignment is what one placement should be on one cluster. It is immutable.
type Assignment struct {
	Terms
	// Wanted is nil if nothing has been sent yet, or if the placement is being withdrawn.
	Wanted *contents.Rendering
	// Inventory holds whatever may be on the cluster, by snapshot.
	Inventory map[int]*contents.Rendering
	// Claimed is what the placement's newest content has for the cluster. No other placement deletes it.
	Claimed *contents.Rendering
	// OnTheWay is what the snapshots before that have, which the cluster has yet to pass. No other placement deletes that either.
	OnTheWay []*contents.Rendering
	// Proven is what was last healthy here, as this release of Fleetwave reads it. It is set only if Wanted has charts.
	Proven *contents.Rendering
	// Rollback is set if Wanted is being returned to.
	Rollback bool

	Batches []Batch

	// Pressing is set while the cluster is being rolled back, or updated by a run with waivers.
	Pressing bool
	// FirstInstall is a hint that nothing has been healthy here yet.
	FirstInstall bool
	// Recheck, if set, asks that health be read from the server, and not from a watch. Each time is asked about once.
	Recheck time.Time
	// Lapsing, if set, is a grant that is about to be taken back. It asks that the server be searched for its stamp, and not a watch.
	Lapsing int64
	// Paused assignments protect their objects and do nothing else.
	Paused bool
	// Suspended is set if a person has asked for that.
	Suspended bool
	// HandsOff assignments are judged and compared, and nothing is written.
	HandsOff bool
	// HeldSince gives when each object's hold was first seen, as far as that is on record.
	HeldSince map[object.Key]time.Time
	// Provisional assignments lack their secret values for now. They repair what they can, begin no release, and get no report.
	Provisional bool
	// Prune allows deleting inventory that is not wanted, once the cluster is healthy.
	Prune bool
	// Shedding is set if the inventory has a snapshot that leaves it as soon as nothing of it is found.
	Shedding bool
	// Abandon takes our marks off objects instead of deleting them.
	Abandon bool
	// Spare lists leftovers that another shard wants. They are abandoned, for it to adopt.
	Spare []object.Key
	// TakeFromShards allows taking over what this placement left under another shard.
	TakeFromShards bool
	// User, if set, is impersonated for all but discovery and the watches on our own objects.
	User string

	// Namespace, if set, is the only one that may be touched.
	Namespace    string
	TakeOverFrom string
	// Imported is set if the objects may be Flux's or Argo CD's, so that nothing is written while that tool is at work on them.
	Imported     bool
	IgnoreFields []api.IgnoreRule
	HealthRules  []api.HealthRule
	Jobs         map[string]record.Job
	Warnings     []record.Finding
}

// MostFindings bounds each list of a report.
const MostFindings = 100

// Report is what became of an assignment.
type Report struct {
	Terms
	// Identity is the cluster's, if that is known and no other name has it.
	Identity string
	// Inventory lists the snapshots whose objects were looked for.
	Inventory []int

	// Ahead is the newest stamp found, if that is later than the assignment's. Then nothing was done.
	Ahead int64
	// Later lists every stamp that is later than the assignment's, oldest first.
	Later []int64
	// Foreign is set if our objects were written under another status branch. Then nothing was done.
	Foreign bool
	// Witness is an object that shows either.
	Witness *object.Key

	Health  record.Health
	Message string
	// Quotes is set if the message has a controller's own words. That of a failure always may.
	Quotes bool
	// Retrying is set while a refusal is too new to count.
	Retrying bool
	// Rechecked is the assignment's Recheck, once that has been done.
	Rechecked time.Time
	// Sought is the assignment's Lapsing, once that has been done.
	Sought int64
	// Resizing is a lapse in health that follows only from someone's scaling.
	Resizing    bool
	Untrackable bool

	Failures, Drifts, Diffs []record.Finding
	Jobs                    map[string]record.Job
	// Warnings, like Jobs, is nil only if they were not looked for.
	Warnings []record.Finding
	// Notes are what a person should know, and does not affect health.
	Notes []string
	Holds []record.Hold

	Workloads map[object.Key]Workload

	// Leftovers counts the inventory that is ours and not wanted. Reserved is the part that must stay for now, for another placement or for old pods.
	Leftovers, Reserved int
	// Undeleted says what keeps leftovers there.
	Undeleted []record.Finding
	// Deleted lists what was pruned under this grant.
	Deleted []object.Key
}

// NoteStamp adds one that is later than the assignment's, and reports whether it is the newest so far.
func (r *Report) NoteStamp(grant int64) (newest bool) {
	if i, known := slices.BinarySearch(r.Later, grant); !known {
		r.Later = slices.Insert(r.Later, i, grant)
	}
	newest, r.Ahead = grant > r.Ahead, max(r.Ahead, grant)
	return newest
}

// Query is one check of one stage of one run.
type Query struct {
	Run, Stage string
	// Source names a Prometheus server for PromQL, or else an endpoint for Path and Expect.
	Source, PromQL string
	Path, Expect   string
}

// Measurement is the answer to a Query.
type Measurement struct {
	// Time is when the query was sent, and Took how long the answer took.
	Time   time.Time
	Took   time.Duration
	Values []float64
	// Status is that of an endpoint's reply, and Expected is set if the reply is as it should be.
	Status   int
	Expected bool
	Error    string
}

// Edit asks who last changed a file, as of a commit.
type Edit struct{ Commit, File string }

// Author is the answer to an Edit. It is empty if that cannot be told.
type Author struct{ Commit, Name, Subject string }

// Answer is what became of a request for approval.
type Answer struct {
	Branch, URL string
	Number      int
	Error       string
	// ClosedBy is set if the pull request was closed without being merged.
	ClosedBy string
	// Gone is set once a finished request has been cleaned up. Approval then has whatever is known of the approver.
	Gone     bool
	Approval record.Approval
}

// Placed is an object on a cluster, with the marks that it was written with.
type Placed struct {
	object.Key
	Placement, Hash, Epoch string
	Grant                  int64
	JSON                   []byte
	// Release is set, in place of JSON, for what a chart's ledger says that the placement last released. Hash is then the chart's digest.
	Release *PlacedRelease
}

// PlacedRelease is a chart on a cluster.
type PlacedRelease struct {
	Private string
	// Own lists the objects that are not as any snapshot has them.
	Own []object.Key
}
