package bench

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/object"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// workload is what every contender applies. Placement i goes to the clusters whose number equals i, modulo Groups.
type workload struct {
	Prefix                            string
	Placements, Groups                int
	ConfigMaps, Services, Deployments int
	// Namespaces makes each placement's Namespace one of its objects. Otherwise it must exist.
	Namespaces bool
	// Size is that of a ConfigMap's data, and Replicas that of a Deployment.
	Size, Replicas int
	Version        int
}

// manifest is an object in JSON, with its path on an API server and that of its kind.
type manifest struct {
	List, Path, JSON string
	// First is set for what others need: a Namespace or a CRD.
	First bool
}

func newManifest(kind schema.GroupVersionKind, namespace, name, json string) manifest {
	root := "/apis/" + kind.GroupVersion().String()
	if kind.Group == "" {
		root = "/api/v1"
	}
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return manifest{
		List: path.Join(root, resource.Resource), Path: path.Join(root, namespace, resource.Resource, name), JSON: json,
		First: kind.GroupKind() == object.NamespaceKind || kind.GroupKind() == object.CRDKind,
	}
}

func (w workload) selector() string { return "bench=" + w.Prefix }

// versionMark is in every manifest, with the version after it.
const versionMark = `"bench-version":"v`

func (w workload) namespace(placement int) string { return fmt.Sprintf("%s-%04d", w.Prefix, placement) }

func (w workload) manifests(placement int) (all []manifest) {
	namespace := w.namespace(placement)
	add := func(apiVersion, kind, name, rest string) {
		in, within := namespace, fmt.Sprintf(`"namespace":%q,`, namespace)
		if kind == "Namespace" {
			in, within = "", ""
		}
		json := fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q,%s"labels":{"bench":%q,%s%d"}}%s}`, apiVersion, kind, name, within, w.Prefix, versionMark, w.Version, rest)
		all = append(all, newManifest(schema.FromAPIVersionAndKind(apiVersion, kind), in, name, json))
	}
	if w.Namespaces {
		add("v1", "Namespace", namespace, "")
	}
	random, data := rand.NewChaCha8([32]byte{byte(placement), byte(placement >> 8)}), make([]byte, w.Size*3/4)
	for i := range w.ConfigMaps {
		_, _ = random.Read(data)
		add("v1", "ConfigMap", fmt.Sprint("settings-", i), fmt.Sprintf(`,"data":{"content":%q}`, base64.StdEncoding.EncodeToString(data)))
	}
	for i := range w.Services {
		add("v1", "Service", fmt.Sprint("web-", i), fmt.Sprintf(`,"spec":{"selector":{"app":"web-%d"},"ports":[{"port":80}]}`, i))
	}
	for i := range w.Deployments {
		add("apps/v1", "Deployment", fmt.Sprint("web-", i), fmt.Sprintf(`,"spec":{"replicas":%d,"selector":{"matchLabels":{"app":"web-%[2]d"}},`+
			`"template":{"metadata":{"labels":{"app":"web-%[2]d"}},"spec":{"containers":[{"name":"web","image":"example.com/web:%d"}]}}}`, w.Replicas, i, w.Version))
	}
	return all
}

func (w workload) documents(placement int) string {
	var docs strings.Builder
	for _, m := range w.manifests(placement) {
		docs.WriteString("---\n" + m.JSON + "\n")
	}
	return docs.String()
}

// files returns the repository's placements, with no gate between clusters.
func (w workload) files() map[string]string {
	files := map[string]string{}
	for i := range w.Placements {
		files[w.file(i)] = w.placement(i, "strategy: {rollingUpdate: {maxUnavailable: 100%}}") + w.documents(i)
	}
	return files
}

// oneChanged returns a placement's file, with its first object at another version.
func (w workload) oneChanged(placement, version int) map[string]string {
	name := w.file(placement)
	return map[string]string{name: strings.Replace(w.files()[name], fmt.Sprint(versionMark, w.Version), fmt.Sprint(versionMark, version), 1)}
}

func (w workload) file(placement int) string { return "apps/" + w.namespace(placement) + ".yaml" }

func (w workload) placement(i int, strategy string) string {
	return f.Placement(w.namespace(i), fmt.Sprintf("%s, policy: {affinity: {clusterAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
		"{clusterSelectorTerms: [{labelSelector: {matchLabels: {group: g%d}}}]}}}}", strategy, i%w.Groups))
}

func clusterNames(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("cluster-%04d", i))
	}
	return names
}

// members puts a fifth of each group in stage one, and two fifths in each of the other two.
func (w workload) members(names []string) string {
	var docs strings.Builder
	for i, name := range names {
		docs.WriteString(f.Cluster(name, fmt.Sprintf("group: g%d, env: %s", i%w.Groups, []string{"one", "two", "two", "three", "three"}[i/w.Groups%5])))
	}
	return docs.String()
}
