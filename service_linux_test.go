package writlet_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools/exectool"
)

func TestACommandIsHeldToItsConversationsWorkspace(t *testing.T) {
	inTiers(t, func(t *testing.T) {
		c := shopConfig(t, "files: {write: .}\nexec: {programs: any, toolchains: []}")
		c.Exec.CacheDir = testenv.Dir(t)
		w := open(t, c)
		acme, globex := testenv.Dir(t), testenv.Dir(t)
		for _, dir := range []string{c.Workspace, acme, globex} {
			testenv.Write(t, dir, map[string]string{"data": "kept in " + dir, "sub/a": ""})
		}
		// Each script passes in its own workspace, so a failure elsewhere is the sandbox's.
		for _, own := range []string{acme, globex} {
			ctx, done, err := w.Issue(t.Context(), writlet.Identity{Subject: "user-17", Workspace: own})
			ok(t, err)
			child, _, err := w.Delegate(ctx, "part", capability.Read("."), capability.Write("sub"), capability.Exec())
			ok(t, err)
			out, err := w.Command(child, "sh", "-c", "pwd -P; cat data; echo > sub/made").Output()
			if errors.Is(err, exectool.ErrUnavailable) {
				testenv.Unavailable(t, err.Error())
			}
			if err != nil || string(out) != own+"\nkept in "+own {
				t.Fatalf("in %s: %q, %v", own, out, err)
			}
			ok(t, os.Remove(filepath.Join(own, "sub/made")))

			for _, dir := range []string{c.Workspace, acme, globex} {
				out, _ := w.Command(ctx, "sh", "-c", `cat "$0/data"; echo > "$0/made"`, dir).Output()
				wasRead := strings.Contains(string(out), "kept in")
				wasMade := os.Remove(filepath.Join(dir, "made")) == nil
				if wasRead != (dir == own) || wasMade != (dir == own) {
					t.Errorf("from %s, of %s: read %v, made %v", own, dir, wasRead, wasMade)
				}
			}
			done()
		}
	})
}
