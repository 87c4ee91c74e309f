package toolset

import (
	"context"
	"net"
	"net/http"
	"net/url"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/netguard"
	"github.com/writlet/writlet/internal/urlrule"
)

// ownFirst sends a request for localhost to the task's own server, which is what its commands
// mean by that name. Any other request goes to the guarded transport.
type ownFirst struct {
	*set
	// left says that a request went outside. No one there may redirect the rest to the task's server.
	left bool
}

func (t *ownFirst) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	conn := t.dialOwn(ctx, req.URL)
	if conn == nil {
		t.left = true
		return t.transport.RoundTrip(req)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	logged := url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: req.URL.Path}
	if err := t.guard.Note(ctx, "fetch.own", req.Method+" "+logged.String()); err != nil {
		return nil, err
	}
	once := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableKeepAlives: true,
	}
	return once.RoundTrip(req)
}

// dialOwn returns nil unless u leads to a server of the task's.
func (t *ownFirst) dialOwn(ctx context.Context, u *url.URL) net.Conn {
	to, err := netguard.ParseEndpoint(u.Scheme, u.Host)
	if t.left || err != nil || !to.IsLoopback() {
		return nil
	}
	// A port that the token names is the host's, for commands too, and its rules must hold.
	granted, err := t.guard.Effects(ctx)
	if err != nil || namesLoopbackPort(granted, to.Port) {
		return nil
	}
	conn, _ := t.runner.DialOwn(ctx, to.Port)
	return conn
}

func namesLoopbackPort(granted capability.Effects, port uint16) bool {
	for _, text := range granted.Net {
		rule, err := urlrule.Parse(text)
		if err != nil {
			return true
		}
		for _, scheme := range []string{netguard.HTTP, netguard.HTTPS} {
			at := netguard.Endpoint{Scheme: scheme, Host: rule.Host, Port: port}
			if at.IsLoopback() && at.Touches([]string{text}) {
				return true
			}
		}
	}
	return false
}
