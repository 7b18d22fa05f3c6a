package source

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/hook"
	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

const (
	maxObjects = 200_000
	tooMany    = "the repository holds more than %d objects; split it with --path"
)

func (r *reader) overfull() bool { return len(r.plain)+r.replayed+len(r.manifests) > maxObjects }

// noteScopes reads the definitions of plain files and of charts. A walled source's count for nothing.
func (r *reader) noteScopes() {
	if r.mount.Walled() {
		return
	}
	define := func(definition map[string]any) {
		kind, namespaced := object.Defines(definition)
		r.set.Namespaced[kind] = namespaced
	}
	for _, doc := range r.plain {
		if doc.gvk.GroupKind() == object.CRDKind {
			define(doc.fields)
		}
	}
	defined := map[string]bool{}
	for _, c := range r.rendered {
		for d := range c.documents {
			if d.Type.GroupKind() == object.CRDKind && !defined[d.Digest] {
				// The rest of it may be a megabyte of schema.
				define(object.Decode([]byte(gjson.Get(d.JSON.Value(), `{"spec":{spec.group,spec.names,spec.scope}}`).Raw)))
				defined[d.Digest] = true
			}
		}
	}
}

// fillPool turns documents into objects. It runs last, since a kind's scope may be set by a CRD anywhere.
func (r *reader) fillPool() {
	if r.overfull() {
		r.refuse("", tooMany, maxObjects)
	}
	if r.overLimit() {
		return
	}
	for _, c := range r.rendered {
		r.addChart(c)
	}
	for _, doc := range r.plain {
		if problems := len(r.set.Problems); madeByCluster(doc) {
			r.warn(doc.at(), "%s: skipped, as it is a dump of something that a cluster made itself, or was deleting; to place it, remove its uid, resourceVersion, ownerReferences and deletionTimestamp", doc.gvk.Kind)
		} else if o := r.toObject(doc, object.Key{}); o != nil {
			if r.set.Pool = append(r.set.Pool, o); len(r.set.Problems) == problems {
				doc.memo.addObject(o)
			}
		}
	}
	for _, w := range r.envelopes {
		r.set.Envelopes = append(r.set.Envelopes, r.unwrap(w))
	}
}

func (r *reading) sortPool() {
	// Of two definitions of an object, the same one must come first however they were read.
	slices.SortStableFunc(r.set.Pool, func(a, b *object.Object) int { return cmp.Compare(a.Origin.File, b.Origin.File) })
	object.Sort(r.set.Pool)
}

// madeByCluster picks out dumps of what KubeFleet never selects. What a person wrote is placed, whatever its kind.
func madeByCluster(doc document) bool {
	u := unstructured.Unstructured{Object: doc.fields}
	if !dumped(u) && len(u.GetOwnerReferences()) == 0 && u.GetDeletionTimestamp() == nil {
		return false
	}
	switch doc.gvk.GroupKind().String() {
	case "Pod", "Node", "Event", "Endpoints", "ServiceImport.networking.fleet.azure.com",
		"TrafficManagerProfile.networking.fleet.azure.com", "TrafficManagerBackend.networking.fleet.azure.com":
		return true
	case "Rollout." + kruise.Group:
		// Skipping one that was dumped while being deleted would release its workload with no batches.
		return false
	case "ConfigMap":
		return u.GetName() == "kube-root-ca.crt"
	case "ServiceAccount":
		return u.GetName() == "default"
	case "Secret":
		return doc.fields["type"] == object.TokenSecretType
	case "ReplicaSet.apps", "ControllerRevision.apps":
		return len(u.GetOwnerReferences()) > 0
	case "EndpointSlice.discovery.k8s.io":
		return u.GetLabels()["endpointslice.kubernetes.io/managed-by"] != ""
	}
	return u.GetDeletionTimestamp() != nil ||
		slices.Contains([]string{"events.k8s.io", "coordination.k8s.io", "metrics.k8s.io"}, doc.gvk.Group)
}

// dumped reports whether an object was read from a cluster.
func dumped(u unstructured.Unstructured) bool {
	return u.GetUID() != "" || u.GetResourceVersion() != ""
}

func (r *reader) failObject(key object.Key, at object.Origin, format string, args ...any) {
	p := problem(at, "%s: %s", key, fmt.Sprintf(format, args...))
	p.Contained, p.Object = true, key
	r.set.Problems = append(r.set.Problems, p)
}

// toObject cleans and checks a document. Its errors are charged to owner, or to the object itself.
func (r *reader) toObject(doc document, owner object.Key) *object.Object {
	defer r.blameSince(len(r.set.Problems), doc)
	key, ok := r.identify(doc)
	if !ok {
		return nil
	}
	// Before any error that is charged to the object, which may have the name of another team's.
	if why := outside(r.mount, key.Namespace); why != "" {
		r.fail(doc.at(), "%s: %s", key, why)
		return nil
	}
	fail := func(path object.Path, format string, args ...any) {
		r.failObject(cmp.Or(owner, key), doc.at(path...), "%s: %s", strings.Join(path, "."), fmt.Sprintf(format, args...))
	}
	secret, private := r.reveal(doc, fail)
	refuseCiphertext(doc, fail)
	u := unstructured.Unstructured{Object: doc.fields}
	u.SetNamespace(key.Namespace)
	stringMaps := []object.Path{{"metadata", "labels"}, {"metadata", "annotations"}}
	if key.IsSecret() || key.GroupKind() == (schema.GroupKind{Kind: "ConfigMap"}) {
		stringMaps = append(stringMaps, object.Path{"data"}, object.Path{"stringData"})
	}
	for _, path := range stringMaps {
		requireStrings(doc, path, fail)
	}
	checkAnnotations(key, u.GetAnnotations(), fail)
	for _, field := range clean(u, doc.role != "") {
		r.warn(doc.at(field...), "%s: %s is not applied, as it is for the cluster to set; remove it", key, strings.Join(field, "."))
	}
	if key.IsSecret() {
		r.warnOfUnencoded(key, doc)
		object.FoldStringData(doc.fields)
	}
	public := object.Decode(object.Encode(doc.fields))
	for _, path := range secret {
		if value, kept := path.Get(public); kept {
			path.Set(public, object.Mask(value))
		}
	}
	o := object.FromPair(public, private)
	o.Origin, o.Audience, o.Build, o.Role = doc.at(), doc.audience, doc.build, doc.role
	if o.Walled = r.mount.Walled(); hook.Words(o.Annotations) != nil {
		o.Role = object.Hook
	}
	if kruise.Carried(o) {
		_, faults := kruise.Parse(o)
		for _, fault := range faults {
			fail(fault.Path, "%s", fault.Message)
		}
	} else if key.Group == kruise.Group && o.Annotations[kruise.PassThroughAnnotation] != "enabled" {
		// Placed as it is, a misspelt Rollout would let its workload go out with no batches.
		fail(object.Path{"kind"}, "only Rollout is carried out; correct it or, if the clusters run Kruise, annotate it %s: enabled", kruise.PassThroughAnnotation)
	}
	return o
}

// identify finds the key under which a cluster will store the object.
func (r *reader) identify(doc document) (object.Key, bool) {
	name, _, nameErr := unstructured.NestedString(doc.fields, "metadata", "name")
	written, _ := object.Path{"metadata", "namespace"}.Get(doc.fields)
	namespace, isText := written.(string)
	key := object.Key{Group: doc.gvk.Group, Kind: doc.gvk.Kind, Namespace: namespace, Name: name}
	_, generated := object.Path{"metadata", "generateName"}.Get(doc.fields)
	switch right := properCase(doc.gvk); {
	case right != doc.gvk:
		r.fail(doc.at("kind"), "%s %s: letter case matters here; write apiVersion: %s and kind: %s", key.Kind, name, right.GroupVersion(), right.Kind)
	case name == "" && generated:
		r.fail(doc.at("metadata", "generateName"), "%s: an object with generateName cannot be placed; give it metadata.name", key.Kind)
	case nameErr != nil || written != nil && !isText:
		r.fail(doc.at("metadata"), "%s: metadata.name and metadata.namespace must be strings; write them in quotes", key.Kind)
	case name == "":
		r.fail(doc.at("metadata"), "%s: metadata.name is required", key.Kind)
	case len(content.IsPathSegmentName(name))+len(content.IsPathSegmentName(namespace)) > 0:
		r.fail(doc.at("metadata", "name"), "%s: a name or namespace cannot be . or .., or hold / or %%", key.Kind)
	case key.GroupKind() == object.NamespaceKind && len(content.IsDNS1123Label(name)) > 0:
		r.fail(doc.at("metadata", "name"), "Namespace: %q is not a valid name; use at most 63 lower-case letters, digits and '-'", name)
	default:
		namespaced, known := r.set.Namespaced[key.GroupKind()]
		if object.BuiltIn(key.Group) {
			namespaced, known = !object.BuiltInClusterScoped(key.GroupKind()), true
		}
		switch {
		case key.Group == kruise.Group && key.Kind == "Rollout":
			key.Namespace = cmp.Or(namespace, doc.namespace, "default")
		case !known:
			key.Namespace = cmp.Or(namespace, doc.namespace)
		case namespaced:
			key.Namespace = cmp.Or(namespace, doc.namespace, "default")
		default:
			key.Namespace = ""
		}
		return key, true
	}
	return key, false
}

// requireStrings checks a map of strings. Other scalars are put back as they
// were typed, so that the object is still selected as its author meant.
func requireStrings(doc document, path object.Path, fail func(object.Path, string, ...any)) {
	value, _ := path.Get(doc.fields)
	entries, ok := value.(map[string]any)
	if !ok && value != nil {
		fail(path, "must be a mapping of strings")
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		switch entries[key].(type) {
		case string:
		case nil:
			entries[key] = ""
		default:
			fail(path.Child(key), "must be a string; write it in quotes")
			if entries[key] = fmt.Sprint(entries[key]); !doc.built {
				entries[key] = doc.Text(path.Child(key))
			}
		}
	}
	if value == nil {
		path.Delete(doc.fields)
	}
}

// clean drops what a server adds, so that a dump from a cluster reads like a written manifest. It returns what it
// dropped that someone wrote. A chart may know an owner's UID on each cluster, through lookup.
func clean(u unstructured.Unstructured, fromChart bool) (written []object.Path) {
	dumped := dumped(u)
	drop := func(path ...string) { unstructured.RemoveNestedField(u.Object, path...) }
	if !dumped && !object.BuiltIn(u.GroupVersionKind().Group) && holdsValues(u.Object["status"]) {
		written = append(written, object.Path{"status"})
	}
	if !dumped && !fromChart && len(u.GetOwnerReferences()) > 0 {
		written = append(written, object.Path{"metadata", "ownerReferences"})
	}
	if drop("status"); !fromChart {
		drop("metadata", "ownerReferences")
	}
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields",
	} {
		drop("metadata", field)
	}
	for _, key := range append([]string{"kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision"}, object.MarkAnnotations...) {
		drop("metadata", "annotations", key)
	}
	drop("metadata", "labels", object.InstallationLabel)
	if !dumped {
		return written
	}
	for _, field := range []string{"labels", "annotations"} {
		if entries, _, _ := unstructured.NestedStringMap(u.Object, "metadata", field); len(entries) == 0 {
			drop("metadata", field)
		}
	}
	switch u.GroupVersionKind().GroupKind().String() {
	case "Service":
		if ip, _, _ := unstructured.NestedString(u.Object, "spec", "clusterIP"); ip != "None" {
			drop("spec", "clusterIP")
			drop("spec", "clusterIPs")
		}
		drop("spec", "healthCheckNodePort")
	case "Job.batch":
		if manual, _, _ := unstructured.NestedBool(u.Object, "spec", "manualSelector"); !manual {
			drop("spec", "selector")
			for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
				drop("metadata", "labels", label)
				drop("spec", "template", "metadata", "labels", label)
			}
		}
	}
	return nil
}

func holdsValues(v any) (holds bool) {
	object.Walk(v, func(_ object.Path, value any) { holds = holds || value != nil && value != "" })
	return holds
}
