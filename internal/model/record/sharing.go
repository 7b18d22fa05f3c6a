package record

import (
	"maps"
	"slices"
)

// A large fleet has 100,000 bindings, in up to three versions of the record at once. This file lets them share memory.

// Clone returns a copy that may be changed. What is only ever replaced whole is shared.
func (p *Placement) Clone() *Placement {
	c := *p
	s := &c.Status
	c.Snapshots, c.Runs = slices.Clone(p.Snapshots), slices.Clone(p.Runs)
	s.Cleared, s.Requests, s.Evictions = slices.Clone(s.Cleared), slices.Clone(s.Requests), slices.Clone(s.Evictions)
	s.StepGates = slices.Clone(s.StepGates)
	s.Target, s.Deletion = clonePointer(s.Target), clonePointer(s.Deletion)
	c.OwnBindings()
	for i, run := range c.Runs {
		if !run.Settled || slices.ContainsFunc(s.Requests, func(r Request) bool { return r.Run == run.ID }) {
			c.Runs[i] = run.Clone()
		}
	}
	return &c
}

// OwnBindings replaces the bindings with copies that may be changed.
func (p *Placement) OwnBindings() {
	p.Status.Bindings = slices.Clone(p.Status.Bindings)
	for i, b := range p.Status.Bindings {
		b = &Binding{b.Cluster, clonePointer(b.BindingStatus)}
		b.Grants, b.Inventory, b.Jobs = slices.Clone(b.Grants), slices.Clone(b.Inventory), maps.Clone(b.Jobs)
		b.Withheld, b.Batches = slices.Clone(b.Withheld), slices.Clone(b.Batches)
		p.Status.Bindings[i] = b
	}
}

// ShareBindings takes back those of an earlier version that have not changed, if there is one, and gives those that are alike
// one status. They must then not be changed, until OwnBindings.
func (p *Placement) ShareBindings(earlier *Placement) {
	type gist struct {
		grant, since int64
		health       Health
	}
	last := map[gist]*BindingStatus{}
	for i, b := range p.Status.Bindings {
		key := gist{b.Current.Number, b.HealthTime.Unix(), b.Health}
		if old := earlier.Binding(b.Cluster); old != nil && b.equal(old.BindingStatus) {
			p.Status.Bindings[i] = old
		} else if b.equal(last[key]) {
			b.BindingStatus = last[key]
		}
		last[key] = p.Status.Bindings[i].BindingStatus
	}
}

// Compact has bindings share the parts that are equal, and only ever replaced. Most clusters of a stage are alike.
func (p *Placement) Compact() {
	var conditions, versions recent[Conditions]
	var histories recent[[]Entry]
	for _, b := range p.Status.Bindings {
		b.Conditions = conditions.share(b.Conditions, sameList)
		b.Versions.Conditions = versions.share(b.Versions.Conditions, sameList)
		b.Versions.History = histories.share(b.Versions.History, sameDeepList)
	}
}

// recent holds the last few values that were distinct, newest first.
type recent[T any] []T

func (r *recent[T]) share(value T, equal func(a, b T) bool) T {
	const few = 8
	for _, earlier := range *r {
		if equal(earlier, value) {
			return earlier
		}
	}
	*r = slices.Insert((*r)[:min(len(*r), few-1)], 0, value)
	return value
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
