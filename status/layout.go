package status

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// The fixed names on the branch.
const (
	formatFile    = "format.yaml"
	ledgerFile    = "fleet.yaml"
	sourcesFile   = "sources.yaml"
	pageFile      = "README.md"
	statusFile    = "status.yaml"
	historyFile   = "history.yaml"
	snapshotsFile = "snapshots.yaml"
	clusterFile   = "cluster.yaml"

	manifestsDir = "manifests"
	earlierDir   = "earlier"
	// clusterScopedDir stands in for a namespace. None can have this name.
	clusterScopedDir = "_cluster"

	// formatOneManifests is the copy of the newest snapshot that format 1 kept.
	formatOneManifests = "manifests.yaml"
)

// snapshotFile is a part of a snapshot's index, counted from 0. In format 1, part 0 is the whole snapshot.
func snapshotFile(placement string, index, part int) string {
	if part == 0 {
		return snapshotDir(placement, index) + ".yaml"
	}
	return fmt.Sprintf("%s/%d.yaml", snapshotDir(placement, index), part+1)
}

// snapshotDir holds the further parts of an index that has several.
func snapshotDir(placement string, index int) string {
	return fmt.Sprintf("%s/snapshots/%d", record.PlacementDir(placement), index)
}

// layOut gives each distinct object of a placement one file. Readers do not rely on these names.
func layOut(p *record.Placement) map[string]*object.Object {
	dir := record.PlacementDir(p.ID)
	files, placed, names := map[string]*object.Object{}, map[string]bool{}, uniqueNames{}
	for _, versions := range versionsByKey(newestObjects(p)) {
		stem := path.Join(dir, manifestsDir, keyPath(versions[0].Key))
		if len(versions) == 1 {
			files[names.claim(stem, ".yaml")] = versions[0]
			continue
		}
		folder := names.claim(stem, "")
		for _, o := range versions {
			audience := cmp.Or(o.Audience.Variant, o.Audience.Selector, "all")
			files[names.claim(path.Join(folder, segment(audience)), ".yaml")] = o
		}
	}
	for _, o := range files {
		placed[o.Hash] = true
	}
	for _, snapshot := range p.Snapshots {
		for _, o := range snapshot.Content.Objects {
			if !placed[o.Hash] {
				files[path.Join(dir, earlierDir, o.Hash+".yaml")], placed[o.Hash] = o, true
			}
		}
	}
	return files
}

// newestObjects are those of the head's snapshot. A placement that is leaving has none, and keeps its last.
func newestObjects(p *record.Placement) []*object.Object {
	if latest := p.Latest(); latest != nil {
		return latest.Content.Objects
	}
	if len(p.Snapshots) > 0 {
		return p.Snapshots[len(p.Snapshots)-1].Content.Objects
	}
	return nil
}

// versionsByKey groups sorted objects by key, and keeps the first of those that are equal.
func versionsByKey(sorted []*object.Object) (groups [][]*object.Object) {
	seen := map[string]bool{}
	for i, o := range sorted {
		if i == 0 || sorted[i-1].Key != o.Key {
			groups = append(groups, nil)
		}
		if last := len(groups) - 1; !seen[o.Hash] {
			groups[last], seen[o.Hash] = append(groups[last], o), true
		}
	}
	return groups
}

func keyPath(key object.Key) string {
	namespace := clusterScopedDir
	if key.Namespace != "" {
		namespace = strings.ToLower(segment(key.Namespace))
	}
	return path.Join(namespace, segment(key.Kind+"."+key.Name))
}

var (
	unsafeInName = regexp.MustCompile(`[^A-Za-z0-9._@=-]|^\.|\.$`)
	// deviceName cannot start a file's name on Windows.
	deviceName = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)
)

// segment turns users' text into one name that git and every file system take. Several texts may give the same.
func segment(text string) string {
	const longest, digestLength = 100, 8
	name := unsafeInName.ReplaceAllString(text, "_")
	if deviceName.MatchString(name) {
		name = "_" + name
	}
	if len(name) > longest {
		name = name[:longest-digestLength-1] + "-" + object.Digest([]byte(text))[:digestLength]
	}
	return name
}

// uniqueNames counts the claims on each path. It ignores case, as some file systems do.
type uniqueNames map[string]int

// claim numbers every claim but the first. No segment holds a plus sign, so the result is free.
func (u uniqueNames) claim(stem, extension string) string {
	folded := strings.ToLower(stem + extension)
	if u[folded]++; u[folded] > 1 {
		return fmt.Sprintf("%s+%d%s", stem, u[folded], extension)
	}
	return stem + extension
}
