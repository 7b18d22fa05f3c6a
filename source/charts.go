package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/artifact"
	"github.com/fleetwave/fleetwave/internal/remote/build"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

// This file renders each chart once for each set of values, with no cluster behind it.

// renderedChart is a chart whose output has yet to become objects.
type renderedChart struct {
	manifest *api.HelmChart
	// It is a remote or, if that has no URL, a folder of a tree.
	remote api.Remote
	tree   *files.Tree
	folder string
	// adapt, if set, gives the chart another tool's ways.
	adapt  func(*build.Chart) *build.Chart
	source *build.Chart
	api.ChartVariants
	variants []*variant
	// archives are the chart's and its dependencies', as far as they were fetched.
	archives []*artifact.Artifact
}

// variant is a chart with the values of some clusters.
type variant struct {
	name    string
	release build.Release
	decoy   *build.Release

	install *build.Rendering
	// upgrade is nil if the chart cannot tell one from an install, or fails one for want of a cluster.
	upgrade *build.Rendering
	// secret lists, for each of install's documents, the fields that derive from what SOPS decrypted.
	secret [][]object.Path
	// edit, if set, has been applied to install, and is for each cluster's rendering too.
	edit func(*build.Rendering) (*build.Rendering, error)
}

// buildChart renders each variant that some cluster gets, and returns the values files that it read.
func (r *reader) buildChart(manifest *api.HelmChart) map[string]bool {
	selector, _ := labels.Parse(manifest.Annotations[api.ClusterSelectorAnnotation])
	c := renderedChart{manifest: manifest, ChartVariants: api.ChartVariants{Name: manifest.ID(), Selector: selector.String(), Build: manifest.Build()}}
	if spec := manifest.Spec; spec.Repository != "" {
		c.remote = api.ChartAt(spec.Repository, spec.Chart, api.Ref{Semver: spec.Version, Digest: spec.Digest})
	} else {
		c.tree, c.folder = r.rawTree, path.Join(path.Dir(manifest.Origin.File), spec.Chart)
	}
	if c.Selector != "" {
		c.Name += "[" + c.Selector + "]"
	}
	values, used, ok := r.valueLayers(manifest, &c.ChartVariants)
	if !ok || r.overLimit() {
		return used
	}
	if why := r.secretValueIn(values); why != "" && r.mount.Walled() {
		r.failChart(manifest, manifest.Origin, why)
		return used
	}
	sets := r.clusterValuesIn(values, &c.ChartVariants)
	c.Unfilled = map[string]string{}
	var lacking, err error
	for _, clusterLabels := range r.audiencesOf(selector) {
		v := &variant{name: c.VariantFor(clusterLabels)}
		if slices.Contains(c.Rendered, v.name) {
			continue
		}
		release, unfilled := releaseFor(manifest, c.ChartVariants, values, sets.For(clusterLabels))
		if unfilled != nil {
			// Only a placement that sends the chart to this cluster is at fault, and rendering reports that.
			if clusterLabels != nil {
				lacking, c.Unfilled[v.name] = unfilled, unfilled.Error()
			}
			continue
		}
		if v.release, v.decoy, err = r.revealValues(release); err != nil {
			break
		}
		c.Rendered, c.variants = append(c.Rendered, v.name), append(c.variants, v)
	}
	if err == nil && len(c.variants) == 0 && lacking != nil {
		err = fmt.Errorf("it cannot be rendered for any cluster: %w", lacking)
	}
	if err == nil {
		err = c.render(r)
	}
	if err != nil {
		r.reportChart(manifest, err)
		return used
	}
	slices.Sort(c.Rendered)
	r.rendered = append(r.rendered, c)
	return used
}

// audiencesOf returns the labels of each cluster and guest that a selector takes. If it takes
// no cluster there is one audience with no labels, so that the base values are always checked.
func (r *reader) audiencesOf(selector labels.Selector) (audiences []map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(r.set.Clusters)) {
		if cluster := r.set.Clusters[name]; selector.Matches(labels.Set(cluster.Labels)) {
			audiences = append(audiences, cluster.Labels)
		}
	}
	if audiences == nil {
		audiences = []map[string]string{nil}
	}
	for _, guest := range r.Guests {
		if selector.Matches(labels.Set(guest)) {
			audiences = append(audiences, guest)
		}
	}
	return audiences
}

func (r *reader) reportChart(manifest *api.HelmChart, err error) {
	failure, ok := errors.AsType[*chart.Error](err)
	if !ok || failure.Origin.File == "" {
		r.failChart(manifest, manifest.Origin, err.Error())
		// Another HelmChart may share the gap, and have failed for good.
		if last := &r.set.Problems[len(r.set.Problems)-1]; outageOf(err) != api.NoOutage {
			last.Gap = new(*last.Gap)
			last.Gap.Outage = outageOf(err)
		}
		return
	}
	message := failure.Message
	if len(failure.Queries) > 0 {
		message += "; note that lookup finds nothing here, before there is a cluster"
	}
	r.failChart(manifest, failure.Origin, message)
}

// render tries one variant alone first, so that a chart which runs into a limit takes up only one worker.
func (c *renderedChart) render(r *reader) (err error) {
	if c.source, err = r.loadChart(c); err != nil || len(c.variants) == 0 {
		return err
	}
	if c.adapt != nil {
		c.source = c.adapt(c.source)
	}
	// Output counts against the commit's limits as it comes, and equal documents count once.
	var charging sync.Mutex
	charged := map[string]bool{}
	render := func(v *variant) error {
		if err := v.render(r.builds, c.source); err != nil {
			return err
		}
		charging.Lock()
		defer charging.Unlock()
		for _, d := range v.install.Documents {
			if !charged[d.Digest] && !r.charge(c.manifest.Origin.File, []byte(d.JSON.Value())) {
				return errors.New("the commit is too large")
			}
			charged[d.Digest] = true
		}
		return nil
	}
	err = render(c.variants[0])
	if failure, ok := errors.AsType[*chart.Error](err); ok && failure.Lacking != nil {
		if c.source, err = r.withDependencies(c, failure.Lacking); err == nil {
			err = render(c.variants[0])
		}
	}
	if err != nil {
		return err
	}
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(build.Workers)
	errs := make([]error, len(c.variants))
	for i := 1; i < len(c.variants) && failed.Err() == nil; i++ {
		group.Go(func() error {
			errs[i] = render(c.variants[i])
			return errs[i]
		})
	}
	// The first by position, and not by time, is the same at every reading.
	_ = group.Wait()
	return cmp.Or(errs...)
}

func (v *variant) render(builds *build.Cache, source *build.Chart) (err error) {
	var decoy *build.Rendering
	if v.decoy != nil {
		if decoy, err = builds.Render(source, *v.decoy, chart.Request{}); err != nil {
			return withRemedy(err, "a value that the chart checks or branches on must not be encrypted")
		}
	}
	if v.install, err = builds.Render(source, v.release, chart.Request{}); err != nil {
		return v.publishable(err)
	}
	if v.install.Mentions.Release && v.install.AlsoAsUpgrade {
		v.upgrade = v.install
	} else if v.install.Mentions.Release {
		// Many charts fail an upgrade in which lookup finds nothing.
		v.upgrade, _ = builds.Render(source, v.release, chart.Request{Facts: chart.Facts{Revision: 2, Upgrade: true}})
	}
	if v.secret = make([][]object.Path, len(v.install.Documents)); decoy != nil {
		v.secret, err = secretPaths(v.install, decoy)
	}
	return err
}

func withRemedy(err error, remedy string) error {
	if failure, ok := errors.AsType[*chart.Error](err); ok && failure.Lacking == nil {
		return &chart.Error{Origin: failure.Origin, Message: failure.Message + "; " + remedy}
	}
	return err
}

func (v *variant) publishable(err error) error {
	if v.decoy != nil {
		return withheld(err)
	}
	return err
}

// asksCluster reports whether some cluster may take a branch of the templates that no shared rendering takes.
func (v *variant) asksCluster() bool {
	if v.install.Mentions.Release && (v.upgrade == nil || len(v.upgrade.Queries) > 0) {
		return true
	}
	return v.install.Mentions.Capabilities || len(v.install.Queries) > 0
}

// perCluster reports whether some cluster may get something else than the shared rendering.
func (v *variant) perCluster() bool {
	return v.asksCluster() || len(v.install.Calls) > 0 || v.upgrade != nil && v.upgrade.Digest() != v.install.Digest()
}
