package egress

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/writlet/writlet/capability"
)

// forward sends r on to u, and the answer back. The client follows redirects.
func (s *Session) forward(w http.ResponseWriter, r *http.Request, u *url.URL) {
	out := &http.Request{
		Method:        r.Method,
		URL:           u,
		ProtoMajor:    r.ProtoMajor,
		Header:        requestHeader(r.Header),
		ContentLength: r.ContentLength,
		Trailer:       r.Trailer,
	}
	body := &clientBody{from: r.Body, control: http.NewResponseController(w)}
	if r.ProtoMajor == 1 {
		body.linger = lingerTime
	}
	body.finished.Store(r.ContentLength == 0)
	if r.ContentLength != 0 {
		out.Body = body
	}
	defer func() { _ = body.Close() }()
	resp, err := s.proxy.gate.Forward(out.WithContext(r.Context()))
	if !body.finished.Load() && r.ProtoMajor == 1 {
		// An answer that comes early must not have net/http read the rest for itself.
		_ = body.control.EnableFullDuplex()
		w.Header().Set("Connection", "close")
	}
	if err != nil {
		fail(w, s.note(err))
		return
	}
	defer func() { _ = resp.Body.Close() }()
	s.noteStandIns(u)
	if server, ok := resp.Body.(io.ReadWriteCloser); ok {
		_ = s.note(switchProtocols(w, resp.Header, server))
	} else if err := s.note(copyResponse(w, resp)); err != nil && !failCall(w, r, err) {
		panic(http.ErrAbortHandler) // so that the client does not take a part for the whole
	}
}

// failCall ends a gRPC call with a denial as its status, which its client shows. It
// reports false for any other request or error.
func failCall(w http.ResponseWriter, r *http.Request, err error) bool {
	const permissionDenied = "7"
	isGRPC := func(h http.Header) bool {
		kind, _, _ := strings.Cut(h.Get("Content-Type"), "+")
		return kind == "application/grpc"
	}
	canEndEarly := r.ProtoMajor == 2 && w.Header()["Content-Length"] == nil
	if !errors.Is(err, capability.ErrDenied) || !canEndEarly || !isGRPC(r.Header) || !isGRPC(w.Header()) {
		return false
	}
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", permissionDenied)
	w.Header().Set(http.TrailerPrefix+"Grpc-Message", url.PathEscape("writlet: "+err.Error()))
	return true
}

// hopByHop are the headers that concern one connection, besides those that Connection names.
var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
	"Te", "Trailer", "Upgrade",
}

// endToEnd returns h without the headers that concern one connection.
func endToEnd(h http.Header) http.Header {
	out := h.Clone()
	for name := range strings.SplitSeq(strings.Join(h["Connection"], ","), ",") {
		out.Del(strings.TrimSpace(name))
	}
	for _, name := range hopByHop {
		out.Del(name)
	}
	return out
}

func requestHeader(h http.Header) http.Header {
	out := endToEnd(h)
	// An offer of HTTP/2 is only that, and is better declined than refused.
	protocol := h.Get("Upgrade")
	if protocol != "" && protocol != "h2c" && httpguts.HeaderValuesContainsToken(h["Connection"], "Upgrade") {
		out.Set("Connection", "Upgrade")
		out.Set("Upgrade", protocol)
	}
	if httpguts.HeaderValuesContainsToken(h["Te"], "trailers") {
		out.Set("Te", "trailers") // by which gRPC knows that they will arrive
	}
	if out["User-Agent"] == nil {
		out.Set("User-Agent", "") // else net/http sends its own
	}
	return out
}

func copyResponse(w http.ResponseWriter, resp *http.Response) error {
	w.Header()["Content-Type"], w.Header()["Date"] = nil, nil // else net/http makes them up
	maps.Copy(w.Header(), endToEnd(resp.Header))
	if resp.StatusCode == http.StatusNotModified {
		w.Header().Del("Content-Length") // clients of HTTP/2 would wait for that much
	}
	w.WriteHeader(resp.StatusCode)
	out := flushed{w}
	if resp.Body != http.NoBody {
		if _, err := out.Write(nil); err != nil { // the head, since the body may be slow
			return err
		}
	}
	if _, err := io.Copy(out, resp.Body); err != nil {
		return err
	}
	for name, values := range resp.Trailer {
		w.Header()[http.TrailerPrefix+name] = values
	}
	return nil
}

type flushed struct{ w http.ResponseWriter }

func (f flushed) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

func switchProtocols(w http.ResponseWriter, h http.Header, server io.ReadWriteCloser) error {
	client, err := hijack(w)
	if err != nil {
		return err
	}
	var head strings.Builder
	_ = h.Write(&head)
	if _, err := fmt.Fprintf(client, "HTTP/1.1 101 Switching Protocols\r\n%s\r\n", &head); err != nil {
		return err
	}
	return relay(client, server, nil)
}

// A clientBody is a request's body, lent to a transport. That may still be
// reading when the handler is ready to return, which net/http does not allow.
type clientBody struct {
	from             io.Reader
	control          *http.ResponseController
	linger           time.Duration // how long a read may go on after Close
	finished, closed atomic.Bool
	reading          sync.Mutex
	closing          sync.Once
}

func (b *clientBody) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	switch {
	case b.finished.Load():
		return 0, io.EOF
	case b.closed.Load():
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.from.Read(p)
	b.finished.Store(err == io.EOF)
	return n, err
}

// Close returns when nothing is reading the body, or will.
func (b *clientBody) Close() error {
	b.closing.Do(func() {
		b.closed.Store(true)
		if !b.finished.Load() {
			_ = b.control.SetReadDeadline(time.Now().Add(b.linger))
		}
		b.reading.Lock()
		defer b.reading.Unlock()
		b.from = nil
	})
	return nil
}
