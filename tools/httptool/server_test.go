package httptool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

const five = `{"amount": 5}`

func TestACallIsCheckedLoggedAndReplayed(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "refund", Query: []string{"tenant"}}, echo)
	server.serve(Route{Tool: "mail"}, echo)
	args := capability.Args{"amount": capability.Range(0, 100), "tenant": capability.Claim("tenant")}
	ctx := client.hold(terms(grants{"refund": args}))

	server.post(ctx, "/refund?tenant=%61cme", ` {"amount": 5.0}`).is(t, 200, `tenant=%61cme {"amount": 5.0}`)
	d := server.post(ctx, "/refund?tenant=acme", `{"amount": 500}`).denies(t, 403, capability.CodeArgument, "must be")
	if d.Arg != "amount" || d.Name != "refund" || d.Link != tools.GrantFrom(ctx).ID() {
		t.Errorf("%#v", d)
	}
	server.post(ctx, "/refund?tenant=other", five).denies(t, 403, capability.CodeArgument, "tenant")
	server.post(ctx, "/mail", "").denies(t, 403, capability.CodeNotGranted, "")
	server.ran(1)

	intent := server.records(provenance.Filter{Decision: provenance.Allowed})[0]
	if string(intent.Args) != `{"amount":5,"tenant":"acme"}` || intent.Proof == "" || intent.Subject != user.Subject {
		t.Errorf("%+v", intent)
	}
	if denied := server.records(provenance.Filter{Decision: provenance.Denied}); len(denied) != 3 {
		t.Errorf("%d denials are logged", len(denied))
	}
	if replay := server.replay(); replay.Verified != 1 || replay.Partial != 0 {
		t.Errorf("%+v", replay)
	}
}

func TestAProofIsGoodForOneRequestOnce(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "refund", Query: []string{"to"}}, echo)
	server.serve(Route{Tool: "mail", Query: []string{"to"}}, echo)
	ctx := client.hold(terms(grants{"refund": capability.AnyArgs(), "mail": capability.AnyArgs()}))
	link := func() string {
		return server.signed(server.request(server.pass(ctx, refunds), "/refund", "")).Header.Get(linkHeader)
	}
	signed := server.signed(server.request(server.pass(ctx, refunds), "/refund?to=a", five))
	resend := func(target, body string, change func(*http.Request)) answer {
		r := server.request(ctx, target, body)
		r.Header = signed.Header.Clone()
		if change != nil {
			change(r)
		}
		return send(nil, r)
	}
	for name, c := range map[string]struct {
		target, body string
		change       func(*http.Request)
		rule         string
	}{
		"body":          {"/refund?to=a", `{"amount": 6}`, nil, "signature"},
		"body's spaces": {"/refund?to=a", `{"amount":5}`, nil, "nonce"},
		"query":         {"/refund?to=b", five, nil, "signature"},
		"query's form":  {"/refund?to=%61", five, nil, "nonce"},
		"path":          {"/refund/17?to=a", five, nil, "nonce"},
		"tool":          {"/mail?to=a", five, nil, "another tool"},
		"method":        {"/refund?to=a", five, func(r *http.Request) { r.Method = http.MethodDelete }, "nonce"},
		"no link":       {"/refund?to=a", five, func(r *http.Request) { r.Header.Del(linkHeader) }, "nonce"},
		"other link":    {"/refund?to=a", five, func(r *http.Request) { r.Header.Set(linkHeader, link()) }, "nonce"},
		"type": {"/refund?to=a", five, func(r *http.Request) {
			r.Header.Set("Content-Type", "application/merge-patch+json")
		}, "nonce"},
	} {
		t.Run(name, func(t *testing.T) {
			resend(c.target, c.body, c.change).denies(t, 401, capability.CodeInvalidToken, c.rule)
		})
	}
	other := newNode(t, client.issuer)
	other.serve(Route{Tool: "refund", Query: []string{"to"}}, echo)
	r := other.request(ctx, "/refund?to=a", five)
	r.Header = signed.Header.Clone()
	send(nil, r).denies(t, 401, capability.CodeInvalidToken, "another audience")
	other.ran(0)
	server.ran(0)

	resend("/refund?to=a", five, nil).is(t, 200, "to=a"+five)
	resend("/refund?to=a", five, nil).denies(t, 401, capability.CodeInvalidToken, "used before")
	server.ran(1)
}

func TestWhatAHandlerMightReadOtherwiseIsRefused(t *testing.T) {
	client, server := pair(t)
	server.MaxBody = 100
	server.serve(Route{Tool: "refund", Query: []string{"to"}}, echo)
	ctx := client.hold(terms(anyCall))
	const form = "application/x-www-form-urlencoded"
	cases := []struct {
		query, body string
		header      http.Header
		status      int
		rule        string
	}{
		{"to=a&to=b", five, nil, 400, "twice"},
		{"to=a", `{"to": "b"}`, nil, 400, "twice"},
		{"to=a;amount=500", five, nil, 400, "semicolon"},
		{"to=%zz", five, nil, 400, "bad escape"},
		{"to=%ff", five, nil, 400, "UTF-8"},
		{"amount=5", `{}`, nil, 400, "not taken in the query"},
		{"", `{"to": "a"}`, nil, 400, "only in the query"},
		{"", `{"amount": 5, "amount": 500}`, nil, 400, "not one JSON object"},
		{"", five + `{"amount": 500}`, nil, 400, "not one JSON object"},
		{"", `{"amount": 9007199254740993}`, nil, 400, "as a string"},
		{"", `{"writlet:body": "sha256:00"}`, nil, 400, "reserved"},
		{"", five, http.Header{"Content-Encoding": {"gzip"}}, 400, "encoded"},
		{"", five, http.Header{"Content-Type": {"application/json", form}}, 400, "repeated"},
		{"", `{"memo": "&amount=500&"}`, http.Header{"Content-Type": {form}}, 415, "must be a JSON object"},
		{"", five, http.Header{"Content-Type": {"application/json; charset=utf-7"}}, 415, "must be a JSON object"},
		{"", `[500]`, nil, 415, "must be a JSON object"},
		{"", "\ufeff" + five, nil, 415, "must be a JSON object"},
		{"", five + strings.Repeat(" ", 100), nil, 413, "limit of 100 bytes"},
	}
	for _, c := range cases {
		t.Run(c.query+c.body, func(t *testing.T) {
			r := server.request(ctx, "/refund?"+c.query, c.body)
			r.Header = server.signed(server.request(ctx, "/refund", five)).Header
			for name, values := range c.header {
				r.Header[name] = values
			}
			send(nil, r).denies(t, c.status, capability.CodeArgument, c.rule)
		})
	}
	server.post(ctx, "/refund?to=a", `{"TO": "b"}`).denies(t, 400, capability.CodeArgument, "only in case")
	server.ran(0)
	if denied := server.records(provenance.Filter{Decision: provenance.Denied}); len(denied) != len(cases)+1 {
		t.Errorf("%d denials are logged", len(denied))
	}
	server.post(ctx, "/refund?to=a", five).is(t, 200, "to=a"+five)
}

func TestARawBodyIsAnArgument(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "upload", RawBody: true}, echo)
	closed := client.hold(terms(grants{"upload": {}}))
	server.post(closed, "/upload", "").is(t, 200, "")
	server.post(closed, "/upload", "text").denies(t, 403, capability.CodeArgument, BodyArg)

	one := client.hold(terms(grants{"upload": {BodyArg: capability.Exact(provenance.Digest([]byte("text")))}}))
	server.post(one, "/upload", "text").is(t, 200, "text")
	server.post(one, "/upload", "other").denies(t, 403, capability.CodeArgument, BodyArg)
	server.post(one, "/upload", five).denies(t, 415, capability.CodeArgument, "not read as JSON")
	server.ran(2)
}

func TestAFormCannotStandInForTheQuery(t *testing.T) {
	client, server := pair(t)
	route := Route{Tool: "upload", RawBody: true, Query: []string{"to"}}
	server.serve(route, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.FormValue("to")) })
	ctx := client.hold(terms(grants{"upload": {"to": capability.Exact("ours"), BodyArg: capability.Anything()}}))
	as := func(contentType string) answer {
		r := server.request(ctx, "/upload?to=ours", "to=theirs")
		r.Header.Set("Content-Type", contentType)
		return send(&Transport{Origin: server.url}, r)
	}
	as("text/plain").is(t, 200, "ours")
	as("Application/X-WWW-Form-URLencoded; odd").denies(t, 415, capability.CodeArgument, "form")
	as("multipart/form-data; boundary=b").denies(t, 415, capability.CodeArgument, "form")
	server.ran(1)
}

func TestARequestWithoutAGoodTokenIsRefused(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "refund"}, echo)
	ctx := client.hold(terms(anyCall))
	good := server.signed(server.request(ctx, "/refund", five)).Header.Get("Authorization")
	for _, c := range []struct {
		values []string
		code   capability.Code
		rule   string
	}{
		{nil, capability.CodeNoToken, "Authorization"},
		{[]string{"Bearer abc"}, capability.CodeNoToken, "Authorization"},
		{[]string{good, good}, capability.CodeInvalidToken, "repeated"},
		{[]string{"Writlet abc"}, capability.CodeInvalidToken, "a token and a proof"},
		{[]string{"Writlet abc~def"}, capability.CodeInvalidToken, "malformed"},
		{[]string{good + strings.Repeat("~", maxHeader)}, capability.CodeInvalidToken, "limit"},
	} {
		r := server.request(ctx, "/refund", five)
		r.Header["Authorization"] = c.values
		a := send(nil, r)
		a.denies(t, 401, c.code, c.rule)
		if a.header.Get("WWW-Authenticate") != "Writlet" || a.header.Get("Content-Type") != "application/json" {
			t.Errorf("%v", a.header)
		}
	}
	stranger := newNode(t, delegation.GenerateKey()).hold(terms(anyCall))
	server.post(stranger, "/refund", five).denies(t, 401, capability.CodeInvalidToken, "trusted issuer")

	// The server's own authority is not lent to a caller who has none.
	w := httptest.NewRecorder()
	server.mux.ServeHTTP(w, httptest.NewRequestWithContext(server.hold(terms(anyCall)), http.MethodGet, "/refund", nil))
	if w.Code != http.StatusUnauthorized {
		t.Errorf("got %d", w.Code)
	}
	server.ran(0)
}

func TestARequestThatRanStaysCharged(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "refund"}, func(w http.ResponseWriter, _ *http.Request) {
		if server.runs.Load() == 2 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set(denialHeader, "refused") // as when it relays another service's answer
		w.WriteHeader(http.StatusForbidden)
	})
	limited := terms(refunds)
	limited.Limits.Budgets = map[capability.Meter]int64{capability.Calls: 2}
	ctx := client.hold(limited)

	server.post(ctx, "/refund", `{"amount": 500}`).denies(t, 403, capability.CodeArgument, "amount")
	stranger := newNode(t, client.issuer).pass(ctx, refunds)
	server.post(stranger, "/refund", five).denies(t, 401, capability.CodeInvalidToken, "not that key")
	server.post(ctx, "/refund", five).is(t, 403, "")
	server.post(ctx, "/refund", five).fails(t, "EOF")
	d := server.post(ctx, "/refund", five).denies(t, 429, capability.CodeExhausted, "")
	if !errors.Is(&d, delegation.ErrExhausted) {
		t.Errorf("%#v", d)
	}
	server.ran(2)
	var outcomes []string
	for _, r := range server.records(provenance.Filter{}) {
		if r.Outcome != nil {
			outcomes = append(outcomes, r.Outcome.Error)
		}
	}
	if got := strings.Join(outcomes, "; "); got != "the handler answered 403; the tool panicked" {
		t.Errorf("the log has %q", got)
	}
}

func TestApprovalsChecksAndSensitiveArgumentsApply(t *testing.T) {
	var yes atomic.Bool
	client, server := pair(t, func(c *tools.Config) {
		ask := func(context.Context, tools.Question) (bool, error) { return yes.Load(), nil }
		c.Approver = tools.NewApprover(delegation.GenerateKey(), ask)
	})
	isOurs := tools.Before(func(_ context.Context, in struct{ Order string }) error {
		if in.Order != "ours" {
			return &capability.Denial{Code: "not_yours", Rule: "the order is another's"}
		}
		return nil
	})
	server.serve(Route{Tool: "refund", Options: []tools.Option{tools.Sensitive("card"), isOurs}}, echo)
	asking := terms(anyCall)
	asking.Limits.Ask = []string{"refund"}
	ctx := client.hold(asking)

	const card = "four-one-one-one"
	const body = `{"order": "ours", "card": "` + card + `"}`
	server.post(ctx, "/refund", body).denies(t, 403, capability.CodeDeclined, "")
	yes.Store(true)
	server.post(ctx, "/refund", `{"card": "`+card+`"}`).denies(t, 403, "not_yours", "another's")
	signed := server.signed(server.request(ctx, "/refund", body))
	send(nil, signed).is(t, 200, body)
	signed.Body = must(signed.GetBody())
	send(nil, signed).denies(t, 401, capability.CodeInvalidToken, "used before")
	server.ran(1)

	logged := must(os.ReadFile(must(filepath.Glob(server.logDir + "/*.jsonl"))[0]))
	if text := string(logged); strings.Contains(text, card) || strings.Contains(text, `"proof"`) {
		t.Errorf("the log has the card: %s", text)
	}
}

func TestAServiceThatCannotLogDoesNothing(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "refund"}, echo)
	must(0, server.log.Close())
	d := server.post(client.hold(terms(refunds)), "/refund", five).denies(t, 503, capability.CodeUnavailable, "")
	if strings.Contains(d.Rule, provenance.ErrClosed.Error()) {
		t.Errorf("the caller is told the cause: %s", d.Rule)
	}
	server.ran(0)
}

func TestAResponseStreamsUntilItsTokenIsRevoked(t *testing.T) {
	client, server := pair(t)
	stream := must(server.Wrap(Route{Tool: "refund"}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		fmt.Fprint(w, errors.Is(context.Cause(r.Context()), delegation.ErrRevoked))
	})))
	server.mux.Handle("/v1/", http.StripPrefix("/v1", stream))
	ctx := client.hold(terms(anyCall))
	r := must(http.NewRequestWithContext(ctx, http.MethodGet, server.url+"/v1/refund", nil))
	resp, err := (&Transport{Origin: server.url}).RoundTrip(r)
	must(0, err)
	defer resp.Body.Close() //nolint:errcheck // it is only read
	must(0, delegation.Revoke(ctx, server.store, tools.GrantFrom(ctx).ID()))
	if got := string(must(io.ReadAll(resp.Body))); got != "true" {
		t.Errorf("got %q", got)
	}
	r.Method = http.MethodHead
	send(&Transport{Origin: server.url}, r).denies(t, 401, capability.CodeRevoked, "401")
}

func TestWrapRefusesWhatItCannotKeep(t *testing.T) {
	n := newNode(t, delegation.GenerateKey())
	with := func(o tools.Option) Route { return Route{Tool: "t", Options: []tools.Option{o}} }
	same := func(_ context.Context, out json.RawMessage) (json.RawMessage, error) { return out, nil }
	for want, c := range map[string]struct {
		Service
		Route
	}{
		"a guard":     {Service{Audience: "a"}, Route{Tool: "t"}},
		"an audience": {Service{Guard: n.Guard}, Route{Tool: "t"}},
		"MaxBody":     {Service{Guard: n.Guard, Audience: "a", MaxBody: -1}, Route{Tool: "t"}},
		"a name":      {n.Service, Route{}},
		"reserved":    {n.Service, Route{Tool: "writlet:bash"}},
		"PathArg":     {n.Service, with(tools.PathArg("path", capability.EffectRead))},
		"After":       {n.Service, with(tools.After(same))},
	} {
		if _, err := c.Wrap(c.Route, http.HandlerFunc(echo)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
