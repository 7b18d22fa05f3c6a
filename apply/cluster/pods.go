package cluster

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwave/fleetwave/apply/internal/batch"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

func podsIn(namespace string) string { return "/api/v1/namespaces/" + namespace + "/pods" }

// tendPods reads what a workload's status does not tell, and deletes the pods that its controller will not replace.
func (p *pass) tendPods(ctx context.Context, r *batchRun, seen *work.Workload) error {
	kind, l := r.Workload.Kind, r.items[0].cached()
	pinning := r.State == record.Preparing && r.Plan.Routing.Service != "" && seen.Settled
	counting := kind != kruise.Deployment && r.Phase == record.BatchProgressing && r.Step > 0
	unsticking := kind == kruise.StatefulSet && r.Phase.Returning() && r.State == record.RestoringPods
	if l == nil || !pinning && !counting && !unsticking || r.UID != "" && r.UID != string(l.UID) {
		return nil
	}
	w, address := workloadOf(l.JSON()), podsIn(l.Namespace)
	pods, err := server.ListSelected[corev1.Pod](ctx, p.client, address, w.Spec.Selector)
	if err != nil {
		return err
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		owner := metav1.GetControllerOf(&pod)
		return pod.DeletionTimestamp != nil || owner == nil || kind != kruise.Deployment && owner.UID != l.UID ||
			pod.Labels[batch.CanaryLabel] != "" || pod.Status.Phase == corev1.PodFailed
	})
	revision := w.Status.UpdateRevision
	if kind == kruise.DaemonSet {
		revision, err = p.newestRevision(ctx, l, w)
	}
	if err != nil {
		return err
	}
	census := batch.Count(pods, batch.RevisionLabel(kind), revision, time.Duration(w.Spec.MinReadySeconds)*time.Second, p.now)
	var doomed []corev1.Pod
	switch {
	case pinning:
		seen.Revision = census.Shared
		return nil
	case unsticking:
		// Under OrderedReady the controller waits for ever on a pod that cannot start.
		doomed, seen.Settled = census.OldUnready, seen.Settled && len(census.OldUnready) == 0
	default:
		seen.Updated, seen.Ready = census.Updated, census.Ready
		if kind == kruise.DaemonSet {
			unavailable := api.Share(workloadOf(r.Update.Find(r.Workload).Public).Spec.UpdateStrategy.RollingUpdate.MaxUnavailable,
				intstr.FromInt32(1), seen.Replicas, api.RoundUp)
			doomed = census.Replaceable(seen.Replicas, batch.Pods(kind, r.Shape, seen.Replicas), max(1, unavailable)+r.Plan.Tolerated(census.Updated))
		}
	}
	if unsticking || seen.Ready < batch.Pods(kind, r.Shape, seen.Replicas) {
		p.retryIn(2 * time.Second)
	}
	for _, pod := range doomed {
		if err := p.delete(ctx, address+"/"+pod.Name, pod.UID); err != nil {
			return err
		}
	}
	return nil
}

// newestRevision finds the hash of a DaemonSet's present template, which its status lacks.
func (p *pass) newestRevision(ctx context.Context, l *live.Object, w workload) (hash string, err error) {
	revisions, err := server.ListSelected[appsv1.ControllerRevision](ctx, p.client, "/apis/apps/v1/namespaces/"+l.Namespace+"/controllerrevisions", w.Spec.Selector)
	var newest int64
	for _, r := range revisions {
		if owner := metav1.GetControllerOf(&r); owner != nil && owner.UID == l.UID && r.Revision > newest {
			newest, hash = r.Revision, r.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
		}
	}
	return hash, err
}
