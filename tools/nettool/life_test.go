package nettool_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func echo(c net.Conn) { _, _ = io.Copy(c, c) }

func remaining(ctx context.Context, t *testing.T) delegation.Usage {
	t.Helper()
	left, err := tools.GrantFrom(ctx).Remaining(ctx)
	must(t, err)
	return left
}

func TestTheLog(t *testing.T) {
	f := setup(t)
	f.Serve("https://a.test", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Reply", "private-reply")
		fmt.Fprint(w, "private-page")
	})
	f.ServeTCP("a.test:80", func(c net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(c))
		fmt.Fprint(c, "HTTP/1.1 200 OK\r\nprivate-junk\r\n\r\n")
	})
	ctx := f.allow("a.test")
	for i, origin := range []string{"https://me:private-pw@a.test", "https://b.test", "http://a.test", "https://a.test:0"} {
		_, err := f.do(f.request(ctx, "POST", origin+"/p?q=private-query#private-part", strings.NewReader("private-body"), "X-Key", "private-key"))
		want(t, "success at "+origin, err == nil, i == 0)
	}
	f.wantNotLogged("private-")
	r := f.results()[0]
	want(t, "effect", r.Effects[0].Method+" "+r.Effects[0].Target+" "+r.Effects[0].Address, "POST https://a.test/p "+f.Dials()[0])
	want(t, "size", r.Outcome.Size, int64(len("private-page")))
	want(t, "digest", r.Outcome.Digest, provenance.Digest([]byte("private-page")))
	want(t, "error", r.Outcome.Error, "")
}

func TestTheResultFollowsTheBody(t *testing.T) {
	f := setup(t)
	f.Serve("http://a.test", nil)
	ctx := f.allow("a.test")
	for i, finish := range []func(io.ReadCloser) error{
		func(body io.ReadCloser) error { return body.Close() },
		func(body io.ReadCloser) error { _, err := io.ReadAll(body); return err },
	} {
		resp, err := f.net.RoundTrip(f.request(ctx, "GET", "http://a.test", nil))
		must(t, err)
		want(t, "results before", len(f.results()), i)
		must(t, finish(resp.Body))
		want(t, "results after", len(f.results()), i+1)
		must(t, resp.Body.Close())
		want(t, "results at last", len(f.results()), i+1)
	}
}

func TestBytesAreChargedBeforeTheyGo(t *testing.T) {
	f := setup(t)
	long := strings.Repeat("x", 2000)
	for _, origin := range []string{"http://a.test", "https://a.test"} {
		server := f.Serve(origin, nil)
		ctx := f.Context(capability.Net("a.test"), capability.Budget(capability.BytesSent, 1000))
		for _, req := range []*http.Request{
			f.request(ctx, "GET", origin+"/"+long, nil),
			f.request(ctx, "GET", origin+"/?"+long, nil),
			f.request(ctx, "GET", origin, nil, "X", long),
			f.request(ctx, "GET", origin, nil, long, ""),
			f.request(ctx, long, origin, nil),
			f.request(ctx, "POST", origin, strings.NewReader(long)),
		} {
			_, err := f.do(req)
			wantDenied(t, err, "bytes_sent")
		}
		want(t, "requests", len(server.Requests()), 0)
		want(t, "left after refusals", remaining(ctx, t)[capability.BytesSent], 1000)

		_, err := f.do(f.request(ctx, "POST", origin+"/p", strings.NewReader("body"), "X", "y"))
		must(t, err)
		const sent = int64(len("POST /p HTTP/1.1\r\nHost: a.test\r\nX: y\r\n\r\nbody"))
		want(t, "left", remaining(ctx, t)[capability.BytesSent], 1000-sent)
		want(t, "logged", f.results()[len(f.results())-1].Effects[0].Size, sent)

		_, err = f.do(f.request(ctx, "POST", origin, io.MultiReader(strings.NewReader("fits"), strings.NewReader(long))))
		wantDenied(t, err, "bytes_sent")
		for _, r := range server.Requests() {
			want(t, "a server got what was over budget", strings.Contains(r.Body, "x"), false)
		}
	}
}

func TestARefusedAddressCostsOnlyItsLookup(t *testing.T) {
	f := setup(t)
	f.Name("a.test", "10.0.0.5")
	ctx := f.Context(capability.Net("a.test"), capability.Budget(capability.BytesSent, 100), capability.Budget(capability.Calls, 1))
	_, err := f.get(ctx, "http://a.test")
	wantDenied(t, err, "10.0.0.5")
	want(t, "bytes", remaining(ctx, t)[capability.BytesSent], int64(100-len("a.test")))
	want(t, "calls", remaining(ctx, t)[capability.Calls], 1)
	want(t, "denials logged", len(f.Records(provenance.Filter{Decision: provenance.Denied})), 1)
}

func TestDial(t *testing.T) {
	f := setup(t)
	f.ServeTCP("db.test:5432", echo)
	for _, rule := range []string{"db.test", "https://db.test:5432", "GET db.test:5432", "db.test:5432/x"} {
		_, err := f.net.DialContext(f.allow(rule), "tcp", "db.test:5432")
		wantDenied(t, err, "db.test:5432")
	}
	ctx := f.Context(capability.Net("db.test:5432"), capability.Budget(capability.BytesSent, 100))
	for _, bad := range [][2]string{{"udp", "db.test:5432"}, {"unix", "socket"}, {"tcp", "db.test"}, {"tcp", ":5432"}, {"tcp", "x@db.test:5432"}, {"tcp", "db.test:5432/x"}} {
		_, err := f.net.DialContext(ctx, bad[0], bad[1])
		wantDenied(t, err, "")
	}
	want(t, "lookups", len(f.Lookups()), 0)
	if _, err := f.net.DialContext(ctx, "tcp6", "db.test:5432"); err == nil {
		t.Error("tcp6 reached an IPv4 address")
	}

	dialling, cancel := context.WithCancel(ctx)
	conn, err := f.net.DialContext(dialling, "tcp4", "DB.test.:5432")
	must(t, err)
	cancel()
	ping(t, conn)
	_, err = io.Copy(conn, strings.NewReader(strings.Repeat("x", 100)))
	wantDenied(t, err, "bytes_sent")
	must(t, conn.Close())
	r := f.results()[1]
	want(t, "address", r.Effects[0].Address, f.Dials()[0])
	want(t, "sent", r.Effects[0].Size, int64(len("db.test"+"ping")))
	want(t, "digest", r.Outcome.Digest, provenance.Digest([]byte("ping")))

	_, err = f.net.DialContext(dialling, "tcp", "db.test:5432")
	want(t, "cancelled", errors.Is(err, context.Canceled), true)
}

func ping(t *testing.T, conn io.ReadWriter) {
	t.Helper()
	_, err := io.WriteString(conn, "ping")
	must(t, err)
	got := make([]byte, 4)
	_, err = io.ReadFull(conn, got)
	must(t, err)
	want(t, "echo", string(got), "ping")
}

func upgradeThenEcho(c net.Conn) {
	if _, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
		fmt.Fprint(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		echo(c)
	}
}

func TestUpgrade(t *testing.T) {
	f := setup(t)
	f.ServeTCP("a.test:80", upgradeThenEcho)
	ctx := f.Context(capability.Net("http://a.test"), capability.Budget(capability.BytesSent, 200))
	resp, err := f.net.RoundTrip(f.request(ctx, "GET", "http://a.test", nil, "Connection", "Upgrade", "Upgrade", "websocket"))
	must(t, err)
	conn := resp.Body.(io.ReadWriter)
	ping(t, conn)
	_, err = conn.Write(make([]byte, 200))
	wantDenied(t, err, "bytes_sent")
	must(t, resp.Body.Close())

	if _, err = f.get(f.allow("GET a.test"), "http://a.test"); err == nil || !strings.Contains(err.Error(), "without being asked") {
		t.Errorf("an upgrade that the server alone wanted: %v", err)
	}
}

func TestAllStopsWithTheToken(t *testing.T) {
	for _, how := range []string{"done", "revoked"} {
		t.Run(how, func(t *testing.T) {
			f := setup(t)
			arrived, hungUp := make(chan bool, 4), make(chan bool, 5)
			stall := func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodGet {
					fmt.Fprint(w, "start")
					_ = http.NewResponseController(w).Flush()
				}
				arrived <- true
				_, _ = io.Copy(io.Discard, r.Body)
				<-r.Context().Done()
				hungUp <- true
			}
			f.ServeTCP("a.test:5432", func(c net.Conn) { echo(c); hungUp <- true })
			ctx, done, err := f.Guard.Delegate(f.allow("a.test", "a.test:5432"), "task", capability.Net("a.test", "a.test:5432"))
			must(t, err)
			defer done()

			stopped := make(chan error, 5)
			drain := func(r io.ReadCloser) { _, err := io.ReadAll(r); _ = r.Close(); stopped <- err }
			conn, err := f.net.DialContext(ctx, "tcp", "a.test:5432")
			must(t, err)
			go drain(conn)
			for _, origin := range []string{"http://a.test", "https://a.test"} {
				f.Serve(origin, stall)
				resp, err := f.net.RoundTrip(f.request(ctx, "GET", origin, nil)) //nolint:bodyclose // drain closes it
				must(t, err)
				go drain(resp.Body)
				endless, w := io.Pipe()
				go fmt.Fprint(w, "start")
				upload := f.request(ctx, "POST", origin, endless)
				go func() { _, err := f.do(upload); stopped <- err }()
			}
			for range cap(arrived) {
				<-arrived
			}

			if how == "done" {
				done()
				want(t, "results when done returns", len(f.results()), 5)
			} else {
				must(t, delegation.Revoke(ctx, f.Store, tools.GrantFrom(ctx).ID()))
			}
			for range cap(stopped) {
				wantDenied(t, <-stopped, "")
				<-hungUp
			}
		})
	}
}

func TestIdleConnectionsClose(t *testing.T) {
	f := setup(t)
	hungUp := make(chan bool, 2)
	f.ServeTCP("a.test:80", func(c net.Conn) {
		for r := bufio.NewReader(c); ; fmt.Fprint(c, "HTTP/1.1 204 No Content\r\n\r\n") {
			if _, err := http.ReadRequest(r); err != nil {
				hungUp <- true
				return
			}
		}
	})
	ctx, done, err := f.Guard.Delegate(f.allow("a.test"), "task", capability.Net("a.test"))
	must(t, err)
	for i, hangUp := range []func(){f.net.Client().CloseIdleConnections, done} {
		f.mustGet(ctx, "http://a.test")
		f.mustGet(ctx, "http://a.test")
		want(t, "dials", len(f.Dials()), i+1)
		hangUp()
		<-hungUp
	}
}
