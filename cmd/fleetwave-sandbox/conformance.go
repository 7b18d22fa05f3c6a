package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwave/fleetwave/cmd/internal/conformance"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

func newConformanceCommand() *cobra.Command {
	var search conformance.Search
	var suite conformance.Suite
	cmd := &cobra.Command{
		Use:   "conformance FOLDER...",
		Short: "Compare what Fleetwave and helm do with the same charts",
		Long: `Each tool installs, upgrades, rolls back and removes each chart on a real API server of its own.
The live objects and the order of hooks are compared after each step. Fleetwave also adopts helm's release.

A folder is a chart, or holds charts as folders or .tgz files at most two levels down.
A chart's values are in NAME.values.yaml, beside it or under --values.`,
		Example: "  fleetwave-sandbox conformance charts\n  fleetwave-sandbox conformance charts --ci --only 'podinfo,podinfo/*' --keep /tmp/failed",
		Args:    cobra.MinimumNArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVar(&search.Values, "values", "", "a `folder` of values for the charts that have none beside them")
	flags.BoolVar(&search.CI, "ci", false, "also run each of a chart's ci/*.yaml as a case, named CHART/FILE")
	flags.StringSliceVar(&search.Only, "only", nil, "run only the cases whose names match these `patterns`; * does not match a slash")
	flags.IntVar(&suite.Jobs, "jobs", 2, "how many cases to run at once, each on two servers of its own")
	flags.DurationVar(&suite.Timeout, "timeout", 45*time.Second, "how long a tool may go without progress")
	flags.BoolVar(&suite.Tests, "tests", true, "also run test hooks after the install and the upgrade")
	flags.StringVar(&suite.Keep, "keep", "", "copy the files and logs of each case that is not equal into this `folder`")
	flags.StringVar(&suite.Program, "program", "", "the fleetwave `program` to judge (default: the one beside this program)")
	cmd.RunE = func(cmd *cobra.Command, folders []string) error {
		if suite.Jobs < 1 || suite.Timeout <= 0 {
			return errors.New("--jobs and --timeout must be above zero")
		}
		search.Folders, suite.Out = folders, cmd.OutOrStdout()
		cases, err := search.Cases()
		if err != nil {
			return err
		}
		if _, err := sandbox.Program("helm"); err != nil {
			return err
		}
		if suite.Program == "" {
			if suite.Program, err = findProgram(); err != nil {
				return err
			}
		}
		if suite.Dir, err = os.MkdirTemp("", "fleetwave-conformance-"); err != nil {
			return err
		}
		defer os.RemoveAll(suite.Dir)
		report, err := suite.Run(cmd.Context(), cases)
		report.Print(suite.Out)
		if err == nil && !report.Passed() {
			err = errors.New("the charts were not shown to behave as they do under helm")
		}
		return err
	}
	return cmd
}
