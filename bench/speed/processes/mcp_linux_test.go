package processes

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writlet/writlet/bench/internal/paired"
)

const (
	// lastLine ends the file that is read, which is 64 lines of 64 bytes.
	lastLine = "This is the last line of the file, and each answer must hold it"
	// warmUpCalls lets Node compile the reference server's hot code.
	warmUpCalls = 2000
)

// BenchmarkMCPRead reads a text file of 4 KiB, one call at a time, from a server
// that is already running on standard input and output.
//
//   - reference is the MCP project's filesystem server, with no guard and no log.
//   - serve is "writlet serve", which checks and logs the call and the read.
//   - proxy is "writlet proxy" in front of the reference server, which it confines.
//     For each call it lists the server's tools to compare them with their pins, and
//     syncs the log, since it cannot know that someone else's tool only reads.
func BenchmarkMCPRead(b *testing.B) {
	needSandbox(b)
	server := nodePeer(b, "mcp-server-filesystem")
	d := newDesk(b, smallWorkspace)
	server = append(server, d.work)
	d.write("text", strings.Repeat(strings.Repeat("word ", 12)+"end\n", 63)+lastLine+"\n")
	policy := filepath.Join(d.home, "policy.yaml")
	must(b, os.WriteFile(policy, fmt.Appendf(nil,
		"version: 1\nfiles: {read: [., %q]}\nexec: {programs: [node]}\ntools: {read_text_file: any}\n", nodeModules(b)), 0o600))
	proxy := append([]string{"proxy", "-p", policy, "--"}, server...)

	side := func(name, tool string, cmd *exec.Cmd) paired.Side {
		c := connect(b, cmd)
		params := fmt.Sprintf(`{"name":%q,"arguments":{"path":%q}}`, tool, filepath.Join(d.work, "text"))
		read := func() error { return c.call("tools/call", params, lastLine) }
		for range warmUpCalls {
			must(b, read())
		}
		return paired.Side{Name: name, Run: read}
	}
	paired.Compare(b, 20,
		side("reference", "read_text_file", d.command(server...)),
		side("serve", "read_file", d.writlet(onDisk(b), "serve")),
		side("proxy", "read_text_file", d.writlet(onDisk(b), proxy...)),
		side("proxy-tmpfs", "read_text_file", d.writlet(inMemory(b), proxy...)))
}

// A client does the least that MCP allows, so that its own time does not bring
// the ratios closer to one.
type client struct {
	in     io.Writer
	out    *bufio.Reader
	lastID int
}

func connect(b *testing.B, server *exec.Cmd) *client {
	b.Helper()
	in, err := server.StdinPipe()
	must(b, err)
	out, err := server.StdoutPipe()
	must(b, err)
	var stderr bytes.Buffer
	server.Stderr = &stderr
	must(b, server.Start())
	b.Cleanup(func() {
		_ = in.Close() // which ends it
		if err := server.Wait(); err != nil {
			b.Errorf("%s: %v\n%s", server, err, &stderr)
		}
	})
	c := &client{in: in, out: bufio.NewReaderSize(out, 64<<10)}
	must(b, c.call("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`, "serverInfo"))
	_, err = fmt.Fprintln(in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	must(b, err)
	return c
}

// call sends a request, and fails unless the answer holds want.
func (c *client) call(method, params, want string) error {
	c.lastID++
	if _, err := fmt.Fprintf(c.in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", c.lastID, method, params); err != nil {
		return err
	}
	answer, err := c.out.ReadSlice('\n')
	if err == nil && !bytes.Contains(answer, []byte(want)) {
		err = fmt.Errorf("%s was answered with %.500s", method, answer)
	}
	return err
}
