package netguard

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// The URL of a proxy may hold a password, so no error repeats it.
const errProxySetting = failure("the host's HTTP_PROXY or HTTPS_PROXY is not a valid http, https or socks5 URL")

// An upstream is the host's settings for a proxy of its own.
type upstream struct {
	plain, secure string
	// applies is for NO_PROXY alone: httpproxy takes a URL that it cannot parse
	// for no proxy, and would go round it.
	applies func(*url.URL) (*url.URL, error)
}

func newUpstream(getenv func(string) string) upstream {
	either := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	exempt := httpproxy.Config{HTTPProxy: "any", HTTPSProxy: "any", NoProxy: either("NO_PROXY")}
	u := upstream{either("HTTP_PROXY"), either("HTTPS_PROXY"), exempt.ProxyFunc()}
	if getenv("REQUEST_METHOD") != "" {
		u.plain = getenv("http_proxy") // under CGI, a request's header sets the other
	}
	return u
}

// proxyFor returns the proxy for an endpoint and where that is, or nil.
func (u upstream) proxyFor(to Endpoint) (*url.URL, Endpoint, error) {
	setting := u.plain
	if to.Scheme != HTTP {
		setting = u.secure // the one that takes CONNECT
		to.Scheme = HTTPS
	}
	if applies, _ := u.applies(to.URL()); setting == "" || applies == nil || to.IsLoopback() {
		return nil, Endpoint{}, nil
	}
	if !strings.Contains(setting, "://") {
		setting = "http://" + setting
	}
	through, err := url.Parse(setting)
	if err != nil || proxyPorts[through.Scheme] == "" {
		return nil, Endpoint{}, errProxySetting
	}
	port := cmp.Or(through.Port(), proxyPorts[through.Scheme])
	at, err := ParseEndpoint(TCP, net.JoinHostPort(through.Hostname(), port))
	if err != nil {
		return nil, Endpoint{}, errProxySetting
	}
	return through, at, nil
}

// secure adds TLS to the first hop of a route, if that is a proxy that wants it.
// Left to net/http, it would agree on HTTP/2 with the proxy and then not speak it.
func (g *Gate) secure(conn net.Conn, r route) net.Conn {
	if r.proxy == nil || r.proxy.Scheme != HTTPS {
		return conn
	}
	return tls.Client(conn, &tls.Config{ServerName: r.proxy.Hostname(), RootCAs: g.config.RootCAs})
}

// secured returns the proxy of r as it looks through [Gate.secure].
func (r route) secured() *url.URL {
	if r.proxy == nil || r.proxy.Scheme != HTTPS {
		return r.proxy
	}
	return &url.URL{Scheme: HTTP, User: r.proxy.User, Host: r.proxy.Host}
}

// tunnel asks the proxy at the other end of conn for a connection to an endpoint.
func tunnel(conn net.Conn, through *url.URL, to Endpoint) error {
	ask := socksConnect
	if through.Scheme == HTTP {
		ask = connect
	}
	if err := conn.SetDeadline(time.Now().Add(dialTime)); err != nil {
		return err
	}
	if err := ask(conn, through, to); err != nil {
		return err
	}
	return conn.SetDeadline(time.Time{})
}

func connect(conn net.Conn, through *url.URL, to Endpoint) error {
	req := &http.Request{
		Method: http.MethodConnect,
		URL:    &url.URL{Opaque: to.Address()},
		Host:   to.Address(),
		Header: http.Header{},
	}
	if user := through.User; user != nil {
		password, _ := user.Password()
		credentials := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		req.Header.Set("Proxy-Authorization", "Basic "+credentials)
	}
	if err := req.Write(conn); err != nil {
		return err
	}
	head, err := readHead(conn)
	if err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head)), req)
	if err != nil {
		return failure("the upstream proxy's answer is not HTTP")
	}
	_ = resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return failure(fmt.Sprintf("the upstream proxy refused %s with status %d", to.Address(), resp.StatusCode))
	}
	return nil
}

// readHead takes no byte past the blank line: the server may have spoken already.
func readHead(r io.Reader) ([]byte, error) {
	const maxHead = 16 << 10
	head := make([]byte, 0, maxHead)
	for !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")) {
		if len(head) == maxHead {
			return nil, failure("the upstream proxy's answer is longer than 16 KiB")
		}
		head = head[:len(head)+1]
		if _, err := io.ReadFull(r, head[len(head)-1:]); err != nil {
			return nil, err
		}
	}
	return head, nil
}

func socksConnect(conn net.Conn, through *url.URL, to Endpoint) error {
	dialer, err := proxy.FromURL(through, connected{conn})
	if err != nil {
		return errProxySetting
	}
	_, err = dialer.Dial("tcp", to.Address())
	return err
}

// A connected is a dialer whose connection is already made.
type connected struct{ conn net.Conn }

func (c connected) Dial(string, string) (net.Conn, error) { return c.conn, nil }
