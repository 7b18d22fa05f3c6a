package status

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
)

// ErrUnusable means that the branch was read, and cannot be trusted. Trying again will not help.
var ErrUnusable = errors.New("the status branch cannot be used")

// ErrTooNew is the ErrUnusable of a branch that a later release has written.
var ErrTooNew = fmt.Errorf("%w", ErrUnusable)

// ErrForeign is the ErrUnusable of a branch that is no status branch at all.
var ErrForeign = fmt.Errorf("%w: it has no %s, so Fleetwave did not write it; name another with --status-branch", ErrUnusable, formatFile)

var (
	statusPath  = regexp.MustCompile(`^(namespaces/[^/]+/)?placements/[^/]+/` + statusFile + `$`)
	runPath     = regexp.MustCompile(`^(namespaces/[^/]+/)?runs/[^/]+\.yaml$`)
	clusterPath = regexp.MustCompile(`^clusters/[^/]+/` + clusterFile + `$`)
)

// decoder keeps the first error, so that reading can go on without a test at each step.
type decoder struct {
	// names are sorted. Files are loaded one at a time, since together they can be large.
	names []string
	load  func(name string) []byte
	err   error

	format int
	lines  nameLines
	// objectFiles are by placement.
	objectFiles map[string]objectFiles
}

func (d *decoder) has(name string) bool {
	_, found := slices.BinarySearch(d.names, name)
	return found
}

func (d *decoder) matching(pattern *regexp.Regexp) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, name := range d.names {
			if pattern.MatchString(name) && !yield(name) {
				return
			}
		}
	}
}

// under returns the files below a folder.
func (d *decoder) under(dir string) []string {
	start, _ := slices.BinarySearch(d.names, dir+"/")
	end := start
	for end < len(d.names) && strings.HasPrefix(d.names[end], dir+"/") {
		end++
	}
	return d.names[start:end]
}

func (d *decoder) fail(name, format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("%w: %s: %s; restore the file from the branch's history, or see `fleetwave rebuild`", ErrUnusable, name, fmt.Sprintf(format, args...))
	}
}

const missingFile = "the file is missing"

func (d *decoder) read(name string, into any) {
	if d.has(name) {
		d.parse(name, d.load(name), into)
	} else {
		d.fail(name, missingFile)
	}
}

func (d *decoder) parse(name string, text []byte, into any) {
	if err := yamldoc.DecodeOwn(text, into); err != nil {
		d.fail(name, "%v", err)
	}
}

// decodeFrom reads a branch of any format up to ours. The state that it returns has no tip.
func decodeFrom(names []string, load func(string) []byte) (state, error) {
	d := &decoder{names: names, load: load, lines: nameLines{}, objectFiles: map[string]objectFiles{}}
	fleet, err := d.begin()
	if err != nil {
		return state{}, err
	}
	if d.read(ledgerFile, &fleet.Ledger); d.has(sourcesFile) {
		d.read(sourcesFile, &fleet.Ledger.Memory)
	}
	for _, name := range names {
		switch {
		case clusterPath.MatchString(name):
			var c record.Cluster
			d.read(name, &c)
			fleet.Clusters[c.Name] = &c
		case statusPath.MatchString(name):
			p := d.placement(name)
			fleet.Placements[p.ID] = p
		}
	}
	for name := range d.matching(runPath) {
		if run, id := d.run(name); fleet.Placements[id] != nil {
			fleet.Placements[id].Runs = append(fleet.Placements[id].Runs, run)
		} else {
			d.fail(name, misplacedRun)
		}
	}
	for _, p := range fleet.Placements {
		slices.SortFunc(p.Runs, func(a, b *record.Run) int { return cmp.Compare(a.Order, b.Order) })
		d.checkSnapshots(p)
		d.checkBindings(fleet, p)
	}
	if d.err != nil {
		return state{}, d.err
	}
	return state{fleet: fleet, objects: d.objectFiles, outdated: d.format < record.FormatVersion}, nil
}

// begin returns an empty record of the branch's format.
func (d *decoder) begin() (*record.Fleet, error) {
	if !d.has(formatFile) {
		return nil, ErrForeign
	}
	fleet := record.New("", "")
	fleet.Format.Version = 0
	switch d.read(formatFile, &fleet.Format); {
	case fleet.Format.Version > record.FormatVersion:
		return nil, fmt.Errorf("%w: it has format %d, and this release reads up to %d; upgrade Fleetwave", ErrTooNew, fleet.Format.Version, record.FormatVersion)
	case fleet.Format.Version < 1 || fleet.Format.Installation == "" || fleet.Format.Epoch == "":
		d.fail(formatFile, "version, installation and epoch are required")
	}
	d.format = fleet.Format.Version
	return fleet, nil
}

// outline reads a placement without its runs, its snapshots' content and its clusters' own files.
func (d *decoder) outline(name string) *record.Placement {
	p, dir := d.status(name), path.Dir(name)
	if record.PlacementDir(p.ID) != dir {
		d.fail(name, "its name does not fit its folder")
	}
	if slices.ContainsFunc(p.Status.Bindings, isEmpty) {
		d.fail(name, "a binding is empty")
		p.Status.Bindings = nil
	}
	var list snapshotList
	d.read(path.Join(dir, historyFile), &p.Versions)
	d.read(path.Join(dir, snapshotsFile), &list)
	p.Snapshots = list.Snapshots
	return p
}

func (d *decoder) placement(name string) *record.Placement {
	p := d.outline(name)
	d.snapshots(p)
	d.bindingFiles(p)
	p.Compact()
	p.ShareBindings(nil)
	return p
}

const misplacedRun = "its name or its placement does not fit the branch"

// run returns a run with the ID of its placement, which is "" if the file is damaged.
func (d *decoder) run(name string) (run *record.Run, placement string) {
	run = &record.Run{}
	switch d.read(name, run); {
	case record.RunFile(run.ID) != name:
		d.fail(name, misplacedRun)
	case len(run.Status.Stages) > len(run.Status.Strategy.Stages):
		d.fail(name, "its stages do not fit its strategy")
	case run.Snapshot == nil && (run.Trigger == record.BySnapshot || run.Started() && run.Trigger != record.ByDrop && run.Trigger != record.ByRemoval):
		d.fail(name, "it names no snapshot")
	default:
		namespace, _ := api.SplitID(run.ID)
		placement = api.JoinID(namespace, run.Spec.PlacementName)
	}
	return run, placement
}

// checkSnapshots and checkBindings hold the record to what the deciding code takes for granted.
func (d *decoder) checkSnapshots(p *record.Placement) {
	name := path.Join(record.PlacementDir(p.ID), statusFile)
	for i := 1; i < len(p.Snapshots); i++ {
		if p.Snapshots[i-1].Index >= p.Snapshots[i].Index {
			d.fail(path.Join(path.Dir(name), snapshotsFile), "snapshots are out of order")
		}
	}
	for index := range p.SnapshotsInUse() {
		if p.Snapshot(index) == nil {
			d.fail(name, "snapshot %d is in use, and is missing", index)
		}
	}
}

func (d *decoder) checkBindings(fleet *record.Fleet, p *record.Placement) {
	name := path.Join(record.PlacementDir(p.ID), statusFile)
	for i, b := range p.Status.Bindings {
		if i > 0 && p.Status.Bindings[i-1].Cluster >= b.Cluster {
			d.fail(name, "bindings are out of order")
		}
		for _, batch := range b.Batches {
			lacks := func(index int) bool {
				return p.Snapshot(index) == nil || !p.Snapshot(index).Content.Holds(batch.Workload) || !slices.Contains(b.Inventory, index)
			}
			if b.Current.Snapshot == nil || lacks(batch.From) || lacks(batch.To) {
				d.fail(name, "the batch of %s on %s does not fit its snapshots", batch.Workload, b.Cluster)
			}
		}
		if slices.ContainsFunc(append(slices.Clone(b.Grants), b.Current), func(g record.Grant) bool { return g.Number > fleet.Ledger.Grants }) {
			d.fail(name, "cluster %s has a grant that %s does not count", b.Cluster, ledgerFile)
		}
	}
}
