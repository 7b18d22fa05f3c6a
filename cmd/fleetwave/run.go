package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwave/fleetwave/apply/cluster"
	"github.com/fleetwave/fleetwave/internal/approval"
	"github.com/fleetwave/fleetwave/internal/forge"
	"github.com/fleetwave/fleetwave/internal/git"
	"github.com/fleetwave/fleetwave/internal/loop"
	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/prometheus"
	"github.com/fleetwave/fleetwave/internal/record"
	"github.com/fleetwave/fleetwave/source"
	"github.com/fleetwave/fleetwave/status"
)

type runFlags struct {
	access
	branch, path, cacheDir, listen    string
	interval, statusInterval, timeout time.Duration
	once                              bool
	kubeconfig                        cluster.Kubeconfig
	prometheus                        []string
	forge                             forge.Config
	forgeTokenFile, appID, appKeyFile string
	logFormat                         format
}

func newRunCommand() *cobra.Command {
	f := &runFlags{logFormat: format{"text", []string{"text", "json"}}}
	cmd := &cobra.Command{
		Use:   "run --repo URL",
		Short: "Reconcile the fleet with a repository",
		Long: `Poll a repository, roll its placements out over the clusters, and record what happens
on the status branch. Every flag is also an environment variable: --status-branch is
FLEETWAVE_STATUS_BRANCH.

With --once, do all that can be done without sleeping through a stage's wait or a window,
then exit: 1 if anything is invalid or failed, else 3 if anything waits, else 0.`,
		Example: `  fleetwave run --repo git@github.com:example/fleet.git --kubeconfig ~/.kube/config
  FLEETWAVE_TOKEN=... fleetwave run --repo https://github.com/example/fleet --forge github
  fleetwave run --repo ./fleet --once --timeout 5m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	f.addFlags(flags)
	flags.StringVar(&f.branch, "branch", "main", "the source branch's `name`")
	flags.StringVar(&f.path, "path", ".", "the `folder` of the repository to read")
	flags.StringVar(&f.kubeconfig.Path, "kubeconfig", "", "a `file` with one context for each MemberCluster (default: $KUBECONFIG, or ~/.kube/config)")
	flags.StringSliceVar(&f.kubeconfig.ExecPlugins, "allow-exec-plugin", nil, "a `command` that the kubeconfig may run for credentials; repeatable")
	flags.DurationVar(&f.interval, "interval", 30*time.Second, "how often to poll the source and open pull requests")
	flags.DurationVar(&f.statusInterval, "status-interval", 10*time.Second, "how often to push progress; authorisations are pushed at once")
	flags.StringVar(&f.cacheDir, "cache-dir", "", "a `folder` for a disposable copy of the source (default: a temporary one)")
	flags.StringVar(&f.listen, "listen", "", "an `address` on which to serve /healthz and /readyz (default: no port is opened)")
	flags.BoolVar(&f.once, "once", false, "exit when nothing more can be done now")
	flags.DurationVar(&f.timeout, "timeout", 10*time.Minute, "with --once, how long to go on")
	flags.StringSliceVar(&f.prometheus, "prometheus", nil, "a server for checks, as `NAME=URL`; repeatable")
	flags.StringVar(&f.forge.Kind, "forge", "", "open pull requests on this `kind` of forge: github, gitlab, gitea or forgejo")
	flags.StringVar(&f.forge.URL, "forge-url", "", "the forge's web `URL` (default: from --repo)")
	flags.StringVar(&f.forge.Project, "forge-repo", "", "the repository on the forge, as `OWNER/NAME` (default: from --repo)")
	flags.StringVar(&f.forgeTokenFile, "forge-token-file", "", "a `file` with the forge's token, if it is not git's")
	flags.StringVar(&f.appID, "github-app-id", "", "the `id` of a GitHub App, to use in place of a token")
	flags.StringVar(&f.appKeyFile, "github-app-key", "", "a `file` with that app's private key")
	flags.Var(&f.logFormat, "log-format", "text or json")
	allowEnvironment(flags)
	return cmd
}

func (f *runFlags) validate(cmd *cobra.Command) error {
	f.path = path.Clean(filepath.ToSlash(f.path))
	switch {
	case f.repo == "":
		return usage("--repo is required")
	case !git.ValidBranch(f.branch):
		return usage("--branch: %q is not a branch name", f.branch)
	case f.branch == f.statusBranch && cmp.Or(f.statusRepo, f.repo) == f.repo:
		return usage("--status-branch must not be the source branch")
	case !filepath.IsLocal(f.path):
		return usage("--path must be a folder inside the repository, such as clusters/prod")
	case f.interval <= 0 || f.statusInterval < 0 || f.timeout <= 0:
		return usage("--interval and --timeout must be above zero, and --status-interval not below")
	case cmd.Flags().Changed("timeout") && !f.once:
		return usage("--timeout needs --once")
	case f.forge.Kind == "" && f.forge.URL+f.forge.Project+f.forgeTokenFile != "":
		return usage("--forge-url, --forge-repo and --forge-token-file need --forge")
	case f.appID+f.appKeyFile != "" && (f.appID == "" || f.appKeyFile == "" || f.forge.Kind != "github" || f.forgeTokenFile != ""):
		return usage("a GitHub App needs --github-app-id, --github-app-key and --forge github, and no --forge-token-file")
	}
	return f.check()
}

func (f *runFlags) run(cmd *cobra.Command) error {
	if err := f.validate(cmd); err != nil {
		return err
	}
	log := newLogger(cmd.ErrOrStderr(), f.logFormat.value)
	// Helm and kustomize write remarks that may quote values.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	options, cleanUp, err := f.wire(log)
	if err != nil {
		return err
	}
	defer cleanUp()
	if f.listen != "" {
		stop, err := serveProbes(cmd.Context(), f.listen, &options)
		if err != nil {
			return err
		}
		defer stop()
	}
	ctx := cmd.Context()
	if f.once {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	fleet, err := loop.Run(ctx, options)
	if err != nil || !f.once {
		if err == nil {
			log.Info("stopped")
		}
		return err
	}
	var judgement record.Judgement
	if fleet != nil {
		judgement = fleet.Judge()
	}
	if ctx.Err() != nil {
		judgement.Verdict, judgement.Reasons = max(judgement.Verdict, record.Unfinished), append(judgement.Reasons, "the time ran out")
	}
	return exitFor(judgement)
}

func (f *runFlags) wire(log *slog.Logger) (options loop.Options, cleanUp func(), err error) {
	sources, err := prometheus.ParseSources(f.prometheus)
	if err != nil {
		return options, nil, usage("--prometheus: %v", err)
	}
	host, err := f.wireForge()
	if err != nil {
		return options, nil, err
	}
	remote, statusRemote, err := f.remotes()
	if err != nil {
		return options, nil, err
	}
	if _, err := f.kubeconfig.Load(); err != nil {
		return options, nil, err
	}
	// The same repository gives the same installation, by whichever protocol it is reached.
	installation := object.Digest(object.Encode([]string{strings.ToLower(remote.Host()), remote.Project(), f.path, f.statusBranch}))[:16]
	cache, cleanUp := filepath.Join(f.cacheDir, "source-"+installation), func() {}
	if f.cacheDir == "" {
		if cache, err = os.MkdirTemp("", "fleetwave-"); err != nil {
			return options, nil, fmt.Errorf("%w; set --cache-dir", err)
		}
		cleanUp = func() { _ = os.RemoveAll(cache) }
	}
	repository := source.Open(remote, f.branch, f.path, cache, f.statusBranch, approval.BranchPrefix)
	location := record.Location{Branch: f.branch, Path: f.path}
	if web := cmp.Or(f.forge.URL, remote.WebURL()); web != "" {
		location.WebURL = strings.TrimSuffix(web, "/") + "/" + cmp.Or(f.forge.Project, remote.Project())
	}
	return loop.Options{
		Source: repository, Status: status.Open(statusRemote, f.statusBranch), Connect: f.kubeconfig.Connect, Prometheus: sources, Log: log,
		Desk:         &approval.Desk{Remote: remote, Source: repository, Branch: f.branch, Dir: f.path, Forge: host, Log: log},
		Installation: installation, Location: location, Interval: f.interval, StatusInterval: f.statusInterval, Once: f.once,
	}, cleanUp, nil
}

// wireForge returns nil without --forge. A GitHub App also becomes git's credentials, unless those are given.
func (f *runFlags) wireForge() (forge.Forge, error) {
	remote, _, err := f.remotes()
	if err != nil || f.forge.Kind == "" {
		return nil, err
	}
	config := &f.forge
	config.URL = cmp.Or(config.URL, remote.WebURL())
	if config.Project == "" && remote.Host() != "" {
		config.Project = remote.Project()
		// A forge may be served from a folder of its host.
		if _, folder, ok := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(config.URL, "https://"), "http://"), "/"); ok {
			config.Project = strings.TrimPrefix(config.Project, strings.Trim(folder, "/")+"/")
		}
	}
	switch {
	case f.appID != "":
		if config.Token, err = forge.GitHubApp(*config, f.appID, f.appKeyFile); err == nil && f.credentials.Token == nil {
			f.credentials.Token = config.Token
		}
	case f.forgeTokenFile != "":
		config.Token = tokenFromFile(f.forgeTokenFile)
	case remote.HasToken():
		config.Token = remote.Token
	default:
		err = errors.New("it needs a token: set FLEETWAVE_TOKEN, --token-file or --forge-token-file")
	}
	var host forge.Forge
	if err == nil {
		host, err = forge.New(*config)
	}
	if err != nil {
		return nil, usage("--forge: %v", err)
	}
	return host, nil
}

func serveProbes(ctx context.Context, address string, options *loop.Options) (stop func(), err error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	var ready atomic.Bool
	options.Ready = func() { ready.Store(true) }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			http.Error(w, "the status branch has not been read yet", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	options.Log.Info("listening", "address", listener.Addr().String())
	return func() { _ = server.Close() }, nil
}
