package httptool

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/nettool"
)

// relay calls onward with the request's own body, and answers with what came of it.
func relay(to *node, tool string, passed grants) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		if passed != nil {
			ctx = to.pass(ctx, passed)
		}
		a := to.post(ctx, "/"+tool, string(must(io.ReadAll(r.Body))))
		if a.err != nil {
			a.body = a.err.Error()
		}
		fmt.Fprint(w, a.body)
	}
}

func TestThreeHops(t *testing.T) {
	agent, support := pair(t)
	billing, bank := newNode(t, agent.issuer), newNode(t, agent.issuer)
	upTo := func(most float64) capability.Args { return capability.Args{"amount": capability.Range(0, most)} }
	support.serve(Route{Tool: "resolve"}, relay(billing, "refund", grants{"pay": upTo(10)}))
	billing.serve(Route{Tool: "refund"}, relay(bank, "pay", nil))
	bank.serve(Route{Tool: "pay"}, func(w http.ResponseWriter, r *http.Request) {
		grant := tools.GrantFrom(r.Context())
		fmt.Fprint(w, grant.Identity().Subject, " ", grant.Identity().Claims, " ", len(grant.Links()))
	})
	root := agent.hold(terms(grants{"resolve": upTo(100), "refund": upTo(100), "pay": upTo(100)}))
	passed := must(tools.GrantFrom(root).Attenuate(root, support.Key.Public(),
		terms(grants{"refund": upTo(50), "pay": upTo(50)})))
	ctx := PassOn(root, passed)
	says := func(a answer, want string) {
		t.Helper()
		if a.err != nil || !strings.Contains(a.body, want) {
			t.Errorf("got %q, %v; want %q", a.body, a.err, want)
		}
	}

	support.post(ctx, "/resolve", five).is(t, 200, "user-17 map[tenant:acme] 3")
	says(support.post(ctx, "/resolve", `{"amount": 20}`), `denied: pay: argument "amount"`)
	says(support.post(ctx, "/resolve", `{"amount": 60}`), `denied: refund: argument "amount"`)

	// A revocation counts wherever the store has it: here at the last hop, and then at the first.
	must(0, delegation.Revoke(ctx, bank.store, passed.ID()))
	says(support.post(ctx, "/resolve", five), "denied: pay: the token has been revoked")
	must(0, delegation.Revoke(ctx, support.store, passed.ID()))
	support.post(ctx, "/resolve", five).denies(t, 401, capability.CodeRevoked, "")

	for n, calls := range map[*node]int64{support: 4, billing: 3, bank: 1} {
		n.ran(calls)
		for _, r := range n.records(provenance.Filter{Decision: provenance.Allowed}) {
			if r.Subject != user.Subject || r.Claims["tenant"] != "acme" {
				t.Errorf("%+v", r)
			}
		}
		if replay := n.replay(); replay.Verified != calls {
			t.Errorf("%+v", replay)
		}
	}
}

func TestAServiceCallsOnwardOnlyUnderALinkPassedOn(t *testing.T) {
	client, server := pair(t)
	onward := newNode(t, client.issuer)
	onward.serve(Route{Tool: "refund"}, echo)
	kept := make(chan context.Context, 2)
	server.serve(Route{Tool: "refund"}, func(w http.ResponseWriter, r *http.Request) {
		kept <- context.WithoutCancel(r.Context())
		relay(onward, "refund", nil)(w, r)
	})
	ctx := client.hold(terms(refunds))

	server.post(server.pass(ctx, refunds), "/refund", five).is(t, 200, five)
	onward.post(<-kept, "/refund", five).fails(t, "has ended")
	if a := server.post(ctx, "/refund", five); !strings.Contains(a.body, "only the one call") {
		t.Errorf("%+v", a)
	}
	onward.ran(1)

	keyless := newNode(t, client.issuer)
	passing := keyless.pass(ctx, refunds)
	keyless.Key = nil
	keyless.serve(Route{Tool: "refund"}, echo)
	keyless.post(passing, "/refund", five).denies(t, 403, capability.CodeRefused, "no key")
	keyless.ran(0)
}

func TestFiveLinksAndALargeBodyFitASmallHeader(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "refund"}, echo)
	two := grants{
		"refund": {"amount": capability.Range(0, 100), "memo": capability.Anything()},
		"mail":   {"to": capability.Email("example.com"), "text": capability.Anything()},
	}
	ctx := client.hold(terms(two))
	for range 4 {
		ctx = tools.WithGrant(ctx, must(tools.GrantFrom(ctx).Delegate(ctx, terms(two))))
	}
	body := `{"amount": 5, "memo": "` + strings.Repeat("é<", 34_000) + `"}`
	r := server.signed(server.request(server.pass(ctx, two), "/refund", body))
	var all strings.Builder
	must(0, r.Header.Write(&all))
	t.Logf("Authorization: %d bytes; all, with a sixth link: %d", len(r.Header.Get("Authorization")), all.Len())
	if all.Len() >= 8000 || len(body) < 100_000 || len(tools.GrantFrom(ctx).Links()) != 5 {
		t.Errorf("%d bytes of headers for %d of body", all.Len(), len(body))
	}
	send(nil, r).is(t, 200, body)
}

type neverSends struct{ t *testing.T }

func (n neverSends) RoundTrip(r *http.Request) (*http.Response, error) {
	n.t.Errorf("%s was sent", r.URL)
	return nil, io.EOF
}

func TestTheTransportSendsNothingThatItShouldNotSign(t *testing.T) {
	client, server := pair(t)
	ctx := client.hold(terms(anyCall))
	elsewhere := must(tools.GrantFrom(client.hold(terms(anyCall))).Attenuate(ctx, server.Key.Public(), terms(refunds)))
	for want, change := range map[string]func(*Transport, *http.Request){
		"needs an Origin":  func(t *Transport, _ *http.Request) { t.Origin = "" },
		"with no path":     func(t *Transport, _ *http.Request) { t.Origin += "/v1" },
		"is only for":      func(_ *Transport, r *http.Request) { r.URL.Host = client.url[len("http://"):] },
		"only for http://": func(_ *Transport, r *http.Request) { r.URL.Scheme = "https" },
		"transport is":     func(_ *Transport, r *http.Request) { r.Host = "example.com" },
		"already has":      func(_ *Transport, r *http.Request) { r.SetBasicAuth("a", "b") },
		"twice":            func(_ *Transport, r *http.Request) { r.URL.RawQuery = "amount=1" },
		"no token":         func(_ *Transport, r *http.Request) { *r = *r.WithContext(t.Context()) },
		"one link more":    func(_ *Transport, r *http.Request) { *r = *r.WithContext(PassOn(ctx, elsewhere)) },
		"16 MiB": func(_ *Transport, r *http.Request) {
			r.Body = io.NopCloser(strings.NewReader(strings.Repeat(" ", maxBody+1)))
		},
	} {
		transport, r := &Transport{Origin: server.url, Base: neverSends{t}}, server.request(ctx, "/refund", five)
		change(transport, r)
		send(transport, r).fails(t, want)
	}
}

func TestARedirectIsNotSigned(t *testing.T) {
	client, server := pair(t)
	other := newNode(t, client.issuer)
	other.mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) { other.runs.Add(1) })
	server.serve(Route{Tool: "refund"}, echo)
	server.mux.Handle("/away", http.RedirectHandler(other.url+"/refund", http.StatusTemporaryRedirect))
	server.mux.Handle("/search", http.RedirectHandler("/refund", http.StatusTemporaryRedirect))
	ctx := client.hold(terms(anyCall))
	server.post(ctx, "/away", five).fails(t, "redirect")
	server.post(ctx, "/search", five).fails(t, "redirect")
	other.ran(0)
	server.ran(0)
}

func TestTheTransportTakesAToolAnAudienceAndABase(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "refund"}, echo)
	transport := &Transport{
		Origin: strings.ToUpper(server.url), Audience: server.Audience,
		Tool: func(*http.Request) string { return "refund" }, Base: nettool.New(client.Guard, nettool.Config{}),
	}
	reaching := delegation.Terms{Scope: must(capability.Effects{Net: []string{server.url}}.Scope(refunds))}
	r := server.request(client.hold(reaching), "/refund/17", five)
	send(transport, r).is(t, 200, five)
	if len(r.Header) != 1 {
		t.Errorf("the caller's request was changed: %v", r.Header)
	}
	send(transport, server.request(client.hold(terms(refunds)), "/refund/17", five)).fails(t, "denied")
	server.ran(1)
}
