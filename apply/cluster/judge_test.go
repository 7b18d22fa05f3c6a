package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

func TestAnObjectThatNeverGetsAStatusIsAssumedHealthyWithNoFurtherEvent(t *testing.T) {
	const widget = `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"w","resourceVersion":"1","creationTimestamp":"2026-01-01T00:00:00Z"}}`
	l, err := live.Parse(widget)
	if err != nil {
		t.Fatal(err)
	}
	it := &item{Target: action.Target{Object: object.New(object.Decode([]byte(widget)))}, kind: &kind{watch: &watch{Watch: &server.Watch{}}}, memory: &objectMemory{troubles: &troubles{}}}
	it.watch.HasStatus = true
	judgeAt := func(now time.Time) (report work.Report, again time.Time) {
		p := &pass{member: &member{fleet: NewFleet(Options{})}, slot: &slot{}, Scene: action.Scene{Assignment: &work.Assignment{}}, now: now, items: []*item{it}}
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
