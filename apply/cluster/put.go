package cluster

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file gets a manifest onto a cluster: by a server-side apply where that can say it, and otherwise whole.

// errChanged is for an object that was read again in the middle of a write, and is no longer the same.
var errChanged = apierrors.NewConflict(metav1.SchemeGroupVersion.WithResource("objects").GroupResource(), "", errors.New("it has changed"))

// put writes the manifest over v, which is nil if the object does not exist.
func (p *pass) put(ctx context.Context, it *item, v *live.View) (_ *live.Object, err error) {
	// v is large, and is let go before the wait for the server.
	var old *live.Object
	if v != nil {
		if v, err = p.dropUnservedVersions(ctx, it, v); err != nil {
			return nil, err
		}
		if v.Doc != nil && action.MayHaveStaleDefaults(it.Target) {
			if r, err := p.Replace(it.Target, *v); err == nil && r.Needed && (it.uid == "" || it.uid == string(v.UID)) {
				return p.replaceWhole(ctx, it, r)
			}
		}
		if v, err = p.tidyManagers(ctx, it, v); err != nil {
			return nil, err
		}
		old = v.Object
	}
	body, err := p.request(it, v)
	if err != nil {
		return nil, err
	}
	reply, err := p.sendInto(ctx, it.At.Namespace, server.Apply(it.address(), body, p.Strategy.Forced()).Heeding(&it.warnings))
	switch _, refused := server.RefusedFields(err); {
	case old == nil && server.Inexpressible(err) && it.uid == "":
		return p.create(ctx, it)
	case old != nil && (refused != nil || server.Inexpressible(err)):
		return p.getRound(ctx, it, old, err)
	}
	return reply, err
}

// dropUnservedVersions rewrites the managers that name an API version which has gone. Until
// then an apply fails, or removes none of our fields, and any other write erases all managers.
func (p *pass) dropUnservedVersions(ctx context.Context, it *item, v *live.View) (*live.View, error) {
	entries, present := v.Meta.ManagedFields, it.watch.GroupVersion().String()
	moved, asked := false, map[string]bool{present: true}
	for _, entry := range v.Meta.ManagedFields {
		if asked[entry.APIVersion] {
			continue
		}
		asked[entry.APIVersion] = true
		kind := schema.FromAPIVersionAndKind(entry.APIVersion, it.Kind)
		p.client.Forget(kind.GroupVersion())
		if _, err := p.client.Resolve(ctx, kind); server.NotServed(err) {
			entries, moved = action.MoveVersion(entries, entry.APIVersion, present), true
		} else if server.Unreachable(err) {
			return nil, err
		}
	}
	if !moved {
		return v, nil
	}
	return p.setManagers(ctx, it, v.Object, entries)
}

// creation is the request that adds an object with no apply.
func (p *pass) creation(it *item, edit func(body map[string]any)) (server.Write, error) {
	body, err := p.Body(it.Target, nil)
	if err != nil {
		return server.Write{}, err
	}
	p.Mark(it.Target, body)
	edit(body)
	return server.Create(it.watch.Address(it.At.Namespace, ""), object.Encode(body)).Strict(), nil
}

func (p *pass) create(ctx context.Context, it *item) (*live.Object, error) {
	write, err := p.creation(it, func(map[string]any) {})
	if err != nil {
		return nil, err
	}
	reply, err := p.sendInto(ctx, it.At.Namespace, write.Heeding(&it.warnings))
	if apierrors.IsAlreadyExists(err) {
		return nil, errChanged
	}
	return reply, err
}

// getRound tries another way to make a change that an apply was refused.
func (p *pass) getRound(ctx context.Context, it *item, old *live.Object, refusal error) (*live.Object, error) {
	l, err := p.fetch(ctx, it)
	if err != nil {
		return nil, err
	} else if l == nil || l.Version != old.Version || it.uid != "" && it.uid != string(l.UID) {
		return nil, errChanged
	}
	r, err := p.Replace(it.Target, l.Open(it.GroupVersionKind()))
	if err != nil {
		return nil, err
	}
	if server.Inexpressible(refusal) {
		return p.replaceWhole(ctx, it, r)
	}
	return p.replaceMakingWay(ctx, it, r, refusal)
}

// replaceWhole is replace, and makes way for the manifest if that is refused.
func (p *pass) replaceWhole(ctx context.Context, it *item, r *action.Replacement) (*live.Object, error) {
	reply, err := p.replace(ctx, it, r)
	if _, refused := server.RefusedFields(err); refused != nil {
		return p.replaceMakingWay(ctx, it, r, err)
	}
	return reply, err
}

// replaceMakingWay leaves out the live fields that conflict with the manifest. If that does not help, the refusal stands.
func (p *pass) replaceMakingWay(ctx context.Context, it *item, r *action.Replacement, refusal error) (*live.Object, error) {
	immutable, refused := server.RefusedFields(refusal)
	if r.MakeWay(refused); !r.Needed {
		return nil, refusal
	}
	reply, err := p.replace(ctx, it, r)
	// What was left out may be immutable, and that is no reason to recreate the object.
	if apierrors.IsInvalid(err) && (immutable == nil || !slices.Equal(server.ImmutableFields(err), immutable)) {
		return nil, refusal
	}
	return reply, err
}

func (p *pass) replace(ctx context.Context, it *item, r *action.Replacement) (*live.Object, error) {
	if err := r.Conflict(); err != nil {
		return nil, err
	}
	reply, err := p.send(ctx, server.Patch(it.address(), types.JSONPatchType, r.Patch()).Strict().Heeding(&it.warnings))
	return reply, server.WithoutDocument(err)
}

func (p *pass) tidyManagers(ctx context.Context, it *item, v *live.View) (*live.View, error) {
	entries, err := p.TidyManagers(it.Target, *v)
	if err != nil || entries == nil {
		return v, err
	}
	return p.setManagers(ctx, it, v.Object, entries)
}

func (p *pass) setManagers(ctx context.Context, it *item, l *live.Object, entries []metav1.ManagedFieldsEntry) (*live.View, error) {
	reply, err := p.send(ctx, server.Patch(it.address(), types.JSONPatchType, object.Encode([]api.Patch{
		{Op: "replace", Path: "/metadata/managedFields", Value: object.Encode(entries)},
		{Op: "replace", Path: "/metadata/resourceVersion", Value: object.Encode(l.Version)},
	})))
	if err != nil {
		return nil, err
	}
	if reply.Installation == p.Installation {
		// A write that fails next must not take this one for someone else's change.
		it.watch.Put(reply)
	}
	return new(reply.Open(it.GroupVersionKind())), nil
}
