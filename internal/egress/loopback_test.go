package egress

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/nettest"
)

func TestBesideAJobOnlySessionsWithConnectionsAreKept(t *testing.T) {
	f := setup(t)
	f.ServeTCP("127.0.0.1:7", echo)
	ctx := f.Context(capability.Net("127.0.0.1:7"))
	setup, err := f.proxy.Setup(ctx)
	must(t, err)
	loopback, err := f.proxy.Loopback(setup, func(netip.AddrPort) (net.Listener, error) { return nettest.Listen(t), nil })
	must(t, err)
	defer loopback.Close()
	start := func() *Command {
		c, err := loopback.Command()
		must(t, err)
		c.Start(ctx)
		return c
	}
	use := func(conn net.Conn) net.Conn {
		fmt.Fprint(conn, "hello")
		expect(t, conn, "hello")
		return conn
	}
	address := loopback.forwards[0].Addr().String()
	job := start()
	defer job.End()

	first := start()
	jobs := use(dial(t, address)) // which is put down to the newest command
	first.End()
	for range 20 {
		c := start()
		must(t, use(dial(t, address)).Close())
		c.End()
	}
	eventually(t, func() bool {
		start().End()
		return len(loopback.leftover) == 1
	})
	must(t, use(jobs).Close())
}
