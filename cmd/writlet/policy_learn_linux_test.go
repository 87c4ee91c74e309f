package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// Each project's test reads a fixture, asks a server at $SERVER, and writes a report.
var learntProjects = map[string]struct {
	command []string
	files   map[string]string
}{
	"go": {[]string{"go", "test", "-count=1", "-vet=off", "./..."}, map[string]string{
		"go.mod":       "module example.com/shop\n\ngo 1.21\n",
		"shop/shop.go": "package shop\n\nconst Want = \"fixture\"\n",
		"shop/shop_test.go": `package shop
import ("os"; "strconv"; "strings"; "syscall"; "testing") // net takes long to build
func Test(t *testing.T) {
	data, _ := os.ReadFile("../data/in.txt")
	port, _ := strconv.Atoi(strings.Split(os.Getenv("SERVER"), ":")[1])
	fd, _ := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	err := syscall.Connect(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	if err != nil || string(data) != Want { t.Fatal(err) }
	conn := os.NewFile(uintptr(fd), "")
	conn.WriteString("GET / HTTP/1.0\r\n\r\n")
	if _, err := conn.Read(data); err != nil { t.Fatal(err) }
	if err := os.WriteFile("../out/report", data, 0o644); err != nil { t.Fatal(err) }
}`,
	}},
	"python": {[]string{"python3", "-m", "unittest", "discover"}, map[string]string{
		"shop/__init__.py":  "WANT = 'fixture'\n",
		"tests/__init__.py": "",
		"tests/test_shop.py": `import os, unittest, urllib.request, shop
class Test(unittest.TestCase):
    def test(self):
        with open('data/in.txt') as f: self.assertEqual(f.read(), shop.WANT)
        with urllib.request.urlopen('http://' + os.environ['SERVER']) as r, open('out/report', 'wb') as f: f.write(r.read())
`,
	}},
	"node": {[]string{"npm", "test"}, map[string]string{
		"package.json":               `{"name": "shop", "scripts": {"test": "node --test"}}`,
		"node_modules/want/index.js": "module.exports = 'fixture'\n",
		"test/shop.test.js": `const fs = require('fs')
require('node:test')('shop', async () => {
  require('assert').equal(fs.readFileSync('data/in.txt', 'utf8'), require('want'))
  fs.writeFileSync('out/report', await (await fetch('http://' + process.env.SERVER)).text())
})`,
	}},
}

func TestLearntPolicyFitsTheRun(t *testing.T) {
	var hosts [2]string
	for i := range hosts {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "answer")
		}))
		defer server.Close()
		hosts[i] = server.Listener.Addr().String()
	}
	for name, project := range learntProjects {
		t.Run(name, func(t *testing.T) {
			if name == "go" && testing.Short() {
				t.Skip("it may have to build the standard library")
			}
			testenv.Program(t, project.command[0])
			testenv.Program(t, "python3")
			a := newAccount(t, nil)
			a.env = append(testenv.WarmGo(t),
				"PATH="+os.Getenv("PATH"), "SERVER="+hosts[0], "WRITLET_HOME="+a.dir+"/state")
			work, wide, learnt := a.dir+"/work", a.dir+"/wide.yaml", a.dir+"/learnt.yaml"
			testenv.Write(t, work, project.files)
			testenv.Write(t, work,
				map[string]string{"data/in.txt": "fixture", "out/.keep": "", "private/notes": "unused"})
			testenv.Write(t, a.dir, map[string]string{
				"wide.yaml": fmt.Sprintf("files: {write: .}\nexec: {programs: any, env: SERVER}\nnet: {allow: "+
					"[%q, %q]}", hosts[0], hosts[1]),
			})
			under := func(policy string, args ...string) []string {
				return append([]string{"run", "-p", policy}, args...)
			}

			a.expect(0, "", "writlet", under(wide, append([]string{"--trace", "--"}, project.command...)...)...)
			a.expect(0, " 0 failed", "writlet", "log", "verify")
			text, status := a.run("writlet", "policy", "learn", "-p", wide)
			t.Log(text)
			if status != 0 || strings.Contains(text, "not traced") ||
				!strings.Contains(text, hosts[1]+`" was not used`) {
				t.Fatalf("learn gave status %d", status)
			}
			testenv.Write(t, a.dir, map[string]string{"learnt.yaml": text})
			a.expect(0, "^lost ", "writlet", "policy", "diff", wide, learnt)

			if err := os.Remove(work + "/out/report"); err != nil {
				t.Fatal(err)
			}
			a.expect(0, "", "writlet", under(learnt, project.command...)...)
			if _, err := os.Stat(work + "/out/report"); err != nil {
				t.Errorf("the test did not run again: %v", err)
			}

			// Each probe works on what the run used, so it is not the program that is refused.
			for _, probe := range []struct{ kind, used, unused string }{
				{"read", "data/in.txt", "private/notes"}, {"write", "out/more", "data/in.txt"},
				{"connect", hosts[0], hosts[1]},
			} {
				a.expect(0, "", "writlet", under(learnt, probeIn(name, probe.kind, probe.used)...)...)
				a.expect(1, "", "writlet", under(learnt, probeIn(name, probe.kind, probe.unused)...)...)
				a.expect(0, "", "writlet", under(wide, probeIn(name, probe.kind, probe.unused)...)...)
			}
		})
	}
}

// probeIn returns a command that a project's policy can run, and that exits with 1
// unless it can read or append to a file, or connect.
func probeIn(project, kind, target string) []string {
	if project == "node" {
		return []string{"node", "-e", map[string]string{
			"read": "fs.readFileSync(process.argv[1])", "write": "fs.appendFileSync(process.argv[1], '')",
			"connect": "fetch('http://' + process.argv[1])",
		}[kind], target}
	}
	return []string{"python3", "-c", "import sys, urllib.request; " + map[string]string{
		"read": "open(sys.argv[1])", "write": "open(sys.argv[1], 'a')",
		"connect": "urllib.request.urlopen('http://' + sys.argv[1])",
	}[kind], target}
}
