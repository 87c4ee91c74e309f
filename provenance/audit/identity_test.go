package audit

import (
	"context"
	"errors"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/pending"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// issue returns a token for a policy, for a subject of a tenant.
func (w *world) issue(text, subject, tenant string) context.Context {
	w.t.Helper()
	p, err := policy.Parse("policy.yaml", []byte(text))
	w.must(err)
	scope, err := p.Resolve(w.workspace)
	w.must(err)
	id := capability.Identity{Subject: subject, Claims: map[string]string{"tenant": tenant}}
	terms := delegation.Terms{Scope: scope, Limits: p.Request().Limits, Identity: id}
	ctx, done, err := w.Guard.Issue(w.t.Context(), w.Issuer, terms, "")
	w.must(err)
	w.t.Cleanup(done)
	return ctx
}

const (
	refunds     = "tools: {refund: {args: any, ask: {unless: {amount: {range: {max: 50}}}}}}"
	smallRefund = `{"amount":50}`
	largeRefund = `{"amount":51}`
)

// answered has a question wait and staff-1 allow it. It returns the note and the intent
// that the guard would log for the call, so that they can be changed first.
func (w *world) answered(ctx context.Context) (note, intent provenance.Record) {
	w.t.Helper()
	nobody := tools.NewApprover(w.approver, func(context.Context, tools.Question) (bool, error) {
		return false, tools.ErrNobodyToAsk
	})
	w.denied(w.call(tools.WithApprover(ctx, nobody), "refund", largeRefund))
	questions, err := pending.List(ctx, w.Verifier.Store().(delegation.Lister))
	w.must(err)
	approval, err := delegation.ApproveAs(w.approver, questions[0].Digest, "staff-1")
	w.must(err)
	jwk, err := w.approver.Public().MarshalJSON()
	w.must(err)
	id := tools.GrantFrom(ctx).Identity()
	intent = provenance.Record{
		ID: provenance.NewID(), Token: idOf(ctx), Subject: id.Subject, Claims: id.Claims,
		Tool: "refund", Args: []byte(largeRefund),
	}
	return provenance.Record{
		Kind: provenance.KindNote, Cause: intent.ID, Token: intent.Token, Tool: noteApproval,
		Args: []byte(`{"approver":` + string(jwk) + "}"), Proof: string(approval), Reason: "given by staff-1",
	}, intent
}

func TestForgedApprovalsAndIdentitiesFail(t *testing.T) {
	type record = provenance.Record
	for name, c := range map[string]struct {
		change func(note, intent, result *record)
		want   string
	}{
		"nothing changed":   {func(_, _, _ *record) {}, ""},
		"no approval":       {func(note, _, _ *record) { note.Tool = "remark" }, "needed approval"},
		"another call's":    {func(note, _, _ *record) { note.Cause = provenance.NewID() }, "needed approval"},
		"another approver":  {func(note, _, _ *record) { note.Reason = "given by staff-2" }, "that the log names"},
		"no approver":       {func(note, _, _ *record) { note.Reason = "" }, "that the log names"},
		"another subject":   {func(_, intent, _ *record) { intent.Subject = "user-18" }, "subject or claims"},
		"no subject":        {func(_, intent, _ *record) { intent.Subject = "" }, "subject or claims"},
		"another tenant":    {func(_, intent, _ *record) { intent.Claims["tenant"] = "globex" }, "subject or claims"},
		"another's outcome": {func(_, _, result *record) { result.Subject = "user-18" }, "subject or claims"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			ctx := w.issue(refunds, "user-17", "acme")
			w.must(w.call(ctx, "refund", smallRefund))
			note, intent := w.answered(ctx)
			outcome := record{
				Kind: provenance.KindResult, Cause: intent.ID, Token: intent.Token,
				Subject: intent.Subject, Tool: "refund",
			}
			c.change(&note, &intent, &outcome)
			for _, r := range []record{note, intent, outcome} {
				w.forge(r)
			}
			result, err := w.verify()
			if c.want == "" {
				if err != nil || result.Replay.Verified != 2 {
					t.Fatalf("got %v and %+v", err, result)
				}
				return
			}
			if !errors.Is(err, ErrOverreach) || result.Replay.Failed != 1 || result.Replay.Verified != 1 {
				t.Fatalf("got %v and %+v, want the one call to fail", err, result)
			}
			wantAll(t, result.Replay.Failures[0].Reason, c.want)
		})
	}
}

// The digest may also cover state that no record holds, so replay cannot fail this.
func TestAnotherSubjectsApprovalIsNotVerified(t *testing.T) {
	w := newWorld(t)
	note, intent := w.answered(w.issue(refunds, "user-17", "acme"))
	other := w.issue(refunds, "user-18", "acme")
	w.logChain(tools.GrantFrom(other).Chain())
	note.Token, intent.Token, intent.Subject = idOf(other), idOf(other), "user-18"
	w.forge(note)
	w.forge(intent)
	result, err := w.verify()
	w.must(err)
	if p := result.Replay; p.Verified != 0 || p.Gaps[string(gapSubject)] != 1 {
		t.Errorf("got %+v", p)
	}
}
