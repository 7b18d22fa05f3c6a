package conformance

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"

	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// files are contents by slash-separated name.
type files map[string][]byte

// readChart returns every file of a folder or an archive, those that .helmignore names included.
func readChart(location string) (files, error) {
	if isArchive(location) {
		return readArchive(location)
	}
	found, folder := files{}, os.DirFS(location)
	return found, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Name() != ".git" && !entry.IsDir():
			found[name], err = fs.ReadFile(folder, name)
		}
		return err
	})
}

func readArchive(location string) (files, error) {
	file, err := os.Open(location)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := archive.LoadArchiveFiles(file)
	found := files{}
	for _, entry := range entries {
		found[entry.Name] = entry.Data
	}
	return found, err
}

// replace makes dir hold these files and no others.
func (all files) replace(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return all.write(dir)
}

func (all files) write(dir string) error {
	for name, content := range all {
		name = filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(name, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// release is what both tools are given.
type release struct {
	// first is installed, and second is upgraded to.
	first, second files
	values        [][]byte
	tests         bool
}

// Both tools use these names, so that their objects can be equal.
const (
	releaseName      = "trial"
	releaseNamespace = "trial-space"
)

// newRelease makes two versions of any chart. The second drops an object and adds another.
func newRelease(chart files, values [][]byte, tests bool) release {
	return release{first: withProbes(chart, "first"), second: withProbes(chart, "second"), values: values, tests: tests}
}

// probeDefinition is the CRD that is added to a chart with a crds/ folder, and differs between its versions.
const probeDefinition = "probes.conformance.example.com"

func withProbes(chart files, version string) files {
	changed := maps.Clone(chart)
	changed["templates/conformance-"+version+".yaml"] = []byte(f.ConfigMap("conformance-"+version, version))
	for name := range chart {
		if strings.HasPrefix(name, "crds/") {
			changed["crds/conformance.yaml"] = []byte(f.Doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", probeDefinition, fmt.Sprintf(`spec:
  group: conformance.example.com
  scope: Cluster
  names: {kind: Probe, plural: probes}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: %s}}}]`, version)))
		}
	}
	return changed
}

// lastOfVersion matches a version up to the last of its dotted numbers, which is the second group.
var lastOfVersion = regexp.MustCompile(`(?m)^((?:version|appVersion): *["']?v?(?:\d+\.)+)(\d+)`)

// withNewVersions raises version and appVersion at the upgrade, which changes most charts' labels and images.
func (r release) withNewVersions() release {
	r.second = maps.Clone(r.second)
	r.second["Chart.yaml"] = lastOfVersion.ReplaceAllFunc(r.second["Chart.yaml"], func(line []byte) []byte {
		groups := lastOfVersion.FindSubmatch(line)
		number, _ := strconv.Atoi(string(groups[2]))
		return fmt.Appendf(nil, "%s%d", groups[1], number+1)
	})
	return r
}

// valuesFiles returns the values as files, and the files' names in order.
func (r release) valuesFiles() (all files, names []string) {
	all = files{}
	for i, content := range r.values {
		name := fmt.Sprintf("values-%d.yaml", i+1)
		all[name], names = content, append(names, name)
	}
	return all, names
}
