package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
)

func newLogVerify() *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify", Short: "Check the log's signatures, and replay its calls against their tokens",
		Args: arguments(0, 0),
		Long: `Check every record against the log's signed checkpoints, and replay each allowed call
against the token that the log holds for it. It changes nothing.

It trusts the keys in the state folder. To check another's log, pass --log, with --log-key
and --trust: the files that "writlet log key" and "writlet key history" print for its owner.`,
	}
	trust := addTrustFlags(cmd)
	asJSON := jsonFlag(cmd)
	since := cmd.Flags().String("since", "", "check only from the last checkpoint before `TIME`: an age, or a date")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := logDir(cmd)
		if err != nil {
			return err
		}
		config, err := trust.config(cmd)
		if err != nil {
			return err
		}
		if err := refuseEmpty(cmd, "since"); err != nil {
			return err
		}
		if config.Since, err = parseWhen(*since, time.Now()); err != nil {
			return usageError(cmd, err)
		}
		progress := startProgress("verifying the log")
		config.Progress = progress.bytes
		result, err := audit.Verify(cmd.Context(), dir, config)
		progress.stop()
		damage, _ := errors.AsType[*provenance.DamageError](err)
		switch {
		case *asJSON && (result != nil || damage != nil):
			if printErr := printJSON(cmd, logVerdict{err == nil, damage, result}); printErr != nil {
				return printErr
			}
		case result != nil:
			for _, line := range result.Summary() {
				fmt.Fprintln(cmd.OutOrStdout(), line)
			}
		}
		return exitForReplay(err)
	}
	return cmd
}

// A logVerdict is the answer of "log verify --json".
type logVerdict struct {
	Verified bool                    `json:"verified"`
	Damage   *provenance.DamageError `json:"damage,omitempty"`
	*audit.Result
}

func exitForReplay(err error) error {
	if errors.Is(err, audit.ErrOverreach) {
		return exit{statusNo, err}
	}
	return exitForDamage(err)
}
