package action

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file holds what is known of the defaults of built-in kinds.

// derivation is a field that a server fills from those beside it, once. It stays when they change, with no error.
type derivation struct {
	// in are the names of the map, or of the list of maps, that holds the field.
	in    []string
	field string
	// from returns what the default depends on.
	from func(holder map[string]any) any
}

func valueOf(name string) func(map[string]any) any {
	return func(holder map[string]any) any { return holder[name] }
}

var podDerivations = []derivation{
	{[]string{"spec"}, "serviceAccount", valueOf("serviceAccountName")},
	{[]string{"spec"}, "serviceAccountName", valueOf("serviceAccount")},
	{[]string{"containers", "initContainers"}, "imagePullPolicy", floatingImage},
	{[]string{"strategy", "updateStrategy"}, "rollingUpdate", valueOf("type")},
}

// derivations are by kind.
var derivations = map[string][]derivation{
	"Deployment": podDerivations, "StatefulSet": podDerivations, "DaemonSet": podDerivations, "ReplicaSet": podDerivations, "CronJob": podDerivations,
	"Job": {{[]string{"spec"}, "completions", func(spec map[string]any) any { return spec["parallelism"] == int64(1) }}},
	"NetworkPolicy": {{[]string{"spec"}, "policyTypes", func(spec map[string]any) any {
		rules, _ := spec["egress"].([]any)
		return len(rules) > 0
	}}},
}

// floatingImage reports whether a container's image is pulled each time, by default.
func floatingImage(container map[string]any) any {
	image, _ := container["image"].(string)
	image, _, pinned := strings.Cut(image, "@")
	_, tag, tagged := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return tag == "latest" || !tagged && !pinned
}

// MayHaveStaleDefaults reports whether an update of an object must first be worked out with Replace.
func MayHaveStaleDefaults(t Target) bool {
	return object.BuiltIn(t.Group) && derivations[t.Kind] != nil
}

// staleDefaults lists the fields of merged that follow from something which differs from the live object's.
func staleDefaults(t Target, merged, live map[string]any) (stale []object.Path) {
	if !MayHaveStaleDefaults(t) {
		return nil
	}
	var visit func(path object.Path, name string, value any)
	visit = func(path object.Path, name string, value any) {
		items, _ := value.([]any)
		for i, item := range items {
			visit(path.Child(strconv.Itoa(i)), name, item)
		}
		holder, _ := value.(map[string]any)
		for key, child := range holder {
			visit(path.Child(key), key, child)
		}
		for _, d := range derivations[t.Kind] {
			if holder[d.field] == nil || !slices.Contains(d.in, name) {
				continue
			}
			was, _, _ := diff.Counterpart(merged, live, path)
			if before, _ := was.(map[string]any); !reflect.DeepEqual(d.from(before), d.from(holder)) {
				stale = append(stale, path.Child(d.field))
			}
		}
	}
	visit(object.Path{"spec"}, "spec", merged["spec"])
	return stale
}

// usualDefaults are the commonest constant defaults, as NAME=VALUE.
var usualDefaults = strings.Fields(`
	terminationMessagePath=/dev/termination-log terminationMessagePolicy=File imagePullPolicy=IfNotPresent dnsPolicy=ClusterFirst
	restartPolicy=Always schedulerName=default-scheduler terminationGracePeriodSeconds=30 protocol=TCP defaultMode=420 apiVersion=v1
	timeoutSeconds=1 periodSeconds=10 successThreshold=1 failureThreshold=3 scheme=HTTP
	revisionHistoryLimit=10 progressDeadlineSeconds=600 type=RollingUpdate maxSurge=25% maxUnavailable=25% maxSurge=0 maxUnavailable=1 partition=0
	podManagementPolicy=OrderedReady whenDeleted=Retain whenScaled=Retain volumeMode=Filesystem phase=Pending
	type=ClusterIP sessionAffinity=None internalTrafficPolicy=Cluster externalTrafficPolicy=Cluster allocateLoadBalancerNodePorts=true type=Opaque
	concurrencyPolicy=Allow suspend=false successfulJobsHistoryLimit=3 failedJobsHistoryLimit=1 apiGroup=rbac.authorization.k8s.io`)

// isUsualDefault reports whether a field that is taken from an object would at once be put back by the server.
func isUsualDefault(t Target, d diff.Difference, live map[string]any) bool {
	if !object.BuiltIn(t.Group) || d.Path[0] == "metadata" || d.Path[0] == "data" {
		return false
	}
	if d.Path[len(d.Path)-1] == "targetPort" {
		port, _ := d.Path[:len(d.Path)-1].Child("port").Get(live)
		return port == d.Actual
	}
	usual := true
	object.Walk(d.Actual, func(within object.Path, value any) {
		path := slices.Concat(d.Path, within)
		usual = usual && (value == nil || slices.Contains(usualDefaults, fmt.Sprintf("%s=%v", path[len(path)-1], value)))
	})
	// An empty emptyDir or podSelector says something.
	empty := reflect.DeepEqual(d.Actual, map[string]any{})
	return usual && (!empty || slices.Contains([]string{"resources", "securityContext", "metadata"}, d.Path[len(d.Path)-1]))
}
