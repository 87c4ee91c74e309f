package netguard

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/urlrule"
	"github.com/writlet/writlet/tools"
)

// The schemes of an [Endpoint].
const (
	HTTP  = "http"
	HTTPS = "https"
	TCP   = "tcp" // any bytes at all
)

// An Endpoint is where a connection goes and what it speaks, in one spelling.
type Endpoint struct {
	Scheme string
	Host   string
	Port   uint16
}

// ParseEndpoint reads "HOST:PORT". The port of HTTP and HTTPS may be left out.
func ParseEndpoint(scheme, authority string) (Endpoint, error) {
	text := (&url.URL{Scheme: scheme, Host: authority}).String()
	r, err := urlrule.Request("", text)
	// The guard reads the host again, and must come to the one that is dialled.
	if again, _ := urlrule.CanonicalHost(r.Host); err == nil && again != r.Host {
		err = errors.New("its name holds a character that names cannot")
	}
	if err != nil {
		return Endpoint{}, &capability.Denial{Rule: fmt.Sprintf("the destination is not understood: %.200v", err)}
	}
	return Endpoint{scheme, r.Host, r.Port}, nil
}

// As returns the same host and port under another scheme.
func (e Endpoint) As(scheme string) Endpoint { return Endpoint{scheme, e.Host, e.Port} }

// Address returns "HOST:PORT".
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// URL returns e with no path, and no port if that is the scheme's own.
func (e Endpoint) URL() *url.URL {
	if e.Scheme == TCP {
		return &url.URL{Scheme: TCP, Host: e.Address()}
	}
	return &url.URL{Scheme: e.Scheme, Host: e.rule().String()[len(e.Scheme+"://"):]}
}

// IsLoopback reports whether the host is localhost or a loopback address.
func (e Endpoint) IsLoopback() bool {
	addr, _ := netip.ParseAddr(e.Host)
	return addr.IsLoopback() || urlrule.IsLocalhost(e.Host)
}

func (e Endpoint) rule() urlrule.Rule {
	if e.Scheme == TCP {
		return urlrule.Rule{Host: e.Host, Port: e.Port}
	}
	return urlrule.Rule{Scheme: e.Scheme, Host: e.Host, Port: e.Port}
}

// Touches reports whether any of rules allows anything at all at e.
func (e Endpoint) Touches(rules []string) bool {
	for _, text := range rules {
		if r, err := urlrule.Parse(text); err == nil {
			if _, ok := r.Intersect(e.rule()); ok {
				return true
			}
		}
	}
	return false
}

// Action returns the action of saying anything to e that its scheme can carry.
func (e Endpoint) Action() tools.Action {
	return tools.Action{Effects: []tools.Effect{netEffect("", e.URL())}}
}

func netEffect(method string, u *url.URL) tools.Effect {
	return tools.Effect{Effect: capability.Effect{Kind: capability.EffectNet, Method: method, Target: u.String()}}
}
