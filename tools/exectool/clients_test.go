package exectool

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	osuser "os/user"
	"strings"
	"testing"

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

func TestGitOverSSHGoesThroughTheProxy(t *testing.T) {
	testenv.Program(t, "ssh")
	sshd := testenv.Program(t, "/usr/sbin/sshd")
	me, err := osuser.Current()
	must(t, err)
	if _, err := os.Stat("/run/sshd"); err != nil && me.Uid == "0" {
		testenv.Unavailable(t, "as root, sshd needs the folder /run/sshd")
	}
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUser(t, tier, "work", map[string]string{
			"sshd_config": "HostKey @/host\nAuthorizedKeysFile @/work/key.pub\nStrictModes no\nUsePAM no\n",
		})
		u.does(`ssh-keygen -q -t ed25519 -N '' -f key && cd && ssh-keygen -q -t ed25519 -N '' -f host && mkdir .ssh &&
			for name in git.test private.test; do echo $name $(cat host.pub); done >.ssh/known_hosts &&
			ssh-keygen -q -H -f .ssh/known_hosts && git init -q repo && cd repo && echo 1.2.3 >version && git add . &&
			git -c user.name=a -c user.email=a@example.com commit -qm first`)
		world := u.online()
		for _, address := range []string{"git.test:22", "other.test:22"} {
			world.ServeTCP(address, func(conn net.Conn) {
				socket, err := conn.(*net.TCPConn).File()
				if err != nil {
					t.Error(err)
					return
				}
				server := exec.Command(sshd, "-i", "-f", u.home+"/sshd_config")
				server.Stdin, server.Stdout = socket, socket
				_, _ = server.Run(), socket.Close() // the client tells how it went
			})
		}
		ctx := u.Context(capability.Write("."), withTools("git"), capability.Net("git.test:22"))
		clone := func(host string) string {
			return fmt.Sprintf(`git -c core.sshCommand="ssh -i $PWD/key -o BatchMode=yes" clone -q %s@%s:%s/repo %[2]s`,
				me.Username, host, u.home)
		}
		out, result := u.confined(ctx, clone("git.test")+" && cat git.test/version && find ~/.writlet-settings/ssh -name known_hosts | xargs cut -d' ' -f1")
		if out != "1.2.3\ngit.test\n" || result.Notes() != nil {
			t.Errorf("got %q, %q", out, result.Notes())
		}
		u.checkNetworkLog("git.test")
		u.lacks(ctx, clone("other.test"), "other.test:22")
		if dials := world.Dials(); len(dials) != 1 {
			t.Errorf("dialled %v", dials)
		}
	})
}
