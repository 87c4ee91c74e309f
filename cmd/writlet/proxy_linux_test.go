package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// filesystemServer is started on the whole scratch folder, of which the workspace is a part.
func (m *mcpSite) filesystemServer() []string {
	return []string{"node", m.node + "/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js", m.dir}
}

func (m *mcpSite) proxied(grants string, flags ...string) []string {
	policy := m.put("policy.yaml",
		fmt.Sprintf("files: {read: %q, write: .}\nexec: {programs: [node], toolchains: [node]}\ntools: {%s}",
			m.node, grants))
	return append(append(append([]string{"writlet", "proxy", "-p", policy}, flags...), "--"), m.filesystemServer()...)
}

func TestProxyConfinesTheFilesystemServer(t *testing.T) {
	onBothRevisions(t, func(m *mcpSite, revision string) {
		m.put("work/.env", "marker")
		m.must(os.Symlink(m.dir+"/outside.txt", m.work+"/link"))
		bare := m.connect(object{"command": m.filesystemServer()})
		c := m.connect(object{"revision": revision,
			"command": m.proxied("read_text_file: any, write_file: any, list_directory: any", "--sensitive",
				"content")})
		m.match(c.step(object{}), "^ok: list_directory read_text_file write_file$")
		c.expect("read_text_file", object{"path": m.work + "/notes.txt"}, "^ok: inside")

		for _, path := range []string{m.dir + "/outside.txt", m.work + "/../outside.txt", m.work + "/link"} {
			bare.expect("read_text_file", object{"path": path}, "^ok: marker")
			c.expect("read_text_file", object{"path": path}, "^error: ")
		}
		bare.expect("read_text_file", object{"path": m.work + "/.env"}, "^ok: marker")
		c.expect("read_text_file", object{"path": m.work + "/.env"}, "^ok: # Writlet hides this file")
		bare.expect("list_directory", object{"path": m.dir}, "outside.txt.*state")
		got := c.step(object{"name": "list_directory", "arguments": object{"path": m.dir}})
		if strings.Contains(got, "outside.txt") || strings.Contains(got, "state") {
			m.Errorf("the server can list what is outside: %s", got)
		}
		c.expect("write_file", object{"path": m.work + "/new.txt", "content": "private words"}, "^ok: ")
		c.expect("write_file", object{"path": m.dir + "/new.txt", "content": "private words"}, "^error: ")
		c.expect("move_file", object{"source": m.work + "/new.txt", "destination": m.work + "/moved.txt"},
			"^error: denied: move_file.*the grant")
		if !m.exists("work/new.txt") || m.exists("new.txt") || m.exists("work/moved.txt") {
			m.Error("the files are not as the calls that passed would leave them")
		}

		c.close()
		log := m.run("writlet", "log", "show", "--json")
		if m.match(log, `"tool":"move_file".*"denied"`); strings.Contains(log, "private words") {
			m.Error("a sensitive argument is in the log")
		}
		m.run("writlet", "log", "verify")
	})
}

func TestProxyAsksThroughTheClient(t *testing.T) {
	onBothRevisions(t, func(m *mcpSite, revision string) {
		c := m.connect(object{"revision": revision,
			"command": m.proxied("read_text_file: {args: {path: any}, ask: true}")})
		notes := object{"path": m.work + "/notes.txt"}
		c.expect("read_text_file", notes, "^read_text_file needs approval.*error: denied")
		m.match(c.step(object{"name": "read_text_file", "arguments": notes, "approve": true}),
			"(?s)^read_text_file needs approval.*ok: inside")
	})
}

func TestClientsRootsWidenNothing(t *testing.T) {
	m := newMCPSite(t)
	c := m.connect(object{"roots": []string{"file:///"},
		"command": m.proxied("read_text_file: any, list_allowed_directories: any, roots/list: any")})
	for range 1000 { // the server takes them up in its own time
		if strings.HasSuffix(c.step(object{"name": "list_allowed_directories"}), "\n/") {
			break
		}
	}
	c.expect("list_allowed_directories", nil, "\n/$")
	c.expect("read_text_file", object{"path": m.dir + "/outside.txt"}, "^error: ")
}
