package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/apply/internal/batch"
	"github.com/fleetwave/fleetwave/apply/internal/health"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/kruise"
)

// diagnosis is what an unready workload's pods last showed.
type diagnosis struct {
	trouble string
	// obstacle is why a StatefulSet's controller will get no further by itself.
	obstacle  string
	unstarted bool
	// cause is why a pod has not started, or does not exist, as its scheduler or its events say.
	cause string
	next  time.Time
}

// startingPatience is how long a pod may wait for a node or a volume before that is worth a word.
const startingPatience = 30 * time.Second

var unobserved = unique.Make(health.Unobserved)

type podSource struct {
	Spec struct {
		Selector *metav1.LabelSelector
		Template corev1.PodTemplateSpec
	}
}

func podSourceOf(l *live.Object) (s podSource) {
	// What does not fit stays empty.
	_ = json.Unmarshal(l.JSON(), &s)
	return s
}

// diagnose looks at a workload's pods now and then while it is not ready. Pods are not watched: there are too many.
func (p *pass) diagnose(ctx context.Context, it *item, l *live.Object) string {
	d := &it.memory.diagnosis
	if it.memory.judged.verdict == unobserved {
		// It can have no new pods yet, and its controller's first write will be an event.
		return d.trouble
	}
	if !p.now.Before(d.next) {
		waited := p.now.Sub(it.memory.unreadySince)
		pods, err := server.ListSelected[corev1.Pod](ctx, p.client, podsIn(l.Namespace), podSourceOf(l).Spec.Selector)
		if it.Kind == kruise.StatefulSet && err == nil {
			d.obstacle = health.StatefulSetObstacle(l.JSON(), pods)
		}
		if health.PodTrouble(pods) != "" || waited >= startingPatience && health.Unstarted(pods) {
			pods = p.ofPresentRevision(ctx, it, l, pods)
		}
		// Without the right to list pods there is only no diagnosis. A crashing pod is running
		// for part of each round, so trouble stays until the workload is ready or changes.
		if err == nil {
			d.trouble, d.unstarted = cmp.Or(health.PodTrouble(pods), d.trouble), waited >= startingPatience && health.Unstarted(pods)
		}
		if err == nil && d.trouble == "" {
			d.cause = p.findCause(ctx, it, l, pods, waited)
		}
		d.next = p.now.Add(min(max(time.Second, waited/2), time.Minute))
	}
	p.retryAt(d.next)
	return d.trouble
}

// findCause asks for events only once a workload has been slow. A Deployment has its controller's refusals in a condition, and no other kind does.
func (p *pass) findCause(ctx context.Context, it *item, l *live.Object, pods []corev1.Pod, waited time.Duration) string {
	const patience = 3 * time.Second
	if waited < patience {
		return ""
	}
	if cause := health.Unschedulable(pods); cause != "" {
		return cause
	}
	if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return health.Unstarted([]corev1.Pod{pod}) }); i >= 0 {
		return health.LastWarning(p.warningsOf(ctx, l.Namespace, pods[i].UID), time.Time{}, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
	}
	if it.Kind == kruise.Deployment {
		return ""
	}
	// A pod that is newer than the refusal shows that it is over.
	since := l.Written
	for _, pod := range pods {
		if made := pod.CreationTimestamp.Time; made.After(since) {
			since = made
		}
	}
	return health.LastWarning(p.warningsOf(ctx, l.Namespace, l.UID), since, "FailedCreate")
}

// warningsOf gives none without the right to list events.
func (p *pass) warningsOf(ctx context.Context, namespace string, uid types.UID) (events []corev1.Event) {
	about := server.ListOptions{Fields: "type=Warning,involvedObject.uid=" + string(uid)}
	_, _ = p.client.List(ctx, "/api/v1/namespaces/"+namespace+"/events", about, func(raw json.RawMessage) error {
		events = append(events, corev1.Event{})
		return json.Unmarshal(raw, &events[len(events)-1])
	})
	return events
}

// ofPresentRevision leaves out older pods, which are what an update is there to replace.
func (p *pass) ofPresentRevision(ctx context.Context, it *item, l *live.Object, pods []corev1.Pod) []corev1.Pod {
	var revision string
	var err error
	switch w := workloadOf(l.JSON()); it.Kind {
	case kruise.Deployment:
		var newest appsv1.ReplicaSet
		newest, err = p.newestReplicaSet(ctx, l)
		revision = newest.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	case kruise.StatefulSet:
		revision = w.Status.UpdateRevision
	case kruise.DaemonSet:
		revision, err = p.newestRevision(ctx, l, w)
	default:
		return pods
	}
	template := podSourceOf(l).Spec.Template.Spec
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		if err != nil {
			return !health.MadeFrom(template, l.Written, pod)
		}
		return revision == "" || pod.Labels[batch.RevisionLabel(it.Kind)] != revision
	})
}

// newestReplicaSet returns the one that has a Deployment's template. It is empty until that has been made.
func (p *pass) newestReplicaSet(ctx context.Context, l *live.Object) (appsv1.ReplicaSet, error) {
	spec := podSourceOf(l).Spec
	sets, err := server.ListSelected[appsv1.ReplicaSet](ctx, p.client, "/apis/apps/v1/namespaces/"+l.Namespace+"/replicasets", spec.Selector)
	for _, set := range sets {
		delete(set.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		if metav1.IsControlledBy(&set, &metav1.ObjectMeta{UID: l.UID}) && equality.Semantic.DeepEqual(set.Spec.Template, spec.Template) {
			return set, nil
		}
	}
	return appsv1.ReplicaSet{}, err
}

// isNewest reports whether a ReplicaSet is known to have a Deployment's template.
func (p *pass) isNewest(ctx context.Context, it *item, l *live.Object, replicaSet string) bool {
	if known := &it.memory.newest; known.version != l.Version {
		newest, err := p.newestReplicaSet(ctx, l)
		if p.noteOutage(err) {
			return false
		}
		known.version, known.name = l.Version, newest.Name
	}
	return it.memory.newest.name == replicaSet
}
