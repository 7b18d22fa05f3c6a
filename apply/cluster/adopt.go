package cluster

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

func (p *pass) adopt(ctx context.Context, it *item, v *live.View) result {
	adopted, err := p.adoptFields(ctx, it, v)
	switch {
	case server.Outdated(err) || errors.Is(err, errOvertaken):
		p.retryIn(50 * time.Millisecond)
		return pending("it changed while it was being adopted")
	case err != nil:
		return p.failWith(it, v.Object, err)
	}
	p.log().Info("adopting", "object", it.Key.String())
	return p.write(ctx, it, adopted)
}

// adoptFields returns the object once the fields of the tools before us are ours.
func (p *pass) adoptFields(ctx context.Context, it *item, v *live.View) (*live.View, error) {
	entries, changed, err := action.MergeManagers(v.Meta.ManagedFields, it.watch.GroupVersion().String(), time.Now())
	if err != nil || !changed {
		return v, err
	}
	if !p.Strategy.Forced() {
		// Once the fields are ours there is nothing left to conflict with.
		body, err := p.request(it, v)
		if err == nil {
			_, err = p.send(ctx, server.Apply(it.address(), body, false).DryRun())
		}
		if err != nil {
			return nil, err
		}
	}
	reply, err := p.send(ctx, server.Patch(it.address(), types.JSONPatchType, object.Encode([]api.Patch{
		{Op: "replace", Path: "/metadata/managedFields", Value: object.Encode(entries)},
		{Op: "replace", Path: "/metadata/resourceVersion", Value: object.Encode(v.Version)},
	})))
	if err != nil {
		return nil, err
	}
	return new(reply.Open(it.GroupVersionKind())), nil
}
