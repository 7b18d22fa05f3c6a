package conformance

import (
	"io"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// helmAgainstItself runs a case with helm on both servers.
func helmAgainstItself(t *testing.T, servers *pair, c Case) (found []Difference) {
	t.Helper()
	must(t, servers.reset(t.Context()))
	run := &trial{Suite: &Suite{Timeout: time.Minute, Tests: true}, Case: c, servers: servers, dir: t.TempDir(), log: io.Discard}
	judge, theirs, err := run.leadWithHelm(t.Context())
	if must(t, err); run.result.Refusal != "" || run.result.Notes != nil {
		t.Fatalf("helm refuses: %s", run.result.details())
	}
	twin, err := newHelmDriver(filepath.Join(run.dir, "twin"), judge.release, servers.ours, time.Minute, io.Discard)
	must(t, err)
	ours, _, err := run.drive(t.Context(), "twin", twin, servers.ours, lifeCycle)
	must(t, err)
	if timeline := newTimeline(ours[Install].Writes); len(timeline.written) == 0 || len(ours[Install].Live) == 0 {
		t.Fatal("the install was not seen")
	}
	witness, _, err := run.installAgain(t.Context(), judge)
	must(t, err)
	found = newRenderings(judge.rendered, witness.rendered).compareHistories(theirs, ours)
	// The record holds times, and is never compared with ours.
	return slices.DeleteFunc(found, func(d Difference) bool { return d.Check == Generated || isHelmsRecord(d) })
}

func isHelmsRecord(d Difference) bool {
	matched, _ := filepath.Match("sh.helm.release.v1.*", d.Object.Name)
	return matched
}

// Whatever else differs here is noise that would be blamed on Fleetwave, or was left by the case before.
func TestHelmDiffersFromItselfOnlyByRotating(t *testing.T) {
	cases, err := Search{Folders: []string{"testdata/charts"}}.Cases()
	must(t, err)
	servers := &pair{dir: t.TempDir()}
	defer servers.close()
	must(t, servers.reset(t.Context()))
	first := servers.fleet

	var rotated []string
	for _, c := range cases {
		for _, d := range helmAgainstItself(t, servers, c) {
			if d.Check != Rotation {
				t.Errorf("%s: %s", c.Name, d)
			} else if d.Step == Upgrade {
				rotated = append(rotated, d.Object.Name+d.Path.String())
			}
		}
	}
	equal(t, rotated, []string{
		"generated/webhooks/0/clientConfig/caBundle",
		"credentials/data/htpasswd", "credentials/data/id", "credentials/data/token", "tls/data/ca.crt", "tls/data/tls.crt", "tls/data/tls.key",
		"web/spec/template/metadata/annotations/rendered-at",
	})
	if servers.fleet != first {
		t.Error("the servers could not be cleaned, and were started again")
	}
}
