package status

import (
	"fmt"
	"path"
	"reflect"

	"github.com/fleetwave/fleetwave/internal/git"
	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/record"
	"github.com/fleetwave/fleetwave/internal/yamldoc"
	"github.com/fleetwave/fleetwave/status/internal/pages"
)

// The fixed names on the branch.
const (
	formatFile    = "format.yaml"
	ledgerFile    = "fleet.yaml"
	pageFile      = "README.md"
	statusFile    = "status.yaml"
	historyFile   = "history.yaml"
	indexFile     = "snapshots.yaml"
	manifestsFile = "manifests.yaml"
	clusterFile   = "cluster.yaml"
)

func snapshotFile(placement string, index int) string {
	return path.Join(record.PlacementDir(placement), "snapshots", fmt.Sprintf("%d.yaml", index))
}

// snapshotIndex is snapshots.yaml.
type snapshotIndex struct {
	Snapshots []record.Snapshot `json:"snapshots"`
}

// bindingRecord is a placement's file in a cluster's folder.
type bindingRecord struct {
	Cluster         string        `json:"clusterName"`
	Placement       string        `json:"placement"`
	Version         string        `json:"version,omitempty"`
	Health          record.Health `json:"health,omitempty"`
	record.Versions `json:",inline"`
}

func marshal(v any) *git.Content { return git.File(yamldoc.FromJSON(object.Encode(v))) }

func withHistory(v record.Versions) record.Versions {
	if v.History == nil {
		v.History = []record.Entry{}
	}
	return v
}

// encode returns the files that differ between two records. Unchanged parts share pointers, so its cost follows the change.
func encode(old, next *record.Fleet) git.Changes {
	changes := git.Changes{formatFile: marshal(next.Format), ledgerFile: marshal(next.Ledger), pageFile: git.File(pages.Fleet(next))}
	for id, p := range old.Placements {
		if next.Placements[id] == nil {
			changes[record.PlacementDir(id)] = nil
			removeParts(changes, p, &record.Placement{})
		}
	}
	for id, p := range next.Placements {
		before := old.Placements[id]
		if before == nil {
			before = &record.Placement{}
		}
		if before != p {
			removeParts(changes, before, p)
			encodePlacement(changes, next, before, p)
		}
	}
	for name := range old.Clusters {
		changes[path.Join(record.ClusterDir(name), clusterFile)] = nil
	}
	for name, c := range next.Clusters {
		file := path.Join(record.ClusterDir(name), clusterFile)
		if delete(changes, file); old.Clusters[name] != c {
			changes[file] = marshal(c)
		}
	}
	return changes
}

func removeParts(changes git.Changes, before, p *record.Placement) {
	remove := func(name string) {
		// A run that never started may have moved to another placement in the same commit.
		if _, written := changes[name]; !written {
			changes[name] = nil
		}
	}
	for _, snapshot := range before.Snapshots {
		if p.Snapshot(snapshot.Index) == nil {
			remove(snapshotFile(before.ID, snapshot.Index))
		}
	}
	for _, run := range before.Runs {
		if p.Run(run.ID) == nil {
			remove(record.RunFile(run.ID))
			remove(record.RunPage(before.ID, run.ID))
		}
	}
	for _, b := range before.Status.Bindings {
		if now := p.Binding(b.Cluster); now == nil || now.Untouched() && !b.Untouched() {
			remove(record.BindingFile(b.Cluster, before.ID))
		}
	}
}

func encodePlacement(changes git.Changes, fleet *record.Fleet, before, p *record.Placement) {
	dir := record.PlacementDir(p.ID)
	changes[path.Join(dir, statusFile)] = marshal(p)
	changes[path.Join(dir, historyFile)] = marshal(withHistory(p.Versions))
	changes[path.Join(dir, indexFile)] = marshal(snapshotIndex{p.Snapshots})
	changes[path.Join(dir, pageFile)] = git.File(pages.Placement(fleet, p))
	for _, snapshot := range p.Snapshots {
		if before.Snapshot(snapshot.Index) == nil {
			changes[snapshotFile(p.ID, snapshot.Index)] = git.File(snapshot.Content.Marshal())
		}
	}
	// The same blob under a name that stays, so that a release shows as a diff.
	if latest := p.Latest(); latest != nil && !reflect.DeepEqual(before.Status.Latest, p.Status.Latest) {
		changes[path.Join(dir, manifestsFile)] = git.File(latest.Content.Marshal())
	}
	for _, run := range p.Runs {
		if before.Run(run.ID) != run {
			changes[record.RunFile(run.ID)] = marshal(run)
			changes[record.RunPage(p.ID, run.ID)] = git.File(pages.Run(fleet, p, run))
		}
	}
	for _, b := range p.Status.Bindings {
		if was := before.Binding(b.Cluster); !b.Untouched() && (was == nil || was.Health != b.Health || !reflect.DeepEqual(was.Versions, b.Versions)) {
			changes[record.BindingFile(b.Cluster, p.ID)] = marshal(bindingRecord{b.Cluster, p.ID, b.Version, b.Health, withHistory(b.Versions)})
		}
	}
}
