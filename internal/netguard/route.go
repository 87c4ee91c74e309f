package netguard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/urlrule"
	"github.com/writlet/writlet/tools"
)

const (
	// maxAddresses bounds the checks and dials that one answer can cause.
	maxAddresses = 32
	// A network that needs a proxy often has no resolver for outside names.
	proxiedLookupTime = 2 * time.Second
)

// A route is the only addresses that a flow may dial: those of its host that
// passed the check, or else those of the upstream proxy.
type route struct {
	addrs []netip.AddrPort
	proxy *url.URL
}

func (r route) isLoopback() bool {
	isRemote := func(a netip.AddrPort) bool { return !a.Addr().IsLoopback() }
	return r.proxy == nil && !slices.ContainsFunc(r.addrs, isRemote)
}

// route finds the way to an endpoint whose name f has been allowed.
func (g *Gate) route(f *flow, to Endpoint) (route, error) {
	// The name goes out in the lookup, whatever comes of it.
	if err := f.charge(len(to.Host)); err != nil {
		return route{}, err
	}
	proxy, at, err := g.upstream.proxyFor(to)
	if err != nil {
		return route{}, err
	}
	if proxy != nil {
		return g.routeThrough(f, to, at, proxy)
	}
	addrs, err := g.lookup(f.ctx, to)
	if err != nil {
		return route{}, err
	}
	allowed, denial := g.checkAddresses(f, to, addrs)
	if len(allowed) == 0 {
		return route{}, denial
	}
	return route{addrs: allowed}, f.dials(to, allowed, false)
}

// routeThrough cannot pin an address, since the proxy looks the name up for
// itself. It refuses what is seen from here to be private, and no more.
func (g *Gate) routeThrough(f *flow, to, at Endpoint, proxy *url.URL) (route, error) {
	ctx, cancel := context.WithTimeout(f.ctx, proxiedLookupTime)
	defer cancel()
	if addrs, err := g.lookup(ctx, to); err == nil {
		if _, denial := g.checkAddresses(f, to, addrs); denial != nil {
			return route{}, denial
		}
		if err := f.dials(to, addrs, true); err != nil {
			return route{}, err
		}
	}
	addrs, err := g.lookup(f.ctx, at)
	return route{addrs, proxy}, err
}

// lookup returns at least one address, or an error.
func (g *Gate) lookup(ctx context.Context, e Endpoint) ([]netip.AddrPort, error) {
	if addr, err := netip.ParseAddr(e.Host); err == nil {
		return []netip.AddrPort{netip.AddrPortFrom(addr, e.Port)}, nil
	}
	name := e.Host
	if urlrule.IsLocalhost(name) {
		name = "localhost" // RFC 6761: no name server has a say in the names beneath it
	}
	found, err := g.config.Lookup(ctx, "ip", name)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, &net.DNSError{Err: "no such host", Name: e.Host, IsNotFound: true}
	}
	var addrs []netip.AddrPort
	for _, addr := range found[:min(len(found), maxAddresses)] {
		addrs = append(addrs, netip.AddrPortFrom(addr.Unmap().WithZone(""), e.Port))
	}
	return addrs, nil
}

// checkAddresses returns those that f may dial, and the first denial of the rest.
func (g *Gate) checkAddresses(
	f *flow, to Endpoint, addrs []netip.AddrPort,
) (allowed []netip.AddrPort, denial error) {
	for _, addr := range addrs {
		if err := g.checkAddress(f, to, addr.Addr()); err == nil {
			allowed = append(allowed, addr)
		} else if denial == nil {
			denial = err
		}
	}
	return allowed, denial
}

// checkAddress passes an address that its name does not vouch for only if the
// token would allow the same call to the address itself.
func (g *Gate) checkAddress(f *flow, to Endpoint, addr netip.Addr) error {
	vouched, kind := vouches(to, addr)
	if vouched {
		return nil
	}
	var direct tools.Action
	for _, e := range f.effectsAt(to, addr.String()) {
		direct.Effects = append(direct.Effects, tools.Effect{Effect: e})
	}
	err := g.guard.Check(f.ctx, direct)
	if d, ok := errors.AsType[*capability.Denial](err); ok && d.Missing != nil {
		return &capability.Denial{
			Name: d.Name, Target: to.rule().String(), Link: d.Link, Missing: d.Missing,
			Rule: fmt.Sprintf("it resolves to %v, which is not a %s address and is not granted", addr, kind),
		}
	}
	return err
}

// vouches reports whether a grant of a host covers an address, and which kind it does cover.
func vouches(to Endpoint, addr netip.Addr) (vouched bool, kind string) {
	vouched, kind = urlrule.IsPublic(addr), "public"
	if urlrule.IsLocalhost(to.Host) {
		vouched, kind = addr.IsLoopback(), "loopback"
	}
	return vouched || addr.String() == to.Host, kind
}

// effectsAt returns what f asks of an endpoint, as if it had named another host.
func (f *flow) effectsAt(to Endpoint, host string) (effects []capability.Effect) {
	for _, e := range f.action.Effects {
		if u, err := url.Parse(e.Target); err == nil && e.Kind == capability.EffectNet {
			u.Host = Endpoint{to.Scheme, host, to.Port}.URL().Host
			effects = append(effects, netEffect(e.Method, u).Effect)
		}
	}
	return effects
}

// dials puts to the labels every address that may answer. They are sorted, so that a question is the same each time.
func (f *flow) dials(to Endpoint, addrs []netip.AddrPort, isProxied bool) error {
	var all []capability.Effect
	var ways [][]capability.Effect
	for _, addr := range slices.SortedFunc(slices.Values(addrs), netip.AddrPort.Compare) {
		effects := f.effectsAt(to, addr.Addr().String())
		all = append(all, effects...)
		if vouched, _ := vouches(to, addr.Addr()); vouched {
			effects = nil
		}
		ways = append(ways, effects)
		if addr.Addr().IsLoopback() { // a forwarded port does not show which name a command used
			all = append(all, f.effectsAt(to, "localhost")...)
		}
	}
	if isProxied { // which is one way, since the proxy chooses among them
		ways = [][]capability.Effect{slices.Concat(ways...)}
	}
	return f.op.Dials(all, ways)
}
