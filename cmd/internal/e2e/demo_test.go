package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestTheDemoNeedsOnlyGit(t *testing.T) {
	t.Parallel()
	git, err := exec.LookPath("git")
	must(t, err)
	dir := t.TempDir()
	must(t, os.Symlink(git, filepath.Join(dir, "git")))
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	demo := exec.CommandContext(ctx, program+"-sandbox", "demo", "--example", "../../../examples/shop")
	demo.Cancel = func() error { return demo.Process.Signal(os.Interrupt) }
	demo.Env = []string{"PATH=" + dir, "HOME=" + dir, "TMPDIR=" + dir}
	out, err := demo.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "runs on simulated API servers") || !strings.Contains(string(out), "v1.1.0 is rolled back") {
		t.Fatalf("the demo ended with %v:\n%s", err, out)
	}
}
