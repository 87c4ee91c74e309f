package egress

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/nettest"
	"github.com/writlet/writlet/tools"
)

// ending reads a stream out, and says whether it was whole or cut.
func ending(r io.Reader) string {
	switch _, err := io.Copy(io.Discard, r); {
	case err == nil:
		return "whole"
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "still open"
	}
	return "cut"
}

func hangUp(conn net.Conn, how string) {
	if how == "cut" {
		_ = conn.(*net.TCPConn).SetLinger(0)
	}
	_ = conn.Close()
}

// tunnels returns each way to a granted port of the host's loopback.
func (c *command) tunnels(address string) map[string]func() net.Conn {
	forwarded := c.forwarded()
	return map[string]func() net.Conn{
		"CONNECT":   func() net.Conn { return c.connect(address) },
		"SOCKS":     func() net.Conn { return c.socks(address) },
		"forwarded": func() net.Conn { return dial(c.t, forwarded) },
	}
}

func TestADownloadEndsAsItsServerEndedIt(t *testing.T) {
	f := setup(t)
	endings := make(chan string)
	f.ServeTCP("127.0.0.1:8080", func(c net.Conn) {
		if _, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
			fmt.Fprint(c, "HTTP/1.0 200 OK\r\n\r\nhalf\n")
			hangUp(c, <-endings)
		}
	})
	ways := map[string]func() net.Conn{"bare": func() net.Conn { return f.direct("localhost", "8080") }}
	for _, rule := range []string{"127.0.0.1:8080", "GET 127.0.0.1:8080"} {
		for way, open := range f.command(capability.Net(rule)).tunnels("127.0.0.1:8080") {
			ways[way+" under "+rule] = open
		}
	}
	for way, open := range ways {
		for _, version := range []string{"1.0", "1.1"} {
			for _, how := range []string{"whole", "cut"} {
				conn := open()
				fmt.Fprintf(conn, "GET / HTTP/%s\r\nHost: 127.0.0.1:8080\r\n\r\n", version)
				resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
				must(t, err)
				expect(t, resp.Body, "half\n")
				endings <- how
				want(t, way+", HTTP/"+version, ending(resp.Body), how)
				_ = resp.Body.Close()
			}
		}
	}
}

func TestACutShowsThroughTerminatedTLS(t *testing.T) {
	f := setup(t)
	f.Serve("https://a.test", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half\n")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	c := f.command(capability.Net("GET a.test"))
	conn := tls.Client(c.connect("a.test:443"), c.tlsConfig("a.test"))
	fmt.Fprint(conn, "GET / HTTP/1.0\r\nHost: a.test\r\n\r\n") // whose answer has no chunks to tell its end
	want(t, "the download", ending(conn), "cut")
}

// The kernel tells of a reset once, to a write or to a read, whichever comes first.
func TestAResetShowsWhileTheClientIsSending(t *testing.T) {
	f := setup(t)
	f.ServeTCP("a.test:7", func(c net.Conn) {
		_, _ = io.CopyN(io.Discard, c, 100_000)
		hangUp(c, "cut")
	})
	c := f.command(capability.Net("a.test:7"))
	for range 30 {
		conn := c.connect("a.test:7")
		sent := make(chan error, 1)
		go func() {
			_, err := conn.Write(make([]byte, 300_000))
			sent <- err
		}()
		read := ending(conn)
		want(t, "the reset shows", <-sent != nil || read == "cut", true)
	}
}

func TestAnUploadEndsAsItsClientEndedIt(t *testing.T) {
	f := setup(t)
	heard := make(chan string, 1)
	f.ServeTCP("127.0.0.1:7", func(c net.Conn) {
		_, _ = io.CopyN(c, c, 4)
		heard <- ending(c)
	})
	ways := f.command(capability.Net("127.0.0.1:7")).tunnels("127.0.0.1:7")
	ways["bare"] = func() net.Conn { return f.direct("localhost", "7") }
	for way, open := range ways {
		for _, how := range []string{"whole", "cut"} {
			conn := open()
			fmt.Fprint(conn, "half")
			expect(t, conn, "half")
			hangUp(conn, how)
			want(t, way, <-heard, how)
		}
	}
}

func TestBothEndsSeeACutThatTheTokenMade(t *testing.T) {
	f := setup(t)
	heard := make(chan string, 1)
	f.ServeTCP("a.test:7", func(c net.Conn) {
		_, _ = io.CopyN(c, c, 4)
		heard <- ending(c)
	})
	for cause, cut := range map[string]func(*command, net.Conn){
		"the budget is spent": func(_ *command, conn net.Conn) { _, _ = conn.Write(make([]byte, 200)) },
		"the token ends":      func(c *command, _ net.Conn) { tools.GrantFrom(c.ctx).End() },
		"the command ends":    func(c *command, _ net.Conn) { c.Close() },
	} {
		c := f.command(capability.Net("a.test:7"), capability.Budget(capability.BytesSent, 100))
		conn := c.connect("a.test:7")
		fmt.Fprint(conn, "half")
		expect(t, conn, "half")
		cut(c, conn)
		want(t, "the client, when "+cause, ending(conn), "cut")
		want(t, "the server, when "+cause, <-heard, "cut")
	}
}

func wantReset(t *testing.T, address string) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if errors.Is(err, syscall.ECONNRESET) { // it may come before the dial returns
		return
	}
	must(t, err)
	want(t, "the answer", ending(conn), "cut")
	must(t, conn.Close())
}

func TestAForwardedPortWithNoServerIsNoEmptyAnswer(t *testing.T) {
	wantReset(t, setup(t).command(capability.Net("127.0.0.1:7")).forwarded())
}

func TestAnUploadOutlivesItsCommand(t *testing.T) {
	f := setup(t)
	ending, received := make(chan struct{}), make(chan int64, 1)
	f.ServeTCP("127.0.0.1:7", func(c net.Conn) {
		fmt.Fprint(c, "ready")
		<-ending
		n, _ := io.Copy(io.Discard, c)
		received <- n
	})
	ctx := f.Context(capability.Net("127.0.0.1:7"))
	setup, err := f.proxy.Setup(ctx)
	must(t, err)
	port := nettest.Listen(t)
	listeners := []net.Listener{port, nettest.Listen(t)}
	loopback, err := f.proxy.Loopback(setup, func(netip.AddrPort) (l net.Listener, _ error) {
		l, listeners = listeners[0], listeners[1:]
		return l, nil
	})
	must(t, err)
	defer loopback.Close()
	command, err := loopback.Command()
	must(t, err)
	command.Start(ctx)

	// It fills every buffer on the way, and exits as a program does that has written all it had.
	conn := dial(t, port.Addr().String())
	expect(t, conn, "ready")
	must(t, conn.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
	sent, _ := conn.Write(make([]byte, 64<<20))
	must(t, conn.Close())
	close(ending)
	command.End()
	want(t, "bytes received", <-received, int64(sent))
}
