package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
)

func newApprovals() *cobra.Command {
	return group("approvals", "List and answer the calls that wait for an approval",
		newApprovalsList(), newAnswer("allow", "Let the call pass once, when it is made again within a day"),
		newAnswer("deny", "Refuse the call for a day"))
}

func newApprovalsList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Show the questions that wait, oldest first", Args: arguments(0, 0)}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return (&auth{powerless: true}).with(cmd, func(ctx context.Context, host *writlet.Host) error {
			questions, err := host.Questions(ctx)
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSON(cmd, struct {
					Questions []writlet.Question `json:"questions"`
				}{append([]writlet.Question{}, questions...)})
			}
			for _, q := range questions {
				text := fmt.Sprintf("%s  %s\n  asked: %s", q.ID, q.Text, q.Asked.Local().Format(time.DateTime))
				fmt.Fprintln(cmd.OutOrStdout(), printableLines(text))
			}
			return nil
		})
	}
	return cmd
}

func newAnswer(verb, short string) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " ID", Short: short, Args: arguments(1, 1)}
	by := cmd.Flags().String("by", "", "answer in the name of `NAME`, and not of this account")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd, "by"); err != nil {
			return err
		}
		if account, err := user.Current(); err == nil {
			*by = cmp.Or(*by, account.Username)
		}
		return (&auth{powerless: true}).with(cmd, func(ctx context.Context, host *writlet.Host) error {
			err := host.Answer(ctx, args[0], verb == "allow", *by)
			if errors.Is(err, writlet.ErrNoQuestion) {
				return exit{statusNo, err}
			} else if err == nil {
				printLine(cmd, "answered %s: %s", args[0], verb)
			}
			return err
		})
	}
	return cmd
}
