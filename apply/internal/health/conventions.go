package health

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// This file judges a kind that has no rule of its own, by the ways in which controllers commonly report.

// conventions each read one part of a status. applies is false if that says nothing.
var conventions = []func(reading) (verdict Verdict, applies bool){byParents, byConditions, byPhase, byReports, byFlags, byPodCounts}

// byConvention gives the gravest of the conventions' verdicts.
func byConvention(o reading) (gravest Verdict) {
	for _, convention := range conventions {
		if verdict, applies := convention(o); verdict == Unobserved {
			return verdict
		} else if applies {
			gravest = graver(gravest, verdict)
		}
	}
	switch {
	case gravest.Health != "":
		return gravest
	case o.HasStatus && blank(o.get("status")) && !o.suspended():
		return silent
	}
	return untrackable
}

// graver returns the first of two verdicts, unless the second is worse.
func graver(a, b Verdict) Verdict {
	order := []record.Health{"", record.Healthy, record.Starting, record.Ailing, record.Broken}
	if slices.Index(order, b.Health) > slices.Index(order, a.Health) {
		return b
	}
	return a
}

func lower(word string) string { return strings.ToLower(word) }

// sure is the verdict on a status that looks good. It is untrackable if nothing says which generation it is about.
func (o reading) sure(observed gjson.Result) Verdict {
	if o.generationIn(observed)+o.generationIn(o.get("status.observedGeneration")) == 0 && o.get("metadata.generation").Int() > 1 {
		return untrackable
	}
	return healthy
}

var (
	// summaries are the conditions that sum up the others, the more telling first.
	summaries = []string{"Ready", "Available", "Healthy", "Succeeded", "Successful"}
	// alwaysReady are the groups whose every kind with conditions has Ready, though it may come last.
	alwaysReady = []string{"keda.sh", "karpenter.sh", "cert-manager.io", "serving.knative.dev"}
	// needs are true once the manifest has been taken up. While one is false, a summary may be about an earlier manifest.
	needs = regexp.MustCompile(`^(Synced|Reconciled|Accepted|Admitted|Programmed|ResolvedRefs|Valid|Healthy|Installed)$`)
	// failures are true while the whole is unwell, whatever the summary says.
	failures = regexp.MustCompile(`^(Degraded|Failed|Failure|Error|Invalid|NotReady|Fallback|Denied)$`)
	// activities are true while a controller is at work.
	activities = regexp.MustCompile(`^(Issuing|Pending|Installing|Provisioning|Creating|RollingUpdate|In-progress)$|(Reconciling|Upgrading|Updating|RolloutProgressing)$`)

	// With no summary, parts are true once one part is well, and faults while one is not.
	parts  = regexp.MustCompile(`(Ready|Available|Healthy|Succe(ss|eded)|Synced|Synchronized|Installed|Applied|Valid|Completed?|Compliant|Scheduled)$`)
	faults = regexp.MustCompile(`^(Invalid|Failed|Error|Partially)|(Degraded|Failed|Failure|Errors?|Invalid|Unhealthy|Terminal)$`)

	// The words of a phase, or of a reason.
	badWords  = regexp.MustCompile(`(?i)fail(ed|ure|ing|s|$)|error|invalid|degraded|unhealthy|rejected|denied|crash|aborted|timedout|health_err|^(red|warning|lost|down|offline|expired)$`)
	busyWords = regexp.MustCompile(`(?i)pending|progress|waiting|not_?(ready|reconciled|found)|scaling(up|down)|^unknown$|` +
		`(provision|creat|initiali[sz]|finali[sz]|deploy|install|updat|upgrad|reconcil|start|stopp|promot|migrat|apply|expand|sett)ing`)
	// settledWords make a true Progressing condition mean that it has progressed, as a Deployment's does.
	settledWords = regexp.MustCompile(`(?i)available|complete|succe|finished|ready|paused`)
	// phaseNames are those of the fields that hold a phase, and reportNames those of the parts of a status that hold such a field.
	reportNames = regexp.MustCompile(`^(statuses|health|jobStatus|applicationState|conditionedStatus|aggregatedStatus|ingress|ceph)$|JobResult$`)
	phaseNames  = regexp.MustCompile(`^(phase|state|status|health)$|^(current|overall|update|app|printable|stage|certificate|lifecycle|lastOperation)(Phase|State|Status)$|(Cluster|Deployment)Status$`)
)

// suspended reports whether the manifest tells its controller to rest. Its status may then never catch up.
func (o reading) suspended() bool {
	return !object.BuiltIn(o.Kind.Group) && o.Kind.Kind != "Rollout" && slices.ContainsFunc([]string{"suspend", "suspended", "paused"}, func(name string) bool {
		return o.get("spec."+name).Type == gjson.True
	})
}

func byConditions(o reading) (verdict Verdict, applies bool) {
	all := conditionsIn(o.get("status.conditions"))
	if stalled := find(all, "Stalled"); stalled.isTrue() && !o.isBehind(stalled.observedGeneration) {
		return broken("it has stalled").quoting(stalled.String()), true
	}
	var summary condition
	for _, kind := range slices.Backward(summaries) {
		if found := find(all, kind); found.kind != "" {
			summary = found
		}
	}
	switch unready := "it is not " + lower(summary.kind); {
	case summary.kind != "Ready" && len(all) > 0 && slices.Contains(alwaysReady, o.Kind.Group) && !o.suspended():
		verdict = starting("it is not ready yet")
	case summary.kind == "", summary.kind == "Available" && o.get("spec.replicas").Raw == "0":
	case o.isBehind(summary.observedGeneration):
		return Unobserved, true
	case summary.isFalse() && badWords.MatchString(summary.reason):
		return ailing(unready).quoting(summary.String()), true
	case !summary.isTrue() && (summary.isFalse() || !o.suspended()):
		return starting("%s", unready).quoting(summary.String()), true
	}
	for _, c := range all {
		if c.status == find(all, c.kind).status {
			verdict = graver(verdict, o.byCondition(c, summary.kind))
		}
	}
	if verdict.Health == "" && summary.kind != "" {
		verdict = o.sure(summary.observedGeneration)
	}
	return verdict, verdict.Health != ""
}

// byCondition gives no verdict if a condition shows nothing wrong. summary is the type of the one that is true, if there is one.
func (o reading) byCondition(c condition, summary string) (verdict Verdict) {
	needed, alone := needs.MatchString(c.kind), summary == ""
	fault := failures.MatchString(c.kind) || alone && faults.MatchString(c.kind)
	part := needed || alone && parts.MatchString(c.kind)
	complains := badWords.MatchString(c.reason) && !strings.HasPrefix(c.reason, "No") || c.reason == "ProgressDeadlineExceeded"
	busy := activities.MatchString(c.kind) || c.kind == "Progressing" && summary != "Ready" && !settledWords.MatchString(c.reason)
	switch {
	case needed && o.isBehind(c.observedGeneration):
		return Unobserved
	case o.isBehind(c.observedGeneration), strings.Contains(c.reason, "Paused"):
	case fault && c.isTrue():
		return ailing(c.kind + " is true").quoting(c.String())
	case fault:
	case complains && (part || c.isFalse() && (alone || c.kind == "Progressing")):
		return ailing(c.kind + " is " + lower(c.status)).quoting(c.String())
	case part && c.isFalse(), needed && !c.isTrue():
		return starting("%s is not true", c.kind).quoting(c.String())
	case busy && c.isTrue() && !o.suspended():
		return starting("%s is true", c.kind).quoting(c.String())
	}
	return verdict
}

// byPhase never finds health: Running may be a goal, or the way to one.
func byPhase(o reading) (verdict Verdict, applies bool) {
	verdict = o.byPhaseIn(o.get("status"))
	return verdict, verdict.Health != ""
}

func (o reading) byPhaseIn(report gjson.Result) (verdict Verdict) {
	words := cmp.Or(report.Get("message").Str, report.Get("reason").Str, report.Get("errorMessage").Str)
	for name, value := range report.ForEach {
		switch phase := "its " + name.Str + " is " + value.Str; {
		case !phaseNames.MatchString(name.Str):
		case badWords.MatchString(value.Str):
			verdict = graver(verdict, ailing(phase).quoting(words))
		case busyWords.MatchString(value.Str) && !o.suspended():
			verdict = graver(verdict, starting("%s", phase).quoting(words))
		}
	}
	return verdict
}

// byReports looks into a status that is made of the reports of routers, members or jobs.
func byReports(o reading) (verdict Verdict, applies bool) {
	for name, value := range o.get("status").ForEach {
		if !reportNames.MatchString(name.Str) {
			continue
		}
		reports := value.Array()
		if name.Str == "statuses" {
			reports = value.Get("@values").Array()
		}
		for _, report := range reports {
			verdict = graver(verdict, o.byPhaseIn(report))
			for _, c := range conditionsIn(report.Get("conditions")) {
				verdict = graver(verdict, o.byCondition(c, ""))
			}
		}
	}
	return verdict, verdict.Health != ""
}

func byFlags(o reading) (verdict Verdict, applies bool) {
	for _, name := range []string{"failureMessage", "errorMessage", "errorDescription", "errMsg", "error", "error.message"} {
		if words := o.get("status." + name).Str; words != "" {
			return ailing("it has an error").quoting(words), true
		}
	}
	for _, name := range []string{"ready", "readyToUse", "healthy"} {
		if o.get("status."+name).Type == gjson.False {
			return starting("its %s is false", name), true
		}
	}
	return verdict, false
}

// podCounts pair the fields that say how many pods are ready with those that say how many should be.
var podCounts = [][2]string{
	{"status.readyReplicas", "spec.replicas"}, {"status.availableReplicas", "spec.replicas"}, {"status.readyReplicas", "status.replicas"},
	{"status.availableReplicas", "status.replicas"}, {"status.numberReady", "status.desiredNumberScheduled"}, {"status.availableNodes", "status.expectedNodes"},
}

// byPodCounts is for workloads that have no Ready condition to sum their pods up.
func byPodCounts(o reading) (verdict Verdict, applies bool) {
	if o.suspended() || o.condition("Ready").kind != "" {
		return verdict, false
	}
	var ready, wanted int64
	// Some give both as READY/WANTED, for kubectl to print.
	_, _ = fmt.Sscanf(o.get("status.scale.statusReplicas").Str, "%d/%d", &ready, &wanted)
	if i := slices.IndexFunc(podCounts, func(pair [2]string) bool { return o.get(pair[0]).Exists() && o.get(pair[1]).Exists() }); i >= 0 {
		ready, wanted = o.get(podCounts[i][0]).Int(), o.get(podCounts[i][1]).Int()
	}
	if unavailable := o.get("status.unavailableReplicas").Int(); wanted == 0 && unavailable > 0 {
		wanted = max(o.get("status.replicas").Int(), unavailable)
		ready = wanted - unavailable
	}
	return starting("%d of %d pods ready", ready, wanted), ready < wanted
}

// blank reports whether a status says nothing at all.
func blank(status gjson.Result) bool {
	return !slices.ContainsFunc(status.Get("@values").Array(), func(value gjson.Result) bool {
		return !slices.Contains([]string{"", "null", `""`, "[]", "{}"}, value.Raw)
	})
}
