// Package rolling is the arithmetic of a rolling update over clusters.
package rolling

import "slices"

// Standing is where a cluster stands with the placement.
type Standing int

// The standings.
const (
	// Waiting clusters are picked and have no content yet.
	Waiting Standing = iota
	UpToDate
	Stale
	// Dropped clusters are no longer picked. Leaving ones are being cleaned up.
	Dropped
	Leaving
)

// Cluster is one binding.
type Cluster struct {
	Name     string
	Standing Standing
	// Ready and Failed are both false for a cluster that is still starting.
	Ready, Failed bool
	// Inert clusters hold no workload, so they do not count towards the surge.
	Inert bool
	// Blocked clusters may not move now. They count like any other.
	Blocked bool
}

// Budget is the wanted number of clusters, and how far the update may stray from it.
type Budget struct{ Target, MaxUnavailable, MaxSurge int }

// Step is what may happen now.
type Step struct {
	Update, Remove, Bind []string
	// Down is how many clusters may be disturbed, and Up how many may be added.
	Down, Up int
}

// Next spends the budget. With 10 ready clusters and maxUnavailable 3, Down is
// 10-(10-3) = 3. Three start, stop being ready, and Down is 0; each one that
// comes back lets one more go. A failed cluster is updated for free, since it
// has no availability to lose.
func Next(clusters []Cluster, budget Budget) Step {
	step := Step{Down: budget.MaxUnavailable - budget.Target, Up: budget.Target + budget.MaxSurge}
	for _, c := range clusters {
		if c.Ready && c.Standing != Waiting && c.Standing != Leaving {
			step.Down++
		}
		if c.Standing != Waiting && !c.Failed && !c.Inert {
			step.Up--
		}
	}
	take := func(limit int, matches func(Cluster) bool) (names []string) {
		for _, c := range clusters {
			if len(names) < limit && !c.Blocked && matches(c) {
				names = append(names, c.Name)
			}
		}
		return names
	}
	step.Remove = take(step.Down, func(c Cluster) bool { return c.Standing == Dropped })
	step.Update = slices.Concat(
		take(len(clusters), func(c Cluster) bool { return c.Standing == Stale && c.Failed }),
		take(step.Down-len(step.Remove), func(c Cluster) bool { return c.Standing == Stale && !c.Failed }),
	)
	step.Bind = take(step.Up, func(c Cluster) bool { return c.Standing == Waiting })
	return step
}
