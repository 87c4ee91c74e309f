package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/netguard"
	"github.com/writlet/writlet/internal/secret"
	"github.com/writlet/writlet/tools"
)

// maxDenials is more than a result could usefully show. The log has them all.
const maxDenials = 32

// A Session is the proxy at work for one context. Its connections have that
// context's token, are logged under its call, and stop with it.
type Session struct {
	proxy  *Proxy
	ctx    context.Context
	cancel context.CancelFunc
	slots  chan struct{}
	// streams bounds the requests of HTTP/2, as slots does connections.
	streams chan struct{}
	wg      sync.WaitGroup
	// sending counts the connections whose clients may have sent more than has been passed on.
	sending  sync.WaitGroup
	onDenial func(*capability.Denial) // may be nil
	// arriving counts the connections that a [Loopback] has given it, and that may have no slot yet.
	arriving atomic.Int64

	mu       sync.Mutex
	denials  []*capability.Denial
	notes    []string
	draining bool
}

// Session returns a session for ctx, which the caller must close.
func (p *Proxy) Session(ctx context.Context) *Session {
	s := &Session{proxy: p, slots: make(chan struct{}, p.limits.perSession)}
	s.streams = make(chan struct{}, p.limits.streams)
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// Serve starts answering HTTP, CONNECT and SOCKS5 on l. The session closes l.
// Whoever can connect to l has the session's authority.
func (s *Session) Serve(l net.Listener) {
	closeAtEnd := func() {
		<-s.ctx.Done()
		_ = l.Close()
	}
	if !s.spawn(closeAtEnd) {
		_ = l.Close()
	}
	s.spawn(func() { acceptAll(l, func(conn net.Conn) { s.admit(conn, s.dispatch) }) })
}

// Forward starts joining conn to the host's own loopback at one of
// [Setup.Forwards], under the same rules as a tunnel. The session closes conn.
func (s *Session) Forward(conn net.Conn, at netip.AddrPort) {
	s.admit(conn, func(ctx context.Context, client net.Conn) {
		s.tunnel(ctx, client, s.forwardedTo(ctx, at), resetOnError(client))
	})
}

// Denials returns the first few distinct denials that clients have met.
func (s *Session) Denials() []*capability.Denial {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.denials)
}

// Notes returns what a client did that was allowed, and cannot have been meant. s may be nil.
func (s *Session) Notes() []string {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.notes)
}

// noteStandIns keeps a note for each stand-in in a URL that is sent.
func (s *Session) noteStandIns(u *url.URL) {
	grants, _ := s.proxy.guard.Effects(s.ctx) // a token that has ended has no secrets
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range grants.Secrets {
		if note := secret.NoteOnURL(u, name); note != "" && !slices.Contains(s.notes, note) {
			s.notes = append(s.notes, note)
		}
	}
}

// Close returns when the session's listeners and connections are closed, and
// their results logged.
func (s *Session) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.wg.Wait()
}

func (s *Session) hasConnections() bool { return s.arriving.Load() > 0 || len(s.slots) > 0 }

// drain waits until all that clients sent has been passed on. They must be gone: a
// program may write and exit, and leave the rest to the kernel.
func (s *Session) drain() {
	s.mu.Lock()
	s.draining = true
	s.mu.Unlock()
	defer time.AfterFunc(drainTime, s.cancel).Stop()
	s.sending.Wait()
}

// expect counts a connection for [Session.drain], until the function that it returns is called.
func (s *Session) expect() (delivered func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		return func() {}
	}
	s.sending.Add(1)
	return sync.OnceFunc(s.sending.Done)
}

// spawn runs f as part of the session, unless that has ended.
func (s *Session) spawn(f func()) bool {
	if !s.enter() {
		return false
	}
	go func() {
		defer s.wg.Done()
		f()
	}()
	return true
}

// enter has [Session.Close] wait for a call of wg.Done, unless the session has ended.
func (s *Session) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.wg.Add(1)
	return true
}

// admit waits for room, and then has handle serve conn.
func (s *Session) admit(conn net.Conn, handle func(context.Context, net.Conn)) {
	delivered := s.expect()
	if s.takeSlot() {
		release := func() {
			<-s.slots
			<-s.proxy.slots
		}
		started := s.spawn(func() {
			defer release()
			s.serveConn(conn, handle, delivered)
		})
		if started {
			return
		}
		release()
	}
	delivered()
	netguard.Reset(conn)
}

// takeSlot waits for room, and reports false if the session ends first.
func (s *Session) takeSlot() bool {
	for _, slots := range []chan struct{}{s.slots, s.proxy.slots} {
		select {
		case slots <- struct{}{}:
		case <-s.ctx.Done():
			return false // the session's own slots no longer matter
		}
	}
	return true
}

// serveConn stops all that is done for conn when it falls idle or the session ends.
func (s *Session) serveConn(conn net.Conn, handle func(context.Context, net.Conn), delivered func()) {
	defer delivered()
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	idle := time.AfterFunc(s.proxy.limits.idle, cancel)
	defer idle.Stop()
	client := &activeConn{Conn: conn, moved: func() { idle.Reset(s.proxy.limits.idle) }, delivered: delivered}
	context.AfterFunc(ctx, client.Reset)
	handle(ctx, client)
	_ = conn.Close()
}

// dispatch tells the protocols apart by their first byte.
func (s *Session) dispatch(ctx context.Context, client net.Conn) {
	_ = client.SetDeadline(time.Now().Add(s.proxy.limits.handshake))
	first, client, err := peek(client)
	switch {
	case err != nil:
	case first == socksVersion:
		s.serveSOCKS(ctx, client)
	case isLetter(first):
		_ = client.SetDeadline(time.Time{})
		s.serveHTTP(ctx, client, s.proxyRequest)
	}
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// note keeps err for [Session.Denials], if it is one, and returns it.
func (s *Session) note(err error) error {
	d, ok := errors.AsType[*capability.Denial](err)
	if !ok {
		return err
	}
	if s.onDenial != nil {
		s.onDenial(d)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	same := func(old *capability.Denial) bool { return old.Target == d.Target && old.Rule == d.Rule }
	if len(s.denials) < maxDenials && !slices.ContainsFunc(s.denials, same) {
		s.denials = append(s.denials, d)
	}
	return err
}

// refuse logs and notes a denial that the proxy itself found.
func (s *Session) refuse(ctx context.Context, action tools.Action, reason error) error {
	return s.note(s.proxy.guard.Refuse(ctx, action, reason))
}
