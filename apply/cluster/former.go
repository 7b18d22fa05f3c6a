package cluster

import (
	"context"
	"slices"
	"sync"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// A chart in a snapshot of status format 1 has no ledger. Each of its generated fields keeps its
// live value, and where the cluster has none it gets a new one from here.

// formerOutputs holds one rendering of each such chart, so that the copies of a new value agree.
type formerOutputs struct {
	mu       sync.Mutex
	byRecipe map[*chart.Recipe]*chart.Output
}

func (p *pass) generateFormerValues(ctx context.Context, it *item, l *live.Object) error {
	recipe := p.Wanted.FormerRecipe(it.Object)
	lacking := func(h object.Hidden) bool {
		if !h.Generated {
			return false
		}
		_, _, found := diff.Counterpart(it.Reveal(), object.Decode(l.JSON()), h.Path)
		return !found
	}
	if recipe == nil || !slices.ContainsFunc(it.Hidden, lacking) {
		return nil
	}
	former := &p.slot.memory.former
	former.mu.Lock()
	defer former.mu.Unlock()
	if former.byRecipe[recipe] == nil {
		output, err := recipe.Render(ctx, chart.Request{Generate: true})
		if err != nil {
			return err
		}
		if former.byRecipe == nil {
			former.byRecipe = map[*chart.Recipe]*chart.Output{}
		}
		former.byRecipe[recipe] = output
	}
	objects := former.byRecipe[recipe].Objects
	if i := slices.IndexFunc(objects, func(o *object.Object) bool { return o.Key == it.Key }); i >= 0 {
		it.FormerValues = objects[i].Reveal()
	}
	return nil
}
