package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

func TestAnObjectThatNeverGetsAStatusIsAssumedHealthyWithNoFurtherEvent(t *testing.T) {
	const widget = `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"w","resourceVersion":"1","creationTimestamp":"2026-01-01T00:00:00Z"}}`
	l, err := parseLive(widget)
	if err != nil {
		t.Fatal(err)
	}
	it := &item{Object: object.New(object.Decode([]byte(widget))), kind: &kind{watch: &watch{}}, memory: &objectMemory{}}
	it.hasStatus = true
	judgeAt := func(now time.Time) (report work.Report, again time.Time) {
		p := &pass{slot: &slot{}, Assignment: &work.Assignment{}, now: now, items: []*item{it}}
		it.result = p.judge(t.Context(), it, l)
		p.summarise(&report)
		return report, p.again
	}
	created := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	report, again := judgeAt(created.Add(5 * time.Second))
	if report.Health != record.Starting || !again.Equal(created.Add(20*time.Second)) {
		t.Fatalf("got %+v, and another look at %v", report, again)
	}
	report, again = judgeAt(again)
	if report.Health != record.Healthy || !strings.Contains(report.Message, "Widget.example.com w: assumed") || !again.IsZero() {
		t.Errorf("got %+v, and another look at %v", report, again)
	}
}
