package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/tools/staged"
)

// withStage calls f with the stage that args name, or else the newest.
func (a *auth) withStage(
	cmd *cobra.Command, args []string, f func(context.Context, *writlet.Host, *staged.Stage) error,
) error {
	id := argumentOr(args, 0, "")
	if len(args) > 0 && id == "" {
		return usageError(cmd, errors.New("the ID is empty")) // an unset shell variable must not mean the newest
	}
	err := a.with(cmd, func(ctx context.Context, host *writlet.Host) error {
		stage, err := host.Stages().Get(id)
		if err == nil && id == "" {
			stage, err = preferLocal(cmd, host, stage)
		}
		if err != nil {
			return err
		}
		return f(ctx, host, stage)
	})
	if errors.Is(err, staged.ErrConflict) || errors.Is(err, staged.ErrBusy) {
		return exit{statusNo, err}
	}
	return err
}

// preferLocal returns the newest stage of the nearest workspace that the user is in.
// All projects share one state folder, so the newest of all may be another's work.
func preferLocal(cmd *cobra.Command, host *writlet.Host, newest *staged.Stage) (*staged.Stage, error) {
	stages, err := host.Stages().List()
	if err != nil {
		return nil, err
	}
	named := cmd.Flag("workspace").Changed
	for dir := host.Guard().Workspace(); ; dir = filepath.Dir(dir) {
		for _, stage := range slices.Backward(stages) {
			if stage.Summary().Workspace == dir {
				return stage, nil
			}
		}
		if named || dir == filepath.Dir(dir) {
			break
		}
	}
	// A script may stage with -C and go on without it. A person may just be in the wrong folder.
	elsewhere := newest.Summary().Workspace
	if named || cmd.Name() != "diff" && term.IsTerminal(int(os.Stdin.Fd())) {
		return nil, fmt.Errorf("nothing is staged for this workspace; for the newest stage, which is of %q, run %q",
			elsewhere, cmd.CommandPath()+" "+newest.ID())
	}
	cmd.PrintErrf("writlet: stage %s is of the workspace %q\n", newest.ID(), elsewhere)
	return newest, nil
}
