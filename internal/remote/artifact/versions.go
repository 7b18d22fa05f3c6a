package artifact

import (
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fleetwave/fleetwave/internal/model/text"
)

// newest returns the highest version within a range, as it was published. As for Helm, one that is spelt like the range wins.
func newest(wanted string, published []string) (string, error) {
	if slices.Contains(published, wanted) {
		return wanted, nil
	}
	constraint, err := semver.NewConstraint(wanted)
	if err != nil {
		return "", faultf("%q is neither a version nor a range", wanted)
	}
	var versions []*semver.Version
	for _, name := range slices.Sorted(slices.Values(published)) {
		// A tag such as 20261230 or a commit's id would pass for a very high version.
		if version, err := semver.NewVersion(name); err == nil && strings.Contains(name, ".") {
			versions = append(versions, version)
		}
	}
	slices.SortStableFunc(versions, func(a, b *semver.Version) int { return b.Compare(a) })
	var names []string
	for _, version := range versions {
		if constraint.Check(version) {
			return version.Original(), nil
		}
		names = append(names, version.Original())
	}
	if names == nil {
		return "", faultf("no version matches %s, as none is published", wanted)
	}
	return "", faultf("no version matches %s; there are %s", wanted, text.List(names, 3))
}
