package source

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// orderValues puts the ClusterValues in the order in which they merge: by priority, and then by name.
func (r *reader) orderValues() {
	slices.SortFunc(r.declaredValues, func(a, b *api.ClusterValues) int {
		return cmp.Or(cmp.Compare(a.Spec.Priority, b.Spec.Priority), cmp.Compare(a.Name, b.Name))
	})
	for _, manifest := range r.declaredValues {
		selector, _ := metav1.LabelSelectorAsSelector(cmp.Or(manifest.Spec.ClusterSelector, &metav1.LabelSelector{}))
		set := api.ValueSet{Name: manifest.Name, Selector: selector.String(), Values: manifest.Spec.Values, Private: manifest.Spec.Values, Origin: manifest.Origin}
		r.chartValues = append(r.chartValues, set)

		public, private := object.Decode(set.Values), object.Decode(set.Values)
		// dropSOPSField has reported any failure.
		secret, _ := r.vault.Reveal(private)
		for _, at := range secret {
			value, _ := at.Get(private)
			if labels, values := api.VariablesIn(object.Encode(value)); len(labels)+len(values) > 0 {
				r.fail(set.Origin, "ClusterValues %s: %s is encrypted, so it cannot hold a variable", set.Name, at)
			}
			at.Set(public, object.Masked)
		}
		set.Values, set.Private = object.Encode(public), object.Encode(private)
		r.set.Values = append(r.set.Values, set)
	}
}
