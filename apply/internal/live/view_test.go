package live

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

func TestWhatLiesInAValueThatWeOwnWhole(t *testing.T) {
	const whole, field, other = `{"f:ref": {}}`, `{"f:ref": {"f:group": {}}}`, `{"f:other": {}}`
	for name, tc := range map[string]struct {
		ours, theirs string
		want         bool
	}{
		"ours alone":                  {whole, other, true},
		"shared with another":         {whole, whole, true},
		"taken whole":                 {other, whole, false},
		"a key of a map that is ours": {whole, field, false},
		"owned field by field":        {field, other, false},
	} {
		l, err := Parse(fmt.Sprintf(`{"ref": {"group": "g"}, "metadata": {"name": "a", "managedFields": [
			{"manager": %q, "operation": "Apply", "fieldsV1": %s}, {"manager": "kubectl", "operation": "Update", "fieldsV1": %s}]}}`, FieldManager, tc.ours, tc.theirs))
		if err != nil {
			t.Fatal(err)
		}
		if got := l.Open(schema.GroupVersionKind{}).WithinOurs(object.Path{"ref", "group"}); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
