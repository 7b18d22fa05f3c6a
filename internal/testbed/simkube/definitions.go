package simkube

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// establish serves the kind that a CRD defines, and says so in its status.
func (c *Cluster) establish(definition map[string]any) {
	name, inNamespaces := object.Defines(definition)
	plural, _, _ := unstructured.NestedString(definition, "spec", "names", "plural")
	c.unserve(schema.GroupResource{Group: name.Group, Resource: plural})

	value, _ := object.Path{"spec", "versions"}.Get(definition)
	versions, _ := value.([]any)
	for _, entry := range versions {
		version, _ := entry.(map[string]any)
		if version["served"] != true {
			continue
		}
		versionName, _ := version["name"].(string)
		k := &kind{name.WithVersion(versionName), plural, custom | hasGeneration}
		if inNamespaces {
			k.traits |= namespaced
		}
		if _, found := (object.Path{"subresources", "status"}).Get(version); found {
			k.traits |= hasStatus
		}
		c.kinds = append(c.kinds, k)
	}
	definition["status"] = map[string]any{"conditions": conditions("NamesAccepted", "Established")}
}

// withdraw removes a deleted CRD's objects, and then its kind. A CRD's name is that of its resource.
func (c *Cluster) withdraw(name string) {
	resource := schema.ParseGroupResource(name)
	for _, k := range c.kinds {
		if k.has(custom) && k.resource() == resource {
			c.removeAll(k, "")
		}
	}
	c.unserve(resource)
}

// unserve makes a new list, since requests read the old one with no lock.
func (c *Cluster) unserve(resource schema.GroupResource) {
	c.kinds = slices.DeleteFunc(slices.Clone(c.kinds), func(k *kind) bool { return k.has(custom) && k.resource() == resource })
}
