package status

import (
	"fmt"
	"maps"
	"path"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/remote/git"
	"github.com/fleetwave/fleetwave/status/internal/pages"
)

// maxFileSize is the largest file that is pushed. A forge such as GitHub refuses a push with a larger one.
const maxFileSize = 100 << 20

// snapshotList is snapshots.yaml.
type snapshotList struct {
	Snapshots []record.Snapshot `json:"snapshots"`
}

func withHistory(v record.Versions) record.Versions {
	if v.History == nil {
		v.History = []record.Entry{}
	}
	return v
}

// encoder keeps the first error, so that writing can go on without a test at each step.
type encoder struct {
	base    state
	changes git.Changes
	// objectFiles are by placement, as they are after the changes.
	objectFiles map[string]objectFiles
	lines       nameLines
	// status is the space in which each status file is put together.
	status []byte
	err    error
}

// encode returns the files that turn a state into the next record, in the newest format, and the object
// files that there are then. Unchanged parts share pointers, so its cost follows the change.
func encode(base state, next *record.Fleet) (git.Changes, map[string]objectFiles, error) {
	e := &encoder{base: base, changes: git.Changes{}, objectFiles: map[string]objectFiles{}, lines: nameLines{}}
	maps.Copy(e.objectFiles, base.objects)
	format := next.Format
	format.Version = record.FormatVersion
	e.marshal(formatFile, format)
	e.marshal(ledgerFile, next.Ledger)
	if memory := next.Ledger.Memory; memory != nil && memory != base.fleet.Ledger.Memory {
		e.marshal(sourcesFile, memory)
	}
	e.write(pageFile, pages.Fleet(next))
	e.placements(base.fleet, next)
	e.clusters(base.fleet, next)
	return e.changes, e.objectFiles, e.err
}

func (e *encoder) fail(name string, err error) {
	if e.err == nil {
		e.err = fmt.Errorf("%s cannot be stored, so nothing was pushed: %w", name, err)
	}
}

func (e *encoder) fits(name string, size int) bool {
	if size > maxFileSize {
		e.fail(name, fmt.Errorf("it is larger than %d MiB, the limit for a file of the status branch; "+
			"make the object or the placement smaller, and start Fleetwave again", maxFileSize>>20))
	}
	return size <= maxFileSize
}

func (e *encoder) write(name string, data []byte) {
	if e.fits(name, len(data)) {
		e.changes[name] = git.File(data)
	}
}

func (e *encoder) marshal(name string, v any) { e.write(name, toYAML(v)) }

// remove yields to a write, since a run that never started may move to another placement in one commit.
func (e *encoder) remove(name string) {
	if _, written := e.changes[name]; !written {
		e.changes[name] = nil
	}
}

func (e *encoder) clusters(old, next *record.Fleet) {
	for name := range old.Clusters {
		if next.Clusters[name] == nil {
			e.remove(path.Join(record.ClusterDir(name), clusterFile))
		}
	}
	for name, c := range next.Clusters {
		if old.Clusters[name] != c {
			e.marshal(path.Join(record.ClusterDir(name), clusterFile), c)
		}
	}
}

func (e *encoder) placements(old, next *record.Fleet) {
	for id, p := range old.Placements {
		if next.Placements[id] == nil {
			e.remove(record.PlacementDir(id))
			e.removeParts(p, &record.Placement{})
			delete(e.objectFiles, id)
		}
	}
	for id, p := range next.Placements {
		before := old.Placements[id]
		if before == nil {
			before = &record.Placement{}
		}
		if before != p {
			e.removeParts(before, p)
			e.archives(before, p)
			e.placement(next, before, p)
		}
		if e.base.outdated {
			e.migrate(p)
		} else if before != p {
			e.snapshots(before, p)
		}
	}
}

func (e *encoder) removeParts(before, p *record.Placement) {
	for _, snapshot := range before.Snapshots {
		if p.Snapshot(snapshot.Index) == nil {
			e.remove(snapshotFile(before.ID, snapshot.Index, 0))
			e.remove(snapshotDir(before.ID, snapshot.Index))
		}
	}
	for _, run := range before.Runs {
		if p.Run(run.ID) == nil {
			e.remove(record.RunFile(run.ID))
			e.remove(record.RunPage(before.ID, run.ID))
		}
	}
	for _, b := range before.Status.Bindings {
		if now := p.Binding(b.Cluster); now == nil || now.Untouched() && !b.Untouched() {
			e.remove(record.BindingFile(b.Cluster, before.ID))
		}
	}
}

func (e *encoder) placement(fleet *record.Fleet, before, p *record.Placement) {
	dir := record.PlacementDir(p.ID)
	e.status = appendStatus(e.status[:0], p, e.lines)
	e.write(path.Join(dir, statusFile), e.status)
	e.marshal(path.Join(dir, historyFile), withHistory(p.Versions))
	e.marshal(path.Join(dir, snapshotsFile), snapshotList{p.Snapshots})
	e.write(path.Join(dir, pageFile), pages.Placement(fleet, p))
	for _, run := range p.Runs {
		if before.Run(run.ID) != run {
			e.marshal(record.RunFile(run.ID), run)
			e.write(record.RunPage(p.ID, run.ID), pages.Run(fleet, p, run))
		}
	}
	e.bindingFiles(before, p)
}
