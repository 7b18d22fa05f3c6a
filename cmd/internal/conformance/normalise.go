package conformance

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// ordinalMark tells apart the live objects that one template made under different names.
const ordinalMark = "#"

// normalised returns live objects under their steady keys, without what the server chose.
func (r *renderings) normalised(live []document) objects {
	all := objects{}
	for _, doc := range slices.Backward(live) {
		key := r.steadyKey(keyOf(doc))
		for name, n := key.Name, 2; all[key] != nil; n++ {
			key.Name = fmt.Sprint(name, ordinalMark, n)
		}
		all[key] = r.normalise(key, doc)
	}
	return all
}

// bookkeeping is what servers and controllers note on an object, whoever wrote it.
var bookkeeping = []object.Path{
	{"metadata", "uid"}, {"metadata", "resourceVersion"}, {"metadata", "generation"}, {"metadata", "creationTimestamp"},
	{"metadata", "managedFields"}, {"status"},
	{"metadata", "annotations", "deployment.kubernetes.io/revision"},
	{"metadata", "annotations", "deprecated.daemonset.template.generation"},
}

var (
	// allocated matches the fields of a Service that the server fills, unless the chart has.
	allocated = regexp.MustCompile(`^/spec/(clusterIP|clusterIPs/\d+|healthCheckNodePort|ports/\d+/nodePort)$`)
	// tokenVolume is the name of the volume that admission adds to a pod.
	tokenVolume = regexp.MustCompile(`^kube-api-access-[a-z0-9]{5}$`)
)

func (r *renderings) normalise(key object.Key, live document) document {
	if key.GroupKind() == definitionKind {
		// A CRD's spec is large, and has nothing to replace.
		doc := maps.Clone(live)
		doc["metadata"] = runtime.DeepCopyJSONValue(live["metadata"])
		return withoutBookkeeping(doc)
	}
	uid, name := valueAt(live, object.Path{"metadata", "uid"}), keyOf(live).Name
	doc := withoutBookkeeping(withPlainSecret(runtime.DeepCopyJSON(live)))
	object.Walk(doc, func(path object.Path, value any) {
		switch field := path[len(path)-1]; {
		case value == uid:
			path.Set(doc, "(its UID)")
		case key.GroupKind() == jobKind && strings.HasSuffix(field, "job-name") && value == name:
			path.Set(doc, "(its name)")
		case key.GroupKind() == podKind && field == "name" && tokenVolume.MatchString(scalarText(value)):
			path.Set(doc, "(its token volume)")
		case key.Group == "" && key.Kind == "Service" && allocated.MatchString(path.String()) && value != "None" && isUnset(r.valueAt(key, path)):
			path.Set(doc, "(allocated)")
		}
	})
	return doc
}

func isUnset(value any) bool { return scalarText(value) == "" || scalarText(value) == "0" }

func withoutBookkeeping(doc document) document {
	for _, path := range bookkeeping {
		path.Delete(doc)
	}
	annotations := object.Path{"metadata", "annotations"}
	if left, _ := valueAt(doc, annotations).(document); len(left) == 0 {
		annotations.Delete(doc)
	}
	return doc
}

// withPlainSecret decodes a Secret's data in place, and moves stringData there as a server does.
func withPlainSecret(doc document) document {
	if !keyOf(doc).IsSecret() {
		return doc
	}
	data, _ := doc["data"].(document)
	for name, value := range data {
		if decoded, err := base64.StdEncoding.DecodeString(scalarText(value)); err == nil {
			data[name] = string(decoded)
		}
	}
	plain, _ := doc["stringData"].(document)
	for name, value := range plain {
		object.Path{"data", name}.Set(doc, value)
	}
	delete(doc, "stringData")
	return doc
}
