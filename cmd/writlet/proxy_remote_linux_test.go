package main

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const remoteBearer = "the-real-bearer-value"

// remoteServer starts the TypeScript SDK's server, and returns its host and port.
func (m *mcpSite) remoteServer() string {
	server := m.command("node", m.node+"/remote.mjs", remoteBearer)
	in, err := server.StdinPipe()
	m.must(err)
	out, err := server.StdoutPipe()
	m.must(err)
	m.must(server.Start())
	m.Cleanup(func() {
		m.must(in.Close())
		m.must(server.Wait())
	})
	var port int
	_, err = fmt.Fscan(out, &port)
	m.must(err)
	return fmt.Sprintf("127.0.0.1:%d", port)
}

func TestProxyGuardsARemoteServer(t *testing.T) {
	onBothRevisions(t, func(m *mcpSite, revision string) {
		host := m.remoteServer()
		policy := m.put("policy.yaml", fmt.Sprintf("net: {allow: [%[1]q]}\nsecrets: {KEY: {hosts: [%[1]q]}}\n"+
			"tools: {greet: any, ask: any, elicitation/create: any}", host))
		url := "http://" + host + "/mcp"
		command := []string{"env", "KEY=" + remoteBearer, "writlet", "proxy", "-p", policy, "--", url + "?key=private"}
		c := m.connect(object{"revision": revision, "command": command})
		m.match(c.step(object{}), "^ok: ask greet$")
		c.expect("greet", nil, "^ok: hello")
		c.expect("erase", nil, "^error: denied")
		c.expect("ask", nil, `^The server asks: Well\?.ok: decline`)
		c.close()

		pins, log := m.run("writlet", "proxy", "pins"), m.run("writlet", "log", "show", "--json")
		m.match(pins, "^"+url+"\n  ask sha256:")
		m.match(log, `"name":"secret","target":"KEY"`)
		if strings.Contains(pins+log, remoteBearer) || strings.Contains(pins+log, "private") {
			m.Errorf("a credential is in %s%s", pins, log)
		}
		m.run("writlet", "log", "verify")
	})
}

func TestTheBrowserGetsTheURLAsOneWord(t *testing.T) {
	m := &mcpSite{T: t, dir: t.TempDir()}
	t.Setenv("BROWSER", "sh "+m.put("browser", `touch "$(dirname "$0")/$1"`))
	const page = "a b&c;$d"
	openInBrowser(page)
	for deadline := time.Now().Add(time.Minute); !m.exists(page); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the browser was not given it")
		}
	}
}
