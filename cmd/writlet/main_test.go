package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"writlet": main}) }

// scripts runs the scripts in a folder of testdata. Each starts in an empty
// $WORK, with its own home and state folders beside it.
func scripts(t *testing.T, dir string, commands map[string]func(*testscript.TestScript, bool, []string)) {
	if commands == nil {
		commands = map[string]func(*testscript.TestScript, bool, []string){}
	}
	commands["status"] = status
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", dir), Cmds: commands, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			outside := env.WorkDir + "-outside"
			env.Defer(func() { _ = os.RemoveAll(outside) })
			env.Setenv("OUTSIDE", outside)
			env.Setenv("HOME", filepath.Join(outside, "home"))
			env.Setenv("WRITLET_HOME", filepath.Join(outside, "state"))
			return os.MkdirAll(env.Getenv("HOME"), 0o755)
		},
	})
}

// status is "status N PROGRAM ARG...": exec, insisting on that exit status.
func status(ts *testscript.TestScript, _ bool, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	err = ts.Exec(args[1], args[2:]...)
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		got, err = exited.ExitCode(), nil
	}
	ts.Check(err)
	if got != want {
		ts.Fatalf("exit status %d, want %d", got, want)
	}
}

func TestScripts(t *testing.T) { scripts(t, "core", nil) }
