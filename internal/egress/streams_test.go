package egress

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/secret"
)

// inspected are the two reasons for the proxy to look inside a tunnel to a.test.
var inspected = map[string][]capability.Request{
	"secret": {capability.Net("a.test"), bound("a.test")},
	"path":   {capability.Net("https://a.test/v1/")},
}

func (c *command) http2Client() *http.Client {
	client := c.client("http")
	protocols := new(http.Protocols)
	protocols.SetHTTP2(true)
	client.Transport.(*http.Transport).Protocols = protocols
	return client
}

func grpcMessage(text string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(text)))) + text
}

// grpcEcho answers each message as it comes, until "bye". To "key" it gives the caller's credentials.
func grpcEcho(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor != 2 || r.Header.Get("Te") != "trailers" {
		http.Error(w, "this is not gRPC", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/grpc+proto")
	for head := make([]byte, 5); http.NewResponseController(w).Flush() == nil; {
		if _, err := io.ReadFull(r.Body, head); err != nil {
			return
		}
		text, _ := io.ReadAll(io.LimitReader(r.Body, int64(binary.BigEndian.Uint32(head[1:]))))
		switch string(text) {
		case "bye":
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			return
		case "key":
			text = []byte(r.Header.Get("Authorization"))
		}
		fmt.Fprint(w, grpcMessage(string(text)))
	}
}

// call starts a stream both ways, and checks that each message is answered before the next is sent.
func call(t *testing.T, client *http.Client, url string) (io.Writer, *http.Response) {
	t.Helper()
	body, requests := io.Pipe()
	t.Cleanup(func() { _ = requests.Close() })
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, body)
	must(t, err)
	req.Header = http.Header{"Te": {"trailers"}, "Authorization": {secret.StandIn("API_TOKEN")}}
	resp, err := client.Do(req)
	must(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	for _, text := range []string{"one", "two"} {
		fmt.Fprint(requests, grpcMessage(text))
		expect(t, resp.Body, grpcMessage(text))
	}
	return requests, resp
}

func endsWell(t *testing.T, requests io.Writer, resp *http.Response) {
	t.Helper()
	fmt.Fprint(requests, grpcMessage("bye"))
	if left, err := io.ReadAll(resp.Body); err != nil || len(left) > 0 || resp.Trailer.Get("Grpc-Status") != "0" {
		t.Errorf("the call ended with %q, %v and %v", left, err, resp.Trailer)
	}
}

func TestGRPCThroughAnInspectedTunnel(t *testing.T) {
	for name, grants := range inspected {
		t.Run(name, func(t *testing.T) {
			f := setup(t)
			server := f.Serve("https://a.test", grpcEcho)
			c := f.command(grants...)
			client := c.http2Client()
			first, firstResp := call(t, client, "https://a.test/v1/Echo")   //nolint:bodyclose // call sees to it
			second, secondResp := call(t, client, "https://a.test/v1/Echo") //nolint:bodyclose // call sees to it
			want(t, "the secret was sent", server.Requests()[0].Header.Get("Authorization") == realValue, name == "secret")
			if name == "path" {
				wantReply(t, get(client, "https://a.test/admin"), 403, "writlet")
				wantReply(t, get(client, "https://a.test/v1/", "Host", "b.test"), 403, "another host")
				want(t, "requests", len(server.Requests()), 2)
			} else {
				fmt.Fprint(second, grpcMessage("key"))
				if left, err := io.ReadAll(secondResp.Body); err == nil || len(left) > 0 {
					t.Errorf("an echo of the secret gave %q, %v", left, err)
				}
				c.wantDenial("holds a secret")
			}
			endsWell(t, first, firstResp) // whatever became of its neighbours
		})
	}
}

func TestGRPCWithoutTLSAtAForwardedPort(t *testing.T) {
	t.Parallel()
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	server := httptest.NewUnstartedServer(http.HandlerFunc(grpcEcho))
	server.Config.Protocols = protocols
	server.Start()
	t.Cleanup(server.Close)
	direct := server.Listener.Addr().String()
	t.Run("proxied", func(t *testing.T) {
		f := setup(t)
		f.ServeTCP("127.0.0.1:50051", func(conn net.Conn) {
			if far, err := net.Dial("tcp", direct); err == nil {
				_ = relay(conn, far, nil)
			}
		})
		forwarded := f.command(capability.Net("127.0.0.1:50051"), bound("127.0.0.1:50051")).forwarded()
		for _, address := range []string{direct, forwarded} {
			transport := &http.Transport{Protocols: protocols}
			transport.Dial = func(string, string) (net.Conn, error) { return dial(t, address), nil }     //nolint:staticcheck // it needs no context
			requests, resp := call(t, &http.Client{Transport: transport}, "http://127.0.0.1:50051/Echo") //nolint:bodyclose // call sees to it
			endsWell(t, requests, resp)
		}
	})
}

func (c *command) webSocket(path string) (*websocket.Conn, error) {
	config, err := websocket.NewConfig("wss://a.test"+path, "https://a.test")
	must(c.t, err)
	config.Header.Set("Authorization", secret.StandIn("API_TOKEN"))
	config.Header.Set("Sec-WebSocket-Extensions", "permessage-deflate")
	return websocket.NewClient(config, tls.Client(c.connect("a.test:443"), c.tlsConfig("a.test")))
}

func TestAWebSocketThroughAnInspectedTunnel(t *testing.T) {
	for name, grants := range inspected {
		t.Run(name, func(t *testing.T) {
			f := setup(t)
			server := f.Serve("https://a.test", websocket.Handler(func(conn *websocket.Conn) {
				for text := ""; websocket.Message.Receive(conn, &text) == nil; {
					_ = websocket.Message.Send(conn, strings.Replace(text, "key", conn.Request().Header.Get("Authorization"), 1))
				}
			}).ServeHTTP)
			c := f.command(grants...)
			conn, err := c.webSocket("/v1/chat")
			must(t, err)
			ask := func(text string) (answer string, err error) {
				must(t, websocket.Message.Send(conn, text))
				return answer, websocket.Message.Receive(conn, &answer)
			}
			for _, text := range []string{"one", strings.Repeat("x", 300), strings.Repeat("x", 70_000)} {
				if answer, err := ask(text); err != nil || answer != text {
					t.Fatalf("%.20q came back as %.20q, %v", text, answer, err)
				}
			}
			sent := server.Requests()[0].Header
			want(t, "the secret was sent", sent.Get("Authorization") == realValue, name == "secret")
			want(t, "compression was offered", sent.Get("Sec-WebSocket-Extensions") != "", name == "path")
			if name == "path" {
				_, err := c.webSocket("/admin")
				want(t, "another path was refused", err != nil && len(server.Requests()) == 1, true)
			} else if answer, err := ask("key"); err == nil {
				t.Errorf("an echo of the secret came back as %q", answer)
			} else {
				eventually(t, func() bool { return len(c.Denials()) > 0 })
				c.wantDenial("holds a secret")
			}
		})
	}
}

func TestAWebSocketIsNotSwitchedToAnotherProtocol(t *testing.T) {
	f := setup(t)
	f.ServeTCP("a.test:80", func(c net.Conn) {
		if _, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
			fmt.Fprint(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
		}
	})
	const request = "GET /v1/ HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n"
	c := f.command(capability.Net("http://a.test/v1/"))
	wantReply(t, ask(t, c.connect("a.test:80"), fmt.Sprintf(request, "websocket")), 502, "without being asked")
	wantReply(t, ask(t, c.connect("a.test:80"), fmt.Sprintf(request, "websocket, h2c")), 403, "Upgrade")
}

func TestFramesWithNoLineEndsAreNotHeldBack(t *testing.T) {
	f := setup(t)
	frames, taken := []string{`{"n":1}`, "\x00\x02ab\x00", `<event id="2"/>`}, make(chan bool)
	f.Serve("https://a.test", func(w http.ResponseWriter, r *http.Request) {
		for _, frame := range frames {
			fmt.Fprint(w, frame)
			_ = http.NewResponseController(w).Flush()
			select {
			case <-taken:
			case <-r.Context().Done():
			}
		}
	})
	c := f.command(inspected["secret"]...)
	for _, client := range []*http.Client{c.client("http"), c.http2Client()} {
		resp, err := client.Get("https://a.test/events")
		must(t, err)
		for _, frame := range frames {
			expect(t, resp.Body, frame)
			taken <- true
		}
		must(t, resp.Body.Close())
	}
}

// grpcCall makes a call with no message, and reads all of its answer.
func grpcCall(t *testing.T, client *http.Client, url string) (body string, trailer http.Header) {
	t.Helper()
	resp, err := client.Post(url, "application/grpc", nil)
	must(t, err)
	data, err := io.ReadAll(resp.Body)
	must(t, err)
	must(t, resp.Body.Close())
	return string(data), resp.Trailer
}

func TestTrailersFollowAnEmptyBody(t *testing.T) {
	for name, grants := range inspected {
		t.Run(name, func(t *testing.T) {
			f := setup(t)
			f.Serve("https://a.test", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Length", "0")
				_ = http.NewResponseController(w).Flush()
				w.Header().Set(http.TrailerPrefix+"Grpc-Status", "5")
				w.Header().Set(http.TrailerPrefix+"Grpc-Message", realValue)
			})
			_, trailer := grpcCall(t, f.command(grants...).http2Client(), "https://a.test/v1/Get")
			want(t, "status", trailer.Get("Grpc-Status"), "5")
			want(t, "the value is shown", trailer.Get("Grpc-Message") == realValue, name == "path")
		})
	}
}

func TestAWithheldResponseIsExplained(t *testing.T) {
	f := setup(t)
	f.Serve("https://a.test", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		fmt.Fprint(flushed{w}, grpcMessage("one"))
		switch r.URL.Path {
		case "/compressed":
			fmt.Fprint(w, "\x01"+grpcMessage("two")[1:])
		case "/long":
			fmt.Fprint(w, "\x00\x7f\x00\x00\x00")
		}
	})
	c := f.command(inspected["secret"]...)
	for path, why := range map[string]string{"/compressed": "turn compression off", "/long": "longer than"} {
		body, trailer := grpcCall(t, c.http2Client(), "https://a.test"+path)
		want(t, "what came first", body, grpcMessage("one"))
		want(t, "status", trailer.Get("Grpc-Status"), "7")
		want(t, "it says why", strings.Contains(trailer.Get("Grpc-Message"), url.PathEscape(why)), true)
		c.wantDenial(why)
	}
}
