package urlrule

import (
	"net/netip"
	"slices"
)

var (
	// globalUnicast is all that IANA allocates to hosts, with the special blocks inside it.
	globalUnicast = prefixes("0.0.0.0/1", "128.0.0.0/2", "192.0.0.0/3", "2000::/3")

	// special are the blocks in it that IANA's special-purpose registries do not mark as globally reachable.
	special = prefixes(
		"0.0.0.0/8",                                     // this network
		"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", // private use
		"100.64.0.0/10",             // shared address space
		"127.0.0.0/8",               // loopback
		"169.254.0.0/16",            // link local
		"192.88.99.0/24",            // 6to4 relays
		"198.18.0.0/15",             // benchmarking
		"192.0.0.0/24", "2001::/23", // protocol assignments, such as Teredo and IPv6 benchmarking
		"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20", // documentation
	)

	// reachable are the protocol assignments that the registries do mark so.
	reachable = prefixes(
		"192.0.0.9/32", "192.0.0.10/32", "2001:1::1/128", "2001:1::2/128", "2001:1::3/128",
		"2001:3::/32", "2001:4:112::/48", "2001:20::/28", "2001:30::/28",
	)

	// tunnels are the blocks that carry an IPv4 address, and the byte at which it starts.
	tunnels = map[netip.Prefix]int{
		netip.MustParsePrefix("64:ff9b::/96"): 12,
		netip.MustParsePrefix("2002::/16"):    2,
	}
)

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// IsPublic reports whether addr is a globally reachable unicast address. One that
// carries an IPv4 address is judged by that.
func IsPublic(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	for prefix, at := range tunnels {
		if prefix.Contains(addr) {
			return IsPublic(netip.AddrFrom4([4]byte(addr.AsSlice()[at:])))
		}
	}
	in := func(blocks []netip.Prefix) bool {
		return slices.ContainsFunc(blocks, func(p netip.Prefix) bool { return p.Contains(addr) })
	}
	return in(reachable) || in(globalUnicast) && !in(special)
}
