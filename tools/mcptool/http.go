package mcptool

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/tools/mcptool/internal/lines"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

const (
	// maxSessions bounds what callers with no token can make the server keep.
	maxSessions = 1024
	sessionIdle = 30 * time.Minute
	// bodyTime is how long a large body may take to arrive.
	bodyTime = time.Minute
)

// Handler serves a guarded server over Streamable HTTP, on both revisions. It
// refuses a request whose Host is neither loopback nor one of hosts, whose Origin
// is another site's, or whose body is over 40 MiB or repeats a member.
//
// It does not encrypt. A proof cannot be used twice or for another call, but
// whoever can read the traffic sees arguments and results: off loopback, use TLS.
func Handler(server *mcp.Server, hosts ...string) http.Handler {
	getServer := func(*http.Request) *mcp.Server { return server }
	serve := func(stateless bool) http.Handler {
		return mcp.NewStreamableHTTPHandler(getServer, &mcp.StreamableHTTPOptions{
			Stateless: stateless, SessionTimeout: sessionIdle, PropagateRequestCancellation: true,
			// Both are seen to here, where hosts are known.
			DisableLocalhostProtection: true, MaxRequestBodyBytes: -1,
		})
	}
	return &handler{server: server, hosts: slices.Clone(hosts), stateless: serve(true), stateful: serve(false)}
}

type handler struct {
	server *mcp.Server
	hosts  []string
	// The older revisions need a session, to ask for approval and to cancel.
	stateless, stateful http.Handler
	room                lines.Room
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h.checkNames(r); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	leave, err := h.makeRoom(w, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	defer leave()
	status, err := checkBody(w, r)
	switch {
	case err != nil:
		http.Error(w, err.Error(), status)
	case r.Header.Get("Mcp-Protocol-Version") >= upstream.Stateless:
		h.stateless.ServeHTTP(w, r)
	case r.Header.Get("Mcp-Session-Id") == "" && len(slices.Collect(h.server.Sessions())) >= maxSessions:
		text := fmt.Sprintf("the limit of %d sessions is reached; try again later", maxSessions)
		http.Error(w, text, http.StatusServiceUnavailable)
	default:
		h.stateful.ServeHTTP(w, r)
	}
}

func (h *handler) checkNames(r *http.Request) error {
	if !h.hasHostName((&url.URL{Host: r.Host}).Hostname()) {
		return fmt.Errorf("this server does not go by the host name %.128q", r.Host)
	}
	for _, origin := range r.Header.Values("Origin") {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return fmt.Errorf("requests from the origin %.128q are refused", origin)
		}
	}
	return nil
}

// makeRoom has a large request wait its turn before its body is read.
func (h *handler) makeRoom(w http.ResponseWriter, r *http.Request) (leave func(), err error) {
	size := int(min(r.ContentLength, lines.MaxMessage))
	if size < 0 { // it is sent in chunks
		ahead := bufio.NewReaderSize(r.Body, lines.Small+1)
		start, _ := ahead.Peek(ahead.Size()) // reading on meets the same error
		r.Body = io.NopCloser(ahead)
		if size = len(start); size > lines.Small {
			size = lines.MaxMessage
		}
	}
	leave, err = h.room.Take(r.Context(), size)
	if err == nil && size > lines.Small {
		// The wait is not the client's doing, and a slow client must not keep the room.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTime))
	}
	return leave, err
}

func checkBody(w http.ResponseWriter, r *http.Request) (status int, err error) {
	if r.Method != http.MethodPost {
		return 0, nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, lines.MaxMessage))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err := fmt.Errorf("the body is larger than the limit of %d MiB", lines.MaxMessage>>20)
		return http.StatusRequestEntityTooLarge, err
	}
	if v := jsontext.Value(body); err != nil || v.Kind() != '{' || !v.IsValid() {
		return http.StatusBadRequest, errors.New("the body must be one JSON object, in UTF-8, with no member repeated")
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return 0, nil
}

func (h *handler) hasHostName(name string) bool {
	address, err := netip.ParseAddr(name)
	isName := func(host string) bool { return strings.EqualFold(host, name) }
	return err == nil && address.IsLoopback() || isName("localhost") || slices.ContainsFunc(h.hosts, isName)
}
