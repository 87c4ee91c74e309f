package exectool

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/nettest"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// endsServer says how each of two connections ended, and answers the one that is still open.
const endsServer = `import socket, sys
s = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("ready", flush=True)
for _ in range(2):
    c, _ = s.accept()
    c.send(b"!")
    try:
        c.recv(1)
        c.send(b"answer")
        print("clean", flush=True)
    except ConnectionResetError:
        print("reset", flush=True)
    c.close()
`

func freePort(t *testing.T) string {
	l := nettest.Listen(t)
	_, port, _ := net.SplitHostPort(l.Addr().String())
	must(t, l.Close())
	return port
}

func TestAPublishedPortEndsAsItsClientDid(t *testing.T) {
	python := testenv.Program(t, "/usr/bin/python3")
	f, port := newFixture(t, nil), freePort(t)
	ctx := f.Context(capability.Write("."), withTools(), capability.Request{Publish: []string{port}})
	cmd := f.runner.Command(ctx, python, "-c", endsServer, port)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	lines := bufio.NewScanner(out)
	says := func(want string) {
		t.Helper()
		if !lines.Scan() || lines.Text() != want {
			t.Fatalf("the server said %q, want %q", lines.Text(), want)
		}
	}
	connect := func() *net.TCPConn {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = conn.Read(make([]byte, 1))
		must(t, err)
		return conn.(*net.TCPConn)
	}
	says("ready")
	cut := connect()
	must(t, cut.SetLinger(0))
	must(t, cut.Close())
	says("reset")

	whole := connect()
	must(t, whole.CloseWrite())
	if answer, err := io.ReadAll(whole); string(answer) != "answer" || err != nil {
		t.Errorf("after a half close: %q, %v", answer, err)
	}
	says("clean")
	must(t, cmd.Wait())
}

func TestAPublishedPortIsNotForwardedBack(t *testing.T) {
	python := testenv.Program(t, "/usr/bin/python3")
	f, port := newFixture(t, nil), freePort(t)
	publish := capability.Request{Publish: []string{port}}
	ctx := f.Context(capability.Write("."), withTools(), publish, capability.Net("localhost:"+port))
	f.passes(ctx, fmt.Sprintf(`%s -c 'import socket; socket.create_server(("127.0.0.1", %s))'`, python, port))

	// So a grant of it would not help a client that finds no server.
	cmd := f.shell(f.Context(capability.Write("."), withTools(), publish), "echo localhost:"+port+" refused; exit 1")
	if err := cmd.Run(); err == nil || len(cmd.Result.Denials) > 0 {
		t.Errorf("got %v", err)
	}
}
