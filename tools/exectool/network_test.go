package exectool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/nettest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/nettool"
)

// online gives the fixture's runner a make-believe internet, in which the host
// has a secret.
func (f *fixture) online() *nettest.World {
	world := nettest.New(f.t)
	world.Setenv("API_TOKEN", secret)
	testenv.Write(f.t, f.outside, map[string]string{"roots.pem": string(world.RootPEM())})
	world.Setenv("SSL_CERT_FILE", f.outside+"/roots.pem")
	config := f.runner.config
	config.Net = nettool.Config(world.Config())
	must(f.t, f.runner.Close())
	f.runner = New(f.Guard, config)
	return world
}

func bound(hosts ...string) capability.Request {
	return capability.Request{Secrets: map[string][]string{"API_TOKEN": hosts}}
}

// registry has what each client asks for, behind a password.
func (f *fixture) registry() http.HandlerFunc {
	f.bare(`cd $OUTSIDE; git init -q repo; cd repo; echo 1.2.3 >version; git add .; git commit -qm first`)
	git := &cgi.Handler{Path: testenv.Program(f.t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + f.outside, "GIT_HTTP_EXPORT_ALL=1"}}
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") == "":
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/repo/"):
			git.ServeHTTP(w, r)
		case strings.HasSuffix(r.URL.Path, "/@v/list"):
			fmt.Fprintln(w, "v1.2.3")
		case strings.HasSuffix(r.URL.Path, ".mod"):
			fmt.Fprintln(w, "module example.com/m")
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"Version":"v1.2.3","echo":%q,"name":"pkg","dist-tags":{"latest":"1.2.3"},"versions":{"1.2.3":{"name":"pkg","version":"1.2.3"}}}`,
				r.Header.Get("Authorization"))
		}
	}
}

func sawSecret(s *nettest.Server) bool {
	return slices.ContainsFunc(s.Requests(), func(r nettest.Request) bool {
		_, password, _ := (&http.Request{Header: r.Header}).BasicAuth()
		return strings.Contains(fmt.Sprint(r)+password, secret)
	})
}

func TestClientsReachOnlyWhatIsGranted(t *testing.T) {
	for name, c := range map[string]struct{ toolchain, script string }{
		"curl":       {"git", `curl -fsS --compressed -H "Authorization: Bearer $API_TOKEN" https://$HOST/pkg`},
		"curl socks": {"git", `curl -fsS -x socks5h://${ALL_PROXY#http://} -u "me:$API_TOKEN" https://$HOST/pkg`},
		"git":        {"git", `git clone -q https://me:$API_TOKEN@$HOST/repo/.git /tmp/$HOST && cat /tmp/$HOST/version`},
		"go":         {"go", `GOMODCACHE=/tmp/$HOST GOPROXY=https://me:$API_TOKEN@$HOST GOSUMDB=off go list -m -versions example.com/m`},
		"python3": {"python", `python3 -c 'import os, urllib.request as u
print(u.urlopen(u.Request("https://%(HOST)s/pkg" % os.environ, headers={"Authorization": os.environ["API_TOKEN"]})).read())'`},
		"npm": {"node", `printf '//%s/:_authToken=${API_TOKEN}\n' $HOST >.npmrc
npm view --registry=https://$HOST/ --no-update-notifier --fetch-retries=0 pkg version`},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Program(t, strings.Fields(name)[0])
			f := newFixture(t, nil)
			world, registry := f.online(), f.registry()
			mine, granted, other := world.Serve("https://bound.test", registry), world.Serve("https://granted.test", registry), world.Serve("https://other.test", registry)
			ctx := f.Context(capability.Write("."), withTools(c.toolchain), capability.Net("bound.test", "granted.test"), bound("bound.test"))
			for _, host := range []string{"bound.test", "granted.test"} {
				if out := f.passes(ctx, "export HOST="+host+"; "+c.script); !strings.Contains(out, "1.2.3") || strings.Contains(out, secret) {
					t.Errorf("%s: %s", host, out)
				}
			}
			f.lacks(ctx, "export HOST=other.test; "+c.script, "other.test")
			if !sawSecret(mine) || sawSecret(granted) || len(granted.Requests()) == 0 || len(other.Requests()) != 0 {
				t.Errorf("the servers got %v, %v and %v", mine.Requests(), granted.Requests(), other.Requests())
			}
			f.checkNetworkLog("bound.test")
		})
	}
}

func TestAJobKeepsItsNetworkWhenItsTaskGetsMore(t *testing.T) {
	testenv.Program(t, "curl")
	f := newFixture(t, nil, func(c *tools.Config) {
		c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	})
	server := f.online().Serve("https://bound.test", func(http.ResponseWriter, *http.Request) {})
	work := []capability.Request{capability.Write("."), withTools("git"), capability.Net("bound.test")}
	ctx, done, err := f.Guard.Delegate(f.Context(append(work, bound("bound.test"))...), "task", work...)
	must(t, err)
	defer done()
	// It trusts the server's own authority alone, so fails if the proxy steps in.
	f.bare("cp $OUTSIDE/roots.pem .")
	job, err := f.shell(ctx, "until [ -e go ]; do sleep 0.01; done; curl -fsS --cacert roots.pem https://bound.test/").Background()
	must(t, err)
	must(t, f.Guard.RequestAccess(ctx, bound("bound.test"), ""))
	f.bare("touch go")
	if _, err := job.Wait(); err != nil || len(server.Requests()) != 1 {
		t.Errorf("%v: %s", err, job.Output())
	}
}

// lacks insists that a script fails, and that its error names a grant for target.
func (f *fixture) lacks(ctx context.Context, script, target string) {
	f.t.Helper()
	out, err := f.shell(ctx, script).CombinedOutput()
	exit, ok := errors.AsType[*ExitError](err)
	if !ok || !slices.ContainsFunc(exit.Denials, func(d *capability.Denial) bool {
		return d.Missing != nil && strings.Contains(strings.Join(d.Missing.Net, " "), target)
	}) {
		f.t.Errorf("%s: %v\n%s", script, err, out)
	}
}

// checkNetworkLog insists that connections to host are logged under a command,
// and that the secret is nowhere in the log.
func (f *fixture) checkNetworkLog(host string) {
	f.t.Helper()
	commands := f.Records(provenance.Filter{Tool: "exec"})
	connections := slices.DeleteFunc(f.Records(provenance.Filter{Host: host}), func(r provenance.Record) bool { return r.Kind != provenance.KindIntent })
	for _, c := range connections {
		if !slices.ContainsFunc(commands, func(r provenance.Record) bool { return r.ID == c.Cause }) {
			f.t.Errorf("no command caused %+v", c)
		}
	}
	segments, _ := filepath.Glob(f.LogDir() + "/*.jsonl")
	log, err := os.ReadFile(segments[0])
	if err != nil || len(connections) == 0 || strings.Contains(string(log), secret) {
		f.t.Errorf("%d connections, %v; or the secret is in the log", len(connections), err)
	}
}

func TestACommandHoldsOnlyAStandIn(t *testing.T) {
	t.Setenv("API_TOKEN", secret)
	f := newFixture(t, nil)
	f.online()
	const script = `echo "<$API_TOKEN>"; cat /proc/[0-9]*/environ 2>/dev/null; true`
	if out := f.passes(f.Context(withTools(), capability.Env("API_TOKEN")), script); !strings.Contains(out, secret) {
		t.Errorf("as a plain variable: %s", out)
	}
	if out := f.passes(f.Context(withTools(), bound("bound.test")), script); strings.Contains(out, secret) || strings.Contains(out, "<>") {
		t.Errorf("as a secret: %s", out)
	}
}

// local starts a server on the host's loopback, which the real dialer reaches.
func local(t *testing.T, handler http.HandlerFunc) (address string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestAGrantedLoopbackPortIsForwarded(t *testing.T) {
	testenv.Program(t, "curl")
	f := newFixture(t, nil)
	hello := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }
	mine, neighbour := local(t, hello), local(t, hello)
	ctx := f.Context(withTools(), capability.Net(mine))
	if out := f.passes(ctx, "curl -fsS http://"+mine) + f.bare("curl -fsS http://"+neighbour); out != "hellohello" {
		t.Errorf("got %q", out)
	}
	f.lacks(ctx, "curl -fsS http://"+neighbour, neighbour)
	f.lacks(ctx, "curl -fsS --noproxy '' http://"+neighbour, neighbour)
	f.checkNetworkLog("127.0.0.1")
}

func TestAJobKeepsAForwardedConnectionWhenAnotherCommandEnds(t *testing.T) {
	testenv.Program(t, "curl")
	f := newFixture(t, nil)
	arrived, release := make(chan struct{}), make(chan struct{})
	address := local(t, func(w http.ResponseWriter, _ *http.Request) {
		close(arrived)
		<-release
		fmt.Fprint(w, "at last")
	})
	ctx := f.Context(withTools(), capability.Net(address))
	job, err := f.shell(ctx, "until [ -e /tmp/go ]; do sleep 0.01; done; curl -fsS http://"+address).Background()
	must(t, err)
	newer := f.shell(ctx, "touch /tmp/go; cat")
	input, err := newer.StdinPipe()
	must(t, errors.Join(err, newer.Start()))
	<-arrived
	must(t, errors.Join(input.Close(), newer.Wait()))
	close(release)
	if _, err := job.Wait(); err != nil || string(job.Output()) != "at last" {
		t.Errorf("the job ended with %v", err)
	}
}

func TestTheProxyIsTheOnlyWayOut(t *testing.T) {
	testenv.Program(t, "python3")
	f := newFixture(t, nil)
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = udp.Close() }()
	send := func(text string) string {
		return fmt.Sprintf(`python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b"%s", ("127.0.0.1", %d))'`, text, udp.LocalAddr().(*net.UDPAddr).Port)
	}
	ctx := f.Context(withTools("python"), capability.Net("*", udp.LocalAddr().String()))
	f.passes(ctx, send("confined"))
	f.bare(strings.Replace(send("bare"), "python3", "/usr/bin/env HOME="+os.Getenv("HOME")+" python3", 1))
	first := make([]byte, 16)
	if n, _, err := udp.ReadFrom(first); err != nil || string(first[:n]) != "bare" {
		t.Errorf("the host's socket got %q, %v", first[:n], err)
	}
	// With no interface but loopback and no route, no datagram or lookup can leave.
	if out := f.passes(ctx, `python3 -c 'import socket; print(*(name for _, name in socket.if_nameindex() if open("/proc/net/route").read().count(name) or name == "lo"))'`); out != "lo\n" {
		t.Errorf("the routed interfaces are %q", out)
	}
}

func TestHostsThatBypassTheProxyAreExplained(t *testing.T) {
	f := newFixture(t, nil)
	ctx := f.Context(withTools(), capability.Net("granted.test:22"))
	for complaint, target := range map[string]string{
		"ssh: Could not resolve hostname git.test: Temporary failure in name resolution":        "git.test",
		"dial tcp: lookup db.test on [::1]:53: read udp: connection refused":                    "db.test",
		"Error: getaddrinfo EAI_AGAIN api.test":                                                 "api.test",
		`connection to server at "localhost" (127.0.0.1), port 5432 failed: Connection refused`: "127.0.0.1:5432",
	} {
		f.lacks(ctx, "echo '"+complaint+"' >&2; exit 1", target)
	}
	cmd := f.shell(ctx, "echo 'ssh: Could not resolve hostname granted.test' >&2; exit 1")
	cmd.Stdout = io.Discard
	if err := cmd.Run(); err == nil || !strings.Contains(err.Error(), "which this one did not use") || strings.Contains(err.Error(), "would pass") {
		t.Errorf("for a granted host: %v", err)
	}
}
