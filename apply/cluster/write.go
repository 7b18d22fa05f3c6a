package cluster

import (
	"context"
	"errors"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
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

// write applies the manifest over v, which is nil if the object does not exist, and judges the reply.
func (p *pass) write(ctx context.Context, it *item, v *live.View) result {
	// v is large, and is let go before the wait for the server.
	var old *live.Object
	if v != nil {
		old = v.Object
	}
	body, err := p.request(it, v)
	if err != nil {
		return p.failWith(it, old, err)
	}
	reply, err := p.sendInto(ctx, it.At.Namespace, server.Apply(it.address(), body, p.Strategy.Forced()))
	if server.Unreachable(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) {
		it.watch.Doubt(it.At)
	}
	if it.absent && err != nil && !server.Unreachable(err) && !errors.Is(err, errOvertaken) && (server.Outdated(err) || it.GroupKind() == object.NamespaceKind) {
		// It may exist after all, and be someone else's.
		it.absent, it.memory.taken = false, true
		return p.reconcile(ctx, it)
	}
	switch fields := server.ImmutableFields(err); {
	case errors.Is(err, errOvertaken):
		return pending("%v", err)
	case server.Outdated(err):
		p.retryIn(50 * time.Millisecond)
		return p.unchanged(ctx, it, old)
	case len(fields) > 0 && old != nil:
		return p.recreate(ctx, it, old, fields)
	case err != nil:
		return p.failWith(it, old, err)
	}
	it.watch.Put(reply)
	m := it.memory
	m.sent, m.reply = it.Object, reply.Content
	p.agree(it, reply)
	if old == nil || old.Hash != it.Hash {
		m.judged = judgement{}
	}
	r := p.judge(ctx, it, reply)
	r.created, r.drifts = old == nil, p.recentRivalry(it)
	if p.Strategy.ComparisonOption == api.FullComparison {
		// The reply's own differences are listed by the next pass.
		p.retryIn(0)
	}
	return r
}

// unchanged is the result while a write is about to be tried again.
func (p *pass) unchanged(ctx context.Context, it *item, l *live.Object) result {
	if l != nil && l.Hash == it.Hash && len(it.Hidden) == 0 {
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

func (p *pass) recreate(ctx context.Context, it *item, old *live.Object, fields []string) result {
	setting, isHook := it.Annotations[object.RecreateAnnotation], action.AnnotatedAsHook(it.Object)
	if setting != "enabled" && (!isHook || setting == "disabled") || old.Placement != p.Placement {
		return p.fail(it, old, rejected("ImmutableField", "%s cannot change on the live object; give it a new name, or annotate it %s: enabled to have it deleted and created again",
			strings.Join(p.narrow(it, old, fields), ", "), object.RecreateAnnotation))
	}
	p.log().Info("recreating for an immutable field",
		"object", it.Key.String(), "field", fields[0])
	if err := p.delete(ctx, it.address(), old.UID); err != nil && !errors.Is(err, errOvertaken) {
		return p.failWith(it, old, err)
	}
	it.memory.agreed = nil
	p.retryIn(200 * time.Millisecond)
	return pending("it is being recreated, as %s changed", fields[0])
}

// narrow replaces the server's names for whole parts, such as spec, with the fields that differ within them.
func (p *pass) narrow(it *item, old *live.Object, fields []string) (narrowed []string) {
	differences, _ := p.Differences(it.Target, old)
	for _, field := range fields {
		var within []string
		for _, d := range differences {
			if dotted := strings.Join(object.ParsePath(d.Path), "."); strings.HasPrefix(dotted, field+".") {
				within = append(within, dotted)
			}
		}
		if within == nil {
			within = []string{field}
		}
		narrowed = append(narrowed, within...)
	}
	return narrowed
}
