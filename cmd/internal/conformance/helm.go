package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// errTestsFail marks a refusal that came from `helm test`.
var errTestsFail = errors.New("helm test")

// helmDriver takes a release through its steps with the helm program.
type helmDriver struct {
	sandbox.Helm
	release
	dir     string
	timeout time.Duration
	// inputs are the flags for each command that renders the chart.
	inputs []string
	// rendered holds helm's own account of the install and of the upgrade.
	rendered map[Step][]document
}

func newHelmDriver(dir string, r release, on *server, timeout time.Duration, log io.Writer) (*helmDriver, error) {
	h := &helmDriver{
		Helm:    sandbox.Helm{Home: filepath.Join(dir, "home"), Kubeconfig: on.kubeconfig, Log: log},
		release: r, dir: dir, timeout: timeout, rendered: map[Step][]document{},
	}
	values, names := r.valuesFiles()
	err := errors.Join(values.replace(dir), os.MkdirAll(h.Home, 0o700), r.first.write(h.chart(Install)), r.second.write(h.chart(Upgrade)))
	// The server refuses unknown fields in any case. helm's own check reads its OpenAPI again for each object.
	h.inputs = append(sandbox.OfflineFlags(h.chart(Install)), "--output=json", "--disable-openapi-validation")
	for _, name := range names {
		h.inputs = append(h.inputs, "--values="+filepath.Join(dir, name))
	}
	return h, err
}

func (h *helmDriver) chart(step Step) string { return filepath.Join(h.dir, string(step)) }

func (h *helmDriver) perform(ctx context.Context, step Step) (err error) {
	switch step {
	case Install, Upgrade:
		if err = h.render(ctx, step, "--wait"); err == nil && h.tests {
			if _, err = h.command(ctx, "test"); err != nil {
				err = fmt.Errorf("%w: %w", errTestsFail, err)
			}
		}
	case Rollback:
		_, err = h.command(ctx, "rollback", "1", "--wait")
	case Removal:
		_, err = h.command(ctx, "uninstall", "--wait")
	}
	return err
}

// render runs `helm install` or `helm upgrade`, and keeps what that rendered.
func (h *helmDriver) render(ctx context.Context, step Step, how string) error {
	out, err := h.command(ctx, string(step), slices.Concat([]string{h.chart(step), how, "--create-namespace"}, h.inputs)...)
	if err == nil {
		h.rendered[step], err = parseRelease(out)
	}
	return err
}

func (h *helmDriver) command(ctx context.Context, name string, args ...string) ([]byte, error) {
	common := []string{name, releaseName, "--namespace=" + releaseNamespace, "--timeout=" + h.timeout.String(), "--qps=1000", "--burst-limit=1000"}
	return h.Run(ctx, append(common, args...)...)
}
