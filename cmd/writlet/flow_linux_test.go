package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestFlowScripts(t *testing.T) {
	needSandbox(t)
	scripts(t, "flow", nil)
}

func TestServeHoldsAParentInAnotherProcessToItsChildsRead(t *testing.T) {
	m := newMCPSite(t)
	m.put("work/data/crm/list", "private")
	policy := m.put("policy.yaml", `{files: {write: .}, exec: {programs: any, toolchains: []},
  flow: {customers: {from: {files: data/crm/}, then: {}, else: deny}}}`)
	held := func(name string) []string {
		return []string{"--token", m.dir + "/" + name, "--key", m.dir + "/" + name + ".key"}
	}
	for _, name := range []string{"parent", "child"} {
		m.put(name+".pub", m.run("writlet", "key", "new", m.dir+"/"+name+".key"))
	}
	m.put("parent", m.run("writlet", "token", "issue", "-p", policy, "--holder", m.dir+"/parent.pub"))
	m.put("child", m.run("writlet", "token", "attenuate", "--token", m.dir+"/parent", "--key", m.dir+"/parent.key",
		"-p", m.put("child.yaml", "files: {read: data}"), "--holder", m.dir+"/child.pub"))
	parent := m.connect(object{"command": append([]string{"writlet", "serve"}, held("parent")...)})
	child := m.connect(object{"command": append([]string{"writlet", "serve"}, held("child")...)})

	parent.expect("write_file", object{"path": "before", "content": "a"}, "^ok: ")
	parent.expect("move_file", object{"source": "data", "destination": "moved"}, `^error: .*"customers"`)
	parent.expect("bash", object{"command": "exec 3>held; sleep 60", "background": true}, "^ok: ")
	parent.expect("bash", object{"command": "until [ -e held ]; do sleep .01; done"}, "^ok: ")
	child.expect("read_file", object{"path": "data/crm/list"}, "^ok: .*private")
	parent.expect("job_output", object{"id": "job-1"}, `"customers"`)
	parent.expect("write_file", object{"path": "after", "content": "a"}, `^error: .*"customers".*crm/list`)
	if m.exists("work/after") || m.exists("work/moved") {
		m.Error("a refused call took effect")
	}
	m.run("writlet", append([]string{"labels", "clear", "customers"}, held("parent")...)...)
	parent.expect("write_file", object{"path": "after", "content": "a"}, "^ok: ")
	parent.close()
	child.close()
	m.run("writlet", "log", "verify")
}

func TestAProxiedServerOutlivesALabel(t *testing.T) {
	m := newMCPSite(t)
	m.put("work/crm/list", "private")
	command := m.proxied(`read_text_file: any, write_file: any, get_file_info: any}
flow: {customers: {from: {files: crm/}, else: deny,
  then: {tools: {read_text_file: any, get_file_info: {args: {path: {vouched: file}}}}}}`,
		"--conversation", "ticket-7", "--vouch", "file="+m.work+"/notes.txt")
	c := m.connect(object{"command": command})
	write := object{"path": m.work + "/new.txt", "content": "a"}
	for range 2 { // a server that has brought the label once brings it again
		c.expect("get_file_info", object{"path": m.work}, "^ok: ")
		c.expect("read_text_file", object{"path": m.work + "/crm/list"}, "^ok: private")
		c.expect("write_file", write, `^error: denied: write_file.*"customers"`)
		c.expect("get_file_info", object{"path": m.work}, `^error: denied: .*"customers"`)
		c.expect("get_file_info", object{"path": m.work + "/notes.txt"}, "^ok: ")
		m.run("writlet", "labels", "clear", "customers", "--conversation", "ticket-7")
	}
	if m.exists("work/new.txt") {
		m.Error("a refused call took effect")
	}
	c.expect("write_file", write, "^ok: ")
	c.close()
	m.run("writlet", "log", "verify")
}

func TestAProxiedServerThatHasWrittenStillAnswersAfterALabel(t *testing.T) {
	m := newMCPSite(t)
	c := m.connect(object{"command": m.proxied(`read_text_file: any, write_file: any}
flow: {untrusted: {from: {tools: read_text_file}, then: {tools: {read_text_file: any}}, else: deny}`)})
	write := object{"path": m.work + "/new.txt", "content": "a"}
	c.expect("write_file", write, "^ok: ")
	for range 2 {
		c.expect("read_text_file", object{"path": m.work + "/notes.txt"}, "^ok: inside")
		c.expect("write_file", write, `^error: denied: .*"untrusted"`)
	}
	c.close()
	m.run("writlet", "log", "verify")
}

func TestARemoteServerOutlivesALabel(t *testing.T) {
	m := newMCPSite(t)
	host := m.remoteServer()
	policy := m.put("policy.yaml", fmt.Sprintf(`{net: {allow: [%[1]q]}, secrets: {KEY: {hosts: [%[1]q]}},
  tools: {greet: any, erase: any}, flow: {untrusted: {from: {tools: greet}, then: {tools: {greet: any}}}}}`, host))
	command := []string{
		"env", "KEY=" + remoteBearer, "writlet", "proxy", "-p", policy, "--conversation", "c",
		"--", "http://" + host + "/mcp",
	}
	c := m.connect(object{"command": command})
	c.expect("erase", nil, "^ok: erased")
	for range 2 {
		c.expect("greet", nil, "^ok: hello")
		c.expect("erase", nil, `^erase needs approval.*"untrusted".*error: denied`)
		if got := c.step(object{"name": "erase", "approve": true}); !strings.HasSuffix(got, "ok: erased") {
			m.Errorf("once it was approved, it gave %s", got)
		}
		c.close()
		c = m.connect(object{"command": command})
	}
	c.close()
	m.run("writlet", "log", "verify")
}
