package writlet_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
)

func TestALabelThatComesWhileAPersonIsAskedStillCounts(t *testing.T) {
	for otherwise, want := range map[string]int{"deny": 1, "ask": 2} {
		var s *shop
		var ctx context.Context
		var reasons []string
		c := shopConfig(t, `{tools: {refund: {args: any, ask: true}, inbox: any},
  flow: {untrusted: {from: {tools: inbox}, then: {}, else: `+otherwise+`}}}`)
		c.Approve = func(_ context.Context, q tools.Question) (bool, error) {
			if reasons = append(reasons, q.Reason); len(reasons) > 1 {
				return false, nil
			}
			return true, s.ask(ctx, "inbox", "[]")
		}
		s = openShop(t, c)
		ctx = s.as("u1@acme")
		_, err := s.refund.Call(ctx, nil)
		if err == nil || len(reasons) != want || !strings.Contains(err.Error()+reasons[want-1], `"untrusted"`) {
			t.Errorf("with %s, it gave %v after the questions %q", otherwise, err, reasons)
		}
	}
}

func TestAskingForMoreOftenDoesNotPileUpLabels(t *testing.T) {
	s := crmShop(t, func(c *writlet.Config) {
		c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	})
	own := capability.Label{Name: "own", From: capability.Source{Tools: []string{"contacts"}}, Deny: true}
	ctx, done, err := s.Delegate(s.as("u1@acme"), "part", capability.Tool("contacts", nil), capability.Flow(own))
	ok(t, err)
	defer done()
	for i := range 6 {
		ok(t, s.Guard().RequestAccess(ctx, capability.Read(fmt.Sprint("notes/", i)), ""))
	}
	links := tools.GrantFrom(ctx).Links()
	if rules, _ := links[len(links)-1].Scope.Flow(); len(rules) != 1 {
		t.Errorf("its link has %d labels", len(rules))
	}
}

func TestVouchingAgainKeepsAValueForLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := shopConfig(t, "{ttl: 10d, tools: {refund: {args: {to: {vouched: person}}}}}")
		c.Conversation = "ticket-7"
		first := openShop(t, c)
		ok(t, first.Vouch(first.Context(t.Context()), "person", "a"))
		ok(t, first.Close())
		time.Sleep(40 * 24 * time.Hour)

		s := openShop(t, c)
		ctx := s.Context(t.Context())
		ok(t, s.Vouch(ctx, "person", "a"))
		time.Sleep(5 * 24 * time.Hour)
		s.gets("", ctx, `{"to":"a"}`)
		s.gets(capability.CodeArgument, ctx, `{"to":"b"}`)
	})
}

func TestALearntPolicyKeepsItsLabels(t *testing.T) {
	const rules = `
files: {write: .}
tools: {refund: {args: {to: {vouched: person}, user: {claim: subject}}}, inbox: any, contacts: any, unused: any}
flow:
  customers: {from: {files: [crm, open], tools: [unused]}, then: {}, else: deny}
  idle: {from: {tools: unused}, then: {}}
  untrusted:
    from: {except: {tools: [contacts]}}
    then:
      files: {write: notes/, edit: drafts/, readonly: "*.md"}
      tools: {refund: {args: {to: {vouched: person}, user: {claim: subject}}}, unused: any}
      builtins: {grep: false}
vouch:
  person: [{tool: contacts, path: "$[*]"}, {tool: unused, path: "$"}]`
	c := shopConfig(t, rules)
	testenv.Write(t, c.Workspace, map[string]string{"crm/list": "", "notes/a": "", "open": ""})
	s := openShop(t, c)
	ctx := s.as("u1@acme")
	ok(t, s.ask(ctx, "contacts", `["a"]`))
	ok(t, s.ask(ctx, "inbox", "[]"))
	ok(t, s.Files().WriteFile(ctx, "notes/a", nil, 0o644))
	s.gets("", ctx, `{"to":"a","user":"u1"}`)
	records := provenance.Read(t.Context(), s.LogDir(), provenance.Filter{})
	learnt, err := audit.Learn(records, audit.LearnConfig{Workspace: c.Workspace})
	ok(t, err)
	text, err := learnt.Text()
	ok(t, err)
	var sides [2]policy.Authority
	for i, text := range []string{rules, string(text)} {
		p, err := policy.Parse("policy.yaml", []byte(text))
		ok(t, err)
		sides[i], err = p.Authority(c.Workspace)
		ok(t, err)
	}
	if gained, _ := policy.Diff(sides[0], sides[1]); len(gained) != 1 || !strings.Contains(gained[0].Detail, "idle") {
		t.Errorf("it gains %+v:\n%s", gained, text)
	}
	r := learnt.Request
	if len(r.Flow) != 2 || len(r.Vouch) != 1 || len(learnt.Notes) != 2 || len(r.Flow[1].Then.Without) != 1 {
		t.Errorf("it learnt:\n%s", text)
	}
}

func TestEachStepOfARedirectIsJudged(t *testing.T) {
	var reached atomic.Int64
	serve := func(h http.Handler) string {
		server := httptest.NewServer(h)
		t.Cleanup(server.Close)
		return server.URL
	}
	last := serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	stranger := serve(http.RedirectHandler(last, http.StatusFound))
	first := serve(http.RedirectHandler(stranger, http.StatusFound))
	for from, want := range map[string]int64{last: 1, stranger: 0} {
		s := openShop(t, shopConfig(t, fmt.Sprintf(`{net: {allow: [%q, %q, %q]}, tools: {refund: any},
  flow: {untrusted: {from: {net: %q}, then: {}, else: deny}}}`, first, stranger, last, from)))
		ctx := s.as("u1@acme")
		text := s.builtin(ctx, "fetch", fmt.Sprintf(`{"url":%q}`, first))
		if reached.Swap(0) != want {
			t.Errorf("with a label from %s, it gave %s", from, text)
		}
		s.gets(labelled, ctx, "{}")
	}
}

const twoLabels = `
tools: {inbox: any, contacts: any, refund: {args: any, ask: true, sum: {amount: {max: 1000, by: tenant, ask_above: 200}}}}
flow:
  mail: {from: {tools: inbox}, then: {tools: {contacts: any}}}
  people: {from: {tools: contacts}, then: {}}`

// answerAll says yes to each question that waits, and returns their texts.
func (s *shop) answerAll() (texts string) {
	for _, q := range s.waiting() {
		ok(s.t, s.Answer(s.t.Context(), q.ID, true, "the desk"))
		texts += q.Text
	}
	return texts
}

func TestAnAnswerThatWaitsIsGoodOnlyOnTheGroundsThatWereShown(t *testing.T) {
	s := openShop(t, shopConfig(t, twoLabels))
	named := func(conversation string) context.Context {
		id := writlet.Identity{Subject: "u1", Claims: map[string]string{"tenant": "acme"}, Conversation: conversation}
		ctx, _, err := s.Issue(t.Context(), id)
		ok(t, err)
		return ctx
	}
	ctx := named("a")
	asksOn := func(ctx context.Context, grounds ...string) {
		t.Helper()
		s.gets(pending, ctx, amount("50"))
		text := s.answerAll()
		for _, ground := range []string{`"mail"`, `"people"`, "200"} {
			if _, why, _ := strings.Cut(text, "why:"); strings.Contains(why, ground) != slices.Contains(grounds, ground) {
				t.Errorf("on %q, it asked:\n%s", grounds, text)
			}
		}
	}
	asksOn(ctx)
	ok(t, s.ask(ctx, "inbox", "[]"))
	asksOn(ctx, `"mail"`)
	other := named("b")
	ok(t, s.ask(other, "inbox", "[]"))
	asksOn(other, `"mail"`)
	ok(t, s.ask(ctx, "contacts", "[]"))
	asksOn(ctx, `"mail"`, `"people"`)
	s.gets(pending, ctx, amount("190"))
	s.answerAll()
	s.gets("", ctx, amount("190"))
	asksOn(ctx, `"mail"`, `"people"`, "200")
	s.gets("", ctx, amount("50"))

	approver, err := s.Approver()
	ok(t, err)
	ok(t, s.Close())
	result, err := audit.Verify(t.Context(), s.LogDir(), audit.Config{
		Key: s.Log().PublicKey(), Anchors: s.Anchors(), Approvers: []delegation.PublicKey{approver},
	})
	if err != nil || result.Replay.Verified != 5 {
		t.Errorf("got %+v, %v", result.Replay, err)
	}
}

func TestAThresholdThatIsReachedWhileAPersonIsAskedIsAskedAbout(t *testing.T) {
	var s *shop
	var reasons []string
	c := shopConfig(t, twoLabels)
	c.Approve = func(_ context.Context, q tools.Question) (bool, error) {
		if reasons = append(reasons, q.Reason); len(reasons) == 1 {
			s.gets("", s.as("u2@acme"), amount("190"))
		}
		return q.Reason == "", nil
	}
	s = openShop(t, c)
	_, err := s.refund.Call(s.as("u1@acme"), []byte(amount("50")))
	if !errors.Is(err, tools.ErrDeclined) || s.ran != 1 || len(reasons) != 3 {
		t.Errorf("got %v after %d refunds and the questions %q", err, s.ran, reasons)
	}
}

func TestANewKeyKeepsLabelsAndTotals(t *testing.T) {
	c := shopConfig(t, `{tools: {inbox: any, refund: {args: any, sum: {amount: {max: 100, by: subject}}}},
  flow: {untrusted: {from: {tools: inbox}, then: {}, else: deny}}}`)
	c.Subject, c.Conversation = "u1", "ticket-7"
	s := openShop(t, c)
	s.gets("", s.Context(t.Context()), amount("80"))
	ok(t, s.ask(s.Context(t.Context()), "inbox", "[]"))
	old := s.Anchors()[0]
	ok(t, s.Close())
	ok(t, os.Remove(filepath.Join(c.Home, "keys", "issuer.jwk")))

	s = openShop(t, c)
	if s.Anchors()[0].Issuer == old.Issuer {
		t.Fatal("the key is the same")
	}
	s.gets(capability.CodeLabelled, s.Context(t.Context()), amount("1"))
	s.gets(capability.CodeExhausted, s.as("u1@acme"), amount("80"))

	c.Issuer = "https://other.example.com"
	other := openShop(t, c)
	other.gets("", other.Context(t.Context()), amount("80"))
}

func TestAReaderCanFetch(t *testing.T) {
	url, bodies := receiving(t)
	s := openShop(t, shopConfig(t, fmt.Sprintf(`{net: {allow: %q}, tools: {refund: any},
  flow: {untrusted: {from: {net: any}, then: {net: {allow: %[1]q}}, else: deny}}}`, url)))
	ctx := s.as("u1@acme")
	_, err := s.Consult(ctx, "look", []string{"done"}, func(ctx context.Context) (string, error) {
		if text := s.builtin(ctx, "fetch", fmt.Sprintf(`{"url":%q}`, url)); !strings.Contains(text, "served") {
			t.Errorf("it gave %s", text)
		}
		s.builtin(ctx, "fetch", fmt.Sprintf(`{"url":%q,"method":"POST","body":"private"}`, url))
		return "done", nil
	}, capability.Net("GET "+url))
	if err != nil || bodies.String() != "" {
		t.Errorf("got %v, and the server %q", err, bodies.String())
	}
	s.gets("", ctx, "{}")
}

// begin starts an action that goes on to write, as a command does.
func (s *shop) begin(ctx context.Context) (write func(name string) error) {
	op, err := s.Guard().Begin(ctx, tools.Action{Tool: "refund", Args: []byte("{}")})
	ok(s.t, err)
	s.t.Cleanup(func() { _ = op.End(tools.Result{}) })
	return func(name string) error {
		target := disk.ToToken(filepath.Join(s.Guard().Workspace(), name))
		return op.Does(capability.Effect{Kind: capability.EffectWrite, Target: target})
	}
}

const writesAsk = `{files: {write: .}, tools: {inbox: any, contacts: any, refund: any},
  flow: {mail: {from: {tools: inbox}, then: {tools: {contacts: any}}}, people: {from: {tools: contacts}, then: {}}}}`

func TestAYesToACommandsWriteHoldsOnlyForItsLabels(t *testing.T) {
	var s *shop
	var ctx context.Context
	var reasons []string
	c := shopConfig(t, writesAsk)
	c.Approve = func(_ context.Context, q tools.Question) (bool, error) {
		if reasons = append(reasons, q.Reason); len(reasons) > 1 {
			return false, nil
		}
		return true, s.ask(ctx, "contacts", "[]")
	}
	s = openShop(t, c)
	ctx = s.as("u1@acme")
	write := s.begin(ctx)
	ok(t, s.ask(ctx, "inbox", "[]"))
	if err := write("a"); !errors.Is(err, tools.ErrDeclined) || !strings.Contains(reasons[1], `"people"`) {
		t.Errorf("got %v after the questions %q", err, reasons)
	}
}

func TestACommandThatGoesOnGetsTheAnswerThatWaited(t *testing.T) {
	s := openShop(t, shopConfig(t, writesAsk))
	ctx := s.as("u1@acme")
	write := s.begin(ctx)
	ok(t, s.ask(ctx, "inbox", "[]"))
	failsWith(t, write("a"), "waits")
	failsWith(t, write("b"), "asks no more")
	s.answerAll()
	ok(t, write("a"))
	failsWith(t, write("b"), "waits")
}

func TestAnotherTokenDoesNotShedALabel(t *testing.T) {
	s := openShop(t, shopConfig(t, `{tools: {inbox: any, refund: any},
  flow: {mail: {from: {tools: inbox}, then: {}, else: deny}}}`))
	ctx := s.Context(t.Context())
	ok(t, s.ask(ctx, "inbox", "[]"))
	failsWith(t, s.Guard().Replace(ctx, tools.GrantFrom(s.as("u1@acme"))), "labels")
	s.gets(labelled, ctx, "{}")
}
