package testenv

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// AgainAsOrdinaryUser has root run the tests that match pattern again as another user, with
// -short and a copy of the files named.
func AgainAsOrdinaryUser(t *testing.T, pattern string, files ...string) {
	if testing.Short() || os.Getuid() != 0 {
		t.Skip("this is that run, or -short was given, or the user is an ordinary one")
	}
	dir, err := os.MkdirTemp("", "u")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	const install = `cp "$0" "$1/test" && dir=$1 && shift && for f; do cp -r "$f" "$dir"; done && chmod -R a+rwX "$dir"`
	if out, err := exec.Command("sh",
		append([]string{"-c", install, os.Args[0], dir}, files...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	cmd := exec.Command(dir+"/test", "-test.short", "-test.run="+pattern)
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + dir, "CI=" + os.Getenv("CI"), "GOCOVERDIR=" + dir}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
