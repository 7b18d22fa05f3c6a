package generated

import (
	"cmp"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// match gives each call the kept value that shares its places best.
func match(calls []*call, kept []Value) {
	type pair struct {
		call              *call
		value             *Value
		fields, sameWords int
	}
	var pairs []pair
	for _, c := range calls {
		places := c.places()
		for i := range kept {
			p := pair{call: c, value: &kept[i]}
			if p.fields, p.sameWords = overlap(places, kept[i].Places); p.fields > 0 && kept[i].Family() == c.Family() && !c.once() {
				pairs = append(pairs, p)
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Or(b.sameWords-a.sameWords, b.fields-a.fields) })
	for _, p := range pairs {
		if p.call.kept == nil && !taken(calls, p.value) {
			p.call.kept = p.value
		}
	}
}

// overlap counts the fields that two values share, and the longest text that stands before both in one of them.
func overlap(a, b []Place) (fields, sameWords int) {
	for _, x := range a {
		for _, y := range b {
			if x.Field == y.Field {
				fields, sameWords = fields+1, max(sameWords, commonSuffix(x.After, y.After))
			}
		}
	}
	return fields, sameWords
}

func taken(calls []*call, value *Value) bool {
	return slices.ContainsFunc(calls, func(c *call) bool { return c.kept == value })
}

// matchMoved goes by the call's name, for a value that lands nowhere, or whose object or key has been renamed.
func matchMoved(calls []*call, kept []Value, present []*object.Object) {
	var fields map[string]field
	for _, c := range calls {
		for i := range kept {
			value := &kept[i]
			if c.kept != nil || c.found || c.once() || value.Call != c.Name || value.Family() != c.Family() || taken(calls, value) {
				continue
			}
			if fields == nil {
				fields = byName(fieldsOf(present))
			}
			stillThere := slices.ContainsFunc(value.Places, func(p Place) bool { return fields[p.Field].object != nil })
			if !stillThere && (len(value.Places) == 0) == (len(c.fields()) == 0) {
				c.kept = value
			}
		}
	}
}

func commonSuffix(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}

func commonPrefix(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
