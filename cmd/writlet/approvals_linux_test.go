package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// A desk is an mcpSite with a policy, whose client is the Go SDK's and cannot be asked questions.
type desk struct{ *mcpSite }

func newDesk(t *testing.T, policy string) desk {
	dir := testenv.Dir(t)
	d := desk{&mcpSite{T: t, dir: dir, work: dir + "/work"}}
	d.put("work/notes.txt", "inside\n")
	d.put("policy.yaml", policy)
	return d
}

// call makes one call for a subject of acme, to a server that is started for it alone.
func (d desk) call(subject, tool string, args object, flags ...string) string {
	d.Helper()
	serve := []string{"serve", "-p", d.dir + "/policy.yaml", "--subject", subject, "--claim", "tenant=acme"}
	transport := &mcp.CommandTransport{Command: d.command("writlet", append(serve, flags...)...)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(d.Context(), transport, nil)
	d.must(err)
	result, err := session.CallTool(d.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	d.must(errors.Join(err, session.Close()))
	return result.Content[0].(*mcp.TextContent).Text
}

// write fails the test unless the reply is as wanted, and the file is made just if that is no denial.
func (d desk) write(subject, path, want string, flags ...string) string {
	d.Helper()
	reply := d.call(subject, "write_file", object{"path": path, "content": "x"}, flags...)
	d.match(reply, want)
	if wasMade := os.Remove(d.work+"/"+path) == nil; wasMade == strings.HasPrefix(reply, "denied") {
		d.Fatalf("made: %v, after %s", wasMade, reply)
	}
	return reply
}

// waits returns the id of the question that a write leaves.
func (d desk) waits(subject, path string) string {
	d.Helper()
	const want = `^denied: .*waits as question (\w+)`
	return regexp.MustCompile(want).FindStringSubmatch(d.write(subject, path, want))[1]
}

func (d desk) exits(want int, args ...string) {
	d.Helper()
	cmd := d.command("writlet", args...)
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) || cmd.ProcessState.ExitCode() != want {
		d.Fatalf("%q: got %v, want the status %d", args, err, want)
	}
}

func (d desk) questions() []writlet.Question {
	d.Helper()
	var list struct{ Questions []writlet.Question }
	d.must(json.Unmarshal([]byte(d.run("writlet", "approvals", "list", "--json")), &list))
	return list.Questions
}

const written = `^\w+ .*\.txt`

func TestAnApprovalPassesBetweenProcesses(t *testing.T) {
	d := newDesk(t, "files: {write: .}\nbuiltins: {write_file: {ask: {unless: {path: {exact: free.txt}}}}}")
	d.match(d.run("writlet", "approvals", "list", "--json"), `^\{"questions":\[\]\}`)
	d.write("user-17", "free.txt", written)
	id := d.waits("user-17", "a.txt")
	if again := d.waits("user-17", "a.txt"); again != id || len(d.questions()) != 1 {
		t.Fatalf("asking again left %s beside %s", again, id)
	}
	d.match(d.run("writlet", "approvals", "list"), `(?s)^`+id+`  write_file .*"user-17" tenant="acme".*a\.txt`)

	d.exits(statusNo, "approvals", "allow", "unknown")
	d.exits(statusUsage, "approvals", "allow", id, "--by", "")
	d.run("writlet", "approvals", "allow", id, "--by", "staff-1")
	d.exits(statusNo, "approvals", "deny", id)
	d.waits("user-18", "a.txt")
	d.waits("user-17", "b.txt")
	d.write("user-17", "a.txt", written)

	d.run("writlet", "approvals", "deny", d.waits("user-17", "a.txt"), "--by", "staff-2")
	d.write("user-17", "a.txt", `^denied: .*declined by "staff-2"`)
	if left := d.questions(); len(left) != 2 || left[0].Subject != "user-18" || left[0].Claims["tenant"] != "acme" {
		t.Errorf("these wait: %+v", left)
	}

	d.match(d.run("writlet", "log", "verify"), " 0 failed")
	theirs := d.run("writlet", "log", "show", "--subject", "user-17")
	d.match(theirs, `(?s)free\.txt.*given by staff-1.*declined by "staff-2"`)
	other := d.run("writlet", "log", "show", "--subject", "user-18")
	if d.match(other, `a\.txt`); strings.Contains(other, "free.txt") || strings.Contains(other, "staff") {
		t.Errorf("another subject's calls are shown:\n%s", other)
	}
}

func TestARateIsSharedBetweenProcesses(t *testing.T) {
	d := newDesk(t, `files: {write: .}
builtins: {write_file: {max_calls: {max: 2, per: 24h, by: subject}, ask: {unless: {path: {exact: a.txt}}}}}`)
	d.write("user-17", "a.txt", written)
	report := d.call("user-17", "permissions", object{})
	for _, want := range []string{
		"Subject: user-17", "Claim tenant: acme", "Limit on write_file: 2 calls in any 24h for each subject; 1 is left",
		`approval: write_file unless .*a\.txt`,
	} {
		d.match(report, want)
	}
	d.write("user-17", "a.txt", written)
	d.write("user-17", "a.txt", "^denied: .*2 calls")
	d.write("user-18", "a.txt", written)
	d.match(d.run("writlet", "log", "verify"), " 0 failed")
}

func TestAShadowPolicyOnlyLogs(t *testing.T) {
	d := newDesk(t, "files: {edit: .}")
	shadow := d.put("next.yaml", "files: {read: ., edit: kept.txt}")
	d.write("user-17", "kept.txt", written, "--shadow", shadow)
	d.write("user-17", "lost.txt", written, "--shadow", shadow)
	// Nor does a wider one grant anything.
	d.write("user-17", "../out.txt", "^denied", "--shadow", d.put("wide.yaml", "files: {write: "+d.dir+"}"))
	notes := d.run("writlet", "log", "show", "--json", "--tool", "shadow.denied", "--subject", "user-17")
	if d.match(notes, `not_granted.*lost\.txt`); strings.Count(notes, `"shadow.denied"`) != 1 {
		t.Errorf("got:\n%s", notes)
	}
	d.exits(statusUsage, "check", "--shadow", d.put("bad.yaml", "file: {}"), "fs.read", `{"path":"notes.txt"}`)
	d.exits(statusUsage, "check", "--shadow", "", "fs.read", `{"path":"notes.txt"}`)
	d.match(d.run("writlet", "log", "verify"), " 0 failed")
}
