package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

var errOvertaken = errors.New("the assignment has changed")

// apply sends one server-side apply.
func (p *pass) apply(ctx context.Context, it *item, body []byte, dryRun bool) (*live, error) {
	return p.send(ctx, func(r *rest.RESTClient) *rest.Request {
		request := r.Patch(types.ApplyPatchType).AbsPath(it.address(it.key.Namespace, it.key.Name)).Body(body).
			Param("fieldManager", manager).Param("fieldValidation", "Strict").Param("force", strconv.FormatBool(p.Strategy.Forced()))
		if dryRun {
			request.Param("dryRun", metav1.DryRunAll)
		}
		return request
	})
}

// send makes a write, if the assignment still stands.
func (p *pass) send(ctx context.Context, build builder) (*live, error) {
	if !p.mayWrite() {
		return nil, errOvertaken
	}
	return p.client.write(ctx, build)
}

// outdated reports whether a write failed only because the object changed after it was read.
func outdated(err error) bool {
	return apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// write applies the manifest over v, which is nil if the object does not exist, and judges the reply.
func (p *pass) write(ctx context.Context, it *item, v *view) result {
	// v is large, and is let go before the wait for the server.
	var old *live
	if v != nil {
		old = v.live
	}
	body, err := p.request(it, v)
	if err != nil {
		return p.failWith(it, old, err)
	}
	reply, err := p.apply(ctx, it, body, false)
	if missingNamespace(err) && p.createNamespace(ctx, it.key.Namespace) {
		reply, err = p.apply(ctx, it, body, false)
	}
	if it.absent && err != nil && !unreachable(err) && !errors.Is(err, errOvertaken) && (outdated(err) || it.GroupKind() == object.NamespaceKind) {
		// It may exist after all, and be someone else's.
		it.absent, it.memory.taken = false, true
		return p.reconcile(ctx, it)
	}
	switch fields := immutableFields(err); {
	case errors.Is(err, errOvertaken):
		return pending("%v", err)
	case outdated(err):
		p.retryIn(50 * time.Millisecond)
		return p.unchanged(ctx, it, old)
	case len(fields) > 0 && old != nil:
		return p.recreate(ctx, it, old, fields)
	case err != nil:
		return p.failWith(it, old, err)
	}
	it.put(reply)
	m := it.memory
	m.sent, m.reply = it.Object, reply.content
	p.agree(it, reply)
	if old == nil || old.hash != it.Hash {
		m.judged = judgement{}
	}
	r := p.judge(ctx, it, reply)
	r.created, r.drifts = old == nil, p.recentRivalry(it)
	if p.Strategy.ComparisonOption == api.FullComparison {
		// The reply's own differences are listed by the next pass.
		p.retryIn(0)
	}
	return r
}

// unchanged is the result while a write is about to be tried again.
func (p *pass) unchanged(ctx context.Context, it *item, l *live) result {
	if l != nil && l.hash == it.Hash && len(it.Hidden) == 0 {
		return p.judge(ctx, it, l)
	}
	return pending("it changed while it was being applied")
}

func detailsOf(err error) metav1.StatusDetails {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		return *status.ErrStatus.Details
	}
	return metav1.StatusDetails{}
}

func missingNamespace(err error) bool {
	return apierrors.IsNotFound(err) && detailsOf(err).Kind == "namespaces"
}

// createNamespace makes a namespace that is placed into but declared nowhere. It gets no mark, and is never deleted.
func (p *pass) createNamespace(ctx context.Context, name string) bool {
	key := object.Key{Kind: object.NamespaceKind.Kind, Name: name}
	// A chart's own Namespace is applied after its pre-install hooks, which need it.
	if declared := p.Assignment.Wanted.Find(key); p.Namespace != "" || declared != nil && declared.Role != object.Templated {
		return false
	}
	for _, other := range p.neighbours() {
		if other.Wanted.Find(key) != nil {
			return false
		}
	}
	_, err := p.send(ctx, func(r *rest.RESTClient) *rest.Request {
		return r.Post().AbsPath("/api/v1/namespaces").Param("fieldManager", manager).
			Body(object.Encode(map[string]any{"apiVersion": "v1", "kind": key.Kind, "metadata": map[string]any{"name": name}}))
	})
	return err == nil || apierrors.IsAlreadyExists(err)
}

// immutableFields lists the fields that an update may not change, if those are all that is wrong with it.
func immutableFields(err error) (fields []string) {
	if !apierrors.IsInvalid(err) {
		return nil
	}
	for _, cause := range detailsOf(err).Causes {
		// Only the server's own closing words count: the value that it quotes may hold any text.
		words := cause.Message
		if cause.Type != metav1.CauseTypeForbidden {
			words = words[strings.LastIndex(words, ": ")+1:]
		}
		if !slices.ContainsFunc([]string{"immutable", "updates to statefulset spec", "may not change once set", "cannot change roleRef", "updates to provisioner", "updates to parameters"},
			func(phrase string) bool { return strings.Contains(words, phrase) }) {
			return nil
		}
		fields = append(fields, cause.Field)
	}
	return fields
}

func (p *pass) recreate(ctx context.Context, it *item, old *live, fields []string) result {
	setting, isHook := it.Annotations[object.RecreateAnnotation], annotatedAsHook(it.Object)
	if setting != "enabled" && (!isHook || setting == "disabled") || old.placement != p.slot.placement {
		return p.fail(it, old, rejected("ImmutableField", "%s cannot change on the live object; give it a new name, or annotate it %s: enabled to have it deleted and created again",
			strings.Join(p.narrow(it, old, fields), ", "), object.RecreateAnnotation))
	}
	p.fleet.options.Log.Info("recreating for an immutable field", "placement", p.slot.placement, "cluster", p.name,
		"object", it.Key.String(), "field", fields[0])
	if err := p.delete(ctx, it.address(old.namespace, old.name), old.uid); err != nil && !errors.Is(err, errOvertaken) {
		return p.failWith(it, old, err)
	}
	it.memory.agreed = nil
	p.retryIn(200 * time.Millisecond)
	return pending("it is being recreated, as %s changed", fields[0])
}

// narrow replaces the server's names for whole parts, such as spec, with the fields that differ within them.
func (p *pass) narrow(it *item, old *live, fields []string) (narrowed []string) {
	differences, _ := p.differences(it, old.open(it.resource))
	for _, field := range fields {
		var within []string
		for _, d := range differences {
			if dotted := strings.Join(object.ParsePath(d.Path), "."); strings.HasPrefix(dotted, field+".") {
				within = append(within, dotted)
			}
		}
		if within == nil {
			within = []string{field}
		}
		narrowed = append(narrowed, within...)
	}
	return narrowed
}

// secretError describes a refusal of a confidential object without the server's words, which
// may quote its values in any encoding.
func secretError(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || missingNamespace(err) {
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
