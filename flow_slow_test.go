package writlet_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

// Nothing is sent: the connections are a custom tool's, which only begins and ends them.
func TestWorkThatEndsLateHidesNoOtherFromARead(t *testing.T) {
	for _, when := range []string{"cleared after a read", "cleared during a read", "never cleared"} {
		t.Run(when, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := shopConfig(t, `{files: {read: .}, net: {allow: [out.test, crm.test]},
  flow: {customers: {from: {files: crm/, net: crm.test}, then: {}, else: deny}}}`)
				testenv.Write(t, c.Workspace, map[string]string{"crm/list": "private"})
				s := openShop(t, c)
				ctx := s.as("u1@acme")
				connect := func(url string) *tools.Op {
					effect := capability.Effect{Kind: capability.EffectNet, Method: "POST", Target: url}
					op, err := s.Guard().Begin(ctx, tools.Action{Effects: []tools.Effect{{Effect: effect}}})
					ok(t, err)
					return op
				}
				read := func() {
					_, err := s.Files().ReadFile(ctx, "crm/list")
					ok(t, err)
				}
				slow, url := connect("https://out.test/"), "https://crm.test/"
				var reading sync.WaitGroup
				if when != "never cleared" {
					reading.Go(read)
					<-slow.Context().Done()
					if when == "cleared after a read" {
						reading.Wait()
					}
					ok(t, s.ClearLabel(ctx, "customers"))
					url = "https://out.test/"
				}
				other := connect(url)
				context.AfterFunc(other.Context(), func() { _ = other.End(tools.Result{}) })
				reading.Wait()
				ok(t, slow.End(tools.Result{}))
				read()
				failsWith(t, context.Cause(other.Context()), "it was stopped")
			})
		})
	}
}
