package incremental

import (
	"reflect"
	"slices"
	"unsafe"

	"helm.sh/helm/v4/pkg/chart/common"
)

// This file keeps what a template has read of its scope, and tells whether another scope would give it the same.

// reading is what is known of one value.
type reading struct {
	form form
	// leaf is the value, unless that is a table or a list.
	leaf any
	// fields are those of a table that were asked for. If whole is set, they include all that it has.
	fields []field
	whole  bool
	size   int
	items  []*reading
	// table is the one that was read, until the template has ended.
	table unsafe.Pointer
}

type field struct {
	key string
	// value is nil if the table has no such key.
	value *reading
}

type form int8

const (
	leaf form = iota
	plainTable
	// valuesTable has methods.
	valuesTable
	list
)

func formOf(value any) (form, map[string]any) {
	switch value := value.(type) {
	case map[string]any:
		if value != nil {
			return plainTable, value
		}
	case common.Values:
		if value != nil {
			return valuesTable, value
		}
	case []any:
		if value != nil {
			return list, nil
		}
	}
	return leaf, nil
}

func addressOf(table map[string]any) unsafe.Pointer { return reflect.ValueOf(table).UnsafePointer() }

// fits reports whether a value has all that was read, as it was read.
func (r *reading) fits(value any) bool {
	form, table := formOf(value)
	switch {
	case form != r.form:
		return false
	case form == leaf:
		return sameLeaf(r.leaf, value)
	case form == list:
		items := value.([]any)
		for i := 0; i < len(items) && len(items) == len(r.items); i++ {
			if !r.items[i].fits(items[i]) {
				return false
			}
		}
		return len(items) == len(r.items)
	case r.whole && len(table) != r.size, (len(table) == 0) != (r.size == 0), r.table != nil && r.table != addressOf(table):
		return false
	}
	for _, f := range r.fields {
		if inner, has := table[f.key]; has != (f.value != nil) || has && !f.value.fits(inner) {
			return false
		}
	}
	return true
}

func sameLeaf(a, b any) bool {
	switch a.(type) {
	case nil, string, bool, int, int64:
		return a == b
	}
	return reflect.DeepEqual(a, b)
}

// tracer follows one execution of a template.
type tracer struct {
	root *reading
	// tables holds those of the scope that the template has got at. It has made any other itself.
	tables map[unsafe.Pointer]*reading
	// made holds those of its own that the present read has been through, since they may hold each other.
	made map[unsafe.Pointer]bool
	// spoilt is set if what was read does not settle the output.
	spoilt bool
	calls  []func() bool
}

func newTracer(scope common.Values) *tracer {
	t := &tracer{tables: map[unsafe.Pointer]*reading{}, made: map[unsafe.Pointer]bool{}}
	t.root = t.first(scope)
	return t
}

// finish returns nil if the output cannot be used again. That is so of a template which has changed its scope, as others may count on that.
func (t *tracer) finish(scope common.Values) *reading {
	if t.spoilt || !t.root.fits(scope) {
		return nil
	}
	for _, r := range t.tables {
		r.table = nil
	}
	return t.root
}

// mayHaveRead reports whether any of some keys of a table of the scope may have been.
func (t *tracer) mayHaveRead(value any, keys ...string) bool {
	_, table := formOf(value)
	r := t.tables[addressOf(table)]
	return t.spoilt || r != nil && slices.ContainsFunc(r.fields, func(f field) bool { return slices.Contains(keys, f.key) })
}

// first is for a value of the scope that has not been read before. A list is read whole.
func (t *tracer) first(value any) *reading {
	form, table := formOf(value)
	r := &reading{form: form, size: len(table)}
	switch {
	case form == leaf:
		r.leaf = value
	case form == list:
		for _, item := range value.([]any) {
			r.items = append(r.items, t.first(item))
			t.readWhole(item)
		}
	case t.tables[addressOf(table)] != nil:
		// In another scope, the two ways to it may lead to two tables.
		t.spoilt = true
	default:
		r.table, t.tables[addressOf(table)] = addressOf(table), r
	}
	return r
}

func (t *tracer) readField(r *reading, table map[string]any, key string) {
	for _, f := range r.fields {
		if f.key == key {
			return
		}
	}
	f := field{key: key}
	if value, has := table[key]; has {
		f.value = t.first(value)
	}
	r.fields = append(r.fields, f)
}

func (t *tracer) readWhole(value any) {
	form, table := formOf(value)
	if form == leaf || t.spoilt {
		return
	}
	if form == list {
		for _, item := range value.([]any) {
			t.readWhole(item)
		}
		return
	}
	switch r := t.tables[addressOf(table)]; {
	case r == nil && !t.made[addressOf(table)]:
		t.made[addressOf(table)] = true
	case r == nil || r.whole:
		return
	default:
		r.whole = true
		for key := range table {
			t.readField(r, table, key)
		}
	}
	for _, inner := range table {
		t.readWhole(inner)
	}
}

// note follows some keys from a value, as far as they lead through tables. Whatever else they lead through is read whole.
func (t *tracer) note(value any, keys []string, whole bool) {
	if t.spoilt {
		return
	}
	for _, key := range keys {
		form, table := formOf(value)
		if table == nil || form == valuesTable && isMethod[key] {
			whole = true
			break
		}
		if r := t.tables[addressOf(table)]; r != nil {
			t.readField(r, table, key)
		}
		value = table[key]
	}
	if whole {
		t.readWhole(value)
		clear(t.made)
	}
}

var isMethod = func() map[string]bool {
	names := map[string]bool{}
	for method := range reflect.TypeFor[common.Values]().Methods() {
		names[method.Name] = true
	}
	return names
}()
