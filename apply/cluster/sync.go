package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/health"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// result is what became of one wanted object.
type result struct {
	health.Verdict
	// applied is set if the cluster holds the manifest, healthy or not.
	applied bool
	// reason is KubeFleet's, for an object that is not applied.
	reason   string
	resizing bool
	// awaits is set if it only waits for something else of the placement.
	awaits bool
	// unstarted is set if a pod has long had no node or no volume.
	unstarted bool
	// created is set if this pass created the object.
	created       bool
	drifts, diffs []record.Difference
	job           *record.Job
}

func sameManifest(a, b *object.Object) bool {
	return a == b || a != nil && a.Hash == b.Hash && a.Whole() == b.Whole() && (!a.Whole() || a.SameSecrets(b))
}

func pending(format string, args ...any) result {
	return result{Verdict: health.Verdict{Health: record.Starting, Message: fmt.Sprintf(format, args...)}}
}

func awaiting(what fmt.Stringer) result {
	r := pending("it waits for %s", what)
	r.awaits = true
	return r
}

func rejected(reason, format string, args ...any) result {
	return result{Verdict: health.Verdict{Health: record.Rejected, Message: fmt.Sprintf(format, args...)}, reason: reason}
}

// forgiven is how many failures count as starting. A namespace or a CRD that is on its way explains most of them.
const forgiven = 3

// fail schedules another attempt.
func (p *pass) fail(it *item, l *live.Object, r result) result {
	s := &it.memory.setback
	if !p.now.Before(s.until) {
		s.attempts++
		s.until = time.Now().Add(backoff(s.attempts, 30*time.Second))
	}
	if s.version, s.aboutKind = "", it.kind.err != nil; l != nil {
		s.version = l.Version
	}
	if s.attempts <= forgiven && r.reason == action.ApplyFailed {
		r.Health = record.Starting
	}
	s.result = r
	p.retryAt(s.until)
	return r
}

func (p *pass) failWith(it *item, l *live.Object, err error) result {
	if p.noteOutage(err) {
		return pending("%v", err)
	}
	r := rejected(action.ApplyFailed, "%v", err)
	if it.Confidential() {
		r.Message = server.DescribeWithoutValues(err)
	}
	if apierrors.IsTooManyRequests(err) || apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) {
		r.Health = record.Starting
	}
	return p.fail(it, l, r)
}

// settled returns the live object, if neither it nor the manifest has changed since they agreed.
func (p *pass) settled(it *item) *live.Object {
	if it.kind.err != nil {
		return nil
	}
	l, m := it.cached(), it.memory
	if l == nil || l.Content != m.agreedContent || !sameManifest(m.agreed, it.Object) || m.rivalry.repairs > 0 || m.setback.aboutKind ||
		p.Strategy.ComparisonOption == api.FullComparison || l.IsShed() && !p.Plain(it.Target) || p.wantedAgain(it, l) {
		return nil
	}
	return l
}

// outOfBounds refuses an object whose kind has turned out to be cluster-scoped, if it must stay in a namespace.
func (p *pass) outOfBounds(it *item) (r result, refused bool) {
	switch {
	case p.Namespace != "" && it.At.Namespace != p.Namespace:
		return rejected(action.ApplyFailed, "this kind has no namespace on the cluster, and a ResourcePlacement cannot reach outside its own"), true
	case it.Walled && it.At.Namespace == "":
		return rejected(action.ApplyFailed, "this kind has no namespace on the cluster, and a walled source cannot reach outside its own"), true
	}
	return r, false
}

// sync brings one object to its manifest.
func (p *pass) sync(ctx context.Context, it *item) result {
	if it.leftAlone() {
		return finished
	}
	if it.lent() {
		return p.acceptLent(ctx, it)
	}
	if it.kind.err != nil {
		r := p.failWith(it, nil, it.kind.err)
		if server.NotServed(it.kind.err) && slices.ContainsFunc(p.items, func(crd *item) bool {
			return action.DefinedKind(crd.Object) == it.GroupKind() && crd.result.Health == record.Starting
		}) {
			it.memory.setback = setback{}
			return pending("it waits for its CustomResourceDefinition")
		}
		return r
	}
	if it.memory.setback.aboutKind {
		it.memory.setback = setback{}
	}
	if r, refused := p.outOfBounds(it); refused {
		return r
	}
	if settled := p.settled(it); settled != nil {
		return p.judge(ctx, it, settled)
	}
	if p.wantedAgain(it, it.cached()) {
		if found, err := p.fetch(ctx, it); err != nil || found == nil {
			p.retryIn(time.Second)
			return pending("its watch is behind")
		}
	}
	if r, held := p.honourHold(ctx, it, it.cached()); held {
		return r
	}
	l, m := it.cached(), it.memory
	if it.opaque {
		return p.judgeOpaque(ctx, it, l)
	}
	if p.Rollback && action.AnnotatedAsHook(it.Object) && (l == nil || l.Hash != it.Hash) {
		// It is for installs and upgrades. It would run an old migration.
		return result{Verdict: health.Verdict{Health: record.Healthy}, applied: true}
	}
	if r, known := p.rememberedJob(it, l); known {
		return r
	}
	if s := m.setback; p.now.Before(s.until) && (l == nil || l.Version == s.version || s.attempts > 1) {
		p.retryAt(s.until)
		return s.result
	}
	if it.awaited != nil && (l == nil || l.Hash != it.Hash) {
		return awaiting(it.awaited)
	}
	if p.superseded(it, l) && l.Hash != it.Hash {
		return awaiting(it.outdated.chart)
	}
	if err := p.generateFormerValues(ctx, it, l); err != nil {
		return p.failWith(it, l, err)
	}
	defer p.lock(it.At)()
	if len(it.Public) >= server.Bulky {
		defer p.fleet.bulkWrites.Enter(ctx, len(it.Public))()
		if l != nil {
			defer p.fleet.bulkComparisons.Enter(ctx, len(it.Public))()
		}
	}
	return p.reconcile(ctx, it)
}

// superseded reports whether an object of ours may only be repaired, as its manifest is of a release that is no longer wanted.
// If it was written from another, then that release never got this far, or another process has gone on to the next.
func (p *pass) superseded(it *item, l *live.Object) bool {
	return it.outdated != nil && it.outdated.manifest == it.Object && p.Owns(l)
}

func (p *pass) reconcile(ctx context.Context, it *item) result {
	l, m := it.cached(), it.memory
	if l == nil && p.now.Before(m.outsiderUntil) {
		return finished
	}
	it.absent = it.absent && l == nil
	// A plain object of ours is updated without a look at what it held.
	needsJSON := l != nil && l.IsShed() && (!p.Plain(it.Target) || !p.Owns(l) || l.Hash == it.Hash || l.Shared)
	if l == nil && !it.absent || needsJSON {
		var err error
		if l, err = p.fetch(ctx, it); err != nil {
			return p.failWith(it, nil, err)
		}
	}
	// The watch may not have shown it yet, or may not show this object at all.
	if r, held := p.honourHold(ctx, it, l); held {
		return r
	}
	step, err := p.Next(it.Target, l, action.Past{Held: m.agreed != nil, AsSent: l != nil && m.reply == l.Content && sameManifest(m.sent, it.Object)})
	if err != nil {
		return p.failWith(it, l, err)
	}
	if p.HandsOff && step.Verb.Writes() {
		return p.keepDrift(ctx, it, l)
	}
	// Only now is a change known that the hash does not show, such as that of a secret value.
	if step.Verb == action.Update || step.Verb == action.Recreate {
		if it.awaited != nil {
			return awaiting(it.awaited)
		} else if p.superseded(it, l) {
			return awaiting(it.outdated.chart)
		}
	}
	// Another process may have pruned it, or let it go.
	if await := p.fleet.options.AwaitBranch; await != nil && step.Verb.Writes() && p.newlyLost(it, l) {
		await(ctx, "repair", p.Placement, p.name, it.Key.String())
	}
	return p.take(ctx, it, l, step)
}

// newlyLost reports whether an object that was ours is gone or someone else's, and a first try to get it back is due.
func (p *pass) newlyLost(it *item, l *live.Object) bool {
	m, version := it.memory, ""
	if l != nil {
		version = l.Version
	}
	tried := m.setback.attempts > 0 && m.setback.version == version
	return m.agreed != nil && !p.Owns(l) && !tried && !p.now.Before(m.rivalry.due)
}

func (p *pass) take(ctx context.Context, it *item, l *live.Object, step action.Step) result {
	refusal := rejected(step.Reason, "%s", step.Message)
	switch step.Verb {
	case action.Create:
		repair := it.memory.agreed != nil
		if repair && p.yieldToRival(it, []record.Difference{{Path: record.WholeObject}}) {
			r := pending("someone keeps deleting it")
			r.drifts = it.memory.rivalry.fields
			return r
		}
		r := p.createAsHeir(ctx, it)
		if repair && it.written {
			p.log().Info("created again, as someone had deleted it", "object", it.Key.String())
		}
		return r
	case action.Update:
		return p.write(ctx, it, step.Over)
	case action.Repair:
		if p.yieldToRival(it, step.Differences) {
			r := p.judge(ctx, it, l)
			r.drifts = it.memory.rivalry.fields
			return r
		}
		r := p.write(ctx, it, step.Over)
		if first := step.Differences[0]; it.written {
			p.log().Info("repaired drift", "object", it.Key.String(), "field", first.Path, "manager", first.Manager)
		}
		return r
	case action.Adopt:
		return p.adopt(ctx, it, step.Over)
	case action.Recreate:
		return p.recreate(ctx, it, l, step.Fields)
	case action.Insist:
		return p.insist(ctx, it, step)
	case action.Agree:
		p.agree(it, l)
		r := p.judge(ctx, it, l)
		r.drifts = slices.Concat(step.Differences, p.recentRivalry(it))
		return r
	case action.Share:
		it.memory.outsiderUntil = p.now.Add(10 * time.Minute)
		return p.judge(ctx, it, l)
	case action.Accept:
		return p.judge(ctx, it, l)
	case action.Wait:
		p.retryIn(step.Retry)
		return pending("%s", step.Message)
	case action.Refuse:
		refusal.diffs = step.Differences
		return p.fail(it, l, refusal)
	default:
		refusal.drifts = step.Differences
		return refusal
	}
}

func (p *pass) fetch(ctx context.Context, it *item) (*live.Object, error) {
	return p.client.Fetch(ctx, it.address())
}

// lookUp finds out, with one list for many objects, which of those that are not
// ours do not exist at all. done are the items of earlier waves.
func (p *pass) lookUp(ctx context.Context, wave, done []*item) {
	type place struct {
		kind      *kind
		namespace string
	}
	unknown := map[place][]*item{}
	for _, it := range wave {
		if it.kind.err != nil || it.cached() != nil || p.now.Before(it.memory.setback.until) || it.GroupKind() == object.JobKind {
			continue
		}
		// Nearly every Namespace of a first install is new, and would cost a request of its own to look for.
		it.absent = p.FirstInstall && p.Strategy.WhenToTakeOver == "" && it.GroupKind() == object.NamespaceKind && it.memory.agreed == nil &&
			it.memory.outsiderUntil.IsZero() && !it.memory.taken || slices.ContainsFunc(done, func(earlier *item) bool {
			return earlier.result.created && earlier.GroupKind() == object.NamespaceKind && earlier.Name == it.At.Namespace
		})
		if at := (place{it.kind, it.At.Namespace}); !it.absent {
			unknown[at] = append(unknown[at], it)
		}
	}
	const worthAList = 3
	maps.DeleteFunc(unknown, func(_ place, items []*item) bool { return len(items) < worthAList })
	each(slices.Collect(maps.Keys(unknown)), func(at place) {
		existing := map[string]bool{}
		_, err := p.client.List(ctx, at.kind.watch.Address(at.namespace, ""), server.ListOptions{MetadataOnly: true}, func(raw json.RawMessage) error {
			var header struct{ Metadata struct{ Name string } }
			err := json.Unmarshal(raw, &header)
			existing[header.Metadata.Name] = true
			return err
		})
		for _, it := range unknown[at] {
			it.absent = err == nil && !existing[it.Name]
		}
	})
}
