package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
)

// The last revision of MCP with a handshake, and the first without.
const (
	Stateful  = "2025-11-25"
	Stateless = "2026-07-28"
)

const (
	methodInitialize = "initialize"
	methodDiscover   = "server/discover"
	methodListen     = "subscriptions/listen"
)

const (
	// listenWait is how long a greeting waits for the stream of notifications to open.
	listenWait = 2 * time.Second
	// A stream that has closed is opened again after a pause, which doubles between these.
	minPause, maxPause = 250 * time.Millisecond, time.Minute
)

// terms are what has been agreed with a server.
type terms struct {
	revision string
	meta     map[string]any // of each request, if the server is stateless
}

func (s *Session) isStateless() bool { return s.terms.Load().meta != nil }

// A Greeting is what a server says of itself.
type Greeting struct {
	Capabilities struct {
		Tools, Resources, Prompts *Feature
	}
	Instructions      string
	ProtocolVersion   string
	SupportedVersions []string
}

// A Feature is a kind of thing that a server lists.
type Feature struct{ ListChanged bool }

func (f *Feature) changes() bool { return f != nil && f.ListChanged }

var errRevision = errors.New("it does not speak revision " + Stateless)

// Greet opens the conversation on whichever revision the server speaks. A process is
// tried on the older first, since some exit on a request that comes before "initialize".
// A URL is tried on the newer, since one that keeps no session can put no question on the older.
func (s *Session) Greet(ctx context.Context, self *mcp.Implementation, capabilities Object) (Greeting, error) {
	first, second := s.initialize, s.discover
	if s.overHTTP {
		first, second = second, first
	}
	g, err := first(ctx, self, capabilities)
	if mayBeTheRevision(err) {
		refusal := err
		if g, err = second(ctx, self, capabilities); err != nil {
			err = fmt.Errorf("%w; and on the other revision: %w", refusal, err)
		}
	}
	if err != nil {
		return g, fmt.Errorf("greeting the server: %w", err)
	}
	s.startListening(ctx, g)
	return g, nil
}

func mayBeTheRevision(err error) bool {
	if status, ok := errors.AsType[*statusError](err); ok {
		return !status.wantsCredentials()
	}
	_, refused := errors.AsType[*jsonrpc.Error](err)
	return refused || errors.Is(err, errRevision)
}

func (s *Session) initialize(ctx context.Context, self *mcp.Implementation, capabilities Object) (Greeting, error) {
	s.terms.Store(new(terms))
	g, err := s.greeting(ctx, Request{Method: methodInitialize, Params: map[string]any{
		"protocolVersion": Stateful,
		"capabilities":    capabilities,
		"clientInfo":      self,
	}})
	if err != nil {
		return g, err
	}
	s.terms.Store(&terms{revision: cmp.Or(g.ProtocolVersion, Stateful)})
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	return g, s.link.send(ctx, &jsonrpc.Request{Method: "notifications/initialized"}, nil)
}

func (s *Session) discover(ctx context.Context, self *mcp.Implementation, capabilities Object) (Greeting, error) {
	capabilities = maps.Clone(capabilities)
	if capabilities["roots"] != nil {
		capabilities["roots"] = json.RawMessage("{}") // this revision has no word of their changes
	}
	s.terms.Store(&terms{revision: Stateless, meta: map[string]any{
		mcp.MetaKeyProtocolVersion:    Stateless,
		mcp.MetaKeyClientCapabilities: capabilities,
		mcp.MetaKeyClientInfo:         self,
	}})
	g, err := s.greeting(ctx, Request{Method: methodDiscover})
	if err == nil && !slices.Contains(g.SupportedVersions, Stateless) {
		err = errRevision
	}
	return g, err
}

func (s *Session) greeting(ctx context.Context, r Request) (g Greeting, err error) {
	result, _, err := s.timed(ctx, r)
	if err == nil {
		err = json.Unmarshal(result, &g)
	}
	return g, err
}

// RootsChanged tells the server that the client's roots have changed, if its revision has a way to.
func (s *Session) RootsChanged() {
	if !s.isStateless() {
		s.tell(&jsonrpc.Request{Method: "notifications/roots/list_changed"})
	}
}

// startListening gives the server a way to send unasked, if it needs one. On the
// older revision a process has its output, and a URL needs a stream.
func (s *Session) startListening(ctx context.Context, g Greeting) {
	wanted := mcp.NotificationSubscriptions{
		ToolsListChanged:     g.Capabilities.Tools.changes(),
		ResourcesListChanged: g.Capabilities.Resources.changes(),
		PromptsListChanged:   g.Capabilities.Prompts.changes(),
	}
	needed := s.overHTTP
	if s.isStateless() {
		needed = wanted.ToolsListChanged || wanted.ResourcesListChanged || wanted.PromptsListChanged
	}
	if !needed {
		return
	}
	go s.listen(Request{Method: methodListen, Params: map[string]any{"notifications": wanted}})
	select {
	case <-s.listening:
	case <-ctx.Done():
	case <-time.After(listenWait):
	}
}

// listen keeps the stream open until the session ends, or the server or the token refuses it.
func (s *Session) listen(r Request) {
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		began := time.Now()
		_, _, err := s.exchange(s.ctx, r)
		s.nowListens()
		if isFinal(err) {
			return
		}
		if time.Since(began) > maxPause {
			pause = minPause
		}
		select {
		case <-time.After(pause):
		case <-s.ctx.Done():
			return
		}
	}
}

func isFinal(err error) bool {
	if status, ok := errors.AsType[*statusError](err); ok {
		return !status.mayPass()
	}
	_, refused := errors.AsType[*jsonrpc.Error](err)
	return refused || errors.Is(err, errNotMCP) || errors.Is(err, capability.ErrDenied)
}
