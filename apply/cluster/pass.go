package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// pass brings one placement on one cluster to its assignment, as far as can be done now.
type pass struct {
	*member
	slot *slot
	*work.Assignment
	// Wanted and Batches start as the assignment's. openCharts puts in them what the charts give this cluster.
	Wanted  *contents.Rendering
	Batches []work.Batch
	charts  []*chartRun
	// unrendered lists the workloads whose batches lack this cluster's rendering of a chart.
	unrendered []object.Key

	now   time.Time
	kinds map[schema.GroupVersionKind]*kind
	// items are the wanted objects; leftovers are the rest of the inventory.
	items, leftovers []*item
	recalled         []*objectMemory

	mu          sync.Mutex // guards the rest
	watches     []*watch
	again       time.Time
	neighbourly bool
	outage      error
}

// kind is a type on the cluster, with the watch on our objects of it.
type kind struct {
	*watch
	err error
	// large is set if some object of the pass is bulky.
	large bool
}

// item is one object of a pass.
type item struct {
	*object.Object
	*kind
	// key is where the cluster stores it.
	key    object.Key
	memory *objectMemory
	// absent is set if there is reason to think that no object has that name. A write then fails if one does.
	absent bool
	// temporary objects belong to a batch, and are in no manifest.
	temporary bool
	// awaited, if set, must come first. Until then drift is repaired, but nothing new is sent.
	awaited *object.Key
	// opaque objects are known only by their hashes, and so are never written.
	opaque bool
	// formerValues is the object with new generated values, if it has some and its snapshot is of format 1.
	formerValues map[string]any
	// uid, if set, is the only object that may be written: a partition on a new one would keep no old pod.
	uid    string
	result result
}

func newPass(m *member, s *slot, assignment *work.Assignment) *pass {
	if s.memory.terms != assignment.Terms || s.memory.provisional != assignment.Provisional {
		s.memory.terms, s.memory.provisional, s.memory.deleted = assignment.Terms, assignment.Provisional, nil
		for _, o := range s.memory.objects {
			if o.troubles != nil {
				o.setback = setback{}
			}
		}
	}
	return &pass{member: m, slot: s, Assignment: assignment, Wanted: assignment.Wanted, Batches: assignment.Batches, now: time.Now(), kinds: map[schema.GroupVersionKind]*kind{}}
}

func (p *pass) run(ctx context.Context) work.Report {
	report := work.Report{Terms: p.Terms}
	defer p.remember()
	p.findCharts()
	p.gather()
	p.openKinds(ctx)
	ahead := func() bool {
		report.Ahead, report.Foreign = p.lookAhead()
		return report.Ahead != 0 || report.Foreign
	}
	if report.Identity = p.claimIdentity(); p.outage == nil {
		if p.readLedgers(ctx); ahead() {
			return report
		}
		if p.LookOnly {
			p.slot.memory.outages = 0
			return work.Report{Terms: p.Terms, Health: record.Starting, Message: "it has yet to catch up"}
		}
		if p.openCharts(ctx) && ahead() {
			return report
		}
		report.Rechecked = p.recheck(ctx)
		releases := p.overlay()
		p.converge(ctx)
		excuseStable(releases)
		p.advanceCharts(ctx)
		p.summarise(&report)
		p.summariseCharts(&report)
		report.Workloads = p.observeAll(ctx, releases)
		p.prune(ctx, &report)
	}
	if p.outage != nil {
		p.slot.memory.outages++
		p.retryIn(backoff(p.slot.memory.outages, 15*time.Second))
		return work.Report{Terms: p.Terms, Health: record.Unreachable, Message: p.redact(p.outage.Error())}
	}
	p.slot.memory.outages = 0
	return report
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
	if unreachable(err) && p.outage == nil {
		p.outage = err
	}
	return unreachable(err)
}

// mayWrite is false once the cluster has gone, the assignment has been replaced, or another process leads.
func (p *pass) mayWrite() bool {
	p.mu.Lock()
	down := p.outage != nil
	p.mu.Unlock()
	if leads := p.fleet.options.MayWrite; leads != nil && !leads() {
		p.retryIn(time.Second)
		return false
	}
	return !down && p.current(p.slot, p.Assignment)
}

func (p *pass) neighbours() map[string]*work.Assignment {
	p.mu.Lock()
	p.neighbourly = true
	p.mu.Unlock()
	return p.others(p.slot)
}

// gather lists the objects of the pass. It is called again once charts have been rendered for the cluster.
func (p *pass) gather() {
	memories := map[object.Key]*objectMemory{}
	for _, it := range slices.Concat(p.items, p.leftovers) {
		memories[it.Key] = it.memory
	}
	p.items, p.leftovers = nil, nil
	seen := map[object.Key]bool{}
	add := func(list *[]*item, objects []*object.Object) {
		for _, o := range objects {
			if seen[o.Key] || kruise.Carried(o) {
				continue
			}
			it := &item{Object: o, kind: p.kindOf(o), key: o.Key, memory: memories[o.Key]}
			if it.memory == nil {
				it.memory = p.recall(o)
			}
			seen[o.Key], *list = true, append(*list, it)
		}
	}
	if p.Wanted != nil {
		add(&p.items, p.Wanted.Objects)
	}
	for _, index := range slices.Backward(slices.Sorted(maps.Keys(p.Inventory))) {
		add(&p.leftovers, p.Inventory[index].Objects)
	}
	for _, c := range p.charts {
		add(&p.leftovers, c.inventory)
	}
}

func (p *pass) kindOf(o *object.Object) *kind {
	gvk := o.GroupVersionKind()
	if p.kinds[gvk] == nil {
		p.kinds[gvk] = &kind{}
	}
	p.kinds[gvk].large = p.kinds[gvk].large || len(o.Public) >= bulky
	return p.kinds[gvk]
}

func (p *pass) openKinds(ctx context.Context) {
	if len(p.kinds) == 0 {
		// Even with nothing to hold, whether the cluster answers is worth knowing.
		_, err := p.client.resolve(ctx, object.NamespaceKind.WithVersion("v1"))
		p.noteOutage(err)
	}
	wanted := map[*kind]bool{}
	for _, it := range p.items {
		wanted[it.kind] = true
	}
	var all sync.WaitGroup
	for gvk, k := range p.kinds {
		if k.watch = p.standingWatch(p.slot, gvk); k.watch != nil {
			p.keep(k.watch)
		} else {
			all.Go(func() { p.openKind(ctx, gvk, k, wanted[k]) })
		}
	}
	all.Wait()
	for _, it := range slices.Concat(p.items, p.leftovers) {
		if it.watch != nil {
			it.key = it.stored(it.Key)
		}
	}
}

func (p *pass) openKind(ctx context.Context, gvk schema.GroupVersionKind, k *kind, exactVersion bool) {
	resolve := p.client.resolveAny
	if exactVersion {
		resolve = p.client.resolve
	}
	r, err := resolve(ctx, gvk)
	if err == nil {
		k.watch, err = p.open(ctx, scope{resource: r}, k.large)
	}
	if apierrors.IsNotFound(err) && k.watch != nil {
		// The kind has gone since it was discovered. Discovery has the last word.
		p.discard(k.watch)
		k.watch = nil
		p.retryIn(backoff(1, time.Second))
	}
	k.err = err
	p.noteOutage(err)
}

func (p *pass) open(ctx context.Context, sc scope, large bool) (*watch, error) {
	w := p.member.watch(p.slot, sc, large)
	p.keep(w)
	return w, w.ready(ctx)
}

func (p *pass) keep(w *watch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watches = append(p.watches, w)
}

// lookAhead looks for our objects from a later grant than the assignment's.
// Repairing those would move the cluster back.
func (p *pass) lookAhead() (ahead int64, foreign bool) {
	for _, c := range p.charts {
		if last := c.ledger.Latest(p.slot.placement); last != nil && last.Epoch == p.fleet.options.Epoch && last.Grant > p.Grant {
			ahead = max(ahead, last.Grant)
		}
	}
	for _, it := range slices.Concat(p.items, p.leftovers) {
		if it.kind.err != nil {
			continue
		}
		switch l := it.get(it.key); {
		case !p.stamped(l):
		case l.epoch != p.fleet.options.Epoch:
			return 0, true
		case p.isAhead(l):
			ahead = max(ahead, l.grant)
		}
	}
	return ahead, false
}

func (p *pass) stamped(l *live) bool {
	return l != nil && l.placement == p.slot.placement && l.epoch != "" && !l.written.IsZero()
}

func (p *pass) isAhead(l *live) bool {
	return p.stamped(l) && l.epoch == p.fleet.options.Epoch && l.grant > p.Grant
}

// converge goes through the waves. As in KubeFleet a wave waits for neither the success
// nor the health of the one before, unless that holds a Job that is annotated as a hook.
func (p *pass) converge(ctx context.Context) {
	if p.Strategy.Type == api.ReportDiff {
		each(p.items, func(it *item) { it.result = p.reportDiff(ctx, it) })
		return
	}
	p.syncInWaves(ctx, p.items)
}

func (p *pass) syncInWaves(ctx context.Context, items []*item) {
	var done []*item
	var awaited *object.Key
	for _, wave := range inWaves(items) {
		phase := waveOf(wave[0].Object).phase
		if awaited == nil && phase == postHooks {
			if awaited = firstUnhealthy(done); len(p.Batches) > 0 {
				awaited = &p.Batches[0].Workload
			}
		}
		p.lookUp(ctx, wave, done)
		each(p.judgeSettled(ctx, wave), func(it *item) {
			it.awaited = cmp.Or(it.awaited, awaited)
			it.result = p.sync(ctx, it)
		})
		if awaited == nil && (phase == preHooks || phase == postHooks) {
			awaited = firstUnhealthy(wave)
		}
		done = append(done, wave...)
	}
}

// judgeSettled gives their results to the items that need no request, and returns the others.
func (p *pass) judgeSettled(ctx context.Context, wave []*item) (others []*item) {
	for _, it := range wave {
		if l := p.settled(it); l != nil && it.memory.diagnosis.next.IsZero() {
			it.result = p.judge(ctx, it, l)
		} else {
			others = append(others, it)
		}
	}
	return others
}

func firstUnhealthy(items []*item) *object.Key {
	if i := slices.IndexFunc(items, func(it *item) bool { return it.result.Health != record.Healthy }); i >= 0 {
		return &items[i].Key
	}
	return nil
}

func each[T any](items []T, do func(T)) {
	if len(items) == 1 {
		do(items[0])
		return
	}
	var group errgroup.Group
	group.SetLimit(placementConcurrency)
	for _, it := range items {
		group.Go(func() error { do(it); return nil })
	}
	_ = group.Wait()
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

func notServed(err error) bool { return errors.Is(err, errNotServed) }
