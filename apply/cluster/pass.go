package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/api"
	"github.com/fleetwave/fleetwave/internal/kruise"
	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/record"
	"github.com/fleetwave/fleetwave/internal/work"
)

// pass brings one placement on one cluster to its assignment, as far as can be done now.
type pass struct {
	*member
	slot *slot
	*work.Assignment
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
	// uid, if set, is the only object that may be written: a partition on a new one would keep no old pod.
	uid    string
	result result
}

func newPass(m *member, s *slot, assignment *work.Assignment) *pass {
	if s.memory.terms != assignment.Terms {
		s.memory.terms, s.memory.deleted = assignment.Terms, nil
		for _, o := range s.memory.objects {
			if o.troubles != nil {
				o.setback = setback{}
			}
		}
	}
	return &pass{member: m, slot: s, Assignment: assignment, now: time.Now(), kinds: map[schema.GroupVersionKind]*kind{}}
}

func (p *pass) run(ctx context.Context) work.Report {
	report := work.Report{Terms: p.Terms}
	defer p.remember()
	p.gather()
	p.openKinds(ctx)
	if report.Identity = p.claimIdentity(); p.outage == nil {
		if report.Ahead, report.Foreign = p.lookAhead(); report.Ahead != 0 || report.Foreign {
			return report
		}
		if p.LookOnly {
			p.slot.memory.outages = 0
			return work.Report{Terms: p.Terms, Health: record.Starting, Message: "it has yet to catch up"}
		}
		releases := p.overlay()
		p.converge(ctx)
		excuseStable(releases)
		p.summarise(&report)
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

func (p *pass) gather() {
	seen := map[object.Key]bool{}
	add := func(list *[]*item, o *object.Object) {
		if seen[o.Key] || kruise.Carried(o) {
			return
		}
		gvk := o.GroupVersionKind()
		if p.kinds[gvk] == nil {
			p.kinds[gvk] = &kind{}
		}
		seen[o.Key], *list = true, append(*list, &item{Object: o, kind: p.kinds[gvk], key: o.Key, memory: p.recall(o)})
	}
	if p.Wanted != nil {
		for _, o := range p.Wanted.Objects {
			add(&p.items, o)
		}
	}
	for _, index := range slices.Backward(slices.Sorted(maps.Keys(p.Inventory))) {
		for _, o := range p.Inventory[index].Objects {
			add(&p.leftovers, o)
		}
	}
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
		k.watch, err = p.open(ctx, scope{resource: r})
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

func (p *pass) open(ctx context.Context, sc scope) (*watch, error) {
	w := p.member.watch(p.slot, sc)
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

// converge goes through the waves. As in KubeFleet a wave waits for neither the
// success nor the health of the one before, unless that holds a Helm hook.
func (p *pass) converge(ctx context.Context) {
	if p.Strategy.Type == api.ReportDiff {
		each(p.items, func(it *item) { it.result = p.reportDiff(ctx, it) })
		return
	}
	var done []*item
	var awaited *item
	for _, wave := range inWaves(p.items) {
		if awaited == nil && waveOf(wave[0].Object).phase == postHooks {
			if awaited = firstUnhealthy(done); len(p.Batches) > 0 {
				awaited = &item{Object: p.Batches[0].Update.Find(p.Batches[0].Workload)}
			}
		}
		p.lookUp(ctx, wave, done)
		each(p.judgeSettled(ctx, wave), func(it *item) { it.result = p.sync(ctx, it, awaited) })
		if phase := waveOf(wave[0].Object).phase; awaited == nil && (phase == preHooks || phase == postHooks) {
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

func firstUnhealthy(items []*item) *item {
	if i := slices.IndexFunc(items, func(it *item) bool { return it.result.Health != record.Healthy }); i >= 0 {
		return items[i]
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
	if secrets == nil {
		return message
	}
	return object.Redact(message, secrets)
}

func notServed(err error) bool { return errors.Is(err, errNotServed) }
