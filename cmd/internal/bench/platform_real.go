package bench

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	install      = "install"
	valueChanged = "one value changed"
	imageChanged = "one image changed"
	restart      = "restart"
	byTools      = ": helm and kubectl"
)

var changedStack = platformChart{stack, stackValues("20d")}

// Platform measures the platform on three real API servers, in turns with helm and kubectl. Each turn has new servers, since charts make cluster-wide objects.
func (b *Bench) Platform(ctx context.Context) error {
	fmt.Fprintln(b.Out, "== Three real API servers, with seven charts and 50 applications on each")
	p, err := b.newPlatform(ctx)
	for turn := 0; err == nil && turn < 2*b.Rounds; turn++ {
		err = b.onRealFleet(ctx, func(r *realFleet) error {
			if (turn+turn/2)%2 == 0 {
				return r.platformByFleetwave(ctx, p)
			}
			return r.platformByTools(ctx, p)
		})
	}
	if err != nil {
		return err
	}
	b.table()
	b.target(install+", time against helm and kubectl", b.ratio(install, install+byTools, applied), 1)
	b.target(valueChanged+", time against helm", b.ratio(valueChanged, valueChanged+byTools, applied), 1.0/3)
	b.target(valueChanged+", writes but to the changed objects, the hooks and the ledger", b.most(valueChanged, strayWrites), 0)
	b.target(imageChanged+", time against kubectl", b.ratio(imageChanged, imageChanged+byTools, applied), 0.5)
	b.target(imageChanged+", writes a cluster", b.most(imageChanged, writes)/3, 1)
	b.target(restart+", writes", b.most(restart, writes), 0)
	return nil
}

// strayWrites counts those that a new retention does not call for. Each of the chart's hooks has "admission" in its name.
// Grafana's checksum is of a second random password until the first upgrade, as under helm.
func strayWrites(s sample) float64 {
	return float64(len(slices.DeleteFunc(slices.Clone(s.written), func(name string) bool {
		return strings.HasPrefix(name, "prometheuses/") || name == "secrets/fleetwave."+stack || name == "deployments/"+stack+"-grafana" ||
			strings.Contains(name, "-admission") && !strings.Contains(name, "webhookconfigurations/")
	})))
}

func (r *realFleet) platformByFleetwave(ctx context.Context, p platform) error {
	files, err := p.files()
	if err != nil {
		return err
	}
	s, err := r.newSubject(ctx, r.kubeconfig, p.members(r.names), r.take, "--age-key-file", p.keyFile)
	if err != nil {
		return err
	}
	defer s.stop()
	s.withChildren = true
	pushing := func(files map[string]string, rollouts int) func() (sample, error) {
		return r.settled(ctx, func() (sample, error) { return s.push(ctx, files, rollouts) })
	}
	return r.inTurn(
		step{install, pushing(files, platformPlacements)},
		step{valueChanged, pushing(p.chart(changedStack), 1)},
		step{imageChanged, pushing(p.application(0, 1), 1)},
		step{restart, s.restart},
	)
}

// settled has a case wait until the controllers are done with the one before.
func (r *realFleet) settled(ctx context.Context, measure func() (sample, error)) func() (sample, error) {
	return func() (sample, error) {
		if err := r.settle(ctx, ""); err != nil {
			return sample{}, err
		}
		return measure()
	}
}

func (r *realFleet) platformByTools(ctx context.Context, p platform) error {
	helm := func(cluster string, charts ...platformChart) (err error) {
		for i := 0; err == nil && i < len(charts); i++ {
			// helm fails on the kustomization that this chart keeps among its definitions.
			skipCRDs := fmt.Sprint("--skip-crds=", charts[i].name == loadBalancer)
			_, err = p.helm(ctx, charts[i], cluster, r.kubeconfig, "upgrade", "--install", "--create-namespace", "--kube-context", cluster, skipCRDs)
		}
		return err
	}
	kubectl := func(cluster, dir string) error {
		_, err := runTool(ctx, filepath.Join(p.dir, cluster), "kubectl", "--kubeconfig", r.kubeconfig, "--context", cluster,
			"--cache-dir", filepath.Join(r.Dir, "kubectl"), "apply", "--server-side", "--validate=false", "--kustomize", dir)
		return err
	}
	onEach := func(version int, do func(cluster string) error) func() (sample, error) {
		return r.settled(ctx, func() (s sample, err error) {
			for _, cluster := range r.names {
				if _, err := p.writeOverlays(cluster, version); err != nil {
					return s, err
				}
			}
			r.take()
			var clusters errgroup.Group
			began := time.Now()
			for _, cluster := range r.names {
				clusters.Go(func() error { return do(cluster) })
			}
			err = clusters.Wait()
			s.traffic = r.take()
			s.applied = s.lastWrite.Sub(began)
			return s, err
		})
	}
	return r.inTurn(
		step{install + byTools, onEach(0, func(cluster string) error { return cmp.Or(kubectl(cluster, "."), helm(cluster, platformCharts...)) })},
		step{valueChanged + byTools, onEach(0, func(cluster string) error { return helm(cluster, changedStack) })},
		step{imageChanged + byTools, onEach(1, func(cluster string) error { return kubectl(cluster, application(0)+"/live") })},
	)
}
