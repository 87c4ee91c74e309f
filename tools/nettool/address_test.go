package nettool_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/writlet/writlet/internal/netguard"
)

// The blocks of IANA's two special-purpose registries, and whether each is globally reachable.
// Those that carry an IPv4 address are in TestIsPublic.
var specialPurpose = map[string]bool{
	"0.0.0.0/8": false, "10.0.0.0/8": false, "100.64.0.0/10": false, "127.0.0.0/8": false,
	"169.254.0.0/16": false, "172.16.0.0/12": false, "192.0.0.0/24": false, "192.0.0.0/29": false,
	"192.0.0.8/32": false, "192.0.0.9/32": true, "192.0.0.10/32": true, "192.0.0.170/31": false,
	"192.0.2.0/24": false, "192.31.196.0/24": true, "192.52.193.0/24": true, "192.88.99.0/24": false,
	"192.88.99.2/32": false, "192.168.0.0/16": false, "192.175.48.0/24": true, "198.18.0.0/15": false,
	"198.51.100.0/24": false, "203.0.113.0/24": false, "240.0.0.0/4": false, "255.255.255.255/32": false,

	"::/128": false, "::1/128": false, "64:ff9b:1::/48": false, "100::/64": false, "100:0:0:1::/64": false,
	"2001::/23": false, "2001::/32": false, "2001:1::1/128": true, "2001:1::2/128": true, "2001:1::3/128": true,
	"2001:2::/48": false, "2001:3::/32": true, "2001:4:112::/48": true, "2001:10::/28": false,
	"2001:20::/28": true, "2001:30::/28": true, "2001:db8::/32": false, "2620:4f:8000::/48": true,
	"3fff::/20": false, "5f00::/16": false, "fc00::/7": false, "fe80::/10": false,
}

func lastOf(block netip.Prefix) netip.Addr {
	octets := block.Addr().AsSlice()
	for bit := block.Bits(); bit < 8*len(octets); bit++ {
		octets[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(octets)
	return last
}

// The world's dialer only records these addresses, and connects to none of them.
func TestOnlyGloballyReachableAddressesArePublic(t *testing.T) {
	f := setup(t)
	ctx := f.allow("*")
	for text, public := range specialPurpose {
		block := netip.MustParsePrefix(text)
		for _, addr := range []netip.Addr{block.Addr(), lastOf(block)} {
			f.Name("a.test", addr.String())
			literal := netguard.Endpoint{Scheme: netguard.HTTP, Host: addr.String(), Port: 80}
			for _, url := range []string{"http://a.test", literal.URL().String()} {
				before := len(f.Dials())
				_, err := f.get(ctx, url)
				dialled := slices.Contains(f.Dials()[before:], literal.Address())
				want(t, addr.String()+" is dialled for "+url, dialled, public)
				if !public {
					wantDenied(t, err, "")
				}
			}
		}
	}
}
