package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/provenance/audit"
)

func newLogReport() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report", Short: "Verify the log, and print it as one HTML page", Args: arguments(0, 0),
		Example: "  writlet log report --since 1d > report.html",
		Long: `Verify the whole log as "writlet log verify" does, and print one HTML page of the result,
tokens, calls, denials, files and hosts. If the log fails, the page says so, and the status is 1.`,
	}
	trust := addTrustFlags(cmd)
	flags := addPeriodFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if isSmartTerminal(os.Stdout) {
			return usageError(cmd, errors.New(`the report is HTML; send it to a file, with "> report.html"`))
		}
		dir, err := logDir(cmd)
		if err != nil {
			return err
		}
		config, err := trust.config(cmd)
		if err != nil {
			return err
		}
		progress := startProgress("verifying the log")
		defer progress.stop()
		filter, err := flags.filter(cmd, dir)
		if err != nil {
			return err
		}
		workspace, err := logPath(cmd, ".")
		if err != nil {
			return err
		}
		config.Progress = progress.bytes
		view := audit.View{
			Workspace: workspace, Since: filter.Since, Until: filter.Until, Token: filter.Token, Subject: filter.Subject,
		}
		return exitForReplay(audit.WriteReport(cmd.Context(), cmd.OutOrStdout(), dir, config, view))
	}
	return cmd
}

func newLogBlame() *cobra.Command {
	cmd := &cobra.Command{
		Use: "blame PATH", Short: "Say who changed a file, and what they had read", Args: arguments(1, 1),
		Long: `Say which calls changed a file or anything in a folder, latest first: under which tokens,
and what those tokens had read, fetched, run and called before. The status is 1 if none did.

A command is blamed for all that changed in its reach while it ran, and what it read is not logged.`,
	}
	addArchiveFlag(cmd)
	asJSON := jsonFlag(cmd)
	last := cmd.Flags().IntP("last", "n", 5, "show the last `N` changes")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "" {
			return usageError(cmd, errors.New("the path is empty"))
		}
		dir, err := logDir(cmd)
		if err != nil {
			return err
		}
		path, err := logPath(cmd, args[0])
		if err != nil {
			return err
		}
		style, err := logStyle(cmd)
		if err != nil {
			return err
		}
		archive, err := archiveDir(cmd)
		if err != nil {
			return err
		}
		isPartial := warnOfArchive(cmd, dir, archive, time.Time{})
		progress := startProgress("reading the log")
		changes, err := audit.BlameArchived(cmd.Context(), dir, archive, path, *last)
		switch progress.stop(); {
		case err != nil:
			return exitForDamage(err)
		case len(changes) == 0 && isPartial:
			return exit{statusNo, fmt.Errorf("the log records no change to %s, unless in its archive", path)}
		case len(changes) == 0:
			return exit{statusNo, fmt.Errorf("the log records no change to %s", path)}
		case *asJSON:
			return printJSON(cmd, changes)
		}
		return audit.WriteBlame(cmd.OutOrStdout(), changes, style)
	}
	return cmd
}
