// Package testenv tells tests what this machine offers.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// QuickGo is the setting for a test that has Go build its standard library with a cold
// cache, and does not care how fast the result runs.
const QuickGo = "GOFLAGS='-gcflags=all=-N -l -dwarf=false'"

// WarmGo returns the variables with which Go builds from the cache that this test was built in.
func WarmGo(t testing.TB) []string {
	out, err := exec.Command(Program(t, "go"), "env", "GOCACHE", "GOFLAGS").Output()
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(string(out), "\n")
	return []string{"GOCACHE=" + lines[0], "GOFLAGS=" + lines[1]}
}

// Unavailable skips a test that this machine cannot run. Under CI it fails
// instead, so that a broken runner cannot pass by running nothing.
func Unavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("cannot run here, and CI is set: %s", reason)
	}
	t.Skip(reason)
}

// Program returns the path of a program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Unavailable(t, name+" is not installed")
	}
	return path
}

// Root returns the folder that holds the project's go.mod.
func Root() string { return root }

// root is found before any test can change folder, and not by this file's name, which -trimpath hides.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".ci", "run")); err == nil {
			break
		}
	}
	return dir
}()

// PublicData reads a file of other people's test data. It is kept beside the
// project and not in it, and no script can install it, so a plain clone skips the
// tests that need it, under CI too.
func PublicData(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(Root(), "..", "shared", "data", name))
	if err != nil {
		t.Skip("public test data is missing: " + err.Error())
	}
	return data
}

// Dir returns a scratch folder whose path holds no symlink.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// Write creates files under dir, with their folders, from slash-separated
// names and contents.
func Write(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
