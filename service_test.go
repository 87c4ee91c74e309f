package writlet_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
)

// A shop is a host with one tool, which counts the times that it really ran.
type shop struct {
	*writlet.Host
	t      *testing.T
	config writlet.Config
	refund *tools.Tool
	ran    int
}

func shopConfig(t *testing.T, policy string) writlet.Config {
	c := scratch(t, map[string]string{"policy.yaml": policy})
	c.Policy = filepath.Join(c.Workspace, "policy.yaml")
	return c
}

func openShop(t *testing.T, c writlet.Config, options ...tools.Option) *shop {
	t.Helper()
	s := &shop{Host: open(t, c), t: t, config: c}
	s.refund = tools.WrapJSON(s.Guard(), "refund", func(_ context.Context, args json.RawMessage) (json.RawMessage, error) {
		s.ran++
		if strings.Contains(string(args), "timeout") {
			return nil, errors.New("the bank did not answer")
		}
		return nil, nil
	}, options...)
	return s
}

// as issues a token for "subject@tenant".
func (s *shop) as(who string, requests ...capability.Request) context.Context {
	s.t.Helper()
	subject, tenant, _ := strings.Cut(who, "@")
	id := writlet.Identity{Subject: subject, Claims: map[string]string{"tenant": tenant}}
	ctx, done, err := s.Issue(s.t.Context(), id, requests...)
	ok(s.t, err)
	s.t.Cleanup(done)
	return ctx
}

// gets fails the test unless the call is refused with that code and does not run, or runs if that is "".
func (s *shop) gets(code capability.Code, ctx context.Context, args string) (question string) { //nolint:revive // it reads so
	s.t.Helper()
	before := s.ran
	_, err := s.refund.Call(ctx, []byte(args))
	d, _ := errors.AsType[*capability.Denial](err)
	if d == nil {
		d = new(capability.Denial)
	}
	if d.Code != code || (s.ran > before) != (code == "") {
		s.t.Fatalf("%s: got %v, want %q", args, err, code)
	}
	return d.Question
}

func (s *shop) records(f provenance.Filter) (all []provenance.Record) {
	for r, err := range provenance.Read(s.t.Context(), s.LogDir(), f) {
		ok(s.t, err)
		all = append(all, r)
	}
	return all
}

// replay closes the host, and fails the test if its log does not verify.
func (s *shop) replay(anchors ...delegation.Anchor) *audit.Replay {
	s.t.Helper()
	ok(s.t, s.Close())
	result, err := audit.Verify(s.t.Context(), s.LogDir(), audit.Config{
		Key: s.Log().PublicKey(), Anchors: append(anchors, s.Anchors()...),
	})
	ok(s.t, err)
	return result.Replay
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failsWith(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func amount(n string) string { return `{"amount":` + n + "}" }

func TestEachConversationHasItsOwnToken(t *testing.T) {
	s := openShop(t, shopConfig(t, "tools: {refund: {args: {tenant: {claim: tenant}, n: {optional: true}}, max_calls: 2}}"))
	first, second := s.as("u1@acme"), s.as("u1@acme")
	for _, ctx := range []context.Context{first, first, second} {
		s.gets("", ctx, `{"tenant":"acme"}`)
	}
	s.gets(capability.CodeExhausted, first, `{"tenant":"acme"}`)
	s.gets(capability.CodeArgument, second, `{"tenant":"globex"}`)
	s.gets("", s.as("u2@globex"), `{"tenant":"globex"}`)
	s.gets(capability.CodeNoToken, s.Context(t.Context()), `{"tenant":"acme"}`)

	narrow := s.as("u1@acme", capability.Tool("refund", capability.Args{"tenant": capability.Claim("tenant")}))
	s.gets(capability.CodeArgument, narrow, `{"tenant":"acme","n":1}`)
	s.gets("", narrow, `{"tenant":"acme"}`)
	id := writlet.Identity{Subject: "u1", Claims: map[string]string{"tenant": "acme"}}
	ctx, _, err := s.Issue(first, id, capability.Tool("mail", nil))
	failsWith(t, err, "does not have it")
	s.gets(capability.CodeNoToken, ctx, "{}")
	ctx, _, err = s.Issue(first, writlet.Identity{Subject: "u1"})
	failsWith(t, err, `the claim "tenant"`)
	s.gets(capability.CodeNoToken, ctx, "{}")

	if got := s.records(provenance.Filter{Subject: "u2", Tool: "refund"}); len(got) == 0 || got[0].Claims["tenant"] != "globex" {
		t.Errorf("logged %+v", got)
	}
	if replay := s.replay(); replay.Verified != 5 {
		t.Errorf("replayed %+v", replay)
	}
	if !errors.Is(context.Cause(second), delegation.ErrEnded) {
		t.Error("a token outlived its host")
	}
	_, _, err = s.Issue(t.Context(), id)
	failsWith(t, err, "closed")
}

func TestEachConversationHasItsOwnWorkspace(t *testing.T) {
	s := openShop(t, shopConfig(t, "files: {write: .}\ntools: {refund: any}"), tools.PathArg("path", capability.EffectRead))
	one, other := testenv.Dir(t), testenv.Dir(t)
	testenv.Write(t, other, map[string]string{"theirs": ""})
	ctx, done, err := s.Issue(t.Context(), writlet.Identity{Workspace: one})
	ok(t, err)
	defer done()
	child, end, err := s.Delegate(ctx, "part", capability.Write("sub/"))
	ok(t, err)
	defer end()
	ok(t, errors.Join(s.Files().MkdirAll(child, "sub", 0o755), s.Files().WriteFile(child, "sub/a", []byte("needle"), 0o644)))
	_, err = os.Stat(filepath.Join(one, "sub/a"))
	ok(t, err)
	s.gets("", ctx, `{"path":"sub/a"}`)
	s.gets(capability.CodeNotGranted, ctx, fmt.Sprintf(`{"path":%q}`, filepath.Join(other, "theirs")))
	s.gets(capability.CodeNotGranted, ctx, fmt.Sprintf(`{"path":%q}`, s.config.Policy))
	for _, tool := range s.Tools(ctx) {
		args, isTried := map[string]string{
			"grep": `{"pattern":"needle"}`, "glob": `{"pattern":"**/a"}`, "edit_file": `{"path":"sub/a","old_string":"needle","new_string":"needles"}`,
		}[tool.Name()]
		if !isTried {
			continue
		}
		if out := tools.Text(tool.Call(ctx, []byte(args))); !strings.Contains(out, "sub/a") || strings.Contains(out, one) {
			t.Errorf("%s: %s", tool.Name(), out)
		}
	}
	_, _, err = s.Issue(t.Context(), writlet.Identity{Workspace: filepath.Join(one, "absent")})
	failsWith(t, err, "not a folder")
}

func TestASumIsExactAndSharedByItsClaim(t *testing.T) {
	s := openShop(t, shopConfig(t, "tools: {refund: {args: any, sum: {amount: {max: 0.6, per: 24h, by: tenant}}}}"))
	for _, bad := range []string{
		"{}", amount("-0.1"), amount(`"0.1"`), amount("null"), amount("[0.1]"), amount("1e999"), `{"Amount":0.1}`,
		`{"amount":0.1,"AMOUNT":9}`, amount("0.10000000000000000000001"),
	} {
		s.gets(capability.CodeArgument, s.as("u1@acme"), bad)
	}
	s.gets(capability.CodeExhausted, s.as("u1@acme"), amount("1e20"))
	s.gets("", s.as("u1@acme"), amount("0.1"))
	s.gets("", s.as("u2@acme"), `{"amount":0.2,"timeout":true}`)               // which may have been paid
	s.gets("", s.as("u3@acme", capability.Tool("refund", nil)), amount("0.3")) // in floats, past the limit
	s.gets(capability.CodeExhausted, s.as("u1@acme"), amount("1e-9"))
	s.gets("", s.as("u1@acme"), amount("0"))

	ctx := s.as("u1@globex")
	op, err := s.Guard().Begin(ctx, tools.Action{Tool: "refund", Args: []byte(amount("0.6"))})
	ok(t, err)
	s.gets(capability.CodeExhausted, ctx, amount("0.6"))
	_ = op.End(tools.Result{Err: errors.New("it was not sent"), Undone: true})
	s.gets("", ctx, amount("0.6"))
	s.replay()
}

func TestNoWindowHoldsMoreThanItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t, shopConfig(t, "tools: {refund: {max_calls: [{max: 2, per: 1m, by: subject}, {max: 5, per: 1h, by: subject}]}}"))
		for _, step := range []struct {
			wait time.Duration
			code capability.Code
		}{
			{59 * time.Second, ""}, {0, ""}, {2 * time.Second, capability.CodeExhausted}, // a new minute by the clock
			{58 * time.Second, capability.CodeExhausted}, {3 * time.Second, ""}, {0, ""},
			{2 * time.Minute, ""}, {50 * time.Minute, capability.CodeExhausted}, {11 * time.Minute, ""},
		} {
			time.Sleep(step.wait)
			s.gets(step.code, s.as("u1@acme"), "{}")
		}
		s.replay()
	})
}

// A store that forgets lets through what the tokens did not allow, and only the log can tell.
func TestReplayFindsATotalThatWasPassed(t *testing.T) {
	for rule, want := range map[string]string{
		"sum: {amount: {max: 100, per: 1h, by: tenant}}":                 `total "amount" of 100`,
		"sum: {amount: {max: 500, per: 1h, by: tenant, ask_above: 100}}": "approval above 100",
		"max_calls: {max: 1, by: subject}":                               "1 calls",
	} {
		c := shopConfig(t, "tools: {refund: {args: any, "+rule+"}}")
		var s *shop
		for range 2 {
			c.Store = new(delegation.MemoryStore)
			s = openShop(t, c)
			s.gets("", s.as("u1@acme"), amount("60"))
			ok(t, s.Close())
		}
		_, err := audit.Verify(t.Context(), s.LogDir(), audit.Config{Key: s.Log().PublicKey(), Anchors: s.Anchors()})
		failsWith(t, err, want)
	}
}

func TestOnlyWhatARuleSinglesOutIsAskedAbout(t *testing.T) {
	c := shopConfig(t, `tools: {refund: {args: any, ask: {unless: {amount: {range: {max: 50}}, to: {claim: subject, optional: true}}},
  sum: {amount: {max: 200, ask_above: 120, per: 24h, by: tenant}}}}`)
	var asked []tools.Question
	c.Approve = func(_ context.Context, q tools.Question) (bool, error) {
		asked = append(asked, q)
		return !strings.Contains(string(q.Args), "no"), nil
	}
	s := openShop(t, c)
	for _, step := range []struct {
		args      string
		code      capability.Code
		questions int
	}{
		{`{"amount":50,"to":"u1"}`, "", 0}, {`{"amount":1,"to":"u2"}`, "", 1},
		{`{"amount":51,"why":"no"}`, capability.CodeDeclined, 2}, {amount("51"), "", 3}, {amount("18"), "", 3},
		{amount("0.01"), "", 4}, {amount("80"), capability.CodeExhausted, 4}, {amount("79.99"), "", 5},
	} {
		if s.gets(step.code, s.as("u1@acme"), step.args); len(asked) != step.questions {
			t.Fatalf("after %s, %d questions were asked", step.args, len(asked))
		}
	}
	if text := asked[3].String(); !strings.Contains(text, `"u1" tenant="acme"`) || !strings.Contains(text, "above 120") {
		t.Errorf("the question was:\n%s", text)
	}
	s.replay()
}

func TestAShadowPolicyIsLoggedAndNotEnforced(t *testing.T) {
	c := shopConfig(t, "files: {write: .}\ntools: {refund: {args: any, sum: {amount: {max: 400, per: 1h, by: tenant}}}}")
	c.Shadow = filepath.Join(c.Workspace, "next.yaml")
	testenv.Write(t, c.Workspace, map[string]string{"next.yaml": `files: {read: .}
tools: {refund: {args: {amount: {range: {max: 100}}}, sum: {amount: {max: 100, ask_above: 60, per: 1h, by: tenant}}}}`})
	s := openShop(t, c)
	for _, n := range []string{"60", "101", "30", "30", "179"} { // all of the real total, and none charged twice
		s.gets("", s.as("u1@acme"), amount(n))
	}
	ctx := s.as("u1@acme")
	ok(t, s.Files().WriteFile(ctx, "a", nil, 0o644))
	failsWith(t, s.Files().WriteFile(ctx, "next.yaml", nil, 0o644), "denied")
	var codes []string
	for _, r := range s.records(provenance.Filter{Tool: "shadow.denied", Subject: "u1"}) {
		codes = append(codes, r.Code)
	}
	if want := []string{"argument", "unapproved", "exhausted", "argument", "not_granted"}; !slices.Equal(codes, want) {
		t.Errorf("logged %q, want %q", codes, want)
	}
	s.replay()
}

func TestTwoLinksWithFilesAndCommandsAreSmall(t *testing.T) {
	w := open(t, scratch(t, map[string]string{"src/a": ""}))
	ctx, done, err := w.Delegate(w.Context(t.Context()), "fix the parser",
		capability.Read("."), capability.Write("src"), capability.Exec())
	ok(t, err)
	defer done()
	size := len(tools.GrantFrom(ctx).Chain().String())
	if t.Logf("%d bytes", size); size >= 6000 {
		t.Error("they are too large")
	}
}
