package tools

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/recent"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools/internal/spec"
)

// A shadow is the grant of [Config.Shadow] for one token and all the tasks beneath it.
type shadow struct {
	made       sync.Once
	*authority // nil after an error
	err        error
}

// shadows are the latest, by their tokens' roots, so that calls which each present one token share its budgets.
type shadows struct {
	mu     sync.Mutex
	recent recent.Map[string, *shadow]
}

func (all *shadows) of(root string) *shadow {
	all.mu.Lock()
	defer all.mu.Unlock()
	s, ok := all.recent.Get(root)
	if !ok {
		s = new(shadow)
		all.recent.Limit = 256
		all.recent.Put(root, s, 1)
	}
	return s
}

func (g *Guard) shadowOf(ctx context.Context) *shadow {
	top := taskOf(ctx)
	for top.parent != nil {
		top = top.parent
	}
	if top.shadow.Load() == nil {
		top.shadow.CompareAndSwap(nil, g.shadows.of(top.first.grant.Links()[0].ID))
	}
	s := top.shadow.Load()
	s.made.Do(func() {
		var grant *delegation.Grant
		if grant, s.err = g.shadow(context.WithValue(context.WithoutCancel(ctx), spec.TaskKey{}, top)); s.err == nil {
			s.authority = &authority{grant: grant, limits: grant.Limits()}
		}
	})
	return s
}

// tryShadow puts an action that was allowed to the shadow policy, and logs what that would
// have done otherwise. Nothing that it finds, or fails at, bears on the action.
func (op *Op) tryShadow() {
	if op.guard.shadow == nil {
		return
	}
	s := op.guard.shadowOf(op.ctx)
	if s.err != nil {
		op.noteShadow(s.err)
		return
	}
	action, err := op.action, error(nil)
	if action.call, action.labels, err = s.given(op.ctx, action.call); err == nil && action.Tool != "" {
		err = s.grant.Check(action.call)
	}
	if err == nil {
		err = checkEffects(s.grant, action.Effects)
	}
	reason := ""
	if err == nil {
		reason, err = op.labelShadow(s, op.step(action))
	}
	if err == nil {
		err = op.chargeShadow(s, action, reason)
	}
	op.noteShadow(err)
}

// labelShadow stops nothing that is at work.
func (op *Op) labelShadow(s *shadow, step step) (reason string, err error) {
	c := s.conversation()
	bearings := step.bearings(c.Rules)
	if callers := op.callersShadow(); callers != nil && c.SharesLabels(callers.conversation()) {
		spare(bearings, &op.callersPart().firstInShadow)
	}
	if len(bearings) == 0 {
		return "", nil
	}
	ctx := context.WithoutCancel(op.ctx) // the op may have been stopped, after it acted
	state, _, err := c.Read(ctx, nil)
	if err != nil {
		return "", err
	}
	why, err := barring(ctx, c, bearings, state)
	for _, b := range bearings {
		if b.cause != "" && !state[b.Name].IsSet && op.authority.reader == "" {
			if isNew, _ := c.Set(ctx, b.Name, b.cause); isNew { // the next reading tells of a store that fails
				op.firstInShadow.Store(b.Name, true)
			}
		}
	}
	return why.String(), err
}

// chargeShadow takes each question as answered with a yes.
func (op *Op) chargeShadow(s *shadow, action Action, reason string) error {
	var question error
	if reason != "" || action.needsApproval(s.limits, s.grant.Identity()) || s.asksToStart(action) {
		question = wouldAsk(reason)
	}
	cost := op.cost(question != nil)
	cost.PaidBy = nil // the real token has paid none of a shadow's totals
	if callers := op.callersShadow(); callers != nil {
		cost.PaidBy = callers.grant
	}
	refund, err := op.spend(s.grant, cost)
	if errors.Is(err, delegation.ErrNeedsApproval) {
		question, cost.IsApproved = err, true
		refund, err = op.spend(s.grant, cost)
	}
	if err != nil {
		return err
	}
	own := op.refund
	op.refund = func() {
		own()
		refund()
	}
	return question
}

// asksToStart reports whether the action is a command, and its reads or sockets need an approval,
// which is asked for at its start.
func (s *shadow) asksToStart(action Action) bool {
	isExec := func(e Effect) bool { return e.Kind == capability.EffectExec }
	if action.Tool != "" || !slices.ContainsFunc(action.Effects, isExec) {
		return false
	}
	granted := s.grant.Scope().Effects()
	return s.asks(capability.EffectRead) && len(granted.Read.Roots()) > 0 ||
		s.asks(capability.EffectSocket) && len(granted.Sockets) > 0
}

func (s *shadow) asks(kind capability.Kind) bool { return slices.Contains(s.limits.Ask, string(kind)) }

// ShadowLimits returns those of [Config.Shadow] for the token in ctx. They say what to measure, and
// must not be enforced.
func (g *Guard) ShadowLimits(ctx context.Context) capability.Limits {
	if g.shadow == nil || taskOf(ctx) == nil {
		return capability.Limits{}
	}
	if s := g.shadowOf(ctx); s.err == nil {
		return s.grant.Limits()
	}
	return capability.Limits{}
}

// tryShadowOnResult is for what only an op's result tells of.
func (op *Op) tryShadowOnResult(r Result) {
	s := op.shadow()
	if s == nil {
		return
	}
	done := slices.Concat(r.Effects, effectsOf(r.Changes))
	op.tryShadowOn(done, r.Usage)
	op.tryShadowOnFiles(s, done)
	if !r.IsStaged && slices.ContainsFunc(r.Changes, func(e capability.Effect) bool { return s.asks(e.Kind) }) {
		op.noteShadow(wouldAsk(""))
	}
}

func wouldAsk(reason string) error {
	return unapproved(strings.TrimPrefix(reason+"; it needs approval", "; "), nil)
}

// shadow returns nil if there is none, or if it has an error, which the op's start has noted.
func (op *Op) shadow() *shadow {
	if op.guard.shadow == nil {
		return nil
	}
	if s := op.guard.shadowOf(op.ctx); s.err == nil {
		return s
	}
	return nil
}

// callersShadow returns that of [Op.callersPart], if there is one.
func (op *Op) callersShadow() *shadow {
	if caller := op.callersPart(); caller != nil {
		return caller.shadow()
	}
	return nil
}

// tryShadowLabels puts a later step of the op to the shadow policy's labels.
func (op *Op) tryShadowLabels(step step) {
	s := op.shadow()
	if s == nil {
		return
	}
	reason, err := op.labelShadow(s, step)
	if err == nil && reason != "" {
		err = wouldAsk(reason)
	}
	op.noteShadow(err)
}

// tryShadowOnFiles is for the reads and changes that only an op's result tells of, as a command's does.
func (op *Op) tryShadowOnFiles(s *shadow, effects []Effect) {
	if len(s.conversation().Rules) == 0 {
		return
	}
	var files []capability.Effect
	for _, e := range effects {
		isChange := e.Kind == capability.EffectWrite || e.Kind == capability.EffectDelete
		isFile := isChange || e.Kind == capability.EffectRead
		isJudged := slices.ContainsFunc(op.action.Effects, func(first Effect) bool { return first.Effect == e.Effect })
		if isFile && !isJudged && s.grant.CheckEffect(e.Effect) == nil { // which leaves out toolchains
			files = append(files, e.Effect)
		}
	}
	op.tryShadowLabels(step{effects: files})
}

// tryShadowOnDial is for the addresses of a host. It takes what [Op.Dials] does.
func (op *Op) tryShadowOnDial(addresses []capability.Effect, ways [][]capability.Effect) {
	s := op.shadow()
	if s == nil {
		return
	}
	var special []capability.Effect
	var denial error
	isReached := false
	for _, way := range ways {
		if err := checkEffects(s.grant, effectsOf(way)); err != nil {
			denial = cmp.Or(denial, err)
		} else {
			special, isReached = append(special, way...), true
		}
	}
	if !isReached {
		op.noteShadow(denial)
	} else if !op.carriesCalls() {
		d := op.newDial(s.conversation().Rules, &op.firstInShadow, addresses, special)
		op.tryShadowLabels(step{effects: op.action.step().effects, dial: d})
	}
}

// tryShadowOn is tryShadow for effects and usage that were not known at the start.
func (op *Op) tryShadowOn(effects []Effect, usage delegation.Usage) {
	if op.guard.shadow == nil || op.isShadowed.Load() {
		return
	}
	s := op.guard.shadowOf(op.ctx) // with no error, or that would have been noted
	err := checkEffects(s.grant, effects)
	if err == nil {
		_, err = s.grant.Charge(context.WithoutCancel(op.ctx), usage) // the op may have been stopped
	}
	op.noteShadow(err)
}

func checkEffects(grant *delegation.Grant, effects []Effect) error {
	for _, e := range effects {
		// A command's trace has its toolchains' files too.
		if err := grant.CheckEffect(e.Effect); err != nil &&
			(e.Kind != capability.EffectRead || !grant.Scope().Effects().ToolchainPaths.Contains(e.Target, e.Dir)) {
			return err
		}
	}
	return nil
}

func (op *Op) noteShadow(err error) {
	if err == nil || op.isShadowed.Swap(true) {
		return
	}
	r := recordUnder(op.grant)
	r.Kind, r.Tool, r.Cause = provenance.KindNote, "shadow.denied", op.id
	d, isDenial := errors.AsType[*capability.Denial](op.action.named(err))
	if !isDenial {
		d = &capability.Denial{Code: capability.CodeInvalidToken, Name: op.action.shortName(), Rule: err.Error()}
	}
	unlinked := *d // the shadow's link is in no log
	unlinked.Link = ""
	r.Code, r.Reason = string(d.Code), op.action.errorText(&unlinked)
	_, _ = op.guard.log.Append(r) // a log that fails does so for the result too
}
