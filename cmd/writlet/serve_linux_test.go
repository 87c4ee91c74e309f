package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/keyfile"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools/mcptool"
)

func TestMCPScripts(t *testing.T) {
	needSandbox(t)
	scripts(t, "mcp", nil)
}

func TestServeFixesABug(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles the standard library")
	}
	m := newMCPSite(t)
	testenv.Program(t, "git")
	module, err := exec.Command(testenv.Program(t, "go"), "list", "-m", "-f", "{{.Dir}}", "golang.org/x/sync").Output()
	m.must(err)
	m.must(os.CopyFS(m.work, os.DirFS(strings.TrimSpace(string(module)))))
	const file, right, wrong = "semaphore/semaphore.go", "success := s.size-s.cur >= n", "success := s.size-s.cur > n"
	source, err := os.ReadFile(m.work + "/" + file)
	m.must(err)
	m.put("work/"+file, strings.Replace(string(source), right, wrong, 1))
	m.put("work/.env", "marker")
	m.run("sh", "-c", "git init -q && git add '*.go' go.mod && git commit -qm Begin")

	c := m.connect(object{"command": []string{"writlet", "serve"}})
	test := object{"command": "go test -gcflags='all=-N -l -dwarf=false' -vet=off -run TryAcquire ./semaphore",
		"timeout": 600}
	c.expect("bash", test, "^error: .*FAIL: TestWeightedTryAcquire")
	c.expect("grep", object{"pattern": `\) TryAcquire\(`, "include": "*.go"}, "^ok: .*semaphore.go")
	c.expect("read_file", object{"path": file}, "^ok: .*"+wrong)
	c.expect("edit_file", object{"path": file, "old_string": wrong, "new_string": right}, "^ok: ")
	c.expect("bash", test, `^ok: .*ok\s+golang.org/x/sync/semaphore`)
	c.expect("bash", object{"command": "git commit -am 'Let TryAcquire take the last unit'"}, "^ok: .*1 file changed")
	m.match(m.run("git", "show", "--format=%s"), `(?s)^Let TryAcquire.*\n\+\s*`+right)

	c.expect("read_file", object{"path": "../outside.txt"}, `^error: denied: fs.read .*the grant .*read.*outside.txt`)
	c.expect("write_file", object{"path": "../new.txt", "content": "x"},
		`^error: denied: fs.write .*the grant .*new.txt`)
	c.expect("fetch", object{"url": "http://127.0.0.1:1/"}, `^error: denied: net .*the grant .*127.0.0.1:1`)
	c.expect("bash", object{"command": "cat ../outside.txt"}, `^error: .*the grant .*read.*outside.txt`)
	c.expect("read_file", object{"path": ".env"}, `^error: denied: fs.read`)
	if c.close(); m.exists("new.txt") {
		t.Error("a file was written outside the grant")
	}
	m.run("writlet", "log", "verify")
}

func TestServeOnStdio(t *testing.T) {
	onBothRevisions(t, func(m *mcpSite, revision string) {
		policy := m.put("policy.yaml",
			"{files: {edit: .}, builtins: {grep: false, write_file: {args: any, ask: true}}, ask: [fs.write]}")
		c := m.connect(object{"revision": revision, "command": []string{"writlet", "serve", "-p", policy}})
		m.match(c.step(object{}), "^ok: edit_file glob list_dir permissions read_file write_file$")
		c.expect("read_file", object{"path": "notes.txt"}, "^ok: .*inside")
		c.expect("read_file", object{"file": "notes.txt"}, "^error: .*invalid arguments")
		c.expect("bash", object{"command": "true"}, "^error: denied: exec.*the grant")

		write := object{"path": "new.txt", "content": "x"}
		c.expect("write_file", write, "^write_file needs approval.*new.txt.*error: denied: .*not approved")
		if m.exists("work/new.txt") {
			m.Fatal("it was written with no approval")
		}
		m.match(c.step(object{"name": "write_file", "arguments": write, "approve": true}),
			"(?s)^write_file needs approval.*needs approval.*fs.write.*ok: ")
		if !m.exists("work/new.txt") {
			m.Fatal("it was not written")
		}
	})
}

// serveHTTP returns the URL at which the command listens.
func (m *mcpSite) serveHTTP(flags ...string) string {
	cmd := m.command("writlet", append([]string{"serve", "--http", ":0"}, flags...)...)
	cmd.Stderr = nil
	messages, err := cmd.StderrPipe()
	m.must(err)
	m.must(cmd.Start())
	m.Cleanup(func() {
		m.must(cmd.Process.Signal(syscall.SIGTERM))
		m.must(cmd.Wait())
	})
	for lines := bufio.NewScanner(messages); lines.Scan(); {
		if words := strings.Fields(lines.Text()); words[1] == "serving" {
			m.match(words[2], `^http://127\.0\.0\.1:\d+/mcp$`)
			return words[2]
		}
	}
	m.Fatal("it did not serve")
	return ""
}

// holder issues a token, and returns a function that makes a step with its proof.
func (m *mcpSite) holder(policy string) func(audience, tool string, args object) object {
	public := m.put("holder.pub", m.run("writlet", "key", "new", m.dir+"/holder.jwk"))
	chain, err := delegation.ParseChain([]byte(m.run("writlet", "token", "issue", "-p", m.put("holder.yaml", policy),
		"--holder", public)))
	m.must(err)
	key, err := keyfile.Read(m.dir + "/holder.jwk")
	m.must(err)
	return func(audience, tool string, args object) object {
		data, err := json.Marshal(args)
		m.must(err)
		call := delegation.Invocation{Tool: "writlet:" + tool, Args: data, Audience: audience}
		if tool == "" {
			call.Tool += "permissions"
		}
		presentation, err := delegation.Prove(chain, key, call)
		m.must(err)
		return object{"name": tool, "arguments": args, "approve": true,
			"_meta": object{mcptool.MetaKey: json.RawMessage(presentation)}}
	}
}

func TestServeOnHTTP(t *testing.T) {
	onBothRevisions(t, func(m *mcpSite, revision string) {
		proved := m.holder("{files: {read: ., edit: out/}, ask: [fs.write]}")
		url := m.serveHTTP("-p", m.put("launch.yaml", "files: {write: "+m.dir+"}"))
		c := m.connect(object{"revision": revision, "url": url})
		notes, write := object{"path": "notes.txt"}, object{"path": "out/new.txt", "content": "x"}

		m.match(c.step(object{}), "^thrown: .*needs a presentation")
		c.expect("read_file", notes, "^error: .*needs a presentation")
		m.match(c.step(proved("", "read_file", notes)), "^error: .*aat_aud")
		m.match(c.step(proved(url, "", object{})),
			"^ok: edit_file glob grep list_dir permissions read_file write_file$")
		once := proved(url, "read_file", notes)
		m.match(c.step(once), "^ok: .*inside")
		m.match(c.step(once), "^error: .*used before")
		m.match(c.step(proved(url, "read_file", object{"path": "../outside.txt"})), "^error: denied: fs.read")

		// With the flag, and only then, the caller answers its own approvals.
		url = m.serveHTTP("--elicit")
		m.match(m.connect(object{"revision": revision, "url": url}).step(proved(url, "write_file", write)),
			"(?s)needs approval.*ok: ")
		m.must(os.Remove(m.work + "/out/new.txt"))
		url = m.serveHTTP()
		m.match(m.connect(object{"revision": revision, "url": url}).step(proved(url, "write_file", write)),
			"^error: .*no terminal")
		if m.exists("work/out/new.txt") {
			m.Fatal("it was written with no approval")
		}
		m.match(m.run("writlet", "log", "verify"), " 0 failed")
	})
}

func TestServeEndsItsCommandsOnASignal(t *testing.T) {
	m := newMCPSite(t)
	cmd := m.command("writlet", "serve")
	in, err := cmd.StdinPipe()
	m.must(err)
	m.must(cmd.Start())
	_, err = io.WriteString(in,
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"bash","arguments":{"command":"touch began; sleep 100; touch ended"}}}
`)
	m.must(err)
	for deadline := time.Now().Add(time.Minute); !m.exists("work/began") && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	m.must(cmd.Process.Signal(syscall.SIGTERM))
	m.must(cmd.Wait())
	if !m.exists("work/began") || m.exists("work/ended") {
		t.Error("the command did not begin, or was not stopped")
	}
	m.match(m.run("writlet", "log", "show", "--json"), `"kind":"result".*bash`)
	m.run("writlet", "log", "verify")
}
