package status

import (
	"errors"
	"path"
	"reflect"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// objectFiles gives the hash of the object in each of a placement's object files.
type objectFiles map[string]string

// snapshots writes the indexes that are new, and brings the object files in line with them.
func (e *encoder) snapshots(before, p *record.Placement) {
	if reflect.DeepEqual(before.Status.Latest, p.Status.Latest) && slices.EqualFunc(before.Snapshots, p.Snapshots, sameContent) {
		return
	}
	for _, snapshot := range p.Snapshots {
		if old := before.Snapshot(snapshot.Index); old == nil || !sameContent(*old, snapshot) {
			e.index(p.ID, snapshot)
		}
	}
	e.objects(p)
}

func sameContent(a, b record.Snapshot) bool {
	return a.Index == b.Index && a.ContentDigest == b.ContentDigest
}

// migrate replaces a placement's format 1 snapshots. Its other files are the same in both formats.
func (e *encoder) migrate(p *record.Placement) {
	e.remove(path.Join(record.PlacementDir(p.ID), formatOneManifests))
	e.snapshots(&record.Placement{}, p)
}

func (e *encoder) index(placement string, snapshot record.Snapshot) {
	parts, err := snapshot.Content.Index()
	if err == nil && snapshot.Content.Digest() != snapshot.ContentDigest {
		err = errors.New("its content does not match its digest")
	}
	if err != nil {
		e.fail(snapshotFile(placement, snapshot.Index, 0), err)
		return
	}
	e.remove(snapshotDir(placement, snapshot.Index))
	for i, part := range parts {
		e.write(snapshotFile(placement, snapshot.Index, i), part)
	}
}

// objects encodes only the objects that the branch lacks. One that changes its name keeps its blob.
func (e *encoder) objects(p *record.Placement) {
	had, wanted := e.base.objects[p.ID], layOut(p)
	storedAs := map[string]string{}
	for name, hash := range had {
		storedAs[hash] = name
		if wanted[name] == nil {
			e.remove(name)
		}
	}
	has := make(objectFiles, len(wanted))
	for name, o := range wanted {
		switch has[name] = o.Hash; {
		case had[name] == o.Hash:
		case storedAs[o.Hash] != "":
			e.changes[name] = e.base.tip.File(storedAs[o.Hash])
		default:
			e.object(name, o)
		}
	}
	e.objectFiles[p.ID] = has
}

func (e *encoder) object(name string, o *object.Object) {
	if file, err := contents.ObjectFile(o); err != nil {
		e.fail(name, err)
	} else {
		e.write(name, file)
	}
}

// snapshots reads the content of each of a placement's snapshots, in either format.
func (d *decoder) snapshots(p *record.Placement) {
	d.archives(p)
	shelf := contents.NewShelf()
	if d.format > 1 {
		d.objectFiles[p.ID] = d.objects(p.ID, shelf)
	}
	for i := range p.Snapshots {
		snapshot := &p.Snapshots[i]
		name := snapshotFile(p.ID, snapshot.Index, 0)
		var err error
		if d.format > 1 {
			snapshot.Content, err = shelf.ReadIndex(func(part int) []byte { return d.load(snapshotFile(p.ID, snapshot.Index, part)) })
		} else {
			snapshot.Content, err = shelf.ReadDocuments(d.load(name), snapshot.ContentDigest)
		}
		if err != nil {
			d.fail(name, "%v", err)
		} else if snapshot.Content.Digest() != snapshot.ContentDigest {
			d.fail(name, "its content does not match its digest")
		}
	}
}

// objects puts each of a placement's object files on the shelf, whatever its name.
func (d *decoder) objects(placement string, shelf *contents.Shelf) objectFiles {
	found, dir := objectFiles{}, record.PlacementDir(placement)
	for _, name := range slices.Concat(d.under(path.Join(dir, manifestsDir)), d.under(path.Join(dir, earlierDir))) {
		if path.Ext(name) != ".yaml" {
			continue
		}
		hash, err := shelf.Add(d.load(name))
		if err != nil {
			d.fail(name, "%v", err)
		}
		found[name] = hash
	}
	return found
}
