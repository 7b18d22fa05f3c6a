package cluster

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

var errOvertaken = errors.New("the assignment has changed")

// send makes a write, if the assignment still stands.
func (p *pass) send(ctx context.Context, write server.Write) (*live.Object, error) {
	if !p.mayWrite() {
		return nil, errOvertaken
	}
	return p.client.Send(ctx, write)
}

// sendInto is like send, but first makes the namespace if that is missing and nothing else will.
func (p *pass) sendInto(ctx context.Context, namespace string, write server.Write) (*live.Object, error) {
	reply, err := p.send(ctx, write)
	if server.MissingNamespace(err) && p.createNamespace(ctx, namespace) {
		return p.send(ctx, write)
	}
	return reply, err
}

// write puts the manifest over v, which is nil if the object does not exist, and judges the reply.
func (p *pass) write(ctx context.Context, it *item, v *live.View) result {
	var old *live.Object
	if v != nil {
		old = v.Object
	}
	reply, err := p.put(ctx, it, v)
	if server.Unreachable(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) {
		it.watch.Doubt(it.At)
	}
	if it.absent && err != nil && !server.Unreachable(err) && !errors.Is(err, errOvertaken) && (server.Outdated(err) || it.GroupKind() == object.NamespaceKind) {
		// It may exist after all, and be someone else's.
		it.absent, it.memory.taken = false, true
		return p.reconcile(ctx, it)
	}
	if err != nil {
		return p.failWrite(ctx, it, old, err)
	}
	it.watch.Put(reply)
	m := it.memory
	m.sent, m.reply, it.written = it.Object, reply.Content, true
	if old == nil || old.Hash != it.Hash {
		m.judged, m.unreadySince = judgement{}, time.Time{}
	}
	if fields := p.Unheeded(it.Target, reply); len(fields) > 0 {
		return p.failUnheeded(it, reply, fields)
	}
	p.agree(it, reply)
	r := p.judge(ctx, it, reply)
	r.created, r.drifts = old == nil, p.recentRivalry(it)
	if p.Strategy.ComparisonOption == api.FullComparison {
		// The reply's own differences are listed by the next pass.
		p.retryIn(0)
	}
	return r
}

func (p *pass) failWrite(ctx context.Context, it *item, old *live.Object, err error) result {
	switch fields := server.ImmutableFields(err); {
	case errors.Is(err, errOvertaken):
		return pending("%v", err)
	case server.Outdated(err):
		p.retryIn(50 * time.Millisecond)
		return p.unchanged(ctx, it, old)
	case len(fields) > 0 && old != nil:
		return p.recreate(ctx, it, old, fields)
	}
	return p.failWith(it, old, err)
}

// insist writes again only if that would help. A server stores a new version of an object each time it drops a field.
func (p *pass) insist(ctx context.Context, it *item, step action.Step) result {
	switch rehearsed, err := p.rehearseApply(ctx, it, step.Over); {
	case errors.Is(err, errOvertaken) || server.Outdated(err) || server.Unreachable(err):
		// These say nothing of the fields.
		return p.failWrite(ctx, it, step.Over.Object, err)
	case err == nil && len(p.Unheeded(it.Target, rehearsed)) == 0:
		return p.write(ctx, it, step.Over)
	}
	return p.failUnheeded(it, step.Over.Object, step.Fields)
}

func (p *pass) failUnheeded(it *item, l *live.Object, fields []string) result {
	it.memory.agreedContent = 0
	return p.fail(it, l, rejected("FieldIgnored", "the server accepted %s and ignored it, as it does behind a feature gate or an admission webhook; "+
		"remove it from the manifest, or list it in ignoreFields", text.List(fields, 10)))
}

// unchanged is the result while a write is about to be tried again.
func (p *pass) unchanged(ctx context.Context, it *item, l *live.Object) result {
	if p.Owns(l) && l.Hash == it.Hash && len(it.Hidden) == 0 && it.memory.setback.attempts == 0 {
		return p.judge(ctx, it, l)
	}
	return pending("it changed while it was being applied")
}

// createNamespace makes a namespace that is placed into but declared nowhere. It gets no mark, and is never deleted.
func (p *pass) createNamespace(ctx context.Context, name string) bool {
	key := object.Key{Kind: object.NamespaceKind.Kind, Name: name}
	// A chart's own Namespace is applied after its pre-install hooks, which need it.
	if declared := p.Assignment.Wanted.Find(key); p.Namespace != "" || declared != nil && declared.Role != object.Templated {
		return false
	}
	for _, other := range p.neighbours() {
		if other.Wanted.Find(key) != nil {
			return false
		}
	}
	namespace := map[string]any{"apiVersion": "v1", "kind": key.Kind, "metadata": map[string]any{"name": name}}
	_, err := p.send(ctx, server.Create("/api/v1/namespaces", object.Encode(namespace)))
	return err == nil || apierrors.IsAlreadyExists(err)
}
