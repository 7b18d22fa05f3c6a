package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
)

// Helm is the helm program, with none of the user's settings, repositories or plugins.
type Helm struct {
	// Home is an empty folder for its caches.
	Home string
	// Kubeconfig may be empty, for commands that need no cluster.
	Kubeconfig string
	// Log, if set, gets each command line and its messages.
	Log io.Writer
}

// HelmError is what helm said when it failed.
type HelmError struct{ Message string }

func (e *HelmError) Error() string { return e.Message }

// Run returns what a command prints. If helm fails, the error is a *HelmError.
func (h Helm) Run(ctx context.Context, args ...string) ([]byte, error) {
	program, err := Program("helm")
	if err != nil {
		return nil, err
	}
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stdout, command.Stderr = h.Home, &stdout, &stderr
	// helm is short-lived, so its garbage is hardly worth collecting.
	command.Env = []string{"HOME=" + h.Home, "KUBECONFIG=" + h.Kubeconfig, "TZ=UTC", "GOGC=400"}
	process, err := Launch(command, "")
	if err != nil {
		return nil, err
	}
	status := process.Wait()
	if h.Log != nil {
		fmt.Fprintf(h.Log, "$ helm %s\n%s(%s of processor time)\n", strings.Join(args, " "), &stderr, command.ProcessState.UserTime())
	}
	if status == 0 || ctx.Err() != nil {
		return stdout.Bytes(), ctx.Err()
	}
	// Warnings come first.
	_, message, found := strings.Cut(stderr.String(), "Error: ")
	if !found {
		return nil, errors.New("helm ended with no error message: " + stderr.String())
	}
	return nil, &HelmError{strings.TrimSpace(message)}
}

// OfflineFlags returns the flags that keep helm from fetching what a chart's schemas refer to.
func OfflineFlags(path string) []string {
	if loaded, err := loader.Load(path); err != nil || needsOtherSchemas(loaded) {
		return []string{"--skip-schema-validation"}
	}
	return nil
}

func needsOtherSchemas(c *chart.Chart) bool {
	if len(c.Schema) > 0 && !compilesAlone(c.Schema) {
		return true
	}
	return slices.ContainsFunc(c.Dependencies(), needsOtherSchemas)
}

func compilesAlone(schema []byte) bool {
	const location = "file:///values.schema.json"
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return false
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(location, doc); err != nil {
		return false
	}
	_, err = compiler.Compile(location)
	return err == nil
}
