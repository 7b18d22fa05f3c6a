package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tidwall/gjson"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// owns is the test for deleting: our label, this placement's name, and our field manager.
func (p *pass) owns(l *live) bool {
	return l != nil && l.installation == p.fleet.options.Installation && l.placement == p.slot.placement && !l.written.IsZero()
}

// prune counts what is left of the inventory and, if it may, removes it, last wave first.
func (p *pass) prune(ctx context.Context, report *work.Report) {
	doomed := p.findLeftovers(report)
	applied := !slices.ContainsFunc(p.items, func(it *item) bool { return !it.result.applied }) && p.chartBeforeObjects() == nil
	healthy := report.Health == record.Healthy
	if !healthy {
		// A chart's old pods may need its old objects, and so may its post hooks.
		doomed = slices.DeleteFunc(doomed, func(it *item) bool {
			return it.Role != "" || it.GroupKind() == object.NamespaceKind && len(p.charts) > 0
		})
	}
	may := p.Prune && applied && (healthy || !p.PruneWhenHealthy)
	if waves := inWaves(p.uninstallCharts(ctx, report, doomed, may && healthy)); len(waves) > 0 && may {
		// A wave must be gone before the next starts: its finalizers may need what comes later.
		last := waves[len(waves)-1]
		each(last, func(it *item) { it.result = p.remove(ctx, it) })
		for _, it := range last {
			if it.result.applied {
				p.slot.memory.deleted = append(p.slot.memory.deleted, it.Key)
			}
			if it.result.Health == record.Rejected {
				p.blame(report, it)
			}
		}
	}
	report.Deleted = slices.Clone(p.slot.memory.deleted)
}

func (p *pass) blame(report *work.Report, it *item) {
	if report.Health == record.Healthy {
		report.Health, report.Message = record.Rejected, text.Clip(p.redact(fmt.Sprintf("%s cannot be pruned: %s", it.Key, it.result.Message)), 1000)
	}
}

func (p *pass) findLeftovers(report *work.Report) (doomed []*item) {
	report.Inventory = slices.Sorted(maps.Keys(p.Inventory))
	wanted := map[object.Key]bool{}
	for _, it := range p.items {
		wanted[it.key] = true
		if it.kind.err != nil && !notServed(it.kind.err) {
			report.Inventory = nil
		}
	}
	for _, it := range p.leftovers {
		switch {
		case notServed(it.kind.err):
			// A kind that has gone took its objects with it.
		case it.kind.err != nil:
			report.Inventory, report.Leftovers = nil, report.Leftovers+1
			if it.result = p.failWith(it, nil, it.kind.err); p.Prune && it.result.Health == record.Rejected {
				p.blame(report, it)
			}
		case wanted[it.key] || !p.owns(it.get(it.key)) || p.wantedUnderAnotherName(it):
		case it.Annotations[object.HookAnnotation] != "" && p.Assignment.Wanted.HasHook(it.Key):
			// A snapshot of format 1 had it as an ordinary object. Hooks are never pruned.
		case p.Strategy.Type == api.ReportDiff && p.Wanted == nil:
		case p.Strategy.Type == api.ReportDiff || !p.Abandon && p.wantedByOthers(func(r *contents.Rendering) bool { return holdsStored(r, it) }):
			report.Leftovers, report.Reserved = report.Leftovers+1, report.Reserved+1
		default:
			report.Leftovers, doomed = report.Leftovers+1, append(doomed, it)
		}
	}
	return doomed
}

// holdsStored reports whether a rendering has the object, under any spelling of its namespace.
func holdsStored(r *contents.Rendering, it *item) bool {
	return r.Find(it.Key) != nil || r != nil && slices.ContainsFunc(r.Objects, func(o *object.Object) bool {
		return o.Name == it.Name && it.stored(o.Key) == it.key
	})
}

// wantedUnderAnotherName catches a kind that two API groups serve from one store.
func (p *pass) wantedUnderAnotherName(leftover *item) bool {
	l := leftover.get(leftover.key)
	return l != nil && slices.ContainsFunc(p.items, func(it *item) bool {
		if it.Name != leftover.Name || it.kind.err != nil {
			return false
		}
		twin := it.get(it.key)
		return twin != nil && twin.uid == l.uid
	})
}

func (p *pass) wantedByOthers(holds func(*contents.Rendering) bool) bool {
	for _, other := range p.neighbours() {
		if other.Strategy.Type != api.ReportDiff && (holds(other.Wanted) || holds(other.Claimed)) {
			return true
		}
	}
	return false
}

// definedKind returns the kind that a CRD defines. For any other object it is empty.
func definedKind(o *object.Object) (kind schema.GroupKind) {
	if o.GroupKind() == object.CRDKind {
		// A schema may run to megabytes, so it is not decoded.
		kind.Group, kind.Kind = gjson.GetBytes(o.Public, "spec.group").Str, gjson.GetBytes(o.Public, "spec.names.kind").Str
	}
	return kind
}

// shelters reports whether deleting a Namespace or a CRD would take with it an object that must stay.
func (p *pass) shelters(it *item) bool {
	inside := func(o *object.Object) bool { return o.Namespace == it.Name }
	switch it.GroupKind() {
	case object.NamespaceKind:
	case object.CRDKind:
		kind := definedKind(it.Object)
		inside = func(o *object.Object) bool { return o.GroupKind() == kind }
	default:
		return false
	}
	holds := func(r *contents.Rendering) bool { return r != nil && slices.ContainsFunc(r.Objects, inside) }
	return holds(p.Wanted) || p.wantedByOthers(holds) || slices.ContainsFunc(p.leftovers, func(other *item) bool {
		return inside(other.Object) && other.Annotations[object.PruneAnnotation] == "disabled"
	})
}

// remove deletes a leftover, or takes our marks off one that must stay. The result is applied if it was deleted.
func (p *pass) remove(ctx context.Context, it *item) result {
	if s := it.memory.setback; p.now.Before(s.until) && !s.aboutKind {
		p.retryAt(s.until)
		return s.result
	}
	defer p.lock(it.key)()
	// The watch may lag, and a deletion cannot be taken back.
	if cached := it.get(it.key); cached == nil || cached.deleting || cached.uid == it.memory.removed {
		return result{}
	}
	l, err := p.fetch(ctx, it)
	if err != nil || !p.owns(l) || l.deleting {
		return p.removed(it, l, err, false)
	}
	annotations := l.open(it.resource).meta.Annotations
	if p.Abandon || slices.Contains(p.Spare, it.Key) || !object.Prunable(it.GroupKind(), annotations) || keptByManifest(it.Object) || p.shelters(it) {
		return p.removed(it, l, p.release(ctx, it, l), false)
	}
	return p.removed(it, l, p.delete(ctx, it.address(l.namespace, l.name), l.uid), true)
}

// keptByManifest reports whether git forbids deleting an object, whatever has become of its live annotations.
func keptByManifest(o *object.Object) bool {
	if setting, set := o.Annotations[object.PruneAnnotation]; set {
		return setting == "disabled"
	}
	return o.Role == object.Definition || object.KeptByHelm(o.Annotations)
}

func (p *pass) removed(it *item, l *live, err error, deleted bool) result {
	switch {
	case errors.Is(err, errOvertaken) || outdated(err):
		p.retryIn(200 * time.Millisecond)
		return result{}
	case err != nil:
		return p.failWith(it, l, err)
	case deleted:
		it.memory.removed = l.uid
	}
	return result{applied: deleted}
}

func (p *pass) delete(ctx context.Context, address string, uid types.UID) error {
	options := metav1.DeleteOptions{
		TypeMeta:      metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	_, err := p.send(ctx, func(r *rest.RESTClient) *rest.Request {
		return r.Delete().AbsPath(address).Body(object.Encode(options))
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// release leaves an object as it is, but no longer ours.
func (p *pass) release(ctx context.Context, it *item, l *live) error {
	annotations := map[string]any{}
	for _, name := range object.MarkAnnotations {
		annotations[name] = nil
	}
	patch := map[string]any{"metadata": map[string]any{
		"resourceVersion": l.version, "labels": map[string]any{object.InstallationLabel: nil}, "annotations": annotations,
	}}
	_, err := p.send(ctx, func(r *rest.RESTClient) *rest.Request {
		return r.Patch(types.MergePatchType).AbsPath(it.address(it.key.Namespace, it.key.Name)).Param("fieldManager", manager).Body(object.Encode(patch))
	})
	if err == nil {
		p.fleet.options.Log.Info("leaving in place", "placement", p.slot.placement, "cluster", p.name, "object", it.Key.String())
	}
	return err
}
