// Package record defines what the status branch stores. Values are copied on
// write: once a Fleet has been handed on, nothing in it changes.
package record

import (
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
)

// FormatVersion is the layout of the status branch that is written. Every earlier one is read too.
const FormatVersion = 2

// Fleet is the whole record.
type Fleet struct {
	Format     Format
	Ledger     Ledger
	Clusters   map[string]*Cluster
	Placements map[string]*Placement
}

// New returns the record of a first run.
func New(installation, epoch string) *Fleet {
	return &Fleet{
		Format:   Format{Version: FormatVersion, Installation: installation, Epoch: epoch},
		Clusters: map[string]*Cluster{}, Placements: map[string]*Placement{},
	}
}

// Format is format.yaml.
type Format struct {
	Version int `json:"version"`
	// Installation marks our objects on clusters.
	Installation string `json:"installation"`
	// Epoch tells this branch from an earlier one of the same name.
	Epoch string `json:"epoch"`
	// Shard is set if the branch holds only the placements with that label.
	Shard string `json:"shard,omitempty"`
}

// SameBranch reports whether two records are of one branch, which a migration does not change.
func (f Format) SameBranch(other Format) bool {
	f.Version = other.Version
	return f == other
}

// Ledger is fleet.yaml: what belongs to no one placement.
type Ledger struct {
	Source Source `json:"source"`
	// Grants is the number of the newest grant.
	Grants int64 `json:"grants"`
	// Windows are kept so that a freeze outlives a commit that breaks its file.
	Windows map[string]api.WindowSpec `json:"windows,omitempty"`
	// Arrivals gives the head at which each run and each approval was first seen.
	Arrivals map[string]int `json:"arrivals,omitempty"`
	// RetiredRuns are the names of finished runs that may not be used again, oldest first.
	RetiredRuns []string `json:"retiredRuns,omitempty"`
	// RetiredPlacements gives the next snapshot index of each removed placement, for the same reason.
	RetiredPlacements map[string]int `json:"retiredPlacements,omitempty"`
	// Halts are the stamps that no grant explains. The list is replaced, never changed.
	Halts []Halt `json:"halts,omitempty"`
	// Memory is sources.yaml: what each file and build last gave. It is the same pointer for as long as that does not change.
	Memory *Memory `json:"-"`
}

// Halt keeps every placement from writing to a cluster, for as long as one placement's objects there show an unexplained stamp.
type Halt struct {
	Cluster   string `json:"clusterName"`
	Placement string `json:"placementName"`
	// Grant is the newest that was in order when the stamp was found. Later grants must not hide it.
	Grant   int64  `json:"grant"`
	Message string `json:"message"`
}

// Location is where the manifests are, for links and for commands that write beside them.
type Location struct {
	// WebURL is the repository's page on its forge.
	WebURL string `json:"webURL,omitempty"`
	// Forge is its kind, if pull requests are opened there.
	Forge  string `json:"forge,omitempty"`
	Branch string `json:"branch"`
	Path   string `json:"path"`
}

// Source is what is known of the source branch.
type Source struct {
	Location `json:",inline"`
	Revision string `json:"revision,omitempty"`
	// ReadTime is when Revision was taken up.
	ReadTime time.Time `json:"readTime,omitzero"`
	// Remotes are the charts, sources and bases that the head was read with.
	Remotes []api.Pin `json:"remotes,omitempty"`
	// Heads counts the heads seen, and the moves of their remotes.
	Heads    int           `json:"heads"`
	Problems []api.Problem `json:"problems,omitempty"`
	// Error is why the source cannot be fetched, since ErrorTime.
	Error     string     `json:"error,omitempty"`
	ErrorTime time.Time  `json:"errorTime,omitzero"`
	Unchanged *Unchanged `json:"unchanged,omitempty"`
}

// Unchanged names snapshots that a later commit than their own was found to give as they are, secret values included. It is never changed.
type Unchanged struct {
	Revision string `json:"revision"`
	// Snapshots are by placement.
	Snapshots map[string]int `json:"snapshotIndexes"`
}

// Lists reports whether the commit has all of a snapshot. It has neither guests, nor the values that a rollback has kept.
func (u *Unchanged) Lists(placement string, snapshot *Snapshot) bool {
	if u == nil || snapshot.Kept != nil || len(snapshot.Guests) > 0 {
		return false
	}
	index, listed := u.Snapshots[placement]
	return listed && index == snapshot.Index
}

// Cluster is the last valid description of a member.
type Cluster struct {
	Name       string            `json:"name"`
	Labels     map[string]string `json:"labels,omitempty"`
	HeldUntil  time.Time         `json:"heldUntil,omitzero"`
	HoldReason string            `json:"holdReason,omitempty"`
	// Identity is the UID of its kube-system Namespace, once that is known.
	Identity string `json:"identity,omitempty"`
}

// Status is the status of a condition.
type Status string

// The three statuses.
const (
	True    Status = "True"
	False   Status = "False"
	Unknown Status = "Unknown"
)

// Condition has the shape that Kubernetes gives it.
type Condition struct {
	Type               string    `json:"type"`
	Status             Status    `json:"status"`
	Reason             string    `json:"reason,omitempty"`
	Message            string    `json:"message,omitempty"`
	LastTransitionTime time.Time `json:"lastTransitionTime"`
}

// Conditions is a list with one entry for each type.
type Conditions []Condition

// Get returns the condition of a type, or the zero value.
func (cs Conditions) Get(kind string) Condition {
	if i := slices.IndexFunc(cs, func(c Condition) bool { return c.Type == kind }); i >= 0 {
		return cs[i]
	}
	return Condition{}
}

// Become returns the wanted conditions, each dated from when its status last changed.
func (cs Conditions) Become(now time.Time, wanted ...Condition) Conditions {
	for i, c := range wanted {
		wanted[i].LastTransitionTime = now
		if old := cs.Get(c.Type); old.Status == c.Status {
			wanted[i].LastTransitionTime = old.LastTransitionTime
		}
	}
	if slices.Equal(cs, wanted) {
		return cs
	}
	// The copy lets callers keep wanted on the stack.
	return append(Conditions(nil), wanted...)
}

// Weight says how much an event matters.
type Weight int

// Weights, from least to most.
const (
	Detail Weight = iota
	Milestone
	Trouble
)

// Event is one line of the rollout's story, for logs and commit messages.
type Event struct {
	Weight    Weight
	Placement string
	Run       string
	Message   string
}

func (e Event) String() string {
	if e.Placement == "" {
		return e.Message
	}
	return e.Placement + ": " + e.Message
}

// Pins lists those of every snapshot, oldest first.
func (f *Fleet) Pins() (pins []api.Pin) {
	var snapshots []Snapshot
	for _, p := range f.SortedPlacements() {
		snapshots = append(snapshots, slices.DeleteFunc(slices.Clone(p.Snapshots), func(s Snapshot) bool { return s.Sources == nil })...)
	}
	slices.SortStableFunc(snapshots, func(a, b Snapshot) int { return a.Created.Compare(b.Created) })
	for _, snapshot := range snapshots {
		pins = append(pins, snapshot.Sources...)
	}
	return pins
}

// LabelsOf returns a cluster's labels. One that has left the fleet has none.
func (f *Fleet) LabelsOf(cluster string) map[string]string {
	if c := f.Clusters[cluster]; c != nil {
		return c.Labels
	}
	return nil
}
