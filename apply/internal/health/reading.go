package health

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// reading is a subject, for looking into. A custom kind may use any name for any shape, so nothing is decoded.
type reading struct {
	Subject
	doc gjson.Result
}

func (o reading) get(path string) gjson.Result { return o.doc.Get(path) }

// generationIn returns 0 for what is no generation. Some controllers write theirs as text, and some write a hash there.
func (o reading) generationIn(observed gjson.Result) int64 {
	generation, _ := strconv.ParseInt(observed.String(), 10, 64)
	return generation
}

// isBehind reports whether a value names an earlier generation than the object's.
func (o reading) isBehind(observed gjson.Result) bool {
	generation := o.generationIn(observed)
	return generation > 0 && generation < o.get("metadata.generation").Int() && !o.suspended()
}

type condition struct {
	kind, status, reason, message string
	observedGeneration            gjson.Result
}

func (c condition) isTrue() bool { return strings.EqualFold(c.status, "True") }

func (c condition) isFalse() bool { return strings.EqualFold(c.status, "False") }

func (c condition) String() string { return strings.Trim(c.reason+": "+c.message, ": ") }

func conditionsIn(list gjson.Result) (all []condition) {
	for name, c := range list.ForEach {
		// Some kinds keep them in a map by type.
		if kind := cmp.Or(c.Get("type").Str, name.Str); kind != "" && c.IsObject() {
			all = append(all, condition{kind, c.Get("status").String(), c.Get("reason").Str, c.Get("message").Str, c.Get("observedGeneration")})
		}
	}
	return all
}

// find returns the last condition of a type, since some controllers only ever add to the list.
func find(conditions []condition, kind string) (found condition) {
	for _, c := range conditions {
		if strings.EqualFold(c.kind, kind) {
			found = c
		}
	}
	return found
}

func (o reading) condition(kind string) condition {
	return find(conditionsIn(o.get("status.conditions")), kind)
}
