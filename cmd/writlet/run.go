package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/exectool"
)

func newRun() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [flags] -- COMMAND [ARG...]", Args: arguments(1, math.MaxInt), Annotations: map[string]string{runsChild: "yes"},
		Short: "Run a command that the kernel holds to a token",
		Long: `Run a command that the kernel holds to a token. With no policy or token, it may write the
workspace and run any program, and has no network.

Input, output, the terminal, signals and the exit status pass through. Otherwise the status is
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
			child.Trace = *trace
			defer reportStage(cmd, host)
			return runChild(cmd, child)
		})
	}
	return cmd
}

func runChild(cmd *cobra.Command, child *exectool.Cmd) error {
	switch err := child.Start(); {
	case errors.Is(err, exec.ErrNotFound):
		return exit{statusMissing, err}
	case errors.Is(err, capability.ErrDenied), errors.Is(err, os.ErrPermission):
		return exit{statusDenied, err}
	case err != nil:
		return err
	}
	stop := forwardSignals(child)
	err := child.Wait()
	stop()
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
		return exit{exited.Status(), errSaid}
	}
	return err
}

func forwardSignals(child *exectool.Cmd) (stop func()) {
	signals := make(chan os.Signal, len(forwarded))
	signal.Notify(signals, forwarded...)
	go func() {
		for sig := range signals {
			_ = child.Signal(sig) // it may just have ended
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}
