package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/netguard"
	"github.com/writlet/writlet/tools"
)

// An answer tells a client, in its own protocol, whether it has its tunnel.
type answer func(error) error

// resetOnError is the answer where the client's protocol has no room for one.
func resetOnError(client net.Conn) answer {
	return func(err error) error {
		if err != nil {
			netguard.Reset(client)
		}
		return nil
	}
}

// A tunnel is a client that has asked for a connection to a host and port.
type tunnel struct {
	*Session
	ctx    context.Context
	client net.Conn
	to     netguard.Endpoint
	grants capability.Effects
}

func (s *Session) tunnelTo(ctx context.Context, client net.Conn, authority string, reply answer) {
	to, err := netguard.ParseEndpoint(netguard.TCP, authority)
	if err != nil {
		_ = reply(s.refuse(ctx, netguard.Unreadable(), err))
		linger(client)
		return
	}
	s.tunnel(ctx, client, to, reply)
}

// tunnel looks into a connection no further than its token needs.
func (s *Session) tunnel(ctx context.Context, client net.Conn, to netguard.Endpoint, reply answer) {
	t := &tunnel{Session: s, ctx: ctx, client: client, to: to}
	var err error
	t.grants, err = s.proxy.guard.Effects(ctx)
	switch {
	case err != nil || !to.Touches(t.grants.Net):
		_ = reply(t.notGranted(err))
		linger(client)
	case t.mayPass(netguard.TCP) && to.Port != 80: // there, Host is what tells sites apart
		t.open(netguard.TCP, reply, t.passAny)
	case t.mayPass(netguard.HTTPS) && !to.As(netguard.HTTP).Touches(t.grants.Net):
		t.open(netguard.HTTPS, reply, t.passOnlyTLS)
	case reply(nil) == nil:
		t.inspect()
	}
}

// mayPass reports whether all that a scheme can carry may go by unread.
func (t *tunnel) mayPass(scheme string) bool {
	to := t.to.As(scheme)
	return !isBound(t.to, t.grants) && t.proxy.guard.Check(t.ctx, to.Action()) == nil && !t.isNarrowed(to)
}

// isNarrowed reports whether a label of the conversation's allows only a part of what can be said to an endpoint.
func (t *tunnel) isNarrowed(to netguard.Endpoint) bool {
	rules, _ := tools.GrantFrom(t.ctx).Scope().Flow()
	return slices.ContainsFunc(rules, func(r capability.FlowRule) bool {
		if !to.Touches(r.Then.Effects().Net) || r.Then.CheckEffect(to.Action().Effects[0].Effect) == nil {
			return false
		}
		labels, _ := t.proxy.guard.Labels(t.ctx) // the tunnel is judged in any case
		_, isSet := labels[r.Name]
		return isSet
	})
}

func isBound(to netguard.Endpoint, grants capability.Effects) bool {
	for _, rules := range grants.Secrets {
		if to.Touches(rules) {
			return true
		}
	}
	return false
}

// notGranted names the narrowest grant that the port suggests would do.
func (t *tunnel) notGranted(err error) error {
	scheme := cmp.Or(map[uint16]string{80: netguard.HTTP, 443: netguard.HTTPS}[t.to.Port], netguard.TCP)
	action := t.to.As(scheme).Action()
	reason := cmp.Or(err, t.proxy.guard.Check(t.ctx, action), errors.New("no rule of the token covers it"))
	return t.refuse(t.ctx, action, reason)
}

// open dials before it replies, so that a failure is told in the reply and a
// server that speaks first is heard.
func (t *tunnel) open(scheme string, reply answer, pass func(server net.Conn) error) {
	server, err := t.proxy.gate.Open(t.ctx, t.to.As(scheme))
	if err != nil {
		_ = reply(t.note(err))
		linger(t.client)
		return
	}
	if reply(nil) == nil {
		_ = t.note(pass(server))
	}
	_ = server.Close()
}

func (t *tunnel) passAny(server net.Conn) error {
	return relay(t.client, server, func() error {
		ahead := bufio.NewReaderSize(t.client, firstRead)
		o, err := readOpening(ahead)
		if o.isTLS {
			err = t.checkHello(o, err)
		} else if errors.Is(err, io.EOF) {
			err = nil // a client may have nothing to say
		}
		if err == nil {
			_, err = server.Write(o.with(ahead))
		}
		return err
	})
}

func (t *tunnel) passOnlyTLS(server net.Conn) error {
	o, err := t.clientOpening()
	switch {
	case err != nil:
		return err
	case !o.isTLS:
		err = t.refuseProtocol("TLS")
		_ = writeRefusal(t.client, err)
		linger(t.client)
		return err
	}
	return t.passTLS(o, server)
}

// passTLS sends nothing after the hello until the server has answered in TLS too.
func (t *tunnel) passTLS(hello opening, server net.Conn) error {
	if _, err := server.Write(hello.bytes); err != nil {
		return err
	}
	_ = server.SetReadDeadline(time.Now().Add(t.proxy.limits.handshake))
	ahead := bufio.NewReaderSize(server, firstRead)
	o, err := sniff(ahead)
	_ = server.SetReadDeadline(time.Time{})
	switch {
	case err != nil:
		return err
	case !o.isTLS:
		return t.refuseProtocol("TLS")
	}
	return relay(t.client, &rewound{server, o.with(ahead)}, nil)
}

// clientOpening returns the opening of a client that has to speak first.
func (t *tunnel) clientOpening() (opening, error) {
	_ = t.client.SetReadDeadline(time.Now().Add(t.proxy.limits.handshake))
	o, err := readOpening(t.client)
	_ = t.client.SetReadDeadline(time.Time{})
	switch {
	case o.isTLS:
		return o, t.checkHello(o, err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return o, t.refuseProtocol("a protocol in which the client speaks first")
	}
	return o, err
}

// checkHello takes what readOpening returned.
func (t *tunnel) checkHello(o opening, err error) error {
	switch {
	case err == nil && t.isNamedBy(o.name):
		return nil
	case err == nil && o.name == "":
		err = errors.New("the TLS handshake names no host, so the server could answer for any")
	case err == nil:
		err = fmt.Errorf("the TLS handshake names another host, %.80q", o.name)
	case !errors.Is(err, errBadHello):
		return err
	}
	err = t.refuse(t.ctx, t.to.As(netguard.HTTPS).Action(), err)
	_, _ = t.client.Write(accessDenied)
	return err
}

// isNamedBy reports whether a TLS name agrees with the tunnel. TLS has no name
// for an address, and a client cannot know which of loopback's was granted.
func (t *tunnel) isNamedBy(name string) bool {
	if name == "" {
		return net.ParseIP(t.to.Host) != nil || t.to.Host == "localhost"
	}
	_, ok := t.agrees(netguard.HTTPS, net.JoinHostPort(name, fmt.Sprint(t.to.Port)))
	return ok
}

// agrees returns where a request goes that names authority inside the tunnel.
func (t *tunnel) agrees(scheme, authority string) (netguard.Endpoint, bool) {
	own := t.to.As(scheme)
	named, err := netguard.ParseEndpoint(scheme, authority)
	switch {
	case err != nil || named.Port != own.Port:
		return own, false
	case named == own || own.IsLoopback() && named.IsLoopback() && named.Touches(t.grants.Net):
		return named, true
	}
	return own, isPlainLoopback(own) && isPlainLoopback(named)
}

func isPlainLoopback(e netguard.Endpoint) bool {
	return e.Host == "localhost" || e.Host == "127.0.0.1" || e.Host == "::1"
}

// refuseProtocol denies a tunnel for what is spoken in it.
func (t *tunnel) refuseProtocol(allowed string) error {
	d := &capability.Denial{Rule: "only " + allowed + " may be spoken there"}
	if raw, ok := errors.AsType[*capability.Denial](t.proxy.guard.Check(t.ctx, t.to.Action())); ok {
		d.Link = raw.Link
		d.Missing = raw.Missing
	}
	return t.refuse(t.ctx, t.to.Action(), d)
}

// inspect checks each request in the tunnel by itself.
func (t *tunnel) inspect() {
	o, err := t.clientOpening()
	if err != nil {
		return
	}
	if o.isTLS && t.mayPass(netguard.HTTPS) {
		t.open(netguard.HTTPS, resetOnError(t.client), func(server net.Conn) error { return t.passTLS(o, server) })
		return
	}
	scheme := netguard.HTTP
	var client net.Conn = &rewound{t.client, o.bytes}
	if o.isTLS {
		scheme = netguard.HTTPS
		if client, err = t.terminate(client, o.name); err != nil {
			return
		}
	}
	first, client, err := peek(client)
	if err != nil {
		return
	}
	inner := func(w http.ResponseWriter, r *http.Request) { t.innerRequest(w, r, scheme) }
	if !isLetter(first) || !t.serveHTTP(t.ctx, client, inner) && t.ctx.Err() == nil {
		_ = t.refuseProtocol("HTTP")
	}
}

func (t *tunnel) terminate(client net.Conn, name string) (net.Conn, error) {
	authority, err := t.proxy.authority()
	if err != nil {
		return nil, err
	}
	names := []string{t.to.Host}
	if t.to.IsLoopback() {
		names = append(names, cmp.Or(name, "localhost"), "127.0.0.1", "::1")
	}
	cert, err := authority.Issue(names...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(t.ctx, t.proxy.limits.handshake)
	defer cancel()
	conn := tls.Server(client, &tls.Config{
		Certificates:           []tls.Certificate{cert},
		NextProtos:             []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true,
	})
	return conn, conn.HandshakeContext(ctx)
}

func (t *tunnel) innerRequest(w http.ResponseWriter, r *http.Request, scheme string) {
	to, ok := t.agrees(scheme, cmp.Or(r.Host, t.to.Address()))
	if !ok {
		reason := errors.New("its Host header names another host or port than its tunnel")
		fail(w, t.refuse(r.Context(), to.Action(), reason))
		return
	}
	u := *r.URL
	u.Scheme = scheme
	u.Host = to.URL().Host
	if named, err := netguard.ParseEndpoint(scheme, r.Host); err == nil && named == to {
		u.Host = r.Host
	}
	t.forward(w, r, &u)
}
