package calls

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/bench/internal/paired"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
)

const (
	serviceBatch = 20

	// toolsPolicy ends inside the rules of refund, so that more can be added to them.
	toolsPolicy = `
tools:
  inbox: any
  orders: {args: {tenant: {claim: tenant}}}
  send: {args: {to: {email: [example.com]}, body: {length: {max: 2000}}}}
  refund:
    args: {tenant: {claim: tenant}, order: {regex: "INV-[0-9]+"}, amount: {range: {min: 0, max: 100}}}
`
	rateAndSum = `    max_calls: {max: 1000000000, per: 1m, by: subject}
    sum: {amount: {max: 1000000000, per: 24h, by: tenant}}
`
	noRefundAfterInbox = `
flow:
  untrusted: {from: {tools: [inbox]}, then: {}, else: deny}`
	vouchedAfterInbox = `
flow:
  untrusted:
    from: {tools: [inbox]}
    then: {tools: {refund: {args: {tenant: any, order: {vouched: order}, amount: any}}}}
    else: deny`
)

var (
	customer     = writlet.Identity{Subject: "user-17", Claims: map[string]string{"tenant": "acme"}}
	refundArgs   = []byte(`{"tenant":"acme","order":"INV-1","amount":1.5}`)
	otherTenants = []byte(`{"tenant":"globex","order":"INV-1","amount":1.5}`)
)

// BenchmarkIssueAndCall times a whole conversation of one call, under a policy of four
// tools: Issue, the guarded and logged call, and the token's end. The host has its
// defaults, but its state folder is in memory, so that a sync of the log costs nothing.
func BenchmarkIssueAndCall(b *testing.B) {
	s := openService(b, toolsPolicy, nil)
	s.conversation(b)
	paired.Compare(b, serviceBatch, oneSignature(), paired.Side{Name: "writlet", Run: func() error {
		ctx, done, err := s.Issue(b.Context(), customer)
		if err != nil {
			return err
		}
		defer done()
		_, err = s.refund.Call(ctx, refundArgs)
		return err
	}})
}

// BenchmarkFlow times one guarded and logged call under a policy with no flow rules, under
// one with a label that would bar it, and, once that label is set, with an argument that must
// be vouched. The log and the folder store are in memory.
func BenchmarkFlow(b *testing.B) {
	plain := newCaller(b, "plain", toolsPolicy)
	flow := newCaller(b, "flow", toolsPolicy+noRefundAfterInbox)
	vouched := newCaller(b, "vouched", toolsPolicy+vouchedAfterInbox)

	labelled := flow.conversation(b)
	must(flow.inbox.Call(labelled, nil))
	flow.checkRefuses(labelled, b, refundArgs, capability.CodeLabelled)
	must(vouched.inbox.Call(vouched.ctx, nil))
	vouched.checkRefuses(vouched.ctx, b, refundArgs, capability.CodeLabelled)
	must(0, vouched.Vouch(vouched.ctx, "order", "INV-1"))

	compareCallers(b, plain, flow, vouched)
}

// BenchmarkRateAndSum times that call with a rate by subject and a daily sum by tenant,
// against one with neither. On a disk, each write to the store would add a sync.
func BenchmarkRateAndSum(b *testing.B) {
	compareCallers(b, newCaller(b, "plain", toolsPolicy), newCaller(b, "limited", toolsPolicy+rateAndSum))
}

// compareCallers also reports how often, for each call, each side used its store.
func compareCallers(b *testing.B, callers ...*caller) {
	var sides []paired.Side
	for _, c := range callers {
		c.store.reads.Store(0)
		c.store.revocationReads.Store(0)
		c.store.writes.Store(0)
		sides = append(sides, paired.Side{Name: c.name, Run: func() error {
			_, err := c.refund.Call(c.ctx, refundArgs)
			return err
		}})
	}
	paired.Compare(b, serviceBatch, sides[0], sides[1:]...)
	calls := float64(b.N * serviceBatch)
	for _, c := range callers {
		b.ReportMetric(float64(c.store.reads.Load())/calls, c.name+"-reads/call")
		b.ReportMetric(float64(c.store.revocationReads.Load())/calls, c.name+"-revocation-reads/call")
		b.ReportMetric(float64(c.store.writes.Load())/calls, c.name+"-writes/call")
	}
}

// A service is a host with two tools that do nothing.
type service struct {
	*writlet.Host
	refund, inbox *tools.Tool
}

// openService uses the host's own store if store is nil.
func openService(b *testing.B, policy string, store delegation.Store) service {
	c := writlet.Config{Workspace: b.TempDir(), Home: memoryDir(b), Store: store}
	c.Policy = filepath.Join(c.Workspace, "policy.yaml")
	must(0, os.WriteFile(c.Policy, []byte(policy), 0o600))
	host := must(c.Open())
	b.Cleanup(func() { must(0, host.Close()) })
	idle := func(context.Context, json.RawMessage) (json.RawMessage, error) { return json.RawMessage("{}"), nil }
	return service{
		Host:   host,
		refund: tools.WrapJSON(host.Guard(), "refund", idle),
		inbox:  tools.WrapJSON(host.Guard(), "inbox", idle, tools.ReadOnly()),
	}
}

// conversation issues a token, and checks that the policy holds for it.
func (s service) conversation(b *testing.B) context.Context {
	ctx, done, err := s.Issue(b.Context(), customer)
	b.Cleanup(must(done, err))
	s.checkRefuses(ctx, b, otherTenants, capability.CodeArgument)
	return ctx
}

func (s service) checkRefuses(ctx context.Context, b *testing.B, args []byte, code capability.Code) {
	b.Helper()
	_, err := s.refund.Call(ctx, args)
	if d, ok := errors.AsType[*capability.Denial](err); !ok || d.Code != code {
		b.Fatalf("%s: got %v, want %q", args, err, code)
	}
}

// A caller is one conversation with a service of its own.
type caller struct {
	service
	name  string
	ctx   context.Context
	store *countingStore
}

func newCaller(b *testing.B, name, policy string) *caller {
	store := &countingStore{Lister: must(delegation.OpenFolderStore(memoryDir(b)))}
	s := openService(b, policy, store)
	return &caller{s, name, s.conversation(b), store}
}

// A countingStore counts reads of revocations apart, since those go by the clock.
type countingStore struct {
	delegation.Lister
	reads, revocationReads, writes atomic.Int64
}

func (s *countingStore) Read(ctx context.Context, counters []string) ([]int64, error) {
	if len(counters) > 0 && strings.HasPrefix(counters[0], "revoked:") {
		s.revocationReads.Add(1)
	} else {
		s.reads.Add(1)
	}
	return s.Lister.Read(ctx, counters)
}

func (s *countingStore) List(ctx context.Context, prefix string) ([]string, error) {
	s.reads.Add(1)
	return s.Lister.List(ctx, prefix)
}

func (s *countingStore) Add(ctx context.Context, charges []delegation.Charge) (string, error) {
	s.writes.Add(1)
	return s.Lister.Add(ctx, charges)
}

func memoryDir(b *testing.B) string {
	dir, err := os.MkdirTemp("/dev/shm", "writlet-bench")
	if err != nil {
		b.Skipf("there is no folder in memory: %v", err)
	}
	b.Cleanup(func() { must(0, os.RemoveAll(dir)) })
	return dir
}
