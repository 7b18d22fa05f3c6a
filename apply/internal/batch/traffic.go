package batch

import (
	"maps"
	"slices"
	"strconv"

	"github.com/fleetwave/fleetwave/internal/model/kruise"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// RevisionLabel is the label by which a kind's controller tells its pods' revisions apart.
func RevisionLabel(kind string) string {
	if kind == kruise.Deployment {
		return "pod-template-hash"
	}
	return "controller-revision-hash"
}

func (o *overlay) route(hasCanary bool) {
	serviceKey, ingressKey, routeKey := o.Plan.Routing.Keys(o.Workload.Namespace)
	service, step := o.wanted.Find(serviceKey), o.Plan.Step(o.Routed)
	if service == nil {
		return
	}
	if o.pinned() {
		service := service.Edited(func(doc map[string]any) {
			object.Path{"spec", "selector", RevisionLabel(o.Workload.Kind)}.Set(doc, o.Pin)
		})
		o.hold(service)
	} else {
		o.hold(service)
	}
	var canary string
	if hasCanary {
		canary = o.add(service, "canary", o.canaryService).Name
	}
	routes := hasCanary && step.Routes()
	if ingress := o.wanted.Find(ingressKey); ingress != nil && routes {
		o.add(ingress, "canary", func(doc map[string]any) { canaryIngress(doc, service.Name, canary, step) })
	}
	if route := o.wanted.Find(routeKey); route != nil && routes {
		o.hold(route.Edited(func(doc map[string]any) { splitRoute(doc, service.Name, canary, step) }))
	} else if route != nil {
		o.hold(route)
	}
}

// pinned is false once a step leaves no stable pod, or someone restarts them: a Service without endpoints fails requests.
func (o *overlay) pinned() bool {
	steered := o.Step == 0 || o.Phase.Returning() || o.Plan.Step(o.Step).Routes() || o.Plan.Step(o.Routed).Routes()
	emptied := o.stablePods(max(o.Routed, o.Shrunk)) == 0 || o.Workload.Kind != kruise.Deployment && o.stablePods(o.Step) == 0
	return o.Pin != "" && o.PinnedAt == o.Number && steered && (!emptied || o.State == record.CleaningUp)
}

func (o *overlay) canaryService(doc map[string]any) {
	label, value := CanaryLabel, revisionOf(o.update)
	if o.Workload.Kind != kruise.Deployment {
		label, value = RevisionLabel(o.Workload.Kind), o.UpdateRevision
	}
	ports, selector := list(doc, "spec", "ports"), object.Path{"spec", "selector"}
	for _, port := range ports {
		object.Path{"nodePort"}.Delete(port)
	}
	selects, _ := selector.Get(doc)
	// Addresses and annotations belong to the original alone.
	object.Path{"metadata", "annotations"}.Delete(doc)
	doc["spec"] = map[string]any{"ports": ports, "selector": selects}
	for key, patched := range o.Plan.Patch.Labels {
		if _, used := selector.Child(key).Get(doc); used {
			selector.Child(key).Set(doc, patched)
		}
	}
	selector.Child(label).Set(doc, value)
}

func list(doc any, path ...string) []any {
	items, _ := field(doc, path...).([]any)
	return items
}

func field(doc any, path ...string) any {
	value, _ := object.Path(path).Get(doc)
	return value
}

func canaryIngress(doc map[string]any, stable, canary string, step kruise.Step) {
	backend := object.Path{"backend", "service", "name"}
	var rules []any
	for _, rule := range list(doc, "spec", "rules") {
		paths := slices.DeleteFunc(list(rule, "http", "paths"), func(path any) bool { return field(path, backend...) != stable })
		for _, path := range paths {
			backend.Set(path, canary)
		}
		if len(paths) > 0 {
			object.Path{"http", "paths"}.Set(rule, paths)
			rules = append(rules, rule)
		}
	}
	object.Path{"spec", "rules"}.Set(doc, rules)
	object.Path{"spec", "defaultBackend"}.Delete(doc)
	annotate := func(name, value string) {
		object.Path{"metadata", "annotations", "nginx.ingress.kubernetes.io/" + name}.Set(doc, value)
	}
	annotate("canary", "true")
	if len(step.Matches) == 0 || len(step.Matches[0].Headers) == 0 {
		annotate("canary-weight", strconv.Itoa(step.Weight))
		return
	}
	switch header := step.Matches[0].Headers[0]; {
	case header.Name == "canary-by-cookie":
		annotate("canary-by-cookie", header.Value)
	case header.Type == "RegularExpression":
		annotate("canary-by-header", header.Name)
		annotate("canary-by-header-pattern", header.Value)
	default:
		annotate("canary-by-header", header.Name)
		annotate("canary-by-header-value", header.Value)
	}
}

// splitRoute gives the canary its share of what each rule sends to the stable Service. Other backends keep theirs.
func splitRoute(doc map[string]any, stable, canary string, step kruise.Step) {
	var rules []any
	for _, item := range list(doc, "spec", "rules") {
		rule, _ := item.(map[string]any)
		refs, i := kruise.Backends(doc, rule, stable)
		if rules = append(rules, item); i < 0 {
			continue
		}
		twin := maps.Clone(refs[i].(map[string]any))
		twin["name"] = canary
		if len(step.Matches) > 0 {
			extra := maps.Clone(rule)
			delete(extra, "name")
			delete(twin, "weight")
			extra["backendRefs"], extra["matches"] = []any{twin}, narrow(list(rule, "matches"), step.Matches)
			rules = append(rules, extra)
			continue
		}
		weights := kruise.SplitWeights(refs, i, step.Weight)
		refs = append(refs, twin)
		for j, ref := range refs {
			object.Path{"weight"}.Set(ref, weights[j])
		}
		rule["backendRefs"] = refs
	}
	object.Path{"spec", "rules"}.Set(doc, rules)
}

// narrow adds each of a step's matches to each of a rule's own.
func narrow(own []any, matches []kruise.Match) (narrowed []any) {
	if len(own) == 0 {
		own = []any{map[string]any{}}
	}
	for _, base := range own {
		for _, match := range matches {
			merged := object.Decode(object.Encode(base))
			for name, value := range object.Decode(object.Encode(match)) {
				if terms, isList := value.([]any); isList {
					value = append(list(merged, name), terms...)
				}
				object.Path{name}.Set(merged, value)
			}
			narrowed = append(narrowed, merged)
		}
	}
	return narrowed
}
