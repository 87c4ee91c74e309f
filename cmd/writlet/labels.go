package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
)

func newLabels() *cobra.Command {
	list := labelCommand("list", "Show a conversation's labels, and the reads that brought them", 0,
		func(ctx context.Context, cmd *cobra.Command, host *writlet.Host, _ []string) error {
			labels, err := host.Labels(ctx)
			if err == nil && cmd.Flag("json").Value.String() == "true" {
				return printJSON(cmd, struct {
					Labels map[string]string `json:"labels"`
				}{labels})
			}
			for _, name := range slices.Sorted(maps.Keys(labels)) {
				printLine(cmd, "%s  from %s", name, labels[name])
			}
			return err
		})
	jsonFlag(list)
	remove := labelCommand("clear LABEL", "Take a label off, once the agent no longer has what it read", 1,
		func(ctx context.Context, cmd *cobra.Command, host *writlet.Host, args []string) error {
			err := host.ClearLabel(ctx, args[0])
			if err == nil {
				printLine(cmd, "cleared %s", args[0])
			}
			return err
		})
	return group("labels", "Show and clear what a conversation has read", list, remove)
}

func labelCommand(
	use, short string, args int, run func(context.Context, *cobra.Command, *writlet.Host, []string) error,
) *cobra.Command {
	cmd := &cobra.Command{Use: use + " --conversation NAME | --token FILE --key FILE", Short: short, Args: arguments(args, args)}
	a := &auth{powerless: true}
	flags := cmd.Flags()
	flags.StringVar(&a.config.Conversation, "conversation", "", "the local issuer's conversation called `NAME`")
	flags.StringVar(&a.config.Token, "token", "", "the conversation of the token in `FILE`")
	flags.StringVar(&a.config.Key, "key", "", "the token's holder's private key, in `FILE`")
	flags.StringVar(&a.config.Trust, "trust", "", "also trust the issuers in `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if a.config.Conversation == "" && a.config.Token == "" {
			return usageError(cmd, errors.New("give --conversation, or --token and --key"))
		}
		return a.with(cmd, func(ctx context.Context, host *writlet.Host) error { return run(ctx, cmd, host, args) })
	}
	return cmd
}

func vouch(ctx context.Context, host *writlet.Host, flags []string) error {
	for _, text := range flags {
		kind, value, ok := strings.Cut(text, "=")
		if !ok {
			return fmt.Errorf("--vouch needs KIND=VALUE, not %.80q", text)
		}
		if err := host.Vouch(ctx, kind, value); err != nil {
			return fmt.Errorf("--vouch: %w", err)
		}
	}
	return nil
}
