package kruise

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Gateway API's limits on an HTTPRoute.
const (
	greatestWeight = 1_000_000
	mostBackends   = 16
	mostRules      = 16
)

// Backends returns those of an HTTPRoute's rule, and the place of a Service among them, or -1.
func Backends(route map[string]any, rule any, service string) (refs []any, at int) {
	field := func(doc any, path ...string) any {
		value, _ := object.Path(path).Get(doc)
		return value
	}
	namespace := field(route, "metadata", "namespace")
	refs, _ = field(rule, "backendRefs").([]any)
	return refs, slices.IndexFunc(refs, func(ref any) bool {
		return field(ref, "name") == service && cmp.Or(field(ref, "kind"), "Service") == "Service" && cmp.Or(field(ref, "namespace"), namespace) == namespace
	})
}

// SplitWeights returns the weights of a rule's backends, and last the canary's, which gets a percentage of the stable one's share.
func SplitWeights(refs []any, stable, percent int) (weights []int64) {
	for _, ref := range refs {
		weight, _ := object.Path{"weight"}.Get(ref)
		share, given := weight.(int64)
		if !given || len(refs) == 1 {
			share = 1
		}
		weights = append(weights, 100*share)
	}
	canary := weights[stable] / 100 * int64(percent)
	weights[stable] -= canary
	// Percentages read best, so they are reduced only if they must be.
	if weights = append(weights, canary); slices.Max(weights) > greatestWeight {
		divisor := new(big.Int)
		for _, weight := range weights {
			divisor.GCD(nil, nil, divisor, big.NewInt(weight))
		}
		for i := range weights {
			weights[i] /= divisor.Int64()
		}
	}
	return weights
}

// checkRoom says why a route has no room for what a step adds to it.
func checkRoom(route map[string]any, service string, step Step) error {
	listed, _ := object.Path{"spec", "rules"}.Get(route)
	rules, _ := listed.([]any)
	added := 0
	for i, rule := range rules {
		switch refs, at := Backends(route, rule, service); {
		case at < 0 || !step.Routes():
		case len(step.Matches) > 0:
			added++
		case len(refs) >= mostBackends:
			return fmt.Errorf("rule %d has %d backends, which leaves no room for the canary; split the rule", i+1, len(refs))
		case slices.Max(SplitWeights(refs, at, step.Weight)) > greatestWeight:
			return fmt.Errorf("in rule %d, %d%% of the weight of %s needs weights above %d; make the rule's weights smaller", i+1, step.Weight, service, greatestWeight)
		}
	}
	if added > 0 && len(rules)+added > mostRules {
		return fmt.Errorf("it has %d rules, and the canary needs %d more than the %d that it may have; split the route", len(rules), len(rules)+added-mostRules, mostRules)
	}
	return nil
}
