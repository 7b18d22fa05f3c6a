package simulation

// This file is the model's part on dependsOn.

// checkDependency judges the arrival of a release: the dependency must have been healthy there on that commit, or a later one.
func (w *world) checkDependency(c *cluster, p *placement, r *release, what string) {
	if p.dependency == nil || r.recalled {
		return
	}
	needed := w.commits[r.commit-1].releases[p.dependency.name]
	for _, other := range p.dependency.releases[needed.number:] {
		if !p.dependency.holding(c).healthy[other].IsZero() {
			return
		}
	}
	w.fail("dependsOn: %s before %s had been healthy on release %d", what, p.dependency.name, needed.number)
}

// checkDependents judges a deletion: a dependent that was dropped no later must be gone. Only a withdrawal deletes "app".
func (w *world) checkDependents(c *cluster, p *placement, name string) {
	for _, dependent := range w.placements {
		if dependent.dependency != p || name != "app" || dependent.picks[c] != 0 {
			continue
		}
		first, h := p.holding(c).drops, dependent.holding(c)
		if len(first) > 0 && len(h.drops) == 1 && h.drops[0] <= first[0] && h.versions["app"] != nil && !h.raced {
			w.fail("dependsOn: %s left %s before %s", p.name, c.Name, dependent.name)
		}
	}
}

// pickForDependents has each dependency pick the clusters of its dependents, which would otherwise wait for ever.
func (w *world) pickForDependents() {
	for _, p := range w.placements {
		for _, c := range w.members() {
			if p.dependency != nil && p.picks[c] != 0 && p.dependency.picks[c] == 0 {
				p.dependency.picks[c], p.dependency.repicked = w.next(), w.next()
				w.push("%s picks %s, for %s", p.dependency.name, c.Name, p.name)
			}
		}
	}
}
