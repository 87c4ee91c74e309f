package writlet_test

import (
	"path/filepath"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
)

func TestAShadowPolicysLabelsHearOfSearchesAndCommands(t *testing.T) {
	const grants = "files: {write: .}\nexec: {programs: any, toolchains: []}\ntools: {refund: any}\n"
	c := shopConfig(t, grants)
	c.Shadow, c.Exec.CacheDir = filepath.Join(c.Workspace, "next.yaml"), testenv.Dir(t)
	testenv.Write(t, c.Workspace, map[string]string{"crm/list": "private", "notes/a": "", "next.yaml": grants +
		"flow: {customers: {from: {files: crm/}, then: {files: {write: notes/}, exec: {programs: any}}}}"})
	s := openShop(t, c)
	ctx := s.as("u1@acme")
	noted := func(after string, want int) {
		t.Helper()
		if notes := s.records(provenance.Filter{Tool: "shadow.denied"}); len(notes) != want {
			t.Errorf("after %s, %d notes, want %d", after, len(notes), want)
		}
	}
	run := func(script string, isTraced bool) {
		cmd := s.Command(ctx, "sh", "-c", script)
		cmd.Trace = isTraced
		_, err := cmd.CombinedOutput()
		ok(t, err)
	}
	run("echo >a", false)
	s.builtin(ctx, "grep", `{"pattern": "private"}`)
	run("echo >notes/b", false)
	noted("what the policy allows", 0)
	run("echo >b", false)
	noted("a change outside then", 1)

	ctx = s.as("u2@acme")
	run("cat crm/list >notes/c", true)
	noted("a traced read", 1)
	s.gets("", ctx, "{}")
	noted("a call after it", 2)
}

func TestAShadowPolicyJudgesAnUntracedCommandsChanges(t *testing.T) {
	const grants = "exec: {programs: any, toolchains: []}\n"
	c := shopConfig(t, grants+"files: {write: .}")
	c.Shadow, c.Exec.CacheDir = filepath.Join(c.Workspace, "next.yaml"), testenv.Dir(t)
	testenv.Write(t, c.Workspace, map[string]string{
		"notes/a": "", "next.yaml": grants + "files: {read: ., edit: notes/}",
	})
	s := openShop(t, c)
	ctx := s.as("u1@acme")
	for want, script := range []string{"echo >notes/a; echo >/tmp/a; echo >/dev/null", "echo >b", "rm notes/a"} {
		ok(t, s.Command(ctx, "sh", "-c", script).Run())
		if notes := s.records(provenance.Filter{Tool: "shadow.denied"}); len(notes) != want {
			t.Errorf("after %q: %+v", script, notes)
		}
	}
}
