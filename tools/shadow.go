package tools

import (
	"context"
	"errors"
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
		reason, err = op.labelShadow(s, action.step())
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
	if len(bearings) == 0 {
		return "", nil
	}
	state, _, err := c.Read(op.ctx, nil)
	if err != nil {
		return "", err
	}
	why, err := barring(op.ctx, c, bearings, state)
	for _, b := range bearings {
		if b.cause != "" && !state[b.Name].IsSet && op.authority.reader == "" {
			_, _ = c.Set(op.ctx, b.Name, b.cause) // the next reading tells of a store that fails
		}
	}
	return why.String(), err
}

// chargeShadow takes each question as answered with a yes.
func (op *Op) chargeShadow(s *shadow, action Action, reason string) error {
	var question error
	if reason != "" || action.needsApproval(s.limits, s.grant.Identity()) {
		question = unapproved(strings.TrimPrefix(reason+"; it needs approval", "; "), nil)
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
	s := op.guard.shadowOf(op.ctx) // with no error, or that would have been noted
	err := checkEffects(s.grant, effects)
	if err == nil {
		_, err = s.grant.Charge(op.ctx, usage)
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
