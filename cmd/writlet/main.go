// Writlet runs commands and tools under a capability token, and keeps a log that
// others can verify. Run "writlet help" for the commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	root := newRoot()
	root.SetArgs(args)
	// Left alone, a write to a reader that has gone would kill the process, with
	// changes half kept and the log unsealed. Ignoring it would pass on to commands.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stdout := &checkedWriter{to: os.Stdout}
	root.SetOut(stdout)
	cmd, err := root.ExecuteContextC(context.Background())
	err = stdout.check(err)
	if err != nil && !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, "writlet:", printableLines(err.Error()))
	}
	return exitStatus(cmd, err)
}

func newRoot() *cobra.Command {
	root := group("writlet", "Give an agent exactly the authority that its task needs",
		newRun(), newStaged(), newUndo(), newServe(), newProxy(), newCheck(), newApprovals(),
		newKey(), newToken(), newPolicy(), newLog(), newDoctor())
	root.Long = root.Short + `.

State lives in $WRITLET_HOME, or else in the user's state folder.
Exit status: 0 for yes, 1 for no, 2 for bad usage or unreadable input.`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentFlags().StringP("workspace", "C", ".", "take `DIR` as the workspace, where relative grants start")
	root.PersistentFlags().String("store", "",
		"keep revocations and budgets in PostgreSQL at `URL`, and not in the state folder")
	root.SetFlagErrorFunc(usageError)
	root.SetHelpCommand(newHelp())
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	return root
}

// newHelp replaces cobra's, which takes an unknown command for its parent.
func newHelp() *cobra.Command {
	return &cobra.Command{
		Use: "help [COMMAND...]", Short: "Help about any command",
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, unknown, err := cmd.Root().Find(args)
			if err != nil {
				return usageError(cmd, err)
			}
			if len(unknown) > 0 && topic.HasSubCommands() {
				return usageError(topic, fmt.Errorf("unknown command %q", unknown[0]))
			}
			topic.InitDefaultHelpFlag()
			topic.InitDefaultVersionFlag()
			return topic.Help()
		},
	}
}

// group returns a command that only holds others.
func group(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.PrintErr(cmd.UsageString())
				return exit{statusUsage, errReported}
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return usageError(cmd, fmt.Errorf("unknown command %q; did you mean %q?", args[0], near[0]))
			}
			return usageError(cmd, fmt.Errorf("unknown command %q", args[0]))
		},
	}
	cmd.AddCommand(children...)
	return cmd
}

// arguments checks how many there are, and says what they are if that is wrong.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usageError(cmd, fmt.Errorf("usage: %s %s", cmd.Parent().CommandPath(), cmd.Use))
		}
		return nil
	}
}

// argumentOr returns an optional argument.
func argumentOr(args []string, i int, absent string) string {
	if i < len(args) {
		return args[i]
	}
	return absent
}

func usageError(cmd *cobra.Command, err error) error {
	help := cmd.CommandPath() + " --help"
	return fmt.Errorf("%w\nSee %q.", err, help) //nolint:revive,staticcheck // a sentence for people
}

// globalFlag returns a flag of the root command.
func globalFlag(cmd *cobra.Command, name string) string { return cmd.Flag(name).Value.String() }
