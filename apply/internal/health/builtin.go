package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// This file holds the rules for the kinds of Kubernetes itself.

func present(reading) Verdict { return healthy }

func replicas(n *int32) int32 {
	if n == nil {
		return 1
	}
	return *n
}

func rollingOut[N int32 | int64](wanted, updated, available N) Verdict {
	return starting("%d of %d pods updated, %d available", updated, wanted, available)
}

// serving is the verdict on a workload that has all the pods which its strategy will give it.
func serving(oldPods bool) Verdict { return Verdict{Health: record.Healthy, OldPods: oldPods} }

func deployment(d *appsv1.Deployment, o reading) Verdict {
	wanted, status := replicas(d.Spec.Replicas), d.Status
	updated := status.UpdatedReplicas == wanted && status.Replicas == wanted
	late := slices.IndexFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Reason == "ProgressDeadlineExceeded" })
	verdict := rollingOut(wanted, status.UpdatedReplicas, status.AvailableReplicas)
	if old := status.Replicas - status.UpdatedReplicas; old > 0 {
		// Those that are available may all be old.
		verdict.Message += fmt.Sprintf(", %d still old", old)
	}
	switch failure := o.condition(string(appsv1.DeploymentReplicaFailure)); {
	case status.ObservedGeneration < d.Generation:
		return Unobserved
	case updated && status.AvailableReplicas == wanted && status.UnavailableReplicas == 0, d.Spec.Paused && status.AvailableReplicas >= wanted:
		return serving(!updated)
	case late >= 0 && status.Conditions[late].LastUpdateTime.After(o.Written):
		return PastDeadline.quoting(failure.message)
	case failure.isTrue():
		verdict = ailing("its pods cannot be created").quoting(failure.message)
	}
	if late >= 0 {
		// The controller never stamps a condition again while it stands, so its time cannot tell.
		_, quoted, _ := strings.Cut(status.Conditions[late].Message, `ReplicaSet "`)
		verdict.Overdue, _, _ = strings.Cut(quoted, `"`)
	}
	return verdict
}

// PastDeadline is the verdict on a Deployment whose controller has given up.
var PastDeadline = broken("its progress deadline has passed")

func statefulSet(s *appsv1.StatefulSet, _ reading) Verdict {
	wanted, status, strategy := replicas(s.Spec.Replicas), s.Status, s.Spec.UpdateStrategy
	updated := status.UpdatedReplicas >= wanted && (wanted == 0 || status.CurrentRevision == status.UpdateRevision)
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.Partition != nil && *rolling.Partition > 0 {
		updated = status.UpdatedReplicas >= wanted-*rolling.Partition
	}
	switch {
	case status.ObservedGeneration < s.Generation:
		return Unobserved
	case status.AvailableReplicas == wanted && status.Replicas == wanted && (updated || strategy.Type == appsv1.OnDeleteStatefulSetStrategyType):
		return serving(status.UpdatedReplicas < wanted)
	}
	return rollingOut(wanted, status.UpdatedReplicas, status.AvailableReplicas)
}

func daemonSet(d *appsv1.DaemonSet, _ reading) Verdict {
	wanted, status := d.Status.DesiredNumberScheduled, d.Status
	switch {
	case status.ObservedGeneration < d.Generation:
		return Unobserved
	case status.NumberAvailable == wanted && (status.UpdatedNumberScheduled == wanted || d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType):
		return serving(status.UpdatedNumberScheduled < wanted)
	}
	return rollingOut(wanted, status.UpdatedNumberScheduled, status.NumberAvailable)
}

// replicaSet replaces no pod when its template changes.
func replicaSet(o reading) Verdict {
	wanted, available := o.get("spec.replicas").Int(), o.get("status.availableReplicas").Int()
	switch failure := o.condition("ReplicaFailure"); {
	case !o.get("status.observedGeneration").Exists():
		return Unobserved
	case available >= wanted:
		return serving(wanted > 0)
	case failure.isTrue():
		return ailing("its pods cannot be created").quoting(failure.message)
	}
	return starting("%d of %d pods available", available, wanted)
}

func job(j *batchv1.Job, o reading) Verdict {
	switch failed := o.condition(string(batchv1.JobFailed)); {
	case failed.isTrue():
		return broken("it has failed").quoting(failed.String())
	case o.condition(string(batchv1.JobComplete)).isTrue():
		return healthy
	case j.Spec.Suspend != nil && *j.Spec.Suspend:
		return untrackable
	}
	return starting("it has not completed")
}

// cronJob cannot tell: its last run may be of an earlier version, and its next a month away.
func cronJob(o reading) Verdict {
	return Verdict{Health: record.Healthy, Untrackable: true, OldPods: o.get("status.active.#").Int() > 0}
}

func service(s *corev1.Service, _ reading) Verdict {
	switch ingress := s.Status.LoadBalancer.Ingress; {
	case s.Spec.Type == corev1.ServiceTypeExternalName:
		return untrackable
	case s.Spec.Type == corev1.ServiceTypeLoadBalancer && (len(ingress) == 0 || ingress[0].IP+ingress[0].Hostname == ""):
		return starting("its load balancer has no address yet")
	case s.Spec.ClusterIP == "":
		return starting("it has no cluster IP yet")
	}
	return healthy
}

func claim(c *corev1.PersistentVolumeClaim, _ reading) Verdict {
	switch c.Status.Phase {
	case corev1.ClaimBound:
		return healthy
	case corev1.ClaimLost:
		return broken("its volume is lost")
	default:
		verdict := starting("it is not bound to a volume yet")
		if class := c.Spec.StorageClassName; class != nil && c.Spec.VolumeName == "" {
			verdict.Class = *class
		}
		return verdict
	}
}

func volume(o reading) Verdict {
	if o.get("status.phase").Str == string(corev1.VolumeFailed) {
		return broken("it has failed").quoting(o.get("status.message").Str)
	}
	return untrackable
}

func budget(o reading) Verdict {
	switch allowed := o.condition("DisruptionAllowed"); {
	case !o.get("status.observedGeneration").Exists():
		return Unobserved
	case allowed.reason == "SyncFailed":
		return ailing("it allows no eviction, as its pods cannot be counted").quoting(allowed.message)
	}
	return healthy
}

func definition(o reading) Verdict {
	switch names := o.condition("NamesAccepted"); {
	case names.isFalse():
		return broken("its names are refused").quoting(names.String())
	case !names.isTrue() || !o.condition("Established").isTrue():
		return starting("it is not established yet").quoting(o.condition("Established").message)
	}
	return healthy
}

func apiService(o reading) Verdict {
	if available := o.condition("Available"); !available.isTrue() {
		return starting("it is not available").quoting(cmp.Or(available.message, available.reason))
	}
	return healthy
}
