package sandbox

import (
	"context"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// FateAnnotation on a pod overrides what its image says.
const FateAnnotation = "sandbox.fleetwave.dev/fate"

// A pod's fate is the first of these words that its annotation, or else one of its images, holds.
const (
	// Broken pods cannot pull their image. A Job's pod fails.
	Broken = "broken"
	// Crashing pods are in a crash loop.
	Crashing = "crashing"
	// Slow pods run, and never become ready.
	Slow = "slow"
	// Fine is the default: ready at once, or for a Job's pod, succeeded.
	Fine = "fine"
)

// balancerAddress is in a range that RFC 5737 keeps for documentation.
const balancerAddress = "192.0.2.1"

// kubelet stands in for a node, its storage and its cloud: it sets the status of pods, claims and
// load balancers, and runs nothing. A pod gets no address, so that nothing can dial one.
type kubelet struct {
	client  *typedv1.CoreV1Client
	options Options
}

func newKubelet(ctx context.Context, config *rest.Config, options Options) (*kubelet, error) {
	client, err := typedv1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi")}
	_, err = client.Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node-1", Labels: map[string]string{
			corev1.LabelHostname: "node-1", corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		}},
		Status: corev1.NodeStatus{
			Capacity: size, Allocatable: size, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	return &kubelet{client, options}, err
}

func (k *kubelet) run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { follow(ctx, k.client.RESTClient(), "pods", &corev1.Pod{}, k.drive) })
	loops.Go(func() {
		follow(ctx, k.client.RESTClient(), "persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, k.bind)
	})
	if k.options.Charts {
		loops.Go(func() { follow(ctx, k.client.RESTClient(), "services", &corev1.Service{}, k.balance) })
	}
	loops.Wait()
}

// follow calls handle on every change, and again every few seconds in case a write failed.
func follow[T runtime.Object](ctx context.Context, client rest.Interface, plural string, kind T, handle func(context.Context, T)) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, plural, metav1.NamespaceAll, fields.Everything()),
		ObjectType:    kind, ResyncPeriod: 3 * time.Second,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(added any) { handle(ctx, added.(T)) },
			UpdateFunc: func(_, changed any) { handle(ctx, changed.(T)) },
		},
	})
	informer.RunWithContext(ctx)
}

func (k *kubelet) bind(ctx context.Context, claim *corev1.PersistentVolumeClaim) {
	if claim.Status.Phase != corev1.ClaimBound && claim.Annotations[FateAnnotation] != Slow {
		claim = claim.DeepCopy()
		claim.Status.Phase = corev1.ClaimBound
		_, _ = k.client.PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	}
}

func (k *kubelet) balance(ctx context.Context, service *corev1.Service) {
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer && len(service.Status.LoadBalancer.Ingress) == 0 {
		service = service.DeepCopy()
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: balancerAddress}}
		_, _ = k.client.Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
	}
}

func (k *kubelet) fateOf(pod *corev1.Pod) string {
	words := pod.Annotations[FateAnnotation]
	if words == "" && !k.options.Charts {
		for _, container := range pod.Spec.Containers {
			words += " " + container.Image
		}
	}
	for _, fate := range []string{Broken, Crashing, Slow} {
		if strings.Contains(words, fate) {
			return fate
		}
	}
	return Fine
}

func (k *kubelet) drive(ctx context.Context, pod *corev1.Pod) {
	pods, fate := k.client.Pods(pod.Namespace), k.fateOf(pod)
	if pod.DeletionTimestamp != nil {
		_ = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
		return
	}
	if pod.Status.Message == fate {
		return
	}
	now := metav1.Now()
	phase, ready, state := corev1.PodRunning, corev1.ConditionFalse, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
	switch runsOnce := pod.Spec.RestartPolicy != corev1.RestartPolicyAlways; {
	case fate == Slow:
	case runsOnce && fate == Fine:
		phase, state = corev1.PodSucceeded, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: now}}
	case runsOnce:
		phase, state = corev1.PodFailed, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: now}}
	case fate == Broken:
		phase, state = corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}
	case fate == Crashing:
		state = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	default:
		ready = corev1.ConditionTrue
	}
	pod = pod.DeepCopy()
	pod.Status.Phase, pod.Status.Message, pod.Status.ContainerStatuses = phase, fate, nil
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: now}}
	for _, c := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses,
			corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: ready == corev1.ConditionTrue, State: state})
	}
	_, _ = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
}
