package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/object"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

const stack = "monitoring"

// stackManifests give each cluster a value of its own. The retention lands in the same object, so a release changes that on each.
func stackManifests(retention string) string {
	values := fmt.Sprintf(`{prometheus: {prometheusSpec: {retention: %s, externalLabels: {cluster: "${MEMBER-CLUSTER-NAME}"}}}}`, retention)
	placement := "resourceSelectors: [{group: fleetwave.dev, version: v1alpha1, kind: HelmChart, name: " + stack + "}], " +
		"strategy: {rollingUpdate: {maxUnavailable: 100%, unavailablePeriodSeconds: 1}}"
	return f.Own("HelmChart", stack, "chart: chart.tgz, namespace: "+stack+", values: "+values) + f.Fleet("ClusterResourcePlacement", stack, placement)
}

// Charts places kube-prometheus-stack, from its archive, on simulated clusters.
func (b *Bench) Charts(ctx context.Context, archive string, clusters int) error {
	fmt.Fprintf(b.Out, "== %d simulated API servers, and %s with a value for each\n", clusters, filepath.Base(archive))
	content, err := os.ReadFile(archive)
	if err != nil {
		return err
	}
	rendering, err := b.renderingSize(ctx, archive)
	if err != nil {
		return err
	}
	const install, release, restart = "install", "one value changed", "restart"
	for range b.Rounds {
		err := b.on(ctx, clusters, small(1, 1), func(fleet *simulatedFleet, s *subject) error {
			s.withChildren = true
			rollOut := func(retention string) func() (sample, error) {
				return func() (sample, error) {
					m, err := s.pushAndWeigh(ctx, map[string]string{"chart.tgz": string(content), "stack.yaml": stackManifests(retention)})
					if err == nil {
						err = fleet.holdsStack(retention)
					}
					return m, err
				}
			}
			return b.inTurn(step{install, rollOut("10d")}, step{release, rollOut("20d")}, step{restart, s.restart})
		})
		if err != nil {
			return err
		}
	}
	b.table()
	head := func(s sample) float64 { return float64(s.head) / 1e6 }
	packed := func(s sample) float64 { return float64(s.packed) / 1e6 }
	fmt.Fprintf(b.Out, "One rendering by helm is %.2f MB. Memory is that of the process and its children, git included; CPU is its own.\n", float64(rendering)/1e6)
	b.target("status head after the install, in MB", b.median(install, head), float64(2*rendering+20_000*clusters)/1e6)
	b.target("peak memory in MiB", max(b.median(install, memory), b.median(release, memory), b.median(restart, memory)), 400)
	b.target("one value changed, MB added to the status head", b.median(release, head)-b.median(install, head), 1)
	b.target("one value changed, MB added to the packed repository", b.median(release, packed)-b.median(install, packed), 1)
	_, _, mostWrites := b.spread(restart, writes)
	_, _, mostPushes := b.spread(restart, pushes)
	b.target("restart from an empty disk, writes to clusters", mostWrites, 0)
	b.target("restart from an empty disk, pushes", mostPushes, 0)
	return nil
}

// renderingSize asks helm, so that the target does not move with what it measures.
func (b *Bench) renderingSize(ctx context.Context, archive string) (int, error) {
	home, err := os.MkdirTemp(b.Dir, "helm-")
	if err != nil {
		return 0, err
	}
	if archive, err = filepath.Abs(archive); err != nil {
		return 0, err
	}
	args := append(sandbox.OfflineFlags(archive), stack, archive, "--namespace", stack, "--include-crds")
	out, err := sandbox.Helm{Home: home}.Run(ctx, append([]string{"template"}, args...)...)
	return len(out), err
}

// holdsStack makes sure that the figures are those of a rollout that happened.
func (s *simulatedFleet) holdsStack(retention string) error {
	for _, c := range s.clusters {
		found := false
		for key, doc := range c.Objects(stack) {
			name, _ := object.Path{"spec", "externalLabels", "cluster"}.Get(doc)
			kept, _ := object.Path{"spec", "retention"}.Get(doc)
			found = found || key.Kind == "Prometheus" && name == c.Name && kept == retention
		}
		if !found {
			return fmt.Errorf("%s has no Prometheus with its own name and a retention of %s", c.Name, retention)
		}
	}
	return nil
}

// pushAndWeigh is push, with the sizes of the repository afterwards.
func (s *subject) pushAndWeigh(ctx context.Context, files map[string]string) (sample, error) {
	m, err := s.push(ctx, files, 1)
	if err != nil {
		return m, err
	}
	var headErr, packErr error
	m.head, headErr = s.headSize()
	m.packed, packErr = s.packedSize()
	return m, cmp.Or(headErr, packErr)
}

// headSize is what a checkout of the status branch takes.
func (s *subject) headSize() (total int, err error) {
	sizes, err := s.remote("ls-tree", "-r", "--format=%(objectsize)", statusBranch)
	for size := range strings.FieldsSeq(sizes) {
		bytes, parseErr := strconv.Atoi(size)
		total, err = total+bytes, errors.Join(err, parseErr)
	}
	return total, err
}

// packedSize is that of every branch in one pack, as `git gc` would leave them.
func (s *subject) packedSize() (int, error) {
	pack, err := s.remote("pack-objects", "--all", "--stdout", "--quiet", "--no-reuse-delta", "--delta-base-offset")
	return len(pack), err
}
