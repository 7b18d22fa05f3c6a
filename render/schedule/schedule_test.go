package schedule

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/internal/model/api"
)

// fleet reads clusters written as "name", "name:zone", "name:zone:cpus" or with a trailing "!" for a taint.
func fleet(words string) (clusters []Cluster) {
	for word := range strings.FieldsSeq(words) {
		word, tainted := strings.CutSuffix(word, "!")
		parts := append(strings.Split(word, ":"), "", "")
		c := Cluster{Name: parts[0], Labels: map[string]string{}, Properties: api.Properties{}}
		if parts[1] != "" {
			c.Labels["zone"] = parts[1]
		}
		if parts[2] != "" {
			c.Properties["cpus"] = resource.MustParse(parts[2])
		}
		if tainted {
			c.Taints = []api.Taint{{Key: "gpu", Value: "yes", Effect: "NoSchedule"}}
		}
		clusters = append(clusters, c)
	}
	return clusters
}

func pickN(n int) string { return fmt.Sprintf("placementType: PickN, numberOfClusters: %d, ", n) }

func required(term string) string {
	return "affinity: {clusterAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {clusterSelectorTerms: [" + term + "]}}}"
}

func sorted(order string) string {
	return "affinity: {clusterAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 50, preference: {propertySorter: {name: cpus, sortOrder: " + order + "}}}]}}"
}

func TestChoose(t *testing.T) {
	const east, spread = "{labelSelector: {matchLabels: {zone: east}}}", "topologySpreadConstraints: [{topologyKey: zone"
	bound := func(name string, score int) Pick {
		return Pick{Cluster: name, Score: Score{Affinity: score}, Bound: true}
	}
	for _, tc := range []struct {
		name, policy, fleet string
		earlier             []Pick
		changed             bool
		want                string
	}{
		{name: "any term suffices", policy: required(east + `, {propertySelector: {matchExpressions: [{name: cpus, operator: Ge, values: [8000m]}]}}`), fleet: "a:east b:west:8 c:west:4", want: "a b"},
		{name: "a missing property fails even Ne", policy: required(`{propertySelector: {matchExpressions: [{name: cpus, operator: Ne, values: ["1"]}]}}`), fleet: "a b::2", want: "b"},
		{name: "a taint keeps it out", policy: "tolerations: [{key: gpu, value: other}]", fleet: "a b!", want: "a"},
		{name: "unless tolerated", policy: "tolerations: [{operator: Exists}]", fleet: "a b!", want: "a b"},
		{name: "PickFixed ignores taints", policy: "placementType: PickFixed, clusterNames: [b, z]", fleet: "a b!", want: "b"},
		{name: "the greater name wins a tie", policy: pickN(2), fleet: "a b c", want: "b c"},
		{name: "descending", policy: pickN(3) + sorted("Descending"), fleet: "a::4 b::6 c::12", want: "a b+13 c+50"},
		{name: "ascending", policy: pickN(3) + sorted("Ascending"), fleet: "a::4 b::6 c::12", want: "a+50 b+38 c"},
		{name: "extremes span filtered clusters", policy: pickN(2) + sorted("Descending"), fleet: "a::4 b::6 c::12!", want: "a b+13"},
		{name: "skew leaves it unfulfilled", policy: pickN(4) + spread + "}]", fleet: "a:east b:east c:west d:east", want: "b^-1 c^1 d^-1"},
		{name: "or is only punished", policy: pickN(4) + spread + ", whenUnsatisfiable: ScheduleAnyway}]", fleet: "a:east b:east c:west d:east", want: "a^-1000 b^-1 c^1 d^-1"},
		{name: "a pick stays when relabelled or tainted", policy: required(east), fleet: "a:west! b:east", earlier: []Pick{bound("a", 0)}, want: "a b"},
		{name: "but not through a policy edit", policy: required(east), fleet: "a:west! b:east", earlier: []Pick{bound("a", 0)}, changed: true, want: "b"},
		{name: "a better newcomer displaces none", policy: pickN(1) + sorted("Descending"), fleet: "a::1 b::9", earlier: []Pick{bound("a", 7)}, want: "a+7"},
		{name: "an earlier pick wins a tie after an edit", policy: pickN(1), fleet: "a b", earlier: []Pick{bound("a", 0)}, changed: true, want: "a"},
		{name: "a cluster that left is replaced", policy: pickN(1), fleet: "a", earlier: []Pick{bound("gone", 0)}, want: "a"},
		{
			name: "unbound go first, then low recorded scores, then small names", policy: pickN(2), fleet: "a b c d e",
			earlier: []Pick{bound("a", 9), bound("b", 5), bound("c", 5), bound("d", 1), {Cluster: "e", Score: Score{Affinity: 99}}}, want: "a+9 c+5",
		},
	} {
		var policy api.Policy
		if err := yaml.UnmarshalStrict([]byte("{"+tc.policy+"}"), &policy); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, pick := range Choose(policy, fleet(tc.fleet), tc.earlier, tc.changed).Picks {
			got = append(got, strings.NewReplacer("^0", "", "+0", "").Replace(fmt.Sprintf("%s^%d+%d", pick.Cluster, pick.Score.Topology, pick.Score.Affinity)))
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %v, want %s", tc.name, got, tc.want)
		}
	}
}
