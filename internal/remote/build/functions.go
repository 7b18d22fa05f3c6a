package build

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// functions replaces, for one rendering, every template function whose result could differ the next time.
type functions struct {
	request chart.Request
	// entered is told of each template that the engine starts on.
	entered func(template string)
	// called is told of each call whose result follows from the request, and how to make it again under another.
	called func(again func() bool)

	// open holds the templates that are being executed, innermost last.
	open      []frame
	outermost string
	calls     []chart.Call
	queries   []chart.Query
	keyless   string
}

type frame struct {
	template string
	calls    int
}

var sprigFunctions = sprig.GenericFuncMap()

// announced has a template say when it starts and ends, since a function is not told who calls it. No line moves.
func announced(name string, text []byte) []byte {
	leave := "{{fleetwaveLeave}}"
	if bytes.HasSuffix(text, []byte("{")) {
		leave = " {{- fleetwaveLeave}}"
	}
	return slices.Concat(fmt.Appendf(nil, "{{fleetwaveEnter %q}}", name), text, []byte(leave))
}

func (f *functions) funcMap() template.FuncMap {
	funcs := template.FuncMap{
		"fleetwaveEnter": f.enter,
		"fleetwaveLeave": f.leave,
		"lookup":         f.lookup,
		"keys":           sortedKeys,
		"values":         sortedValues,
	}
	for name := range chart.Functions {
		funcs[name] = f.generator(name)
	}
	funcs["htpasswd"] = htpasswdBy(funcs["bcrypt"].(func(string) string))
	maps.Copy(funcs, datesBy(funcs["now"].(func() time.Time)))
	return funcs
}

func (f *functions) enter(template string) string {
	if f.open = append(f.open, frame{template: template}); len(f.open) == 2 {
		f.outermost = template
		f.entered(template)
	}
	return ""
}

func (f *functions) leave() string {
	f.open = f.open[:max(1, len(f.open)-1)]
	return ""
}

func (f *functions) lookup(apiVersion, kind, namespace, name string) map[string]any {
	query := chart.Query{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
	answer := f.find(query)
	f.called(func() bool { return bytes.Equal(f.find(query), answer) })
	if found := object.Decode(answer); found != nil {
		return found
	}
	return map[string]any{}
}

func (f *functions) find(query chart.Query) []byte {
	if !slices.Contains(f.queries, query) {
		f.queries = append(f.queries, query)
	}
	answer, _ := f.request.Lookup(query)
	return answer.Found
}

// generator returns a function of the same type as sprig's own, which is partly private.
func (f *functions) generator(function string) any {
	original := reflect.ValueOf(sprigFunctions[function])
	return reflect.MakeFunc(original.Type(), func(args []reflect.Value) []reflect.Value {
		results := []reflect.Value{toResult(f.answer(invocation{function, original, args}), original.Type().Out(0))}
		if original.Type().NumOut() > 1 {
			results = append(results, reflect.Zero(original.Type().Out(1)))
		}
		return results
	}).Interface()
}

func (f *functions) answer(in invocation) chart.Answer {
	top := &f.open[len(f.open)-1]
	top.calls++
	// The chart's own name is left out, so that renaming it renames no call.
	_, file, _ := strings.Cut(top.template, "/")
	name := file + "#" + strconv.Itoa(top.calls)
	answer := f.answerTo(name, in)
	f.called(func() bool { return f.answerTo(name, in) == answer })
	return answer
}

// answerTo panics with an error, which the template engine reports as the function's own.
func (f *functions) answerTo(name string, in invocation) chart.Answer {
	call := chart.Call{Name: name, Answer: chart.Answer{Function: in.function, Inputs: in.inputs()}}
	// A file that is included again may, with other values, make another call at this point.
	for base, n := call.Name, 2; ; n++ {
		i := slices.IndexFunc(f.calls, func(earlier chart.Call) bool { return earlier.Name == call.Name })
		if i < 0 {
			break
		}
		if f.calls[i].Family() == call.Family() && f.calls[i].Inputs == call.Inputs {
			return f.calls[i].Answer
		}
		call.Name = base + "." + strconv.Itoa(n)
	}
	signer, signed := in.signer()
	if i := slices.IndexFunc(f.calls, func(earlier chart.Call) bool { return signed && earlier.Text == signer.Text }); i >= 0 {
		call.Signer = f.calls[i].Name
	}
	var value chart.Answer
	switch offer, offered := f.request.Answers[call.Name]; {
	case offered && in.accepts(offer):
		// The text may be in the alphabet of another function of the family.
		value, call.Source, call.Function = offer, chart.Offered, offer.Function
	case f.request.Generate:
		if signed && signer.Key == "" {
			f.keyless = call.Signer
		}
		value, call.Source = in.generate(), chart.Generated
	default:
		seed := fmt.Sprint(call.Name, slices.Contains(f.request.Vary, call.Name))
		if f.request.Probe {
			seed += call.Inputs
		}
		value = in.standIn(seed)
	}
	call.Text, call.Key = value.Text, value.Key
	f.calls = append(f.calls, call)
	return call.Answer
}

func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func sortedValues(dict map[string]any) []any {
	values := []any{}
	for _, key := range slices.Sorted(maps.Keys(dict)) {
		values = append(values, dict[key])
	}
	return values
}

// htpasswdBy makes the hash the generated value, and not the whole line, since charts often cut the user's name off.
func htpasswdBy(bcrypt func(string) string) func(user, password string) string {
	return func(user, password string) string {
		if strings.Contains(user, ":") {
			return sprigFunctions["htpasswd"].(func(string, string) string)(user, password)
		}
		return user + ":" + bcrypt(password)
	}
}

// datesBy replaces the functions that read the clock by themselves.
func datesBy(now func() time.Time) template.FuncMap {
	inZone := func(layout string, date any, zone string) string {
		switch date.(type) {
		case time.Time, *time.Time, int, int32, int64:
		default:
			date = now()
		}
		return sprigFunctions["dateInZone"].(func(string, any, string) string)(layout, date, zone)
	}
	return template.FuncMap{
		"dateInZone":     inZone,
		"date_in_zone":   inZone,
		"date":           func(layout string, date any) string { return inZone(layout, date, "UTC") },
		"htmlDate":       func(date any) string { return inZone(time.DateOnly, date, "UTC") },
		"htmlDateInZone": func(date any, zone string) string { return inZone(time.DateOnly, date, zone) },
		"ago": func(date any) string {
			then, _ := time.Parse(time.RFC3339Nano, inZone(time.RFC3339Nano, date, "UTC"))
			return now().Sub(then).Round(time.Second).String()
		},
		"durationRound": func(duration any) string {
			if then, isTime := duration.(time.Time); isTime {
				duration = int64(now().Sub(then))
			}
			return sprigFunctions["durationRound"].(func(any) string)(duration)
		},
	}
}
