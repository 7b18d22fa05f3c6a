package batch

import (
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

const (
	// OwnerLabel is on every temporary object, so that clean-up needs nothing but the cluster.
	OwnerLabel = "fleetwave.dev/batch"
	// CanaryLabel tells a canary Deployment's pods from the stable ones.
	CanaryLabel = "fleetwave.dev/canary"
)

var (
	templatePath = object.Path{"spec", "template"}
	replicasPath = object.Path{"spec", "replicas"}
)

// Owner is the value of OwnerLabel for a workload.
func Owner(workload object.Key) string { return object.Digest(object.Encode(workload)) }

func revisionOf(o *object.Object) string {
	template, _ := templatePath.Get(object.Decode(o.Public))
	return object.Digest(object.Encode(template))[:10]
}

// SameRevision reports whether two manifests of a workload are known to run the same pods.
func SameRevision(a, b *object.Object) bool {
	return a == b || revisionOf(a) == revisionOf(b) && a.SameSecrets(b)
}

// Replicas returns the count that a manifest gives, if it does.
func Replicas(o *object.Object) (int, bool) {
	count, _ := replicasPath.Get(object.Decode(o.Public))
	n, ok := count.(int64)
	return int(n), ok
}

// Live is what the objects of a release take from the cluster.
type Live struct {
	UID        string
	Replicas   int
	Autoscaled bool
	// Number is a Deployment's revision, and UpdateRevision a StatefulSet's.
	Number, UpdateRevision string
}

// Objects is what a release puts in place of a placement's own objects, and beside them.
type Objects struct {
	Held, Temporary []*object.Object
	// Canary is the temporary Deployment, if there is one.
	Canary object.Key
	// Unbatched lists changed configuration that reaches the old pods too.
	Unbatched []string
	// Dormant objects may be repaired, but not created or updated: they are of a version
	// that is not the wanted one, whose hooks may never have passed.
	Dormant []object.Key
}

type overlay struct {
	work.Batch
	Live
	Objects
	stable, update *object.Object
	wanted         *contents.Rendering
}

// Overlay returns a release's objects. They are whole, so applying the plain manifests undoes it.
func Overlay(b work.Batch, wanted *contents.Rendering, live Live) Objects {
	o := &overlay{Batch: b, Live: live, wanted: wanted, stable: b.Stable.Find(b.Workload), update: b.Update.Find(b.Workload)}
	promoted := b.Phase == record.BatchFinalising && b.State != record.RestoringTraffic
	// A workload that is created anew has no old pods for a partition to keep.
	underWay := b.UID != "" && b.UID == live.UID && b.Phase != record.BatchCancelled && b.State != record.CleaningUp
	switch {
	case promoted && b.State == record.Promoting:
		o.hold(o.resized(o.update))
	case promoted:
		o.hold(o.update)
	case !underWay || b.Step == 0 || b.State == record.RestoringPods:
		o.hold(o.stable)
	case b.Workload.Kind == kruise.Deployment:
		o.hold(o.resized(o.stable))
	default:
		o.hold(o.update.Edited(o.partition))
	}
	outdated := wanted.Find(b.Workload) == nil || !SameRevision(o.update, wanted.Find(b.Workload))
	restoring := b.Phase == record.BatchCancelled || b.Phase.Returning() && b.State != record.RestoringTraffic
	if outdated && !restoring || NothingToKeep(b.Shape, live.UID) {
		o.Dormant = append(o.Dormant, b.Workload)
	}
	copies := o.configure(!promoted, underWay && b.Step > 0)
	if underWay && b.Step > 0 && b.Workload.Kind == kruise.Deployment {
		o.Canary = o.add(o.update, "canary-"+revisionOf(o.update), func(doc map[string]any) { o.canary(doc, copies) })
		if outdated || b.Phase.Returning() {
			o.Dormant = append(o.Dormant, o.Canary)
		}
	}
	if b.UID == live.UID && b.Plan.Routing.Service != "" {
		o.route(underWay && b.Step > 0)
	}
	return o.Objects
}

// NothingToKeep reports whether a release begins with no workload on the cluster. It is then a first install.
func NothingToKeep(s record.Shape, uid string) bool {
	return s.Phase == record.BatchProgressing && s.State == record.Preparing && uid == ""
}

func (o *overlay) hold(held *object.Object) { o.Held = append(o.Held, held) }

// add makes a temporary copy of an object, and returns its key.
func (o *overlay) add(original *object.Object, suffix string, edit func(map[string]any)) object.Key {
	name := original.Name + "-" + suffix
	// A Service's name is the shortest that may have to fit.
	if longest := 63; len(name) > longest {
		name = strings.TrimRight(name[:longest-11], ".-") + "-" + object.Digest([]byte(name))[:10]
	}
	copied := original.Edited(func(doc map[string]any) {
		u := unstructured.Unstructured{Object: doc}
		u.SetName(name)
		u.SetFinalizers(nil)
		object.Path{"metadata", "labels", OwnerLabel}.Set(doc, Owner(o.Workload))
		edit(doc)
	})
	o.Temporary = append(o.Temporary, copied)
	return copied.Key
}

// stablePods is how many old pods the shape leaves.
func (o *overlay) stablePods(step int) int {
	if o.Workload.Kind == kruise.Deployment && (o.Plan.Extra || o.Autoscaled) {
		return o.Replicas
	}
	return o.Replicas - o.Plan.Pods(o.Workload.Kind, step, o.Replicas)
}

func (o *overlay) resized(deployment *object.Object) *object.Object {
	if o.Autoscaled {
		return deployment
	}
	return deployment.Edited(func(doc map[string]any) { replicasPath.Set(doc, int64(o.stablePods(o.Shrunk))) })
}

// partition goes in the same request as the new template, which would otherwise reach every pod.
func (o *overlay) partition(doc map[string]any) {
	if o.Workload.Kind == kruise.DaemonSet {
		object.Path{"spec", "updateStrategy"}.Set(doc, map[string]any{"type": "OnDelete"})
		return
	}
	path := object.Path{"spec", "updateStrategy", "rollingUpdate", "partition"}
	written, _, _ := unstructured.NestedInt64(doc, path...)
	path.Set(doc, max(written, int64(o.Replicas-Pods(o.Workload.Kind, o.Shape, o.Replicas))))
}

func (o *overlay) canary(doc map[string]any, copies map[object.Key]string) {
	labels := map[string]string{}
	maps.Copy(labels, o.Plan.Patch.Labels)
	labels[CanaryLabel] = revisionOf(o.update)
	for key, value := range labels {
		object.Path{"spec", "template", "metadata", "labels", key}.Set(doc, value)
		// A patched label that the selector uses must change there too.
		selects := object.Path{"spec", "selector", "matchLabels", key}
		if _, used := selects.Get(doc); used || key == CanaryLabel {
			selects.Set(doc, value)
		}
	}
	for key, value := range o.Plan.Patch.Annotations {
		object.Path{"spec", "template", "metadata", "annotations", key}.Set(doc, value)
	}
	replicasPath.Set(doc, int64(Pods(o.Workload.Kind, o.Shape, o.Replicas)))
	object.Path{"metadata", "ownerReferences"}.Set(doc, []any{
		map[string]any{"apiVersion": "apps/v1", "kind": kruise.Deployment, "name": o.Workload.Name, "uid": o.Live.UID},
	})
	for _, ref := range references(doc, o.Workload.Namespace) {
		if name, copied := copies[ref.Key]; copied {
			ref.path.Set(doc, name)
		}
	}
}
