package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

const (
	chartFile = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
	ledger    = "secrets/fleetwave.app"
)

// byName places the whole chart, and lets all of it be deleted without an approval.
var byName = f.Fleet("ClusterResourcePlacement", "NS", "resourceSelectors: [{group: fleetwave.dev, version: v1alpha1, kind: HelmChart, name: app}], "+
	"strategy: {rollingUpdate: {unavailablePeriodSeconds: 1}}") + f.Policy("NS", "deletionBudget: {objects: 100%, clusters: 100%}")

func helmChart(spec string) string {
	return f.Own("HelmChart", "app", "chart: chart, namespace: NS, "+spec)
}

// hookJob fails if the value of its name is "broken".
func hookJob(name, annotations string) string {
	return f.Job(name+", annotations: {helm.sh/hook: "+annotations+"}", "job:{{ .Values."+name+" }}1", "")
}

func (w *world) pushChart(templates, spec string) string {
	w.t.Helper()
	return w.push("fleet.yaml", byName, "app.yaml", helmChart(spec), "chart/Chart.yaml", chartFile, "chart/templates/all.yaml", templates)
}

var writeOf = regexp.MustCompile(`^(PATCH|DELETE) .*/([^/?]+)(\?.*)?$`)

// story tells the writes to staging since the last call, as +name and -name, but for those to the ledger.
func (w *world) story() string {
	var told []string
	for _, request := range w.proxies[staging].takeInOrder() {
		if m := writeOf.FindStringSubmatch(request); m != nil && m[2] != "fleetwave.app" {
			told = append(told, map[string]string{"PATCH": "+", "DELETE": "-"}[m[1]]+m[2])
		}
	}
	return strings.Join(slices.Compact(told), " ")
}

func TestAChartIsInstalledUpgradedRolledBackAndRemovedWithItsHooks(t *testing.T) {
	w := parallel(t, staging)
	templates := f.ConfigMap("app", "{{ .Values.v }} {{ .Release.Revision }}") +
		f.Doc("v1", "ServiceAccount", "account, annotations: {helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: hook-succeeded}", "") +
		hookJob("seed", "pre-install") + hookJob("migrate", "pre-upgrade") + hookJob("smoke", "'post-install,post-upgrade'") +
		hookJob("undo", "post-rollback") + hookJob("drain", "pre-delete") + hookJob("sweep", "post-delete, helm.sh/hook-delete-policy: hook-succeeded") + hookJob("check", "test")
	w.pushChart(templates, "values: {v: a}")
	w.once(0)
	w.equal("install", w.story(), "+account +seed -account +app +smoke")

	w.pushChart(templates, "values: {v: b}, test: true")
	w.once(0)
	w.equal("upgrade", w.story(), "+account +migrate -account +app -smoke +smoke +check")
	w.equal("value", w.field(staging, "configmaps/app", "/data/v"), "b 2")

	w.remove(staging, "configmaps/app")
	w.push("other.yaml", f.ConfigMap("NS/unselected", "1"))
	w.once(0)
	w.equal("a restart, with drift", w.story(), "+app")
	w.once(0)
	w.equal("writes of a restart", w.writes(staging), "[]")

	w.push("back.yaml", f.Own("Rollback", "back", `placementName: NS, resourceSnapshotIndex: "0"`))
	w.once(0)
	w.equal("rollback", w.story(), "+app +undo")
	w.equal("value", w.field(staging, "configmaps/app", "/data/v"), "a 1")

	w.push("fleet.yaml", "", "app.yaml", "", "back.yaml", "")
	w.once(0)
	w.equal("removal", w.story(), "+drain -app +sweep -sweep")
	w.equal("the ledger and a hook exist", fmt.Sprint(w.exists(staging, ledger), w.exists(staging, "jobs/seed")), "false true")
}

func TestAFailedPreUpgradeHookLeavesTheOldReleaseEnforced(t *testing.T) {
	w := parallel(t, staging)
	templates := f.ConfigMap("app", "{{ .Values.v }}") + f.Secret("db", "{{ .Values.v }}") + f.ConfigMap("only-{{ .Values.v }}", "x") + hookJob("migrate", "pre-upgrade")
	w.pushChart(templates, "values: {v: a}")
	w.once(0)
	w.story()
	w.pushChart(templates, "values: {v: b, migrate: broken}")
	w.contains("the output", w.once(1), "HelmChart NS/app: pre-upgrade hook Job NS/migrate: it has failed")
	w.remove(staging, "configmaps/app")
	w.once(1)
	w.equal("the failure, then a restart with drift", w.story(), "+migrate +app")
	w.equal("value and the hook's pods", fmt.Sprint(w.field(staging, "configmaps/app", "/data/v"), " ", len(w.pods(staging)) > 0), "a true")

	w.remove(staging, "jobs/migrate")
	w.once(1)
	w.equal("after someone deleted the Job", w.story(), "+migrate")
	w.pushChart(templates, "values: {v: b}")
	w.once(0)
	w.equal("value, and the old object exists", fmt.Sprint(w.field(staging, "configmaps/app", "/data/v"), " ", w.exists(staging, "configmaps/only-a")), "b false")
}

func TestAFailedPreDeleteHookDeletesNothing(t *testing.T) {
	w := parallel(t, staging)
	w.pushChart(f.ConfigMap("app", "1")+hookJob("drain", "pre-delete"), "values: {drain: broken}")
	w.once(0)
	w.start()
	w.awaitState(w.push("fleet.yaml", "", "app.yaml", ""), record.Terminating, "")
	w.eventually("the failure is on record", func() bool { return w.placement().Binding(staging).Health == record.Broken })
	w.contains("message", w.placement().Binding(staging).Message, "pre-delete hook Job NS/drain")

	// The way out that the manual gives.
	abandon := strings.Replace(byName, "strategy: {", "strategy: {deleteStrategy: {propagationPolicy: Abandon}, ", 1)
	w.awaitState(w.push("fleet.yaml", abandon), record.Updating, "")
	w.push("fleet.yaml", "")
	w.eventually("the placement is off the record", func() bool { return w.placement().ID == "" })
	w.equal("the chart's object exists", w.exists(staging, "configmaps/app"), true)
}

func TestPostHooksWaitForHealthUnlessTheChartSaysNot(t *testing.T) {
	w := parallel(t, staging)
	templates := f.Workload("Deployment", "web", "web:"+sandbox.Crashing, "") + hookJob("init", "'post-install,post-upgrade'")
	w.start()
	w.pushChart(templates, "values: {}")
	w.eventually("status suggests the remedy", func() bool {
		b := w.placement().Binding(staging)
		return b != nil && b.Health == record.Ailing && strings.Contains(b.Message, "set spec.wait: false")
	})
	w.equal("the hook exists", w.exists(staging, "jobs/init"), false)
	w.pushChart(templates, "wait: false")
	w.awaitField(staging, "jobs/init", "/status/succeeded", "1")
}

func TestAKillDuringAHookRunsItOnceAndMovesNothingBack(t *testing.T) {
	w := parallel(t, staging)
	templates := f.ConfigMap("app", "{{ .Values.v }}") + hookJob("migrate", "'pre-upgrade,pre-rollback'")
	w.pushChart(templates, "values: {v: a}")
	w.once(0)
	w.story()
	// The move itself is not pushed, so only the ledger shows that the cluster is ahead of its record.
	w.pushChart(templates, "values: {v: b, migrate: "+sandbox.Slow+"}")
	w.start("--status-interval", "1h")
	w.eventually("the hook has a pod", func() bool { return len(w.pods(staging)) > 0 })
	w.kill()
	w.setFate(staging, sandbox.Fine)
	w.once(0)
	w.equal("writes", w.story(), "+migrate +app")
}

func TestGeneratedValuesAreEachClustersOwnAndNeverLeaveIt(t *testing.T) {
	w := parallel(t, staging, canary)
	templates := `{{ $p := randAlphaNum 20 }}{{ $ca := genCA "ca" 1 }}` + f.Secret("db", "{{ $p }}") + f.ConfigMap("app", "{{ .Values.v }} {{ $p }}") +
		f.Doc("v1", "Secret", "tls", "data: {ca: '{{ $ca.Cert | b64enc }}'}")
	w.pushChart(templates, "values: {v: a}")
	w.once(0)
	value := func(cluster string) string { return w.field(cluster, "configmaps/app", "/data/v") }
	password, ca := strings.TrimPrefix(value(staging), "a "), w.field(staging, "secrets/tls", "/data/ca")
	w.equal("two clusters share a value", value(staging) == value(canary), false)

	w.start()
	w.rollOut("app.yaml", helmChart("values: {v: b}"))
	w.remove(staging, ledger)
	w.remove(staging, "secrets/tls")
	w.awaitField(staging, "secrets/tls", "/data/ca", ca)
	w.eventually("the ledger is back", func() bool { return w.exists(staging, ledger) })
	w.stop()
	w.remove(staging, ledger)
	w.story()
	w.once(0)
	w.equal("writes after the ledger was lost, and the value", w.story()+value(staging), "b "+password)
	if published := w.statusHistory() + w.log(); strings.Contains(published, password) || strings.Contains(published, ca[40:80]) {
		t.Error("a generated value is in status or the log")
	}

	w.request(staging, http.MethodPatch, ledger, "", "application/merge-patch+json", `{"data":{"ledger":"ZGFtYWdlZA=="}}`)
	w.contains("the output", w.once(3), "its content is damaged")
	w.equal("writes while it cannot be read", w.story(), "")
}

func TestLookupReadsOnlyThePlacementsNamespaces(t *testing.T) {
	w := parallel(t, staging)
	w.kubectlApply(staging, f.Namespace("NS")+f.Namespace("NS-other")+f.ConfigMap("NS/near", "near")+f.ConfigMap("NS-other/far", "far"))
	w.pushChart(`{{ $all := list }}{{ range (lookup "v1" "ConfigMap" "" "").items }}{{ $all = append $all .metadata.name }}{{ end }}`+
		f.ConfigMap("app", "{{ $all }} {{ len (lookup `v1` `ConfigMap` `NS-other` `far`) }} {{ dig `kind` `` (lookup `v1` `Node` `` `node-1`) }}")+
		"{{ if (lookup `v1` `ConfigMap` `NS` .Values.name) }}"+f.ConfigMap("extra", "1")+"{{ end }}", "values: {name: near}")
	w.once(0)
	w.equal("what it found", w.field(staging, "configmaps/app", "/data/v"), "[near] 0 Node")
	w.contains("status", w.placement().Status.Message, "lookup found no ConfigMap, as it asked outside the placement's namespaces")
	w.equal("an object that only this cluster has exists", w.exists(staging, "configmaps/extra"), true)
	w.push("app.yaml", helmChart("values: {name: absent}"))
	w.once(0)
	w.equal("and after a release that lacks it", w.exists(staging, "configmaps/extra"), false)
}

func TestAChartMovesBetweenPlacementsWithoutAHook(t *testing.T) {
	w := parallel(t, staging)
	w.pushChart(f.Secret("db", "{{ randAlphaNum 12 }}")+hookJob("any", "'pre-install,pre-upgrade,pre-delete'"), "values: {}")
	w.once(0)
	secret := w.field(staging, "secrets/db", "/data") + w.uid(staging, "secrets/db")
	w.story()
	w.push("fleet.yaml", strings.NewReplacer("name: NS", "name: NS-new", "placementName: NS", "placementName: NS-new").Replace(byName))
	w.once(0)
	w.equal("writes", w.story(), "+db")
	w.equal("the Secret", w.field(staging, "secrets/db", "/data")+w.uid(staging, "secrets/db"), secret)
	w.push("fleet.yaml", "", "app.yaml", "")
	w.once(0)
	w.equal("removal, and the ledger exists", fmt.Sprint(w.story(), " ", w.exists(staging, ledger)), "-any +any -db false")
}

func TestALostRecordIsRebuiltFromAChartsLedger(t *testing.T) {
	w := parallel(t, staging)
	templates := f.ConfigMap("app", "{{ .Values.v }} {{ randAlpha 9 }}") + hookJob("migrate", "'pre-install,pre-upgrade'")
	first := w.pushChart(templates, "values: {v: a}")
	w.once(0)
	w.pushChart(templates, "values: {v: b}")
	w.git("push", "--quiet", "origin", ":"+statusBranch)
	w.story()
	w.contains("rebuild", w.cli(0, "rebuild --push --repo "+w.repository.URL+" --kubeconfig "+w.kubeconfig), first[:7])
	w.once(1)
	w.equal("writes", w.writes(staging), "[]")
}

func TestABatchCarriesAChartsGeneratedValuesAfterItsHooks(t *testing.T) {
	w := parallel(t, staging)
	templates := strings.Replace(f.Workload("Deployment", "web", "web:{{ .Values.v }}", "replicas: 2"), "image:", "args: ['{{ randAlpha 9 }}'], image:", 1) +
		f.Rollout("web", "Deployment", "steps: [{replicas: 1, pause: {duration: 0}}]") + hookJob("migrate", "pre-upgrade")
	w.pushChart(templates, "values: {v: a}")
	w.once(0)
	const args = "/spec/template/spec/containers/0/args/0"
	value := w.field(staging, "deployments/web", args)
	w.story()
	w.pushChart(templates, "values: {v: b}")
	w.once(0)
	if story := w.story(); !regexp.MustCompile(`^\+migrate .*\+web-canary-`).MatchString(story) {
		t.Errorf("the hook must come before the canary: %s", story)
	}
	w.equal("image and value", w.field(staging, "deployments/web", image)+" "+w.field(staging, "deployments/web", args), "web:b "+value)
}
