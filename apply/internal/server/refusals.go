package server

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file reads the errors with which a server refuses a write.

// Outdated reports whether a write failed only because the object changed after it was read.
func Outdated(err error) bool {
	return apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

func detailsOf(err error) metav1.StatusDetails {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		return *status.ErrStatus.Details
	}
	return metav1.StatusDetails{}
}

// MissingNamespace reports whether a write failed for want of its namespace.
func MissingNamespace(err error) bool {
	return apierrors.IsNotFound(err) && detailsOf(err).Kind == "namespaces"
}

var immutablePhrases = []string{
	"immutable", "updates to ", "pod updates may not", "may not change once set", "cannot change roleRef",
	"not be changed", "not be modified", "not be updated",
}

// RefusedFields lists the fields that make an object invalid: those that an update may not change, and the others.
func RefusedFields(err error) (immutable, others []string) {
	if !apierrors.IsInvalid(err) {
		return nil, nil
	}
	for _, cause := range detailsOf(err).Causes {
		// Only the server's own closing words count: the value that it quotes may hold any text.
		words := cause.Message
		if cause.Type != metav1.CauseTypeForbidden {
			words = words[strings.LastIndex(words, ": ")+1:]
		}
		if containsAny(words, immutablePhrases...) {
			immutable = append(immutable, cause.Field)
		} else {
			others = append(others, cause.Field)
		}
	}
	return immutable, others
}

// ImmutableFields lists the fields that an update may not change, if those are all that is wrong with it.
func ImmutableFields(err error) []string {
	if immutable, others := RefusedFields(err); others == nil {
		return immutable
	}
	return nil
}

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// Inexpressible reports whether a server-side apply failed for a reason that no other kind of write has.
func Inexpressible(err error) bool {
	return apierrors.IsUnsupportedMediaType(err) || err != nil && !Unreachable(err) && !apierrors.IsInvalid(err) &&
		containsAny(err.Error(), "duplicate entries for key", "associative list", "failed to create typed live object", "to an invalid group/version")
}

// WithoutDocument shortens the refusal of a patch whose result cannot be decoded. That quotes the whole object before it names the field.
func WithoutDocument(err error) error {
	for _, cause := range detailsOf(err).Causes {
		if end := strings.LastIndex(cause.Message, `}": `); cause.Field == "patch" && end >= 0 {
			return apierrors.NewBadRequest(cause.Message[end+len(`}": `):])
		}
	}
	return err
}

// RefusesSuccessor reports whether a dry run of a creation failed for more than that the object's predecessor is still there.
func RefusesSuccessor(err error) bool {
	return err != nil && !apierrors.IsAlreadyExists(err) && !containsAny(err.Error(), "already", "exceeded quota")
}

// deniedByRBAC is said before the server has looked at the object.
var deniedByRBAC = regexp.MustCompile(`^[\w.]+ ("[^"]*" )?is forbidden: User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*" (in the namespace "[^"]*"|at the cluster scope)$`)

// DescribeWithoutValues describes a refusal of a confidential object without the server's words, which
// may quote its values in any encoding.
func DescribeWithoutValues(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || MissingNamespace(err) || deniedByRBAC.MatchString(status.ErrStatus.Message) {
		return err.Error()
	}
	message := fmt.Sprintf("the API server refused it (%d %s)", status.ErrStatus.Code, status.ErrStatus.Reason)
	for _, cause := range detailsOf(err).Causes {
		if cause.Field != "" {
			message += fmt.Sprintf(", %s: %s", cause.Field, cause.Type)
		}
	}
	return message + "; its message is withheld, as it may quote the values"
}
