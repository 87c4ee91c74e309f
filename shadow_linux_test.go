package writlet_test

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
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

// shadowed returns a shop with a shadow policy, and a count of that policy's notes.
func shadowed(t *testing.T, c writlet.Config, shadow string) (*shop, func() int) {
	c.Shadow, c.Exec.CacheDir = filepath.Join(c.Workspace, "next.yaml"), testenv.Dir(t)
	testenv.Write(t, c.Workspace, map[string]string{"a": "", "b": "", "next.yaml": shadow})
	s := openShop(t, c)
	return s, func() int { return len(s.records(provenance.Filter{Tool: "shadow.denied"})) }
}

func TestAShadowPolicyAsksAboutAndCountsChangesOnce(t *testing.T) {
	const grants = "exec: {programs: any, toolchains: []}\nfiles: {write: .}\n"
	for _, c := range []struct {
		rule, script string
		want         int
	}{
		{"ask: [fs.delete]", "rm a", 1},
		{"ask: [fs.delete]", "echo >a", 0},
		{"ask: [fs.read]", "true", 1},
		{"limits: {files_deleted: 1}", "rm a b", 1},
		{"limits: {files_deleted: 1}", "echo >c; rm a c", 0},
		{"limits: {bytes_written: 4}", "echo 12345 >a", 1},
		{"limits: {calls: 1}", "echo >a", 0},
	} {
		for _, isStaged := range []bool{false, true} {
			config := shopConfig(t, grants)
			config.Staged = isStaged
			s, notes := shadowed(t, config, grants+c.rule)
			ctx := s.as("u1@acme")
			ok(t, s.Command(ctx, "sh", "-c", c.script).Run())
			if isStaged {
				ok(t, s.Stage().Apply(ctx, nil))
			}
			if got := notes(); got != c.want {
				t.Errorf("%+v, staged %t: %d notes", c, isStaged, got)
			}
		}
	}
}

func TestAShadowLabelHoldsForACommandsConnectionsUnderALaterToken(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	at := server.Listener.Addr().String()
	s, notes := shadowed(t, scratch(t, nil), "files: {write: .}\nexec: {programs: any}\nnet: {allow: '"+at+"'}\n"+
		"flow: {private: {from: {files: a}, then: {exec: {programs: any}}}}")
	ctx := s.Context(t.Context())
	ok(t, s.Reissue(ctx, capability.Net(at)))
	_, err := s.Files().ReadFile(ctx, "a")
	ok(t, err)
	const script = `exec 3<>/dev/tcp/${0/://}; printf 'GET / HTTP/1.0\r\n\r\n' >&3; read <&3`
	ok(t, s.Command(ctx, "bash", "-c", script, at).Run())
	if got := notes(); got != 1 {
		t.Errorf("%d notes", got)
	}
}
