package nettool_test

import (
	"context"
	"testing"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/internal/spec"
	"github.com/writlet/writlet/tools/nettool"
)

func TestAShadowPolicyNotesTheRequestsThatItWouldRefuse(t *testing.T) {
	f := setupCRM(t)
	f.Name("both.test", "10.0.0.5", "192.175.48.200")
	f.Serve("http://both.test", nil)
	var shadow func() context.Context
	f.Host = guardtest.New(t, testenv.Dir(t), func(c *tools.Config) {
		c.Shadow = func(context.Context) (*delegation.Grant, error) { return tools.GrantFrom(shadow()), nil }
	})
	f.net = nettool.New(f.Guard, nettool.Config(f.Config()))
	count := func() int { return len(f.Records(provenance.Filter{Tool: "shadow.denied"})) }
	label := func(text string) func() context.Context { return func() context.Context { return f.labelled(text) } }
	names := func() context.Context { return f.allow("*.test") }
	for name, c := range map[string]struct {
		policy    func() context.Context
		hosts     []string
		isCarrier bool
	}{
		"an address that is not granted": {names, []string{"news", "both", "crm"}, false},
		"a label from an address":        {label("{from: {net: 10.0.0.5}, then: {}}"), []string{"crm", "out"}, false},
		"an address outside then": {
			label("{from: {net: any}, then: {net: {allow: crm.test}}}"), []string{"crm", "crm"}, false,
		},
		"a proxy's way to its server": {label("{from: {net: any}, then: {}}"), []string{"crm", "crm"}, true},
	} {
		// The policy's own refusals are the oracle.
		shadow = c.policy
		enforced, ctx := c.policy(), f.allow("*.test", "10.0.0.5")
		if c.isCarrier {
			enforced, ctx = spec.AsCarrier(enforced), spec.AsCarrier(ctx)
		}
		for _, host := range c.hosts {
			_, err := f.get(enforced, "http://"+host+".test")
			before := count()
			f.mustGet(ctx, "http://"+host+".test")
			want(t, name+": "+host+" is noted", count() > before, err != nil)
		}
	}
}
