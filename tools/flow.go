package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/flow"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools/internal/spec"
)

// A step is what labels are asked about: an action, or more of one that has begun.
type step struct {
	call    capability.Call
	effects []capability.Effect
	// lasts says that it goes on after it is allowed, as a command or a connection does.
	lasts bool
	state flow.State // if it has been read already
	dial  *dial      // if the effects have been allowed, and it is their addresses that are asked about
}

func (a Action) step() step {
	s := step{call: a.call, state: a.labels}
	for _, e := range a.Effects {
		s.effects = append(s.effects, e.Effect)
		s.lasts = s.lasts || a.Tool == "" && (e.Kind == capability.EffectExec || e.Kind == capability.EffectNet)
	}
	return s
}

// carriesCalls reports whether the op is a proxy's starting or reaching its server. Labels judge the
// calls that go that way, and what the server then does as a command, and not the way itself.
func (op *Op) carriesCalls() bool {
	isExec := func(e Effect) bool { return e.Kind == capability.EffectExec }
	if outer := opOf(op.ctx); outer != nil && slices.ContainsFunc(outer.action.Effects, isExec) {
		return false
	}
	return spec.IsCarrier(op.ctx) && op.action.step().lasts
}

// step returns what labels are asked about at the op's start. action is its own, as one policy reads it.
func (op *Op) step(action Action) step {
	s := action.step()
	if op.carriesCalls() {
		isWay := func(e capability.Effect) bool { return e.Kind != capability.EffectPublish }
		s.effects = slices.DeleteFunc(s.effects, isWay)
	}
	return s
}

// A bearing is how one rule stands to a step.
type bearing struct {
	capability.FlowRule
	refusal error  // if the label would bar the step
	cause   string // if the step brings the label
	// carries says that the step itself takes a labelled file somewhere, as a move does.
	carries bool
}

func (s step) bearings(rules []capability.FlowRule) (all []bearing) {
	for _, r := range rules {
		b := bearing{FlowRule: r, refusal: r.Check(s.call, s.effects...)}
		if r.From.HasTool(s.call.Name()) {
			b.cause = flow.Cause(s.call.Name(), capability.Effect{})
		}
		for _, e := range s.effects {
			if r.From.HasEffect(e) {
				b.cause = cmp.Or(b.cause, flow.Cause("", e))
				b.carries = b.carries || e.Kind == capability.EffectRead
			}
		}
		if s.dial != nil {
			b = s.dial.bearing(r, b.refusal)
		}
		if b.refusal != nil || b.cause != "" {
			all = append(all, b)
		}
	}
	return all
}

// barring returns the denial of a step by the labels that are set, or else why it needs approval, if it does.
func barring(
	ctx context.Context, c *flow.Conversation, bearings []bearing, state flow.State,
) (why grounds, err error) {
	for _, b := range bearings {
		if b.refusal == nil || !state[b.Name].IsSet && !b.carries {
			continue
		}
		causes, _ := c.Labels(ctx) // without them, an answer that waits is not found
		how, cause := "the conversation has", cmp.Or(causes[b.Name], "an earlier read")
		if !state[b.Name].IsSet {
			how, cause = "it would bring", b.cause
		}
		d := b.denial(how, cause)
		if b.Deny {
			return nil, d
		}
		// The person is shown the read, and it is all that tells two conversations without names apart.
		name := fmt.Sprintf("the label %s, from %s", b.Name, provenance.Digest([]byte(cause)))
		if !slices.ContainsFunc(why, func(g ground) bool { return g.name == name }) {
			why = append(why, ground{name, d.Rule})
		}
	}
	return why, nil
}

// denial restates the refusal as the label's, which came from cause.
func (b bearing) denial(how, cause string) *capability.Denial {
	d, ok := errors.AsType[*capability.Denial](b.refusal)
	if !ok {
		d = &capability.Denial{Rule: b.refusal.Error()}
	}
	rule := fmt.Sprintf("%s the label %q, from %s, and under that %s", how, b.Name, cause, d.Rule)
	return &capability.Denial{Code: capability.CodeLabelled, Name: d.Name, Target: d.Target, Arg: d.Arg, Rule: rule}
}

// errLabelled says that a label came between a step's check and its start.
var errLabelled = errors.New("the conversation's labels keep changing; try again")

// follow takes a step through the conversation's labels. Those that are set judge it; pay gets any
// approval, and returns what undoes its work; then the labels that the step brings are stored.
func (op *Op) follow(c *flow.Conversation, s step, pay func(grounds) (undo func(), err error)) error {
	for range 3 {
		bearings := op.exposure.unsettled(s.bearings(c.Rules))
		op.spareOwnRead(c, bearings)
		if len(bearings) == 0 {
			_, err := pay(nil)
			return err
		}
		var err error
		if s.state == nil {
			if s.state, _, err = c.Read(op.ctx, nil); err != nil {
				return err
			}
		}
		why, err := barring(op.ctx, c, bearings, s.state)
		if err != nil {
			return err
		}
		undo, err := pay(why)
		if err != nil {
			return err
		}
		if op.hasWaited.Swap(false) || why != nil {
			s.state, err = reread(op.ctx, c, bearings, s.state)
		}
		if err == nil {
			err = op.mark(c, s, bearings)
		}
		if err == nil {
			return nil
		}
		undo()
		if !errors.Is(err, errLabelled) && !errors.Is(err, flow.ErrStopped) && !errors.Is(err, flow.ErrCleared) {
			return err
		}
		s.state = nil
	}
	return &capability.Denial{Code: capability.CodeLabelled, Rule: errLabelled.Error()}
}

// spareOwnRead keeps a proxy's part in a call from being barred by a label that the caller's
// part has just brought to the same conversation. They are one call.
func (op *Op) spareOwnRead(c *flow.Conversation, bearings []bearing) {
	outer := op.callersPart()
	if outer != nil && c.SharesLabels(outer.authority.conversation()) && spare(bearings, &outer.firstToBring) {
		op.isSpared = true
	}
}

// spare lifts the refusals of the labels that were brought, and reports whether any of those bears.
func spare(bearings []bearing, brought *sync.Map) (isSpared bool) {
	for i, b := range bearings {
		if _, isOwn := brought.Load(b.Name); isOwn && !b.carries {
			bearings[i].refusal, isSpared = nil, true
		}
	}
	return isSpared
}

// reread is for after a person's answer, which holds only for the labels that they were asked under.
func reread(ctx context.Context, c *flow.Conversation, bearings []bearing, before flow.State) (flow.State, error) {
	now, _, err := c.Read(ctx, nil)
	isNew := func(b bearing) bool { return b.refusal != nil && now[b.Name].IsSet && !before[b.Name].IsSet }
	if err == nil && slices.ContainsFunc(bearings, isNew) {
		err = errLabelled
	}
	return now, err
}

// mark exposes a lasting step to the labels that would bar it, and stores those that the step brings.
func (op *Op) mark(c *flow.Conversation, s step, bearings []bearing) (err error) {
	var exposed []string
	for _, b := range bearings {
		if s.lasts && b.refusal != nil && !b.carries && !s.state[b.Name].IsSet && !slices.Contains(exposed, b.Name) {
			exposed = append(exposed, b.Name)
		}
	}
	before, looked := s.state, time.Now()
	if exposed != nil {
		if err := c.Expose(op.ctx, 1, exposed...); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				_ = c.Release(op.ctx, looked, exposed...) // or a later read waits, then forgets it
			}
		}()
		if s.state, _, err = c.Read(op.ctx, nil); err != nil {
			return err
		}
		isSet := func(name string) bool { return s.state[name].IsSet }
		if slices.ContainsFunc(exposed, isSet) || s.state.Stops(before, exposed) {
			return errLabelled
		}
	}
	var brought []string
	for _, b := range bearings {
		if b.cause == "" || slices.Contains(brought, b.Name) {
			continue
		}
		brought = append(brought, b.Name)
		if err := op.label(c, b, s.state, exposed); err != nil {
			return err
		}
	}
	if looked, err = c.LookIfLate(op.ctx, looked, s.state, exposed); err != nil {
		return err
	}
	op.exposure.add(op, c, s, bearings, exposed, looked)
	return nil
}

// label stores one, and returns once nothing else that it bars is at work. before is the state at the
// step's check. A connection that brings a label is not stopped by that, but is by the next such read.
func (op *Op) label(c *flow.Conversation, b bearing, before flow.State, exposed []string) error {
	for outer := op; outer != nil; outer = outer.parent {
		if err := outer.exposure.excuse(op.ctx, b); err != nil {
			return err
		}
	}
	seen := before[b.Name]
	if !seen.IsOwn {
		isNew, err := c.Set(op.ctx, b.Name, b.cause)
		if err == nil && isNew {
			if !seen.IsSet {
				op.firstToBring.Store(b.Name, true)
			}
			err = op.noteLabel(b)
		}
		if err != nil {
			return err
		}
		if !isNew && slices.Contains(exposed, b.Name) {
			return errLabelled
		}
		state, _, err := c.Read(op.ctx, nil)
		if err != nil {
			return err
		}
		seen = state[b.Name]
	}
	return c.StopOthers(op.ctx, b.Name, seen, before, exposed)
}

func (op *Op) noteLabel(b bearing) error {
	r := recordUnder(op.grant)
	r.Kind, r.Tool, r.Cause = provenance.KindNote, flow.NoteSet, op.id
	r.Args = fmt.Appendf(nil, `{"label":%q}`, b.Name) // a name is plain ASCII
	r.Reason = fmt.Sprintf("%q, from %s", b.Name, b.cause)
	err := op.guard.logChain(op.authority)
	if err == nil {
		_, err = op.guard.log.Append(r)
	}
	if err != nil {
		return unlogged(err)
	}
	return nil
}

// Does puts more effects of the action, which its token allows, to the conversation's labels: the files
// that a search or a command opens, for instance. Call it before each, and go on only if it returns nil.
// A refusal is logged. It costs nothing under a token with no labels.
func (op *Op) Does(effects ...capability.Effect) error {
	if len(op.authority.conversation().Rules) > 0 {
		more := op.doing(effects)
		err := op.goOn(more, step{effects: effects, lasts: op.action.step().lasts})
		if errors.Is(err, capability.ErrDenied) {
			more.action.Label = ""
			return op.guard.Refuse(more.ctx, more.action, err)
		} else if err != nil {
			return err
		}
	}
	op.tryShadowLabels(step{effects: effects})
	return nil
}

// doing returns the op with other effects, for a question or a refusal.
func (op *Op) doing(effects []capability.Effect) *Op {
	more := &Op{guard: op.guard, ctx: op.Context(), grant: op.grant, id: op.id, action: op.action}
	more.action.Effects = effectsOf(effects)
	return more
}

// goOn takes a later step of the op through the labels. A person is asked about more.
func (op *Op) goOn(more *Op, s step) error {
	return op.follow(op.authority.conversation(), s, func(why grounds) (func(), error) {
		if why == nil {
			return func() {}, nil
		}
		ask := func() error { return more.approve(op.authority, why) }
		return func() {}, op.exposure.askOnce(s.effects, why, ask)
	})
}

// checkSupposing adds a label's word to the token's, which is err, for a test of a policy.
func checkSupposing(c *flow.Conversation, label string, action Action, err error) error {
	if !slices.ContainsFunc(c.Rules, func(r capability.FlowRule) bool { return r.Name == label }) {
		return fmt.Errorf("the policy has no label %.64q", label)
	}
	for _, b := range action.step().bearings(c.Rules) {
		if err == nil && b.Name == label && b.refusal != nil {
			err = b.denial("the conversation has", "a read")
		}
	}
	return err
}
