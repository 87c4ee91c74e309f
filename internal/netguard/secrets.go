package netguard

import (
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/redact"
	"github.com/writlet/writlet/internal/secret"
	"github.com/writlet/writlet/tools"
)

// StandIns returns, by name, the stand-in for each secret that the token in ctx
// has and the host has a value for.
func (g *Gate) StandIns(ctx context.Context) (map[string]string, error) {
	effects, err := g.guard.Effects(ctx)
	if err != nil {
		return nil, err
	}
	standIns := map[string]string{}
	for name := range effects.Secrets {
		if g.secretValue(name) != "" {
			standIns[name] = secret.StandIn(name)
		}
	}
	return standIns, nil
}

// A value read from a file often ends in a line break, which no header can carry.
func (g *Gate) secretValue(name string) string {
	value := strings.TrimSpace(g.config.Getenv(name))
	redact.Remember(value) // it need not have come from the environment
	return value
}

// secrets are those of a token that are bound to one endpoint. All are kept out of
// every response from it, since a server may repeat what an earlier request sent.
type secrets struct {
	host    string
	mask    secret.Mask
	values  map[string]string
	effects []tools.Effect // one for each that the request is to carry
}

// secretsFor returns nil if none is bound to the request's host and port. A
// stand-in that the token does not bind to the request is left as it is.
func (g *Gate) secretsFor(ctx context.Context, r *request, widest tools.Effect) (*secrets, error) {
	effects, err := g.guard.Effects(ctx)
	if err != nil {
		return nil, err
	}
	s := &secrets{host: r.to.URL().String(), values: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(effects.Secrets)) {
		if !r.to.As(TCP).Touches(effects.Secrets[name]) {
			continue
		}
		value := g.secretValue(name)
		usable := value != "" && httpguts.ValidHeaderFieldValue(value)
		if usable {
			s.values[name] = value
			s.mask.Add(value)
		}
		use := tools.Effect{Effect: capability.Effect{
			Kind: capability.EffectSecret, Target: name, Method: widest.Method, Host: widest.Target,
		}}
		if !secret.Mentioned(r.header, name) || tools.GrantFrom(ctx).CheckEffect(use.Effect) != nil {
			continue
		}
		if !usable {
			return nil, fmt.Errorf(
				"the host's variable %.80q is not set, or holds a character that a header cannot", name)
		}
		s.effects = append(s.effects, use)
	}
	if len(s.values) == 0 {
		return nil, nil
	}
	if r.upgrades() && !isWebSocket(r.header) {
		return nil, errors.New("a connection to a host that is bound to a secret can be upgraded " +
			"only to a WebSocket, since an echo could not be found in another protocol")
	}
	return s, nil
}

// insert puts the real values into r, if the way that it will go is safe for them.
func (s *secrets) insert(r *request, via route) error {
	if s == nil {
		return nil
	}
	for _, use := range s.effects {
		if r.to.Scheme != HTTPS && !via.isLoopback() {
			return &capability.Denial{
				Name: use.Kind.String(), Target: use.Target + " to " + r.to.Host,
				Rule: "plain HTTP carries a secret to loopback only; use https",
			}
		}
		s.mask.AddLiteral(secret.Insert(r.header, use.Target, s.values[use.Target])...)
	}
	offerOnlyReadable(r.header)
	return nil
}

// decoders undo the content codings in which a body can be searched for a secret.
var decoders = map[string]secret.Decoder{
	"gzip":    func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"x-gzip":  func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"deflate": func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
}

// offerOnlyReadable takes back the offers of codings whose answers would be withheld.
func offerOnlyReadable(h http.Header) {
	h.Del("Sec-WebSocket-Extensions")
	for _, name := range []string{"Grpc-Accept-Encoding", "Connect-Accept-Encoding"} {
		if h[name] != nil {
			h.Set(name, "identity")
		}
	}
	offers := strings.Split(strings.Join(h["Accept-Encoding"], ","), ",")
	readable := slices.DeleteFunc(slices.Clone(offers), func(offer string) bool {
		coding, _, _ := strings.Cut(offer, ";")
		coding = strings.ToLower(strings.TrimSpace(coding))
		return coding != "" && coding != "identity" && decoders[coding] == nil
	})
	if len(readable) < len(offers) {
		h.Set("Accept-Encoding", cmp.Or(strings.TrimSpace(strings.Join(readable, ",")), "identity"))
	}
}

// redact masks the head of resp. It returns the body as it came, but failing short of
// any secret: with asterisks in it, a download would be corrupt and look whole.
// Only a message is masked.
func (s *secrets) redact(resp *http.Response, body io.Reader, empty bool) (io.Reader, error) {
	coding := strings.ToLower(strings.Join(resp.Header["Content-Encoding"], ","))
	s.maskHead(resp)
	plain := empty || coding == "" || coding == "identity"
	switch {
	case plain && isMessage(resp):
		return s.mask.Reader(body), nil
	case plain && isGRPC(resp):
		return s.mask.ScreenMessages(body, secret.GRPC), nil
	case plain:
		return s.mask.Screen(body), nil
	case decoders[coding] == nil:
		return nil, s.hide(secret.ErrUndecodable)
	}
	screened, err := s.mask.ScreenEncoded(body, decoders[coding])
	return screened, s.hide(err)
}

func (s *secrets) maskHead(resp *http.Response) {
	resp.Status = s.mask.Text(resp.Status)
	resp.Header = s.header(resp.Header)
	resp.Trailer = s.header(resp.Trailer)
}

// isGRPC reports whether a body has gRPC's framing, which gRPC-Web and Connect's streams share.
func isGRPC(resp *http.Response) bool {
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	kind, _, _ = strings.Cut(kind, "+")
	return kind == "application/grpc" || kind == "application/grpc-web" || kind == "application/connect"
}

// isMessage reports whether a body is an error or an API's answer, and not a file.
// Those may quote the request's credentials, and mean the same without them.
func isMessage(resp *http.Response) bool {
	if resp.StatusCode >= http.StatusMultipleChoices {
		return true
	}
	for _, ofAFile := range []string{"Accept-Ranges", "Content-Disposition", "Content-Range", "Last-Modified"} {
		if resp.Header[ofAFile] != nil {
			return false
		}
	}
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	return kind == "application/json"
}

func (s *secrets) header(h http.Header) http.Header {
	if s == nil || h == nil {
		return h
	}
	return s.mask.Header(h)
}

// hide keeps an error from quoting a response that may hold a secret.
func (s *secrets) hide(err error) error {
	switch {
	case s == nil:
		return err
	case errors.Is(err, secret.ErrUndecodable):
		return s.withheld("its content encoding could not be undone to search it for a secret; " +
			"ask for all of it, in gzip or with no encoding")
	case errors.Is(err, secret.ErrCompressed):
		return s.withheld("a compressed message cannot be searched for a secret; turn compression off in the client")
	case errors.Is(err, secret.ErrTooLong):
		return s.withheld("it cannot be searched for a secret: " + secret.ErrTooLong.Error())
	case errors.Is(err, secret.ErrFound):
		return s.withheld("it holds a secret's real value")
	}
	return safeToLog(err)
}

// withheld is a denial, so that it reaches a command's result whatever its client shows.
func (s *secrets) withheld(why string) error {
	return &capability.Denial{
		Name: capability.EffectNet.String(), Target: s.host, Rule: "the rest of the response is withheld, since " + why,
	}
}

// An untraced is a context without its caller's trace hooks, which are shown
// each header as it is sent and often record it.
type untraced struct{ context.Context }

func (c untraced) Value(key any) any {
	value := c.Context.Value(key)
	if _, ok := value.(*httptrace.ClientTrace); ok {
		return nil
	}
	return value
}
