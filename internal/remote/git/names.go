package git

import (
	"cmp"

	"github.com/Masterminds/semver/v3"
)

// Names maps each tagged commit to the tag that names it best.
func (r Refs) Names() map[string]string {
	names := map[string]string{}
	for tag, commit := range r.Tags() {
		if other, named := names[commit]; !named || compareTags(tag, other) > 0 {
			names[commit] = tag
		}
	}
	return names
}

// compareTags puts releases above pre-releases, and those above other words. Among versions the higher wins.
func compareTags(a, b string) int {
	rank := func(tag string) (int, *semver.Version) {
		switch version, err := semver.NewVersion(tag); {
		case err != nil:
			return 0, &semver.Version{}
		case version.Prerelease() != "":
			return 1, version
		default:
			return 2, version
		}
	}
	rankA, versionA := rank(a)
	rankB, versionB := rank(b)
	return cmp.Or(rankA-rankB, versionA.Compare(versionB), cmp.Compare(a, b))
}
