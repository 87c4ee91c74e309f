package httptool

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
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

func TestALabelHoldsAtAServiceWithAnotherStore(t *testing.T) {
	for otherwise, want := range map[string]struct {
		code   capability.Code
		status int
	}{"deny": {capability.CodeLabelled, 0}, "ask": {capability.CodePending, http.StatusConflict}} {
		client, server := pair(t)
		server.serve(Route{Tool: "send"}, echo)
		ctx := labelled(client, otherwise)
		must(0, server.post(ctx, "/send", "{}").err)
		must(0, client.call(ctx, "read"))
		got := server.post(ctx, "/send", "{}")
		if !hasCode(got.err, want.code) || got.status != want.status || server.runs.Load() != 1 {
			t.Errorf("with %s: %+v, after %d runs", otherwise, got, server.runs.Load())
		}
		if otherwise == "deny" {
			continue
		}
		stripped := server.signed(server.request(ctx, "/send", "{}"))
		stripped.Header.Del(labelsHeader)
		if err := send(nil, stripped).err; err == nil || !strings.Contains(err.Error(), "nonce") {
			t.Errorf("without its labels: %v", err)
		}
		if replay := server.replay(); replay.Failed != 0 {
			t.Errorf("%+v", replay)
		}
	}
}

func TestAServicesToolLabelsItsCaller(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "inbox"}, echo)
	ctx := labelled(client, "deny")
	if err := server.post(ctx, "/inbox?unknown=1", "{}").err; err == nil {
		t.Fatal("it was not refused")
	}
	must(0, client.call(ctx, "send"))
	must(0, server.post(ctx, "/inbox", "{}").err)
	if err := client.call(ctx, "send"); !hasCode(err, capability.CodeLabelled) {
		t.Errorf("got %v", err)
	}
}

func TestAReaderCallsNoService(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "send"}, echo)
	reader := func(ctx context.Context) (string, error) { return "sent", server.post(ctx, "/send", "{}").err }
	_, err := client.Guard.Consult(labelled(client, "ask"), "", []string{"sent"}, reader, capability.Tool("send", nil))
	if !errors.Is(err, tools.ErrNoAnswer) || server.runs.Load() != 0 {
		t.Errorf("got %v after %d runs", err, server.runs.Load())
	}
}
