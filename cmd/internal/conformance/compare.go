package conformance

import (
	"fmt"
	"reflect"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// compareHistories compares the steps that both tools completed.
func (r *renderings) compareHistories(helm, ours history) (found []Difference) {
	var installed objects
	lost := casualties{}
	for _, step := range lifeCycle {
		theirs, helmDid := helm[step]
		mine, weDid := ours[step]
		if !helmDid || !weDid {
			break
		}
		if step == Restart {
			found = append(found, during(step, unwanted(mine.Writes))...)
			continue
		}
		helmLive, ourLive := r.normalised(theirs.Live), r.normalised(mine.Live)
		helmWrites, ourWrites := r.withSteadyKeys(theirs.Writes), r.withSteadyKeys(mine.Writes)
		lost.note(helmWrites)
		c := &comparison{renderings: r, lost: lost}
		c.objects(helmLive, ourLive)
		c.vanishedHooks(helmWrites, ourWrites, helmLive)
		c.found = append(c.found, brokenTies(c.parts)...)
		c.found = append(c.found, compareTimelines(helmWrites, ourWrites)...)
		if step == Install {
			installed = ourLive
		} else {
			c.found = append(c.found, r.rotations(step, installed, ourLive)...)
		}
		found = append(found, during(step, c.found)...)
	}
	return found
}

func during(step Step, found []Difference) []Difference {
	for i := range found {
		found[i].Step = step
	}
	return found
}

func unwanted(writes []write) (found []Difference) {
	for _, w := range writes {
		found = append(found, Difference{Check: Disturbance, Object: w.Key, Detail: "Fleetwave is seen to " + string(w.Action) + " it"})
	}
	return found
}

func (r *renderings) withSteadyKeys(writes []write) (steady []write) {
	for _, w := range writes {
		if w.Action != attempted {
			w.Key = r.steadyKey(w.Key)
			steady = append(steady, w)
		}
	}
	return steady
}

// casualties holds the objects that helm wrote and never deleted. One that is gone went with something else.
type casualties map[object.Key]bool

func (c casualties) note(writes []write) {
	for _, w := range writes {
		c[w.Key] = w.Action != deleted
	}
}

// comparison collects the differences between two sets of normalised objects.
type comparison struct {
	*renderings
	lost casualties
	// exact allows no generated value to differ.
	exact bool
	found []Difference
	parts []generatedPart
}

func (c *comparison) objects(helm, ours objects) {
	for _, key := range sortedKeys(helm, ours) {
		switch {
		case ours[key] == nil:
			c.found = append(c.found, Difference{Check: Presence, Object: key, Helm: helm[key], Ours: absent, Detail: "only helm's side has it"})
		case helm[key] == nil && c.lost[key]:
			c.found = append(c.found, Difference{Check: Cascade, Object: key, Helm: absent, Ours: ours[key], Detail: "it is gone on helm's side, though helm did not delete it"})
		case helm[key] == nil:
			c.found = append(c.found, Difference{Check: Presence, Object: key, Helm: absent, Ours: ours[key], Detail: "only Fleetwave's side has it"})
		default:
			c.fields(key, helm[key], ours[key])
		}
	}
}

// vanishedHooks compares, as they were created, the hooks that are no longer there to be read.
func (c *comparison) vanishedHooks(helm, ours []write, live objects) {
	theirs, mine := createdHooks(helm), createdHooks(ours)
	for _, key := range sortedKeys(theirs) {
		if live[key] == nil && mine[key] != nil {
			c.fields(key, c.normalise(key, theirs[key]), c.normalise(key, mine[key]))
		}
	}
}

func createdHooks(writes []write) objects {
	hooks := objects{}
	for _, w := range writes {
		if w.object != nil {
			hooks[w.Key] = w.object
		}
	}
	return hooks
}

func (c *comparison) fields(key object.Key, helm, ours document) {
	eachDifference(nil, helm, ours, func(path object.Path, theirs, mine any) {
		d := Difference{Check: Field, Object: key, Path: path, Helm: theirs, Ours: mine, Rendered: c.valueAt(key, path)}
		if !c.exact && reflect.TypeOf(theirs) == reflect.TypeOf(mine) {
			c.judgeByShape(&d)
		}
		c.found = append(c.found, d)
	})
}

// judgeByShape changes the verdict on a field, if helm's own value there is a generated one.
func (c *comparison) judgeByShape(d *Difference) {
	theirs, mine := scalarText(d.Helm), scalarText(d.Ours)
	for _, s := range c.shapesAt(d.Object, d.Path) {
		helmParts, helmFits := s.cut(theirs)
		if !helmFits {
			continue
		}
		ourParts, ourFits := s.cut(mine)
		if ourFits && len(ourParts) == len(helmParts) {
			d.Check, d.Detail = Generated, ""
			for i := range helmParts {
				c.parts = append(c.parts, newGeneratedPart(place{d.Object, d.Path.String()}, helmParts[i], ourParts[i]))
			}
			return
		}
		described, _ := describePEM(mine)
		wanted, got := excerpts(s.String(), described)
		d.Check, d.Detail = Shape, fmt.Sprintf("helm makes %s, Fleetwave has %s", wanted, got)
	}
}
