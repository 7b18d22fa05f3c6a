package cluster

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
		if l, err := parseLive(doc); err == nil && string(l.raw()) != strings.TrimSpace(doc) {
			t.Errorf("%q came back as %q", doc, l.raw())
		}
	})
}

func TestTwinsShareAFormAndKeepTheirOwnValues(t *testing.T) {
	twin := func(uid, startTime, image string) *live {
		l, err := parseLive(fmt.Sprintf(`{"metadata":{"name":"web","uid":%q},"spec":{"startTime":%q,"image":%q}}`, uid, startTime, image))
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	first, second, drifted := twin("a", "9:00", "v1"), twin("b", "9:00", "v1"), twin("a", "10:00", "v1")
	if first.form != second.form || first.uid == second.uid {
		t.Error("twins should share their form, and not their UID")
	}
	if first.form != drifted.form || first.content == drifted.content {
		t.Error("a change in a blank should keep the form, and still count as a change")
	}
	if first.form == twin("a", "9:00", "v2").form {
		t.Error("another image should make another form")
	}
}
