package httptool

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/internal/spec"
)

const defaultMaxBody = 1 << 20

// A Service is what the routes of one server share.
type Service struct {
	// Guard decides and logs. It is required.
	Guard *tools.Guard
	// Audience is the name that the guard's verifier goes by. It is required:
	// without it, another service could replay its callers' proofs here.
	Audience string
	// Key, if set, holds the links that callers pass on with [PassOn]. A handler
	// then runs under that link, and can call onward and delegate.
	Key *delegation.Key
	// MaxBody is the most bytes in a body. Zero means 1 MiB, and the limit is 16 MiB.
	MaxBody int64
}

// A Route says which tool a handler is, and where it reads its arguments. They are
// the members of a JSON body and the parameters of the query, which are strings.
//
// A token's constraints see nothing else of a request:
//   - The method, path and content type are signed and not checked. The holder may
//     choose any that reaches the handler, so take no argument from the path.
//   - Other headers, cookies and trailers are neither signed nor checked.
//
// The handler is gated, not confined, and its response is not signed.
type Route struct {
	// Tool is the name in a token. It is required.
	Tool string
	// Query names the arguments that the handler reads from the query. They are
	// refused in the body, and all others in the query. Otherwise a caller could
	// satisfy a constraint with a value that the handler never looks at.
	Query []string
	// RawBody has the route take a body that is not a JSON object, such as a file,
	// in place of one that is. Its content is not checked: a token sees only
	// [BodyArg], which closed arguments must name. With a Query, a form is refused.
	RawBody bool
	// Options are as for [tools.Wrap], such as [tools.Sensitive] and [tools.Before].
	// [tools.PathArg] and [tools.After] are refused, since nothing is rewritten.
	Options []tools.Option
}

// Wrap returns a handler that runs next only for a call that the request's token
// allows, and otherwise answers with a denial: see [Denied].
//
// The context that next gets carries the link that the caller passed on or, with
// none, the caller's grant, which cannot sign. Either ends when next returns.
func (s Service) Wrap(route Route, next http.Handler) (http.Handler, error) {
	route.Query = slices.Clone(route.Query)
	route.Options = slices.Clone(route.Options)
	var described spec.Tool
	for _, option := range route.Options {
		if option != nil {
			option(&described)
		}
	}
	isPath := func(d spec.Declaration) bool { return !d.IsURL }
	var err error
	switch {
	case s.Guard == nil || s.Audience == "" || next == nil:
		err = errors.New("it needs a guard, an audience and a handler")
	case s.MaxBody < 0 || s.MaxBody > maxBody:
		err = fmt.Errorf("MaxBody must be from 0 to %d MiB", maxBody>>20)
	case slices.ContainsFunc(described.Declared, isPath):
		err = errors.New("a handler would not get the path that PathArg checks: use package fstool in it")
	case len(described.After) > 0:
		err = errors.New("a handler's response cannot be filtered by After: wrap the handler instead")
	}
	if err != nil {
		return nil, fmt.Errorf("tool %q: %w", route.Tool, err)
	}
	s.MaxBody = cmp.Or(s.MaxBody, defaultMaxBody)
	h := &handler{s, route, next}
	if err := (&exchange{handler: h}).tool().Err(); err != nil {
		return nil, err
	}
	return h, nil
}

type handler struct {
	Service
	Route
	next http.Handler
}

// An exchange is one request and its answer.
type exchange struct {
	*handler
	w         http.ResponseWriter
	r         *http.Request
	presented presentation
	message   *message

	onward *delegation.Grant // from the link that was passed on
	began  bool              // the handler has been called
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Any authority in the server's own context is not the caller's.
	ctx := tools.WithGrant(r.Context(), nil)
	x := &exchange{handler: h, w: w, r: r}
	presented, args, bad := x.read()
	if bad != nil {
		// No argument is logged: of a malformed request, nobody can tell which are sensitive.
		d := &capability.Denial{Code: bad.code, Name: h.Tool, Rule: bad.err.Error()}
		_ = h.Guard.Refuse(ctx, tools.Action{Label: h.Tool}, d) // it returns d
		writeDenial(w, bad.status, d)
		return
	}
	defer func() { x.onward.End() }()
	_, err := x.tool().CallWithNonce(ctx, presented, h.Audience, x.message.nonce(), json.RawMessage(args))
	d, isDenial := errors.AsType[*capability.Denial](err)
	switch {
	case x.began: // it has answered, and may have had its effect
	case isDenial:
		writeDenial(w, 0, d)
	case ctx.Err() != nil:
		writeDenial(w, 0, &capability.Denial{Code: capability.CodeUnavailable, Name: h.Tool})
	default:
		writeDenial(w, http.StatusBadRequest, &capability.Denial{Code: capability.CodeArgument, Rule: err.Error()})
	}
}

// A fault is why a request is not a call that a token could be asked about.
type fault struct {
	status int
	code   capability.Code
	err    error
}

func badToken(err error) *fault {
	if errors.Is(err, errNoHeader) {
		return &fault{http.StatusUnauthorized, capability.CodeNoToken, err}
	}
	return &fault{http.StatusUnauthorized, capability.CodeInvalidToken, err}
}

func badRequest(status int, err error) *fault { return &fault{status, capability.CodeArgument, err} }

// read returns the request's presentation, as it was signed, and its arguments.
func (x *exchange) read() (presented []byte, args strictjson.Value, _ *fault) {
	var err error
	if x.presented, err = parseHeader(x.r.Header.Values("Authorization")); err != nil {
		return nil, nil, badToken(err)
	}
	body, err := io.ReadAll(http.MaxBytesReader(x.w, cmp.Or[io.ReadCloser](x.r.Body, http.NoBody), x.MaxBody))
	if _, isLarge := errors.AsType[*http.MaxBytesError](err); isLarge {
		err = fmt.Errorf("the body is over the limit of %d bytes", x.MaxBody)
		return nil, nil, badRequest(http.StatusRequestEntityTooLarge, err)
	}
	if err != nil {
		return nil, nil, badRequest(http.StatusBadRequest, errors.New("the body could not be read to its end"))
	}
	uri := x.r.RequestURI // which a router that strips a prefix leaves alone
	if !strings.HasPrefix(uri, "/") {
		uri = x.r.URL.RequestURI()
	}
	if x.message, err = readMessage(x.r, uri, body); err == nil {
		args, err = x.message.arguments()
	}
	if err != nil {
		return nil, nil, badRequest(http.StatusBadRequest, err)
	}
	if bad := x.checkPlaces(x.message); bad != nil {
		return nil, nil, bad
	}
	if presented, err = x.presented.restore(args); err != nil {
		return nil, nil, badToken(err)
	}
	return presented, args, nil
}

// checkPlaces refuses an argument that is not where the handler would read it.
func (r Route) checkPlaces(m *message) *fault {
	switch {
	case m.isRaw() && !r.RawBody:
		err := errors.New("the body must be a JSON object, of the type application/json")
		return badRequest(http.StatusUnsupportedMediaType, err)
	case m.members != nil && r.RawBody:
		err := errors.New("the body is not read as JSON: give it another type, such as application/octet-stream")
		return badRequest(http.StatusUnsupportedMediaType, err)
	case m.isRaw() && len(r.Query) > 0 && isForm(m.contentType):
		err := errors.New("the body cannot be a form, whose fields would pass for the query's parameters")
		return badRequest(http.StatusUnsupportedMediaType, err)
	}
	for _, name := range slices.Sorted(maps.Keys(m.query)) {
		if !slices.Contains(r.Query, name) {
			return badRequest(http.StatusBadRequest, fmt.Errorf("argument %.64q is not taken in the query", name))
		}
	}
	for _, name := range r.Query {
		if m.members[name] != nil {
			return badRequest(http.StatusBadRequest, fmt.Errorf("argument %q is taken only in the query", name))
		}
	}
	return nil
}

func (x *exchange) tool() *tools.Tool {
	options := append(slices.Clip(x.Options), tools.Before(x.checkStore), tools.Before(x.hold), x.naming)
	return tools.WrapJSON(x.Guard, x.Tool, x.serve, options...)
}

// naming shows an approver the method and path, which no argument has, and binds the answer to them.
func (x *exchange) naming(t *spec.Tool) {
	if x.message != nil {
		path, _, _ := strings.Cut(x.message.uri, "?")
		t.Server = fmt.Sprintf("%s, by %s %s", x.Audience, x.message.method, path)
	}
}

func (x *exchange) checkStore(ctx context.Context, _ json.RawMessage) error {
	if !x.message.needsStore {
		return nil
	}
	return spec.TaskOf(ctx).Arrive(ctx)
}

// hold takes up a link that was passed on. It runs once the proof that binds the link
// has verified, and before the call is charged, so that a bad link costs nothing.
func (x *exchange) hold(ctx context.Context, _ json.RawMessage) error {
	if x.message.link == "" {
		return nil
	}
	if x.Key == nil {
		return &capability.Denial{Code: capability.CodeRefused, Rule: "this service has no key to hold a link with"}
	}
	chain, err := delegation.ParseChain([]byte(strings.Join(x.presented.Chain, separator) + separator + x.message.link))
	if err != nil || strings.Contains(x.message.link, separator) {
		return &capability.Denial{Code: capability.CodeInvalidToken, Rule: linkHeader + " must be one link"}
	}
	held, _, err := x.Guard.Hold(ctx, chain, x.Key) // ServeHTTP ends the grant
	x.onward = tools.GrantFrom(held)
	return err
}

func (x *exchange) serve(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
	if x.onward != nil {
		var stop func()
		ctx, stop = x.onward.Watch(tools.WithGrant(ctx, x.onward))
		defer stop()
	}
	r := x.r.Clone(ctx)
	r.Body = io.NopCloser(bytes.NewReader(x.message.body))
	r.ContentLength = int64(len(x.message.body))
	r.TransferEncoding = nil
	// They are used up, and would be in the way of a handler that forwards the request.
	r.Header.Del("Authorization")
	r.Header.Del(linkHeader)
	r.Header.Del(storeHeader)

	x.began = true
	w := &response{ResponseWriter: x.w}
	x.next.ServeHTTP(w, r)
	w.note(http.StatusOK)
	if w.status >= http.StatusBadRequest {
		return nil, fmt.Errorf("the handler answered %d", w.status)
	}
	return nil, nil
}
