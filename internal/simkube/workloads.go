package simkube

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/internal/object"
)

// troubles gives the reason that a container waits for, by a word of its image. The words are the sandbox's.
var troubles = []struct{ word, reason string }{{"broken", "ImagePullBackOff"}, {"crashing", "CrashLoopBackOff"}, {"slow", "ContainerCreating"}}

func troubleOf(workload map[string]any) (image, reason string) {
	value, _ := object.Path{"spec", "template", "spec", "containers", "0", "image"}.Get(workload)
	image, _ = value.(string)
	for _, t := range troubles {
		if strings.Contains(image, t.word) {
			return image, t.reason
		}
	}
	return image, ""
}

func (c *Cluster) schedule(k *kind, name types.NamespacedName) {
	work := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if old := c.objects[k][name]; old != nil {
			c.control(k, old)
		}
	}
	if c.Later != nil {
		c.Later(name.String(), work)
	} else {
		go work()
	}
}

// control does in one step what a workload's controller and a kubelet would.
func (c *Cluster) control(k *kind, old *stored) {
	doc := object.Decode(old.raw)
	generation := (&unstructured.Unstructured{Object: doc}).GetGeneration()
	_, trouble := troubleOf(doc)
	condition := func(kind string) []any { return []any{map[string]any{"type": kind, "status": "True"}} }
	switch wanted, set, _ := unstructured.NestedInt64(doc, "spec", "replicas"); {
	case k == jobs && trouble == "":
		doc["status"] = map[string]any{"succeeded": 1, "conditions": condition("Complete")}
	case k == jobs && trouble != "ContainerCreating":
		doc["status"] = map[string]any{"failed": 1, "conditions": condition("Failed")}
	case k == deployments:
		if !set {
			wanted = 1
		}
		ready := wanted
		if trouble != "" {
			ready = 0
		}
		doc["status"] = map[string]any{
			"observedGeneration": generation, "replicas": wanted, "updatedReplicas": wanted,
			"readyReplicas": ready, "availableReplicas": ready, "unavailableReplicas": wanted - ready,
		}
	}
	c.save(k, old, doc)
}

// ailingPods makes up one pod for each Deployment that cannot start. No others exist.
func (c *Cluster) ailingPods(namespace string) (found []*stored) {
	for _, s := range c.sorted(deployments, namespace) {
		doc := object.Decode(s.raw)
		if image, reason := troubleOf(doc); reason != "" && doc["status"] != nil {
			pod, _, _ := unstructured.NestedMap(doc, "spec", "template")
			u := unstructured.Unstructured{Object: pod}
			u.SetName(fmt.Sprint(s.Name, "-0"))
			u.SetNamespace(s.Namespace)
			object.Path{"metadata", "creationTimestamp"}.Set(pod, now())
			object.Path{"status", "containerStatuses"}.Set(pod, []any{map[string]any{
				"name": "main", "image": image, "state": map[string]any{"waiting": map[string]any{"reason": reason}},
			}})
			found = append(found, &stored{types.NamespacedName{Namespace: s.Namespace, Name: u.GetName()}, object.Encode(pod), u.GetLabels(), s.version})
		}
	}
	return found
}
