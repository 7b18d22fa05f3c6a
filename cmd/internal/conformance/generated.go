package conformance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// generatedPart is one password, key, certificate or the like, as each tool made it.
type generatedPart struct {
	place
	helm, ours sample
}

type sample struct {
	text string
	credential
}

func newGeneratedPart(at place, helm, ours string) generatedPart {
	return generatedPart{at, sample{helm, parseCredential(helm)}, sample{ours, parseCredential(ours)}}
}

// ties are the ways in which two generated values can belong together.
var ties = []struct {
	name  string
	holds func(a, b sample) bool
}{
	// Short values can be alike by chance.
	{"holds a copy of", func(a, b sample) bool { return len(b.text) >= 5 && strings.Contains(a.text, b.text) }},
	{"has the key of", func(a, b sample) bool { return a.sharesKeyWith(b.credential) }},
	{"is signed by", func(a, b sample) bool { return a.isSignedBy(b.credential) }},
}

// brokenTies finds the values that belong together under helm, and not under Fleetwave.
func brokenTies(parts []generatedPart) (found []Difference) {
	for _, a := range parts {
		if detail := firstBrokenTie(a, parts); detail != "" {
			found = append(found, Difference{Check: Copies, Object: a.key, Path: object.ParsePath(a.pointer), Detail: detail})
		}
	}
	return found
}

func firstBrokenTie(a generatedPart, parts []generatedPart) string {
	for _, b := range parts {
		for _, tie := range ties {
			if tie.holds(a.helm, b.helm) && !tie.holds(a.ours, b.ours) {
				return fmt.Sprintf("only under helm it %s %s", tie.name, b.place)
			}
		}
	}
	return ""
}

// rotations finds our generated values that are no longer those of the install.
func (r *renderings) rotations(step Step, installed, now objects) (found []Difference) {
	for _, key := range sortedKeys(installed) {
		// A hook that runs is made afresh for each release.
		if now[key] == nil || runsOnce(key) && isHook(now[key]) {
			continue
		}
		eachDifference(nil, installed[key], now[key], func(path object.Path, old, current any) {
			was, wasGenerated := r.partsOf(key, path, old)
			is, _ := r.partsOf(key, path, current)
			if step == Upgrade && !key.IsSecret() {
				// A checksum follows the fixed text that it covers, such as the chart's version in a label.
				was = slices.DeleteFunc(was, func(part string) bool { return isChecksum(path, part) })
			}
			remaining := strings.Join(append(is, scalarText(current)), "\n")
			if wasGenerated && slices.ContainsFunc(was, func(part string) bool { return !strings.Contains(remaining, part) }) {
				found = append(found, Difference{Check: Rotation, Object: key, Path: path, Detail: "Fleetwave has changed what it generated at the install"})
			}
		})
	}
	return found
}

func (r *renderings) partsOf(key object.Key, path object.Path, value any) (parts []string, generated bool) {
	for _, s := range r.shapesAt(key, path) {
		if parts, fits := s.cut(scalarText(value)); fits {
			return parts, true
		}
	}
	return nil, false
}

// isChecksum recognises the results of sha1sum, sha256sum and sha512sum, or a part of one in a field that is named so.
func isChecksum(at object.Path, part string) bool {
	return within(part, hexDigits) && (slices.Contains([]int{40, 64, 128}, len(part)) || strings.HasPrefix(at[len(at)-1], "checksum/"))
}
