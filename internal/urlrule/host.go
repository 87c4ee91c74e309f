package urlrule

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/net/idna"
)

const maxName = 253

// Underscores are not strictly host names, but real services use them.
var hostNames = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))

// CanonicalHost returns the one spelling of a host name or address: lower
// case, ASCII, no trailing dot, no brackets.
func CanonicalHost(host string) (string, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		if addr.Zone() != "" {
			return "", fmt.Errorf("address %.80q has a zone", host)
		}
		return addr.Unmap().String(), nil
	}
	if len(host) > 4*maxName { // encoding a label takes quadratic time
		return "", fmt.Errorf("%.80q is not a host name: it is too long", host)
	}
	name, err := hostNames.ToASCII(host)
	if err == nil && name != host {
		// Bytes that are not UTF-8 encode to a name that cannot be read again.
		name, err = hostNames.ToASCII(name)
	}
	if err == nil {
		name = strings.TrimSuffix(name, ".")
		err = checkName(name)
	}
	if err != nil {
		return "", fmt.Errorf("%.80q is not a host name: %w", host, err)
	}
	return name, nil
}

func checkName(name string) error {
	if len(name) > maxName {
		return errors.New("it is too long")
	}
	var label string
	for label = range strings.SplitSeq(name, ".") {
		if label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return errors.New("it has an empty part or a character that names cannot hold")
		}
	}
	// Some resolvers read 127.1 and 0x7f000001 as addresses, and others do not.
	hex, isHex := strings.CutPrefix(label, "0x")
	if strings.Trim(label, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == "" {
		return errors.New("write an address as four decimal numbers")
	}
	return nil
}

// IsLocalhost reports whether a canonical host is "localhost" or beneath it.
func IsLocalhost(host string) bool {
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// hostCovers reports whether every host that inner stands for is one that
// outer stands for. "*" leaves out local names and addresses: those have to be
// granted by name.
func hostCovers(outer, inner string) bool {
	if outer != "*" {
		// No canonical address ends as a name does.
		return outer == inner || strings.HasPrefix(outer, "*.") && strings.HasSuffix(inner, outer[1:])
	}
	if addr, err := netip.ParseAddr(inner); err == nil {
		return IsPublic(addr)
	}
	return !IsLocalhost(inner)
}
