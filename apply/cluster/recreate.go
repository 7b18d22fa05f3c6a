package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// recreate deletes an object whose immutable fields differ, if its manifest allows that. The next pass creates it.
func (p *pass) recreate(ctx context.Context, it *item, old *live.Object, fields []string) result {
	if refusal := p.RefusesRecreation(it.Target, old, fields); refusal != "" {
		return p.fail(it, old, rejected("ImmutableField", "%s", refusal))
	}
	if fields = p.Narrow(it.Target, old, fields); it.uid != "" && it.Kind != kruise.Deployment {
		return p.fail(it, old, rejected("ImmutableField", "%s", action.NotInBatches(fields[0])))
	}
	switch err := p.makeRoom(ctx, it, old); {
	case errors.Is(err, errOvertaken) || server.Outdated(err):
	case err != nil:
		return p.failWith(it, old, err)
	default:
		p.log().Info("recreating for an immutable field", "object", it.Key.String(), "field", fields[0])
	}
	it.memory.agreed = nil
	p.retryIn(200 * time.Millisecond)
	return pending("it is being recreated, as %s changed", fields[0])
}

func (p *pass) makeRoom(ctx context.Context, it *item, old *live.Object) error {
	// Admission comes after validation, so it has not seen the new object yet.
	if err := p.rehearseCreation(ctx, it, func(map[string]any) {}); server.RefusesSuccessor(err) {
		return err
	}
	lists := action.Dependents(it.Target)
	if lists == nil && !p.ownsData(ctx, it, old) {
		return p.delete(ctx, it.address(), old.UID)
	}
	if bequest := p.Bequest(it.Target, old); lists != nil && bequest != nil {
		dependents, err := p.listDependents(ctx, lists, selectorOf(old))
		dependents = slices.DeleteFunc(dependents, func(d dependent) bool { return !d.isOwnedBy(old) })
		if err = cmp.Or(err, p.patchAll(ctx, dependents, func(dependent) []byte { return bequest })); err != nil {
			return fmt.Errorf("what it controls cannot be handed to its successor: %w", err)
		}
	}
	return p.deleteWith(ctx, it.address(), old.UID, metav1.DeletePropagationOrphan)
}

// ownsData reports whether a custom resource has, or may have, claims or StatefulSets that would be deleted with it.
func (p *pass) ownsData(ctx context.Context, it *item, l *live.Object) bool {
	if object.BuiltIn(it.Group) {
		return false
	}
	var lists []string
	for _, r := range []server.Resource{
		{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), Plural: "persistentvolumeclaims"},
		{GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("StatefulSet"), Plural: "statefulsets"},
	} {
		lists = append(lists, r.Address(it.At.Namespace, ""))
	}
	all, err := p.listDependents(ctx, lists, "")
	return err != nil || slices.ContainsFunc(all, func(d dependent) bool { return d.isOwnedBy(l) })
}

func (p *pass) rehearseCreation(ctx context.Context, it *item, edit func(map[string]any)) error {
	write, err := p.creation(it, edit)
	if err == nil {
		_, err = p.send(ctx, write.DryRun())
	}
	return err
}

func selectorOf(workload *live.Object) string {
	var selector metav1.LabelSelector
	// The server has checked it.
	_ = json.Unmarshal([]byte(gjson.GetBytes(workload.JSON(), "spec.selector").Raw), &selector)
	return metav1.FormatLabelSelector(&selector)
}

// createAsHeir creates an object. A workload first takes up what its predecessor left running.
func (p *pass) createAsHeir(ctx context.Context, it *item) result {
	if !action.Recreatable(it.Object) {
		return p.write(ctx, it, nil)
	}
	dependents, err := p.listDependents(ctx, action.Dependents(it.Target), action.Heirs(it.Target))
	// Without the right to list them, none was marked.
	if err == nil || apierrors.IsForbidden(err) {
		err = p.patchAll(ctx, dependents, func(d dependent) (patch []byte) {
			patch, it.Replicas = action.Inherit(it.Target, d.Annotations)
			return patch
		})
	}
	if err != nil {
		return p.failWrite(ctx, it, nil, err)
	}
	r := p.write(ctx, it, nil)
	if it.written {
		// A mark that stays does no harm: it goes with its pod.
		_ = p.patchAll(ctx, dependents, func(dependent) []byte { return action.Inherited() })
	}
	return r
}

type dependent struct {
	metav1.ObjectMeta `json:"metadata"`
	list              string
}

func (d dependent) isOwnedBy(l *live.Object) bool {
	return slices.ContainsFunc(d.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == l.UID })
}

func (p *pass) listDependents(ctx context.Context, lists []string, labels string) (found []dependent, err error) {
	for i := 0; i < len(lists) && (err == nil || apierrors.IsNotFound(err)); i++ {
		_, err = p.client.List(ctx, lists[i], server.ListOptions{Labels: labels, MetadataOnly: true}, func(raw json.RawMessage) error {
			found = append(found, dependent{list: lists[i]})
			return json.Unmarshal(raw, &found[len(found)-1])
		})
	}
	if apierrors.IsNotFound(err) {
		return found, nil
	}
	return found, err
}

func (p *pass) patchAll(ctx context.Context, dependents []dependent, patchFor func(dependent) []byte) error {
	for _, d := range dependents {
		if _, err := p.send(ctx, server.Patch(d.list+"/"+d.Name, types.MergePatchType, patchFor(d))); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
