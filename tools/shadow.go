package tools

import (
	"context"
	"errors"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
)

// A shadow is the grant of [Config.Shadow] for one token and all the tasks beneath it.
type shadow struct {
	once   sync.Once
	grant  *delegation.Grant
	limits capability.Limits
	err    error
}

func (g *Guard) shadowOf(ctx context.Context) *shadow {
	top := taskOf(ctx)
	for top.parent != nil {
		top = top.parent
	}
	s := &top.shadow
	s.once.Do(func() {
		s.grant, s.err = g.shadow(context.WithValue(context.WithoutCancel(ctx), taskKey{}, top))
		s.limits = s.grant.Limits()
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
	err := s.err
	if err == nil && op.action.Tool != "" {
		err = s.grant.Check(op.action.call)
	}
	if err == nil {
		err = checkEffects(s.grant, op.action.Effects)
	}
	if err == nil {
		err = op.chargeShadow(s)
	}
	op.noteShadow(err)
}

// chargeShadow takes each question as answered with a yes.
func (op *Op) chargeShadow(s *shadow) error {
	var question error
	if op.action.needsApproval(s.limits, s.grant.Identity()) {
		question = unapproved("it needs approval", nil)
	}
	refund, err := s.grant.Spend(op.ctx, op.cost(question != nil))
	if errors.Is(err, delegation.ErrNeedsApproval) {
		question = err
		refund, err = s.grant.Spend(op.ctx, op.cost(true))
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

// tryShadowOn is tryShadow for effects and usage that were not known at the start.
func (op *Op) tryShadowOn(effects []Effect, usage delegation.Usage) {
	if op.guard.shadow == nil || op.isShadowed.Load() {
		return
	}
	grant := op.guard.shadowOf(op.ctx).grant
	err := checkEffects(grant, effects)
	if err == nil {
		_, err = grant.Charge(op.ctx, usage)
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
