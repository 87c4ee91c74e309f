package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

const scratchVariable = "WRITLET_TEST_SCRATCH_HOME"

// inScratchHome runs the test again in a mount namespace of its own, where /home
// is an empty scratch folder. It reports whether this is that process.
func inScratchHome(t *testing.T, args ...string) bool {
	if scratch := os.Getenv(scratchVariable); scratch != "" {
		check(t, syscall.Mount(scratch, filepath.Dir(userHome), "", syscall.MS_BIND, ""))
		check(t, os.Mkdir(userHome, 0o755))
		return true
	}
	cmd := exec.Command(must(os.Executable()), append(args, "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")...)
	cmd.Env = []string{scratchVariable + "=" + t.TempDir(), "HOME=" + userHome, "PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	switch out, err := cmd.CombinedOutput(); {
	case cmd.ProcessState == nil:
		testenv.Unavailable(t, "no user namespace: "+err.Error())
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}
