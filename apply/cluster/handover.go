package cluster

import (
	"slices"

	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// handOver replaces each Service whose new selector would leave the serving pods, until the new ones are healthy.
func (p *pass) handOver() {
	if len(p.Inventory) < 2 || p.Strategy.Type == api.ReportDiff {
		return
	}
	for _, it := range p.items {
		if it.Group != "" || it.Kind != "Service" || it.opaque || it.cached() == nil || it.cached().Hash == it.Hash {
			continue
		}
		if h := p.Handover(it.Target, it.cached(), workloads{p}); h != nil {
			// Batches make their own Services from the wanted one.
			wanted := *p.Wanted
			wanted.Objects = slices.Clone(wanted.Objects)
			wanted.Objects[slices.IndexFunc(wanted.Objects, func(o *object.Object) bool { return o.Key == it.Key })] = h.Object
			p.Wanted, it.Object, it.handingOver = &wanted, h.Object, &h.Until
		}
	}
}

// workloads implements action.Workloads.
type workloads struct{ *pass }

func (w workloads) find(key object.Key) *item {
	for _, it := range slices.Concat(w.items, w.leftovers) {
		if it.Key == key && it.cached() != nil {
			return it
		}
	}
	return nil
}

func (w workloads) Exists(key object.Key) bool {
	// One that is being recreated is absent for a moment, and its pods are not.
	return w.find(key) != nil || w.Wanted.Find(key) != nil && !w.FirstInstall
}

func (w workloads) Applied(key object.Key) bool { return w.holding(key) != nil }

// holding returns the live workload, if that is as it is wanted.
func (w workloads) holding(key object.Key) *live.Object {
	it := w.find(key)
	if it == nil || slices.ContainsFunc(w.Batches, func(b work.Batch) bool { return b.Workload == key }) {
		return nil
	}
	if l := it.cached(); l != nil && l.Hash == it.Hash {
		return l
	}
	return nil
}

func (w workloads) Done(key object.Key) bool {
	it, l := w.find(key), w.holding(key)
	return it != nil && l != nil && w.verdict(it, l).Health == record.Healthy
}
