package cluster

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

const takeOverFailed = "FailedToTakeOver"

// takeOver handles an object that exists, and is not this placement's.
func (p *pass) takeOver(ctx context.Context, it *item, v view) result {
	switch {
	case v.installation == p.fleet.options.Installation && v.placement != p.slot.placement && !v.written.IsZero():
		if r, kept := p.leaveToOwner(ctx, it, v); kept {
			return r
		}
		return p.write(ctx, it, &v)
	case p.TakeFromShards && it.memory.agreed == nil && v.placement == p.slot.placement && object.SameFamily(v.installation, p.fleet.options.Installation):
		// The placement has moved here. A shard that has held the object has lost it, and must not take it back.
	case v.installation != "" && v.installation != p.fleet.options.Installation && v.installation != p.TakeOverFrom:
		if it.GroupKind() == object.NamespaceKind {
			it.memory.outsiderUntil = p.now.Add(10 * time.Minute)
			return p.judge(ctx, it, v.live)
		}
		return p.fail(it, v.live, rejected(takeOverFailed, "it belongs to another Fleetwave installation, %s; to take it, annotate the placement %s: %q",
			v.installation, api.TakeOverAnnotation, v.installation))
	}
	if r, refused := p.refuseAdoption(it, v); refused {
		return p.fail(it, v.live, r)
	}
	adopted, err := p.adoptFields(ctx, it, v)
	switch {
	case outdated(err) || errors.Is(err, errOvertaken):
		p.retryIn(50 * time.Millisecond)
		return pending("it changed while it was being adopted")
	case err != nil:
		return p.failWith(it, v.live, err)
	}
	p.fleet.options.Log.Info("adopting", "placement", p.slot.placement, "cluster", p.name, "object", it.Key.String())
	return p.write(ctx, it, &adopted)
}

// leaveToOwner settles an object that two of our placements have. The one whose
// newest content has it gets it; if both do, the one that was first keeps it.
func (p *pass) leaveToOwner(ctx context.Context, it *item, v view) (r result, kept bool) {
	owner := p.neighbours()[v.placement]
	theirs, mine := owner != nil && owner.Claimed.Find(it.Key) != nil, p.Claimed.Find(it.Key) != nil
	switch {
	case !theirs && (mine || owner == nil || owner.Wanted.Find(it.Key) == nil):
		return r, false
	case !mine || it.GroupKind() == object.NamespaceKind || (p.Strategy.AllowCoOwnership || it.Role == object.Definition) && v.hash == it.Hash:
		return p.judge(ctx, it, v.live), true
	}
	return rejected(takeOverFailed, "it belongs to placement %s; select it in only one, or set allowCoOwnership and keep the two alike", v.placement), true
}

func (p *pass) refuseAdoption(it *item, v view) (r result, refused bool) {
	switch owners := v.meta.OwnerReferences; {
	case p.Strategy.WhenToTakeOver == api.Never:
		return rejected("NotTakenOver", "it exists already, and whenToTakeOver is Never"), true
	case !p.Strategy.AllowCoOwnership && len(owners) > 0:
		return rejected(takeOverFailed, "it is owned by %s %s; set allowCoOwnership to manage it too", owners[0].Kind, owners[0].Name), true
	case p.Strategy.WhenToTakeOver != api.IfNoDiff:
		return r, false
	}
	r = rejected(takeOverFailed, "it exists already and differs, and whenToTakeOver is IfNoDiff")
	var err error
	if r.diffs, err = p.differences(it, v); err != nil {
		r.Message = err.Error()
	}
	return r, err != nil || len(r.diffs) > 0
}

// predecessors are the field managers of tools that deploy whole manifests.
var predecessors = []string{
	"kubectl", "kubectl-client-side-apply", "kubectl-last-applied", "kubectl-create", "before-first-apply", "helm", "helm-controller",
	"kustomize-controller", "argocd-controller", "argocd-application-controller", "work-api-agent",
}

// adoptFields makes the predecessors' fields ours, so that leaving one out of git removes it.
func (p *pass) adoptFields(ctx context.Context, it *item, v view) (view, error) {
	entries, changed, err := mergeManagers(v.meta.ManagedFields, it.GroupVersion().String())
	if err != nil || !changed {
		return v, err
	}
	if !p.Strategy.Forced() {
		// Once the fields are ours there is nothing left to conflict with.
		body, err := p.request(it, &v)
		if err == nil {
			_, err = p.apply(ctx, it, body, true)
		}
		if err != nil {
			return v, err
		}
	}
	patch := object.Encode([]api.Patch{
		{Op: "replace", Path: "/metadata/managedFields", Value: object.Encode(entries)},
		{Op: "replace", Path: "/metadata/resourceVersion", Value: object.Encode(v.version)},
	})
	reply, err := p.send(ctx, func(r *rest.RESTClient) *rest.Request {
		return r.Patch(types.JSONPatchType).AbsPath(it.address(it.key.Namespace, it.key.Name)).Param("fieldManager", manager).Body(patch)
	})
	if err != nil {
		return v, err
	}
	return reply.open(it.resource), nil
}

func mergeManagers(entries []metav1.ManagedFieldsEntry, apiVersion string) (merged []metav1.ManagedFieldsEntry, changed bool, err error) {
	ours := fieldpath.NewSet()
	for _, entry := range entries {
		if entry.FieldsV1 == nil || entry.Subresource != "" || !isOurs(entry) && !slices.Contains(predecessors, entry.Manager) {
			merged = append(merged, entry)
			continue
		}
		var fields fieldpath.Set
		if err := fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
			return nil, false, err
		}
		ours, changed = ours.Union(&fields), changed || !isOurs(entry)
	}
	raw, err := ours.ToJSON()
	return append(merged, metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: apiVersion,
		Time: new(metav1.Now()), FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(raw)),
	}), changed, err
}
