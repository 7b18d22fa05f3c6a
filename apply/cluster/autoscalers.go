package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/server"
)

var autoscalerKinds = []schema.GroupVersionKind{
	{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler"}, {Group: "keda.sh", Version: "v1alpha1", Kind: "ScaledObject"},
}

// autoscalerLease is how long an autoscaler that is not ours is taken to be there. It is not watched.
const autoscalerLease = time.Minute

// hasAutoscaler is Scene.HasAutoscaler.
func (p *pass) hasAutoscaler(ctx context.Context, t action.Target) bool {
	if slices.ContainsFunc(p.leftovers, func(it *item) bool {
		return action.IsAutoscaler(it.Key) && it.At.Namespace == t.At.Namespace && (it.unseen() || action.Scales(it.cached().JSON(), t))
	}) {
		return true
	}
	until := new(time.Time)
	if i := slices.IndexFunc(p.items, func(it *item) bool { return it.Key == t.Key }); i >= 0 {
		until = &p.items[i].memory.autoscaledUntil
	}
	if !p.now.Before(*until) {
		if *until = (time.Time{}); !p.findAutoscaler(ctx, t) {
			return false
		}
		*until = p.now.Add(autoscalerLease)
	}
	p.retryAt(*until)
	return true
}

// findAutoscaler errs on the side of leaving a count alone.
func (p *pass) findAutoscaler(ctx context.Context, t action.Target) (found bool) {
	for _, gvk := range autoscalerKinds {
		r, err := p.client.ResolveAny(ctx, gvk)
		if err == nil {
			_, err = p.client.List(server.As(ctx, ""), r.Address(t.At.Namespace, ""), server.ListOptions{}, func(raw json.RawMessage) error {
				found = found || action.Scales(raw, t)
				return nil
			})
		}
		if p.noteOutage(err); found || err != nil && !server.NotServed(err) {
			return true
		}
	}
	return false
}

// reviewAutoscalers has each workload compared again whose autoscaler may have gone, since nothing else about it has changed.
func (p *pass) reviewAutoscalers() {
	for _, it := range p.items {
		switch m := it.memory; {
		case p.LostAutoscaler(it.Target), !m.autoscaledUntil.IsZero() && !p.now.Before(m.autoscaledUntil):
			m.agreedContent, m.reply, m.autoscaledUntil, m.compared = 0, 0, time.Time{}, nil
		case !m.autoscaledUntil.IsZero():
			p.retryAt(m.autoscaledUntil)
		}
	}
}
