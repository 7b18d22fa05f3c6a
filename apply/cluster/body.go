package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

var replicasPath = object.Path{"spec", "replicas"}

// body returns the manifest as it should be sent to an object, which is nil if
// there is none.
func (p *pass) body(it *item, v *view) (body map[string]any, err error) {
	body = it.Reveal()
	(&unstructured.Unstructured{Object: body}).SetNamespace(it.key.Namespace)
	var doc map[string]any
	if v != nil {
		doc = v.doc
	}
	carry := func(path object.Path) bool {
		value, _, found := diff.Counterpart(body, doc, path)
		if found {
			path.Set(body, value)
		}
		return found
	}
	for _, hidden := range it.Hidden {
		if !hidden.Generated && it.Whole() || carry(hidden.Path) {
			continue
		}
		value, generated := hidden.Path.Get(it.formerValues)
		if !generated || !hidden.Generated {
			return nil, errors.New("its secret values cannot be read from their commit; push a change to make a new snapshot")
		}
		hidden.Path.Set(body, value)
	}
	if v == nil {
		return body, nil
	}
	for _, path := range p.ignored(it) {
		if _, written := path.Get(body); (written || v.ours.Owns(doc, path)) && !carry(path) {
			path.Delete(body)
		}
	}
	// Dropping a field that only we own resets it, so the live count is sent until someone else takes it.
	if _, written := replicasPath.Get(body); !written || p.autoscaled(it, *v) {
		if replicasPath.Delete(body); scalable(it.Key) && v.ours.Owns(doc, replicasPath) || written && v.ours == nil {
			carry(replicasPath)
		}
	}
	return body, nil
}

func scalable(key object.Key) bool { return key.Group == "apps" || !object.BuiltIn(key.Group) }

func (p *pass) ignored(it *item) (paths []object.Path) {
	for _, rule := range p.IgnoreFields {
		fits := func(wanted, actual string) bool { return wanted == "" || wanted == actual }
		if !it.temporary && rule.Kind == it.Object.Kind && fits(rule.Group, it.Key.Group) && fits(rule.Namespace, it.key.Namespace) && fits(rule.Name, it.Name) {
			for _, pointer := range rule.Paths {
				paths = append(paths, object.ParsePath(pointer))
			}
		}
	}
	return paths
}

// autoscaled reports whether the replica count belongs to an autoscaler: one that
// is placed beside the workload, or anything but kubectl that has used its scale subresource.
func (p *pass) autoscaled(it *item, v view) bool {
	if entry, ok := v.otherManager(replicasPath); ok && !strings.HasPrefix(entry.Manager, "kubectl") &&
		(entry.Subresource == "scale" || entry.Manager == "kube-controller-manager") {
		return true
	}
	return slices.ContainsFunc(p.items, func(other *item) bool {
		if other.Object.Kind != "HorizontalPodAutoscaler" || other.Key.Namespace != it.Key.Namespace {
			return false
		}
		target, _, _ := unstructured.NestedStringMap(object.Decode(other.Public), "spec", "scaleTargetRef")
		return target["kind"] == it.Object.Kind && target["name"] == it.Name
	})
}

func (p *pass) mark(it *item, body map[string]any) {
	options := p.fleet.options
	object.Path{"metadata", "labels", object.InstallationLabel}.Set(body, options.Installation)
	for name, value := range map[string]string{
		object.PlacementAnnotation: p.slot.placement,
		object.HashAnnotation:      it.Hash,
		object.GrantAnnotation:     fmt.Sprintf("%s/%d", options.Epoch, p.Grant),
	} {
		object.Path{"metadata", "annotations", name}.Set(body, value)
	}
}

// noVersion is older than any object. A server creates an object in spite of it, and refuses to change one.
const noVersion = "1"

// bodyKey is all that goes into a request's body, if that takes nothing from the live object.
type bodyKey struct {
	// hash stands for the manifest, of which each variant of a chart has its own copy, unless that has hidden values.
	hash                 string
	confidential         *object.Object
	placement, namespace string
	grant                int64
}

// bodyCache lets the clusters of a stage share the work of encoding.
type bodyCache struct {
	mu     sync.Mutex // guards the rest
	bodies map[bodyKey][]byte
	size   int
}

func (c *bodyCache) get(key bodyKey, encode func() ([]byte, error)) ([]byte, error) {
	// That holds the CRDs of a large chart.
	const largest = 8 << 20
	c.mu.Lock()
	defer c.mu.Unlock()
	if body := c.bodies[key]; body != nil {
		return body, nil
	}
	body, err := encode()
	if c.size += len(body); c.bodies == nil || c.size > largest {
		c.bodies, c.size = map[bodyKey][]byte{}, len(body)
	}
	c.bodies[key] = body
	return body, err
}

// request returns the body of an apply. It names the version that it was made from, so it never overwrites what we have not seen.
func (p *pass) request(it *item, v *view) (data []byte, err error) {
	encode := func() ([]byte, error) {
		body, err := p.body(it, v)
		if err != nil {
			return nil, err
		}
		if p.mark(it, body); it.uid != "" {
			object.Path{"metadata", "uid"}.Set(body, it.uid)
		}
		// With the metadata first, a version can be put in at a known place.
		metadata := body["metadata"]
		delete(body, "metadata")
		return slices.Concat([]byte(bodyStart), object.Encode(metadata)[1:], []byte(","), object.Encode(body)[1:]), nil
	}
	if (v == nil || v.doc == nil) && it.uid == "" && it.formerValues == nil {
		key := bodyKey{hash: it.Hash, placement: p.slot.placement, namespace: it.key.Namespace, grant: p.Grant}
		if len(it.Hidden) > 0 {
			key.confidential = it.Object
		}
		data, err = p.fleet.bodies.get(key, encode)
	} else {
		data, err = encode()
	}
	version := noVersion
	if v != nil {
		version = v.version
	}
	// An aggregated API server may not take a version for an object that it lacks.
	if err != nil || v == nil && (!it.absent || !object.BuiltIn(it.Key.Group)) {
		return data, err
	}
	return slices.Concat([]byte(bodyStart+`"resourceVersion":`+strconv.Quote(version)+","), data[len(bodyStart):]), nil
}

const bodyStart = `{"metadata":{`
