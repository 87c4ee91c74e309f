//go:build linux

package toolchain

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// Each of this machine's toolchains is asked where it keeps its files, with
// nothing but a Setup's variables and home.
func TestInstalledToolchains(t *testing.T) {
	for name, question := range map[string]string{
		"git":    "git --exec-path",
		"go":     "go env GOROOT GOTOOLDIR",
		"python": `python3 -c 'import os, sys; print(sys.executable); print(os.__file__)'`,
		"node":   "node -p process.execPath && npm root -g",
		"c":      "cc -print-libgcc-file-name",
		"rust":   "cargo --version >&2 && rustc --print sysroot",
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Program(t, strings.Fields(question)[0])
			workspace, home, cache := testenv.Dir(t), testenv.Dir(t), testenv.Dir(t)
			e := effectsOf(t, NewHost(workspace))
			setup, err := NewHost(workspace).Setup(e, home, cache)
			if err != nil || !slices.Contains(e.Toolchains, name) {
				t.Fatalf("found %v, %v", e.Toolchains, err)
			}
			testenv.Write(t, home, setup.Files)
			for link, target := range setup.HomeLinks {
				if err := os.Symlink(target, filepath.Join(home, link)); err != nil {
					t.Fatal(err)
				}
			}
			cmd := exec.Command("/bin/sh", "-c", question)
			cmd.Dir, cmd.Env, cmd.Stderr = workspace, setup.Env, t.Output()
			out, err := cmd.Output()
			if err != nil || len(out) == 0 {
				t.Fatalf("%s: %v", question, err)
			}
			for line := range strings.Lines(string(out)) {
				if at, err := NewHost("").view.Resolve(strings.TrimSpace(line)); err != nil ||
					!e.ToolchainPaths.Contains(at.Path, false) {
					t.Errorf("%s is not granted: %v", at.Path, err)
				}
			}
		})
	}
}

func TestLoaderIsAHelper(t *testing.T) {
	h := NewHost("")
	loader := h.interpreters("/bin/sh")
	if len(loader) == 0 {
		testenv.Unavailable(t, "/bin/sh is not dynamically linked")
	}
	want, err := filepath.EvalSymlinks(loader[0])
	got := h.Helpers(nil, nil)
	if err != nil || !strings.HasPrefix(filepath.Base(want), "ld-") || !slices.Contains(got, want) {
		t.Errorf("helpers are %v, and the loader is %s: %v", got, want, err)
	}
}
