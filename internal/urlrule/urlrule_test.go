package urlrule

import (
	"net/netip"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"Example.COM.":                           "example.com",
		"example.com/":                           "example.com",
		"*.Example.org":                          "*.example.org",
		"bücher.example":                         "xn--bcher-kva.example",
		"get  https://api.example.com:443/v%31/": "GET https://api.example.com/v1/",
		"http://example.com:8080":                "http://example.com:8080",
		"tcp://127.0.0.1:5432":                   "127.0.0.1:5432",
		"::1":                                    "[::1]",
		"[::ffff:127.0.0.1]:80":                  "127.0.0.1:80",
		"_acme.example.com":                      "_acme.example.com",
		"*":                                      "*",
	} {
		r, err := Parse(text)
		if err != nil || r.String() != want || !r.Valid() {
			t.Errorf("Parse(%q) = %q, %v; want %q", text, r, err, want)
		}
	}
	for _, text := range []string{
		"", "a b c", "example.com example.org", "ftp://example.com", "example.com:0", "example.com:70000", "user@example.com",
		"example.com?q", "example.com/a/../b", "example.com/v1/*", "ex*.com", "*.*.com", "*.10.0.0.1", "127.1", "0x7f000001",
		"a..b", "[fe80::1%25eth0]", "https://",
	} {
		if r, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %q", text, r)
		}
	}
}

func TestRequestWithin(t *testing.T) {
	for _, c := range []struct {
		rule, method, url string
		want              bool
	}{
		{"example.com", "GET", "http://example.com/x", true},
		{"example.com", "GET", "https://EXAMPLE.com.:443/x", true},
		{"example.com", "", "tcp://example.com:443", true},
		{"example.com", "GET", "https://example.com:8443/", false},
		{"example.com", "GET", "https://example.com.other.test/", false},
		{"example.com", "GET", "https://notexample.com/", false},
		{"example.com", "GET", "https://example.com@other.test/", false},
		{"example.com", "GET", "https://a.example.com/", false},
		{"xn--bcher-kva.example", "GET", "https://BÜCHER.example/", true},
		{"*.example.org", "GET", "https://a.b.example.org/", true},
		{"*.example.org", "GET", "https://example.org/", false},
		{"*.example.org", "GET", "https://badexample.org/", false},
		{"*", "GET", "https://example.net/", true},
		{"*", "GET", "https://192.175.48.9/", true},
		{"*", "GET", "https://203.0.113.9/", false},
		{"*", "GET", "http://10.0.0.1/", false},
		{"*", "GET", "http://a.localhost/", false},
		{"https://example.com", "GET", "http://example.com:443/", false},
		{"https://example.com", "", "tcp://example.com:443", false},
		{"GET example.com", "POST", "https://example.com/", false},
		{"GET example.com", "", "https://example.com/", false},
		{"GET example.com", "GET", "tcp://example.com:443", false},
		{"example.com/v1/", "", "tcp://example.com:443/v1/", false},
		{"example.com/v1", "GET", "https://example.com/v1", true},
		{"example.com/v1", "GET", "https://example.com/v10", false},
		{"example.com/v1/", "GET", "https://example.com/v1/a%2Fb/c..d?x=../..", true},
		{"example.com/v1/", "GET", "https://example.com/v%31/a", true},
		{"example.com/v1/", "GET", "https://example.com/v10", false},
		{"example.com/v1/", "GET", "https://example.com/v1%2Fa", false},
		{"example.com/v1/", "GET", "https://example.com/v1%2Fa|b", false},
		{"example.com/v1/", "GET", "https://example.com/v1/../admin", false},
		{"example.com/v1/", "GET", "https://example.com/v1/%2e%2e/admin", false},
		{"example.com/v1/", "GET", "https://example.com/v1/%252e%252e/admin", false},
		{"example.com/v1/", "GET", "https://example.com/v1/..%2Fadmin", false},
		{"example.com/v1/", "GET", "https://example.com/v1/..%5Cadmin", false},
		{"example.com/v1/", "GET", "https://example.com/v1/..;x/admin", false},
		{"example.com", "GET", "https://example.com/v1/../admin", true},
	} {
		rule, err := Parse(c.rule)
		if err != nil {
			t.Fatal(err)
		}
		request, err := Request(c.method, c.url)
		if err != nil || !request.Valid() {
			t.Fatalf("Request(%q) = %q, %v", c.url, request, err)
		}
		if got := request.Within([]Rule{rule}); got != c.want {
			t.Errorf("%s %s under %q = %v", c.method, c.url, c.rule, got)
		}
	}
}

func TestIsPublic(t *testing.T) {
	for text, want := range map[string]bool{
		"192.175.48.9": true, "::ffff:192.175.48.9": true, "64:ff9b::c0af:3009": true, "2002:c0af:3009::": true,
		"223.255.255.255": true, "2001:200::": true, "3fff:1000::": true,
		"64:ff9b::cb00:7109": false, "2002:cb00:7109::": false, "::1.2.3.4": false, "fec0::1": false, "ff0e::1": false,
		"127.0.0.1": false, "0.0.0.0": false, "0.1.2.3": false, "10.1.2.3": false, "172.16.0.1": false, "192.168.0.1": false,
		"169.254.1.1": false, "100.64.0.1": false, "224.0.0.1": false, "255.255.255.255": false, "::": false, "::1": false,
		"fe80::1": false, "fd00::1": false, "::ffff:10.0.0.1": false, "64:ff9b::7f00:1": false, "2002:a00:1::": false,
	} {
		if got := IsPublic(netip.MustParseAddr(text)); got != want {
			t.Errorf("IsPublic(%s) = %v", text, got)
		}
	}
}
