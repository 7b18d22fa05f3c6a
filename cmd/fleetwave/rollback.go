package main

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

func newRollbackCommand() *cobra.Command {
	var to, reason string
	cmd := &cobra.Command{
		Use:   "rollback PLACEMENT",
		Short: "Write the manifest that takes a placement back",
		Long: `Write a Rollback manifest into this checkout. Once it is on the source branch, the
placement goes back with no wait, approval or window in the stages that have run that
version before. What it leaves does not roll out again until it changes.`,
		Example: `  fleetwave rollback shop
  fleetwave rollback shop --to v1.3.2 --reason "checkout errors"`,
		Args: cobra.ExactArgs(1),
	}
	r, output := newRecorded(cmd), outputFlag(cmd, "text", "json")
	cmd.Flags().StringVar(&to, "to", "", "a `version`, commit or snapshot index (default: the last complete one before the newest)")
	cmd.Flags().StringVar(&reason, "reason", "", "why, for the record")
	cmd.ValidArgsFunction = r.completePlacements
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		fleet, err := r.load(cmd.Context())
		if err != nil {
			return err
		}
		p, err := placementNamed(fleet, args[0])
		if err != nil {
			return err
		}
		snapshot, err := rollbackTarget(p, to)
		if err != nil {
			return err
		}
		namespace, placement := api.SplitID(p.ID)
		// The placement's count of runs only rises, so the name has never been used.
		name := fmt.Sprintf("%s-rollback-%d-%d", placement, p.Status.NextIndex-1, p.Status.Orders+1)
		manifest := fmt.Sprintf("apiVersion: %s/v1alpha1\nkind: Rollback\nmetadata:\n  name: %q\n", api.Group, name)
		if namespace != "" {
			manifest += fmt.Sprintf("  namespace: %q\n", namespace)
		}
		manifest += fmt.Sprintf("spec:\n  placementName: %q\n  resourceSnapshotIndex: \"%d\" # %s\n", placement, snapshot.Index, text.Line(snapshot.Version))
		if reason != "" {
			manifest += fmt.Sprintf("  reason: %q\n", reason)
		}
		file := path.Join(api.RollbacksDir, strings.ReplaceAll(api.JoinID(namespace, name), "/", "_")+".yaml")
		return r.writeManifest(fleet, output, file, []byte(manifest), fmt.Sprintf("to take %s back to %s", p.ID, snapshot.Version))
	}
	return cmd
}

func rollbackTarget(p *record.Placement, to string) (*record.Snapshot, error) {
	var retained []string
	for i, snapshot := range slices.Backward(p.Snapshots) {
		if snapshot.Version == to || commitID.MatchString(to) && strings.HasPrefix(snapshot.Revision, to) {
			return &p.Snapshots[i], nil
		}
		retained = append(retained, snapshot.Version)
	}
	if index, err := strconv.Atoi(to); err == nil && p.Snapshot(index) != nil {
		return p.Snapshot(index), nil
	}
	if to != "" {
		return nil, fmt.Errorf("%s has no snapshot of %q; it has %s. For an older commit, write a run with annotation %s",
			p.ID, to, cmp.Or(text.List(retained, 10), "none"), api.RevisionAnnotation)
	}
	for _, entry := range p.Versions.History {
		snapshot := p.Snapshot(entry.Snapshot)
		if entry.State == record.Completed && entry.Snapshot != p.Versions.History[0].Snapshot && snapshot != nil && snapshot.Blocked == "" {
			return snapshot, nil
		}
	}
	return nil, fmt.Errorf("%s has no earlier complete version to go back to; name one with --to", p.ID)
}
