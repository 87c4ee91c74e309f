package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/mod/sumdb/note"

	"github.com/writlet/writlet/provenance"
)

func newLogKey() *cobra.Command {
	return &cobra.Command{
		Use: "key", Short: "Print the local log's public key, for whoever verifies a copy", Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flag("log").Changed {
				return usageError(cmd, errors.New("a log's key is never taken from its folder; ask its owner"))
			}
			key, err := logKey(cmd)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), key)
			}
			return err
		},
	}
}

// withLog makes cmd run f on a log and its key.
func withLog(cmd *cobra.Command, f func(dir, key string, args []string) error) *cobra.Command {
	addLogKeyFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := logDir(cmd)
		if err != nil {
			return err
		}
		key, err := logKey(cmd)
		if err != nil {
			return err
		}
		return exitForDamage(f(dir, key, args))
	}
	return cmd
}

func newLogCheckpoint() *cobra.Command {
	cmd := &cobra.Command{
		Use: "checkpoint", Short: "Print the latest signed checkpoint, to keep elsewhere", Args: arguments(0, 0),
		Long: `Print the latest signed checkpoint. Keep it out of this machine's reach, and
"writlet log verify --checkpoint FILE" will show if the log is later cut back or rewritten.`,
	}
	return withLog(cmd, func(dir, key string, _ []string) error {
		checkpoint, err := provenance.LatestCheckpoint(dir, key)
		if err == nil {
			_, err = fmt.Fprint(cmd.OutOrStdout(), checkpoint)
		}
		return err
	})
}

func newLogProve() *cobra.Command {
	cmd := &cobra.Command{
		Use: "prove ID", Short: "Print a proof that one record is in the log", Args: arguments(1, 1),
		Long: `Print a proof that one record is in the log. It holds that record, and reveals no other.
"writlet log show --json" gives each record's id, and "writlet log check-proof" checks the proof.`,
	}
	addArchiveFlag(cmd)
	return withLog(cmd, func(dir, key string, args []string) error {
		archive, err := archiveDir(cmd)
		if err != nil {
			return err
		}
		progress := startProgress("reading the log")
		proof, err := provenance.ProveArchived(cmd.Context(), dir, archive, key, strings.ToLower(args[0]))
		if progress.stop(); err == nil {
			_, err = cmd.OutOrStdout().Write(proof)
		}
		return err
	})
}

func newLogCheckProof() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check-proof FILE", Short: "Check a proof, and print the record that it proves", Args: arguments(1, 1),
		Long: `Check a proof from "writlet log prove", and print the record that it proves, as JSON.
It needs the log's public key and no log. "-" is standard input.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := logKey(cmd)
			if err != nil {
				return err
			}
			if _, err := note.NewVerifier(strings.TrimSpace(key)); err != nil {
				return fmt.Errorf(`that is not a log's public key, as "writlet log key" prints it: %w`, err)
			}
			proof, err := readLogText(args[0])
			if err != nil {
				return err
			}
			record, err := provenance.CheckProof([]byte(proof), key)
			if err != nil {
				return exit{statusNo, err}
			}
			return printJSON(cmd, record)
		},
	}
	addLogKeyFlag(cmd)
	return cmd
}
