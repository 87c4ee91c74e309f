package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
)

func newRun() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [flags] -- COMMAND [ARG...]", Args: arguments(1, math.MaxInt),
		Annotations: map[string]string{runsChild: "yes"},
		Short:       "Run a command that the kernel holds to a token",
		Long: `Run a command that the kernel holds to a token. With no policy or token, it may write the
workspace and run any program, and has no network.

Input, output, the terminal, signals, job control and the exit status pass through. Otherwise the status is
125 if Writlet failed or stopped the command, 126 if the program is denied, and 127 if it is missing.`,
		Example: "  writlet run -- go test ./...\n  writlet run -p policy.yaml -- npm ci",
	}
	cmd.Flags().SetInterspersed(false)
	a := authFlags(cmd)
	a.stagedFlag(cmd)
	trace := cmd.Flags().Bool("trace", false, `log the files that the command uses, for "policy learn"`)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.with(cmd, func(ctx context.Context, host *writlet.Host) error {
			child := host.Command(ctx, args[0], args[1:]...)
			child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
			if term.IsTerminal(int(os.Stdin.Fd())) && asksMidway(tools.GrantFrom(ctx).Limits(), host.Stage() != nil) {
				fmt.Fprintln(cmd.ErrOrStderr(),
					"writlet: the keyboard is kept for approvals, so the command gets no input")
				child.Stdin = nil
			}
			child.Trace = *trace
			defer reportStage(cmd, host)
			return runChild(cmd, child)
		})
	}
	return cmd
}

// asksMidway reports whether a question can come up while a command runs.
func asksMidway(limits capability.Limits, isStaged bool) bool {
	return slices.ContainsFunc(limits.Ask, func(name string) bool {
		isChange := name == string(capability.EffectWrite) || name == string(capability.EffectDelete)
		return isChange && !isStaged || name == string(capability.EffectNet) ||
			strings.HasPrefix(name, string(capability.EffectSecret))
	})
}

func runChild(cmd *cobra.Command, child *exectool.Cmd) error {
	started := make(chan struct{})
	defer forwardSignals(child, started)()
	switch err := child.Start(); {
	case errors.Is(err, exec.ErrNotFound):
		return exit{statusMissing, err}
	case errors.Is(err, capability.ErrDenied), errors.Is(err, os.ErrPermission), errors.Is(err, syscall.EISDIR):
		return exit{statusDenied, err}
	case err != nil:
		return err
	}
	close(started)
	defer forwardSuspend(child)()
	err := child.Wait()
	if child.Result == nil {
		return err
	}
	for _, note := range child.Result.Notes() {
		fmt.Fprintln(cmd.ErrOrStderr(), "writlet:", printableLines(note))
	}
	if exited, ok := errors.AsType[*exectool.ExitError](err); ok {
		if cause := exited.Unwrap(); cause != nil {
			return fmt.Errorf("the command was stopped: %w", cause)
		}
		return exit{exited.Status(), errReported}
	}
	return err
}

// forwardSignals passes signals on to child once started is closed. It listens
// from before that, since a child can be at work by the time Start returns. If the
// start takes long, as it does when waiting for approval, a signal ends this process.
func forwardSignals(child *exectool.Cmd, started <-chan struct{}) (stop func()) {
	const patience = 2 * time.Second
	signals := make(chan os.Signal, len(forwarded))
	signal.Notify(signals, notIgnored(forwarded...)...)
	go func() {
		for sig := range signals {
			select {
			case <-started:
				_ = child.Signal(sig) // it may just have ended
			case <-time.After(patience):
				os.Exit(statusRunFailed)
			}
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}
