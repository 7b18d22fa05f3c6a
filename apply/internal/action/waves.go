package action

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// The phases of an apply, in order. Deletion goes through them backwards.
const (
	namespaces = iota
	prerequisites
	roles
	roleBindings
	preHooks
	workloads
	extensions
	everythingElse
	postHooks
)

var phases = map[int][]string{
	namespaces: {"Namespace", "PriorityClass"},
	prerequisites: {
		"NetworkPolicy", "ResourceQuota", "LimitRange", "PodSecurityPolicy", "PodDisruptionBudget", "ServiceAccount", "Secret",
		"ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim", "CustomResourceDefinition", "IngressClass", "RuntimeClass",
	},
	roles:        {"ClusterRole", "Role"},
	roleBindings: {"ClusterRoleBinding", "RoleBinding"},
	workloads: {
		"Service", "DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler",
		"StatefulSet", "Job", "CronJob", "Ingress",
	},
	extensions: {"APIService", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"},
}

var phaseOf = func() map[string]int {
	byKind := map[string]int{}
	for phase, kinds := range phases {
		for _, kind := range kinds {
			byKind[kind] = phase
		}
	}
	return byKind
}()

// wave is a phase and, among hooks, a weight.
type wave struct{ phase, weight int }

// AnnotatedAsHook reports whether a Job that is an ordinary object goes before or after the workloads.
// It is from a plain file, a kustomization, or a chart in a snapshot of format 1.
func AnnotatedAsHook(o *object.Object) bool {
	return o.Role == "" && o.GroupKind() == object.JobKind && o.Annotations[object.HookAnnotation] != ""
}

func waveOf(o *object.Object) wave {
	if hooks := o.Annotations[object.HookAnnotation]; AnnotatedAsHook(o) {
		weight, _ := strconv.Atoi(o.Annotations["helm.sh/hook-weight"])
		if strings.Contains(hooks, "pre-install") || strings.Contains(hooks, "pre-upgrade") {
			return wave{preHooks, weight}
		}
		return wave{postHooks, weight}
	}
	if o.IsSecret() && o.Annotations[corev1.ServiceAccountNameKey] != "" {
		// A token whose ServiceAccount is not there yet is deleted at once.
		return wave{phase: roles}
	}
	if phase, listed := phaseOf[o.Kind]; listed && object.BuiltIn(o.Group) {
		return wave{phase: phase}
	}
	return wave{phase: everythingElse}
}

// InWaves groups things in the order in which their objects are applied.
func InWaves[T any](things []T, objectOf func(T) *object.Object) (waves [][]T) {
	byWave := map[wave][]T{}
	for _, thing := range things {
		w := waveOf(objectOf(thing))
		byWave[w] = append(byWave[w], thing)
	}
	for _, w := range slices.SortedFunc(maps.Keys(byWave), func(a, b wave) int { return cmp.Or(a.phase-b.phase, cmp.Compare(a.weight, b.weight)) }) {
		waves = append(waves, byWave[w])
	}
	return waves
}

// IsPostHook reports whether an object waits for the health of all the waves before its own.
func IsPostHook(o *object.Object) bool { return waveOf(o).phase == postHooks }
