package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/work"
	"github.com/fleetwave/fleetwave/internal/remote/allow"
	"github.com/fleetwave/fleetwave/internal/remote/artifact"
	"github.com/fleetwave/fleetwave/internal/remote/build"
	"github.com/fleetwave/fleetwave/internal/remote/egress"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	"github.com/fleetwave/fleetwave/internal/remote/sops"
	"github.com/fleetwave/fleetwave/source"
)

// sourceAccess holds the flags that say what a repository may have fetched.
type sourceAccess struct {
	allow.Settings
	cacheMiB int64
}

func (a *sourceAccess) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&a.Allowed, "allow-source", nil, "a `prefix` of the URLs that the repository may name; repeatable (default: nothing is fetched)")
	flags.StringSliceVar(&a.Mirrors, "source-mirror", nil, "fetch what starts with FROM from TO instead, as `FROM=TO`; for git, TO may be a folder; repeatable")
	flags.StringVar(&a.CredentialsFile, "source-credentials", "", "a `file` of credentials by URL prefix; Docker's and Helm's own files are read too")
	flags.Int64Var(&a.cacheMiB, "source-cache-size", artifact.DefaultCacheMiB, "how many `MiB` of fetched charts and sources to keep on disk")
}

func (a *sourceAccess) fetcher(cacheDir string, transport http.RoundTripper) (*artifact.Fetcher, error) {
	a.Transport = transport
	rules, err := allow.New(a.Settings)
	if err != nil {
		return nil, usage("%v", err)
	}
	if a.cacheMiB < 1 {
		return nil, usage("--source-cache-size must be at least 1")
	}
	return &artifact.Fetcher{Rules: rules, Cache: &artifact.Cache{Dir: filepath.Join(cacheDir, "fetched"), MaxBytes: a.cacheMiB << 20}}, nil
}

// offlineReader reads folders and commits for the commands that contact no cluster.
type offlineReader struct {
	sourceAccess
	ageKeyFile, cacheDir string
	// caFile and proxy are shared with the flags of a command that reads the status branch.
	caFile, proxy *string

	keys     sops.Keys
	builds   build.Cache
	follower *artifact.Follower
}

// offlineFlags takes the command's access, or nil if it has none.
func offlineFlags(flags *pflag.FlagSet, shared *access) *offlineReader {
	if shared == nil {
		shared = &access{}
		shared.addEgressFlags(flags)
	}
	r := &offlineReader{caFile: &shared.caFile, proxy: &shared.proxy}
	r.addFlags(flags)
	flags.StringVar(&r.ageKeyFile, "age-key-file", "", "a `file` with the age keys that open SOPS files (default: use stand-ins for their values)")
	flags.StringVar(&r.cacheDir, "cache-dir", "", "a `folder` for what has been fetched (default: fleetwave, in the user's cache folder)")
	return r
}

func (r *offlineReader) open() error {
	transport, err := egress.New(*r.caFile, *r.proxy)
	if err != nil {
		return usage("--ca-file or --proxy: %v", err)
	}
	if home, err := os.UserCacheDir(); r.cacheDir == "" && err == nil {
		r.cacheDir = filepath.Join(home, "fleetwave")
	} else if r.cacheDir == "" {
		r.cacheDir = filepath.Join(os.TempDir(), fmt.Sprint("fleetwave-", os.Getuid()))
	}
	fetcher, err := r.fetcher(r.cacheDir, transport)
	if err != nil {
		return err
	}
	fetcher.Offline = true
	if r.follower, r.keys = artifact.NewFollower(fetcher, func() {}), (sops.Keys{StandIns: true}); r.ageKeyFile == "" {
		return nil
	}
	data, err := os.ReadFile(r.ageKeyFile)
	if err == nil {
		r.keys, err = sops.ParseKeys(data)
	}
	if err != nil {
		return fmt.Errorf("--age-key-file: %w", err)
	}
	return nil
}

// read needs open.
func (r *offlineReader) read(ctx context.Context, store files.Store, dir string, revision work.Revision) (set *api.Set) {
	r.follower.Supply(ctx, revision.Fresh, revision.Pins(), func(fetch artifact.Fetch) {
		set = source.ReadWith(files.New(store), dir, source.Options{Builds: &r.builds, Keys: r.keys, Guests: revision.Guests(), Fetch: fetch})
	})
	return set
}
