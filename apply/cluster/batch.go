package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/batch"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// workload has the fields of a Deployment, StatefulSet or DaemonSet that batches read.
type workload struct {
	Metadata struct{ Annotations map[string]string }
	Spec     struct {
		Replicas, MinReadySeconds int
		Selector                  *metav1.LabelSelector
		UpdateStrategy            struct {
			RollingUpdate struct{ MaxUnavailable *intstr.IntOrString }
		}
	}
	Status struct {
		ObservedGeneration                                         int64
		UpdatedReplicas, AvailableReplicas, DesiredNumberScheduled int
		UpdateRevision                                             string
	}
}

func workloadOf(raw []byte) (w workload) {
	// What does not fit stays empty.
	_ = json.Unmarshal(raw, &w)
	return w
}

// batchRun is one batch within a pass.
type batchRun struct {
	work.Batch
	batch.Objects
	live batch.Live
	// items are the objects that it has put in place, the workload first.
	items       []*item
	stableFails bool
	// refused is set if the release must not take its first step.
	refused bool
}

// overlay replaces wanted objects with what each batch makes of them. Both of a
// batch's snapshots are in the inventory, so every kind that it needs is open.
func (p *pass) overlay(ctx context.Context) (releases []*batchRun) {
	if p.Strategy.Type == api.ReportDiff {
		return nil
	}
	for _, b := range p.Batches {
		if slices.Contains(p.unrendered, b.Workload) {
			p.holdBack(b.Workload)
			continue
		}
		r := &batchRun{Batch: b, live: p.liveOf(ctx, b)}
		if batch.NothingToKeep(b.Shape, r.live.UID) && p.holdsEarlier(b.Workload) {
			// It is put back while the release waits for a hook, so that release will be no first install.
			continue
		}
		r.Objects = batch.Overlay(b, p.Wanted, r.live)
		for i, o := range slices.Concat(r.Held, r.Temporary) {
			it := p.place(o)
			if it.awaited = p.chartBeforeObjects(); slices.Contains(r.Dormant, o.Key) {
				it.awaited = &r.Workload
			}
			it.Temporary, r.items = i >= len(r.Held), append(r.items, it)
		}
		r.items[0].uid, releases = r.live.UID, append(releases, r)
	}
	return releases
}

// holdBack keeps a workload's new version from going out whole, while its batch cannot be carried out.
func (p *pass) holdBack(workload object.Key) {
	for _, it := range p.items {
		if it.Key == workload {
			it.awaited = &p.charts[0].key
		}
	}
}

func (p *pass) holdsEarlier(workload object.Key) bool {
	return slices.ContainsFunc(p.items, func(it *item) bool { return it.Key == workload && it.outdated != nil })
}

func (p *pass) place(o *object.Object) *item {
	i := slices.IndexFunc(p.items, func(it *item) bool { return it.At == o.Key })
	if i < 0 {
		i, p.items = len(p.items), append(p.items, p.newItem(o, p.recall(o)))
	}
	p.items[i].Object, p.items[i].kind = o, p.kinds[kindAndNamespace(o)]
	return p.items[i]
}

func (p *pass) liveOf(ctx context.Context, b work.Batch) batch.Live {
	manifest := b.Update.Find(b.Workload)
	it := p.newItem(manifest, nil)
	if it.kind.err == nil && it.cached() == nil {
		// A workload that is absent takes no batches, so the watch's word for that is not enough.
		it.watch.Doubt(it.At)
		p.noteOutage(it.watch.Ready(ctx))
	}
	l := it.cached()
	if l == nil || l.Deleting {
		return batch.Live{}
	}
	w := workloadOf(l.JSON())
	n, written := batch.Replicas(manifest)
	autoscaled := !written || p.LeavesReplicas(it.Target, l)
	if b.Workload.Kind == kruise.DaemonSet {
		n = w.Status.DesiredNumberScheduled
	} else if autoscaled || b.Step == 0 && w.Spec.Replicas == 0 {
		n = w.Spec.Replicas
	}
	return batch.Live{
		UID: string(l.UID), Replicas: n, Autoscaled: autoscaled,
		Number: w.Metadata.Annotations["deployment.kubernetes.io/revision"], UpdateRevision: w.Status.UpdateRevision,
	}
}

// excuseStable keeps trouble with the old version from failing the release that is there to end it.
func excuseStable(releases []*batchRun) {
	for _, r := range releases {
		main := r.items[0]
		stable := r.From == r.To || !batch.SameRevision(main.Object, r.Update.Find(r.Workload))
		if stable && main.result.applied && main.result.Health.Failing() {
			main.result.Health, r.stableFails = record.Starting, true
		}
	}
}

// refuseUnbatchable keeps a release at its start if it could never be promoted.
func refuseUnbatchable(releases []*batchRun) {
	for _, r := range releases {
		starting := r.Phase == record.BatchProgressing && r.Step == 0 && r.live.UID != ""
		if r.refused = starting && action.Unbatchable(r.Stable.Find(r.Workload), r.Update.Find(r.Workload)); r.refused {
			r.items[0].result = rejected("ImmutableField", "%s", action.NotInBatches("spec.selector"))
		}
	}
}

func (p *pass) observeAll(ctx context.Context, releases []*batchRun) map[object.Key]work.Workload {
	if releases == nil {
		return nil
	}
	seen := map[object.Key]work.Workload{}
	for _, r := range releases {
		seen[r.Workload] = p.observe(ctx, r)
	}
	return seen
}

// observe removes what a release no longer needs, and counts its pods.
func (p *pass) observe(ctx context.Context, r *batchRun) work.Workload {
	main := r.items[0]
	if main.kind.err != nil {
		return work.Workload{Error: main.kind.err.Error()}
	}
	seen := work.Workload{
		UID: r.live.UID, Number: r.live.Number, Replicas: r.live.Replicas, Autoscaled: r.live.Autoscaled, Unbatched: r.Unbatched, StableFails: r.stableFails,
		Refused: r.refused, Observed: r.live.UID != "" && !r.refused, Rerouted: true, Settled: main.result.applied && main.result.Health == record.Healthy,
	}
	for _, it := range r.items {
		l := it.cached()
		applied := it.result.applied && l != nil && l.Hash == it.Hash
		status := workloadOf(l.JSON()).Status
		seen.Observed = seen.Observed && applied && (it.Group != "apps" || status.ObservedGeneration == l.Generation)
		seen.Rerouted = seen.Rerouted && (applied || it.Temporary || it.Kind != "Service" && it.Kind != "HTTPRoute")
		if it.At == r.Canary {
			// While the canary rolls, old pods of its own count as available too.
			seen.Updated, seen.Ready = status.UpdatedReplicas, min(status.AvailableReplicas, status.UpdatedReplicas)
		}
	}
	if p.HandsOff || main.hold != nil {
		seen.Observed, seen.Rerouted = false, false
		return seen
	}
	err := p.sweep(ctx, r, &seen)
	if err == nil && seen.Observed {
		err = p.tendPods(ctx, r, &seen)
	}
	if err != nil {
		p.noteOutage(err)
		p.retryIn(2 * time.Second)
		seen.Error = p.redact(err.Error())
	}
	return seen
}

// sweep finds temporary objects by their label, whatever has become of the workload, and deletes those not wanted.
func (p *pass) sweep(ctx context.Context, r *batchRun, seen *work.Workload) error {
	owner := batch.Owner(r.Workload)
	swept := map[*watch]bool{}
	for gvk, k := range p.kinds {
		if !slices.Contains([]string{kruise.Deployment, "Service", "Ingress", "ConfigMap", "Secret"}, gvk.Kind) || server.NotServed(k.err) || swept[k.watch] {
			continue
		} else if k.err != nil {
			seen.Rerouted = false
			return k.err
		}
		swept[k.watch] = true
		for _, l := range k.watch.Where(func(l *live.Object) bool { return l.Batch == owner && p.Owns(l) && !p.IsAhead(l) }) {
			key := object.Key{Group: gvk.Group, Kind: gvk.Kind, Namespace: l.Namespace, Name: l.Name}
			if seen.Temporaries++; slices.ContainsFunc(r.items, func(it *item) bool { return it.At == key }) {
				continue
			}
			if gvk.Kind == "Ingress" {
				seen.Rerouted, seen.Observed = false, false
			}
			if !l.Deleting {
				if err := p.delete(ctx, k.watch.Address(l.Namespace, l.Name), l.UID); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
