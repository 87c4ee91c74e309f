package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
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
	"github.com/writlet/writlet/delegation"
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
		Example: `  writlet run -- go test ./...
  writlet run --net packages.example.com -- npm ci
  writlet run --publish 5173 -- npm run dev
  writlet run --agent claude -- claude`,
	}
	cmd.Flags().SetInterspersed(false)
	a := authFlags(cmd)
	a.stagedFlag(cmd)
	a.addingFlags(cmd)
	cmd.Flags().StringArrayVar(&a.added.Publish, "publish", nil,
		"also let the host's loopback reach the command's `PORT`")
	agent := cmd.Flags().String("agent", "", agentUsage)
	dir := cmd.Flags().String("dir", "", "start the command in `DIR`, from the workspace")
	trace := cmd.Flags().Bool("trace", false, `log the files that the command uses, for "policy learn"`)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if cmd.Flag("agent").Changed {
			if args, err = a.withAgent(cmd, *agent, args); err != nil {
				return err
			}
		}
		return a.with(cmd, func(ctx context.Context, host *writlet.Host) error {
			child := host.Command(ctx, args[0], args[1:]...)
			child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
			if term.IsTerminal(int(os.Stdin.Fd())) && asksMidway(tools.GrantFrom(ctx), host.Stage() != nil) {
				fmt.Fprintln(cmd.ErrOrStderr(),
					"writlet: the keyboard is kept for approvals, so the command gets no input")
				child.Stdin = nil
			}
			child.Trace, child.Dir = *trace, *dir
			if err := checkPortsAreFree(a.added.Publish); err != nil {
				return err
			}
			defer reportStage(cmd, host)
			if a.agent != nil {
				child.Env = a.agent.Env
				removeIfEmpty := makeScratch(a.agent, tools.GrantFrom(ctx).Scope().Effects().Write)
				if host.Stage() == nil { // a stage applies only to the folders that it saw
					defer removeIfEmpty()
				}
			}
			return a.runChild(cmd, child)
		})
	}
	return cmd
}

// checkPortsAreFree fails at once, where a result would tell only when a server has been stopped.
func checkPortsAreFree(ports []string) error {
	for _, port := range ports {
		l, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err != nil {
			return fmt.Errorf("port %s cannot be published: %w", port, err)
		}
		_ = l.Close() // nothing was accepted
	}
	return nil
}

// asksMidway reports whether a question can come up while a command runs.
func asksMidway(grant *delegation.Grant, isStaged bool) bool {
	if labels, _ := grant.Scope().Flow(); slices.ContainsFunc(labels, func(r capability.FlowRule) bool { return !r.Deny }) {
		return true
	}
	return slices.ContainsFunc(grant.Limits().Ask, func(name string) bool {
		isChange := name == string(capability.EffectWrite) || name == string(capability.EffectDelete)
		return isChange && !isStaged || name == string(capability.EffectNet) ||
			strings.HasPrefix(name, string(capability.EffectSecret))
	})
}

func (a *auth) runChild(cmd *cobra.Command, child *exectool.Cmd) error {
	started := make(chan struct{})
	defer forwardSignals(child, started)()
	switch err := child.Start(); {
	case errors.Is(err, exec.ErrNotFound):
		return exit{statusMissing, err}
	case errors.Is(err, capability.ErrDenied), errors.Is(err, os.ErrPermission), errors.Is(err, syscall.EISDIR):
		if d, ok := errors.AsType[*capability.Denial](err); ok {
			if step := a.howToAllow(cmd, []*capability.Denial{d}); step != "" {
				err = fmt.Errorf("%w\n%s", err, step)
			}
		}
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
	var routine string
	if a.agent != nil {
		routine = foldRoutine(a.agent, child.Result)
	}
	for _, note := range append(child.Result.Notes(), routine, a.howToAllow(cmd, child.Result.Denials)) {
		if note != "" {
			fmt.Fprintln(cmd.ErrOrStderr(), "writlet:", printableLines(note))
		}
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
