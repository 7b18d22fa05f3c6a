package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fleetwave/fleetwave/apply/internal/health"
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

func rejected(reason, format string, args ...any) result {
	return result{Verdict: health.Verdict{Health: record.Rejected, Message: fmt.Sprintf(format, args...)}, reason: reason}
}

// fail schedules another attempt. The first few failures count as starting: a
// namespace or a CRD that is on its way explains most of them.
func (p *pass) fail(it *item, l *live, r result) result {
	const forgiven = 3
	s := &it.memory.setback
	if !p.now.Before(s.until) {
		s.attempts++
		s.until = time.Now().Add(backoff(s.attempts, 30*time.Second))
	}
	if s.version, s.aboutKind = "", it.kind.err != nil; l != nil {
		s.version = l.version
	}
	if s.attempts <= forgiven && r.reason == applyFailed {
		r.Health = record.Starting
	}
	s.result = r
	p.retryAt(s.until)
	return r
}

const applyFailed = "ManifestApplyFailed"

func (p *pass) failWith(it *item, l *live, err error) result {
	if p.noteOutage(err) {
		return pending("%v", err)
	}
	r := rejected(applyFailed, "%v", err)
	if it.Confidential() {
		r.Message = secretError(err)
	}
	if apierrors.IsTooManyRequests(err) || apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) {
		r.Health = record.Starting
	}
	return p.fail(it, l, r)
}

// settled returns the live object, if neither it nor the manifest has changed since they agreed.
func (p *pass) settled(it *item) *live {
	if it.kind.err != nil {
		return nil
	}
	l, m := it.get(it.key), it.memory
	if l == nil || l.content != m.agreedContent || !sameManifest(m.agreed, it.Object) || m.rivalry.repairs > 0 || m.setback.aboutKind ||
		p.Strategy.ComparisonOption == api.FullComparison || l.isShed() && !p.plain(it) {
		return nil
	}
	return l
}

// sync brings one object to its manifest.
func (p *pass) sync(ctx context.Context, it *item) result {
	if it.kind.err != nil {
		r := p.failWith(it, nil, it.kind.err)
		if notServed(it.kind.err) && slices.ContainsFunc(p.items, func(crd *item) bool {
			return definedKind(crd.Object) == it.GroupKind() && crd.result.Health == record.Starting
		}) {
			it.memory.setback = setback{}
			return pending("it waits for its CustomResourceDefinition")
		}
		return r
	}
	if it.memory.setback.aboutKind {
		it.memory.setback = setback{}
	}
	if p.Namespace != "" && it.key.Namespace != p.Namespace {
		return rejected(applyFailed, "this kind has no namespace on the cluster, and a ResourcePlacement cannot reach outside its own")
	}
	l, m := it.get(it.key), it.memory
	if settled := p.settled(it); settled != nil {
		return p.judge(ctx, it, settled)
	}
	if it.opaque {
		return p.judgeOpaque(ctx, it, l)
	}
	if p.Rollback && annotatedAsHook(it.Object) && (l == nil || l.hash != it.Hash) {
		// It is for installs and upgrades. It would run an old migration.
		return result{Verdict: health.Verdict{Health: record.Healthy}, applied: true}
	}
	if r, known := p.rememberedJob(it, l); known {
		return r
	}
	if s := m.setback; p.now.Before(s.until) && (l == nil || l.version == s.version || s.attempts > 1) {
		p.retryAt(s.until)
		return s.result
	}
	if it.awaited != nil && (l == nil || l.hash != it.Hash) {
		return pending("it waits for %s", it.awaited)
	}
	if err := p.generateFormerValues(ctx, it, l); err != nil {
		return p.failWith(it, l, err)
	}
	defer p.lock(it.key)()
	if len(it.Public) >= bulky {
		defer p.fleet.bulkWrites.enter(ctx, len(it.Public))()
		if l != nil {
			defer p.fleet.bulkComparisons.enter(ctx, len(it.Public))()
		}
	}
	return p.reconcile(ctx, it)
}

func (p *pass) reconcile(ctx context.Context, it *item) result {
	l := it.get(it.key)
	if l == nil && p.now.Before(it.memory.outsiderUntil) {
		return result{Verdict: health.Verdict{Health: record.Healthy}, applied: true}
	}
	if it.absent = it.absent && l == nil; l == nil && !it.absent || l != nil && l.isShed() && (!p.plain(it) || !p.owns(l) || l.hash == it.Hash) {
		var err error
		if l, err = p.fetch(ctx, it); err != nil {
			return p.failWith(it, nil, err)
		}
	}
	switch {
	case l == nil:
		if r, wait := p.yieldToRival(it, nil, nil); wait {
			return r
		}
		return p.write(ctx, it, nil)
	case p.isAhead(l):
		// Another process has got here since the pass began.
		p.retryIn(50 * time.Millisecond)
		return pending("it is ahead of the record")
	case it.temporary && (!p.owns(l) || l.batch == ""):
		return p.fail(it, l, rejected("NameTaken", "a batch needs this name for a temporary object; rename or remove the one that has it"))
	case l.deleting && it.GroupKind() == object.JobKind && l.hash == it.Hash:
		return p.judge(ctx, it, l)
	case l.deleting:
		p.retryIn(time.Second)
		return pending("it is being deleted, and will be created again")
	case l.placement != p.slot.placement || l.written.IsZero() || l.installation != "" && l.installation != p.fleet.options.Installation:
		return p.takeOver(ctx, it, l.open(it.resource))
	}
	if p.plain(it) && l.hash != it.Hash {
		return p.write(ctx, it, &view{live: l})
	}
	return p.maintain(ctx, it, l.open(it.resource))
}

// fetch reads an object whoever it belongs to. It returns nil if there is none.
func (p *pass) fetch(ctx context.Context, it *item) (*live, error) {
	data, err := p.client.get(ctx, it.address(it.key.Namespace, it.key.Name))
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return parseLive(string(data))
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
		if it.kind.err != nil || it.get(it.key) != nil || p.now.Before(it.memory.setback.until) || it.GroupKind() == object.JobKind {
			continue
		}
		// Nearly every Namespace of a first install is new, and would cost a request of its own to look for.
		it.absent = p.FirstInstall && p.Strategy.WhenToTakeOver == "" && it.GroupKind() == object.NamespaceKind && it.memory.agreed == nil &&
			it.memory.outsiderUntil.IsZero() && !it.memory.taken || slices.ContainsFunc(done, func(earlier *item) bool {
			return earlier.result.created && earlier.GroupKind() == object.NamespaceKind && earlier.Name == it.key.Namespace
		})
		if at := (place{it.kind, it.key.Namespace}); !it.absent {
			unknown[at] = append(unknown[at], it)
		}
	}
	const worthAList = 3
	maps.DeleteFunc(unknown, func(_ place, items []*item) bool { return len(items) < worthAList })
	each(slices.Collect(maps.Keys(unknown)), func(at place) {
		existing := map[string]bool{}
		_, err := p.client.list(ctx, at.kind.address(at.namespace, ""), listOptions{metadataOnly: true}, func(raw json.RawMessage) error {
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

// maintain handles an object that is ours.
func (p *pass) maintain(ctx context.Context, it *item, v view) result {
	m := it.memory
	if !it.Whole() && it.IsSecret() {
		// Its values cannot be read from git any more, so it is left alone.
		return p.judge(ctx, it, v.live)
	}
	body, err := p.body(it, &v)
	if err != nil {
		return p.failWith(it, v.live, err)
	}
	drifts, changed := p.compare(it, v, body)
	if sameManifest(m.sent, it.Object) && m.reply == v.content {
		// This is what the server made of the manifest. Sending it again would change nothing.
		drifts, changed = nil, false
	}
	if changed && it.awaited != nil {
		return pending("it waits for %s", it.awaited)
	} else if changed {
		return p.write(ctx, it, &v)
	}
	extras := p.extras(v, body)
	if p.Strategy.WhenToApply == api.IfNotDrifted && len(drifts)+len(extras) > 0 {
		r := rejected("FoundDrifts", "it has drifted, and whenToApply is IfNotDrifted")
		r.drifts = describeAll(it, v, append(drifts, extras...))
		return r
	}
	if len(drifts) > 0 {
		if r, wait := p.yieldToRival(it, &v, drifts); wait {
			return p.withHealth(ctx, it, v.live, r)
		}
		return p.write(ctx, it, &v)
	}
	p.agree(it, v.live)
	r := p.judge(ctx, it, v.live)
	r.drifts = append(describeAll(it, v, extras), p.recentRivalry(it)...)
	return r
}

func (p *pass) withHealth(ctx context.Context, it *item, l *live, r result) result {
	judged := p.judge(ctx, it, l)
	judged.drifts = r.drifts
	return judged
}
