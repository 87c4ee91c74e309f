package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/testing/testenv"
	"golang.org/x/sys/unix"
)

// traced returns what a script did in the workspace, as "verb name" lines.
func (f *fixture) traced(script string) (lines []string, more bool) {
	f.t.Helper()
	c := f.shell(script)
	c.Trace = true
	out, exit := f.runCommand(c)
	if exit.Code != 0 {
		f.t.Fatalf("%s: %+v\n%s", script, exit, out)
	}
	for _, use := range exit.Used {
		if name, ok := strings.CutPrefix(use.Target, f.work+"/"); ok {
			line := strings.TrimPrefix(use.Kind.String(), "fs.") + " " + name
			if use.Dir {
				line += "/"
			}
			lines = append(lines, line)
		}
	}
	return lines, exit.UsedMore
}

func TestTrace(t *testing.T) {
	files := map[string]string{"sub/a": "", "sub/b": "", "old/x": "", "gone": "", "kept": "", "mode": "", "unused": "", "listed/y": "", "tool": "#!/bin/sh\ncat sub/b\n"}
	for name, f := range map[string]*fixture{"full": newFixture(t, files), "basic": newFixture(t, files).basic()} {
		must(t, os.Symlink(f.work+"/sub/a", f.work+"/link"))
		must(t, os.Chmod(f.work+"/tool", 0o755))
		got, more := f.traced(`set -e; cat link link; (cd sub; cat ../readme); ./tool; ls listed; test -e unused
			echo x > made; echo x >> kept; mkdir dir; mv old new; rm gone; rm link; chmod 600 mode; ln -s unused pointer
			cat absent || rm absent || mkdir sub || echo x > absent/x || ./absent || true`)
		want := []string{
			"write dir/", "delete gone", "write kept", "delete link", "read listed/", "write made", "write mode",
			"write new/", "write new/x", "delete old/", "read old/", "delete old/x", "read old/x",
			"write pointer", "read readme", "read sub/a", "read sub/b", "exec tool", "read tool",
		}
		if diff := cmp.Diff(want, got); diff != "" || more {
			t.Errorf("%s: more %v\n%s", name, more, diff)
		}
		isListing := func(e capability.Effect) bool { return e.Dir }
		if _, exit := f.run("ls listed"); slices.ContainsFunc(exit.Used, isListing) {
			t.Errorf("%s: the next command was traced too", name)
		}
		c := f.shell("cat $OUTSIDE/file")
		c.Trace = true
		if out, exit := f.runCommand(c); exit.Code == 0 {
			t.Errorf("%s: tracing let a command read %q", name, out)
		}
	}
}

func TestReportSaysWhenItIsCut(t *testing.T) {
	f := newFixture(t, nil)
	f.passes("for i in $(seq 300); do : > f$i; done")
	if _, exit := f.run("cat f*"); !exit.UsedMore || exit.ChangedMore || len(exit.Used) >= 300 {
		t.Errorf("more %v, of %d", exit.UsedMore, len(exit.Used))
	}
}

func TestKilledCommandKeepsItsTrace(t *testing.T) {
	f := newFixture(t, nil)
	c := f.shell("touch ready steady; while :; do cat readme; done")
	c.Trace = true
	p := f.start(c)
	eventually(t, "it runs", func() bool { return exists(f.work + "/steady") })
	p.Kill()
	if exit := f.wait(p); !slices.Contains(exit.Changed, f.work+"/ready") {
		t.Errorf("%+v", exit)
	}
}

func TestUnderAnotherListener(t *testing.T) {
	if os.Getenv("SANDBOX_TEST_NESTED") != "" {
		f := fixtureIn(t, testenv.Dir(t), nil)
		_, err := Open(f.plan)
		f.plan.Rules = nil
		fmt.Println(errors.Is(err, ErrNoSupervisor), f.passes("cat readme"))
		return
	}
	newFixture(t, nil)
	host := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	host.Env = append(os.Environ(), "SANDBOX_TEST_NESTED=1")
	var out []byte
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // so that the filter ends with this goroutine
		err := kernel.ForbidNewPrivileges()
		if err == nil {
			var listener int
			listener, err = kernel.Allow().Install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
			defer kernel.CloseFDs(listener)
		}
		if err == nil {
			out, err = host.CombinedOutput()
		}
		done <- err
	}()
	if err := <-done; err != nil || !strings.Contains(string(out), "true hello") {
		t.Errorf("got %v, %s", err, out)
	}
}
