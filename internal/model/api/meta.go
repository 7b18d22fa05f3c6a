// Package api defines the fleet kinds: KubeFleet's, and those that Fleetwave adds.
package api

import (
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/lru"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// API groups of the fleet kinds.
const (
	ClusterGroup   = "cluster.kubernetes-fleet.io"
	PlacementGroup = "placement.kubernetes-fleet.io"
	Group          = "fleetwave.dev"
)

// Labels and annotations on fleet kinds.
const (
	MemberNameLabel           = "kubernetes-fleet.io/member-name"
	ClusterSelectorAnnotation = "fleetwave.dev/cluster-selector"
	ContentAnnotation         = "fleetwave.dev/content"
	RevisionAnnotation        = "fleetwave.dev/revision"
	WaiveAnnotation           = "fleetwave.dev/waive"
	ReasonAnnotation          = object.ReasonAnnotation
	HoldUntilAnnotation       = object.HoldAnnotation
	TakeOverAnnotation        = "fleetwave.dev/take-over-from"
	IdentityAnnotation        = "fleetwave.dev/identity"
	ShardLabel                = "fleetwave.dev/shard"
)

// ValidShard reports whether a shard's name fits a branch, a Lease and, after the installation's id, a label.
var ValidShard = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`).MatchString

// ShardRule words ValidShard.
const ShardRule = "at most 40 lower-case letters, digits and '-'"

// Meta is what every fleet kind starts with.
type Meta struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Origin            object.Origin `json:"-"`
}

// Header gives access to the common part of any fleet kind.
func (m *Meta) Header() *Meta { return m }

// ID is the object's name in the record and on the command line.
func (m *Meta) ID() string { return m.Ref(m.Name) }

// Ref returns the ID of a named object in the same namespace.
func (m *Meta) Ref(name string) string { return JoinID(m.Namespace, name) }

// JoinID returns "name" or "namespace/name". No name can hold a slash, so IDs are unambiguous.
func JoinID(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}

// SplitID undoes JoinID.
func SplitID(id string) (namespace, name string) {
	if namespace, name, ok := strings.Cut(id, "/"); ok {
		return namespace, name
	}
	return "", id
}

// Matches reports whether a selector, which has been validated, accepts a set of labels. A nil selector matches nothing.
// It does not go through labels.Selector, which would validate it again for each of a thousand clusters.
func Matches(selector *metav1.LabelSelector, set map[string]string) bool {
	if selector == nil {
		return false
	}
	for key, wanted := range selector.MatchLabels {
		if value, has := set[key]; !has || value != wanted {
			return false
		}
	}
	return !slices.ContainsFunc(selector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
		switch value, has := set[e.Key]; e.Operator {
		case metav1.LabelSelectorOpIn:
			return !has || !slices.Contains(e.Values, value)
		case metav1.LabelSelectorOpNotIn:
			return has && slices.Contains(e.Values, value)
		case metav1.LabelSelectorOpExists:
			return !has
		case metav1.LabelSelectorOpDoesNotExist:
			return has
		}
		return true
	})
}

// MatchesString is Matches for a selector in text form, where "" matches everything.
func MatchesString(selector string, set map[string]string) bool {
	if selector == "" {
		return true
	}
	// A fleet may have one for each cluster, each of which is tried on every cluster, and parsing takes microseconds.
	if key, value, found := strings.Cut(selector, "="); found && !strings.ContainsAny(selector, "!,( ") && !strings.HasPrefix(value, "=") {
		actual, has := set[key]
		return has && actual == value
	}
	parsed, known := parsedSelectors.Get(selector)
	if !known {
		var err error
		if parsed, err = labels.Parse(selector); err != nil {
			parsed = labels.Nothing()
		}
		parsedSelectors.Add(selector, parsed)
	}
	return parsed.(labels.Selector).Matches(labels.Set(set))
}

var parsedSelectors = lru.New(10_000)

// Rounding says which way a percentage of a whole number goes.
type Rounding bool

// The two directions.
const (
	RoundUp   Rounding = true
	RoundDown Rounding = false
)

// Share resolves a validated count or percentage against a total.
func Share(value *intstr.IntOrString, fallback intstr.IntOrString, total int, rounding Rounding) int {
	n, err := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(value, fallback), total, bool(rounding))
	if err != nil {
		return 0
	}
	return n
}

// Problem is an error or a warning about the repository.
type Problem struct {
	object.Origin `json:",inline"`
	Message       string `json:"message"`
	Warning       bool   `json:"warning,omitempty"`
	// Contained errors invalidate only the Placements listed. Others invalidate the commit.
	Contained  bool     `json:"-"`
	Placements []string `json:"placements,omitempty"`
	// Object, if set, makes the error one of whichever placements select that object.
	Object object.Key `json:"-"`
	// Gap, if set, is what is missing from the commit because of the problem.
	Gap *Gap `json:"-"`
}

// Home is the file or the source that the problem is to be charged to. One in a remote chart is its HelmChart's.
func (p Problem) Home() string {
	if p.Gap != nil {
		return p.Gap.File
	}
	return p.File
}

// Outage is that of the problem's gap.
func (p Problem) Outage() Outage {
	if p.Gap == nil {
		return NoOutage
	}
	return p.Gap.Outage
}

func (p Problem) String() string {
	message := p.Message
	if p.Warning {
		message = "warning: " + message
	}
	if p.File == "" {
		return message
	}
	return p.Origin.String() + ": " + message
}
