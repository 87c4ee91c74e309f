package nettool_test

import (
	"context"
	"net/netip"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/nettool"
)

// One token has the name and the next its private address, so neither allows the call.
func TestACallIsJudgedByOneLink(t *testing.T) {
	f := setupCRM(t)
	var ctx context.Context
	config := nettool.Config(f.Config())
	lookup := config.Lookup
	config.Lookup = func(during context.Context, network, host string) ([]netip.Addr, error) {
		must(t, f.Guard.Replace(ctx, tools.GrantFrom(f.Context(capability.Net("10.0.0.5", "10.0.0.5:7")))))
		return lookup(during, network, host)
	}
	f.net = nettool.New(f.Guard, config)

	ctx = f.allow("crm.test")
	_, err := f.get(ctx, "http://crm.test")
	wantDenied(t, err, "10.0.0.5")
	ctx = f.allow("crm.test:7")
	_, err = f.net.DialContext(ctx, "tcp", "crm.test:7")
	wantDenied(t, err, "10.0.0.5")
	want(t, "dials", len(f.Dials()), 0)
}
