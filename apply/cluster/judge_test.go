package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/health"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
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

func TestAVerdictIsSharedOnlyBetweenTwinsUnderTheBuiltInRules(t *testing.T) {
	const web = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web","uid":"a","resourceVersion":"1","generation":2},"spec":{"replicas":2},` +
		`"status":{"observedGeneration":2,"replicas":2,"updatedReplicas":2,"readyReplicas":2,"availableReplicas":2}}`
	fleet := NewFleet(Options{})
	never, err := fleet.rules.get(api.HealthRule{Healthy: "false"})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, was, is string
		rule          *health.Rule
		healthy       bool
	}{
		{name: "the first", healthy: true},
		{name: "its twin", was: `"uid":"a","resourceVersion":"1"`, is: `"uid":"b","resourceVersion":"9"`, healthy: true},
		{name: "one that has lost a pod", was: `"readyReplicas":2,"availableReplicas":2`, is: `"readyReplicas":1,"availableReplicas":1`},
		{name: "one whose controller is behind", was: `"generation":2`, is: `"generation":3`},
		{name: "one that is being deleted", was: `"uid":"a"`, is: `"uid":"a","deletionTimestamp":"2026-01-01T00:00:00Z"`},
		{name: "a twin under a user's rule", rule: never},
	} {
		text := strings.Replace(web, c.was, c.is, 1)
		l, err := live.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		it := &item{Target: action.Target{Object: object.New(object.Decode([]byte(web)))}, kind: &kind{watch: &watch{Watch: &server.Watch{}}}}
		p := &pass{member: &member{fleet: fleet}}
		if got := p.judgeAfresh(it, l, c.rule).verdict.Value(); (got.Health == record.Healthy) != c.healthy {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}
