package kinds

import (
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

func checkOverride(c *checker, o *api.Override) {
	field, other := "spec.resourceSelectors", "spec.clusterResourceSelectors"
	if o.Kind == "ClusterResourceOverride" {
		field, other = other, field
	}
	c.forbidden(other, "is not a field of "+o.Kind+", which uses "+field)
	selectors := o.Spec.Selectors()
	c.count(field, len(selectors), 1, 20)
	unique(c, field, selectors, itself)
	for i, s := range selectors {
		at := item(field, i)
		c.required(at+".version", s.Version)
		c.required(at+".kind", s.Kind)
		c.required(at+".name", s.Name)
		c.forbidden(at+".labelSelector", "overrides select by name")
	}
	if ref := o.Spec.Placement; ref != nil {
		c.required("spec.placement.name", ref.Name)
		c.defaulted("spec.placement.scope", &ref.Scope, "Cluster", "Namespaced")
		if ref.Scope != "" && o.Namespace == "" {
			c.fail("spec.placement.scope", "only a ResourceOverride can name a ResourcePlacement")
		}
	}
	const rules = "spec.policy.overrideRules"
	c.count(rules, len(o.Spec.Policy.OverrideRules), 1, 20)
	for i := range o.Spec.Policy.OverrideRules {
		checkOverrideRule(c, item(rules, i), &o.Spec.Policy.OverrideRules[i])
	}
}

func checkOverrideRule(c *checker, at string, rule *api.OverrideRule) {
	if selector, terms := rule.ClusterSelector, at+".clusterSelector.clusterSelectorTerms"; selector != nil {
		if selector.Terms == nil {
			c.fail(terms, "is required; [] matches every cluster")
		}
		c.count(terms, len(selector.Terms), 0, 10)
		for i, term := range selector.Terms {
			if term.LabelSelector == nil {
				c.fail(item(terms, i)+".labelSelector", "is required; {} matches every cluster")
			}
			c.labelSelector(item(terms, i)+".labelSelector", term.LabelSelector)
			c.forbidden(item(terms, i)+".propertySelector", "overrides select by labels")
			c.forbidden(item(terms, i)+".propertySorter", "overrides select by labels")
		}
	}
	c.defaulted(at+".overrideType", &rule.OverrideType, api.JSONPatch, api.Delete)
	patches := at + ".jsonPatchOverrides"
	if rule.OverrideType == api.Delete {
		c.count(patches, len(rule.JSONPatchOverrides), 0, 0)
		return
	}
	c.count(patches, len(rule.JSONPatchOverrides), 1, 20)
	for i, patch := range rule.JSONPatchOverrides {
		checkPatch(c, item(patches, i), patch)
	}
}

func checkPatch(c *checker, at string, patch api.Patch) {
	c.requiredOneOf(at+".op", patch.Op, "add", "remove", "replace")
	switch {
	case patch.Op == "remove":
		c.forbidden(at+".value", "has no meaning for op remove")
	case patch.Value == nil:
		c.fail(at+".value", "is required; to drop a field use op remove")
	default:
		c.variables(at+".value", patch.Value)
	}
	checkPointer(c, at+".path", patch.Path)
}

// checkPointer accepts a JSON pointer that leaves the object's identity and status alone.
func checkPointer(c *checker, field, pointer string) {
	switch path := object.ParsePath(pointer); {
	case !strings.HasPrefix(pointer, "/") || slices.ContainsFunc(path, func(s string) bool { return strings.TrimSpace(s) == "" }):
		c.fail(field, "must be a JSON pointer with no empty part, such as /spec/replicas")
	case path[0] == "kind", path[0] == "apiVersion", path[0] == "status":
		c.fail(field, "cannot point at %s", path[0])
	case path[0] == "metadata" && (len(path) == 1 || path[1] != "labels" && path[1] != "annotations"):
		c.fail(field, "within metadata, can point only at labels and annotations")
	}
}
