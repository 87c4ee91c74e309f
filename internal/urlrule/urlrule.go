// Package urlrule reads network rules, and reduces a request to the narrowest
// rule that allows it, so that one comparison serves both for checking a
// request and for checking that a grant only narrows.
package urlrule

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A Rule is a set of requests. An empty Method, Scheme or Path sets no limit.
type Rule struct {
	Method string `json:"method,omitzero"`
	Scheme string `json:"scheme,omitzero"` // "http" or "https"
	Host   string `json:"host"`            // canonical; or "*.suffix"; or "*"
	Port   uint16 `json:"port,omitzero"`   // 0 stands for 80 and 443
	Path   string `json:"path,omitzero"`   // this path and those beneath it
}

// maxURL is more than servers accept, and bounds the work of reading one.
const maxURL = 1 << 20

var defaultPorts = map[string]uint16{"http": 80, "https": 443}

// Parse reads "[METHOD ][SCHEME://]HOST[:PORT][/PATH]".
func Parse(text string) (Rule, error) {
	r, err := parse(text)
	if err != nil {
		return Rule{}, fmt.Errorf("network rule %.120q: %w", text, err)
	}
	return r, nil
}

func parse(text string) (Rule, error) {
	var r Rule
	switch fields := strings.Fields(text); len(fields) {
	case 1:
		text = fields[0]
	case 2:
		r.Method, text = strings.ToUpper(fields[0]), fields[1]
		if !isMethod(r.Method) {
			return r, errors.New("expected a method, such as GET, before the space")
		}
	default:
		return r, errors.New("expected [METHOD ][SCHEME://]HOST[:PORT][/PATH]")
	}
	if addr, err := netip.ParseAddr(text); err == nil && addr.Is6() {
		text = "[" + text + "]"
	}
	if scheme, _, ok := strings.Cut(text, "://"); !ok || strings.Contains(scheme, "/") {
		text = "tcp://" + text
	}
	u, err := r.readURL(text)
	switch {
	case err != nil:
		return r, err
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return r, errors.New("a rule cannot have a user name, query or fragment")
	case mayHoldDotDot(r.Path):
		return r, errors.New(`a path cannot hold ".."`)
	case strings.Contains(r.Path, "*"):
		return r, errors.New(`a path already covers all beneath it; leave out the "*", or write %2A for a literal one`)
	}
	r.Host, err = ruleHost(u.Hostname())
	return r, err
}

func isMethod(s string) bool {
	return s != "" && len(s) <= 32 && strings.Trim(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") == ""
}

func ruleHost(host string) (string, error) {
	if host == "*" {
		return host, nil
	}
	suffix, wild := strings.CutPrefix(host, "*.")
	suffix, err := CanonicalHost(suffix)
	if err != nil || !wild {
		return suffix, err
	}
	if _, err := netip.ParseAddr(suffix); err == nil {
		return "", errors.New("an address cannot have a wildcard")
	}
	return "*." + suffix, nil
}

// readURL sets the scheme, port and path of r.
func (r *Rule) readURL(text string) (*url.URL, error) {
	if len(text) > maxURL {
		return nil, fmt.Errorf("it is longer than the limit of %d MiB", maxURL>>20)
	}
	u, err := url.Parse(text)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapped.Err // the wrapper repeats the URL, which may hold a password
	}
	r.Port = defaultPorts[u.Scheme]
	if r.Port != 0 {
		r.Scheme = u.Scheme
	} else if u.Scheme != "tcp" {
		return nil, errors.New("the scheme must be http, https or tcp")
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return nil, errors.New("the port must be from 1 to 65535")
		}
		r.Port = uint16(port)
	}
	r.Path = canonicalPath(EscapedPath(u))
	if r.Path == "/" {
		r.Path = ""
	}
	return u, nil
}

// Request returns the narrowest rule that allows a request. An empty method
// means that it is not known, and "tcp://HOST:PORT" is a raw connection. What
// cannot be vouched for, such as a path with a "..", is left unlimited,
// so that only a rule with no such limit covers it.
func Request(method, rawURL string) (Rule, error) {
	var r Rule
	u, err := r.readURL(rawURL)
	if err != nil {
		return Rule{}, err
	}
	if r.Host, err = CanonicalHost(u.Hostname()); err != nil {
		return Rule{}, err
	}
	if r.Port == 0 {
		return Rule{}, errors.New("a raw connection needs a port")
	}
	if r.Scheme != "" && isMethod(method) {
		r.Method = method
	}
	if r.Scheme == "" || mayHoldDotDot(r.Path) {
		r.Path = ""
	}
	r.Path = strings.ReplaceAll(r.Path, "*", "%2A")
	return r, nil
}

// Valid reports whether r is as Parse would give it.
func (r Rule) Valid() bool {
	parsed, err := parse(r.String())
	return err == nil && parsed == r
}

// String returns r as Parse reads it.
func (r Rule) String() string {
	text := r.Host
	if r.Port != defaultPorts[r.Scheme] {
		text = net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port)))
	} else if strings.Contains(text, ":") {
		text = "[" + text + "]"
	}
	if r.Scheme != "" {
		text = r.Scheme + "://" + text
	}
	return strings.TrimSpace(r.Method + " " + text + r.Path)
}

// Ports returns the ports that r allows.
func (r Rule) Ports() []uint16 {
	if r.Port == 0 {
		return []uint16{80, 443}
	}
	return []uint16{r.Port}
}

// Within reports whether rules allow every request that r allows.
func (r Rule) Within(rules []Rule) bool {
	for _, r.Port = range r.Ports() {
		covers := func(outer Rule) bool {
			return wordCovers(outer.Method, r.Method) &&
				wordCovers(outer.Scheme, r.Scheme) &&
				slices.Contains(outer.Ports(), r.Port) &&
				pathCovers(outer.Path, r.Path) &&
				hostCovers(outer.Host, r.Host)
		}
		if !slices.ContainsFunc(rules, covers) {
			return false
		}
	}
	return true
}

func wordCovers(outer, inner string) bool { return outer == "" || outer == inner }

// Intersect returns the requests that both rules allow, if there are any.
func (r Rule) Intersect(o Rule) (Rule, bool) {
	ok := true
	narrower := func(a, b string, covers func(outer, inner string) bool) string {
		if covers(a, b) {
			return b
		}
		ok = ok && covers(b, a)
		return a
	}
	both := Rule{
		Method: narrower(r.Method, o.Method, wordCovers),
		Scheme: narrower(r.Scheme, o.Scheme, wordCovers),
		Host:   narrower(r.Host, o.Host, hostCovers),
		Path:   narrower(r.Path, o.Path, pathCovers),
		Port:   cmp.Or(r.Port, o.Port),
	}
	samePort := r.Port == o.Port || slices.Contains(r.Ports(), o.Port) || slices.Contains(o.Ports(), r.Port)
	return both, ok && samePort
}
