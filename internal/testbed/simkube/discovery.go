package simkube

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// release is that of the real servers against which these are tested.
var release = version.Info{Major: "1", Minor: "34", GitVersion: "v1.34.3"}

// discover answers the paths above a group's version. Clients that ask for aggregated discovery accept these too.
func discover(kinds []*kind, path string) ([]byte, error) {
	switch path {
	case "version":
		return object.Encode(release), nil
	case "api":
		return []byte(`{"kind":"APIVersions","versions":["v1"]}`), nil
	case "apis":
		return object.Encode(metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}, Groups: groupsOf(kinds)}), nil
	}
	for _, group := range groupsOf(kinds) {
		if path == "apis/"+group.Name {
			group.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroup"}
			return object.Encode(group), nil
		}
	}
	return nil, errNoSuchPath
}

func groupsOf(kinds []*kind) (groups []metav1.APIGroup) {
	versions := map[string][]string{}
	for _, k := range kinds {
		if k.Group == "" {
			continue
		}
		if versions[k.Group] == nil {
			groups = append(groups, metav1.APIGroup{Name: k.Group})
		}
		versions[k.Group] = append(versions[k.Group], k.Version)
	}
	for i := range groups {
		group := &groups[i]
		slices.SortFunc(versions[group.Name], func(a, b string) int { return version.CompareKubeAwareVersionStrings(b, a) })
		for _, name := range slices.Compact(versions[group.Name]) {
			group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: group.Name + "/" + name, Version: name})
		}
		group.PreferredVersion = group.Versions[0]
	}
	return groups
}

func discoverResources(kinds []*kind, gv schema.GroupVersion) ([]byte, error) {
	list := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: gv.String()}
	for _, k := range kinds {
		if k.GroupVersion() != gv {
			continue
		}
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: k.plural, SingularName: strings.ToLower(k.Kind), Kind: k.Kind, Namespaced: k.has(namespaced),
			Verbs: []string{"create", "delete", "get", "list", "patch", "update", "watch"},
		})
		if k.has(hasStatus) {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: k.plural + "/status", Kind: k.Kind, Namespaced: k.has(namespaced), Verbs: []string{"get", "patch", "update"},
			})
		}
	}
	if list.APIResources == nil {
		return nil, errNoSuchPath
	}
	return object.Encode(list), nil
}
