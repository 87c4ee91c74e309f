package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/writlet/writlet/internal/sandbox/kernel"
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
		if name, ok := strings.CutPrefix(use.Path, f.work+"/"); ok {
			line := []string{Read: "read ", Write: "write ", Delete: "delete ", Run: "run "}[use.Verb] + name
			if use.IsDir {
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
			"write dir/", "delete gone", "write kept", "delete link", "read listed/", "write made", "write mode", "write new/", "delete old/",
			"write pointer", "read readme", "read sub/a", "read sub/b", "read tool", "run tool",
		}
		if diff := cmp.Diff(want, got); diff != "" || more {
			t.Errorf("%s: more %v\n%s", name, more, diff)
		}
		if _, exit := f.run("cat readme"); exit.Used != nil {
			t.Errorf("%s: the next command was traced too", name)
		}
		c := f.shell("cat $OUTSIDE/file")
		c.Trace = true
		if out, exit := f.runCommand(c); exit.Code == 0 {
			t.Errorf("%s: tracing let a command read %q", name, out)
		}
	}
}

func TestTraceSaysWhenItIsCut(t *testing.T) {
	saved := maxUses
	defer func() { maxUses = saved }()
	maxUses = 20
	if got, more := newFixture(t, nil).traced("for i in $(seq 30); do : > f$i; done"); !more || len(got) > maxUses {
		t.Errorf("more %v, %q", more, got)
	}
}

func TestKilledCommandKeepsItsTrace(t *testing.T) {
	f := newFixture(t, nil)
	c := f.shell("touch ready; while :; do cat readme; done")
	c.Trace = true
	p := f.start(c)
	eventually(t, "it runs", func() bool { return exists(f.work + "/ready") })
	p.Kill()
	if exit := f.wait(p); !slices.Contains(exit.Used, Use{Write, f.work + "/ready", false}) {
		t.Errorf("%+v", exit)
	}
}

func TestTraceUnderAnotherListener(t *testing.T) {
	f := newFixture(t, nil)
	if os.Getenv("SANDBOX_TEST_NESTED") != "" {
		f.passes("true")
		c := f.shell("touch ran")
		c.Trace = true
		_, err := f.space.Start(c)
		fmt.Println(err, exists(f.work+"/ran"))
		return
	}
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
	if err := <-done; err != nil || !strings.Contains(string(out), kernel.ErrTraced.Error()+" false") {
		t.Errorf("got %v, %s", err, out)
	}
}
