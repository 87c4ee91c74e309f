package writlet_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

func TestAReissuedTokenSaysWhenItStops(t *testing.T) {
	config := writlet.Config{Home: testenv.Dir(t), Workspace: testenv.Dir(t)}
	synctest.Test(t, func(t *testing.T) {
		host, err := config.Open()
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = host.Close() }()
		ctx := host.Context(t.Context())
		stops := tools.GrantFrom(ctx).Links()[0].Expires
		time.Sleep(10 * time.Second)
		if err := host.Reissue(ctx); err != nil {
			t.Fatal(err)
		}
		if says := tools.GrantFrom(ctx).Links()[0].Expires; !says.Equal(stops) {
			t.Errorf("it says %v, and stops at %v", says, stops)
		}
	})
}

func TestAHostWithNoTokenReissuesNone(t *testing.T) {
	needsClaim := capability.Tool("refund", capability.Args{"tenant": capability.Claim("tenant")})
	config := writlet.Config{Home: testenv.Dir(t), Workspace: testenv.Dir(t), Also: []capability.Request{needsClaim}}
	host, err := config.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = host.Close() }()
	if err := host.Reissue(host.Context(t.Context())); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("got %v", err)
	}
}
