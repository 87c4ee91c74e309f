package toolset

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/nettest"
)

func TestWhatACommandSendsAsItExitsArrives(t *testing.T) {
	server := nettest.Listen(t).(*net.TCPListener)
	port := server.Addr().(*net.TCPAddr).Port
	shell := capability.Request{Exec: true, Toolchains: []string{}}
	d := newDesk(t, nil).withShell().with(capability.Write("."), shell, capability.Net(server.Addr().String()))
	for i := range 200 {
		d.says("bash", args{"command": fmt.Sprintf("printf %d >/dev/tcp/127.0.0.1/%d", i, port)})
		must(t, server.SetDeadline(time.Now().Add(20*time.Second)))
		conn, err := server.Accept()
		must(t, err)
		got, err := io.ReadAll(conn)
		must(t, conn.Close())
		if err != nil || string(got) != fmt.Sprint(i) {
			t.Fatalf("command %d sent %q, %v", i, got, err)
		}
	}
}
