package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/agent"
	"github.com/writlet/writlet/tools/exectool"
)

const agentUsage = "add what the agent `NAME` needs: claude, codex, gemini or opencode"

// loadAgent applies a preset. The command is the agent itself if it has the agent's name.
func loadAgent(cmd *cobra.Command, name, command string) (a *agent.Agent, isCommand bool, err error) {
	_, workspace, err := stateAndWorkspace(cmd)
	if err != nil {
		return nil, false, err
	}
	if isCommand = filepath.Base(command) == name; !isCommand {
		command = name
	}
	a, err = agent.Load(name, command, workspace)
	return a, isCommand, err
}

// withAgent adds an agent's preset to the authority, and returns the command line to run.
func (a *auth) withAgent(cmd *cobra.Command, name string, args []string) ([]string, error) {
	preset, isCommand, err := loadAgent(cmd, name, args[0])
	if err != nil {
		return nil, err
	}
	a.agent, a.config.Exec.HomeFiles, a.config.Exec.HomeLinks = preset, preset.Files, preset.Links
	if isCommand {
		args = slices.Concat([]string{cmp.Or(preset.Program, args[0])}, preset.Args, args[1:])
	}
	return args, nil
}

// makeScratch makes the folders of the workspace that an agent may fill and not make.
func makeScratch(preset *agent.Agent, writable capability.PathSet) (removeIfEmpty func()) {
	var made []string
	for _, dir := range preset.Scratch {
		for _, name := range []string{filepath.Dir(dir), dir} {
			// A symlink there is the workspace's, and could lead anywhere.
			if info, err := os.Lstat(filepath.Dir(name)); err == nil && info.IsDir() && writable.Contains(dir, true) &&
				os.Mkdir(name, 0o777) == nil {
				made = append(made, name)
			}
		}
	}
	return func() {
		for _, name := range slices.Backward(made) {
			_ = os.Remove(name) // unless it is in use
		}
	}
}

// foldRoutine takes the vendor's other hosts out of a result's denials, and returns one note for them all.
func foldRoutine(preset *agent.Agent, result *exectool.Result) string {
	var targets []string
	result.Denials = slices.DeleteFunc(result.Denials, func(d *capability.Denial) bool {
		if preset.IsRoutine(d) {
			targets = append(targets, d.Target)
		}
		return preset.IsRoutine(d)
	})
	if targets == nil {
		return ""
	}
	return "also refused, as the agent does without them: " +
		strings.Join(slices.Compact(slices.Sorted(slices.Values(targets))), ", ")
}
