//go:build unix

package egress

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/nettest"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// registry has what each client asks for, behind a password.
func registry(git http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case r.Header.Get("Authorization") == "":
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(path, "/repo/"):
			git.ServeHTTP(w, r)
		case strings.HasSuffix(path, "/@v/list"):
			fmt.Fprintln(w, "v1.2.3")
		case strings.HasSuffix(path, ".info"):
			fmt.Fprint(w, `{"Version":"v1.2.3"}`)
		case strings.HasSuffix(path, ".mod"):
			fmt.Fprintln(w, "module example.com/m")
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"name":"pkg","dist-tags":{"latest":"1.2.3"},"versions":{"1.2.3":{"name":"pkg","version":"1.2.3"}}}`)
		}
	}
}

func shell(t *testing.T, dir, script string, env ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// Each client has nothing but the setup's variables to go on.
func TestRealClients(t *testing.T) {
	for name, script := range map[string]string{
		"curl":       `curl -fsS --compressed -H "Authorization: Bearer $API_TOKEN" https://$HOST/pkg`,
		"curl socks": `curl -fsS -x socks5h://${ALL_PROXY#http://} -u "me:$API_TOKEN" https://$HOST/pkg`,
		"git":        `git clone -q https://me:$API_TOKEN@$HOST/repo/.git clone; cat clone/version`,
		"go":         `GOPROXY=https://me:$API_TOKEN@$HOST GOSUMDB=off GOTOOLCHAIN=local GOFLAGS=-modcacherw go list -m -versions example.com/m`,
		"python3": `python3 -c 'import os, urllib.request as u
print(u.urlopen(u.Request("https://%(HOST)s/pkg" % os.environ, headers={"Authorization": os.environ["API_TOKEN"]})).read())'`,
		"npm": `printf 'registry=https://%s/\n//%s/:_authToken=${API_TOKEN}\nupdate-notifier=false\nfetch-retries=0\n' $HOST $HOST >.npmrc
npm view pkg version`,
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Program(t, strings.Fields(name)[0])
			f := setup(t)
			git := new(cgi.Handler)
			if name == "git" {
				git = gitServer(t)
			}
			mine, granted, other := f.Serve("https://bound.test", registry(git)), f.Serve("https://granted.test", registry(git)), f.Serve("https://other.test", nil)
			c := f.command(capability.Net("bound.test", "granted.test"), bound("bound.test"))
			for _, host := range []string{"bound.test", "granted.test", "other.test"} {
				dir := t.TempDir()
				// Go's telemetry would go on writing to this home after go has ended.
				testenv.Write(t, dir, map[string]string{"bundle.pem": string(c.Bundle), ".config/go/telemetry/mode": "off"})
				out, err := shell(t, dir, script, append(c.Env(c.addr, filepath.Join(dir, "bundle.pem")), "HOST="+host)...)
				if worked := err == nil && strings.Contains(out, "1.2.3"); worked == (host == "other.test") {
					t.Fatalf("%s: %v\n%s", host, err, out)
				}
			}
			want(t, "the bound host got the real value", strings.Contains(credentials(mine), realValue), true)
			want(t, "the granted host got the stand-in", strings.Contains(credentials(granted), c.standIns["API_TOKEN"]), true)
			want(t, "the granted host got the real value", strings.Contains(credentials(granted), realValue), false)
			want(t, "requests to the other", len(other.Requests()), 0)
			want(t, "denials", len(c.Denials()), 1)
			c.wantDenial("https://other.test")
		})
	}
}

func credentials(s *nettest.Server) (all string) {
	for _, r := range s.Requests() {
		_, password, _ := (&http.Request{Header: r.Header}).BasicAuth()
		all += r.Header.Get("Authorization") + password
	}
	return all
}

func gitServer(t *testing.T) *cgi.Handler {
	t.Helper()
	root := t.TempDir()
	const script = `git init -q repo; cd repo; echo 1.2.3 >version; git add .; git -c user.name=test -c user.email=test@example.com commit -qm first`
	if out, err := shell(t, root, script); err != nil {
		t.Fatal(err, out)
	}
	return &cgi.Handler{Path: testenv.Program(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}
}
