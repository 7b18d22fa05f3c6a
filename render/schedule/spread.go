package schedule

import (
	"math"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
)

// spread counts picks by domain, for each topology constraint.
type spread []*domains

type domains struct {
	api.SpreadConstraint
	counts map[string]int
	// lowest and highest are counts; atLowest is how many domains have the lowest.
	lowest, highest, atLowest int
}

func newSpread(constraints []api.SpreadConstraint, fleet []Cluster, picks []Pick) (s spread) {
	for _, constraint := range constraints {
		d := &domains{SpreadConstraint: constraint, counts: map[string]int{}}
		for _, cluster := range fleet {
			if domain, ok := cluster.Labels[d.TopologyKey]; ok {
				d.counts[domain] += rank(slices.ContainsFunc(picks, func(p Pick) bool { return p.Cluster == cluster.Name }))
			}
		}
		d.measure()
		s = append(s, d)
	}
	return s
}

func (d *domains) measure() {
	d.lowest, d.highest, d.atLowest = math.MaxInt, 0, 0
	for _, count := range d.counts {
		if count < d.lowest {
			d.lowest, d.atLowest = count, 0
		}
		d.atLowest += rank(count == d.lowest)
		d.highest = max(d.highest, count)
	}
}

func (s spread) add(cluster Cluster) {
	for _, d := range s {
		if domain, ok := cluster.Labels[d.TopologyKey]; ok {
			d.counts[domain]++
			d.measure()
		}
	}
}

// score rewards a pick that narrows the skew, and punishes or forbids one that widens it.
func (s spread) score(cluster Cluster) (score int, allowed bool) {
	const violation = -1000
	for _, d := range s {
		domain, ok := cluster.Labels[d.TopologyKey]
		if !ok {
			continue
		}
		change, maxSkew := 0, 1
		if count := d.counts[domain]; count == d.highest {
			change = 1
		} else if count == d.lowest && d.atLowest == 1 {
			change = -1
		}
		if d.MaxSkew != nil {
			maxSkew = *d.MaxSkew
		}
		switch {
		case d.highest-d.lowest+change <= maxSkew:
			score -= change
		case d.WhenUnsatisfiable == api.ScheduleAnyway:
			score += violation
		default:
			return 0, false
		}
	}
	return score, true
}
