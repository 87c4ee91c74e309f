package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/provenance"
)

func newLog() *cobra.Command {
	return group("log", "Read and check the log", &cobra.Command{
		Use: "verify", Short: "Check the log against its signed checkpoints", Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := home.Find("")
			if err != nil {
				return err
			}
			key, err := provenance.PublicKey(dir.Keys())
			if err != nil {
				return err
			}
			report, err := provenance.Verify(cmd.Context(), dir.Log(), provenance.VerifyConfig{Key: key})
			if err != nil {
				return exit{statusNo, err}
			}
			fmt.Fprintf(cmd.OutOrStdout(), "verified %d records\n", report.Size)
			return nil
		},
	})
}
