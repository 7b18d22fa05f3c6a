// Package schedule chooses a placement's clusters.
package schedule

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Cluster is a member of the fleet, as scheduling sees it.
type Cluster struct {
	Name       string
	Labels     map[string]string
	Taints     []api.Taint
	Properties api.Properties
}

// Score ranks a cluster for PickN: by topology first, then by affinity.
type Score = record.Score

func compareScores(a, b Score) int {
	return cmp.Or(cmp.Compare(a.Topology, b.Topology), cmp.Compare(a.Affinity, b.Affinity))
}

// Pick is a chosen cluster, with its score at the time.
type Pick struct {
	Cluster string
	Score   Score
	// Bound picks have content, and are the last to be given up.
	Bound bool
}

// Result is the outcome of scheduling.
type Result struct {
	// Picks are sorted by cluster.
	Picks []Pick
	// Rejected says why each other cluster was not picked.
	Rejected map[string]string
}

// Fingerprint changes when a policy changes in a way that reconsiders every pick.
func Fingerprint(policy api.Policy) string {
	policy.NumberOfClusters = nil
	return object.Digest(object.Encode(policy))
}

// Choose picks clusters. Earlier picks stay, whatever has become of their labels,
// unless the policy has changed; then they only win ties.
func Choose(policy api.Policy, fleet []Cluster, earlier []Pick, policyChanged bool) Result {
	held := make(map[string]Pick, len(earlier))
	for _, pick := range earlier {
		held[pick.Cluster] = pick
	}
	result := Result{Rejected: map[string]string{}, Picks: slices.Grow([]Pick(nil), len(earlier))}
	var candidates []Cluster
	for _, cluster := range fleet {
		if pick, ok := held[cluster.Name]; ok && !policyChanged {
			result.Picks = append(result.Picks, pick)
		} else if reason := filter(policy, cluster); reason != "" {
			result.Rejected[cluster.Name] = reason
		} else {
			candidates = append(candidates, cluster)
		}
	}
	if policy.PlacementType == api.PickN {
		result.pickN(policy, fleet, candidates, held)
	} else {
		for _, cluster := range candidates {
			result.Picks = append(result.Picks, Pick{Cluster: cluster.Name})
		}
	}
	slices.SortFunc(result.Picks, func(a, b Pick) int { return cmp.Compare(a.Cluster, b.Cluster) })
	return result
}

// filter returns why a cluster cannot be picked, or "".
func filter(policy api.Policy, cluster Cluster) string {
	if policy.PlacementType == api.PickFixed {
		if !slices.Contains(policy.ClusterNames, cluster.Name) {
			return "it is not in clusterNames"
		}
		return ""
	}
	terms := policy.Affinity.ClusterAffinity.Required.Terms
	if len(terms) > 0 && !slices.ContainsFunc(terms, func(t api.ClusterTerm) bool { return meets(cluster, t) }) {
		return "it matches no required affinity term"
	}
	for _, taint := range cluster.Taints {
		if !slices.ContainsFunc(policy.Tolerations, func(t api.Toleration) bool { return tolerates(t, taint) }) {
			return fmt.Sprintf("its taint %s is not tolerated", taint.Key)
		}
	}
	return ""
}

func meets(cluster Cluster, term api.ClusterTerm) bool {
	if term.LabelSelector != nil && !api.Matches(term.LabelSelector, cluster.Labels) {
		return false
	}
	return term.PropertySelector == nil || !slices.ContainsFunc(term.PropertySelector.MatchExpressions, func(r api.PropertyRequirement) bool {
		value, has := cluster.Properties[r.Name]
		bound, err := resource.ParseQuantity(r.Values[0])
		return !has || err != nil || !r.Accepts(value.Cmp(bound))
	})
}

func tolerates(t api.Toleration, taint api.Taint) bool {
	if t.Operator == "Exists" {
		return t.Key == "" || t.Key == taint.Key
	}
	return t.Key == taint.Key && t.Value == taint.Value
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (r *Result) pickN(policy api.Policy, fleet, candidates []Cluster, held map[string]Pick) {
	wanted := *policy.NumberOfClusters
	if len(r.Picks) > wanted {
		slices.SortFunc(r.Picks, func(a, b Pick) int {
			return cmp.Or(rank(b.Bound)-rank(a.Bound), compareScores(b.Score, a.Score), cmp.Compare(b.Cluster, a.Cluster))
		})
		for _, dropped := range r.Picks[wanted:] {
			r.Rejected[dropped.Cluster] = "numberOfClusters fell, and it ranked lowest"
		}
		r.Picks = r.Picks[:wanted]
	}
	affinity := affinityScores(policy.Affinity.ClusterAffinity.Preferred, fleet)
	spread := newSpread(policy.TopologySpreadConstraints, fleet, r.Picks)
	for len(r.Picks) < wanted {
		var best *Pick
		var bestAt int
		for i, cluster := range candidates {
			topology, allowed := spread.score(cluster)
			pick := Pick{Cluster: cluster.Name, Score: Score{Topology: topology, Affinity: affinity[cluster.Name]}}
			if allowed && (best == nil || outranks(pick, *best, held)) {
				best, bestAt = &pick, i
			}
		}
		if best == nil {
			break
		}
		r.Picks = append(r.Picks, *best)
		spread.add(candidates[bestAt])
		candidates = slices.Delete(candidates, bestAt, bestAt+1)
	}
	for _, cluster := range candidates {
		r.Rejected[cluster.Name] = fmt.Sprintf("%d others were picked first (its affinity score is %d)", wanted, affinity[cluster.Name])
		if len(r.Picks) < wanted {
			r.Rejected[cluster.Name] = "picking it would break a topology spread constraint"
		}
	}
}

func outranks(a, b Pick, held map[string]Pick) bool {
	_, aHeld := held[a.Cluster]
	_, bHeld := held[b.Cluster]
	return cmp.Or(compareScores(a.Score, b.Score), rank(aHeld)-rank(bHeld), cmp.Compare(a.Cluster, b.Cluster)) > 0
}

func affinityScores(preferences []api.Preference, fleet []Cluster) map[string]int {
	scores := map[string]int{}
	for _, p := range preferences {
		share := func(Cluster) float64 { return 1 }
		if sorter := p.Preference.PropertySorter; sorter != nil {
			share = sorterShare(*sorter, fleet)
		}
		for _, cluster := range fleet {
			if meets(cluster, p.Preference) {
				scores[cluster.Name] += int(math.Round(float64(p.Weight) * share(cluster)))
			}
		}
	}
	return scores
}

// sorterShare places a cluster between the fleet's extremes, from 0 for the worst to 1 for the best.
func sorterShare(sorter api.PropertySorter, fleet []Cluster) func(Cluster) float64 {
	low, high := math.Inf(1), math.Inf(-1)
	for _, cluster := range fleet {
		if q, ok := cluster.Properties[sorter.Name]; ok {
			low, high = min(low, q.AsApproximateFloat64()), max(high, q.AsApproximateFloat64())
		}
	}
	return func(cluster Cluster) float64 {
		q, ok := cluster.Properties[sorter.Name]
		switch {
		case !ok || low == high:
			return 0
		case sorter.SortOrder == api.Ascending:
			return (high - q.AsApproximateFloat64()) / (high - low)
		default:
			return (q.AsApproximateFloat64() - low) / (high - low)
		}
	}
}
