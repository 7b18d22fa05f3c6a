package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// This file is the workload of the platform suites: seven public charts, and applications that kustomize builds.

const (
	applications = 50
	eachCluster  = "${MEMBER-CLUSTER-NAME}"
	stack        = "kube-prometheus-stack"
	loadBalancer = "aws-load-balancer-controller"
)

// platformChart is one release. No pod runs to answer its webhooks, so those that would refuse other objects are turned off.
type platformChart struct{ name, values string }

const podLabel = `podLabels: {cluster: "` + eachCluster + `"}`

var platformCharts = []platformChart{
	{stack, stackValues("10d")},
	{loadBalancer, `{clusterName: "` + eachCluster + `", enableServiceMutatorWebhook: false, ingressClassParams: {create: false}, ` +
		`createIngressClassResource: false, webhookConfig: {disableIngressValidation: true}}`},
	{"cert-manager", "{crds: {enabled: true}, " + podLabel + "}"},
	{"gatekeeper", "{validatingWebhookCheckIgnoreFailurePolicy: Ignore, " + podLabel + "}"},
	{"harbor", `{externalURL: "https://` + eachCluster + `.example.com", expose: {type: clusterIP, tls: {auto: {commonName: harbor}}}}`},
	{"ingress-nginx", "{controller: {service: {type: ClusterIP}, " + podLabel + "}}"},
	{"podinfo", `{ui: {message: "` + eachCluster + `"}}`},
}

func stackValues(retention string) string {
	return `{prometheus: {prometheusSpec: {retention: ` + retention + `, externalLabels: {cluster: "` + eachCluster + `"}}}}`
}

// platform holds the workload's inputs.
type platform struct {
	dir string
	// archives and offline, which holds flags for helm, are by chart.
	archives map[string]string
	offline  map[string][]string
	keyFile  string
	// sealed are the applications' Secrets, as sops has encrypted them.
	sealed []string
	// staged puts a canary before the other clusters. Otherwise all go at once.
	staged bool
}

func (b *Bench) newPlatform(ctx context.Context) (p platform, err error) {
	p.archives, p.offline = map[string]string{}, map[string][]string{}
	for _, c := range platformCharts {
		found, _ := filepath.Glob(filepath.Join(b.Charts, c.name, c.name+"-*.tgz"))
		if len(found) != 1 {
			return p, fmt.Errorf("%s must hold one archive of %s", filepath.Join(b.Charts, c.name), c.name)
		}
		if p.archives[c.name], err = filepath.Abs(found[0]); err != nil {
			return p, err
		}
		p.offline[c.name] = sandbox.OfflineFlags(found[0])
	}
	if p.dir, err = os.MkdirTemp(b.Dir, "platform-"); err != nil {
		return p, err
	}
	return p, p.seal(ctx)
}

func (p *platform) seal(ctx context.Context) error {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	p.keyFile = filepath.Join(p.dir, "key")
	if err := os.WriteFile(p.keyFile, []byte(identity.String()), 0o600); err != nil {
		return err
	}
	for i := range applications {
		if err := sandbox.WriteFiles(p.dir, "secret.yaml", secretOf(i)); err != nil {
			return err
		}
		sealed, err := runTool(ctx, p.dir, "sops", "encrypt", "--age", identity.Recipient().String(), "--encrypted-regex", "^stringData$", "secret.yaml")
		if p.sealed = append(p.sealed, string(sealed)); err != nil {
			return err
		}
	}
	return nil
}

func runTool(ctx context.Context, dir, name string, args ...string) ([]byte, error) {
	program, err := sandbox.Program(name)
	if err != nil {
		return nil, err
	}
	return output(ctx, dir, program, args...)
}

func output(ctx context.Context, dir, program string, args ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = dir
	out, err := command.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s %s: %w: %s%.500s", filepath.Base(program), strings.Join(args, " "), err, failure.Stderr, out)
	}
	return out, err
}

func application(i int) string { return fmt.Sprintf("app-%02d", i) }

func secretOf(i int) string { return f.Secret("web", "password-of-"+application(i)) }

// applicationFiles are an application's base and overlay. rest is more of the overlay's kustomization.
func applicationFiles(i, version int, secret, rest string) map[string]string {
	name := application(i)
	base := f.Namespace(name) + f.Doc("v1", "ServiceAccount", "web", "") + f.Doc("v1", "Service", "web", "spec: {selector: {app: web}, ports: [{port: 80}]}") +
		f.Workload("Deployment", "web", "example.com/web", "replicas: 1") + f.ConfigMap("settings", name)
	return map[string]string{
		path.Join(name, "base/kustomization.yaml"): "resources: [web.yaml]\n",
		path.Join(name, "base/web.yaml"):           base,
		path.Join(name, "live/secret.yaml"):        secret,
		path.Join(name, "live/kustomization.yaml"): fmt.Sprintf("namespace: %s\nresources: [../base, secret.yaml]\nimages: [{name: example.com/web, newTag: v%d}]\n%s", name, version, rest),
	}
}

func (p platform) placement(name, selector string) string {
	// No operator runs to give these a status, and the wait for one is no work of anyone's.
	policy := `healthRules: [{group: monitoring.coreos.com, kind: Prometheus, healthy: "true"}, {group: monitoring.coreos.com, kind: Alertmanager, healthy: "true"},` +
		`{group: monitoring.coreos.com, kind: ServiceMonitor, healthy: "true"}, {group: monitoring.coreos.com, kind: PrometheusRule, healthy: "true"}]`
	if name != stack {
		policy = ""
	}
	if p.staged {
		return f.Fleet("ClusterResourcePlacement", name, selector+", "+f.External) + f.Policy(name, "strategyName: standard, "+policy)
	}
	return f.Fleet("ClusterResourcePlacement", name, selector+", strategy: {rollingUpdate: {maxUnavailable: 100%, unavailablePeriodSeconds: 1}}") + f.Policy(name, policy)
}

// members has the first cluster as the canary.
func (platform) members(names []string) string {
	docs := f.Strategy(f.Stage("canary"), f.Stage("rest", "maxConcurrency: 100%")) + f.Cluster(names[0], "env: canary")
	for _, name := range names[1:] {
		docs += f.Cluster(name, "env: rest")
	}
	return docs
}

// application returns the files that Fleetwave reads for one.
func (p platform) application(i, version int) map[string]string {
	name := application(i)
	files := applicationFiles(i, version, p.sealed[i], "")
	files[name+".yaml"] = p.placement(name, f.Selects(name)) +
		f.Override("ConfigMap", name+"/settings", f.Rule("", f.Patch("add", "/data/cluster", `"`+eachCluster+`"`)))
	return files
}

func (p platform) applications(version int) map[string]string {
	files := map[string]string{}
	for i := range applications {
		maps.Copy(files, p.application(i, version))
	}
	return files
}

// chart does not wait for health before its post hooks, as helm without --wait does not.
func (p platform) chart(c platformChart) map[string]string {
	selector := "resourceSelectors: [{group: fleetwave.dev, version: v1alpha1, kind: HelmChart, name: " + c.name + "}]"
	spec := fmt.Sprintf("chart: %[1]s.tgz, namespace: %[1]s, wait: false, values: %s", c.name, c.values)
	return map[string]string{"charts/" + c.name + ".yaml": f.Own("HelmChart", c.name, spec) + p.placement(c.name, selector)}
}

// files returns the whole repository, but for its clusters.
func (p platform) files() (map[string]string, error) {
	files := p.applications(0)
	for _, c := range platformCharts {
		archive, err := os.ReadFile(p.archives[c.name])
		if err != nil {
			return nil, err
		}
		files["charts/"+c.name+".tgz"] = string(archive)
		maps.Copy(files, p.chart(c))
	}
	return files, nil
}

var platformPlacements = applications + len(platformCharts)

// writeOverlays writes the applications as kubectl needs them for one cluster, with their Secrets in the clear, and returns their folder.
func (p platform) writeOverlays(cluster string, version int) (dir string, err error) {
	dir = filepath.Join(p.dir, cluster)
	patch := fmt.Sprintf("patches: [{target: {kind: ConfigMap}, patch: '- {op: add, path: /data/cluster, value: %s}'}]\n", cluster)
	all := "resources:\n"
	for i := range applications {
		for name, content := range applicationFiles(i, version, secretOf(i), patch) {
			err = cmp.Or(err, sandbox.WriteFiles(dir, name, content))
		}
		all += "- " + application(i) + "/live\n"
	}
	return dir, cmp.Or(err, sandbox.WriteFiles(dir, "kustomization.yaml", all))
}

// helm runs a command on a chart, with a cluster's values. kubeconfig may be empty.
func (p platform) helm(ctx context.Context, c platformChart, cluster, kubeconfig string, command ...string) ([]byte, error) {
	home := filepath.Join(p.dir, "helm-"+cluster)
	if err := sandbox.WriteFiles(home, "values.yaml", strings.ReplaceAll(c.values, eachCluster, cluster)); err != nil {
		return nil, err
	}
	args := []string{c.name, p.archives[c.name], "--namespace", c.name, "--values", "values.yaml"}
	return sandbox.Helm{Home: home, Kubeconfig: kubeconfig}.Run(ctx, slices.Concat(command, args, p.offline[c.name])...)
}

// anyCluster stands for a cluster's name in the floor's manifests.
const anyCluster = "any-cluster"

// manifests returns what helm and kustomize make for a cluster, without hooks.
func (p platform) manifests(ctx context.Context) (all []manifest, err error) {
	dir, err := p.writeOverlays(anyCluster, 0)
	if err != nil {
		return nil, err
	}
	built, err := runTool(ctx, dir, "kustomize", "build")
	if err == nil {
		all, err = manifestsIn(string(built), "")
	}
	for i := 0; err == nil && i < len(platformCharts); i++ {
		c, more := platformCharts[i], []manifest(nil)
		if built, err = p.helm(ctx, c, anyCluster, "", "template", "--include-crds", "--no-hooks"); err == nil {
			more, err = manifestsIn(f.Namespace(c.name)+string(built), c.name)
		}
		all = append(all, more...)
	}
	return all, err
}

func manifestsIn(documents, namespace string) (all []manifest, err error) {
	for _, document := range chart.Split(documents) {
		fields, err := chart.Parse(document)
		if err != nil {
			return nil, err
		} else if fields == nil || fields["kind"] == "Kustomization" {
			// One chart keeps that among its CRDs.
			continue
		}
		o := object.New(fields)
		if !object.BuiltInClusterScoped(o.GroupKind()) {
			o.Namespace = cmp.Or(o.Namespace, namespace)
		} else {
			o.Namespace = ""
		}
		all = append(all, newManifest(o.GroupVersionKind(), o.Namespace, o.Name, string(object.Encode(fields))))
	}
	return all, nil
}
