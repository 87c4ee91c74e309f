package tools_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type email struct {
	To   string   `json:"to" jsonschema:"the recipient"`
	Body string   `json:"body,omitempty"`
	CC   []string `json:"cc,omitempty"`
}

// An office has one real side effect, which it counts.
type office struct {
	*guardtest.Host
	t    *testing.T
	send tools.Func[email, string]
	sent atomic.Int64
}

func newOffice(t *testing.T, adjust ...func(*tools.Config)) *office {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"src/a.go": "", "docs/b.md": "", ".env": "KEY=1"})
	o := &office{Host: guardtest.New(t, dir, adjust...), t: t}
	o.send = tools.Wrap(o.Guard, "send", func(_ context.Context, e email) (string, error) {
		o.sent.Add(1)
		return "sent to " + e.To, nil
	})
	return o
}

const toOps = `{"to":"ops@example.com"}`

var maySend = capability.Tool("send", capability.Args{"to": capability.OneOf("ops@example.com"), "*": capability.Anything()})

// allowed insists that the call has its effect.
func (o *office) allowed(ctx context.Context, args string) {
	o.t.Helper()
	before := o.sent.Load()
	if _, err := o.send.Call(ctx, []byte(args)); err != nil || o.sent.Load() != before+1 {
		o.t.Fatalf("the call did not go through: %v", err)
	}
}

// denied insists that the call has no effect, and is logged with the reason.
func (o *office) denied(ctx context.Context, args, reason string) error {
	o.t.Helper()
	return o.refused(reason, func() error {
		_, err := o.send.Call(ctx, []byte(args))
		return err
	})
}

func (o *office) refused(reason string, call func() error) error {
	o.t.Helper()
	before, logged := o.sent.Load(), len(o.denials())
	err := call()
	if o.sent.Load() != before {
		o.t.Fatal("the call had its effect")
	}
	if !errors.Is(err, capability.ErrDenied) || !strings.Contains(err.Error(), reason) {
		o.t.Fatalf("got %v, want a denial with %q", err, reason)
	}
	if denials := o.denials(); len(denials) != logged+1 || !strings.Contains(denials[logged].Reason, reason) {
		o.t.Fatalf("want one more denial in the log, with %q; got %+v", reason, denials[logged:])
	}
	return err
}

func (o *office) denials() []provenance.Record {
	return o.Records(provenance.Filter{Decision: provenance.Denied})
}

func (o *office) delegate(ctx context.Context, requests ...capability.Request) (context.Context, func()) {
	o.t.Helper()
	child, done, err := o.Guard.Delegate(ctx, "a task", requests...)
	if err != nil {
		o.t.Fatal(err)
	}
	o.t.Cleanup(done)
	return child, done
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func asks(names ...string) capability.Request {
	return capability.Request{Limits: capability.Limits{Ask: names}}
}
