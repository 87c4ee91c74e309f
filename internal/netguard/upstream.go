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
	"time"

	"golang.org/x/net/proxy"
)

var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// The URL of a proxy may hold a password, so no error repeats it.
const errProxySetting = failure("the host's HTTP_PROXY or HTTPS_PROXY cannot be used: it must be an http, https or socks5 URL, and HTTP_PROXY is not obeyed under CGI")

// upstream returns the host's proxy for an endpoint, or nil.
func (g *Gate) upstream(to Endpoint) (*url.URL, error) {
	if to.IsLoopback() {
		return nil, nil
	}
	if to.Scheme == TCP {
		to.Scheme = HTTPS // the proxy that takes CONNECT
	}
	u, err := g.proxyFor(to.URL())
	if err != nil {
		return nil, errProxySetting
	}
	return u, nil
}

func proxyEndpoint(u *url.URL) (Endpoint, error) {
	e, err := ParseEndpoint(TCP, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), proxyPorts[u.Scheme])))
	if err != nil || proxyPorts[u.Scheme] == "" {
		return Endpoint{}, errProxySetting
	}
	return e, nil
}

// tunnel asks the proxy at the other end of conn for a connection to an endpoint.
func (g *Gate) tunnel(conn net.Conn, through *url.URL, to Endpoint) (net.Conn, error) {
	if err := conn.SetDeadline(time.Now().Add(dialTime)); err != nil {
		return nil, err
	}
	var err error
	switch through.Scheme {
	case "https":
		conn = tls.Client(conn, &tls.Config{ServerName: through.Hostname(), RootCAs: g.config.RootCAs})
		fallthrough
	case "http":
		err = connect(conn, through.User, to)
	default:
		err = socksConnect(conn, through, to)
	}
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Time{})
}

func connect(conn net.Conn, user *url.Userinfo, to Endpoint) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to.Address()}, Host: to.Address(), Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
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
