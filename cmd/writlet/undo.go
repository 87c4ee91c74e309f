package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/internal/printable"
)

func newUndo() *cobra.Command {
	cmd := &cobra.Command{
		Use: "undo [ID]", Args: arguments(0, 1), Short: "Take back what calls changed in files",
		Long: `Take back the newest call that changed this workspace, and if run again the one before.
With an ID, or the start of one, take back that call.

It is all or nothing, and cannot itself be undone. The status is 1, and nothing is touched, if
there is nothing to undo, if the call is still running, or if one of its paths has changed since.`,
		Example: "  writlet undo --list\n  writlet undo --dry-run\n  writlet undo --since 10m",
	}
	flags, asJSON := cmd.Flags(), jsonFlag(cmd)
	token := flags.String("token", "", "take back all that was done under the link `ID` and those below it")
	since := flags.Duration("since", 0, "take back the changes of the last `DURATION`, such as 10m")
	list := flags.Bool("list", false, "list the calls that can be undone, oldest first")
	dryRun := flags.Bool("dry-run", false, "show the diff that the undo would make, and change nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		sel := writlet.UndoSelection{ID: argumentOr(args, 0, ""), Token: *token}
		switch {
		case len(args) > 0 && sel.ID == "": // an unset shell variable must not mean the newest
			return usageError(cmd, errors.New("the ID is empty"))
		case flags.Changed("since") && *since <= 0:
			return usageError(cmd, errors.New("--since must be more than 0"))
		case *list && *dryRun:
			return usageError(cmd, errors.New("give --list or --dry-run, not both"))
		case *since > 0:
			sel.Since = time.Now().Add(-*since)
		}
		err := powerless().with(cmd, func(ctx context.Context, host *writlet.Host) error {
			switch {
			case *list:
				return listUndo(cmd, host, sel, *asJSON)
			case *dryRun:
				return previewUndo(ctx, cmd, host, sel, *asJSON)
			}
			return runUndo(ctx, cmd, host, sel, *asJSON)
		})
		switch {
		case errors.Is(err, writlet.ErrNothingToUndo):
			return exit{statusNo, err}
		case errors.Is(err, writlet.ErrUndoConflict), errors.Is(err, writlet.ErrUndoRunning):
			return exit{statusNo, fmt.Errorf("nothing was undone: %w", err)}
		}
		return err
	}
	return cmd
}

func listUndo(cmd *cobra.Command, host *writlet.Host, sel writlet.UndoSelection, asJSON bool) error {
	calls, unreadable := host.UndoList(cmd.Context(), sel)
	if asJSON {
		return errors.Join(printJSON(cmd, calls), unreadable)
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, c := range calls {
		text := c.Text
		if c.Running {
			text = "(running) " + text
		}
		if len(c.Lost) > 0 {
			text = fmt.Sprintf("(%d not kept) %s", len(c.Lost), text)
		}
		fmt.Fprintf(table, "%s\t%s\ttoken %.12s\t%d changed\t%s\n",
			c.ID, c.Time.Local().Format(time.DateTime), c.Token, c.Paths, printable.Text(text))
	}
	return errors.Join(table.Flush(), unreadable)
}

func previewUndo(
	ctx context.Context, cmd *cobra.Command, host *writlet.Host, sel writlet.UndoSelection, asJSON bool,
) error {
	var diff strings.Builder
	out := cmd.OutOrStdout()
	if asJSON {
		out = &diff
	}
	report, err := host.UndoDiff(ctx, sel, out)
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(cmd, struct {
			writlet.UndoReport
			Diff string `json:"diff"`
		}{report, diff.String()})
	}
	printUndone(cmd, cmd.ErrOrStderr(), "would undo", report)
	return nil
}

func runUndo(
	ctx context.Context, cmd *cobra.Command, host *writlet.Host, sel writlet.UndoSelection, asJSON bool,
) error {
	// An undo that is interrupted then puts the files back at once, and not at the next start.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	report, err := host.Undo(ctx, sel)
	switch {
	case err != nil && len(report.Calls) == 0:
		return err
	case asJSON:
		return errors.Join(printJSON(cmd, report), err)
	}
	printUndone(cmd, cmd.OutOrStdout(), "undid", report)
	return err
}

func printUndone(cmd *cobra.Command, w io.Writer, verb string, report writlet.UndoReport) {
	for _, c := range report.Calls {
		fmt.Fprintf(w, "%s %s: %s\n", verb, c.ID, printable.Text(c.Text))
	}
	fmt.Fprintf(w, "%d restored, %d removed\n", len(report.Restored), len(report.Removed))
	for _, note := range report.Notes {
		cmd.PrintErrln("writlet: " + printable.Text(note))
	}
}
