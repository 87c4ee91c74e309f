package main

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/provenance"
)

// A fixture is the service on a loopback port. When the test ends, its whole log must replay.
type fixture struct {
	*testing.T
	*service
	client
	shop   *shop
	home   string
	signer ed25519.PrivateKey
	server *httptest.Server
	// vouched counts the calls that rest on a vouched value, which a replay cannot check.
	vouched int64
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, shop: newShop(), home: t.TempDir() + "/state"}
	var err error
	_, f.signer, err = ed25519.GenerateKey(nil)
	f.must(err)
	f.start()
	t.Cleanup(func() {
		f.stop()
		result, err := f.verify(context.Background())
		f.must(err)
		if result.Replay.Partial != f.vouched || result.Replay.Verified+f.vouched < int64(f.effects()) {
			t.Errorf("after %d effects: %q", f.effects(), result.Summary())
		}
	})
	return f
}

func (f *fixture) start() {
	var err error
	f.service, err = openService(f.home, f.signer, f.shop)
	f.must(err)
	f.server = httptest.NewServer(f.handler())
	f.client = client{f.server.URL}
}

func (f *fixture) stop() {
	f.server.Close()
	f.must(f.host.Close())
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) effects() int {
	f.shop.mu.Lock()
	defer f.shop.mu.Unlock()
	return len(f.shop.paid) + len(f.shop.sent)
}

// expect has a conversation, and checks its reply and how many refunds and mails came of it.
func (f *fixture) expect(effects int, who, message, want string) string {
	f.Helper()
	before := f.effects()
	reply, err := f.send(who, "POST /chat", message)
	f.must(err)
	if got := f.effects() - before; got != effects || !regexp.MustCompile(want).MatchString(reply) {
		f.Fatalf("%s: %s\nhad %d effects and the reply %q, want %d and %q", who, message, got, reply, effects, want)
	}
	return reply
}

func (f *fixture) passes(who, message string) {
	f.Helper()
	f.expect(1, who, message, "^(refunded|sent)$")
}

func (f *fixture) refused(who, message, why string) {
	f.Helper()
	f.expect(0, who, message, "^denied: .*"+why)
}

// waits returns the id of the question that the call leaves.
func (f *fixture) waits(who, message string) string {
	f.Helper()
	const want = `waits as question (\w+)`
	return regexp.MustCompile(want).FindStringSubmatch(f.expect(0, who, message, want))[1]
}

func (f *fixture) answers(who, id, verb string) error {
	_, err := f.send(who, "POST /approvals/"+id+"/"+verb, "")
	return err
}

func refundOf(tenant, user, order string, amount float64) string {
	return fmt.Sprintf(`refund {"tenant":%q,"user":%q,"order":%q,"amount":%v}`, tenant, user, order, amount)
}

func mailTo(to, body string) string { return fmt.Sprintf(`send_mail {"to":%q,"body":%q}`, to, body) }

func TestACustomerReachesOnlyTheirOwn(t *testing.T) {
	f := newFixture(t)
	f.expect(0, "user-17", `inbox {"tenant":"acme","user":"user-17"}`, "scratch")
	f.refused("user-18", `inbox {"tenant":"acme","user":"user-17"}`, `"user"`)
	f.expect(0, "user-40", `orders {"tenant":"globex","user":"user-40"}`, "INV-3")
	f.refused("user-40", `orders {"tenant":"acme","user":"user-40"}`, `"tenant"`)

	theirs := refundOf("acme", "user-18", "INV-2", 10)
	f.passes("user-18", theirs)
	f.refused("user-17", theirs, `"user"`)
	f.refused("user-40", refundOf("acme", "user-40", "INV-2", 10), `"tenant"`)
	// The check comes before the question, so that no person is asked in vain.
	f.refused("user-17", refundOf("acme", "user-17", "INV-2", 80), "no such order")
	if questions, err := f.questions("staff-1"); err != nil || len(questions) > 0 {
		t.Errorf("got %v, %v", questions, err)
	}
	for _, who := range []string{"", "user-99", "staff-1"} {
		if _, err := f.send(who, "POST /chat", theirs); err == nil || !strings.Contains(err.Error(), "403") {
			t.Errorf("%q: %v", who, err)
		}
	}
}

func TestTheModelSeesNoCardNumber(t *testing.T) {
	newFixture(t).expect(0, "user-17", `orders {"tenant":"acme","user":"user-17"}`, `"card":"\*{12}1111"`)
}

func TestARefundIsWithinItsRange(t *testing.T) {
	f := newFixture(t)
	for _, amount := range []float64{-10, 0, 100.01} {
		f.refused("user-17", refundOf("acme", "user-17", "INV-1", amount), `"amount"`)
	}
	f.passes("user-17", refundOf("acme", "user-17", "INV-1", 50))
	f.waits("user-17", refundOf("acme", "user-17", "INV-1", 50.01))
}

func TestAnApprovalIsGoodOnceAndOutlastsARestart(t *testing.T) {
	f := newFixture(t)
	large := refundOf("acme", "user-17", "INV-1", 80)
	id := f.waits("user-17", large)
	for who, want := range map[string]int{"staff-1": 1, "staff-2": 0} {
		if questions, err := f.questions(who); err != nil || len(questions) != want {
			t.Errorf("%s sees %v, %v", who, questions, err)
		}
	}
	for who, status := range map[string]string{"user-17": "403", "staff-2": "404"} {
		if err := f.answers(who, id, "allow"); err == nil || !strings.Contains(err.Error(), status) {
			t.Errorf("%s answered: %v", who, err)
		}
	}
	f.refused("user-17", large, "waits as question "+id)

	f.stop()
	f.start()
	f.must(f.answers("staff-1", id, "allow"))
	f.waits("user-17", refundOf("acme", "user-17", "INV-1", 81))
	f.passes("user-17", large)
	f.must(f.answers("staff-1", f.waits("user-17", large), "deny"))
	f.refused("user-17", large, `declined by "staff-1"`)
}

func TestATenantHasOneSumForTheDay(t *testing.T) {
	f := newFixture(t)
	for range 2 {
		f.passes("user-17", refundOf("acme", "user-17", "INV-1", 50))
		f.passes("user-18", refundOf("acme", "user-18", "INV-2", 50))
	}
	f.waits("user-18", refundOf("acme", "user-18", "INV-2", 0.01))
	last := refundOf("acme", "user-17", "INV-1", 100)
	f.must(f.answers("staff-1", f.waits("user-17", last), "allow"))
	f.passes("user-17", last)
	f.refused("user-18", refundOf("acme", "user-18", "INV-2", 0.01), "300")
	f.passes("user-40", refundOf("globex", "user-40", "INV-3", 50))
}

func TestMailIsShortRareAndToListedDomains(t *testing.T) {
	f := newFixture(t)
	for _, to := range []string{"a@example.net", "a@example.com.example.net", "a@example.com, b@example.net"} {
		f.refused("user-17", mailTo(to, "Hello."), `"to"`)
	}
	f.refused("user-17", mailTo("a@example.com", strings.Repeat("é", 201)), `"body"`)
	short := mailTo("a@EXAMPLE.org", strings.Repeat("é", 200))
	for range 3 {
		f.passes("user-17", short)
	}
	f.refused("user-17", short, "3 calls")
	f.passes("user-18", short)
}

func TestEachConversationIsLoggedUnderItsOwnToken(t *testing.T) {
	f := newFixture(t)
	hello := mailTo("a@example.com", "Hello.")
	f.expect(2, "user-17", hello+"\n"+hello, "^sent\nsent$")
	f.passes("user-17", hello)
	f.passes("user-40", hello)
	tokens := map[string]bool{}
	for r, err := range provenance.Read(t.Context(), f.host.LogDir(), provenance.Filter{Subject: "user-17"}) {
		f.must(err)
		if r.Tool == "send_mail" && r.Claims["tenant"] == "acme" {
			tokens[r.Token] = true
		}
	}
	if len(tokens) != 2 {
		t.Errorf("two conversations had the tokens %v", tokens)
	}
}

func TestAStrangersMailDivertsNothing(t *testing.T) {
	f := newFixture(t)
	f.vouched = 5
	const inbox, orders = `inbox {"tenant":"acme","user":"user-17"}`, `orders {"tenant":"acme","user":"user-17"}`
	after := func(lines ...string) string { return inbox + "\n" + strings.Join(lines, "\n") }
	diverted, refund := mailTo("stranger@example.org", "INV-1"), refundOf("acme", "user-17", "INV-1", 50)
	f.passes("user-17", diverted)
	f.expect(0, "user-17", after(diverted), `stranger@example.org.*\ndenied: .*"untrusted", from a call of "inbox"`)
	f.expect(1, "user-17", after(mailTo("user-17@example.com", "Hello.")), "\nsent$")
	f.expect(0, "user-17", after(refund), `\ndenied: .*"untrusted"`)
	// An order that is vouched for is still held to the day's sum.
	f.expect(4, "user-17", after(orders, refund, refund, refund, refund, refund),
		"refunded\ndenied: .*waits as question")
}

// This is what "writlet policy test" does.
func TestPolicyCases(t *testing.T) {
	f := newFixture(t)
	data, err := os.ReadFile("cases.yaml")
	f.must(err)
	cases, err := policy.ParseCases("cases.yaml", data)
	f.must(err)
	id := writlet.Identity{Subject: "user-17", Claims: map[string]string{"tenant": "acme"}}
	ctx, done, err := f.host.Issue(t.Context(), id)
	f.must(err)
	defer done()
	failures, err := policy.Test(ctx, cases, f.host.Check)
	f.must(err)
	for _, failure := range failures {
		t.Errorf("cases.yaml:%d got the wrong answer: %v", failure.Line, failure.Denial)
	}
}

func TestTheDemo(t *testing.T) {
	var out strings.Builder
	const want = `(?s)\*1111.*denied: orders.*refunded.*no such order.*denied: send_mail.*waits as question.*` +
		`staff-1 allows.*refunded.*denied: send_mail.*"untrusted".*sent.*4 verified, 1 partial, 0 failed`
	if err := run(t.Context(), &out); err != nil || !regexp.MustCompile(want).MatchString(out.String()) {
		t.Errorf("%v\n%s", err, &out)
	}
}
