package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// pass brings one placement on one cluster to its assignment, as far as can be done now.
type pass struct {
	*member
	slot *slot
	action.Scene
	// Batches start as the assignment's. openCharts puts in them what the charts give this cluster.
	Batches []work.Batch
	charts  []*chartRun
	// unrendered lists the workloads whose batches lack this cluster's rendering of a chart.
	unrendered []object.Key

	now   time.Time
	kinds map[kindIn]*kind
	// bulky lists the kinds of which some object is large.
	bulky []schema.GroupVersionKind
	// items are the wanted objects; leftovers are the rest of the inventory.
	items, leftovers []*item
	recalled         []*objectMemory
	// complete is set once every object and hook has had its turn.
	complete bool

	mu          sync.Mutex // guards the rest
	watches     []*watch
	again       time.Time
	neighbourly bool
	outage      error
}

var nothingAssigned work.Assignment

func newPass(m *member, s *slot, assignment *work.Assignment) *pass {
	last := cmp.Or(s.memory.assignment, &nothingAssigned)
	if s.memory.assignment = assignment; last.Held != assignment.Held {
		s.memory.lastOutage = nil
	}
	if last.Terms != assignment.Terms || last.Provisional != assignment.Provisional {
		s.memory.deleted = nil
		for _, o := range s.memory.objects {
			if o.troubles != nil {
				o.setback, o.compared = setback{}, nil
			}
		}
	}
	p := &pass{member: m, slot: s, Batches: assignment.Batches, now: time.Now(), kinds: map[kindIn]*kind{}}
	p.Scene = action.Scene{
		Installation: m.fleet.options.Installation, Epoch: m.fleet.options.Epoch, Placement: s.placement,
		Assignment: assignment, Wanted: assignment.Wanted, Neighbours: p.neighbours, Twins: m.fleet.twins,
	}
	return p
}

func (p *pass) log() *slog.Logger {
	return p.fleet.options.Log.With("placement", p.Placement, "cluster", p.name)
}

func (p *pass) run(ctx context.Context) work.Report {
	report := work.Report{Terms: p.Terms}
	defer p.remember()
	p.HasAutoscaler = func(t action.Target) bool { return p.hasAutoscaler(ctx, t) }
	p.Rehearse = func(t action.Target, patch []byte) *live.Object { return p.rehearse(ctx, t, patch) }
	p.findCharts()
	p.gather()
	p.openKinds(ctx)
	if report.Identity = p.claimIdentity(); p.outage == nil {
		report.Sought = p.seek(ctx)
		if p.readLedgers(ctx); p.lookAhead(&report) {
			return report
		}
		if p.LookOnly {
			return p.look(ctx)
		}
		comparing := p.Strategy.Type == api.ReportDiff
		if p.Imported && !comparing && p.yieldsToPredecessor(ctx, &report) {
			return p.unlessUnreachable(report)
		}
		if p.openCharts(ctx) && p.lookAhead(&report) {
			return report
		}
		report.Rechecked = p.recheck(ctx)
		p.reviewAutoscalers()
		p.handOver()
		releases := p.overlay(ctx)
		p.converge(ctx)
		excuseStable(releases)
		refuseUnbatchable(releases)
		p.advanceCharts(ctx)
		blockers := p.findBlockers(ctx)
		p.summarise(&report)
		if p.summariseCharts(&report); p.Imported && comparing {
			p.notePredecessors(ctx, &report)
		}
		report.Workloads = p.observeAll(ctx, releases)
		p.prune(ctx, &report, blockers)
		p.summariseHolds(&report)
		p.complete = p.outage == nil && !p.Provisional
	}
	return p.unlessUnreachable(report)
}

// look is the pass on a cluster that may not be written. Its watches may be silent and not know it, so the server is asked.
func (p *pass) look(ctx context.Context) work.Report {
	p.noteOutage(p.client.PingPast(ctx, p.slot.memory.lastOutage))
	return p.unlessUnreachable(work.Report{Terms: p.Terms, Health: record.Starting, Message: "it has yet to catch up"})
}

func (p *pass) unlessUnreachable(report work.Report) work.Report {
	if p.outage == nil {
		p.slot.memory.outages, p.slot.memory.lastOutage = 0, nil
		return report
	}
	if p.slot.memory.outages++; server.Intercepted(p.outage) {
		p.slot.memory.lastOutage = p.outage
	}
	p.retryIn(backoff(p.slot.memory.outages, 15*time.Second))
	return work.Report{Terms: p.Terms, Health: record.Unreachable, Message: p.redact(p.outage.Error())}
}

func backoff(attempt int, limit time.Duration) time.Duration {
	return min(125*time.Millisecond<<min(attempt, 16), limit)
}

func (p *pass) retryAt(t time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.again.IsZero() || t.Before(p.again) {
		p.again = t
	}
}

func (p *pass) retryIn(d time.Duration) { p.retryAt(time.Now().Add(d)) }

// noteOutage keeps one dead cluster from giving one error for each object. It reports whether err is an outage.
func (p *pass) noteOutage(err error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if server.Unreachable(err) && p.outage == nil {
		p.outage = err
	}
	return server.Unreachable(err)
}

// mayWrite is false once the cluster has gone, the assignment has been replaced, or another process leads.
func (p *pass) mayWrite() bool {
	if leads := p.fleet.options.MayWrite; leads != nil && !leads() {
		p.retryIn(time.Second)
		return false
	}
	return !p.HandsOff && !p.isDown() && p.current(p.slot, p.Assignment)
}

func (p *pass) isDown() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outage != nil
}

func (p *pass) neighbours() map[string]*work.Assignment {
	p.mu.Lock()
	p.neighbourly = true
	p.mu.Unlock()
	return p.others(p.slot)
}

// lookAhead reports whether our objects are from a later grant than the assignment's, or from
// another status branch. Repairing those would move the cluster back.
func (p *pass) lookAhead(report *work.Report) bool {
	note := func(it *item, grant int64) {
		if report.NoteStamp(grant) {
			report.Witness = new(it.At)
		}
	}
	for _, c := range p.charts {
		if last := c.ledger.Latest(p.Placement); last != nil && last.Epoch == p.Epoch && last.Grant > p.Grant {
			note(c.secret, last.Grant)
		}
	}
	for _, it := range slices.Concat(p.items, p.leftovers) {
		switch l := it.cached(); {
		case !p.Stamped(l):
		case l.Epoch != p.Epoch:
			report.Ahead, report.Later, report.Foreign, report.Witness = 0, nil, true, new(it.At)
			return true
		case p.IsAhead(l):
			note(it, l.Grant)
		}
	}
	return report.Ahead != 0
}

// redact removes this placement's secret values from text that a cluster wrote.
func (p *pass) redact(message string) string {
	var secrets []string
	for _, it := range p.items {
		secrets = append(secrets, it.SecretStrings()...)
	}
	for _, c := range p.charts {
		for _, h := range c.hooks {
			secrets = append(secrets, h.SecretStrings()...)
		}
	}
	if secrets == nil {
		return message
	}
	return object.Redact(message, secrets)
}
