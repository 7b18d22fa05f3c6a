// Package generated gives a chart's random values, keys and hashes their answers on one cluster.
//
// A value is known by the fields in which it lands, and not by the order of the calls, which a new version of the
// chart shifts. It is the one that was kept for those fields; or else the one that they hold; or else a new one.
package generated

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Value is an answer as a cluster keeps it.
type Value struct {
	chart.Answer `json:",inline"`
	Call         string  `json:"call"`
	Places       []Place `json:"places,omitempty"`
	// Renewal is the chart's renewCertificates when the value was made.
	Renewal string `json:"renewal,omitempty"`
	// Once is set if it lands only in hooks that run. Those get a new value for each release.
	Once bool `json:"once,omitempty"`
}

// Place is a field that holds a value. After is the text before it, which tells apart two values in one field.
type Place struct {
	Field string `json:"field"`
	After string `json:"after,omitempty"`
}

// Choices are all that it takes, besides a cluster's facts, to repeat a rendering.
type Choices struct {
	Values []Value `json:"values,omitempty"`
	Pins   []Pin   `json:"pins,omitempty"`
}

// Chart is a chart on one cluster, with that cluster's facts.
type Chart struct {
	// Render fills in the request's facts.
	Render func(chart.Request) (*chart.Output, error)
	// Shared is the recipe's.
	Shared []*object.Object
}

// Situation is what a new release starts from.
type Situation struct {
	// Kept are the cluster's values, newest first, and Pins those of the last release.
	Kept []Value
	Pins []Pin
	// Renewal is the chart's renewCertificates. Renewing is set if that has just changed.
	Renewal  string
	Renewing bool
	// Live returns an object as the cluster has it, or nil.
	Live func(*object.Object) (map[string]any, error)
	// Unguarded is set if the chart is on the cluster, with no release on record. It renders as if lookup found nothing.
	Unguarded func() (*chart.Output, error)
}

// Settle renders a new release.
func (c Chart) Settle(s Situation) (objects []*object.Object, choices Choices, err error) {
	probe, err := c.Render(chart.Request{Probe: true})
	if err != nil {
		return nil, choices, err
	}
	calls, final := []*call(nil), probe
	if len(probe.Calls) > 0 {
		if calls, err = c.locate(probe); err != nil {
			return nil, choices, err
		}
		if final, err = c.answer(calls, probe.Objects, s); err != nil {
			return nil, choices, err
		}
	}
	for _, made := range final.Calls {
		value := Value{Answer: made.Answer, Call: made.Name, Renewal: s.Renewal}
		if i := slices.IndexFunc(calls, func(c *call) bool { return c.Name == made.Name }); i >= 0 {
			calls[i].Source, value.Places, value.Once = made.Source, calls[i].places(), calls[i].once()
		}
		if !value.WellFormed() {
			// sprig gives its complaints as results. One that was stored could never be read again.
			return nil, choices, fmt.Errorf("%s in %s cannot make a value from its arguments", made.Function, made.Name)
		}
		choices.Values = append(choices.Values, value)
	}
	objects, choices.Pins = c.pinned(final.Objects, s.Pins)
	for _, find := range []pinFinder{unreadValues(calls, s), checksums(s)} {
		more, err := find(objects)
		if err != nil {
			return nil, choices, err
		}
		objects, more = c.pinned(objects, more)
		choices.Pins = append(choices.Pins, more...)
	}
	return objects, choices, nil
}

// answer renders with real values.
func (c Chart) answer(calls []*call, present []*object.Object, s Situation) (*chart.Output, error) {
	offers := map[string]chart.Answer{}
	kept := slices.DeleteFunc(slices.Clone(s.Kept), func(v Value) bool { return v.Family() == chart.Certificate && v.Renewal != s.Renewal })
	match(calls, kept)
	for _, call := range calls {
		if call.kept != nil || call.once() || s.Renewing && call.Family() == chart.Certificate {
			continue
		}
		found, ok, err := call.readBack(s.Live)
		if err != nil {
			return nil, err
		}
		if ok {
			found.AnySigner = slices.ContainsFunc(calls, call.hasHiddenSigner)
			offers[call.Name], call.found = found, true
		}
	}
	matchMoved(calls, kept, present)
	for _, call := range calls {
		if call.kept != nil {
			offers[call.Name] = call.kept.Answer
		}
		if offers[call.Name].Key == "" && call.showsKey() {
			delete(offers, call.Name)
		}
	}
	for {
		output, err := c.Render(chart.Request{Answers: offers, Generate: true})
		failure, _ := errors.AsType[*chart.Error](err)
		if failure == nil || offers[failure.Keyless] == (chart.Answer{}) {
			return output, err
		}
		// An adopted authority has no key. A new one takes its place, and signs the whole family again.
		delete(offers, failure.Keyless)
	}
}

// ErrChanged means that a release cannot be rendered as it was.
var ErrChanged = errors.New("the chart no longer renders as it did for this release")

// Replay repeats a rendering. It never generates.
func (c Chart) Replay(choices Choices) ([]*object.Object, error) {
	answers := map[string]chart.Answer{}
	for _, value := range choices.Values {
		answers[value.Call] = value.Answer
	}
	output, err := c.Render(chart.Request{Answers: answers})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(output.Calls, func(c chart.Call) bool { return c.Source == chart.StandIn }) {
		return nil, ErrChanged
	}
	objects, _ := c.pinned(output.Objects, choices.Pins)
	return objects, nil
}

// Remember returns the values to keep after a release. Those that it has no use for stay, since a rollback or a later release may.
func Remember(kept, released []Value) (values []Value) {
	const mostUnused = 200
	values = slices.DeleteFunc(slices.Clone(released), func(v Value) bool { return v.Once })
	used := len(values)
	for _, old := range kept {
		replaces := func(v Value) bool {
			return v.Text == old.Text || v.Family() == old.Family() && slices.Equal(v.Places, old.Places) && (len(v.Places) > 0 || v.Call == old.Call)
		}
		if len(values) < used+mostUnused && !slices.ContainsFunc(values, replaces) {
			values = append(values, old)
		}
	}
	return values
}

// Check refuses values that no function could have given.
func Check(values []Value) error {
	if i := slices.IndexFunc(values, func(v Value) bool { return !v.WellFormed() }); i >= 0 {
		return errors.New("a value is not one that its function gives")
	}
	return nil
}
