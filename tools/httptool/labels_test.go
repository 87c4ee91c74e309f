package httptool

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/pending"
	"github.com/writlet/writlet/tools"
)

// labelled returns a client's token, under which its own "read" and the server's "inbox" bring a label.
func labelled(client *node, otherwise string) context.Context {
	p := must(policy.Parse("policy.yaml", []byte(`{tools: {read: any, inbox: any, send: any},
  flow: {private: {from: {tools: [read, inbox]}, then: {}, else: `+otherwise+`}}}`)))
	return client.hold(delegation.Terms{Scope: must(p.Resolve(client.Guard.Workspace()))})
}

func (n *node) call(ctx context.Context, tool string) error {
	nothing := func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }
	_, err := tools.WrapJSON(n.Guard, tool, nothing).Call(ctx, nil)
	return err
}

func hasCode(err error, code capability.Code) bool {
	d, ok := errors.AsType[*capability.Denial](err)
	return ok && d.Code == code
}

// sharing returns a client and a server on one store.
func sharing(t *testing.T, adjustClient ...func(*tools.Config)) (client, server *node) {
	issuer := delegation.GenerateKey()
	client, server = newNode(t, issuer, adjustClient...), newNode(t, issuer)
	verifier := must(delegation.NewVerifier(delegation.Config{
		Anchors: []delegation.Anchor{client.issuer.Anchor()}, Audience: server.url, Store: client.store,
	}))
	server.Guard = must(tools.NewGuard(tools.Config{Log: server.log, Workspace: t.TempDir(), Verifier: verifier}))
	return client, server
}

func TestACallersLabelHoldsAtAService(t *testing.T) {
	for otherwise, want := range map[string]struct {
		code   capability.Code
		status int // zero if nothing is sent
	}{"deny": {capability.CodeLabelled, 0}, "ask": {capability.CodePending, http.StatusConflict}} {
		client, server := sharing(t)
		server.serve(Route{Tool: "send"}, echo)
		ctx := labelled(client, otherwise)
		must(0, server.post(ctx, "/send", "{}").err)
		must(0, client.call(ctx, "read"))
		got := server.post(ctx, "/send", "{}")
		if !hasCode(got.err, want.code) || got.status != want.status || server.runs.Load() != 1 {
			t.Errorf("with %s: %+v, after %d runs", otherwise, got, server.runs.Load())
		}
	}
}

func TestAServicesReadLabelsItsCaller(t *testing.T) {
	client, server := sharing(t)
	server.serve(Route{Tool: "inbox"}, echo)
	ctx := labelled(client, "deny")
	must(0, client.call(ctx, "send"))
	must(0, server.post(ctx, "/inbox", "{}").err)
	if err := client.call(ctx, "send"); !hasCode(err, capability.CodeLabelled) {
		t.Errorf("got %v", err)
	}
}

func TestAServiceOnAnotherStoreRefusesATokenWithLabels(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "send"}, echo)
	ctx := labelled(client, "ask")
	stripped := server.signed(server.request(ctx, "/send", "{}"))
	stripped.Header.Del(storeHeader)
	for want, got := range map[string]answer{"store": server.post(ctx, "/send", "{}"), "nonce": send(nil, stripped)} {
		if got.err == nil || !strings.Contains(got.err.Error(), want) || server.runs.Load() != 0 {
			t.Errorf("got %+v, want a refusal for its %s", got, want)
		}
	}
}

func TestAReaderCallsNoService(t *testing.T) {
	client, server := sharing(t)
	server.serve(Route{Tool: "send"}, echo)
	reader := func(ctx context.Context) (string, error) { return "sent", server.post(ctx, "/send", "{}").err }
	_, err := client.Guard.Consult(labelled(client, "ask"), "", []string{"sent"}, reader, capability.Tool("send", nil))
	if !errors.Is(err, tools.ErrNoAnswer) || server.runs.Load() != 0 {
		t.Errorf("got %v after %d runs", err, server.runs.Load())
	}
}

func TestAnAnswerThatWaitsIsGoodOnlyAtItsAddress(t *testing.T) {
	client, server := sharing(t)
	server.serve(Route{Tool: "send"}, echo)
	ctx := labelled(client, "ask")
	must(0, client.call(ctx, "read"))
	_ = server.post(ctx, "/send/draft/send", "{}")
	store := tools.GrantFrom(ctx).Store().(delegation.Lister)
	asked := must(pending.List(ctx, store))[0]
	must(pending.Reply(ctx, store, asked.ID, true, "the desk", client.issuer))
	if got := server.post(ctx, "/send/all/send", "{}"); !hasCode(got.err, capability.CodePending) {
		t.Errorf("another path gave %+v", got)
	}
	if err := client.call(ctx, "send"); !hasCode(err, capability.CodePending) {
		t.Errorf("the caller's own tool gave %v", err)
	}
	got := server.post(ctx, "/send/draft/send", "{}")
	if got.err != nil || server.runs.Load() != 1 || !strings.Contains(asked.Text, "POST /send/draft/send") {
		t.Errorf("got %+v, after the question:\n%s", got, asked.Text)
	}
}

// A lateBody runs first before it is read.
type lateBody struct {
	io.ReadCloser
	first func()
}

func (b lateBody) Read(p []byte) (int, error) {
	b.first()
	return b.ReadCloser.Read(p)
}

func TestALabelledCallIsSignedUnderOneLink(t *testing.T) {
	client, server := sharing(t, func(c *tools.Config) {
		c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	})
	server.serve(Route{Tool: "send"}, echo)
	ctx, done, err := client.Guard.Delegate(labelled(client, "deny"), "task", capability.Tool("send", nil))
	must(0, err)
	defer done()
	r := server.request(ctx, "/send", "{}")
	widen := func() { must(0, client.Guard.RequestAccess(ctx, capability.Tool("read", nil), "")) }
	r.Body, r.GetBody = lateBody{r.Body, sync.OnceFunc(widen)}, nil
	if got := send(&Transport{Origin: server.url}, r); got.err != nil || server.runs.Load() != 1 {
		t.Errorf("got %+v", got)
	}
}
