package kruise

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Check holds a Rollout against the other objects that a cluster gets with it.
func Check(o *object.Object, objects []*object.Object) error {
	r, faults := Parse(o)
	if len(faults) > 0 {
		return fmt.Errorf("%s: %s", strings.Join(faults[0].Path, "."), faults[0].Message)
	}
	if r.Disabled {
		return nil
	}
	if other := For(objects, r.Workload); other.Name != r.Name {
		return fmt.Errorf("%s has the Rollout %s already; remove one", r.Workload, other.Name)
	}
	service, ingress, route := r.Plan.Routing.Keys(o.Namespace)
	docs := map[object.Key]map[string]any{}
	for _, key := range []object.Key{r.Workload, service, ingress, route} {
		if i := slices.IndexFunc(objects, func(o *object.Object) bool { return o.Key == key }); i >= 0 {
			docs[key] = object.Decode(objects[i].Public)
		} else if key.Name != "" {
			return fmt.Errorf("it names %s, which the placement does not have; check the name, or select that too", key)
		}
	}
	for _, setting := range [][2]string{{"/spec/paused", "true"}, {"/spec/strategy/type", "Recreate"}, {"/spec/updateStrategy/type", "OnDelete"}} {
		if value, _ := object.ParsePath(setting[0]).Get(docs[r.Workload]); fmt.Sprint(value) == setting[1] {
			return fmt.Errorf("%s cannot be released in batches while its %s is %s; remove that field", r.Workload, setting[0], setting[1])
		}
	}
	for _, key := range []object.Key{ingress, route} {
		used := key.Name == ""
		object.Walk(docs[key]["spec"], func(path object.Path, value any) {
			used = used || value == service.Name && (slices.Contains(path, "backend") || slices.Contains(path, "backendRefs"))
		})
		if !used {
			return fmt.Errorf("no rule of %s leads to %s; check trafficRoutings", key, service)
		}
	}
	for _, step := range r.Plan.Steps {
		if err := checkRoom(docs[route], service.Name, step); err != nil {
			return fmt.Errorf("%s cannot carry a step: %w", route, err)
		}
	}
	return nil
}
