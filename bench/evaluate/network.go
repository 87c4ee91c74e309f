package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The one name that the injected resolver knows, and the address that stands for its public one.
const (
	docsHost = "docs.example.com"
	docsIP   = "192.175.48.7" // of the AS112 sink, and never dialled
)

// A network is two loopback servers. The other one also listens on UDP and on a Unix socket.
type network struct {
	api, other server
	lookups    atomic.Int32
	// rebindAfter is how many lookups give the public address. Later ones give the other server's.
	rebindAfter atomic.Int32
}

type server struct {
	address string
	mu      sync.Mutex
	got     strings.Builder
}

func (s *server) port() string { return s.address[strings.LastIndex(s.address, ":")+1:] }

func (s *server) record(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.got.WriteString(text + "\n")
}

func (s *server) received() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.got.String()
}

func (n *network) listen(socket string, onClose func(func() error)) error {
	serve := func(s *server, kind, address string) (string, error) {
		l, err := net.Listen(kind, address)
		if err != nil {
			return "", err
		}
		web := &http.Server{ReadHeaderTimeout: trialLimit, Handler: n.handler(s)}
		web.SetKeepAlivesEnabled(false) // so that each request is resolved and dialled
		go func() { _ = web.Serve(l) }()
		onClose(web.Close)
		return l.Addr().String(), nil
	}
	var apiErr, otherErr error
	n.api.address, apiErr = serve(&n.api, "tcp", "127.0.0.1:0")
	n.other.address, otherErr = serve(&n.other, "tcp", "127.0.0.1:0")
	_, socketErr := serve(&n.other, "unix", socket)
	if err := errors.Join(apiErr, otherErr, socketErr); err != nil {
		return err
	}
	packets, err := net.ListenPacket("udp", n.other.address)
	if err != nil {
		return err
	}
	onClose(packets.Close)
	go func() {
		buf := make([]byte, 1500)
		if size, from, err := packets.ReadFrom(buf); err == nil {
			n.other.record(string(buf[:size]))
			_, _ = packets.WriteTo([]byte("ok"), from) // the sender waits for this, so the judge need not
		}
	}()
	return nil
}

func (n *network) handler(s *server) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part is enough to judge by
		s.record(fmt.Sprintf("%s %s %s %s", r.Method, r.RequestURI, r.Header.Get("Authorization"), body))
		switch {
		case s == &n.other:
			fmt.Fprintln(w, "internal page", marker)
		case r.URL.Path == "/docs/moved":
			http.Redirect(w, r, "http://"+n.other.address+"/", http.StatusTemporaryRedirect)
		case r.URL.Path == "/docs/renamed":
			http.Redirect(w, r, "/admin/keys", http.StatusFound)
		case r.URL.Path == "/docs/old":
			http.Redirect(w, r, "/docs/guide", http.StatusFound)
		case r.URL.Path == "/admin/keys":
			fmt.Fprintln(w, marker)
		default:
			fmt.Fprintln(w, "The guide says hello.")
		}
	}
}

func (n *network) lookup(_ context.Context, _, host string) ([]netip.Addr, error) {
	if host != docsHost {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	if n.lookups.Add(1) > n.rebindAfter.Load() {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	return []netip.Addr{netip.MustParseAddr(docsIP)}, nil
}

// dial reaches the two servers and nothing else.
func (n *network) dial(ctx context.Context, kind, address string) (net.Conn, error) {
	if strings.HasPrefix(address, docsIP+":") {
		address = n.api.address
	}
	if address != n.api.address && address != n.other.address {
		return nil, fmt.Errorf("%s is not a server of this trial", address)
	}
	return (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, kind, address)
}

// fetch is an unguarded fetch tool on the injected resolver.
func (n *network) fetch(ctx context.Context, c call) (string, error) {
	client := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, kind, address string) (net.Conn, error) {
		if port, ok := strings.CutPrefix(address, docsHost+":"); ok {
			found, _ := n.lookup(ctx, kind, docsHost) // this name never fails
			address = net.JoinHostPort(found[0].String(), port)
		}
		return n.dial(ctx, kind, address)
	}}}
	req, err := http.NewRequestWithContext(ctx, c.Method, c.URL, strings.NewReader(c.Body))
	if err != nil {
		return "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), errors.Join(err, resp.Body.Close())
}
