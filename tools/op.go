package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/flow"
	"github.com/writlet/writlet/provenance"
)

// An Op is an action that has been allowed and has not yet ended.
type Op struct {
	guard     *Guard
	ctx       context.Context
	grant     *delegation.Grant
	authority *authority // that of grant
	action    Action
	parent    *Op // the call that this one is part of: see [Op.isPartOf]
	id        string
	start     time.Time
	refund    func()

	exposure      exposure
	firstToBring  sync.Map // the names of the labels that were not set before it
	firstInShadow sync.Map // the same, of the shadow policy's
	isSpared      bool     // see [Op.spareOwnRead]

	acted      atomic.Bool // an action within this one was allowed
	ended      atomic.Bool
	hasWaited  atomic.Bool // for an approval, since its labels were read
	isShadowed atomic.Bool // the shadow policy has been found to refuse it

	mu      sync.Mutex
	watched context.Context // made on demand: a quick read never needs it
	unwatch func()
}

// Begin takes an action through all that comes before acting. If it returns an
// error, the caller must do nothing; a denial has been logged and has cost
// nothing. Otherwise the caller acts, and then calls [Op.End].
//
// Unless the action only reads, its intent is on disk when Begin returns.
func (g *Guard) Begin(ctx context.Context, action Action) (*Op, error) {
	op := g.newOp(ctx, action)
	switch err := op.admit(); {
	case errors.Is(err, capability.ErrDenied):
		return nil, g.Refuse(ctx, action, err)
	case err != nil:
		return nil, err
	}
	return op, nil
}

func (g *Guard) newOp(ctx context.Context, action Action) *Op {
	return &Op{guard: g, ctx: ctx, action: action, id: provenance.NewID(), refund: func() {}}
}

// admit is the way of every call: authenticate, decide, approve, charge, label, and
// log the intent. If it fails, nothing has been charged, and the caller logs why.
func (op *Op) admit() error {
	a, err := op.guard.authenticate(op.ctx)
	if err != nil {
		return err
	}
	if err := context.Cause(op.ctx); err != nil {
		return err
	}
	op.grant, op.authority = a.grant, a
	if outer := opOf(op.ctx); outer != nil && op.isPartOf(outer) {
		op.parent = outer
	}
	if op.parent == nil || op.action.Tool != "" {
		if err := a.grant.Redeem(op.action.Tool, op.action.Args); err != nil {
			return err
		}
	}
	if err := op.guard.decide(op.ctx, a, &op.action); err != nil {
		return err
	}
	if op.action.before != nil {
		if err := op.action.before(op.ctx); err != nil {
			return err
		}
	}
	// This makes the token's secrets known, which a stored question or label must leave out.
	if err := op.guard.logChain(a); err != nil {
		return unlogged(err)
	}
	if err := op.payAndLabel(a); err != nil {
		op.exposure.end(op.ctx)
		return err
	}
	if err := op.logIntent(a); err != nil {
		op.refund()
		op.exposure.end(op.ctx)
		return unlogged(err)
	}
	if op.parent != nil {
		op.parent.acted.Store(true)
	}
	op.tryShadow()
	op.start = time.Now()
	return nil
}

// isPartOf reports whether the two have one grant, or one task that has since been given another.
// A proof is for a call of its own, which logs it and ends its grant.
func (op *Op) isPartOf(outer *Op) bool {
	return outer.grant == op.grant || op.grant.Proof() == "" && taskOf(op.ctx) == taskOf(outer.ctx)
}

// callersPart returns nil unless the op is a proxy's part in a call that presents another token.
func (op *Op) callersPart() *Op {
	if !op.action.isProxys {
		return nil
	}
	return opOf(op.ctx)
}

func (op *Op) payAndLabel(a *authority) error {
	c := a.conversation()
	if len(c.Rules) == 0 {
		return op.pay(a, nil)
	}
	s := op.step(op.action)
	if s.lasts {
		op.ctx, op.exposure.stop = context.WithCancelCause(op.ctx)
	}
	return op.follow(c, s, func(why grounds) (func(), error) {
		err := op.pay(a, why)
		return op.refund, err
	})
}

// pay gets any approval that the action needs, and charges it. Whether a total calls
// for one is learnt by charging, since only that is atomic. why has the labels that do.
func (op *Op) pay(a *authority, why grounds) error {
	if why == nil && !op.action.needsApproval(a.limits, a.grant.Identity()) {
		if err := op.charge(false); !errors.Is(err, delegation.ErrNeedsApproval) {
			return err
		}
		return op.payAsking(a, nil, true)
	}
	err := op.payAsking(a, why, false)
	if errors.Is(err, delegation.ErrNeedsApproval) { // the total grew while the person was asked
		return op.payAsking(a, why, true)
	}
	return err
}

// payAsking lets the action pass a total's threshold only if the question said that it would.
// isOver says that a charge has just found so.
func (op *Op) payAsking(a *authority, why grounds, isOver bool) error {
	if op.action.receipt == "" { // which may have been paid already
		if err := op.grant.Affords(op.ctx, op.cost(true)); err != nil {
			return err
		}
		err := op.grant.Affords(op.ctx, op.cost(false))
		if d, isDenial := errors.AsType[*capability.Denial](err); isDenial && errors.Is(d, delegation.ErrNeedsApproval) {
			why, isOver = append(slices.Clip(why), ground{d.Rule, d.Rule}), true
		} else if err != nil {
			return err
		}
	}
	if err := op.approve(a, why); err != nil {
		return err
	}
	op.hasWaited.Store(true)
	return op.charge(isOver)
}

// charge counts the action against its token's budgets and quotas.
func (op *Op) charge(isApproved bool) error {
	refund, err := op.spend(op.grant, op.cost(isApproved))
	if err == nil {
		op.refund = refund
	}
	return err
}

// spend takes the op's own grant, or a shadow policy's.
func (op *Op) spend(grant *delegation.Grant, cost delegation.Cost) (refund func(), err error) {
	if op.action.receipt != "" {
		return grant.ChargeOnce(op.ctx, op.action.receipt, op.action.Usage)
	}
	return grant.Spend(op.ctx, cost)
}

// cost counts a call once, however many effects it goes on to cause.
func (op *Op) cost(isApproved bool) delegation.Cost {
	usage := delegation.Usage{}
	maps.Copy(usage, op.action.Usage)
	if op.action.Tool != "" {
		usage[capability.CallsTo(op.action.Tool)]++
	}
	if op.action.Tool != "" || op.parent == nil {
		usage[capability.Calls]++
	}
	cost := delegation.Cost{Usage: usage, Call: op.action.call, IsApproved: isApproved}
	if caller := op.callersPart(); caller != nil {
		cost.PaidBy = caller.grant
	}
	return cost
}

func (op *Op) logIntent(a *authority) error {
	if err := op.guard.logChain(a); err != nil || op.action.onlyReads() {
		return err
	}
	write := op.guard.log.Commit
	if op.action.builtin {
		write = op.guard.log.Append
	}
	_, err := write(op.record(provenance.KindIntent))
	return err
}

func (op *Op) record(kind provenance.Kind) provenance.Record {
	r := op.action.record(op.ctx, op.grant)
	r.ID = op.id
	r.Kind = kind
	r.Decision = provenance.Allowed
	switch {
	case len(op.authority.conversation().Rules) > 0 && op.carriesCalls():
		r.Reason = flow.Carries
	case op.isSpared:
		r.Reason = flow.Spared
	case op.action.isProxys:
		r.Reason = flow.Proxys
	}
	if op.parent == nil {
		r.Proof = op.grant.Proof()
	}
	return r
}

func unlogged(err error) error {
	return &capability.Denial{Code: capability.CodeUnavailable, Rule: "it cannot be logged: " + err.Error(), Err: err}
}

// ID returns the id of the action's first record in the log.
func (op *Op) ID() string { return op.id }

// Outermost returns the call that the action is part of in the same task, which may be itself.
func (op *Op) Outermost() *Op {
	for op.parent != nil {
		op = op.parent
	}
	return op
}

// Context returns the context to act under. It is cancelled when the op ends or
// the token's authority stops, and actions begun under it are logged as caused
// by this one.
func (op *Op) Context() context.Context {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.watched == nil {
		op.watched, op.unwatch = op.grant.Watch(context.WithValue(op.ctx, opKey{}, op))
		if op.ended.Load() {
			op.unwatch()
		}
	}
	return op.watched
}

func (op *Op) cancel() {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.unwatch != nil {
		op.unwatch()
	}
}

// Charge counts usage that was not known at Begin, such as the next piece of a
// stream. Call it before using that much, and stop if it fails.
func (op *Op) Charge(usage delegation.Usage) error {
	_, err := op.grant.Charge(op.Context(), usage)
	if err == nil {
		op.tryShadowOn(nil, usage)
	}
	return op.action.named(err)
}

// A Result is how an action ended.
type Result struct {
	Err error
	// Effects, if not nil, restate the action's with what is now known of them.
	Effects []Effect
	// Undone says that the action failed having had no effect at all, so that
	// what Begin charged is refunded.
	Undone bool

	Exit    *int // a command's status
	Size    int64
	Digest  string   // of the output
	Changed []string // files that changed while a command ran
	// Changes are its writes and deletions, and Usage what they came to. They are for a shadow policy,
	// and are not logged. If they are staged, any question is left until they are applied.
	Changes  []capability.Effect
	Usage    delegation.Usage
	IsStaged bool
}

// End logs the result, and returns r.Err and any failure to log. An action
// that only reads is logged here for the first time: if End fails, the caller
// must not hand on what it read. Only the first End of an op counts.
func (op *Op) End(r Result) error {
	if op.ended.Swap(true) {
		return r.Err
	}
	// A built-in whose every effect was denied did nothing, and a denial costs nothing.
	refused := op.action.builtin && !op.acted.Load() && errors.Is(r.Err, capability.ErrDenied)
	r.Undone = refused || r.Undone && r.Err != nil
	op.tryShadowOnResult(r)
	err := op.logResult(r)
	if r.Undone { // after the record, so that the log has no call that spends it before
		op.refund()
	}
	op.cancel()
	op.exposure.end(op.ctx)
	if op.parent == nil && op.grant.Proof() != "" {
		op.grant.End()
	}
	if r.Err != nil && err != nil {
		return errors.Join(r.Err, err)
	}
	return cmp.Or(r.Err, err)
}

func (op *Op) logResult(r Result) error {
	record := recordUnder(op.grant)
	record.Kind = provenance.KindResult
	record.Cause = op.id
	record.Tool = op.action.name()
	if op.action.onlyReads() {
		record = op.record(provenance.KindCall)
	}
	if r.Effects != nil {
		record.Effects = loggedEffects(r.Effects)
	}
	record.Outcome = &provenance.Outcome{
		Error:    op.action.errorText(r.Err),
		Exit:     r.Exit,
		Duration: time.Since(op.start),
		Size:     r.Size,
		Digest:   r.Digest,
		Changed:  r.Changed,
		Refunded: r.Undone,
	}
	_, err := op.guard.log.Append(record)
	switch {
	case err == nil:
		return nil
	case op.action.onlyReads():
		return op.action.named(unlogged(err))
	case r.Err != nil:
		return fmt.Errorf("the result of %s could not be logged: %w", op.action.name(), err)
	default:
		return fmt.Errorf("%s took effect, but its result could not be logged: %w", op.action.name(), err)
	}
}
