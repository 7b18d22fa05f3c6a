package server

import (
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func invalid(causes ...*field.Error) error {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "db", causes)
}

func TestOnlyTheServersOwnWordsMakeAFieldImmutable(t *testing.T) {
	selector, replicas := field.NewPath("spec", "selector"), field.NewPath("spec", "replicas")
	for name, tc := range map[string]struct {
		err  error
		want []string
	}{
		"an immutable field":       {invalid(field.Invalid(selector, "x", "field is immutable")), []string{"spec.selector"}},
		"a forbidden update":       {invalid(field.Forbidden(field.NewPath("spec"), "updates to statefulset spec are forbidden")), []string{"spec"}},
		"the word in a value":      {invalid(field.Invalid(replicas, "it is: immutable", "must be a number")), nil},
		"beside another mistake":   {invalid(field.Invalid(selector, "x", "field is immutable"), field.Required(replicas, "")), nil},
		"a webhook that says that": {apierrors.NewBadRequest("field is immutable"), nil},
	} {
		if got := ImmutableFields(tc.err); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestARefusalOfASecretNamesTheFieldAndNotItsValue(t *testing.T) {
	said := DescribeWithoutValues(invalid(field.Invalid(field.NewPath("data", "password"), "hunter2", "hunter2 is too short")))
	if strings.Contains(said, "hunter2") || !strings.Contains(said, "data.password") {
		t.Errorf("got %q", said)
	}
	const denial = `secrets "db" is forbidden: User "system:serviceaccount:shop:deployer" cannot patch resource "secrets" in API group "" in the namespace "shop"`
	for message, shown := range map[string]bool{denial: true, denial + ": hunter2": false, `admission webhook "hunter2" denied the request: ` + denial: false} {
		if said := DescribeWithoutValues(&apierrors.StatusError{ErrStatus: metav1.Status{Code: 403, Message: message}}); (said == message) != shown {
			t.Errorf("got %q", said)
		}
	}
}
