package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/netguard"
)

// maxRequestHead is more than servers commonly accept.
const maxRequestHead = 64 << 10

// serveHTTP answers requests on one connection until it is closed, or a handler
// that took it over returns. It reports whether there were any.
func (s *Session) serveHTTP(ctx context.Context, client net.Conn, handle http.HandlerFunc) (served bool) {
	var streamed atomic.Bool
	l := &soleListener{conn: client, addr: client.LocalAddr(), done: make(chan struct{})}
	finish := sync.OnceFunc(func() { close(l.done) })
	hijacked := false
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ProtoMajor == 2 && r.Method != "PRI" {
				streamed.Store(true)
				s.serveStream(w, r, handle)
				return
			}
			aborted := false
			defer func() {
				if aborted {
					netguard.Reset(client) // HTTP/1.0 has no other way to say that a body was cut
				}
				if hijacked {
					finish()
				}
			}()
			if r.ProtoMajor != 1 {
				http.Error(w, "writlet: the proxy speaks HTTP/1 and HTTP/2 only", http.StatusHTTPVersionNotSupported)
				return
			}
			served = true
			aborted = true // unless handle returns: it aborts by a panic
			handle(w, r)
			aborted = false
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateHijacked:
				hijacked = true
			case http.StateClosed:
				finish()
			default:
			}
		},
		BaseContext:       func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes:    maxRequestHead,
		ReadHeaderTimeout: s.proxy.limits.handshake,
		IdleTimeout:       s.proxy.limits.keepAlive,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	// Any TLS has been taken off by now.
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	_ = server.Serve(l)
	return served || streamed.Load()
}

// serveStream answers one request of HTTP/2. Those run side by side, and can outlast their connection.
func (s *Session) serveStream(w http.ResponseWriter, r *http.Request, handle http.HandlerFunc) {
	select {
	case s.streams <- struct{}{}:
		defer func() { <-s.streams }()
	case <-r.Context().Done():
		panic(http.ErrAbortHandler)
	}
	if !s.enter() {
		panic(http.ErrAbortHandler)
	}
	defer s.wg.Done()
	handle(w, r)
}

// A soleListener gives one connection, and then waits until that is done with.
type soleListener struct {
	conn net.Conn
	addr net.Addr
	done chan struct{}
}

func (l *soleListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *soleListener) Addr() net.Addr { return l.addr }
func (l *soleListener) Close() error   { return nil }

// proxyRequest answers a request that was addressed to the proxy.
func (s *Session) proxyRequest(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.ProtoMajor != 1:
		http.Error(w, "writlet: the proxy speaks HTTP/2 only inside a tunnel", http.StatusHTTPVersionNotSupported)
	case r.Method == http.MethodConnect:
		s.connect(w, r)
	case r.URL.IsAbs():
		s.forward(w, r, r.URL)
	default:
		http.Error(w, "writlet: this is a proxy; send it a whole URL, or CONNECT", http.StatusBadRequest)
	}
}

func (s *Session) connect(w http.ResponseWriter, r *http.Request) {
	client, err := hijack(w)
	if err != nil {
		return
	}
	s.tunnelTo(r.Context(), client, r.RequestURI, func(err error) error {
		if err != nil {
			return writeRefusal(client, err)
		}
		_, err = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
		return err
	})
}

func hijack(w http.ResponseWriter) (net.Conn, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	return unbuffered(conn, buffered.Reader), nil
}

func statusOf(err error) int {
	if errors.Is(err, capability.ErrDenied) {
		return http.StatusForbidden
	}
	return http.StatusBadGateway
}

// fail answers in a type that git, among others, shows to its user.
func fail(w http.ResponseWriter, err error) {
	http.Error(w, "writlet: "+err.Error(), statusOf(err))
}

// writeRefusal gives the reason in the status line too, which is all that most
// clients show of an answer to CONNECT.
func writeRefusal(w io.Writer, err error) error {
	status := statusOf(err)
	message := "writlet: " + err.Error()
	phrase := strings.Map(printableASCII, fmt.Sprintf("%s (%.600s)", http.StatusText(status), message))
	body := message + "\n"
	_, err = fmt.Fprintf(w, "HTTP/1.1 %d %s\r\n"+
		"Content-Type: text/plain; charset=utf-8\r\n"+
		"Content-Length: %d\r\n"+
		"Connection: close\r\n\r\n%s", status, phrase, len(body), body)
	return err
}

func printableASCII(r rune) rune {
	if r < ' ' || r > '~' {
		return '?'
	}
	return r
}
