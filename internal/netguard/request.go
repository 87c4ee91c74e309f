package netguard

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/writlet/writlet/internal/urlrule"
	"github.com/writlet/writlet/tools"
)

// A request is the parts of an [http.Request] that are checked. Nothing else of
// it is sent but the body.
type request struct {
	to     Endpoint
	method string
	url    *url.URL
	header http.Header

	// forwarded says that another program made the request, and that net/http
	// must add nothing to it. Its path and Host then go as that program spelt them.
	forwarded  bool
	path, host string
	// h2c says that it came in HTTP/2 without TLS, so its server may speak nothing else.
	h2c bool
}

// newRequest returns what it could read even with an error, for the log.
func newRequest(req *http.Request) (*request, error) {
	r := &request{method: cmp.Or(req.Method, http.MethodGet), header: http.Header{}}
	if err := r.readURL(req.URL); err != nil {
		return r, err
	}
	if req.Host != "" {
		if named, err := ParseEndpoint(r.to.Scheme, req.Host); err != nil || named != r.to {
			return r, errors.New("its Host header names another host or port than its URL")
		}
	}
	switch {
	case !httpguts.ValidHeaderFieldName(r.method):
		r.method = ""
		return r, errors.New("its method is not valid")
	case strings.EqualFold(r.method, http.MethodConnect):
		return r, errors.New("CONNECT would reach a host that was not checked; dial that host instead")
	case strings.EqualFold(r.method, http.MethodTrace):
		return r, errors.New("TRACE would return the credentials that were added on the way")
	case len(req.Trailer) > 0:
		return r, errors.New("a request cannot have trailers, which are not known when it is checked")
	}
	return r, r.readHeader(req)
}

func (r *request) readURL(u *url.URL) (err error) {
	switch {
	case u == nil || u.Scheme != HTTP && u.Scheme != HTTPS:
		return errors.New("the URL must begin with http:// or https://")
	case u.Opaque != "":
		return errors.New("the URL is opaque; give its host and path")
	}
	if r.to, err = ParseEndpoint(u.Scheme, u.Host); err != nil {
		return err
	}
	rebuilt := r.to.URL()
	rebuilt.Path = u.Path
	rebuilt.RawPath = urlrule.EscapedPath(u)
	rebuilt.ForceQuery = u.ForceQuery
	rebuilt.RawQuery = queryEscaper.Replace(u.RawQuery)
	// Through text, so that what is sent is what the guard reads.
	if r.url, err = url.Parse(rebuilt.String()); err != nil {
		return errors.New("the URL holds a character that must be escaped")
	}
	return nil
}

var queryEscaper = strings.NewReplacer(" ", "%20", "#", "%23")

// keepSpelling keeps what a server may tell apart, or have had signed, and the guard reads alike.
func (r *request) keepSpelling(u *url.URL) {
	r.forwarded = true
	if strings.EqualFold(u.Host, r.url.Host) || strings.EqualFold(u.Host, r.to.Address()) {
		r.host = u.Host
	}
	// At a space or "#", a server would end the path sooner than the guard did.
	decoded, err := url.PathUnescape(u.RawPath)
	if err == nil && decoded == r.url.Path && !strings.ContainsAny(u.RawPath, " #?") {
		r.path = u.RawPath
	}
}

// target returns the URL for net/http, which sends only an opaque path as it is.
func (r *request) target(via route) *url.URL {
	if r.path == "" || r.path == r.url.EscapedPath() {
		return r.url
	}
	u := *r.url
	u.Opaque = r.path
	// An HTTP proxy needs the whole URL, and a leading "//" would be taken for a host.
	toProxy := via.proxy != nil && r.to.Scheme == HTTP && via.secured().Scheme == HTTP
	if toProxy || strings.HasPrefix(r.path, "//") {
		u.Opaque = "//" + cmp.Or(r.host, r.url.Host) + r.path
	}
	return &u
}

func (r *request) readHeader(req *http.Request) error {
	for name, values := range req.Header {
		// net/http keeps its own Host and framing only from names in this spelling.
		name = http.CanonicalHeaderKey(name)
		r.header[name] = append(r.header[name], values...)
		for _, v := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(v) {
				return errors.New("a header holds a character that HTTP does not allow")
			}
		}
	}
	for _, name := range []string{"Host", "Content-Length", "Transfer-Encoding", "Trailer", "Proxy-Authorization"} {
		delete(r.header, name)
	}
	dropCredentials(r.header, r.to, req)
	return nil
}

func (r *request) action() tools.Action {
	if r.url == nil {
		return Unreadable()
	}
	return tools.Action{Effects: []tools.Effect{netEffect(r.method, r.url)}}
}

func (r *request) upgrades() bool { return len(r.header["Upgrade"]) > 0 }

// isWebSocket reports whether h asks for a WebSocket and nothing else, or agrees to one.
func isWebSocket(h http.Header) bool {
	return strings.EqualFold(strings.Join(h["Upgrade"], ","), "websocket")
}

// widestEffect returns the most that a server could take r to ask for and, if that is
// more than its method and URL say, what makes it so.
func (r *request) widestEffect() (e tools.Effect, because string) {
	method := r.method
	if overridesMethod(r.url.RawQuery) {
		method = "" // which stands for any
		because = "_method parameter"
	}
	for name := range r.header {
		// Servers in the manner of CGI read the two alike.
		switch http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-")) {
		case "X-Http-Method-Override", "X-Http-Method", "X-Method-Override":
			method = ""
			because = name + " header"
		case "Upgrade":
			if !isWebSocket(r.header) {
				return netEffect("", r.to.URL()), name + " header"
			}
			method = "" // it stays at its path, where it may send anything
			because = name + " header"
		case "X-Original-Url", "X-Rewrite-Url":
			return netEffect("", r.to.URL()), name + " header"
		}
	}
	return netEffect(method, r.url), because
}

func overridesMethod(query string) bool {
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		if strings.EqualFold(name, "_method") {
			return true
		}
	}
	return false
}

// size is the length of r in HTTP/1.1, less its host's name, which is charged
// when it is looked up, and the few headers that net/http adds.
func (r *request) size() int64 {
	const punctuation = "  HTTP/1.1\r\nHost: \r\n\r\n"
	n := len(r.method) + len(r.url.RequestURI()) + len(r.url.Host) - len(r.to.Host) + len(punctuation)
	for name, values := range r.header {
		for _, v := range values {
			n += len(name) + len(v) + len(": \r\n")
		}
	}
	return int64(n)
}
