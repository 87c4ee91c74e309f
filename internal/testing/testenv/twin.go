package testenv

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// WorksUnconfined fails the test unless a shell script succeeds on a copy of the scratch
// folder top, so that a typo cannot pass for a refusal. The copy stands for top in dir, env
// and the script, which must change nothing outside it.
func WorksUnconfined(t testing.TB, top, dir string, env []string, script string) {
	t.Helper()
	twin := Dir(t) + "/twin"
	if out, err := exec.Command("cp", "-a", top, twin).CombinedOutput(); err != nil {
		t.Fatalf("copying %s: %v\n%s", top, err, out)
	}
	inTwin := strings.NewReplacer(top, twin).Replace
	cmd := exec.Command("sh", "-c", inTwin(script))
	cmd.Dir, cmd.Env = inTwin(dir), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + twin}
	for _, variable := range env {
		cmd.Env = append(cmd.Env, inTwin(variable))
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s fails unconfined too: %v\n%s", script, err, out)
	}
}
