package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
)

func newPolicyLearn() *cobra.Command {
	cmd := &cobra.Command{
		Use: "learn", Args: arguments(0, 0), Short: "Print a small policy that allows what the log shows was used",
		Long: `Print a small policy that allows what the log shows was used in the workspace.
Denied calls are listed as comments, and are not granted. The log is not verified.`,
		Example: "  writlet run -p wide.yaml --trace -- go test ./...\n" +
			"  writlet policy learn --since 10m -p wide.yaml > policy.yaml",
	}
	cmd.Flags().String("log", "", "use the log in `DIR`, and not the one in the state folder")
	given := cmd.Flags().StringP("policy", "p", "", "also list the grants of the policy in `FILE` that went unused")
	period := addPeriodFlags(cmd)
	addArchiveFlag(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		learnt, err := learn(cmd, period, *given)
		if errors.Is(err, audit.ErrNothingToLearn) {
			return exit{statusNo, fmt.Errorf(`%w; do the work first, with "writlet run --trace"`, err)}
		} else if err != nil {
			return exitForDamage(err)
		}
		text, err := learnt.Text()
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, struct {
				Policy string `json:"policy"`
				*audit.Learnt
			}{string(text), learnt})
		}
		_, err = cmd.OutOrStdout().Write(text)
		return err
	}
	return cmd
}

func learn(cmd *cobra.Command, period *filterFlags, given string) (*audit.Learnt, error) {
	dir, err := logDir(cmd)
	if err != nil {
		return nil, err
	}
	filter, err := period.filter(cmd, dir)
	if err != nil {
		return nil, err
	}
	config := audit.LearnConfig{Workspace: globalFlag(cmd, "workspace")}
	if given != "" {
		if config.Policy, err = policy.Load(given); err != nil {
			return nil, err
		}
	}
	records := provenance.Read(cmd.Context(), dir, filter)
	if all := (provenance.Filter{Archive: filter.Archive}); filter != all {
		records = audit.WithLinks(records, provenance.Read(cmd.Context(), dir, all))
	}
	return audit.Learn(records, config)
}
