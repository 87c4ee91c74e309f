package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// The TypeScript SDK's first major version speaks the older revision, and its second the newer.
func onBothRevisions(t *testing.T, test func(m *mcpSite, revision string)) {
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) { test(newMCPSite(t), revision) })
	}
}

// An mcpSite is a scratch folder that holds a workspace, a home and the state.
type mcpSite struct {
	*testing.T
	dir, work, node string
}

func needSandbox(t *testing.T) {
	if err := sandbox.Probe(); err != nil {
		testenv.Unavailable(t, err.Error())
	}
}

func newMCPSite(t *testing.T) *mcpSite {
	needSandbox(t)
	testenv.Program(t, "node")
	dir := testenv.Dir(t)
	m := &mcpSite{t, dir, dir + "/work", filepath.Join(testenv.Root(), "tools", "mcptool", "testdata", "node")}
	if _, err := os.Stat(m.node + "/node_modules"); err != nil {
		testenv.Unavailable(t, `the TypeScript SDK is not installed; run "npm ci --ignore-scripts" in `+m.node)
	}
	m.put("work/notes.txt", "inside\n")
	m.put("outside.txt", "marker\n")
	m.put("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
	return m
}

func (m *mcpSite) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *mcpSite) put(name, content string) string {
	testenv.Write(m, m.dir, map[string]string{name: content})
	return filepath.Join(m.dir, name)
}

func (m *mcpSite) exists(name string) bool {
	_, err := os.Lstat(filepath.Join(m.dir, name))
	return err == nil
}

func (m *mcpSite) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = m.work, m.Output()
	// so that nothing asks on the terminal of whoever runs the tests
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + m.dir + "/home", "WRITLET_HOME=" + m.dir + "/state", "GOTOOLCHAIN=local",
	}
	return cmd
}

func (m *mcpSite) run(name string, args ...string) string {
	m.Helper()
	out, err := m.command(name, args...).Output()
	m.must(err)
	return string(out)
}

func (m *mcpSite) match(got, pattern string) {
	m.Helper()
	if !regexp.MustCompile(pattern).MatchString(got) {
		m.Fatalf("want %s in:\n%s", pattern, got)
	}
}

type object = map[string]any

// A tsClient is the TypeScript SDK's client, in a process of its own.
type tsClient struct {
	*mcpSite
	in  io.WriteCloser
	out *bufio.Reader
	cmd *exec.Cmd
}

func (m *mcpSite) connect(target object) *tsClient {
	arg, err := json.Marshal(target)
	m.must(err)
	c := &tsClient{mcpSite: m, cmd: m.command("node", m.node+"/client.mjs", string(arg))}
	c.in, err = c.cmd.StdinPipe()
	m.must(err)
	out, err := c.cmd.StdoutPipe()
	m.must(err)
	c.out = bufio.NewReader(out)
	m.must(c.cmd.Start())
	m.Cleanup(c.close)
	return c
}

func (c *tsClient) close() {
	if c.in.Close() == nil {
		c.must(c.cmd.Wait())
	}
}

// step lists the tools if s has no name, and otherwise calls one. The outcome
// begins with any question asked, and then "ok: ", "error: " or "thrown: ".
func (c *tsClient) step(s object) string {
	c.Helper()
	c.must(json.NewEncoder(c.in).Encode(s))
	line, err := c.out.ReadBytes('\n')
	c.must(err)
	var outcome struct {
		IsError       bool
		Text, Thrown  string
		Asked, Faults []string
	}
	c.must(json.Unmarshal(line, &outcome))
	if len(outcome.Faults) > 0 {
		c.Fatalf("the SDK found fault: %q", outcome.Faults)
	}
	asked := strings.Join(append(outcome.Asked, ""), "\n")
	switch {
	case outcome.Thrown != "":
		return asked + "thrown: " + outcome.Thrown
	case outcome.IsError:
		return asked + "error: " + outcome.Text
	}
	return asked + "ok: " + outcome.Text
}

func (c *tsClient) expect(tool string, args object, pattern string) {
	c.Helper()
	c.match(c.step(object{"name": tool, "arguments": args}), "(?s)"+pattern)
}
