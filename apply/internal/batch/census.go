package batch

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Census sorts a workload's living pods by revision and readiness.
type Census struct {
	Updated, Ready       int
	OldReady, OldUnready []corev1.Pod
	// Shared is the revision of all pods, if they have the same.
	Shared string
}

// Count takes a census. A pod is ready once it has been so for minReady.
func Count(pods []corev1.Pod, label, revision string, minReady time.Duration, now time.Time) (c Census) {
	for i, pod := range pods {
		ready := slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue &&
				(minReady == 0 || !now.Before(condition.LastTransitionTime.Add(minReady)))
		})
		if i == 0 {
			c.Shared = pod.Labels[label]
		} else if c.Shared != pod.Labels[label] {
			c.Shared = ""
		}
		switch updated := pod.Labels[label] == revision; {
		case updated && ready:
			c.Updated, c.Ready = c.Updated+1, c.Ready+1
		case updated:
			c.Updated++
		case ready:
			c.OldReady = append(c.OldReady, pod)
		default:
			c.OldUnready = append(c.OldUnready, pod)
		}
	}
	return c
}

// Replaceable picks the old pods of a DaemonSet to delete now, unready ones
// first. A pod that is missing will come back new, so it counts as replaced.
func (c Census) Replaceable(n, wanted, maxUnavailable int) []corev1.Pod {
	old := slices.Concat(c.OldUnready, c.OldReady)
	spare := max(0, maxUnavailable-(n-c.Ready-len(c.OldReady)))
	return old[:max(0, min(len(old)-(n-wanted), len(c.OldUnready)+spare, len(old)))]
}
