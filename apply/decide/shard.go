package decide

import (
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// inOtherShard reports whether the head gives a placement to another process.
func (d *decision) inOtherShard(id string) bool {
	manifest := d.Head.Set.Placements[id]
	return manifest != nil && manifest.Shard() != d.Fleet.Format.Shard
}

// handOver lets go of a placement that has moved to another shard. Its objects stay, for that one to take.
func (s *pass) handOver() {
	if len(s.p.Status.Bindings) > 0 {
		s.tell(record.Milestone, "", "moved to shard %q; its objects stay where they are", s.Head.Set.Placements[s.p.ID].Shard())
	}
	for _, run := range s.p.Runs {
		if !run.Settled {
			s.end(run, record.Superseded, "handed to another shard")
		}
	}
	s.p.Status.Bindings, s.p.Status.Deletion = nil, nil
}

// spare lists the leftovers that a placement of another shard selects, or that hold something which one does.
func (s *pass) spare(a work.Assignment) (keys []object.Key) {
	if s.elsewhere == nil {
		s.elsewhere = map[object.Key]bool{}
		for id, content := range s.Head.Contents {
			for i := 0; s.inOtherShard(id) && i < len(content.Objects); i++ {
				key := content.Objects[i].Key
				s.elsewhere[key], s.elsewhere[object.Key{Kind: object.NamespaceKind.Kind, Name: key.Namespace}] = true, true
			}
		}
	}
	if len(s.elsewhere) == 0 {
		return nil
	}
	for _, rendering := range a.Inventory {
		for _, o := range rendering.Objects {
			if s.elsewhere[o.Key] && a.Wanted.Find(o.Key) == nil {
				keys = append(keys, o.Key)
			}
		}
	}
	slices.SortFunc(keys, object.Key.Compare)
	return slices.Compact(keys)
}
