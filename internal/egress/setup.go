package egress

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/netguard"
	"github.com/writlet/writlet/internal/urlrule"
	"github.com/writlet/writlet/tools"
)

// A Setup is what a command needs to use the proxy. It is the same for all the
// commands of one token.
type Setup struct {
	// Forwards are the granted ports of the host's loopback. Clients do not use
	// a proxy for those, so listen at each inside and call [Session.Forward].
	Forwards []netip.AddrPort
	// Bundle is the certificates that the command must trust, as PEM, or nil if
	// none of its TLS will be terminated. It holds no key, and must not be changed.
	Bundle []byte
	// Authority is the proxy's own certificate, if there is a Bundle.
	Authority []byte

	standIns map[string]string
}

// Setup returns what the commands of the token in ctx need.
func (p *Proxy) Setup(ctx context.Context) (Setup, error) {
	grants, err := p.guard.Effects(ctx)
	if err != nil {
		return Setup{}, err
	}
	s := Setup{Forwards: slices.SortedFunc(maps.Keys(loopbackGrants(grants)), netip.AddrPort.Compare)}
	if s.standIns, err = p.gate.StandIns(ctx); err != nil {
		return Setup{}, err
	}
	rules := parseRules(grants.Net)
	labels, _ := tools.GrantFrom(ctx).Scope().Flow()
	for _, l := range labels {
		rules = append(rules, parseRules(l.Then.Effects().Net)...)
	}
	if len(grants.Secrets) > 0 || slices.ContainsFunc(rules, needsTermination) {
		authority, err := p.authority()
		if err != nil {
			return Setup{}, err
		}
		s.Authority = authority.PEM()
		s.Bundle, err = p.bundle()
		return s, err
	}
	return s, nil
}

func needsTermination(r urlrule.Rule) bool {
	return r.Scheme != netguard.HTTP && r.Method+r.Path != ""
}

// noProxy names a command's own loopback, in the ways that servers print their address.
// It lacks "[::1]", at which Python's httpx refuses to start.
const noProxy = "localhost,127.0.0.1,::1,127.0.0.0/8,0.0.0.0,::"

// Env returns the variables that send a command's traffic to the proxy at addr,
// give it stand-ins for secrets, and have it trust the file at bundlePath, where
// the caller has put any Bundle. They must replace others of the same names.
//
// A token with no network grant needs them too, if its denials are to name hosts.
func (s Setup) Env(addr netip.AddrPort, bundlePath string) []string {
	env := map[string]string{}
	maps.Copy(env, s.standIns)
	set := func(value string, names ...string) {
		for _, name := range names {
			env[name] = value
		}
	}
	// Not socks5h, even for ALL_PROXY: some clients fail at once on seeing it.
	set("http://"+addr.String(), "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy")
	// npm prefers its own settings, in a file that the command may be able to read.
	set("http://"+addr.String(), "npm_config_proxy", "npm_config_https_proxy")
	set(noProxy, "NO_PROXY", "no_proxy")
	set("1", "NODE_USE_ENV_PROXY")
	if s.Bundle != nil {
		set(bundlePath, bundleVariables...)
	}
	var list []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}

func parseRules(texts []string) (rules []urlrule.Rule) {
	for _, text := range texts {
		if r, err := urlrule.Parse(text); err == nil {
			rules = append(rules, r)
		}
	}
	return rules
}

// loopbackGrants maps each address that is to be forwarded to the name by which
// it is granted. Of several names it takes one that is bound to a secret, or else
// one with a rule that allows anything.
func loopbackGrants(grants capability.Effects) map[netip.AddrPort]netguard.Endpoint {
	names := map[netip.AddrPort]netguard.Endpoint{}
	ranks := map[netip.AddrPort]int{}
	for _, r := range parseRules(grants.Net) {
		for _, port := range r.Ports() {
			to := netguard.Endpoint{Scheme: netguard.TCP, Host: r.Host, Port: port}
			rank := 1
			if isBound(to, grants) {
				rank = 3
			} else if r.Scheme+r.Method+r.Path == "" {
				rank = 2
			}
			addr, _ := netip.ParseAddr(r.Host)
			at := netip.AddrPortFrom(cmp.Or(addr, netip.AddrFrom4([4]byte{127, 0, 0, 1})), port)
			if to.IsLoopback() && r.Host[0] != '*' && rank > ranks[at] {
				names[at] = to
				ranks[at] = rank
			}
		}
	}
	return names
}

// forwardedTo falls back on the address itself, for the tunnel to refuse.
func (s *Session) forwardedTo(ctx context.Context, at netip.AddrPort) netguard.Endpoint {
	grants, _ := s.proxy.guard.Effects(ctx)
	byAddress := netguard.Endpoint{Scheme: netguard.TCP, Host: at.Addr().String(), Port: at.Port()}
	return cmp.Or(loopbackGrants(grants)[at], byAddress)
}
