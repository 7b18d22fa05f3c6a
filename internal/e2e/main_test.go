package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/fleetwave/fleetwave/internal/sandbox"
)

const staging, canary, production = "staging", "canary", "production"

var (
	program string
	planes  *sandbox.Fleet
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores can run at once.
	_ = flag.Set("test.parallel", "4")
	klog.SetLogger(logr.Discard())
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	dir, err := os.MkdirTemp("", "fleetwave-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	program = filepath.Join(dir, "fleetwave")
	args := []string{"build", "-o", dir}
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if out, err := exec.Command("go", append(args, "../../cmd/...")...).CombinedOutput(); err != nil {
		return fmt.Errorf("building: %w: %s", err, out)
	}
	if planes, err = sandbox.Start(context.Background(), dir, staging, canary, production); err != nil {
		return err
	}
	defer planes.Close()
	defer stopGitea()
	m.Run()
	return nil
}
