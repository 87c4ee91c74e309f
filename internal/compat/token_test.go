package compat

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
)

const (
	email     = `{"to":"ops@example.com","subject":"secret","body":"hello"}`
	everyArgs = `{"exact":"é","one_of":null,"not_one_of":"me","contains":["b","a"],"subset":["b"],"range":1.5,"pattern":"ops@example.com",` +
		`"all":3,"any":"ab","paths":"/srv/data/a","programs":"/usr/bin/env","urls":"https://example.com/v1/a","other":0}`
)

var search = delegation.Invocation{Tool: "search", Args: []byte(`{"for":"books"}`), Audience: audience}

func agree(context.Context, tools.Question) (bool, error) { return true, nil }

func tool(host *writlet.Host, name string, options ...tools.Option) *tools.Tool {
	return tools.WrapJSON(host.Guard(), name, func(context.Context, json.RawMessage) (json.RawMessage, error) { return []byte("{}"), nil }, options...)
}

func decode[T any](data []byte) (v T) {
	must(0, json.Unmarshal(data, &v))
	return v
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (f fixture) hold(t *testing.T, name string) *delegation.Grant {
	t.Helper()
	verifier := must(delegation.NewVerifier(delegation.Config{Anchors: must(delegation.ParseAnchors(f.read("trust.json"))), Audience: audience}))
	grant, err := verifier.Hold(t.Context(), f.chain(name), f.key(name))
	check(t, err)
	return grant
}

// checkRootDecisions checks all that the policy says, of whatever was made from it.
func checkRootDecisions(t *testing.T, scope capability.Scope) {
	t.Helper()
	const read, write, remove = capability.EffectRead, capability.EffectWrite, capability.EffectDelete
	for e, want := range map[capability.Effect]bool{
		{Kind: read, Target: project + "/README.md"}:                                         true,
		{Kind: read, Target: userHome + "/other"}:                                            false,
		{Kind: read, Target: project + "/src/a/KEY.PEM"}:                                     false,
		{Kind: read, Target: project + "/config/prod/db"}:                                    false,
		{Kind: read, Target: project + "/.env"}:                                              false,
		{Kind: read, Target: project + "/.env.test"}:                                         true,
		{Kind: read, Target: project + "/.env.example"}:                                      true,
		{Kind: write, Target: project + "/README.md"}:                                        false,
		{Kind: write, Target: project + "/docs/guide.md"}:                                    true,
		{Kind: write, Target: project + "/src/generated/a.go"}:                               false,
		{Kind: write, Target: project + "/src/.git/hooks/pre-commit"}:                        false,
		{Kind: remove, Target: project + "/docs/guide.md"}:                                   false,
		{Kind: remove, Target: project + "/tests/a"}:                                         true,
		{Kind: capability.EffectExec, Target: "/usr/bin/make"}:                               true,
		{Kind: capability.EffectEnv, Target: "CI"}:                                           true,
		{Kind: capability.EffectEnv, Target: "API_TOKEN"}:                                    false,
		{Kind: capability.EffectNet, Target: "http://example.com/"}:                          true,
		{Kind: capability.EffectNet, Target: "https://example.com:8443/"}:                    false,
		{Kind: capability.EffectNet, Target: "https://a.example.org/"}:                       true,
		{Kind: capability.EffectNet, Target: "https://example.org/"}:                         false,
		{Kind: capability.EffectNet, Target: "tcp://127.0.0.1:5432"}:                         true,
		{Kind: capability.EffectNet, Target: "https://api.example.com/v1/a", Method: "GET"}:  true,
		{Kind: capability.EffectNet, Target: "https://api.example.com/v1/a", Method: "POST"}: false,
		{Kind: capability.EffectSecret, Target: "API_TOKEN", Host: "api.example.com"}:        true,
		{Kind: capability.EffectSecret, Target: "API_TOKEN", Host: "example.com"}:            false,
	} {
		if err := scope.CheckEffect(e); (err == nil) != want {
			t.Errorf("%+v: got %v", e, err)
		}
	}
	for call, want := range map[[2]string]bool{
		{"send_email", email}: true, {"send_email", `{"to":"ops@example.com"}`}: false, {"search", `{"a":1}`}: true, {"ping", `{}`}: true,
		{"ping", `{"a":1}`}: false, {"every", everyArgs}: true, {"writlet:bash", `{"command":"true"}`}: true, {"writlet:fetch", `{}`}: false,
	} {
		if err := scope.Check(must(capability.ParseCall(call[0], []byte(call[1])))); (err == nil) != want {
			t.Errorf("%s: got %v", call, err)
		}
	}
	for name, refused := range decode[map[string]json.RawMessage]([]byte(`{"exact":"e","one_of":false,"not_one_of":"root","contains":["b"],` +
		`"subset":["c"],"range":0,"pattern":"ops@example.org","all":2,"any":2,"paths":"/srv/a","programs":"/bin/env","urls":"http://example.com/v1/a"}`)) {
		args := decode[map[string]json.RawMessage]([]byte(everyArgs))
		if args[name] = refused; scope.Check(must(capability.ParseCall("every", must(json.Marshal(args))))) == nil {
			t.Errorf("the constraint %s allows %s", name, refused)
		}
	}
}

var rootLimits = capability.Limits{
	Budgets: map[capability.Meter]int64{
		"calls": 500, "files_deleted": 20, "bytes_written": 100e6, "bytes_sent": 1 << 20, "calls:send_email": 3, "calls:writlet:bash": 50,
	},
	Ask: []string{"send_email", "writlet:fs.delete"}, Timeout: 10 * time.Minute, Pins: map[string]string{"ping": "sha256:" + strings.Repeat("0", 64)},
}

func TestTokensMeanTheSame(t *testing.T) {
	after(t, 0, func(t *testing.T, f fixture) {
		checkRootDecisions(t, f.hold(t, "lead").Scope())
		check(t, f.hold(t, "guest").Check(must(capability.ParseCall("search", nil))))

		worker := f.hold(t, "worker")
		check(t, worker.CheckEffect(capability.Effect{Kind: capability.EffectWrite, Target: project + "/src/a"}))
		if worker.CheckEffect(capability.Effect{Kind: capability.EffectWrite, Target: project + "/docs/a"}) == nil {
			t.Error("the last link narrows nothing")
		}
		limits := rootLimits
		limits.Budgets = maps.Clone(limits.Budgets)
		limits.Budgets["calls:send_email"] = 1
		same(t, "limits", worker.Limits(), limits)

		type terms struct {
			Purpose  string
			Audience []string
			Lifetime time.Duration
			MaxDepth int
		}
		var got []terms
		for _, l := range worker.Links() {
			got = append(got, terms{l.Purpose, l.Audience, l.Expires.Sub(l.IssuedAt), l.MaxDepth})
			signed := decode[struct {
				Details []struct{ Tools any } `json:"authorization_details"`
			}](must(base64.RawURLEncoding.DecodeString(strings.Split(l.JWS, ".")[1])))
			same(t, "the scope of "+l.Purpose, decode[any](must(l.Scope.MarshalJSON())), signed.Details[0].Tools)
		}
		same(t, "links", got, []terms{{"every key", nil, 7 * 24 * time.Hour, 8}, {"lead", []string{audience}, 48 * time.Hour, 4}, {"work", nil, 24 * time.Hour, 4}})
		must(worker.Delegate(t.Context(), delegation.Terms{Scope: worker.Scope()}))
	})
}

func TestTokensStillExpire(t *testing.T) {
	after(t, 24*time.Hour, func(t *testing.T, f fixture) {
		if _, err := f.config("worker").Open(); !errors.Is(err, delegation.ErrExpired) {
			t.Errorf("got %v", err)
		}
	})
}

func TestKeysAreTheSame(t *testing.T) {
	after(t, 0, func(t *testing.T, f fixture) {
		anchors := must(delegation.ParseAnchors(f.read("trust.json")))
		for i, name := range []string{"outside", "state/keys/issuer"} {
			key := f.key(name)
			same(t, name, decode[any](must(key.JWK())), decode[any](f.read(name+".jwk")))
			chain := must(delegation.Issue(key, f.key("guest").Public(), delegation.Terms{Issuer: anchors[i].Issuer}))
			must(must(delegation.NewVerifier(delegation.Config{Anchors: anchors[i : i+1]})).Links(chain))
		}
	})
}

func TestThePolicyAsksForTheSame(t *testing.T) {
	after(t, 0, func(t *testing.T, f fixture) {
		got := must(policy.Load(f.path("policy.yaml"))).Request()
		for _, name := range []string{"send_email", "ping", "every"} {
			signed, _ := f.hold(t, "root").Scope().Args(name)
			same(t, name, got.Tools[name].String(), signed.String())
		}
		got.Tools = nil
		same(t, "the request", got, capability.Request{
			TTL: 7 * 24 * time.Hour, Read: []string{"."}, Write: []string{"src", "tests/"}, Edit: []string{"docs"},
			Deny: []string{"*.pem", "config/prod"}, ReadOnly: []string{"src/generated"}, Unprotect: []string{".env.test"},
			AnyProgram: true, Toolchains: []string{"git"}, Env: []string{"CI"},
			Net:     []string{"example.com", "*.example.org", "127.0.0.1:5432", "GET https://api.example.com/v1/"},
			Secrets: map[string][]string{"API_TOKEN": {"api.example.com"}}, Without: []string{"writlet:fetch"}, Limits: rootLimits,
		})
	})
}
