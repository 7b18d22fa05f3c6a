package health

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/internal/model/celrule"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

func subject(t *testing.T, kind, fields string) Subject {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{metadata: {generation: 2}, " + fields + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return Subject{Kind: schema.ParseGroupKind(kind), JSON: data, Written: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func TestJudge(t *testing.T) {
	const custom = "Widget.example.com"
	late := func(year string) string {
		return "status: {observedGeneration: 2, conditions: [{reason: ProgressDeadlineExceeded, lastUpdateTime: '" + year + "-06-01T00:00:00Z'}]}"
	}
	for _, tc := range [][3]string{
		{"Deployment.apps", "status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, availableReplicas: 1}", "Healthy"},
		{"Deployment.apps", "status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}", "Starting"},
		{"Deployment.apps", "status: {observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 1}", "Starting"},
		{"Deployment.apps", "spec: {replicas: 0}", "Starting"},
		{"Deployment.apps", late("2026"), "Broken"},
		{"Deployment.apps", late("2025"), "Starting"},
		{"StatefulSet.apps", "spec: {replicas: 2}, status: {observedGeneration: 2, replicas: 2, availableReplicas: 2, updatedReplicas: 1}", "Starting"},
		{"StatefulSet.apps", "spec: {replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}}, status: {observedGeneration: 2, replicas: 2, availableReplicas: 2, updatedReplicas: 1}", "Healthy"},
		{"DaemonSet.apps", "status: {observedGeneration: 2, desiredNumberScheduled: 2, numberAvailable: 2, updatedNumberScheduled: 1}", "Starting"},
		{"Job.batch", `status: {conditions: [{type: Failed, status: "True"}]}`, "Broken"},
		{"Pod", "status: {phase: Pending}", "Starting"},
		{"Pod", `status: {phase: Running, conditions: [{type: Ready, status: "False"}]}`, "Starting"},
		{"Pod", `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`, "Healthy"},
		{"Pod", `status: {phase: Succeeded, conditions: [{type: Ready, status: "False"}]}`, "Healthy"},
		{"Pod", "status: {phase: Failed, reason: Evicted}", "Broken"},
		{"Pod", "status: {phase: Pending, initContainerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}", "Ailing"},
		{"Pod", "status: {phase: Running, containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]}", "Ailing"},
		{"PersistentVolumeClaim", "status: {phase: Pending}", "Starting"},
		{"PersistentVolumeClaim", "status: {phase: Lost}", "Broken"},
		{"CustomResourceDefinition.apiextensions.k8s.io", `status: {conditions: [{type: NamesAccepted, status: "True"}]}`, "Starting"},
		{"Service", "spec: {type: ExternalName}", "untrackable"},
		{"Ingress.networking.k8s.io", "", "untrackable"},
		{custom, "", "untrackable"},
		{custom, "status: {conditions: oddly shaped}", "untrackable"},
		{custom, `status: {conditions: [{type: Ready, status: "True", observedGeneration: 2}]}`, "Healthy"},
		{custom, `status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, "Starting"},
		{custom, `status: {conditions: [{type: Ready, status: "True"}]}`, "untrackable"},
		{custom, `status: {conditions: [{type: Available, status: Unknown}]}`, "Starting"},
		{custom, `status: {conditions: [{type: Stalled, status: "True"}]}`, "Broken"},
	} {
		verdict := Judge(subject(t, tc[0], tc[1]), nil)
		got := string(verdict.Health)
		if verdict.Untrackable {
			got = "untrackable"
		}
		if got != tc[2] {
			t.Errorf("%s with %s: got %s, want %s", tc[0], tc[1], got, tc[2])
		}
	}
}

func TestADeploymentSaysThatItsAvailablePodsMayBeOld(t *testing.T) {
	got := Judge(subject(t, "Deployment.apps", "status: {observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 1}"), nil)
	if want := "1 of 1 pods updated, 1 available, 1 still old"; got.Message != want {
		t.Errorf("got %q, want %q", got.Message, want)
	}
}

func TestOnlyAnObjectWithNoStatusAtAllIsSilent(t *testing.T) {
	for fields, want := range map[string]bool{"": true, "status: {}": true, "status: {conditions: [{type: Ready, status: Unknown}]}": false} {
		s := subject(t, "Widget.example.com", fields)
		s.HasStatus = true
		if verdict := Judge(s, nil); verdict.Silent != want || verdict.Health != record.Starting {
			t.Errorf("with %q: got %+v", fields, verdict)
		}
	}
}

func TestTheGracePeriodRunsFromCreation(t *testing.T) {
	at := func(seconds int) time.Time { return time.Unix(1e9+int64(seconds), 0) }
	for name, tc := range map[string]struct {
		created, noticed, now int
		until                 time.Time
	}{
		"just created":               {0, 0, 1, at(20)},
		"at its end":                 {0, 0, 20, time.Time{}},
		"after a restart within it":  {0, 15, 15, at(20)},
		"after a later restart":      {0, 600, 600, time.Time{}},
		"with a clock that is ahead": {3600, 0, 5, at(20)},
		"and at its end, by our own": {3600, 0, 20, time.Time{}},
	} {
		verdict, until := AfterGrace(at(tc.created), at(tc.noticed), at(tc.now))
		isAssumed := verdict.Health == record.Healthy && strings.Contains(verdict.Message, "assumed")
		if !until.Equal(tc.until) || isAssumed != tc.until.IsZero() {
			t.Errorf("%s: got %+v until %v", name, verdict, until)
		}
	}
}

func TestARuleThatCostsTooMuchIsNotAPass(t *testing.T) {
	rule, err := celrule.Compile("spec.items.all(a, spec.items.all(b, spec.items.all(c, a + b + c > 0)))")
	if err != nil {
		t.Fatal(err)
	}
	verdict := Judge(subject(t, "Widget.example.com", "spec: {items: ["+strings.Repeat("1,", 500)+"]}"), &Rule{Healthy: rule})
	if verdict.Health != record.Starting || !strings.Contains(verdict.Message, "cost limit") {
		t.Errorf("got %+v", verdict)
	}
}
