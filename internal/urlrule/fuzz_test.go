package urlrule

import (
	"net/url"
	"path"
	"strings"
	"testing"
)

// FuzzRule checks that a rule has one spelling, which reads back as itself.
func FuzzRule(f *testing.F) {
	for _, seed := range []string{"*", "*.Example.org.", "get https://bücher.example:8443/v%31/%2f", "::1", "[::ffff:127.0.0.1]:80", "tcp://a.test:7/x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(r.String()); err != nil || again != r {
			t.Fatalf("%#v reads back as %#v, %v", r, again, err)
		}
		if both, ok := r.Intersect(r); !ok || both != r || !r.Within([]Rule{r}) {
			t.Fatalf("%v does not cover itself", r)
		}
	})
}

// FuzzRequest checks a request against two rules: that covering and intersecting
// agree with matching, and that what matches is where net/url would send it.
func FuzzRequest(f *testing.F) {
	f.Add("*.example.org", "GET https://a.example.org/v1/", "GET", "https://A.example.org.:443/v%31/x?q=../..")
	f.Add("*", "example.com/v1", "POST", "http://user@example.com/v1/%252e%252e/admin")
	f.Add("[::1]:7", "tcp://[0::1]:7", "", "tcp://[::1]:7")
	f.Add("bücher.example/a%2Ab", "http://xn--bcher-kva.example", "PUT", "http://BÜCHER.example/a*b/c")
	f.Fuzz(func(t *testing.T, first, second, method, rawURL string) {
		request, err := Request(method, rawURL)
		if err != nil {
			return
		}
		if !request.Valid() {
			t.Fatalf("no rule can be written for %#v", request)
		}
		a, errA := Parse(first)
		b, errB := Parse(second)
		if errA != nil || errB != nil {
			return
		}
		inA, inB := request.Within([]Rule{a}), request.Within([]Rule{b})
		if inB && !inA && b.Within([]Rule{a}) {
			t.Fatalf("%v covers %v, which allows more", a, b)
		}
		if both, ok := a.Intersect(b); (ok && request.Within([]Rule{both})) != (inA && inB) {
			t.Fatalf("the intersection %v is wrong about %v", both, request)
		}
		if u, _ := url.Parse(rawURL); inA && !isWhereRuleSays(a, method, u) {
			t.Fatalf("%v allows %v", a, u)
		}
	})
}

func isWhereRuleSays(r Rule, method string, u *url.URL) bool {
	folder, _ := url.PathUnescape(r.Path)
	host := strings.ToLower(strings.TrimSuffix(u.Hostname(), "."))
	hostMatches, _ := path.Match(r.Host, host)
	isPlainName := strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_") == "" && !strings.Contains(host, "xn--")
	return (r.Method == "" || r.Method == method) && (r.Scheme == "" || r.Scheme == u.Scheme) && (hostMatches || !isPlainName) &&
		strings.HasPrefix(path.Clean("/"+u.Path)+"/", strings.TrimSuffix(path.Clean("/"+folder), "/")+"/")
}
