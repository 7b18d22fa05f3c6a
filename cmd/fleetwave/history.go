package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/model/window"
	"github.com/fleetwave/fleetwave/status"
)

func newHistoryCommand() *cobra.Command {
	var cluster, at string
	cmd := &cobra.Command{
		Use:   "history PLACEMENT",
		Short: "Show a placement's versions, or what it ran at some time",
		Long: `Show the version history of a placement, or of one cluster under it, newest first.
With --at, show what ran at that time and who allowed it. That reads the status branch's
past, so it also answers for entries, clusters and placements that are gone.`,
		Example: `  fleetwave history shop
  fleetwave history shop --cluster prod-eu --at "2026-12-22 14:00"`,
		Args: cobra.ExactArgs(1),
	}
	r, output := newRecorded(cmd), outputFlag(cmd, "table", "json")
	cmd.Flags().StringVar(&cluster, "cluster", "", "the cluster's `name`")
	cmd.Flags().StringVar(&at, "at", "", "a `time`, such as 2026-12-22T14:00:00Z; without an offset it is local time")
	cmd.ValidArgsFunction = r.completePlacements
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		when, err := window.ParseTime(at, time.Local)
		if at != "" && err != nil {
			return usage("--at: %v", err)
		}
		fleet, err := r.load(cmd.Context())
		if err != nil {
			return err
		}
		entries, err := historyOf(fleet, args[0], cluster)
		if at != "" {
			entry, found, auditErr := cmp.Or(r.branches[args[0]], r.branches[""]).At(cmd.Context(), args[0], cluster, when)
			switch {
			case auditErr != nil || found:
				entries, err = []record.Entry{entry}, auditErr
			case err == nil:
				err = fmt.Errorf("%s ran nothing there at %s", args[0], timeText(when))
			}
		}
		if err != nil {
			return err
		}
		if output.json() {
			return printJSON(cmd.OutOrStdout(), struct {
				Placement string         `json:"placement"`
				Cluster   string         `json:"cluster,omitempty"`
				History   []record.Entry `json:"history"`
			}{args[0], cluster, append([]record.Entry{}, entries...)})
		}
		return showHistory(newScreen(cmd), entries)
	}
	return cmd
}

func historyOf(fleet *record.Fleet, placement, cluster string) ([]record.Entry, error) {
	p, err := placementNamed(fleet, placement)
	switch {
	case err != nil:
		return nil, err
	case cluster == "":
		return p.Versions.History, nil
	case p.Binding(cluster) == nil:
		var clusters []string
		for _, b := range p.Status.Bindings {
			clusters = append(clusters, b.Cluster)
		}
		return nil, fmt.Errorf("%s is not on cluster %q; %s", placement, cluster, text.Suggest(cluster, clusters))
	}
	entries := slices.Clone(p.Binding(cluster).Versions.History)
	for i, entry := range entries {
		entries[i].Approvals = status.ApprovalsFor(entry, p.Versions.History, true)
		if own := slices.IndexFunc(p.Versions.History, func(e record.Entry) bool { return e.Snapshot == entry.Snapshot }); own >= 0 {
			entries[i].Sources = p.Versions.History[own].Sources
		}
	}
	return entries, nil
}

func showHistory(s *screen, entries []record.Entry) error {
	var rows [][]string
	for _, e := range entries {
		ended := ""
		if e.CompletionTime != nil {
			ended = timeText(*e.CompletionTime)
		}
		rows = append(rows, []string{
			e.Version, text.ShortCommit(e.Revision), strconv.Itoa(e.Snapshot), e.State, timeText(e.StartedTime), ended, e.Run, e.Remark(),
		})
	}
	s.table("", []string{"VERSION", "COMMIT", "SNAPSHOT", "STATE", "STARTED", "ENDED", "RUN", "NOTES"}, rows)
	return s.flush()
}
