package action

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file says which fields of a manifest are an injector's or an autoscaler's, for as long as that has a claim.

func byHand(entry metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(entry.Manager, "kubectl") }

// injected lists the fields of a manifest that a controller fills.
func injected(t Target, v live.View, body map[string]any) (paths []object.Path) {
	asks := func(name string) bool { return strings.Contains(name, "inject-") }
	invited := slices.ContainsFunc(slices.Collect(maps.Keys(t.Annotations)), asks) || slices.ContainsFunc(slices.Collect(maps.Keys(t.Labels)), asks)
	for _, path := range caBundles(t, body) {
		wanted, _ := path.Get(body)
		actual, at, _ := diff.Counterpart(body, v.Doc, path)
		injector, taken := v.OtherManager(at)
		byController := taken && !byHand(injector)
		overPlaceholder := !isCertificate(wanted) && (taken || !v.Ours.Owns(v.Doc, at))
		if stays := overPlaceholder || invited && byController; !stays || !isCertificate(actual) {
			continue
		}
		paths = append(paths, path)
		if path[0] != "webhooks" {
			continue
		}
		// Istio's injector also makes the webhook fail closed, once that can be reached.
		if other, _ := v.OtherManager(at[:2].Child("failurePolicy")); byController && other.Manager == injector.Manager {
			paths = append(paths, path[:2].Child("failurePolicy"))
		}
	}
	if data, _ := body["data"].(map[string]any); t.IsSecret() || t.Group == "" && t.Kind == "ConfigMap" && invited {
		for key, value := range data {
			path := object.Path{"data", key}
			if filler, taken := v.OtherManager(path); (value == "" || value == nil) && taken && !byHand(filler) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func caBundles(t Target, body map[string]any) (paths []object.Path) {
	switch {
	case t.GroupKind() == object.CRDKind:
		paths = []object.Path{{"spec", "conversion", "webhook", "clientConfig", "caBundle"}}
	case t.Group == "apiregistration.k8s.io":
		paths = []object.Path{{"spec", "caBundle"}}
	case t.Group == "admissionregistration.k8s.io":
		webhooks, _ := body["webhooks"].([]any)
		for i := range webhooks {
			paths = append(paths, object.Path{"webhooks", strconv.Itoa(i), "clientConfig", "caBundle"})
		}
	}
	return paths
}

// isCertificate tells a CA bundle from a placeholder.
func isCertificate(value any) bool {
	encoded, _ := value.(string)
	plain, _ := base64.StdEncoding.DecodeString(encoded)
	return bytes.Contains(plain, []byte("-----BEGIN CERTIFICATE-----"))
}

// LeavesReplicas reports whether a workload's replica count is someone else's to set, though its manifest has one.
func (s *Scene) LeavesReplicas(t Target, l *live.Object) bool {
	return s.autoscaled(t, l.Open(t.GroupVersionKind())) || slices.ContainsFunc(s.Ignored(t), replicasPath.Within)
}

// scalerManagers scale a workload only while a HorizontalPodAutoscaler or a ScaledObject names it.
var scalerManagers = []string{"kube-controller-manager", "k3s", "keda"}

// autoscaled reports whether the replica count belongs to an autoscaler.
func (s *Scene) autoscaled(t Target, v live.View) bool {
	if autoscales(s.Wanted, t) {
		return true
	}
	count, _ := replicasPath.Get(v.Doc)
	switch entry, taken := v.OtherManager(replicasPath); {
	case !taken:
		// Scaling to zero leaves no manager's name.
		return count == int64(0) && !v.Ours.Owns(v.Doc, replicasPath) && s.HasAutoscaler(t)
	case slices.Contains(scalerManagers, entry.Manager):
		return s.HasAutoscaler(t)
	default:
		// There is no asking whether an unknown scaler is still at work, unless its object was ours.
		return entry.Subresource == "scale" && !byHand(entry) && (!s.LostAutoscaler(t) || s.HasAutoscaler(t))
	}
}

// LostAutoscaler reports whether earlier content had an autoscaler for a workload, and the wanted content has none.
func (s *Scene) LostAutoscaler(t Target) bool {
	return len(s.Inventory) > 1 && scalable(t.Key) && !autoscales(s.Wanted, t) &&
		slices.ContainsFunc(slices.Collect(maps.Values(s.Inventory)), func(r *contents.Rendering) bool { return autoscales(r, t) })
}

func autoscales(r *contents.Rendering, t Target) bool {
	return r != nil && slices.ContainsFunc(r.Objects, func(o *object.Object) bool {
		return IsAutoscaler(o.Key) && o.Namespace == t.Namespace && Scales(o.Public, t)
	})
}

// IsAutoscaler reports whether a kind is named like one.
func IsAutoscaler(key object.Key) bool {
	return strings.Contains(key.Kind, "scaler") || strings.Contains(key.Kind, "Scale")
}

// Scales reports whether an autoscaler of a workload's namespace names that.
func Scales(autoscaler []byte, t Target) bool {
	target := gjson.GetBytes(autoscaler, "spec.scaleTargetRef")
	return target.Get("name").Str == t.Name && cmp.Or(target.Get("kind").Str, "Deployment") == t.Kind
}
