package kinds

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// Fields returns a struct's fields by their JSON names.
func Fields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			maps.Copy(fields, Fields(field.Type))
		case name != "-" && name != "":
			fields[name] = field.Type
		}
	}
	return fields
}

// conform reports every place where a value does not fit a type, and returns
// the value without those parts, so that the rest can still be checked.
func (c *checker) conform(path object.Path, value any, t reflect.Type) any {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if value == nil {
		return nil
	}
	fields, isMap := value.(map[string]any)
	list, isList := value.([]any)
	switch custom := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()); {
	case !custom && t.Kind() == reflect.Struct && isMap:
		return c.conformStruct(path, fields, Fields(t))
	case !custom && t.Kind() == reflect.Map && isMap:
		kept := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			kept[key] = c.conform(path.Child(key), fields[key], t.Elem())
		}
		return kept
	case !custom && t.Kind() == reflect.Slice && isList:
		kept := make([]any, len(list))
		for i, item := range list {
			kept[i] = c.conform(path.Child(strconv.Itoa(i)), item, t.Elem())
		}
		return kept
	case json.Unmarshal(object.Encode(value), reflect.New(t).Interface()) == nil:
		return value
	case t.Kind() == reflect.String && !isMap && !isList:
		c.failAt(path, "must be a string; write it in quotes: %q", c.doc.Text(path))
	default:
		c.failAt(path, "must be %s", describe(t))
	}
	return nil
}

func (c *checker) conformStruct(path object.Path, fields map[string]any, known map[string]reflect.Type) map[string]any {
	kept := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if t, ok := known[name]; ok {
			if value := c.conform(path.Child(name), fields[name], t); value != nil {
				kept[name] = value
			}
		} else {
			c.failAt(path.Child(name), "unknown field; %s", text.Suggest(name, slices.Sorted(maps.Keys(known))))
		}
	}
	return kept
}

func describe(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[metav1.Duration]():
		return fmt.Sprintf("a duration in hours, minutes and seconds, such as 30s or %s", 90*time.Minute)
	case reflect.TypeFor[metav1.Time]():
		return "a time such as 2026-12-24T18:00:00Z"
	case reflect.TypeFor[intstr.IntOrString]():
		return "a whole number or a percentage"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int32, reflect.Int64:
		return "a whole number"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "a list"
	default:
		if t.Name() == "Quantity" {
			return "a quantity such as 4 or 16Gi"
		}
		return "a mapping of fields"
	}
}
