package simkube

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

const stillStarting = "ContainerCreating"

// troubles gives the reason that a container waits for, by a word of its image. The words are the sandbox's.
var troubles = []struct{ word, reason string }{{"broken", "ImagePullBackOff"}, {"crashing", "CrashLoopBackOff"}, {"slow", stillStarting}}

func troubleOf(doc map[string]any) (image, reason string) {
	pod, isTemplate := object.Path{"spec", "template"}.Get(doc)
	if !isTemplate {
		pod = doc
	}
	value, _ := object.Path{"spec", "containers", "0", "image"}.Get(pod)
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
		if old := c.objects[k.resource()][name]; old != nil {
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
	doc := old.decode(k)
	if status := statusFor(k, doc); status != nil {
		doc["status"] = status
	}
	c.save(k, old, doc)
}

func statusFor(k *kind, doc map[string]any) map[string]any {
	generation := (&unstructured.Unstructured{Object: doc}).GetGeneration()
	_, trouble := troubleOf(doc)
	// A DaemonSet has no such field, and one node.
	wanted, set, _ := unstructured.NestedInt64(doc, "spec", "replicas")
	if !set {
		wanted = 1
	}
	ready := wanted
	if trouble != "" {
		ready = 0
	}
	switch k {
	case jobs:
		return jobStatus(trouble)
	case pods:
		return podStatus(doc, trouble)
	case claims:
		return map[string]any{"phase": "Bound"}
	case budgets:
		return map[string]any{"observedGeneration": generation}
	case daemonSets:
		return map[string]any{
			"observedGeneration": generation, "desiredNumberScheduled": wanted, "currentNumberScheduled": wanted,
			"updatedNumberScheduled": wanted, "numberReady": ready, "numberAvailable": ready,
		}
	}
	status := map[string]any{
		"observedGeneration": generation, "replicas": wanted, "updatedReplicas": wanted, "readyReplicas": ready, "availableReplicas": ready,
	}
	if k == statefulSets {
		revision := fmt.Sprint("revision-", generation)
		status["currentRevision"], status["updateRevision"] = revision, revision
	} else {
		status["unavailableReplicas"] = wanted - ready
	}
	return status
}

func jobStatus(trouble string) map[string]any {
	switch trouble {
	case "":
		return map[string]any{"succeeded": 1, "conditions": conditions("Complete")}
	case stillStarting:
		return nil
	}
	return map[string]any{"failed": 1, "conditions": conditions("Failed")}
}

func podStatus(pod map[string]any, trouble string) map[string]any {
	policy, _, _ := unstructured.NestedString(pod, "spec", "restartPolicy")
	switch runsOnce := policy == "Never" || policy == "OnFailure"; {
	case trouble == "" && runsOnce:
		return map[string]any{"phase": "Succeeded"}
	case trouble == "":
		return map[string]any{"phase": "Running", "conditions": conditions("Ready")}
	case trouble != stillStarting && runsOnce:
		return map[string]any{"phase": "Failed"}
	}
	return map[string]any{"phase": "Pending"}
}

// conditions are all true.
func conditions(names ...string) (all []any) {
	for _, name := range names {
		all = append(all, map[string]any{"type": name, "status": "True"})
	}
	return all
}

// ailingPods makes up one pod for each Deployment that cannot start. Workloads have no others.
func (c *Cluster) ailingPods(namespace string) (found []*stored) {
	for _, s := range c.sorted(deployments, namespace) {
		doc := s.decode(deployments)
		if image, reason := troubleOf(doc); reason != "" && doc["status"] != nil {
			pod, _, _ := unstructured.NestedMap(doc, "spec", "template")
			u := unstructured.Unstructured{Object: pod}
			u.SetName(fmt.Sprint(s.Name, "-0"))
			u.SetNamespace(s.Namespace)
			object.Path{"metadata", "creationTimestamp"}.Set(pod, now())
			object.Path{"status", "containerStatuses"}.Set(pod, []any{map[string]any{
				"name": "main", "image": image, "state": map[string]any{"waiting": map[string]any{"reason": reason}},
			}})
			found = append(found, newStored(pods, pod, s.version))
		}
	}
	return found
}
