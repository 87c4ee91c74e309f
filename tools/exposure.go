package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/flow"
)

// An exposure is how an op stands to its conversation's labels: which it has brought, and which would stop it.
type exposure struct {
	stop context.CancelCauseFunc // nil unless the op lasts

	mu           sync.Mutex
	conversation *flow.Conversation
	to           map[string]exposed
	brought      map[string]bool
	timer        *time.Timer
	looked       time.Time // when it last found that it could go on
	isOver       bool

	asking   sync.Mutex
	approved map[asked]bool
	declined error
	waiting  []capability.Effect // those that were declined, if only until someone answers
}

// An asked is an effect that a person was asked about, with the names of the grounds.
type asked struct {
	capability.Effect
	grounds string
}

type exposed struct {
	since flow.Label
	// holds says that the op may have a way out open, such as a file to write. Otherwise
	// it is only a program that the label would not let start, and each of its effects is judged.
	holds bool
}

func (b bearing) holds(s step) bool {
	isStart := func(e capability.Effect) bool { return e.Kind == capability.EffectExec }
	return s.dial != nil || b.Check(s.call, slices.DeleteFunc(slices.Clone(s.effects), isStart)...) != nil
}

// unsettled leaves out what needs no word from the store. While an op is exposed to a label, no other
// brings that until the op has stopped. So a command's many changes cost one reading between them.
func (x *exposure) unsettled(bearings []bearing) []bearing {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.DeleteFunc(bearings, func(b bearing) bool {
		e, isExposed := x.to[b.Name]
		if b.refusal == nil {
			// The host may clear a label while an op lasts, as a proxy's server does.
			return x.brought[b.Name] && x.stop == nil
		}
		if !isExposed || b.cause != "" || x.brought[b.Name] {
			return false
		}
		x.to[b.Name] = exposed{e.since, true}
		return true
	})
}

// add takes over the counts of a step that was allowed.
func (x *exposure) add(op *Op, c *flow.Conversation, s step, bearings []bearing, names []string, looked time.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.to == nil {
		x.conversation, x.to, x.brought = c, map[string]exposed{}, map[string]bool{}
	}
	if len(x.to) == 0 {
		x.looked = looked
	}
	var spare []string
	for _, name := range names {
		if _, isCounted := x.to[name]; isCounted || x.isOver {
			spare = append(spare, name)
			continue
		}
		holds := slices.ContainsFunc(bearings, func(b bearing) bool { return b.Name == name && b.holds(s) })
		x.to[name] = exposed{s.state[name], holds}
	}
	_ = c.Release(op.ctx, looked, spare...) // or a later read waits, and then forgets it
	for _, b := range bearings {
		x.brought[b.Name] = x.brought[b.Name] || b.cause != ""
	}
	if x.timer == nil && len(x.to) > 0 {
		x.timer = time.AfterFunc(flow.LookEvery, func() {
			err := x.look(op.ctx)
			x.mu.Lock()
			defer x.mu.Unlock()
			if err == nil && !x.isOver {
				x.timer.Reset(flow.LookEvery)
			}
		})
	}
}

// look stops the op if a read is waiting for that, or if the store cannot say.
func (x *exposure) look(ctx context.Context) error {
	x.mu.Lock()
	c, before := x.conversation, maps.Clone(x.to)
	x.mu.Unlock()
	if len(before) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, flow.LookTime)
	defer cancel()
	began := time.Now()
	state, _, err := c.Read(ctx, nil)
	x.mu.Lock()
	maps.DeleteFunc(before, func(name string, e exposed) bool {
		now, still := x.to[name]
		return !still || now.since != e.since
	})
	x.mu.Unlock()
	for name, e := range before {
		if err == nil && state[name].IsStopped(e.since) {
			causes, _ := c.Labels(ctx) // they only explain
			rule := fmt.Sprintf("it was stopped, since the label %q does not allow it; that came from %s",
				name, cmp.Or(causes[name], "a read"))
			err = &capability.Denial{Code: capability.CodeLabelled, Rule: rule}
		}
	}
	if err != nil {
		x.stop(err)
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.looked = began
	return nil
}

// excuse lets a command go on past a label that its own read brings, unless it could already
// pass on what it reads.
func (x *exposure) excuse(ctx context.Context, b bearing) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	e, isExposed := x.to[b.Name]
	switch {
	case !isExposed:
		return nil
	case e.holds:
		rule := fmt.Sprintf("it would bring the label %q, and this command has already written or connected where "+
			"that does not allow; read it in a command of its own", b.Name)
		return &capability.Denial{Code: capability.CodeLabelled, Rule: rule}
	}
	delete(x.to, b.Name)
	return x.conversation.Release(ctx, x.looked, b.Name)
}

// withdraw ends the exposure of an op that has yet to act, and reports whether it had one.
func (x *exposure) withdraw(ctx context.Context, name string) (bool, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if _, isExposed := x.to[name]; !isExposed {
		return false, nil
	}
	delete(x.to, name)
	return true, x.conversation.Release(ctx, x.looked, name)
}

// askOnce spares a person the same question again, and every other question after a no, or while one waits.
func (x *exposure) askOnce(effects []capability.Effect, why grounds, ask func() error) error {
	x.asking.Lock()
	defer x.asking.Unlock()
	names := why.names()
	if !slices.ContainsFunc(effects, func(e capability.Effect) bool { return !x.approved[asked{e, names}] }) {
		return nil
	}
	if x.declined != nil && !slices.Equal(effects, x.waiting) {
		return unapproved(why.String()+"; after one refusal, a command asks no more", x.declined)
	}
	x.declined, x.waiting = ask(), nil
	if d, ok := errors.AsType[*capability.Denial](x.declined); ok && d.Code == capability.CodePending {
		x.waiting = slices.Clone(effects)
	}
	if x.declined != nil {
		return x.declined
	}
	if x.approved == nil {
		x.approved = map[asked]bool{}
	}
	for _, e := range effects {
		x.approved[asked{e, names}] = true
	}
	return nil
}

// end lets the reads go on that wait for the op.
func (x *exposure) end(ctx context.Context) {
	if x.stop == nil {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.isOver = true
	x.stop(nil)
	if x.timer != nil {
		x.timer.Stop()
		// If this fails, a later read waits, and then forgets it.
		_ = x.conversation.Release(ctx, x.looked, slices.Collect(maps.Keys(x.to))...)
	}
	clear(x.to)
}

// Err returns nil while the op may go on, by its token and its conversation's labels. It asks
// the store now, where [Op.Context] is told a moment later.
func (op *Op) Err() error {
	if err := op.grant.Err(op.ctx); err != nil {
		return err
	}
	return op.exposure.look(op.ctx)
}
