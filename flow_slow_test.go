package writlet_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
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

// A lateStore holds up, once, a read that waits for work: as it forgets the work, or as it learns of it.
type lateStore struct {
	delegation.MemoryStore
	inAdd, inRead, isWaiting atomic.Bool
	resume                   chan struct{}
}

type slowRead struct{}

func (s *lateStore) Add(ctx context.Context, charges []delegation.Charge) (string, error) {
	if ctx.Value(slowRead{}) != nil {
		has := func(prefix string) bool {
			return slices.ContainsFunc(charges, func(c delegation.Charge) bool {
				return strings.HasPrefix(c.Counter, prefix)
			})
		}
		if has("stops1:") {
			s.isWaiting.Store(true)
		}
		if has("exposed1:") && s.inAdd.Swap(false) {
			<-s.resume
		}
	}
	return s.MemoryStore.Add(ctx, charges)
}

func (s *lateStore) Read(ctx context.Context, names []string) ([]int64, error) {
	values, err := s.MemoryStore.Read(ctx, names)
	isLabels := len(names) > 0 && strings.HasPrefix(names[0], "label1:")
	if ctx.Value(slowRead{}) != nil && isLabels && s.isWaiting.Load() && s.inRead.Swap(false) {
		<-s.resume
	}
	return values, err
}

func TestAReadThatStallsForgetsNoWorkThatBeganMeanwhile(t *testing.T) {
	for _, where := range []string{"forgetting", "looking"} {
		t.Run(where, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := shopConfig(t, `{files: {read: .}, net: {allow: [out.test]},
  flow: {customers: {from: {files: crm/}, then: {}, else: deny}}}`)
				testenv.Write(t, c.Workspace, map[string]string{"crm/list": "private"})
				store := &lateStore{resume: make(chan struct{})}
				store.inAdd.Store(where == "forgetting")
				store.inRead.Store(where == "looking")
				c.Store = store
				s := openShop(t, c)
				ctx := s.as("u1@acme")
				connect := func(answers bool) *tools.Op {
					effect := capability.Effect{Kind: capability.EffectNet, Method: "POST", Target: "https://out.test/"}
					op, err := s.Guard().Begin(ctx, tools.Action{Effects: []tools.Effect{{Effect: effect}}})
					ok(t, err)
					if answers {
						context.AfterFunc(op.Context(), func() { _ = op.End(tools.Result{}) })
					}
					return op
				}
				read := func(ctx context.Context) {
					if _, err := s.Files().ReadFile(ctx, "crm/list"); err != nil {
						t.Error(err)
					}
				}
				first := connect(where == "looking")
				var reading sync.WaitGroup
				reading.Go(func() { read(context.WithValue(ctx, slowRead{}, true)) })
				time.Sleep(5 * time.Second)
				if where == "forgetting" {
					read(ctx)
					ok(t, first.End(tools.Result{}))
				}
				ok(t, s.ClearLabel(ctx, "customers"))
				other := connect(true)
				close(store.resume)
				reading.Wait()
				read(ctx)
				failsWith(t, context.Cause(other.Context()), "it was stopped")
			})
		})
	}
}

func TestAReadForgetsNoWorkThatBeganBetweenTwoOfItsLooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := shopConfig(t, `{files: {read: .}, net: {allow: [out.test]},
  flow: {customers: {from: {files: crm/}, then: {}, else: deny}}}`)
		testenv.Write(t, c.Workspace, map[string]string{"crm/list": "private"})
		s := openShop(t, c)
		ctx := s.as("u1@acme")
		connect := func() *tools.Op {
			effect := capability.Effect{Kind: capability.EffectNet, Method: "POST", Target: "https://out.test/"}
			op, err := s.Guard().Begin(ctx, tools.Action{Effects: []tools.Effect{{Effect: effect}}})
			ok(t, err)
			return op
		}
		read := func() {
			if _, err := s.Files().ReadFile(ctx, "crm/list"); err != nil {
				t.Error(err)
			}
		}
		dead := connect()
		var reading sync.WaitGroup
		reading.Go(read)
		time.Sleep(4*time.Second - time.Millisecond) // it is about to forget
		ok(t, s.ClearLabel(ctx, "customers"))
		other := connect()
		context.AfterFunc(other.Context(), func() { _ = other.End(tools.Result{}) })
		read()
		stopped := context.Cause(other.Context())
		reading.Wait()
		ok(t, dead.End(tools.Result{}))
		failsWith(t, stopped, "it was stopped")
	})
}
