package writlet_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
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

const (
	labelled = capability.CodeLabelled
	// In these tests a refund stands for anything that sends.
	afterCRM = `
files: {write: .}
tools: {refund: any, inbox: any, contacts: any}
flow:
  customers: {from: {files: [crm/], tools: [inbox]}, then: {files: {write: notes/}, tools: {inbox: any}}, else: deny}`
	afterInbox = `
tools: {refund: any, inbox: any, contacts: any}
flow:
  untrusted:
    from: {except: {tools: [contacts, refund]}}
    then:
      tools:
        contacts: any
        refund: {args: {to: {vouched: person}, memo: {links: {vouched: site}, optional: true}}}
vouch:
  person: [{tool: contacts, path: "$[?@.isKnown==true].email"}, {tool: contacts, path: "$[*].id"}]`
)

func crmShop(t *testing.T, change ...func(*writlet.Config)) *shop {
	c := shopConfig(t, afterCRM)
	testenv.Write(t, c.Workspace, map[string]string{"crm/list": "private", "crm/sub/more": "", "notes/a": "", "open": "public"})
	for _, f := range change {
		f(&c)
	}
	return openShop(t, c)
}

// ask calls a tool that answers with its "say" argument, or fails if it has none.
func (s *shop) ask(ctx context.Context, name, answer string) error {
	tool := tools.WrapJSON(s.Guard(), name, func(context.Context, json.RawMessage) (json.RawMessage, error) {
		if answer == "" {
			return nil, errors.New("no such message, but see the one from a stranger")
		}
		return json.RawMessage(answer), nil
	}, tools.ReadOnly())
	_, err := tool.Call(ctx, nil)
	return err
}

func (s *shop) builtin(ctx context.Context, name, args string) string {
	for _, tool := range s.Builtins() {
		if tool.Name() == name {
			return tools.Text(tool.Call(ctx, []byte(args)))
		}
	}
	return "there is no such tool"
}

func TestEveryWayOfReadingBringsTheLabel(t *testing.T) {
	s := crmShop(t)
	builtin := func(name, args string) func(context.Context) {
		return func(ctx context.Context) { t.Log(s.builtin(ctx, name, args)) }
	}
	for cause, read := range map[string]func(context.Context){
		`crm/list"`:         func(ctx context.Context) { _, _ = s.Files().ReadFile(ctx, "crm/list") },
		`crm/absent"`:       builtin("read_file", `{"path":"crm/absent"}`),
		`/crm"`:             builtin("grep", `{"pattern":"no such text"}`),
		`crm/sub"`:          builtin("list_dir", `{"path":"crm/sub"}`),
		`crm"`:              builtin("glob", `{"pattern":"**/*.none"}`),
		`list"`:             builtin("edit_file", `{"path":"crm/list","old_string":"a guess","new_string":""}`),
		`a call of "inbox"`: func(ctx context.Context) { failsWith(t, s.ask(ctx, "inbox", ""), "stranger") },
	} {
		ctx := s.as("u1@acme")
		reader, done, err := s.Delegate(ctx, "read", capability.Write("."), capability.Tool("inbox", nil))
		ok(t, err)
		sibling, end, err := s.Delegate(ctx, "send", capability.Tool("refund", nil))
		ok(t, err)
		s.builtin(reader, "grep", `{"pattern":"a","path":"notes"}`)
		s.builtin(reader, "list_dir", `{}`)
		s.gets("", sibling, "{}")
		read(reader)
		done()
		s.gets(labelled, sibling, "{}")
		end()
		_, err = s.refund.Call(ctx, nil)
		failsWith(t, err, cause)
		failsWith(t, s.Files().WriteFile(ctx, "open", nil, 0o644), `the label "customers"`)
		ok(t, s.Files().WriteFile(ctx, "notes/a", nil, 0o644))
		if text := s.builtin(ctx, "read_file", `{"path":"open"}`); !strings.Contains(text, "public") {
			t.Errorf("after %s, a read gave %s", cause, text)
		}
		if text := s.builtin(ctx, "permissions", "{}"); !strings.Contains(text, "customers: SET") {
			t.Errorf("after %s, permissions gave %s", cause, text)
		}
		s.gets("", s.as("u1@acme"), "{}")
	}
	ctx := s.as("u1@acme")
	failsWith(t, s.Files().Rename(ctx, "crm", "elsewhere"), "customers")
	s.gets("", ctx, "{}") // a read that is refused brings nothing
	s.replay()
}

func TestNeitherAChildNorMoreAccessShedsALabel(t *testing.T) {
	s := crmShop(t, func(c *writlet.Config) {
		c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	})
	loose := capability.Label{Name: "customers", From: capability.Source{Tools: []string{"inbox"}}, Then: capability.Tool("refund", nil)}
	own := capability.Label{Name: "own", From: capability.Source{Tools: []string{"contacts"}}, Deny: true}
	for _, tool := range []string{"inbox", "contacts"} {
		root := s.as("u1@acme")
		ctx, done, err := s.Delegate(root, "part", capability.Tool(tool, nil), capability.Flow(loose, own))
		ok(t, err)
		ok(t, s.ask(ctx, tool, "[]"))
		ok(t, s.Guard().RequestAccess(ctx, capability.Tool("refund", nil), ""))
		s.gets(labelled, ctx, "{}")
		s.gets(map[string]capability.Code{"inbox": labelled}[tool], root, "{}")
		done()
	}
	_, _, err := s.Delegate(s.as("u1@acme"), "part", capability.Vouch(capability.Voucher{Kind: "a", Tool: "inbox", Path: "$"}))
	failsWith(t, err, "only an issuer")
}

func TestANamedConversationKeepsItsLabelsUntilTheHostClearsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := crmShop(t, func(c *writlet.Config) { c.Conversation = "ticket-7" })
		ok(t, s.ask(s.Context(t.Context()), "inbox", "[]"))
		ok(t, s.Close())
		time.Sleep(400 * 24 * time.Hour)

		s = openShop(t, s.config)
		ctx := s.Context(t.Context())
		s.gets(labelled, ctx, "{}")
		s.gets("", s.as("u1@acme"), "{}")
		failsWith(t, s.ClearLabel(ctx, "customer"), `["customers"]`)
		ok(t, s.ClearLabel(ctx, "customers"))
		s.gets("", ctx, "{}")
		ok(t, s.ask(ctx, "inbox", "[]"))
		s.gets(labelled, ctx, "{}")
		if len(s.records(provenance.Filter{Tool: "label.cleared"})) != 1 {
			t.Error("the clearing is not logged")
		}
		if replay := s.replay(); replay.Partial != 0 {
			t.Errorf("replayed %+v", replay)
		}
	})
}

func TestReplayFindsACallThatALabelBars(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := crmShop(t, func(c *writlet.Config) { c.Conversation = "ticket-7" })
		ok(t, errors.Join(s.ask(s.Context(t.Context()), "inbox", "[]"), s.Close()))
		time.Sleep(time.Minute)
		s.config.Store = new(delegation.MemoryStore) // which has forgotten
		s = openShop(t, s.config)
		s.gets("", s.Context(t.Context()), "{}")
		ok(t, s.Close())
		_, err := audit.Verify(t.Context(), s.LogDir(), audit.Config{Key: s.Log().PublicKey(), Anchors: s.Anchors()})
		failsWith(t, err, `had the label "customers"`)
	})
}

func TestOnlyVouchedValuesPassUnasked(t *testing.T) {
	s := openShop(t, shopConfig(t, afterInbox))
	ctx, other := s.as("u1@acme"), s.as("u2@acme")
	s.gets("", ctx, `{"to":"anyone@example.org"}`)
	ok(t, s.ask(ctx, "contacts", `[{"email":"known@example.com","isKnown":true,"id":13},{"email":"seen@example.org"}]`))
	ok(t, errors.Join(s.ask(ctx, "inbox", `[{"email":"x@example.org","isKnown":true}]`), s.ask(other, "inbox", "[]")))
	ok(t, errors.Join(s.Vouch(ctx, "site", "docs.example.com", "https://example.com/a"), s.Vouch(ctx, "day", "14")))
	memo := func(text string) string { return fmt.Sprintf(`{"to":13,"memo":%q}`, text) }
	for _, args := range []string{
		`{"to":"known@example.com"}`, `{"to":13}`, `{"to":"13"}`, memo("no link, e.g. this. Write to a@example.org"),
		memo("See [it](https://Docs.example.com/x?y=1), or https://example.com/a."), memo("docs.example.com/guide"),
	} {
		s.gets("", ctx, args)
	}
	for _, args := range []string{
		`{"to":"seen@example.org"}`, `{"to":"x@example.org"}`, `{"to":14}`, `{"to":["known@example.com"]}`,
		memo("https://example.com/a?secret"), memo("![](//example.org/x)"), memo("www.example.org"), memo("example.org/x"),
		memo("https://docs.example.com@example.org/"), memo("https://docs.example.com'@example.org/"),
		memo("https://docs.example.com.example.org"), memo("HTTP:example.org"), memo("https://example.com/a ftp://example.org"),
	} {
		s.gets(pending, ctx, args)
	}
	id := s.gets(pending, other, `{"to":"known@example.com"}`)
	if text := fmt.Sprint(s.waiting()); !strings.Contains(text, `the label "untrusted", from a call of "inbox"`) {
		t.Errorf("the questions do not say why: %s", text)
	}
	ok(t, s.Answer(t.Context(), id, true, "desk"))
	s.gets("", other, `{"to":"known@example.com"}`)
	s.replay()
}

func TestVouchedValuesAreCapped(t *testing.T) {
	c := shopConfig(t, strings.Replace(afterInbox, "refund: any", "refund: {args: {to: {each: {vouched: person}}}}", 1))
	c.Store = new(delegation.MemoryStore)
	s := openShop(t, c)
	ctx := s.as("u1@acme")
	var values []string
	for n := range 9999 {
		values = append(values, fmt.Sprint(n))
	}
	ok(t, errors.Join(s.Vouch(ctx, "person", values...), s.Vouch(ctx, "person", values...)))
	failsWith(t, s.ask(ctx, "contacts", `[{"id":"a"},{"id":"b"}]`), "limit of 10000 vouched values")
	s.gets(capability.CodeArgument, ctx, `{"to":["a"]}`)
	ok(t, s.ask(ctx, "contacts", `[{"id":"a"}]`))
	s.gets("", ctx, `{"to":["a",`+strings.Join(values[:999], ",")+"]}")
	_, err := s.refund.Call(ctx, []byte(`{"to":["a",`+strings.Join(values[:1000], ",")+"]}"))
	failsWith(t, err, "limit of 1000 values")
	failsWith(t, s.Vouch(ctx, "person", "one more"), "limit of 10000")
	failsWith(t, s.Vouch(s.as("u2@acme"), "person", strings.Repeat("a", 2049)), "2048 bytes")
}

func TestAReadersLabelsStopWithIt(t *testing.T) {
	s := crmShop(t)
	ctx := s.as("u1@acme")
	consult := func(reader func(context.Context) (string, error), more ...capability.Request) (string, error) {
		more = append(more, capability.Read("."), capability.Tool("contacts", nil), capability.Tool("refund", nil))
		return s.Consult(ctx, "sort", []string{"yes", "no"}, reader, more...)
	}
	answer, err := consult(func(ctx context.Context) (string, error) {
		s.gets(capability.CodeRefused, ctx, "{}")
		ok(t, s.ask(ctx, "contacts", "[]"))
		below, done, err := s.Delegate(ctx, "part", capability.Read("crm"))
		ok(t, err)
		defer done()
		_, err = s.Files().ReadFile(below, "crm/list")
		failsWith(t, s.ask(ctx, "contacts", "[]"), "customers")
		return "yes\n", err
	})
	if answer != "yes" || err != nil {
		t.Errorf("got %q, %v", answer, err)
	}
	s.gets("", ctx, "{}")
	for _, failure := range []error{nil, errors.New("private")} {
		answer, err = consult(func(context.Context) (string, error) { return "private", failure })
		if answer != "" || !errors.Is(err, tools.ErrNoAnswer) || strings.Contains(err.Error(), "private") {
			t.Errorf("got %q, %v", answer, err)
		}
	}
	_, err = consult(func(context.Context) (string, error) { return "yes", nil }, capability.Write("notes"))
	failsWith(t, err, "a reader can be granted only")

	ok(t, s.ask(ctx, "inbox", "[]"))
	_, _ = consult(func(ctx context.Context) (string, error) {
		failsWith(t, s.ask(ctx, "contacts", "[]"), "customers") // it may have been told what its parent knows
		return "no", nil
	})
	s.replay()
}

// A watchedStore counts the uses that are not for revocations, and can fail those.
type watchedStore struct {
	delegation.Store
	reads, adds         atomic.Int64
	noReading, noAdding atomic.Bool
}

var errStore = errors.New("the store is down")

func (s *watchedStore) Read(ctx context.Context, names []string) ([]int64, error) {
	if !strings.HasPrefix(names[0], "revoked:") {
		if s.reads.Add(1); s.noReading.Load() {
			return nil, errStore
		}
	}
	return s.Store.Read(ctx, names)
}

func (s *watchedStore) Add(ctx context.Context, charges []delegation.Charge) (string, error) {
	if s.adds.Add(1); s.noAdding.Load() {
		return "", errStore
	}
	return s.Store.Add(ctx, charges)
}

func TestAStoreThatFailsDeniesBothTheReadAndTheSend(t *testing.T) {
	store := &watchedStore{Store: new(delegation.MemoryStore)}
	s := crmShop(t, func(c *writlet.Config) { c.Store = store })
	ctx := s.as("u1@acme")
	store.noAdding.Store(true)
	if data, err := s.Files().ReadFile(ctx, "crm/list"); data != nil || !errors.Is(err, errStore) {
		t.Errorf("read %q, %v", data, err)
	}
	if text := s.builtin(ctx, "grep", `{"pattern":"p"}`); strings.Contains(text, "private") || !strings.Contains(text, "down") {
		t.Errorf("found %s", text)
	}
	store.noAdding.Store(false)
	s.gets("", ctx, "{}")
	store.noReading.Store(true)
	s.gets(capability.CodeUnavailable, ctx, "{}")
	store.noReading.Store(false)

	ok(t, s.ask(ctx, "inbox", "[]")) // this store cannot list, so the cause is not kept
	s.gets(labelled, ctx, "{}")
	ok(t, s.ClearLabel(ctx, "customers"))
	s.gets("", ctx, "{}")
}

func TestLabelsCostOneReadOfTheStoreAndNoneWithoutThem(t *testing.T) {
	for policy, want := range map[string]int64{afterInbox + "\nfiles: {write: .}": 1, "files: {write: .}\ntools: {refund: any, inbox: any}": 0} {
		store := &watchedStore{Store: new(delegation.MemoryStore)}
		c := shopConfig(t, strings.Replace(policy, "    then:\n", "    then:\n      files: {write: .}\n", 1))
		c.Store = store
		s := openShop(t, c)
		ctx := s.as("u1@acme")
		ok(t, errors.Join(s.Vouch(ctx, "person", "a"), s.ask(ctx, "inbox", "[]")))
		for name, call := range map[string]func(){
			"a vouched send": func() { s.gets("", ctx, `{"to":"a"}`) },
			"a read":         func() { s.builtin(ctx, "read_file", `{"path":"policy.yaml"}`) },
			"a write":        func() { ok(t, s.Files().WriteFile(ctx, "new", nil, 0o644)) },
		} {
			reads, adds := store.reads.Load(), store.adds.Load()
			if call(); store.reads.Load()-reads > want || store.adds.Load() != adds {
				t.Errorf("%s took %d reads and %d writes", name, store.reads.Load()-reads, store.adds.Load()-adds)
			}
		}
	}
}

func TestAShadowPolicyHasLabelsOfItsOwn(t *testing.T) {
	c := shopConfig(t, "tools: {refund: any, inbox: any, contacts: any}")
	c.Shadow = filepath.Join(c.Workspace, "next.yaml")
	testenv.Write(t, c.Workspace, map[string]string{"next.yaml": afterInbox})
	s := openShop(t, c)
	ctx := s.as("u1@acme")
	s.gets("", ctx, `{"to":"a"}`)
	ok(t, errors.Join(s.ask(ctx, "contacts", `[{"id":"b"}]`), s.ask(ctx, "inbox", "[]"), s.Vouch(ctx, "person", "c")))
	for _, to := range []string{"a", "b", "c"} {
		s.gets("", ctx, `{"to":"`+to+`"}`)
	}
	if notes := s.records(provenance.Filter{Tool: "shadow.denied"}); len(notes) != 1 || !strings.Contains(notes[0].Reason, "untrusted") {
		t.Errorf("logged %+v", notes)
	}
}
