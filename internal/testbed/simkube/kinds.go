package simkube

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// kind is a type that is served, in one version.
type kind struct {
	schema.GroupVersionKind
	plural string
	traits
}

type traits uint8

const (
	namespaced traits = 1 << iota
	// hasStatus is a status subresource.
	hasStatus
	// hasGeneration counts the changes to all but metadata and status.
	hasGeneration
	// controlled objects get a status for each generation.
	controlled
	// custom kinds come from a CRD.
	custom

	workload = namespaced | hasStatus | hasGeneration | controlled
)

func (t traits) has(trait traits) bool { return t&trait != 0 }

func (k *kind) resource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.plural}
}

func served(apiVersion, name, plural string, t traits) *kind {
	return &kind{schema.FromAPIVersionAndKind(apiVersion, name), plural, t}
}

const (
	rbac       = "rbac.authorization.k8s.io/v1"
	admission  = "admissionregistration.k8s.io/v1"
	networking = "networking.k8s.io/v1"
)

var (
	namespaces   = served("v1", "Namespace", "namespaces", hasStatus)
	pods         = served("v1", "Pod", "pods", workload)
	configMaps   = served("v1", "ConfigMap", "configmaps", namespaced)
	secrets      = served("v1", "Secret", "secrets", namespaced)
	services     = served("v1", "Service", "services", namespaced|hasStatus)
	claims       = served("v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced|hasStatus|controlled)
	deployments  = served("apps/v1", "Deployment", "deployments", workload)
	daemonSets   = served("apps/v1", "DaemonSet", "daemonsets", workload)
	statefulSets = served("apps/v1", "StatefulSet", "statefulsets", workload)
	jobs         = served("batch/v1", "Job", "jobs", workload)
	budgets      = served("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", workload)
	definitions  = served("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", hasStatus|hasGeneration)

	builtIn = slices.Clip([]*kind{
		namespaces, pods, deployments, jobs, configMaps, secrets, services, claims, daemonSets, statefulSets, budgets, definitions,
		served("v1", "ServiceAccount", "serviceaccounts", namespaced),
		served("v1", "Endpoints", "endpoints", namespaced),
		served("v1", "ResourceQuota", "resourcequotas", namespaced|hasStatus),
		served("v1", "Node", "nodes", hasStatus),
		served("batch/v1", "CronJob", "cronjobs", namespaced|hasStatus|hasGeneration),
		served("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", namespaced|hasStatus),
		served("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", namespaced|hasGeneration),
		served(networking, "Ingress", "ingresses", namespaced|hasStatus|hasGeneration),
		served(networking, "NetworkPolicy", "networkpolicies", namespaced|hasGeneration),
		served(networking, "IngressClass", "ingressclasses", hasGeneration),
		served(rbac, "Role", "roles", namespaced),
		served(rbac, "RoleBinding", "rolebindings", namespaced),
		served(rbac, "ClusterRole", "clusterroles", 0),
		served(rbac, "ClusterRoleBinding", "clusterrolebindings", 0),
		served(admission, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", hasGeneration),
		served(admission, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", hasGeneration),
	})
)

// kindAt returns nil for a path that is not served.
func (c *Cluster) kindAt(gv schema.GroupVersion, plural string) *kind {
	for _, k := range c.served() {
		if k.plural == plural && k.GroupVersion() == gv {
			return k
		}
	}
	return nil
}

func (c *Cluster) served() []*kind {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.kinds
}
