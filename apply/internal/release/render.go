package release

import (
	"context"
	"errors"
	"slices"

	"github.com/fleetwave/fleetwave/apply/internal/generated"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// Local is a chart as one release gives it to one cluster. It is immutable.
type Local struct {
	*contents.Chart
	Expiry generated.Expiry
	// Lost is why the chart cannot be rendered again. Opaque objects are then known only by their hashes.
	// If a hook is among them, HooksLost is set and there are none.
	Lost      error
	Opaque    map[object.Key]bool
	HooksLost bool
}

// ErrNoRecipe is the error for a chart whose commit is gone, or now gives another chart.
var ErrNoRecipe = errors.New("the chart cannot be read from its commit, or fetched")

// Lasting reports whether a failure to render would only happen again.
func Lasting(err error) bool {
	_, own := errors.AsType[*chart.Error](err)
	return own || errors.Is(err, ErrNoRecipe) || errors.Is(err, generated.ErrChanged)
}

// Replay renders a release again, from what it recorded. If that fails, the result has what the snapshot and the ledger's copies can tell.
func Replay(ctx context.Context, c *contents.Chart, r Rendering) *Local {
	if local := asShared(c, r); local != nil {
		return local
	}
	local, err := replay(ctx, c, r)
	if err == nil && c.PerCluster && local.Private != r.Output {
		err = generated.ErrChanged
	}
	if err == nil {
		return local
	}
	left := *c
	local = &Local{Chart: &left, Lost: err, Opaque: map[object.Key]bool{}}
	notShared := func(o *object.Object) bool {
		return slices.Contains(r.Lacks, o.Key) || slices.ContainsFunc(r.Own, func(own Own) bool { return own.replaces(o) })
	}
	left.Objects, left.Hooks = slices.DeleteFunc(slices.Clone(c.Objects), notShared), slices.DeleteFunc(slices.Clone(c.Hooks), notShared)
	for _, own := range r.Own {
		switch o := own.restored(c); {
		case o != nil && own.Hook:
			left.Hooks = append(left.Hooks, o)
		case o != nil:
			left.Objects = append(left.Objects, o)
		case own.Hook:
			local.HooksLost = true
		default:
			local.Opaque[own.Key], left.Objects = true, append(left.Objects, own.Stub())
		}
	}
	if object.Sort(left.Objects); local.HooksLost {
		left.Hooks = nil
	}
	return local
}

// asShared spares rendering a release that came out as the shared rendering did. It returns nil for any other.
func asShared(c *contents.Chart, r Rendering) *Local {
	if !c.PerCluster || c.Recipe == nil || !c.Scope.Whole || len(r.Own)+len(r.Lacks)+len(r.Values)+len(r.Pins) > 0 {
		return nil
	}
	local, err := (&renderer{chart: c, facts: r.Facts}).localise(c.Recipe.Shared, r.Choices)
	if err != nil || local.Private != r.Output {
		return nil
	}
	return local
}

func replay(ctx context.Context, c *contents.Chart, r Rendering) (*Local, error) {
	switch {
	case !c.PerCluster:
		return &Local{Chart: c}, nil
	case c.Recipe == nil:
		return nil, ErrNoRecipe
	}
	with := &renderer{ctx: ctx, chart: c, facts: r.Facts}
	objects, err := with.generator().Replay(r.Choices)
	if err != nil {
		return nil, err
	}
	return with.localise(objects, r.Choices)
}

// renderer renders a chart with a cluster's facts, to which it adds whatever the templates look up.
type renderer struct {
	ctx   context.Context
	chart *contents.Chart
	facts chart.Facts
	// cluster is nil in a replay.
	cluster Cluster
	// renewing hides the chart's own certificates from lookup, so that it makes new ones.
	renewing bool
}

func (r *renderer) generator() generated.Chart {
	return generated.Chart{Render: r.render, Shared: r.chart.Recipe.Shared}
}

// render goes round until no answer is new. No worker waits for a cluster that way.
func (r *renderer) render(request chart.Request) (*chart.Output, error) {
	const mostRounds = 20
	for range mostRounds {
		request.Facts = r.facts
		output, err := r.chart.Recipe.Render(r.ctx, request)
		var queries []chart.Query
		if failure, ok := errors.AsType[*chart.Error](err); ok {
			queries = failure.Queries
		} else if err == nil {
			queries = output.Queries
		}
		if news, lookUpErr := r.lookUp(queries); lookUpErr != nil {
			return nil, lookUpErr
		} else if !news {
			return output, err
		}
	}
	return nil, errors.New("each thing that the chart looks up leads it to another")
}

func (r *renderer) lookUp(queries []chart.Query) (news bool, err error) {
	for _, query := range queries {
		if _, answered := r.facts.Lookup(query); answered || r.cluster == nil {
			continue
		}
		answer, err := r.cluster.LookUp(query)
		if err != nil {
			return false, err
		}
		key := object.Key{Kind: query.Kind, Namespace: query.Namespace, Name: query.Name}
		own := slices.ContainsFunc(r.chart.Recipe.Shared, func(o *object.Object) bool { return o.Key == key })
		if r.renewing && own && generated.HoldsCertificate(object.Decode(answer.Found)) {
			answer.Found = nil
		}
		r.facts.Lookups, news = append(slices.Clip(r.facts.Lookups), answer), news || answer.Found != nil
	}
	return news, nil
}

func (r *renderer) localise(objects []*object.Object, choices generated.Choices) (*Local, error) {
	secret := len(choices.Values)+len(choices.Pins) > 0 || slices.ContainsFunc(r.facts.Lookups, func(l chart.Lookup) bool { return l.Found != nil })
	localised, err := r.chart.Localised(objects, secret)
	return &Local{Chart: localised, Expiry: generated.FirstExpiry(objects, r.chart.Recipe.Shared)}, err
}

// noteOutput records how a cluster's chart differs from the snapshot's.
func (r *Rendering) noteOutput(shared *contents.Chart, local *Local) {
	if r.Output, r.Own, r.Lacks = "", nil, nil; !shared.PerCluster {
		return
	}
	r.Output = local.Private
	ours, theirs := slices.Concat(local.Objects, local.Hooks), slices.Concat(shared.Objects, shared.Hooks)
	for _, o := range ours {
		if !slices.ContainsFunc(theirs, func(twin *object.Object) bool { return twin.Hash == o.Hash && twin.SameSecrets(o) }) {
			own := Own{Resource: record.Resource{Key: o.Key, Version: o.Version}, Hash: o.Hash, Hook: o.Role == object.Hook}
			if shared.Recipe.Unkept {
				own.Copy = copyOf(o)
			}
			r.Own = append(r.Own, own)
		}
	}
	for _, o := range theirs {
		if !slices.ContainsFunc(ours, func(twin *object.Object) bool { return twin.Key == o.Key }) {
			r.Lacks = append(r.Lacks, o.Key)
		}
	}
}
