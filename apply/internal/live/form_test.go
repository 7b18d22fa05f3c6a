package live

import (
	"fmt"
	"strings"
	"testing"
)

func FuzzALiveObjectKeepsItsJSON(f *testing.F) {
	for _, seed := range []string{
		`{}`,
		`{"metadata":{"uid":"","resourceVersion":"7","managedFields":[{"time":"2026-01-01T00:00:00Z"}]}}`,
		`{"data":{"startTime":"a \"quoted\" \\","text":"{\"uid\":\"inner\"}","nul":"\u0000"}}`,
		"{\n  \"metadata\": {\"uid\": \"spaced\"}\n}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, doc string) {
		if l, err := Parse(doc); err == nil && string(l.JSON()) != strings.TrimSpace(doc) {
			t.Errorf("%q came back as %q", doc, l.JSON())
		}
	})
}

func TestTwinsShareAFormAndKeepTheirOwnValues(t *testing.T) {
	twin := func(uid, startTime, image string) *Object {
		l, err := Parse(fmt.Sprintf(`{"metadata":{"name":"web","uid":%q},"spec":{"startTime":%q,"image":%q}}`, uid, startTime, image))
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	first, second, drifted := twin("a", "9:00", "v1"), twin("b", "9:00", "v1"), twin("a", "10:00", "v1")
	if first.form != second.form || first.UID == second.UID {
		t.Error("twins should share their form, and not their UID")
	}
	if first.form != drifted.form || first.Content == drifted.Content {
		t.Error("a change in a blank should keep the form, and still count as a change")
	}
	if first.form == twin("a", "9:00", "v2").form {
		t.Error("another image should make another form")
	}
}
