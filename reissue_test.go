package writlet_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet"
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
