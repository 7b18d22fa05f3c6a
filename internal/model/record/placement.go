package record

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Placement is status.yaml, with the files that go with it.
type Placement struct {
	ID string `json:"name"`
	// Spec and Policy are the last valid ones.
	Spec         api.PlacementSpec      `json:"spec"`
	Policy       *api.RolloutPolicySpec `json:"rolloutPolicy,omitempty"`
	TakeOverFrom string                 `json:"takeOverFrom,omitempty"`
	Imported     *api.Imported          `json:"imported,omitempty"`
	Status       PlacementStatus        `json:"status"`

	// Snapshots and Runs are oldest first.
	Snapshots []Snapshot `json:"-"`
	Runs      []*Run     `json:"-"`
	Versions  Versions   `json:"-"`
	// Compared is the head that Snapshots were last brought up to date with, by this process.
	Compared string `json:"-"`
}

// Phase sums up a placement.
type Phase string

// The phases of a placement.
const (
	Current     Phase = "Current"
	Updating    Phase = "Updating"
	Waiting     Phase = "Waiting"
	Degraded    Phase = "Degraded"
	Failed      Phase = "Failed"
	Invalid     Phase = "Invalid"
	Terminating Phase = "Terminating"
)

// PlacementStatus has KubeFleet's fields, and what a hub would keep in other objects.
type PlacementStatus struct {
	Phase                 Phase         `json:"phase"`
	Message               string        `json:"message,omitempty"`
	Wait                  Wait          `json:"waitingFor,omitzero"`
	Problems              []api.Problem `json:"problems,omitempty"`
	Conditions            Conditions    `json:"conditions,omitempty"`
	ObservedResourceIndex string        `json:"observedResourceIndex,omitempty"`
	SelectedResources     []Resource    `json:"selectedResources,omitempty"`

	Terminating bool `json:"terminating,omitempty"`
	// Comparing is set while a new head waits for the earlier commits that it must be compared with.
	Comparing bool `json:"comparing,omitempty"`
	// Relabelled lists the clusters whose new labels get a snapshot once the release in flight has ended.
	Relabelled []string `json:"relabelledClusters,omitempty"`
	// Latest is the snapshot of the source's head, if there has been a valid one.
	Latest    *int `json:"latestSnapshotIndex,omitempty"`
	NextIndex int  `json:"nextSnapshotIndex"`
	// Orders counts runs and rolling targets. The one with the higher order is the newer.
	Orders      int    `json:"orders"`
	PolicyHash  string `json:"policyHash,omitempty"`
	PolicyIndex int    `json:"policySnapshotIndex"`
	// Target is where a rolling update is going.
	Target *Target `json:"target,omitempty"`
	// Strategy is that of the newest run. Rollbacks and withdrawal follow it.
	Strategy  *api.StrategySpec `json:"stagedUpdateStrategy,omitempty"`
	Cleared   []Clearance       `json:"clearedStages,omitempty"`
	Deletion  *Deletion         `json:"deletion,omitempty"`
	StepGates []StepGate        `json:"stepApprovals,omitempty"`
	Requests  []Request         `json:"approvalRequests,omitempty"`
	Evictions []Eviction        `json:"evictions,omitempty"`
	// Pauses are replaced, never changed.
	Pauses []Pause `json:"pauses,omitempty"`

	// Bindings are sorted by cluster.
	Bindings []*Binding `json:"placementStatuses,omitempty"`
}

// Resource names a selected object.
type Resource struct {
	object.Key `json:",inline"`
	Version    string `json:"version"`
	Envelope   string `json:"envelope,omitempty"`
}

// Reason is what a rollout waits for.
type Reason string

// The reasons for waiting.
const (
	ForClusters   Reason = "Clusters"
	ForApproval   Reason = "Approval"
	ForTime       Reason = "TimedWait"
	ForChecks     Reason = "Checks"
	ForHealth     Reason = "Health"
	ForWindow     Reason = "Window"
	ForHold       Reason = "Hold"
	ForPause      Reason = "Pause"
	ForGroup      Reason = "Group"
	ForDependency Reason = "Dependency"
	ForOlderRun   Reason = "OlderRun"
	ForSource     Reason = "Source"
	ForState      Reason = "State"
	ForRun        Reason = "Run"
	ForBudget     Reason = "Budget"
	ForScheduling Reason = "Scheduling"
)

// Wait says why a rollout is not moving on. The zero value means that nothing is awaited.
type Wait struct {
	Reason  Reason    `json:"reason"`
	Message string    `json:"message"`
	Until   time.Time `json:"until,omitzero"`
}

func (w Wait) String() string {
	if w.Until.IsZero() {
		return w.Message
	}
	return w.Message + " until " + w.Until.UTC().Format(time.RFC3339)
}

// Reading is Snapshot.Reading for new snapshots. It rises when an unchanged commit would give other content.
const Reading = 1

// Snapshot is one version of a placement's content.
type Snapshot struct {
	Index    int       `json:"index"`
	Version  string    `json:"version"`
	Revision string    `json:"revision"`
	Created  time.Time `json:"createdTime"`
	// Committed is when the change was made that it is for. Lead times count from that.
	Committed time.Time `json:"committedTime,omitzero"`
	// Sources are what the content has from outside the repository. The list is replaced, never changed.
	Sources []api.Pin `json:"sources,omitempty"`
	// Verified is set if an allowed signer signed the revision.
	Verified bool `json:"verified,omitempty"`
	// Digest is what an approval is bound to.
	Digest string `json:"digest"`
	// ContentDigest detects a damaged snapshot file.
	ContentDigest string `json:"contentDigest"`
	// SecretsRevision is the commit at which secret values last changed, and then a key for its Sources, if any.
	SecretsRevision string `json:"secretsRevision,omitempty"`
	// SecretsChanged gives, for each object whose secret values have changed, the snapshot at which they last did. It is never changed.
	SecretsChanged map[string]int    `json:"secretsChanged,omitempty"`
	ApplyStrategy  api.ApplyStrategy `json:"applyStrategy,omitzero"`
	// Launched is set once a run or a rolling update has taken the snapshot up.
	Launched bool `json:"launched,omitempty"`
	// Blocked says why the content does not roll out by itself.
	Blocked       string   `json:"blocked,omitempty"`
	ClearedStages []string `json:"clearedStages,omitempty"`
	// SecretsLost is set while the commit that holds the secret values is gone.
	SecretsLost bool `json:"secretsLost,omitempty"`
	// Lacks names the Sources that hold them, if that is what cannot be fetched.
	Lacks string `json:"lacks,omitempty"`
	// Reading counts the ways in which Fleetwave has read commits. It is 0 for a snapshot that was made in status format 1.
	Reading int `json:"reading,omitempty"`
	// Hotfix is set if the snapshot was made for a run that names a revision, and not from the head.
	Hotfix bool `json:"hotfix,omitempty"`
	// Author wrote the commit of a hotfix.
	Author string `json:"author,omitempty"`
	// Kept is set if the snapshot was made for a rollback that keeps the newest secret values.
	Kept *Kept `json:"keptSecrets,omitempty"`
	// Dependencies gives, for each placement in dependsOn, its snapshot of the same commit. That is nil
	// until the placement has been valid at that commit or a later one. It is replaced, never changed.
	Dependencies map[string]*int `json:"dependencies,omitempty"`
	// Labels pins, for each cluster, the labels that rendering reads. It is replaced, never changed.
	Labels map[string]map[string]string `json:"clusterLabels,omitempty"`
	// Guests came after the commit, and its charts have been rendered for them too. It is replaced, never changed.
	Guests []string `json:"guests,omitempty"`

	Content *contents.Content `json:"-"`
	// Restored is set once this process has looked for the secret values.
	Restored bool `json:"-"`
	// TriedLater is set once it has looked for them in the commit that Unchanged names.
	TriedLater bool `json:"-"`
	// Retry and Reinvite are when to do that again, and to try again for Invited, as a remote was missing. Tried is the head at which both were last brought forward.
	Retry, Reinvite time.Time `json:"-"`
	Tried           string    `json:"-"`
	// Invited are the guests that this process last tried to render it for.
	Invited []string `json:"-"`
	// Reread is what today's reading makes of the commit, for a snapshot of an earlier one. Sought is set once it has been looked for.
	Reread *contents.Content `json:"-"`
	Sought bool              `json:"-"`
}

// Kept says what a snapshot is a copy of, and where its secret values come from. It is never changed.
type Kept struct {
	Original int `json:"originalSnapshotIndex"`
	Release  `json:",inline"`
	Sources  []api.Pin `json:"sources,omitempty"`
}

// SameSecret reports whether the record alone shows that two snapshots have the same secret values in an object.
func (s *Snapshot) SameSecret(other *Snapshot, key object.Key) bool {
	// Snapshots of status format 1 do not say which objects have changed.
	told := !maps.Equal(s.SecretsChanged, other.SecretsChanged) && s.Reading == Reading && other.Reading == Reading
	return s.SecretsRevision == other.SecretsRevision || told && s.SecretsChanged[key.String()] == other.SecretsChanged[key.String()]
}

// Rank orders snapshots by the age of their content.
func (s *Snapshot) Rank() int {
	if s.Kept != nil {
		return s.Kept.Original
	}
	return s.Index
}

// RankOf is Rank for an index, whose snapshot may be gone.
func (p *Placement) RankOf(index int) int {
	if snapshot := p.Snapshot(index); snapshot != nil {
		return snapshot.Rank()
	}
	return index
}

// For renders the snapshot for a cluster.
func (s *Snapshot) For(cluster string) *contents.Rendering {
	return s.Content.For(cluster, s.Labels[cluster])
}

// Comparable returns the content as today's reading gives it, where that is known.
func (s *Snapshot) Comparable() *contents.Content { return cmp.Or(s.Reread, s.Content) }

// Target is the goal of a rolling update.
type Target struct {
	Snapshot int `json:"snapshotIndex"`
	Order    int `json:"order"`
	// Run names the Rollback that set the target, if one did.
	Run     string `json:"run,omitempty"`
	Reached bool   `json:"reached,omitempty"`
	// Failure is why the target goes no further. The clusters that got it are returned, unless Stays is set.
	Failure string `json:"failure,omitempty"`
	Stays   bool   `json:"stays,omitempty"`
	// ByHand is set if a person has asked for that return.
	ByHand bool `json:"byHand,omitempty"`
	// Again is set for a retry, which is sent anew to the clusters that have the snapshot and were never healthy on it.
	Again bool `json:"again,omitempty"`
	// Waived is why windows do not bind it, or "".
	Waived string `json:"waived,omitempty"`
}

// Clearance is the newest content that has passed the gates before a stage and come up healthy in it.
type Clearance struct {
	Stage    string                `json:"stage"`
	Selector *metav1.LabelSelector `json:"labelSelector,omitempty"`
	Snapshot int                   `json:"snapshotIndex"`
	Run      string                `json:"run"`
	Order    int                   `json:"order"`
}

// Deletion is a list that is over the deletion budget.
type Deletion struct {
	Name     string       `json:"approvalRequestName"`
	Digest   string       `json:"digest"`
	Message  string       `json:"message"`
	Objects  []object.Key `json:"objects,omitempty"`
	Clusters []string     `json:"clusters,omitempty"`
	Approval Approval     `json:"approval,omitzero"`
}

// Gate returns the gate that releases the deletion.
func (d *Deletion) Gate(placement string) Gate {
	return Gate{Name: d.Name, Run: placement, Stage: api.DeletionStage, Digest: d.Digest}
}

// Holding reports whether deletions must wait.
func (d *Deletion) Holding() bool { return d != nil && !d.Approval.Given() }

// Approval says when a gate was passed, and on whose word.
type Approval struct {
	Time time.Time `json:"time,omitzero"`
	File string    `json:"file,omitempty"`
	// Commit brought the file. By merged it, or else wrote that commit.
	Commit    string   `json:"commit,omitempty"`
	By        string   `json:"by,omitempty"`
	Reviewers []string `json:"reviewers,omitempty"`
	URL       string   `json:"url,omitempty"`
}

// Given reports whether the approval has arrived.
func (a Approval) Given() bool { return !a.Time.IsZero() }

// Gate identifies an approval, and the content that it covers.
type Gate struct {
	// Name is the ID of the approval's manifest.
	Name string `json:"name"`
	// Run is the ID of the run or, for a deletion, of the placement.
	Run    string `json:"run"`
	Stage  string `json:"stage"`
	Digest string `json:"digest"`
}

// Request is an approval branch, with its pull request, that may exist.
type Request struct {
	Gate    `json:",inline"`
	Created time.Time `json:"createdTime"`
	// Finished requests are closed and their branches deleted; then they leave the record.
	Finished bool   `json:"finished,omitempty"`
	Branch   string `json:"branch,omitempty"`
	URL      string `json:"url,omitempty"`
	// Number is the pull request's, once it is open. An older one may have had the same branch.
	Number int `json:"number,omitempty"`
	// File is the approval's file, once it has arrived.
	File  string `json:"file,omitempty"`
	Error string `json:"error,omitempty"`
}

// Eviction is the verdict on an eviction, which is judged once.
type Eviction struct {
	Name       string     `json:"name"`
	Cluster    string     `json:"clusterName"`
	Conditions Conditions `json:"conditions"`
}

// Rules returns the rollout policy, which is empty if there is none.
func (p *Placement) Rules() api.RolloutPolicySpec {
	if p.Policy == nil {
		return api.RolloutPolicySpec{}
	}
	return *p.Policy
}

// Snapshot returns a retained snapshot, or nil.
func (p *Placement) Snapshot(index int) *Snapshot {
	if i, ok := slices.BinarySearchFunc(p.Snapshots, index, func(s Snapshot, index int) int { return s.Index - index }); ok {
		return &p.Snapshots[i]
	}
	return nil
}

// Latest returns the snapshot of the source's head, or nil.
func (p *Placement) Latest() *Snapshot {
	if p.Status.Latest == nil {
		return nil
	}
	return p.Snapshot(*p.Status.Latest)
}

// Binding returns the binding for a cluster, or nil. A nil placement has none.
func (p *Placement) Binding(cluster string) *Binding {
	if p == nil {
		return nil
	}
	if i, ok := slices.BinarySearchFunc(p.Status.Bindings, cluster, func(b *Binding, name string) int { return cmp.Compare(b.Cluster, name) }); ok {
		return p.Status.Bindings[i]
	}
	return nil
}

// Run returns a run by its ID, or nil.
func (p *Placement) Run(id string) *Run {
	if i := slices.IndexFunc(p.Runs, func(r *Run) bool { return r.ID == id }); i >= 0 {
		return p.Runs[i]
	}
	return nil
}

// GoesBack reports whether a grant is for a return to earlier content, by hand or after a failure.
func (p *Placement) GoesBack(g Grant) bool {
	run := p.Run(g.Run)
	return g.Revert || run != nil && run.Trigger == ByRollback
}

// ApprovalOf returns the place on record for a gate's approval, or nil.
func (p *Placement) ApprovalOf(gate Gate) *Approval {
	if deletion := p.Status.Deletion; deletion != nil && deletion.Gate(p.ID) == gate {
		return &deletion.Approval
	}
	if step := p.StepGate(gate); step != nil {
		return &step.Approval
	}
	if run := p.Run(gate.Run); run != nil {
		for stage, task := range run.Approvals {
			if run.Gate(stage, task) == gate {
				return &task.Approval
			}
		}
	}
	return nil
}

// SnapshotsInUse returns the indexes that something on record still refers to.
func (p *Placement) SnapshotsInUse() map[int]bool {
	used := map[int]bool{}
	mark := func(indexes ...*int) {
		for _, index := range indexes {
			if index != nil {
				used[*index] = true
			}
		}
	}
	mark(p.Status.Latest)
	if p.Status.Target != nil {
		mark(&p.Status.Target.Snapshot)
	}
	for _, c := range p.Status.Cleared {
		mark(&c.Snapshot)
	}
	for _, b := range p.Status.Bindings {
		mark(b.Previous, b.Current.Snapshot)
		for _, index := range b.Inventory {
			used[index] = true
		}
		for _, batch := range b.Batches {
			mark(&batch.From, &batch.To)
		}
		for _, g := range b.Grants {
			mark(g.Snapshot)
		}
	}
	for _, run := range p.Runs {
		if !run.Settled {
			mark(run.Snapshot)
			for _, stage := range run.Status.Stages {
				if stage.ClearedBefore != nil {
					mark(&stage.ClearedBefore.Snapshot)
				}
			}
		}
	}
	return used
}
