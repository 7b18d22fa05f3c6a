package conformance

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// meant lists every difference that is by design. docs/testing.md has the same table, and a test holds them together.
var meant = []struct {
	name, reason string
	covers       func(Difference) bool
}{
	{"Our marks", "Fleetwave adds the label `fleetwave.dev/installation` and annotations under `fleetwave.dev/`", isOurMark},
	{"Helm's marks", "Only helm adds `app.kubernetes.io/managed-by`, annotations under `meta.helm.sh/`, and `name` on a Namespace that it makes", isHelmsMark},
	{"A bare Job's labels", "The server copies its pod's labels to a Job that has none, and ours has our label", isInheritedLabel},
	{"The release's record", "Each tool keeps its own kind of Secret. Ours goes at removal", isReleaseRecord},
	{"Generated values", "What helm makes anew at each rendering has the same shape. Ours never rotates", isGenerated},
	{"What holds data stays", "Fleetwave never deletes a Namespace, a CRD, a volume or a claim, nor what would go only with one", isKeptForItsData},
	{"`crds/` is upgraded", "helm installs those CRDs once, and never touches them again", isUpgradedDefinition},
	{"Pruning comes last", "Old pods may need old objects, so Fleetwave prunes after health and the post hooks", isLaterPruning},
	{"A hook runs again", "helm patches a Job or Pod that an earlier release left, which does not run it. Fleetwave recreates it", isRerunHook},
}

// meantBy returns the name of the row that covers a difference, or "".
func meantBy(d Difference) string {
	for _, row := range meant {
		if row.covers(d) {
			return row.name
		}
	}
	return ""
}

var (
	installationMark = object.Path{"metadata", "labels", "fleetwave.dev/installation"}
	helmReleaseMark  = object.Path{"metadata", "annotations", "meta.helm.sh/release-name"}
)

// entryOf returns the key of the object's own label or annotation that differs, or "".
func (d Difference) entryOf(section string) string {
	if d.Check == Field && len(d.Path) == 3 && d.Path.Within(object.Path{"metadata", section}) {
		return d.Path[2]
	}
	return ""
}

func isOurMark(d Difference) bool {
	marked := d.entryOf("labels") == installationMark[2] || strings.HasPrefix(d.entryOf("annotations"), "fleetwave.dev/")
	return marked && d.Helm == absent
}

func isHelmsMark(d Difference) bool {
	switch d.entryOf("labels") {
	case "app.kubernetes.io/managed-by":
		return d.Helm == "Helm" && scalarText(d.Ours) == scalarText(d.Rendered)
	case "name":
		return d.Object == object.Key{Kind: "Namespace", Name: releaseNamespace} && d.Ours == absent && d.Rendered == absent
	}
	return strings.HasPrefix(d.entryOf("annotations"), "meta.helm.sh/") && d.Ours == absent && d.Rendered == absent
}

func isInheritedLabel(d Difference) bool {
	return d.Object.GroupKind() == jobKind && d.entryOf("labels") != "" && d.Ours == absent && d.Rendered == absent
}

func isReleaseRecord(d Difference) bool {
	if d.Check != Presence || !d.Object.IsSecret() || d.Object.Namespace != releaseNamespace {
		return false
	}
	secretType := object.Path{"type"}
	ours := valueAt(d.Ours, secretType) == "fleetwave.dev/release" && d.Object.Name == "fleetwave."+releaseName
	return valueAt(d.Helm, secretType) == "helm.sh/release.v1" || ours && d.Step != Removal
}

func isGenerated(d Difference) bool { return d.Check == Generated }

func isKeptForItsData(d Difference) bool {
	kept := []schema.GroupKind{namespaceKind, definitionKind, {Kind: "PersistentVolume"}, {Kind: "PersistentVolumeClaim"}}
	deletes := d.Step != Install && d.Step != Adoption
	return deletes && (d.Check == Cascade || d.Check == Presence && d.Helm == absent && slices.Contains(kept, d.Object.GroupKind()))
}

func isUpgradedDefinition(d Difference) bool {
	return d.Check == Field && d.Step == Upgrade && d.Object.Name == probeDefinition && d.Helm == "first" && d.Ours == "second"
}

func isLaterPruning(d Difference) bool {
	return d.Check == DeleteOrder && d.Step != Removal && d.Ours.(int) > d.Helm.(int)
}

func isRerunHook(d Difference) bool { return d.Check == Recreation && runsOnce(d.Object) }
