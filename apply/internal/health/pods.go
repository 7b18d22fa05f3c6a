package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

func pod(p *corev1.Pod, c common) Verdict {
	if p.Status.Phase == corev1.PodSucceeded {
		return healthy
	}
	if p.Status.Phase == corev1.PodFailed {
		return broken(strings.TrimSuffix("it has failed: "+p.Status.Reason, ": "))
	}
	if trouble := containerTrouble(p.Status); trouble != "" {
		return Verdict{Health: record.Ailing, Message: trouble}
	}
	if c.condition(string(corev1.PodReady)).Status == "True" {
		return healthy
	}
	return starting("it is not ready")
}

// HasPods reports whether a kind has spec.selector and spec.template.
func HasPods(kind schema.GroupKind) bool {
	return kind == object.JobKind || kind.Group == "apps" && kind.Kind != "ControllerRevision"
}

// PodTrouble names a container of the template that cannot start, or returns "".
// Pods of older revisions are passed over: they are what an update is there to replace.
func PodTrouble(template corev1.PodSpec, written time.Time, pods []corev1.Pod) string {
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || pod.CreationTimestamp.Time.Before(written) || !sameImages(template, pod.Spec) {
			continue
		}
		if trouble := containerTrouble(pod.Status); trouble != "" {
			return trouble
		}
	}
	return ""
}

func containerTrouble(pod corev1.PodStatus) string {
	for _, status := range slices.Concat(pod.InitContainerStatuses, pod.ContainerStatuses) {
		if status.State.Waiting == nil {
			continue
		}
		switch reason := status.State.Waiting.Reason; reason {
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName":
			return fmt.Sprintf("image %s cannot be pulled", status.Image)
		case "CrashLoopBackOff", "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
			return fmt.Sprintf("container %s is in %s", status.Name, reason)
		}
	}
	return ""
}

func sameImages(template, pod corev1.PodSpec) bool {
	images := map[string]string{}
	for _, c := range append(pod.InitContainers, pod.Containers...) {
		images[c.Name] = c.Image
	}
	for _, c := range append(template.InitContainers, template.Containers...) {
		if images[c.Name] != c.Image {
			return false
		}
	}
	return true
}
