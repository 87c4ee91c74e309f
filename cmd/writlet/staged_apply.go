package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/staged"
)

func newStagedApply() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply [ID]", Args: arguments(0, 1), Short: "Make all of a stage's changes real, or none",
		Long: `Make all of a stage's changes real, or none. With no ID, the stage is this workspace's newest.

Each change is checked and charged under the token that made it. A policy or token given here is
for --check alone, which runs in the stage's workspace. The status is 1 if the stage is refused.`,
		Example: "  writlet staged apply\n  writlet staged apply --check 'go vet ./...'",
	}
	a := authFlags(cmd)
	asJSON := jsonFlag(cmd)
	check := cmd.Flags().String("check", "",
		"apply only if the shell command `CMD` passes, confined, on the staged tree")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd, "check"); err != nil {
			return err
		}
		if *check != "" {
			id, err := enterStage(cmd, args)
			if err != nil {
				return err
			}
			args = []string{id}
		} else {
			a.powerless = true
		}
		return a.withStage(cmd, args, func(ctx context.Context, host *writlet.Host, stage *staged.Stage) error {
			summary := stage.Summary()
			err := stage.Apply(ctx, checker(ctx, cmd, host, stage, *check))
			_, failed := errors.AsType[*exectool.ExitError](err)
			isBlocked := errors.Is(err, staged.ErrConflict) || errors.Is(err, staged.ErrBusy)
			switch {
			case err == nil:
				for _, note := range stage.Notes() {
					cmd.PrintErrln("writlet: " + note)
				}
				return printOutcome(cmd, *asJSON, "applied", summary, nil)
			case !failed && !isBlocked && !errors.Is(err, capability.ErrDenied):
				return err
			case *asJSON:
				return errors.Join(printOutcome(cmd, true, "refused", summary, err), answeredNo)
			}
			return exit{statusNo, fmt.Errorf("nothing was applied: %w", err)}
		})
	}
	return cmd
}

// enterStage finds a stage, and makes its workspace the command's unless that is given.
func enterStage(cmd *cobra.Command, args []string) (id string, err error) {
	err = powerless().withStage(cmd, args, func(_ context.Context, _ *writlet.Host, stage *staged.Stage) error {
		id = stage.ID()
		if cmd.Flag("workspace").Changed {
			return nil
		}
		return cmd.Flag("workspace").Value.Set(stage.Summary().Workspace)
	})
	return id, err
}

// checker returns nil if there is no script. Its output is kept clear of the result.
func checker(
	ctx context.Context, cmd *cobra.Command, host *writlet.Host, stage *staged.Stage, script string,
) func() error {
	if script == "" {
		return nil
	}
	return func() error {
		child := host.Command(ctx, "sh", "-c", script)
		child.Stdout = cmd.ErrOrStderr()
		child.Stderr = cmd.ErrOrStderr()
		return child.RunOn(stage)
	}
}
