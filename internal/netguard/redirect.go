package netguard

import (
	"net/http"
	"slices"
	"strings"
)

// Credentials go by too many names to list, so these are the headers that do
// follow a redirect to another endpoint.
var harmless = []string{
	"Accept", "Accept-Charset", "Accept-Encoding", "Accept-Language", "Cache-Control",
	"Content-Encoding", "Content-Language", "Content-Type", "Expect",
	"If-Match", "If-Modified-Since", "If-None-Match", "If-Range", "If-Unmodified-Since",
	"Pragma", "Range", "User-Agent",
}

// dropCredentials takes them out of h if req follows redirects that have left
// the endpoint, even to come back: another host then chose the URL.
func dropCredentials(h http.Header, to Endpoint, req *http.Request) {
	first := req
	crossed := false
	for first != nil && first.Response != nil {
		first = first.Response.Request
		crossed = crossed || !goesTo(first, to)
	}
	if !crossed {
		return
	}
	var own []string
	if first != nil {
		// What the first request did not have, a cookie jar chose for this host.
		copied := cookies(first.Header)
		own = slices.DeleteFunc(cookies(h), func(c string) bool {
			return slices.ContainsFunc(copied, func(old string) bool { return unquoted(old) == unquoted(c) })
		})
	}
	for name := range h {
		if !slices.Contains(harmless, name) {
			delete(h, name)
		}
	}
	if len(own) > 0 {
		h.Set("Cookie", strings.Join(own, "; "))
	}
}

func goesTo(req *http.Request, to Endpoint) bool {
	if req == nil || req.URL == nil {
		return false
	}
	e, err := ParseEndpoint(req.URL.Scheme, req.URL.Host)
	return err == nil && e == to
}

// cookies returns each as "NAME=VALUE". It parses them as net/http does, which
// rewrites them between hops.
func cookies(h http.Header) (pairs []string) {
	all := http.Request{Header: http.Header{}}
	for name, values := range h {
		if strings.EqualFold(name, "Cookie") {
			all.Header["Cookie"] = append(all.Header["Cookie"], values...)
		}
	}
	for _, c := range all.Cookies() {
		if c.Quoted {
			c.Value = `"` + c.Value + `"`
		}
		pairs = append(pairs, c.Name+"="+c.Value)
	}
	return pairs
}

func unquoted(cookie string) string { return strings.ReplaceAll(cookie, `"`, "") }
