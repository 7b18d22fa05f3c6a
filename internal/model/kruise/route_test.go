package kruise

import (
	"fmt"
	"strings"
	"testing"

	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func TestWeightsAreReducedOnlyIfTheyMustBe(t *testing.T) {
	for want, weights := range map[string][]int64{"[80 20]": {999_999}, "[240 100 60]": {3, 1}, "[12 5 3]": {30_000, 10_000}} {
		var refs []any
		for _, weight := range weights {
			refs = append(refs, map[string]any{"weight": weight})
		}
		if got := fmt.Sprint(SplitWeights(refs, 0, 20)); got != want {
			t.Errorf("%v: got %s, want %s", weights, got, want)
		}
	}
}

func TestARouteWithNoRoomForTheCanaryIsRefused(t *testing.T) {
	const weighted, matched, plain = "traffic: 7%", "matches: [{path: {value: /}}]", "{backendRefs: [{name: web}]}, "
	for _, tc := range [][3]string{
		{weighted, "{backendRefs: [{name: web, weight: 50000}, {name: b, weight: 50000}]}", "<nil>"},
		{weighted, "{backendRefs: [{name: web, weight: 50001}, {name: b, weight: 50000}]}", "needs weights above 1000000"},
		{weighted, "{backendRefs: [" + strings.Repeat("{name: b}, ", 15) + "{name: web}]}", "no room for the canary"},
		{matched, strings.Repeat(plain, 8), "<nil>"},
		{matched, strings.Repeat(plain, 9), "the canary needs 2 more"},
	} {
		objects := objectsOf(t, f.Rollout("a/web", Deployment, "steps: [{replicas: 1, "+tc[0]+"}], trafficRoutings: [{service: web, gateway: {httpRouteName: web}}]")+
			f.Workload(Deployment, "a/web", "web", "")+f.Doc("v1", "Service", "a/web", "")+f.Doc("gateway.networking.k8s.io/v1", "HTTPRoute", "a/web", "spec: {rules: ["+tc[1]+"]}"))
		if got := fmt.Sprint(Check(objects[0], objects)); !strings.Contains(got, tc[2]) {
			t.Errorf("%s: got %q, want %q", tc[1], got, tc[2])
		}
	}
}
