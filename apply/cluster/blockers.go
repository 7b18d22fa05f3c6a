package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// findBlockers returns the leftovers that must go now for the cluster to get healthy. What they block has not failed, and waits.
func (p *pass) findBlockers(ctx context.Context) (blockers []*item) {
	if !p.Prune || len(p.leftovers) == 0 || firstUnhealthy(p.items) == nil {
		return nil
	}
	leftovers := found(p.leftovers)
	fates := p.Fates(found(p.items), leftovers)
	for _, it := range p.items {
		if it.result.Health == record.Healthy || it.awaited != nil {
			continue
		}
		stuck := action.Stuck{Target: it.Target, Unstarted: it.result.unstarted}
		if it.result.reason == action.ApplyFailed || it.result.Health == record.Ailing {
			stuck.Refusal = it.result.Message
		}
		for i, blocker := range p.leftovers {
			if fates[i] != action.Doomed || !p.Blocks(leftovers[i], stuck) || !p.wouldBeCreated(ctx, it, blocker) {
				continue
			}
			if unready := p.unreadyBackend(it, blocker); unready != nil {
				p.excuse(it, pending("it takes the address of %s once %s is healthy", blocker.Key, unready))
			} else if p.excuse(it, pending("it waits for %s to be pruned", blocker.Key)); !slices.Contains(blockers, blocker) {
				blockers = append(blockers, blocker)
			}
		}
	}
	return blockers
}

// wouldBeCreated checks that a Service has no other fault than its address, which a server looks at first.
func (p *pass) wouldBeCreated(ctx context.Context, it, blocker *item) bool {
	if it.Kind != "Service" || blocker.Kind != "Service" || it.cached() != nil {
		return true
	}
	err := p.rehearseCreation(ctx, it, action.Unallocate)
	return !p.noteOutage(err) && !server.RefusesSuccessor(err)
}

// unreadyBackend returns a workload that would leave a Service with no pods, if that took an address from another now.
func (p *pass) unreadyBackend(it, blocker *item) *object.Key {
	if it.Kind != "Service" || blocker.Kind != "Service" {
		return nil
	}
	for _, backend := range p.Backends(it.Target) {
		if !(workloads{p}).Done(backend.Key) {
			return &backend.Key
		}
	}
	return nil
}

// excuse keeps a refusal that pruning will end from counting as a failure, and from being waited out for long.
func (p *pass) excuse(it *item, waiting result) {
	const soon = 2 * time.Second
	if it.result.reason != action.ApplyFailed {
		return
	}
	s := &it.memory.setback
	s.attempts, s.result.Health, it.result = min(s.attempts, forgiven-1), record.Starting, waiting
	s.until = slices.MinFunc([]time.Time{s.until, p.now.Add(soon)}, time.Time.Compare)
	p.retryAt(s.until)
}
