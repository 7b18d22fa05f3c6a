package record

import (
	"path"

	"github.com/fleetwave/fleetwave/internal/model/api"
)

// within returns where on the status branch a placement or a run of some kind
// lives. Namespaced things get a folder, since a name may itself hold dots.
func within(kind, id string) string {
	if namespace, name := api.SplitID(id); namespace != "" {
		return path.Join("namespaces", namespace, kind, name)
	}
	return path.Join(kind, id)
}

// PlacementDir is a placement's folder.
func PlacementDir(id string) string { return within("placements", id) }

// RunFile is a run's record.
func RunFile(id string) string { return within("runs", id) + ".yaml" }

// RunPage is a run's page.
func RunPage(placement, run string) string {
	_, name := api.SplitID(run)
	return path.Join(PlacementDir(placement), "runs", name+".md")
}

// ClusterDir is a cluster's folder.
func ClusterDir(name string) string { return path.Join("clusters", name) }

// BindingFile says what one placement runs on one cluster, and has run.
func BindingFile(cluster, placement string) string {
	return path.Join(ClusterDir(cluster), within("placements", placement)+".yaml")
}
