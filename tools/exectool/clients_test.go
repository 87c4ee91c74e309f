package exectool

import (
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestTheSystemsTrustStoreHasTheProxy(t *testing.T) {
	testenv.Program(t, "curl")
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUser(t, tier, "work", nil)
		u.online().Serve("https://granted.test", nil)
		ctx := u.Context(withTools(), capability.Read("."), capability.Net("https://granted.test/v1/"))
		const client = `env -i https_proxy=$https_proxy curl -fsS -w ' %{http_version}' https://granted.test/v1/`
		if out := u.passes(ctx, client); out != "granted.test 2" {
			t.Errorf("got %q", out)
		}
		const store = "cat /etc/ssl/certs/ca-certificates.crt"
		own := u.agrees(u.writer(), store)
		added, ok := strings.CutPrefix(u.passes(ctx, store), own)
		if !ok || strings.Count(added, "BEGIN") != 1 {
			t.Errorf("the store is not the host's and one more: %.200q", added)
		}
	})
}

func TestAStandInInAURLIsToldOf(t *testing.T) {
	testenv.Program(t, "curl")
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUser(t, tier, "work", nil)
		server := u.online().Serve("https://bound.test", nil)
		ctx := u.Context(withTools(), capability.Read("."), capability.Net("bound.test"), bound("bound.test"))
		for _, path := range []string{"/?key=$API_TOKEN", "/bot$API_TOKEN/send"} {
			_, result := u.confined(ctx, "curl -fsS https://bound.test"+path)
			if notes := result.Notes(); len(notes) != 1 || !strings.Contains(notes[0], `"API_TOKEN" was sent as it is`) || sawSecret(server) {
				t.Errorf("%s: %q, and the server got %v", path, notes, server.Requests())
			}
		}
		if _, result := u.confined(ctx, "curl -fsS https://me:$API_TOKEN@bound.test/"); result.Notes() != nil || !sawSecret(server) {
			t.Errorf("as a password: %q", result.Notes())
		}
	})
}

func TestACommandReachesItsOwnServerByAnyAddress(t *testing.T) {
	testenv.Program(t, "curl")
	testenv.Program(t, "node")
	const script = `const {execFile} = require("child_process")
const server = require("http").createServer((_, w) => w.end("own\n")).listen(0, "::", () => {
	const urls = ["0.0.0.0", "[::1]", "[::]", "localhost"].map(host => "http://" + host + ":" + server.address().port)
	execFile("curl", ["-fsSg", ...urls], (_, out, err) => { console.log(out + err); server.close() })
})`
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUser(t, tier, "work", map[string]string{"work/server.js": script})
		if out := u.agrees(u.writer("node"), "node server.js"); strings.Count(out, "own") != 4 {
			t.Errorf("got %q", out)
		}
	})
}

func TestColourSettingsPass(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUser(t, tier, "work", nil)
		t.Setenv("COLORTERM", "truecolor")
		t.Setenv("NO_COLOR", "1")
		u.agrees(u.writer(), "printenv COLORTERM NO_COLOR")
	})
}

// serveSSH runs the command of each session for whoever connects.
func serveSSH(conn net.Conn, hostKey ssh.Signer) {
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(hostKey)
	_, sessions, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return // the client tells how it went
	}
	go ssh.DiscardRequests(requests)
	for offered := range sessions {
		session, requests, err := offered.Accept()
		if err != nil {
			return
		}
		for r := range requests {
			var run struct{ Command string }
			isExec := r.Type == "exec" && ssh.Unmarshal(r.Payload, &run) == nil
			if r.Reply(isExec, nil) != nil || !isExec {
				continue
			}
			cmd := exec.Command("sh", "-c", run.Command)
			cmd.Stdout = session
			input, _ := cmd.StdinPipe()
			go func() { _, _ = io.Copy(input, session) }()
			_ = cmd.Run()
			_, _ = session.SendRequest("exit-status", false, []byte{0, 0, 0, byte(cmd.ProcessState.ExitCode())})
			_ = session.Close()
		}
	}
}

func TestGitOverSSHGoesThroughTheProxy(t *testing.T) {
	testenv.Program(t, "ssh")
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUser(t, tier, "work", nil)
		key, err := ssh.ParsePrivateKey([]byte(u.does(`cd && ssh-keygen -q -t ed25519 -N '' -f host && cat host`)))
		must(t, err)
		u.does(`cd && mkdir .ssh && echo git.test $(cat host.pub) >.ssh/known_hosts && ssh-keygen -H -f .ssh/known_hosts &&
			echo 'private.test,[git.test]:2222' $(cat host.pub) >>.ssh/known_hosts &&
			git init -q repo && cd repo && echo 1.2.3 >version && git add . &&
			git -c user.name=a -c user.email=a@example.com commit -qm first`)
		world := u.online()
		for _, address := range []string{"git.test:22", "git.test:2222", "unknown.test:22", "other.test:22"} {
			world.ServeTCP(address, func(conn net.Conn) { serveSSH(conn, key) })
		}
		ctx := u.Context(capability.Write("."), withTools("git"), capability.Net("git.test:22", "git.test:2222", "unknown.test:22"))
		for _, remote := range []string{"git@git.test:", "ssh://git@git.test:2222"} {
			out, result := u.confined(ctx, "git clone -q "+remote+u.home+"/repo && cat repo/version && rm -rf repo")
			if out != "1.2.3\n" || result.Notes() != nil {
				t.Errorf("%s: got %q, %q", remote, out, result.Notes())
			}
		}
		u.checkNetworkLog("git.test")
		u.lacks(ctx, "git clone git@other.test:repo", "other.test:22")
		if dials := world.Dials(); len(dials) != 2 {
			t.Errorf("dialled %v", dials)
		}
		u.failsWith(ctx, "Host key verification failed", "git clone git@unknown.test:"+u.home+"/repo")
		if known := u.passes(ctx, "cut -d' ' -f1 ~/.writlet-settings/ssh/known_hosts"); known != "git.test\n[git.test]:2222\n" {
			t.Errorf("commands are told of %q", known)
		}
	})
}
