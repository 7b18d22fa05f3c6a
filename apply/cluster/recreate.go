package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/batch"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// recreate deletes an object whose immutable fields differ, if its manifest allows that. The next pass creates it.
func (p *pass) recreate(ctx context.Context, it *item, old *live.Object, fields []string) result {
	if refusal := p.RefusesRecreation(it.Target, old, fields); refusal != "" {
		return p.fail(it, old, rejected("ImmutableField", "%s", refusal))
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
	dependents := action.Dependents(it.Target)
	if dependents == nil {
		return p.delete(ctx, it.address(), old.UID)
	}
	if action.ChangesSelector(it.Target, old) {
		mark := object.Encode(map[string]any{"metadata": map[string]any{"labels": map[string]string{action.HeirLabel: batch.Owner(it.At)}}})
		controlled := func(o *metav1.PartialObjectMetadata) bool {
			return metav1.IsControlledBy(o, &metav1.ObjectMeta{UID: old.UID})
		}
		if err := p.patchDependents(ctx, dependents, selectorOf(old), controlled, mark); err != nil {
			return fmt.Errorf("what it controls cannot be handed to its successor: %w", err)
		}
	}
	return p.deleteWith(ctx, it.address(), old.UID, metav1.DeletePropagationOrphan)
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

// inherit has a workload that is about to be created select what its predecessor left running.
func (p *pass) inherit(ctx context.Context, it *item) error {
	if !action.Recreatable(it.Object) {
		return nil
	}
	all := func(*metav1.PartialObjectMetadata) bool { return true }
	err := p.patchDependents(ctx, action.Dependents(it.Target), action.HeirLabel+"="+batch.Owner(it.At), all, action.HeirPatch(it.Target))
	if apierrors.IsForbidden(err) {
		// Then nothing was marked either.
		return nil
	}
	return err
}

func (p *pass) patchDependents(ctx context.Context, lists []string, labels string, fits func(*metav1.PartialObjectMetadata) bool, patch []byte) error {
	for _, list := range lists {
		var names []string
		_, err := p.client.List(ctx, list, server.ListOptions{Labels: labels, MetadataOnly: true}, func(raw json.RawMessage) error {
			var dependent metav1.PartialObjectMetadata
			err := json.Unmarshal(raw, &dependent)
			if err == nil && fits(&dependent) {
				names = append(names, dependent.Name)
			}
			return err
		})
		for i := 0; i < len(names) && (err == nil || apierrors.IsNotFound(err)); i++ {
			_, err = p.send(ctx, server.Patch(list+"/"+names[i], types.MergePatchType, patch))
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
