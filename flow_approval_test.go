package writlet_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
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
