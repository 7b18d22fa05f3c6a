package kinds

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

const maxName = 63

func checkCluster(c *checker, m *api.MemberCluster) {
	c.maxLength("metadata.name", m.Name, maxName)
	for _, key := range slices.Sorted(maps.Keys(m.Labels)) {
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(m.Labels[key])) > 0 {
			c.failAt(object.Path{"metadata", "labels", key}, "not a valid label; use up to 63 letters, digits, '-', '_' or '.'")
		}
	}
	if m.Labels == nil {
		m.Labels = map[string]string{}
	}
	m.Labels[api.MemberNameLabel] = m.Name
	if until, held := m.Annotations[api.HoldUntilAnnotation]; held {
		if _, err := time.Parse(time.RFC3339, until); err != nil {
			c.failAt(object.Path{"metadata", "annotations", api.HoldUntilAnnotation}, "must be a time such as 2026-12-24T18:00:00Z")
		}
	}
	c.between("spec.heartbeatPeriodSeconds", m.Spec.HeartbeatPeriodSeconds, 1, 600)
	c.needsV1beta1("spec.deleteOptions", v1)
	if options := m.Spec.DeleteOptions; options != nil {
		c.oneOf("spec.deleteOptions.validationMode", options.ValidationMode, "Strict", "Skip")
	}
	c.count("spec.taints", len(m.Spec.Taints), 0, 100)
	unique(c, "spec.taints", m.Spec.Taints, itself)
	for i, taint := range m.Spec.Taints {
		at := item("spec.taints", i)
		c.conforms(at+".key", validation.IsQualifiedName(taint.Key))
		c.conforms(at+".value", validation.IsValidLabelValue(taint.Value))
		c.requiredOneOf(at+".effect", taint.Effect, "NoSchedule")
	}
}

func checkPlacement(c *checker, p *api.Placement) {
	c.maxLength("metadata.name", p.Name, maxName)
	c.between("spec.revisionHistoryLimit", p.Spec.RevisionHistoryLimit, 1, 1000)
	c.oneOf("spec.statusReportingScope", p.Spec.StatusReportingScope, "ClusterScopeOnly", "NamespaceAccessible")
	checkResourceSelectors(c, p)
	checkSchedulingPolicy(c, &p.Spec.Policy)
	checkRolloutStrategy(c, &p.Spec.Strategy)
}

func checkResourceSelectors(c *checker, p *api.Placement) {
	const field = "spec.resourceSelectors"
	c.count(field, len(p.Spec.ResourceSelectors), 1, 100)
	namespaces, narrowed := 0, -1
	for i, s := range p.Spec.ResourceSelectors {
		at := item(field, i)
		c.required(at+".version", s.Version)
		c.required(at+".kind", s.Kind)
		c.labelSelector(at+".labelSelector", s.LabelSelector)
		c.oneOf(at+".selectionScope", s.SelectionScope, api.NamespaceWithResources, api.NamespaceOnly, api.NamespaceWithResourceSelectors)
		if s.Name != "" {
			c.forbidden(at+".labelSelector", "cannot be combined with name")
		}
		if s.SelectsBuilds() {
			c.required(at+".name", s.Name)
		}
		if p.Namespace != "" && object.BuiltInClusterScoped(s.GroupKind()) {
			c.fail(at+".kind", "a ResourcePlacement cannot reach outside its namespace; select %s with a ClusterResourcePlacement", s.Kind)
		}
		if s.GroupKind() == object.NamespaceKind {
			if namespaces++; s.SelectionScope == api.NamespaceWithResourceSelectors {
				narrowed = i
			}
		}
	}
	if narrowed >= 0 && (namespaces > 1 || p.Spec.ResourceSelectors[narrowed].Name == "") {
		c.fail(item(field, narrowed), "%s must be the only Namespace selector, and go by name", api.NamespaceWithResourceSelectors)
	}
	if p.Namespace == "" && p.Spec.StatusReportingScope == "NamespaceAccessible" && namespaces != 1 {
		c.fail("spec.statusReportingScope", "NamespaceAccessible needs exactly one Namespace selector")
	}
}

func checkSchedulingPolicy(c *checker, p *api.Policy) {
	const (
		policy    = "spec.policy."
		affinity  = policy + "affinity.clusterAffinity."
		required  = affinity + "requiredDuringSchedulingIgnoredDuringExecution.clusterSelectorTerms"
		preferred = affinity + "preferredDuringSchedulingIgnoredDuringExecution"
	)
	c.defaulted(policy+"placementType", &p.PlacementType, api.PickAll, api.PickN, api.PickFixed)
	if p.PlacementType == api.PickFixed {
		c.forbidden(policy+"affinity", "has no meaning for PickFixed")
		c.forbidden(policy+"tolerations", "has no meaning for PickFixed")
	} else {
		c.forbidden(policy+"clusterNames", "needs placementType PickFixed")
	}
	if p.PlacementType != api.PickN {
		for _, field := range []string{policy + "numberOfClusters", policy + "topologySpreadConstraints", preferred} {
			c.forbidden(field, "needs placementType PickN")
		}
	} else if p.NumberOfClusters == nil {
		c.fail(policy+"numberOfClusters", "is required for PickN")
	}
	c.between(policy+"numberOfClusters", p.NumberOfClusters, 0, math.MaxInt32)
	c.count(policy+"clusterNames", len(p.ClusterNames), 0, 100)
	unique(c, policy+"clusterNames", p.ClusterNames, itself)
	for i, name := range p.ClusterNames {
		c.conforms(item(policy+"clusterNames", i), validation.IsDNS1123Subdomain(name))
		c.maxLength(item(policy+"clusterNames", i), name, maxName)
	}

	terms := p.Affinity.ClusterAffinity.Required.Terms
	c.count(required, len(terms), 0, 10)
	for i, term := range terms {
		at := item(required, i)
		c.labelSelector(at+".labelSelector", term.LabelSelector)
		c.forbidden(at+".propertySorter", "belongs in a preferred term")
		if term.PropertySelector != nil {
			checkPropertySelector(c, at+".propertySelector.matchExpressions", term.PropertySelector.MatchExpressions)
		}
	}
	for i, preference := range p.Affinity.ClusterAffinity.Preferred {
		at := item(preferred, i)
		c.between(at+".weight", &preference.Weight, -100, 100)
		c.labelSelector(at+".preference.labelSelector", preference.Preference.LabelSelector)
		c.forbidden(at+".preference.propertySelector", "belongs in a required term")
		if sorter := preference.Preference.PropertySorter; sorter != nil {
			checkPropertyName(c, at+".preference.propertySorter.name", sorter.Name)
			c.requiredOneOf(at+".preference.propertySorter.sortOrder", sorter.SortOrder, api.Ascending, api.Descending)
		}
	}
	for i, spread := range p.TopologySpreadConstraints {
		at := item(policy+"topologySpreadConstraints", i)
		c.required(at+".topologyKey", spread.TopologyKey)
		c.between(at+".maxSkew", spread.MaxSkew, 1, math.MaxInt32)
		c.oneOf(at+".whenUnsatisfiable", spread.WhenUnsatisfiable, api.DoNotSchedule, api.ScheduleAnyway)
	}
	checkTolerations(c, policy+"tolerations", p.Tolerations)
}

func checkTolerations(c *checker, field string, tolerations []api.Toleration) {
	c.count(field, len(tolerations), 0, 100)
	unique(c, field, tolerations, itself)
	for i, t := range tolerations {
		at := item(field, i)
		c.oneOf(at+".operator", t.Operator, "Equal", "Exists")
		c.oneOf(at+".effect", t.Effect, "NoSchedule")
		if t.Operator == "Exists" && t.Value != "" {
			c.fail(at+".value", "has no meaning with operator Exists; remove it")
		} else if t.Operator != "Exists" && t.Key == "" {
			c.fail(at+".key", "is required unless the operator is Exists")
		}
	}
}

func checkPropertyName(c *checker, field, name string) {
	c.required(field, name)
	if figure, ok := strings.CutPrefix(name, api.ResourcePropertyPrefix); ok {
		capacity, resourceName, _ := strings.Cut(figure, "-")
		if !slices.Contains([]string{"total", "allocatable", "available"}, capacity) || resourceName == "" {
			c.fail(field, "must end in total-, allocatable- or available- and a resource, such as available-cpu")
		}
	}
}

func checkPropertySelector(c *checker, field string, requirements []api.PropertyRequirement) {
	bounds := map[int]resource.Quantity{}
	for i, r := range requirements {
		at := item(field, i)
		checkPropertyName(c, at+".name", r.Name)
		c.requiredOneOf(at+".operator", r.Operator, "Gt", "Ge", "Lt", "Le", "Eq", "Ne")
		c.count(at+".values", len(r.Values), 1, 1)
		q, err := resource.ParseQuantity(strings.Join(r.Values, ","))
		if err != nil {
			c.fail(at+".values", "must be a quantity such as \"4\" or 16Gi")
			continue
		}
		for j, earlier := range requirements[:i] {
			if bound, ok := bounds[j]; ok && earlier.Name == r.Name && contradict(earlier, r, bound.Cmp(q)) {
				c.fail(at, "contradicts item %d, so no cluster can match", j)
			}
		}
		bounds[i] = q
	}
}

// contradict reports whether no value meets both requirements, given the order
// of their bounds. It tries a point at, between and beyond the two.
func contradict(a, b api.PropertyRequirement, order int) bool {
	for point := -3; point <= 3; point++ {
		if a.Accepts(point-2*order) && b.Accepts(point) {
			return false
		}
	}
	return true
}

func checkRolloutStrategy(c *checker, s *api.RolloutStrategy) {
	const strategy, rolling, applying = "spec.strategy.", "spec.strategy.rollingUpdate", "spec.strategy.applyStrategy."
	c.defaulted(strategy+"type", &s.Type, api.RollingUpdate, api.External)
	if s.Staged() {
		c.forbidden(rolling, "has no meaning for type External")
	}
	c.share(rolling+".maxUnavailable", s.RollingUpdate.MaxUnavailable, 0)
	c.share(rolling+".maxSurge", s.RollingUpdate.MaxSurge, 0)
	c.between(rolling+".unavailablePeriodSeconds", s.RollingUpdate.UnavailablePeriodSeconds, 0, math.MaxInt32)

	a := &s.ApplyStrategy
	c.defaulted(applying+"type", &a.Type, api.ClientSideApply, api.ServerSideApply, api.ReportDiff)
	c.defaulted(applying+"comparisonOption", &a.ComparisonOption, api.PartialComparison, api.FullComparison)
	c.defaulted(applying+"whenToApply", &a.WhenToApply, api.Always, api.IfNotDrifted)
	c.defaulted(applying+"whenToTakeOver", &a.WhenToTakeOver, api.Always, api.IfNoDiff, api.Never)
	if a.Type != api.ServerSideApply {
		c.forbidden(applying+"serverSideApplyConfig", "needs type ServerSideApply")
	}

	c.needsV1beta1(strategy+"deleteStrategy", v1)
	c.defaulted(strategy+"deleteStrategy.propagationPolicy", &s.DeleteStrategy.PropagationPolicy, api.Delete, api.Abandon)
	c.needsV1beta1(strategy+"reportBackStrategy", v1)
	c.oneOf(strategy+"reportBackStrategy.type", s.ReportBackStrategy.Type, "Disabled", "Mirror")
	c.oneOf(strategy+"reportBackStrategy.destination", s.ReportBackStrategy.Destination, "OriginalResource", "WorkAPI")
	if s.ReportBackStrategy.Type == "Mirror" {
		c.required(strategy+"reportBackStrategy.destination", s.ReportBackStrategy.Destination)
	}
}

func checkEviction(c *checker, e *api.Eviction) {
	c.required("spec.placementName", e.Spec.PlacementName)
	c.required("spec.clusterName", e.Spec.ClusterName)
}

func checkBudget(c *checker, b *api.DisruptionBudget) {
	c.share("spec.maxUnavailable", b.Spec.MaxUnavailable, 0)
	c.share("spec.minAvailable", b.Spec.MinAvailable, 0)
	if b.Spec.MaxUnavailable != nil {
		c.forbidden("spec.minAvailable", "cannot be combined with maxUnavailable")
	}
}

func checkEnvelope(c *checker, e *api.Envelope) { c.count("data", len(e.Data), 1, 50) }
