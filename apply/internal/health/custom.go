package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
)

// This file holds the rules for widely used kinds that the conventions would misjudge.

// argoRollout stays Available when it is aborted, since its old pods serve.
func argoRollout(o reading) Verdict {
	phase, message := o.get("status.phase").Str, o.get("status.message").Str
	wanted, updated, available := o.get("spec.replicas"), o.get("status.updatedReplicas").Int(), o.get("status.availableReplicas").Int()
	referenced := o.get(`metadata.annotations.rollout\.argoproj\.io/workload-generation`)
	switch invalid, progress := o.condition("InvalidSpec"), o.condition("Progressing"); {
	case !o.get("status.observedGeneration").Exists(), referenced.Exists() && referenced.Str != o.get("status.workloadObservedGeneration").Str:
		return Unobserved
	case phase == "Degraded":
		return broken("it is degraded").quoting(message)
	case phase == "Healthy":
		return healthy
	case phase != "":
		return starting("it is %s", lower(phase)).quoting(message)
	// Before version 1.0 it had no phase.
	case invalid.isTrue():
		return broken("it is degraded").quoting(invalid.String())
	case progress.reason == "RolloutAborted" || progress.reason == "ProgressDeadlineExceeded":
		return broken("it is degraded").quoting(progress.String())
	case o.get("spec.paused").Bool() || o.get("status.pauseConditions.#").Int() > 0:
		return starting("it is paused")
	case min(updated, available) < wanted.Int() || o.get("status.replicas").Int() > updated:
		return rollingOut(wanted.Int(), updated, available)
	}
	for _, stable := range []string{"status.stableRS", "status.canary.stableRS", "status.blueGreen.activeSelector"} {
		if hash := o.get(stable).Str; hash != "" && hash != o.get("status.currentPodHash").Str {
			return starting("its new pods have yet to be promoted")
		}
	}
	return healthy
}

// argoRun is for the kinds that run to an end, as a Job does.
func argoRun(o reading) Verdict {
	switch phase := o.get("status.phase").Str; phase {
	case "Successful", "Succeeded":
		return healthy
	case "Failed", "Error", "Inconclusive":
		return broken("it has ended as " + phase).quoting(o.get("status.message").Str)
	}
	return starting("it has not completed")
}

// subscription works while its next upgrade waits for a person.
func subscription(o reading) Verdict {
	if o.get("spec.installPlanApproval").Str == "Manual" && o.get("status.state").Str == "UpgradePending" && o.get("status.installedCSV").Str != "" {
		return untrackable
	}
	return byConvention(o)
}

// accepted judges Gateway API's conditions, each of which must be true for this generation. The first is a verdict on the manifest itself.
func (o reading) accepted(conditions []condition, needed ...string) Verdict {
	// These two count wherever a controller sets them.
	for _, kind := range []string{"ResolvedRefs", "Programmed"} {
		if find(conditions, kind).kind != "" {
			needed = append(needed, kind)
		}
	}
	for i, kind := range needed {
		switch c := find(conditions, kind); {
		case o.isBehind(c.observedGeneration):
			return Unobserved
		case c.isFalse() && c.reason != "Pending" && i == 0 && !slices.Contains(mayYetCome, c.reason):
			return broken("it is not accepted").quoting(c.String())
		case c.isFalse() && c.reason != "Pending":
			return ailing(kind + " is false").quoting(c.String())
		case !c.isTrue():
			return starting("%s is not true yet", kind).quoting(c.String())
		}
	}
	return healthy
}

// mayYetCome are the reasons for which an object is refused until another of the same release is there.
var mayYetCome = []string{"NoMatchingParent", "NoMatchingListenerHostname", "NotAllowedByListeners", "ListenersNotValid", "TargetNotFound", "NoValidCACertificate"}

func gatewayClass(o reading) Verdict {
	return o.accepted(conditionsIn(o.get("status.conditions")), "Accepted")
}

func gateway(o reading) Verdict {
	if verdict := o.accepted(conditionsIn(o.get("status.conditions")), "Accepted", "Programmed"); verdict != healthy {
		return verdict
	}
	for _, listener := range o.get("status.listeners").Array() {
		conditions := conditionsIn(listener.Get("conditions"))
		for _, c := range conditions {
			if c.kind == "Conflicted" && c.isTrue() || slices.Contains([]string{"Accepted", "Programmed", "ResolvedRefs"}, c.kind) && c.isFalse() {
				return ailing(fmt.Sprintf("listener %s does not serve", listener.Get("name").Str)).quoting(c.String())
			}
		}
	}
	return healthy
}

// byParents judges a route or a policy of Gateway API, which each Gateway that it names reports on.
func byParents(o reading) (verdict Verdict, applies bool) {
	reports := slices.Concat(o.get("status.parents").Array(), o.get("status.ancestors").Array())
	parents := o.get("spec.parentRefs").Array()
	if len(reports) == 0 || !reports[0].Get("conditions").Exists() {
		return verdict, false
	}
	for _, parent := range parents {
		// A mesh may say nothing of a Service.
		if parent.Get("kind").Str != "Service" && !slices.ContainsFunc(reports, func(r gjson.Result) bool { return o.sameParent(parent, r.Get("parentRef")) }) {
			return starting("its parent %s has not taken it up", parent.Get("name").Str), true
		}
	}
	for _, report := range reports {
		ref, conditions := report.Get("parentRef"), conditionsIn(report.Get("conditions"))
		// A controller may never remove its report on a parent that is no longer named.
		unnamed := ref.Exists() && !slices.ContainsFunc(parents, func(parent gjson.Result) bool { return o.sameParent(parent, ref) })
		if unnamed || o.isStale(report) && slices.ContainsFunc(reports, func(other gjson.Result) bool {
			return !o.isStale(other) && other.Get("controllerName").Str == report.Get("controllerName").Str && other.Get("parentRef.name").Str == ref.Get("name").Str
		}) {
			continue
		}
		if verdict = o.accepted(conditions, "Accepted"); verdict != healthy {
			return verdict, true
		}
	}
	return healthy, true
}

func (o reading) isStale(report gjson.Result) bool {
	return o.isBehind(report.Get("conditions.0.observedGeneration"))
}

func (o reading) sameParent(a, b gjson.Result) bool {
	namespace := func(ref gjson.Result) string {
		return cmp.Or(ref.Get("namespace").Str, o.get("metadata.namespace").Str)
	}
	x, y := a.Get("sectionName").Str, b.Get("sectionName").Str
	return a.Get("name").Str == b.Get("name").Str && namespace(a) == namespace(b) && (x == y || x == "" || y == "")
}
