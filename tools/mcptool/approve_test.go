package mcptool_test

import (
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
)

func TestApproval(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		w := dial(s.Context(grant("send"), ask("send"), capability.Budget(capability.Calls, 1)), t, s.server(t), revision)
		members := tool("send", `{"to":"ops"}`)
		for _, no := range []string{`{"action":"decline"}`, `{"action":"cancel","content":{"approve":true}}`, `{"action":"accept"}`,
			`{"action":"accept","content":{"approve":false}}`, `{"action":"accept","content":{"approve":"true"}}`} {
			refused := w.answer(w.do("tools/call", members), members, no)
			w.finished(refused)
			contains(t, refused, isError, "not approved")
		}
		question := w.do("tools/call", members)
		contains(t, question, `"method":"elicitation/create"`, `send needs approval`, `\"to\":\"ops\"`)
		if strings.Contains(question, `"resultType":"input_required"`) != (revision == stateless) {
			t.Errorf("the question is not that of the revision: %s", question)
		}
		s.wantSent(t, 0)
		approved := w.answer(question, members, yes)
		w.finished(approved)
		lacks(t, approved, isError)
		s.wantSent(t, 1)
		contains(t, s.logged(), `"approval"`)
	})
}

func TestApprovalIsForOneCallOnce(t *testing.T) {
	s := newSite(t)
	w := dial(s.Context(grant("send", "twice"), ask("send")), t, s.server(t), stateless)
	members := tool("send", `{"to":"ops","n":1}`)
	chain, key := s.Issue(grant("send"), ask("send"))

	contains(t, w.do("tools/call", members+`,"inputResponses":{"approval":`+yes+`}`), "input_required")
	contains(t, w.do("tools/call", members+`,"requestState":"made up","inputResponses":{"approval":`+yes+`}`), isError)
	contains(t, w.answer(w.do("tools/call", members), tool("twice", `{"to":"ops","n":1}`), yes), "another call")
	contains(t, w.answer(w.do("tools/call", members), members, yes, presentation(t, chain, key, "send", `{"to":"ops","n":1}`)), "another call")
	question := w.do("tools/call", members)
	contains(t, w.answer(question, tool("send", `{"to":"all","n":1}`), yes), "another call")
	contains(t, w.answer(question, members, yes), "used")
	s.wantSent(t, 0)

	question = w.do("tools/call", members)
	lacks(t, w.answer(question, tool("send", `{"n": 1, "to": "ops"}`), yes), isError)
	contains(t, w.answer(question, members, yes), "used")
	s.wantSent(t, 1)
}

func TestSecondQuestionRepeatsNothing(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		w := dial(s.Context(grant("send", "twice"), ask("send")), t, s.server(t), revision)
		members := tool("twice", "{}")
		second := w.answer(w.do("tools/call", members), members, yes)
		contains(t, second, "elicitation/create", `\"n\":2`)
		w.finished(w.answer(second, members, yes))
		s.wantSent(t, 2)
	})
}

func TestRevokedWhileAsking(t *testing.T) {
	s := newSite(t)
	ctx := s.Context(grant("send"), ask("send"))
	w := dial(ctx, t, s.server(t), stateless)
	question := w.call("send", "{}")
	must(t, delegation.Revoke(ctx, s.Store, tools.GrantFrom(ctx).ID()))
	contains(t, w.answer(question, tool("send", "{}"), yes), isError, "revoked")
	s.wantSent(t, 0)
}

func TestClientIsNotAskedUnlessItMayAndCan(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		ctx := s.Context(grant("send"), ask("send"))
		noForms := connect(t, pipes(start(ctx, t, s.server(t))), revision, nil)
		contains(t, call(ctx, noForms, "send", "{}"), "nobody to ask")
		s.config.Elicit = nil
		contains(t, dial(ctx, t, s.server(t), revision).call("send", "{}"), "nobody to ask")
		s.wantSent(t, 0)
	})
}
