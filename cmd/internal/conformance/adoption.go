package conformance

import (
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// compareAdoption checks that Fleetwave took helm's release over, and changed nothing else in it.
func (r *renderings) compareAdoption(before, after observation) []Difference {
	c := &comparison{renderings: r, exact: true}
	c.objects(r.normalised(before.Live), r.normalised(after.Live))

	hookRuns := slices.DeleteFunc(slices.Clone(after.Writes), func(w write) bool { return !w.Hook || w.Action != created && w.Action != deleted })
	c.found = append(c.found, unwanted(hookRuns)...)

	adopted := objects{}
	for _, doc := range after.Live {
		adopted[keyOf(doc)] = doc
	}
	uid := object.Path{"metadata", "uid"}
	for _, old := range before.Live {
		key := keyOf(old)
		switch now := adopted[key]; {
		case now == nil:
		case valueAt(now, uid) != valueAt(old, uid):
			c.found = append(c.found, Difference{Check: Disturbance, Object: key, Detail: "it has a new UID"})
		case valueAt(old, helmReleaseMark) != absent && valueAt(now, installationMark) == absent:
			c.found = append(c.found, Difference{Check: Incomplete, Object: key, Detail: "Fleetwave has not taken it over"})
		}
	}
	return during(Adoption, c.found)
}
