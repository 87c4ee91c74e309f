package toolset

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestReadingWhatACommandLeftInTmp(t *testing.T) {
	for _, tier := range []string{"", "basic"} {
		t.Run("tier "+tier, func(t *testing.T) {
			t.Setenv(sandbox.TierVariable, tier)
			d := newDesk(t, map[string]string{".env": secret, "../outside": secret}).withShell()
			tmp := d.says("bash", args{"command": `cd $TMPDIR && printf %s $PWD && echo left > out && mkfifo fifo && ` +
				`ln -s "$OLDPWD/.env" link && ln -s "$OLDPWD" folder`})
			d.gives("read_file", args{"path": tmp + "/out"}, "1\tleft\n")
			must(t, d.tool("read_file").Check(d.ctx, args{"path": tmp + "/out"}.json()))
			holds(t, d.log(), "read_file.own")

			// The workspace is mounted in the private /tmp if the host has it in its own.
			for _, name := range []string{
				tmp + "/link", tmp + "/folder/.env", tmp + "/fifo", tmp + "/absent", d.work + "/.env", "../outside",
			} {
				d.denies("read_file", args{"path": name})
			}
			other := d.withShell()
			other.says("bash", args{"command": "true"})
			other.denies("read_file", args{"path": tmp + "/out"})
		})
	}
}

const ownServer = `
import http.server, sys, urllib.parse
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        to = urllib.parse.urlparse(self.path).query
        self.send_response(302 if to.startswith("http") else 200)
        self.send_header("Location", to)
        self.end_headers()
        self.wfile.write(b"from the task")
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
open("/tmp/ready", "w")
server.serve_forever()
`

func TestFetchingFromTheTasksOwnServer(t *testing.T) {
	if _, err := os.Stat("/usr/bin/python3"); err != nil {
		testenv.Unavailable(t, "/usr/bin/python3 is missing")
	}
	// The host has a server at the same port, which no token here grants.
	var reached atomic.Int64
	hosts := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer hosts.Close()
	granted := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/open/back" {
			http.Redirect(w, r, hosts.URL, http.StatusFound)
		}
		fmt.Fprint(w, "from outside")
	}))
	defer granted.Close()
	grants := []capability.Request{
		capability.Write("."), {Exec: true, Toolchains: []string{}}, capability.Net("GET " + granted.URL + "/open"),
	}
	d := newDesk(t, map[string]string{"server.py": ownServer}).withShell().with(grants...)
	d.denies("fetch", args{"url": hosts.URL})

	port := hosts.Listener.Addr().(*net.TCPAddr).Port
	d.says("bash", args{"command": fmt.Sprint("/usr/bin/python3 server.py ", port), "background": true})
	d.says("bash", args{"command": "until [ -e /tmp/ready ]; do sleep 0.01; done"})
	d.says("fetch", args{"url": hosts.URL + "/page?" + secret}, "HTTP 200", "from the task")
	d.says("fetch", args{"url": strings.Replace(hosts.URL, "127.0.0.1", "localhost", 1)}, "from the task")
	holds(t, d.log(), "GET "+hosts.URL+"/page")
	lacks(t, d.log(), secret)

	d.says("fetch", args{"url": hosts.URL + "/?" + granted.URL + "/open"}, "from outside")
	for _, url := range []string{
		granted.URL + "/closed", hosts.URL + "/?" + granted.URL + "/closed", granted.URL + "/open/back",
	} {
		text, _ := d.call("fetch", args{"url": url})
		holds(t, text, "denied: net")
	}
	d.with(grants...).denies("fetch", args{"url": hosts.URL})
	d.says("job_kill", args{"id": "job-1"})
	d.denies("fetch", args{"url": hosts.URL})
	if reached.Load() != 0 {
		t.Error("the host's server was reached")
	}
}
