package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/internal/printable"
	"github.com/writlet/writlet/tools/staged"
)

func (a *auth) stagedFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.config.Staged, "staged", false,
		`hold changes to files back, for "writlet staged" to show and apply`)
}

// reportStage says what a host has held back, if it was asked to.
func reportStage(cmd *cobra.Command, host *writlet.Host) {
	if host.Stage() == nil {
		return
	}
	if s := host.Stage().Summary(); len(s.Changes) > 0 {
		cmd.PrintErrf("writlet: staged %s: %s; see \"writlet staged diff %[1]s\"\n", s.ID, tallyChanges(s))
	} else {
		cmd.PrintErrln("writlet: nothing was staged")
	}
}

func newStaged() *cobra.Command {
	return group("staged", "Review, apply or discard changes that --staged held back",
		newStagedList(), newStagedDiff(), newStagedApply(), newStagedDiscard())
}

// powerless is for commands that need the state folder, and no authority.
func powerless() *auth { return &auth{powerless: true} }

func newStagedList() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list [ID]", Args: arguments(0, 1), Short: "List the stages, oldest first, or the changes in one",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			list := func(_ context.Context, _ *writlet.Host, stage *staged.Stage) error {
				if *asJSON {
					return printJSON(cmd, stage.Summary())
				}
				return printStagedChanges(cmd.OutOrStdout(), stage.Summary())
			}
			return powerless().withStage(cmd, args, list)
		}
		return powerless().with(cmd, func(_ context.Context, host *writlet.Host) error {
			stages, unreadable := host.Stages().List()
			summaries := make([]staged.Summary, len(stages))
			for i, stage := range stages {
				summaries[i] = stage.Summary()
			}
			if *asJSON {
				return errors.Join(printJSON(cmd, summaries), unreadable)
			}
			return errors.Join(printStages(cmd.OutOrStdout(), summaries), unreadable)
		})
	}
	return cmd
}

func printStages(w io.Writer, summaries []staged.Summary) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, s := range summaries {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n",
			s.ID, s.Created.Local().Format(time.DateTime), tallyChanges(s), printable.Text(s.Workspace))
	}
	return table.Flush()
}

func printStagedChanges(w io.Writer, s staged.Summary) error {
	for _, c := range s.Changes {
		name := strings.TrimPrefix(c.Path, s.Workspace+"/")
		if c.After != nil && c.After.Kind == "folder" || c.After == nil && c.Before.Kind == "folder" {
			name += "/"
		}
		if _, err := fmt.Fprintf(w, "%-7s  %s\n", verbOf(c), printable.Text(name)); err != nil {
			return err
		}
	}
	return nil
}

func verbOf(c staged.Change) string {
	switch {
	case c.Before == nil:
		return "added"
	case c.After == nil:
		return "deleted"
	}
	return "changed"
}

func tallyChanges(s staged.Summary) string {
	counts := map[string]int{}
	for _, c := range s.Changes {
		counts[verbOf(c)]++
	}
	return fmt.Sprintf("%d added, %d changed, %d deleted", counts["added"], counts["changed"], counts["deleted"])
}

func newStagedDiff() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diff [ID]", Args: arguments(0, 1),
		Short: "Show a stage, by default this workspace's newest, as a unified diff",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return powerless().withStage(cmd, args, func(ctx context.Context, _ *writlet.Host, stage *staged.Stage) error {
			if !*asJSON {
				return stage.Diff(ctx, cmd.OutOrStdout())
			}
			var diff strings.Builder
			if err := stage.Diff(ctx, &diff); err != nil {
				return err
			}
			return printJSON(cmd, struct {
				staged.Summary
				Diff string `json:"diff"`
			}{stage.Summary(), diff.String()})
		})
	}
	return cmd
}

func newStagedDiscard() *cobra.Command {
	cmd := &cobra.Command{
		Use: "discard [ID]", Args: arguments(0, 1), Short: "Drop a stage, by default this workspace's newest",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return powerless().withStage(cmd, args, func(ctx context.Context, _ *writlet.Host, stage *staged.Stage) error {
			summary := stage.Summary()
			if err := stage.Discard(ctx); err != nil {
				return err
			}
			return printOutcome(cmd, *asJSON, "discarded", summary, nil)
		})
	}
	return cmd
}

// printOutcome says what became of a stage, and why if it was kept.
func printOutcome(cmd *cobra.Command, asJSON bool, outcome string, s staged.Summary, why error) error {
	if !asJSON {
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s %s: %s\n", outcome, s.ID, tallyChanges(s))
		return err
	}
	report := struct {
		Outcome string `json:"outcome"`
		Reason  string `json:"reason,omitempty"`
		staged.Summary
	}{Outcome: outcome, Summary: s}
	if why != nil {
		report.Reason = why.Error()
	}
	return printJSON(cmd, report)
}
