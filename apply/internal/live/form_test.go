package live

import (
	"fmt"
	"runtime"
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

// The memory that a watched object takes, when 100 clusters have the same.
func BenchmarkKeepingTwins(b *testing.B) {
	const clusters, objects = 100, 100
	const deployment = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"NAME","namespace":"shop","uid":"UID","resourceVersion":"VERSION",
"generation":1,"creationTimestamp":"2026-01-05T12:00:00Z","managedFields":[{"manager":"fleetwave","operation":"Apply","time":"2026-01-05T12:00:00Z",
"fieldsV1":{"f:spec":{"f:replicas":{},"f:selector":{},"f:template":{"f:metadata":{"f:labels":{"f:app":{}}},"f:spec":{"f:containers":{}}}}}}]},
"spec":{"replicas":2,"selector":{"matchLabels":{"app":"NAME"}},"template":{"metadata":{"labels":{"app":"NAME"}},"spec":{"containers":[{"name":"web",
"image":"example.com/web:1","imagePullPolicy":"IfNotPresent"}],"restartPolicy":"Always","dnsPolicy":"ClusterFirst"}},"strategy":{"type":"RollingUpdate",
"rollingUpdate":{"maxUnavailable":"25%","maxSurge":"25%"}},"revisionHistoryLimit":10,"progressDeadlineSeconds":600},"status":{"observedGeneration":1,
"replicas":2,"updatedReplicas":2,"availableReplicas":2,"conditions":[{"type":"Available","status":"True","lastTransitionTime":"2026-01-05T12:00:05Z"}]}}`
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		before, kept := heap(), make([]*Object, clusters*objects)
		for i := range kept {
			own := strings.NewReplacer("NAME", fmt.Sprint("web-", i%objects), "UID", fmt.Sprintf("%036d", i), "VERSION", fmt.Sprint(i))
			var err error
			if kept[i], err = Parse(own.Replace(deployment)); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric((heap()-before)/float64(len(kept)), "B/kept")
		b.ReportMetric(float64(len(kept[0].JSON())), "B/JSON")
	}
}
