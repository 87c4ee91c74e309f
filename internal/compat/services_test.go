package compat

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
)

var generateServices = flag.String("generate-services", "", "write a new fixture of a service's state, with this name")

const servicePolicy = `
files: {write: /srv/project/}
tools:
  inbox: any
  mail: {args: {to: {each: {email: [example.com]}}, body: {all: [{length: {max: 99}}, {links: {vouched: site}}]}}}
  refund:
    args: {tenant: {claim: tenant}, order: {fields: {id: {regex: "INV-[0-9]+"}}}, amount: any}
    max_calls: {max: 9, per: 1h, by: subject}
    sum: {amount: {max: 100, per: 24h, by: tenant}}
    ask: {unless: {amount: {range: {max: 10}}}}
flow:
  untrusted: {from: {tools: inbox}, then: {tools: {mail: any, refund: any}}, else: deny}
vouch:
  site: {tool: inbox, path: $.site}
`

// A service is a host that holds the fixture's token.
type service struct {
	*writlet.Host
	t *testing.T
}

func (f fixture) service(t *testing.T) service {
	c := writlet.Config{Home: f.path("state"), Workspace: string(f), Token: f.path("user.token"), Key: f.path("user.jwk")}
	return service{open(t, c), t}
}

func (s service) gets(code capability.Code, tool, args string) (question string) {
	s.t.Helper()
	answer := func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return json.RawMessage(`{"site":"docs.example.com"}`), nil
	}
	_, err := tools.WrapJSON(s.Guard(), tool, answer).Call(s.Context(s.t.Context()), []byte(args))
	d, isDenial := errors.AsType[*capability.Denial](err)
	if !isDenial {
		d = new(capability.Denial)
		check(s.t, err)
	}
	if d.Code != code {
		s.t.Errorf("%s %s: got %v, want %q", tool, args, err, code)
	}
	return d.Question
}

func refundOf(amount string) string {
	return `{"tenant":"acme","order":{"id":"INV-1"},"amount":` + amount + "}"
}

func TestGenerateServices(t *testing.T) {
	if *generateServices == "" {
		t.Skip("it runs only with -generate-services")
	}
	version := filepath.Join("services", *generateServices)
	if _, err := os.Lstat(filepath.Join("testdata", version)); err == nil {
		t.Fatal("a fixture is never changed")
	}
	t.Setenv("HOME", userHome)
	f, holder := fixture(testenv.Dir(t)), delegation.GenerateKey()
	p := must(policy.Parse("policy", []byte(servicePolicy)))
	chain := must(delegation.Issue(must(home.Dir(f.path("state")).Issuer()), holder.Public(), delegation.Terms{
		Scope: must(p.Resolve("/")), Limits: p.Request().Limits,
		Identity: capability.Identity{Subject: "user-17", Claims: map[string]string{"tenant": "acme"}, Conversation: "ticket-7"},
	}))
	testenv.Write(t, string(f), map[string]string{"user.token": chain.String(), "user.jwk": string(must(holder.JWK()))})
	s := f.service(t)
	s.gets("", "inbox", "{}")
	s.gets("", "refund", refundOf("9.99"))
	check(t, s.Answer(t.Context(), s.gets(capability.CodePending, "refund", refundOf("90")), true, "desk"))
	check(t, s.Answer(t.Context(), s.gets(capability.CodePending, "refund", refundOf("80")), false, "desk"))
	s.gets(capability.CodePending, "refund", refundOf("70"))
	check(t, s.Close())
	check(t, os.RemoveAll(f.path("state/undo")))
	testenv.Write(t, string(f), map[string]string{"made": time.Now().UTC().Add(time.Second).Format(time.RFC3339)})
	keep(t, f, version)
}

func TestAServicesStateOpensWhole(t *testing.T) {
	versions := must(os.ReadDir("testdata/services"))
	for _, version := range versions {
		f := restore(t, filepath.Join("services", version.Name()), "", testenv.Dir(t))
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(f.made().Add(time.Minute)))
			s := f.service(t)
			ctx := s.Context(t.Context())
			if q := must(s.Questions(ctx)); len(q) != 1 || q[0].Subject != "user-17" || !strings.Contains(q[0].Args, "70") {
				t.Errorf("the questions are %+v", q)
			}
			if labels := must(s.Labels(ctx)); labels["untrusted"] != `a call of "inbox"` {
				t.Errorf("the labels are %q", labels)
			}
			s.gets(capability.CodeLabelled, "inbox", "{}")
			s.gets("", "mail", `{"to":["ops@example.com"],"body":"see https://docs.example.com/a"}`)
			s.gets(capability.CodeArgument, "mail", `{"to":["ops@example.com"],"body":"see https://example.org/a"}`)
			s.gets(capability.CodeArgument, "refund", strings.Replace(refundOf("1"), "acme", "globex", 1))
			s.gets(capability.CodeDeclined, "refund", refundOf("80"))
			s.gets("", "refund", refundOf("90"))
			s.gets(capability.CodeExhausted, "refund", refundOf("0.02"))
			s.gets("", "refund", refundOf("0.01"))

			writable := tools.GrantFrom(ctx).Scope().Effects().Write
			for name, want := range map[string]bool{"a": true, ".env": false, ".git/hooks/a": false, ".zlogout": false} {
				if writable.Contains("/srv/project/"+name, false) != want {
					t.Errorf("%s: writable is not %v", name, want)
				}
			}
			check(t, s.Close())
			must(audit.Verify(t.Context(), s.LogDir(), audit.Config{Key: s.Log().PublicKey(), Anchors: s.Anchors()}))
		})
	}
	if len(versions) == 0 {
		t.Error("there are no fixtures")
	}
}
