package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/api"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// input is something of which a repository can have many.
type input struct {
	name  string
	usual int
	// files returns a repository with n of them, and the number of its placements. The version is in one object of one placement.
	files func(n, version int) (files map[string]string, placements int)
	// teams is set if each has a repository of its own, and clusters if each has a cluster.
	teams, clusters bool
}

var inputs = []input{
	{name: "git sources", usual: 10, files: withSources, teams: true},
	{name: "Flux Kustomizations", usual: 50, files: withKustomizations},
	{name: "Argo CD Applications", usual: 50, files: withApplications},
	{name: "ClusterValues", usual: 100, files: withClusterValues},
	{name: "clusters with their own values", usual: 30, files: withOwnValues, clusters: true},
	{name: "entries in a chart's values", usual: 200, files: withChartValues},
	{name: "hooks", usual: 10, files: withHooks},
}

const (
	inputClusters = 10
	atOnce        = "strategy: {rollingUpdate: {maxUnavailable: 100%, unavailablePeriodSeconds: 1}}"
	teamsURL      = "https://git.example.com/teams"
)

// Inputs measures what ten times as many sources, imports, values and hooks cost.
func (b *Bench) Inputs(ctx context.Context) error {
	fmt.Fprintf(b.Out, "== %d simulated API servers: each input at its usual size, and at ten times that\n", inputClusters)
	for range b.Rounds {
		for _, in := range inputs {
			for _, n := range []int{in.usual, 10 * in.usual} {
				if err := b.measureInput(ctx, in, n); err != nil {
					return err
				}
			}
		}
	}
	b.table()
	for _, in := range inputs {
		for _, what := range []string{"install", "a change", "restart"} {
			b.target(fmt.Sprintf("ten times the %s, %s", in.name, what), b.ratio(in.at(10*in.usual, what), in.at(in.usual, what), healthy), 12)
		}
		b.target(fmt.Sprintf("ten times the %s, memory", in.name), b.ratio(in.at(10*in.usual, "install"), in.at(in.usual, "install"), memory), 12)
	}
	return nil
}

func (in input) at(n int, what string) string { return fmt.Sprintf("%d %s: %s", n, in.name, what) }

func (b *Bench) measureInput(ctx context.Context, in input, n int) error {
	// Imports read the rest of the repository.
	flags := []string{"--path", "fleet", "--status-interval", "1s"}
	if in.teams {
		dir, err := b.newTeams(n)
		if err != nil {
			return err
		}
		flags = append(flags, "--source-mirror", teamsURL+"="+dir)
	}
	clusters := inputClusters
	if in.clusters {
		clusters = n
	}
	return b.onFleetOf(ctx, clusters, small(1, 1).members, flags, func(_ *simulatedFleet, s *subject) error {
		s.withChildren = true
		first, placements := in.files(n, 0)
		changed, _ := in.files(n, 1)
		return b.inTurn(
			step{in.at(n, "install"), func() (sample, error) { return s.push(ctx, first, placements) }},
			step{in.at(n, "a change"), func() (sample, error) { return s.push(ctx, changed, 1) }},
			step{in.at(n, "restart"), s.restart},
		)
	})
}

// newTeams returns a folder with a repository for each of n applications.
func (b *Bench) newTeams(n int) (dir string, err error) {
	if dir, err = os.MkdirTemp(b.Dir, "teams-"); err != nil {
		return "", err
	}
	for i := range n {
		team, err := sandbox.NewRepository(filepath.Join(dir, application(i)), "")
		if err != nil {
			return "", err
		}
		if err := sandbox.WriteFiles(team.Dir, "app.yaml", smallApplication(i, 0)); err != nil {
			return "", err
		}
		if _, err := team.Push("Release", ""); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// smallApplication leaves its Namespace to others. Only the first has the version.
func smallApplication(i, version int) string {
	name := application(i)
	if i > 0 {
		version = 0
	}
	return f.ConfigMap(name+"/settings", fmt.Sprint("v", version)) + f.Workload("Deployment", name+"/web", "example.com/web", "replicas: 1")
}

func times(n int, text func(i int) string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(text(i))
	}
	return all.String()
}

func withSources(n, version int) (map[string]string, int) {
	return map[string]string{"fleet/teams.yaml": f.ConfigMap(application(0)+"/version", fmt.Sprint("v", version)) + times(n, func(i int) string {
		name := application(i)
		return f.Namespace(name) + f.Placement(name, atOnce) + f.Own("GitSource", name, fmt.Sprintf("url: %s/%s/fleet.git, namespaces: [%[2]s]", teamsURL, name))
	})}, n
}

// imported is a repository of another tool, which has an object for each application.
func imported(tool string, n, version int, object func(name string) string) (map[string]string, int) {
	files := map[string]string{"fleet/import.yaml": f.Own("Import", "root", "from: "+tool+", path: root, url: https://git.example.com/fleet")}
	for i := range n {
		name := application(i)
		files["root/"+name+".yaml"] = object(name)
		files[name+"/app.yaml"], files[name+"/kustomization.yaml"] = f.Namespace(name)+smallApplication(i, version), "resources: [app.yaml]\n"
	}
	return files, n
}

func withKustomizations(n, version int) (map[string]string, int) {
	return imported("Flux", n, version, func(name string) string {
		return f.Doc("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/"+name,
			"spec: {path: "+name+", prune: true, sourceRef: {kind: GitRepository, name: flux-system}}")
	})
}

func withApplications(n, version int) (map[string]string, int) {
	return imported("ArgoCD", n, version, func(name string) string {
		return f.Doc("argoproj.io/v1alpha1", "Application", "argocd/"+name, fmt.Sprintf("spec: {project: default, syncPolicy: {automated: {prune: true}}, "+
			"source: {repoURL: https://git.example.com/fleet, path: %s}, destination: {name: in-cluster, namespace: %[1]s}}", name))
	})
}

// withChart is a repository with one chart, which is rendered for each cluster.
func withChart(template, values, more string, version int) (map[string]string, int) {
	return map[string]string{
		"fleet/shop.yaml": f.Namespace("shop") + f.Placement("shop", atOnce) + more +
			f.Own("HelmChart", "shop/shop", fmt.Sprintf(`chart: chart, values: {version: v%d, cluster: "%s", %s}`, version, eachCluster, values)),
		"fleet/chart/Chart.yaml":         "{apiVersion: v2, name: shop, version: 1.0.0}\n",
		"fleet/chart/templates/all.yaml": f.ConfigMap("version", "{{ .Values.version }} on {{ .Values.cluster }}") + template,
	}, 1
}

func withClusterValues(n, version int) (map[string]string, int) {
	return withChart(f.ConfigMap("all", "{{ range .Values.all }}{{ . }} {{ end }}"),
		"all: ["+times(n, func(i int) string { return fmt.Sprintf(`"${MEMBER-CLUSTER-VALUE-v%d}", `, i) })+"]",
		times(n, func(i int) string {
			return f.Own("ClusterValues", fmt.Sprint("v", i), fmt.Sprintf("clusterSelector: {matchLabels: {group: g0}}, values: {v%d: text}", i))
		}), version)
}

// withOwnValues has a ClusterValues for each cluster, which a chart and the overrides of 20 applications read.
func withOwnValues(n, version int) (map[string]string, int) {
	const readers, zone = 20, `"${MEMBER-CLUSTER-VALUE-zone}"`
	names := clusterNames(n)
	files, _ := withChart(f.ConfigMap("zone", "{{ .Values.zone }}"), "zone: "+zone, "", version)
	files["fleet/values.yaml"] = times(n, func(i int) string {
		return f.Own("ClusterValues", names[i], fmt.Sprintf("clusterSelector: {matchLabels: {%s: %s}}, values: {zone: z%d}", api.MemberNameLabel, names[i], i))
	})
	files["fleet/apps.yaml"] = times(readers, func(i int) string {
		name := application(i)
		return f.Namespace(name) + f.Placement(name, atOnce) + smallApplication(i, 0) + f.Override("ConfigMap", name+"/settings", f.Rule("", f.Patch("add", "/data/zone", zone)))
	})
	return files, readers + 1
}

func withChartValues(n, version int) (map[string]string, int) {
	return withChart("{{ range .Values.tenants }}\n"+f.ConfigMap("tenant-{{ .name }}", "{{ .plan }} on {{ $.Values.cluster }}")+"{{ end }}\n",
		"tenants: ["+times(n, func(i int) string { return fmt.Sprintf("{name: t%d, plan: basic}, ", i) })+"]", "", version)
}

func withHooks(n, version int) (map[string]string, int) {
	return withChart(times(n, func(i int) string {
		return f.Job(fmt.Sprintf("hook-%d, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}", i), "example.com/job", "")
	}), "", "", version)
}
