package audit

import (
	"fmt"
	"strings"
	"testing"
)

func (w *world) learnt() string {
	w.t.Helper()
	learnt, err := Learn(w.all(), LearnConfig{Workspace: w.workspace})
	w.must(err)
	text, err := learnt.Text()
	w.must(err)
	return string(text)
}

func TestLearnKeepsQuotasAndConditions(t *testing.T) {
	const wide = `tools:
  refund:
    args: any
    max_calls: {max: 10, per: 1m, by: subject}
    sum: {amount: {max: 500, per: 24h, by: tenant, ask_above: 200}}
    ask: {unless: {amount: {range: {max: 50}}}}
  unused: {args: any, max_calls: {max: 1, per: 1h}, ask: {unless: {a: any}}}`
	w := newWorld(t)
	w.must(w.call(w.issue(wide, "user-17", "acme"), "refund", smallRefund))
	text := w.learnt()
	wantAll(t, text, `max_calls: {max: 10, per: 1m, by: "subject"}`,
		`sum: {"amount": {max: 500, per: 24h, by: "tenant", ask_above: 200}}`,
		`ask: {unless: {"amount": {range: {max: 50}}}}`)
	if strings.Contains(text, "unused") {
		t.Errorf("it keeps a tool that was not used:\n%s", text)
	}
}

func TestLearnKeepsTenantsApart(t *testing.T) {
	const args = "tenant: {claim: tenant}, to: {each: {fields: {user: {claim: subject}}}}"
	call := func(subject, tenant string) string {
		return fmt.Sprintf(`{"tenant":%q,"to":[{"user":%q}]}`, tenant, subject)
	}
	w := newWorld(t)
	w.must(w.call(w.issue("tools: {t: {args: {"+args+"}}}", "user-17", "acme"), "t", call("user-17", "acme")))
	reloaded := "tools: {u: any, t: {args: {" + args + "}}}"
	w.must(w.call(w.issue(reloaded, "user-40", "globex"), "t", call("user-40", "globex")))
	text := w.learnt()

	ctx := w.issue(text, "user-17", "acme")
	w.must(w.call(ctx, "t", call("user-17", "acme")))
	w.denied(w.call(ctx, "t", call("user-17", "globex")))
	w.denied(w.call(ctx, "t", call("user-40", "acme")))
	w.must(w.call(w.issue(text, "user-50", "initech"), "t", call("user-50", "initech")))
	if strings.Contains(text, "user-17") || strings.Count(text, "claim:") != 2 {
		t.Errorf("got:\n%s", text)
	}
}

func TestLearnKeepsALimitThatChangedItsForm(t *testing.T) {
	const unless = `ask: {unless: {"amount": {range: {max: 50}}}}`
	for _, c := range [][2]string{
		{unless, "ask: true"},
		{"ask: true", unless},
		{"sum: {amount: {max: 500, ask_above: 200}}", "ask: true"},
		{"max_calls: {max: 3, per: 1h}", "max_calls: 3"},
		{"max_calls: 3", "max_calls: {max: 3, per: 1h}"},
	} {
		w := newWorld(t)
		for _, rule := range c {
			w.must(w.call(w.issue("tools: {refund: {args: any, "+rule+"}}", "user-17", "acme"), "refund", smallRefund))
		}
		wantAll(t, w.learnt(), c[1])
	}
}
