package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/keyfile"
	"github.com/writlet/writlet/internal/printable"
)

func newPolicyTest() *cobra.Command {
	cmd := &cobra.Command{
		Use: "test [POLICY] CASES", Args: arguments(1, 2), Short: "Check calls that must pass and calls that must fail",
		Long: `Check calls that must pass and calls that must fail, as "writlet check" would. Nothing is done.
The exit status is 1 if any gets the wrong answer. CASES is a file such as:

  allow:
    - fs.write: {path: src/main.go}
  deny:
    - net: {method: POST, url: "https://example.com/"}
  after:
    LABEL:
      deny:
        - fs.write: {path: src/main.go}`,
	}
	a := authFlags(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 2 {
			if cmd.Flag("policy").Changed {
				return usageError(cmd, errors.New("the policy is named twice"))
			}
			if err := cmd.Flags().Set("policy", args[0]); err != nil {
				return err
			}
		}
		file := args[len(args)-1]
		data, err := keyfile.ReadAtMost(fileOrStdin(file), maxPolicy)
		if err != nil {
			return err
		}
		cases, err := policy.ParseCases(file, data)
		if err != nil {
			return err
		}
		return a.with(cmd, func(ctx context.Context, host *writlet.Host) error {
			failures, err := policy.Test(ctx, cases, host.Check)
			if err == nil {
				err = printFailures(cmd, *asJSON, file, len(cases), failures)
			}
			if err == nil && len(failures) > 0 {
				return answeredNo
			}
			return err
		})
	}
	return cmd
}

func printFailures(cmd *cobra.Command, asJSON bool, file string, total int, failures []policy.Failure) error {
	type failure struct {
		policy.Case
		Reason string `json:"reason"`
	}
	all := []failure{}
	for _, f := range failures {
		reason := "must be denied, but is allowed"
		if f.Allow {
			reason = "must be allowed, but is " + refusal(f.Denial).Reason
		}
		if f.After != "" && !f.Allow {
			reason += " unasked after " + f.After
		}
		all = append(all, failure{f.Case, reason})
	}
	if asJSON {
		return printJSON(cmd, struct {
			Cases    int       `json:"cases"`
			Failures []failure `json:"failures"`
		}{total, all})
	}
	for _, f := range all {
		printLine(cmd, "%s:%d: %s %s %s", file, f.Line, f.Name, printable.JSON(f.Args), f.Reason)
	}
	printLine(cmd, "%d of %d cases passed", total-len(all), total)
	return nil
}
