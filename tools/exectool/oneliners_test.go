package exectool

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// The commands are from NL2Bash (Lin, Wang, Zettlemoyer and Ernst). They only
// read, so both runs of each can share one tree, down to its inodes and times.
func TestOneLinersBehaveAsTheyDoBare(t *testing.T) { inBothTiers(t, oneLiners) }

func oneLiners(t *testing.T, tier string) {
	commands := strings.Split(strings.TrimSpace(string(testenv.PublicData(t, "one-liners.txt"))), "\n")
	for _, program := range []string{"bash", "bc", "column", "file"} {
		testenv.Program(t, program)
	}
	files := map[string]string{}
	for _, name := range strings.Fields(`file file1 file2 filename file.txt file1.txt file2.txt input.txt foo .hidden a.php src/b.php
		src/main.c src/main.h src/App.java src/tool.py docs/a.html docs/old/notes.txt img/photo.jpg app.log`) {
		files[name] = "2 beta," + name + "\n1 alpha,one\n\n2 beta," + name + "\n10 gamma: é,\n"
	}
	files["with space.txt"], files["empty"] = "a b\n", ""
	f := newFixture(t, files)
	if tier == "basic" {
		f.basic()
	}
	must(t, os.Symlink("file", f.work+"/link"))
	ctx := f.Context(capability.Write("."), withTools())
	env := []string{"PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8", "TZ=UTC"}

	succeeded := 0
	for _, command := range commands {
		// Each stream on its own: a pipeline's errors and output race.
		var bareOut, bareErr, out, errOut strings.Builder
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		bare := exec.CommandContext(limited, "bash", "-c", command)
		bare.Dir, bare.Env, bare.Stdout, bare.Stderr = f.work, env, &bareOut, &bareErr
		confined := f.runner.Command(limited, "bash", "-c", command)
		confined.Env, confined.Stdout, confined.Stderr = env, &out, &errOut
		bareFailure, failure := bare.Run(), confined.Run()
		cancel()
		if bare.ProcessState == nil || confined.Result == nil {
			t.Fatalf("%s did not start: %v, %v", command, bareFailure, failure)
		}
		if bare.ProcessState.ExitCode() != confined.Result.ExitCode || bareOut.String() != out.String() || bareErr.String() != errOut.String() {
			t.Errorf("%s\nbare: %v\n%s%s\nconfined: %v\n%s%s", command, bareFailure, &bareOut, &bareErr, failure, &out, &errOut)
		}
		if failure == nil && out.Len() > 0 {
			succeeded++
		}
	}
	t.Logf("%d commands, of which %d succeeded with output", len(commands), succeeded)
	if succeeded < len(commands)/2 {
		t.Error("the tree gives too few of the commands anything to do")
	}
}
