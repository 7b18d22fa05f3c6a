package health

import (
	"fmt"
	"strings"
	"testing"
)

// conditions takes TYPE=STATUS, each with any further fields after a space.
func conditions(all ...string) string {
	var list []string
	for _, c := range all {
		head, more, _ := strings.Cut(c, " ")
		kind, status, _ := strings.Cut(head, "=")
		list = append(list, fmt.Sprintf("{type: %s, status: %q, %s}", kind, status, more))
	}
	return "conditions: [" + strings.Join(list, ", ") + "]"
}

func status(fields ...string) string { return "status: {" + strings.Join(fields, ", ") + "}" }

func judgeAll(t *testing.T, kind string, cases [][2]string) {
	t.Helper()
	for _, tc := range cases {
		if verdict := Judge(subject(t, kind, tc[1]), nil); string(verdict.Health) != tc[0] {
			t.Errorf("%s with %s: got %s (%s), want %s", kind, tc[1], verdict.Health, verdict.Message, tc[0])
		}
	}
}

func TestConventions(t *testing.T) {
	judgeAll(t, "Widget.example.com", [][2]string{
		{"Starting", status(`observedGeneration: "1"`, conditions("Ready=True"))},
		{"Healthy", status(`observedGeneration: 5f7c9d`, conditions("Ready=True"))},
		{"Ailing", status(conditions("Ready=False reason: InstallFailed"))},
		{"Healthy", status(conditions("Ready=False reason: InstallFailed", "Ready=True"))},
		{"Ailing", status(conditions("Ready=True", "Synced=False reason: ReconcileError"))},
		{"Healthy", status(conditions("Ready=True", "Synced=False reason: ReconcilePaused"))},
		{"Starting", status(conditions("Ready=True", "Synced=True observedGeneration: 1"))},
		{"Ailing", status(conditions("Available=True", "Degraded=True"))},
		{"Healthy", status(conditions("Available=True", "Degraded=False reason: NoError"))},
		{"Healthy", status(conditions("Ready=True", "BackupFailed=True", "MetricsReady=False"))},
		{"Ailing", status(conditions("BackupFailed=True"))},
		{"Starting", status(conditions("ReplicasReady=False"))},
		{"Ailing", status(conditions("Complete=True reason: JobFailed"))},
		{"Starting", status(conditions("Available=True", "Progressing=True reason: Rolling"))},
		{"Healthy", status(conditions("Available=True", "Progressing=True reason: NewReplicaSetAvailable"))},
		{"Starting", status(conditions("Ready=True", "Issuing=True"))},
		{"Healthy", "spec: {replicas: 0}, " + status(conditions("Available=False"))},
		{"Starting", status(`conditions: {ready: {status: "False"}}`)},
		{"Ailing", status("phase: Failed")},
		{"Starting", status("state: provisioning")},
		{"Healthy", status("phase: Running, desiredState: Failover, history: [{status: failed}]")},
		{"Ailing", status("health: red")},
		{"Ailing", status("phase: CrashLoopBackOff")},
		{"Ailing", status("health: {status: Unhealthy}")},
		{"Ailing", status(conditions("Denied=True"))},
		{"Healthy", status("phase: Running", conditions("FailoverReady=True reason: FailoverConfigured"))},
		{"Starting", status("replicas: 3, availableReplicas: 0")},
		{"Starting", status("replicas: 3, unavailableReplicas: 3")},
		{"Ailing", status("applicationState: {state: FAILED}")},
		{"Starting", status("ingress: [{" + conditions("Admitted=Unknown") + "}]")},
		{"Ailing", status("errorMessage: out of disk")},
		{"Starting", status("readyToUse: false")},
		{"Starting", "spec: {replicas: 3}, " + status("readyReplicas: 2")},
		{"Starting", status("scale: {statusReplicas: 1/3}")},
		{"Healthy", "spec: {suspend: true}, " + status("observedGeneration: 1, phase: Pending", conditions("Ready=Unknown"))},
		{"Ailing", "spec: {suspend: true}, " + status(conditions("Ready=False reason: BuildFailed"))},
	})
	judgeAll(t, "ScaledObject.keda.sh", [][2]string{{"Starting", status(conditions("Active=True"))}, {"Healthy", status(conditions("Ready=True", "Active=False"))}})
}

func TestGatewayAPI(t *testing.T) {
	accepted := conditions("Accepted=True observedGeneration: 2", "Programmed=True observedGeneration: 2")
	judgeAll(t, "Gateway.gateway.networking.k8s.io", [][2]string{
		{"Starting", status(conditions("Accepted=Unknown reason: Pending", "Programmed=Unknown reason: Pending"))},
		{"Broken", status(conditions("Accepted=False reason: InvalidParameters"))},
		{"Ailing", status(conditions("Accepted=True", "Programmed=False reason: AddressNotAssigned"))},
		{"Starting", status(conditions("Accepted=True observedGeneration: 1", "Programmed=True observedGeneration: 1"))},
		{"Ailing", status(accepted, "listeners: [{name: https, "+conditions("ResolvedRefs=False")+"}]")},
		{"Healthy", status(accepted, "listeners: [{name: https, "+conditions("Conflicted=False")+"}]")},
	})
	route := func(reports ...string) string {
		return "spec: {parentRefs: [{name: a}, {name: b}]}, " + status("parents: ["+strings.Join(reports, ", ")+"]")
	}
	from := func(parent string, all ...string) string {
		return "{parentRef: {name: " + parent + "}, " + conditions(all...) + "}"
	}
	fine := from("a", "Accepted=True observedGeneration: 2", "ResolvedRefs=True observedGeneration: 2")
	judgeAll(t, "HTTPRoute.gateway.networking.k8s.io", [][2]string{
		{"Starting", route(fine)},
		{"Healthy", route(fine, from("b", "Accepted=True"), from("former", "Accepted=False"))},
		{"Starting", route(fine, from("b", "Accepted=True observedGeneration: 1"))},
		{"Broken", route(fine, from("b", "Accepted=False reason: UnsupportedValue"))},
		{"Ailing", route(fine, from("b", "Accepted=False reason: NoMatchingParent"))},
		{"Ailing", route(fine, from("b", "Accepted=True", "ResolvedRefs=False reason: BackendNotFound"))},
	})
}

func TestKindsWithARuleOfTheirOwn(t *testing.T) {
	judgeAll(t, "Rollout.argoproj.io", [][2]string{
		{"Broken", status(`observedGeneration: "2", phase: Degraded`, conditions("Available=True"))},
		{"Starting", status(`observedGeneration: "1", phase: Healthy`)},
		{"Starting", status(`observedGeneration: "2", phase: Paused`, conditions("Available=True"))},
		{"Starting", "spec: {paused: true}, " + status(`observedGeneration: "1", phase: Healthy`)},
		{"Healthy", status(`observedGeneration: "2", phase: Healthy`)},
		{"Broken", status(`observedGeneration: 6d4f`, conditions("Available=True", "Progressing=False reason: RolloutAborted"))},
	})
	judgeAll(t, "APIService.apiregistration.k8s.io", [][2]string{
		{"Starting", status(conditions("Available=False reason: MissingEndpoints"))}, {"Healthy", status(conditions("Available=True"))},
	})
	judgeAll(t, "ReplicaSet.apps", [][2]string{
		{"Starting", "spec: {replicas: 1}, " + status("observedGeneration: 2")}, {"Healthy", "spec: {replicas: 1}, " + status("observedGeneration: 2, availableReplicas: 1")},
	})
	judgeAll(t, "Deployment.apps", [][2]string{
		{"Ailing", status("observedGeneration: 2", conditions("ReplicaFailure=True lastUpdateTime: '2020-01-01T00:00:00Z'"))},
		{"Healthy", "spec: {paused: true}, " + status("observedGeneration: 2, replicas: 1, availableReplicas: 1")},
	})
	judgeAll(t, "PodDisruptionBudget.policy", [][2]string{
		{"Healthy", status("observedGeneration: 2", conditions("DisruptionAllowed=False reason: InsufficientPods"))},
		{"Ailing", status("observedGeneration: 2", conditions("DisruptionAllowed=False reason: SyncFailed"))},
	})
	judgeAll(t, "Workflow.argoproj.io", [][2]string{{"Starting", status("phase: Running")}, {"Broken", status("phase: Error")}})
}
