package netguard

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
)

// A flow is one request or connection, from its intent to its result. It ends
// by itself when its context or its token does.
type flow struct {
	guard  *tools.Guard
	action tools.Action
	op     *tools.Op
	ctx    context.Context
	cancel context.CancelCauseFunc

	once   sync.Once
	logErr error

	mu             sync.Mutex
	ended          bool
	cleanups       []func()
	address        string
	sent, received int64
	digest         hash.Hash
}

func (g *Gate) begin(ctx context.Context, action tools.Action) (*flow, error) {
	op, err := g.guard.Begin(ctx, action)
	if err != nil {
		return nil, err
	}
	f := &flow{guard: g.guard, action: action, op: op, digest: sha256.New()}
	f.ctx, f.cancel = context.WithCancelCause(op.Context())
	context.AfterFunc(f.ctx, func() { _ = f.end(f.stopped()) })
	// So that a delegation's done returns with this closed and logged.
	grant := tools.GrantFrom(ctx)
	f.atEnd(grant.OnEnd(func() { _ = f.end(grant.Err(ctx)) }))
	return f, nil
}

// atEnd has cleanup run when f ends, or now if it has.
func (f *flow) atEnd(cleanup func()) {
	f.mu.Lock()
	ended := f.ended
	if !ended {
		f.cleanups = append(f.cleanups, cleanup)
	}
	f.mu.Unlock()
	if ended {
		cleanup()
	}
}

// stopped returns why f can go no further, or nil if it can.
func (f *flow) stopped() error {
	cause := context.Cause(f.ctx)
	if errors.Is(cause, delegation.ErrEnded) && !errors.Is(cause, capability.ErrDenied) {
		return &capability.Denial{Rule: cause.Error(), Err: cause}
	}
	return cause
}

// explain prefers the reason that f was stopped to the failure that followed.
func (f *flow) explain(err error) error {
	if cause := f.stopped(); cause != nil && err != nil {
		return cause
	}
	return err
}

func (f *flow) connected(c net.Conn) {
	if d, ok := c.(*tls.Conn); ok {
		f.connected(d.NetConn())
	} else if d, ok := c.(*dialled); ok {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.address = d.address.String()
	}
}

// charge counts against the budgets n bytes that are about to be sent.
func (f *flow) charge(n int) error {
	if err := f.stopped(); err != nil || n == 0 {
		return err
	}
	if err := f.op.Charge(delegation.Usage{capability.BytesSent: int64(n)}); err != nil {
		return err
	}
	f.countSent(int64(n))
	return nil
}

// chargeOrStop is charge for a stream, which cannot go on past a gap.
func (f *flow) chargeOrStop(n int) error {
	err := f.charge(n)
	if err != nil && f.stopped() == nil {
		// Cancelled and not ended, since ending may wait for this goroutine.
		f.cancel(f.guard.Refuse(f.ctx, f.action, err))
	}
	return f.explain(err)
}

// countSent counts bytes as sent that were charged already.
func (f *flow) countSent(n int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sent += n
}

// read reads from r on behalf of the caller, unless f has stopped.
func (f *flow) read(r io.Reader, p []byte) (int, error) {
	if err := f.stopped(); err != nil {
		return 0, err
	}
	n, err := r.Read(p)
	f.mu.Lock()
	f.received += int64(n)
	f.digest.Write(p[:n])
	f.mu.Unlock()
	return n, f.explain(err)
}

func (f *flow) write(w io.Writer, p []byte) (int, error) {
	if err := f.chargeOrStop(len(p)); err != nil {
		return 0, err
	}
	n, err := w.Write(p)
	return n, f.explain(err)
}

// fail ends f, and returns err or the reason behind it.
func (f *flow) fail(err error) error {
	err = f.explain(err)
	_ = f.end(err)
	return err
}

// abandon ends a flow that got no further than looking up its name. A denial is
// logged as one, and costs nothing but that lookup.
func (f *flow) abandon(err error) error {
	err = f.explain(err)
	if !errors.Is(err, capability.ErrDenied) {
		return f.fail(err)
	}
	if f.stopped() == nil {
		err = f.guard.Refuse(f.ctx, f.action, err)
	}
	f.once.Do(func() { f.finish(tools.Result{Err: err, Undone: true}) })
	return err
}

// end closes all that f holds and logs its result, the first time. It returns
// an error only if a flow that went well could not be logged.
func (f *flow) end(err error) error {
	f.once.Do(func() { f.finish(tools.Result{Err: f.explain(err)}) })
	return f.logErr
}

func (f *flow) finish(r tools.Result) {
	if r.Err == nil {
		r.Err = f.stopped()
	}
	if r.Err == nil {
		f.cancel(net.ErrClosed)
	} else {
		f.cancel(r.Err)
	}
	f.mu.Lock()
	f.ended = true
	r.Err = safeToLog(r.Err)
	r.Effects = slices.Clone(f.action.Effects)
	r.Effects[0].Address = f.address
	r.Effects[0].Size = f.sent
	r.Size = f.received
	if f.address != "" {
		r.Digest = "sha256:" + hex.EncodeToString(f.digest.Sum(nil))
	}
	f.mu.Unlock()
	for _, cleanup := range slices.Backward(f.cleanups) {
		cleanup()
	}
	err := f.op.End(r)
	if r.Err == nil {
		f.logErr = err
	}
}

// A failure is an error that is known to quote nothing that was sent or received.
type failure string

func (f failure) Error() string { return string(f) }

// safeToLog returns as much of err as is safe to log. The errors of net/http
// quote the headers and bodies that they could not parse.
func safeToLog(err error) error {
	if e, ok := errors.AsType[*capability.Denial](err); ok {
		return e
	}
	if e, ok := errors.AsType[failure](err); ok {
		return e
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return e
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return e
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return e
	}
	for _, known := range []error{nil, context.Canceled, context.DeadlineExceeded, io.ErrUnexpectedEOF, io.EOF} {
		if errors.Is(err, known) {
			return known
		}
	}
	return failure("the exchange failed; the message is left out, as it might quote a header or body")
}
