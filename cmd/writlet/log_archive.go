package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
)

func newLogArchive() *cobra.Command {
	cmd := &cobra.Command{
		Use: "archive --before AGE --to DIR", Short: "Move old records out of the log, compressed",
		Args:    arguments(0, 0),
		Example: "  writlet log archive --before 30d --to /backup/writlet",
		Long: `Move old records out of the local log, compressed. What remains verifies alone, and
"verify", "show", "report" and "prove" read the whole history with --archive DIR.
Use the same folder each time. Other processes may go on writing.`,
	}
	before := cmd.Flags().String("before", "", "move what is older than `AGE`, such as 30d, or than a date")
	to := cmd.Flags().String("to", "", "keep it in `DIR`")
	unverified := cmd.Flags().Bool("unverified", false, "move the old records even if some are damaged")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *before == "" || *to == "" {
			return usageError(cmd, errors.New("it needs both --before and --to"))
		}
		if cmd.Flag("log").Changed {
			return usageError(cmd, errors.New("archiving needs the log's own keys; set WRITLET_HOME in place of --log"))
		}
		when, err := parseWhen(*before, time.Now())
		if err != nil {
			return usageError(cmd, err)
		}
		moved, err := archiveLog(cmd, provenance.ArchiveConfig{Before: when, To: *to, Unverified: *unverified})
		if _, isDamage := errors.AsType[*provenance.DamageError](err); isDamage && !*unverified {
			err = fmt.Errorf("%w; if that is among the old records, --unverified moves them as they are", err)
		}
		if err != nil {
			return exitForDamage(err)
		}
		if *asJSON {
			return printJSON(cmd, moved)
		}
		out := cmd.OutOrStdout()
		fmt.Fprintf(out, "archived %d records; the log begins at record %d\n", moved.Records, moved.Start)
		if moved.Undelivered {
			fmt.Fprintln(out, "Some old records stay, as the log's sink has yet to get them.")
		}
		return nil
	}
	return cmd
}

func archiveLog(cmd *cobra.Command, c provenance.ArchiveConfig) (moved provenance.Archived, err error) {
	dir, err := logDir(cmd)
	if err != nil {
		return moved, err
	}
	state, err := home.Find("")
	if err != nil {
		return moved, err
	}
	log, err := provenance.Open(dir, provenance.Config{KeyDir: state.Keys()})
	if err != nil {
		return moved, err
	}
	progress := startProgress("archiving the log")
	defer progress.stop()
	moved, err = audit.Archive(cmd.Context(), log, c)
	return moved, errors.Join(err, log.Close())
}
