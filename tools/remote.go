package tools

import (
	"context"
	"maps"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/flow"
)

// Depart is for [spec.Task]. A question is left to the other guard, so that it is asked once.
func (t *task) Depart(ctx context.Context, tool string, args []byte) ([]string, func() error, error) {
	a := t.current.Load()
	if a.reader != "" {
		return nil, nil, errReaderCalls()
	}
	c := a.conversation()
	if len(c.Rules) == 0 {
		return nil, func() error { return nil }, nil
	}
	call, err := capability.ParseCall(tool, args)
	if err != nil {
		return nil, nil, err
	}
	call, state, err := a.given(ctx, call)
	if err == nil && state == nil {
		state, _, err = c.Read(ctx, nil)
	}
	if err != nil {
		return nil, nil, err
	}
	bearings := step{call: call}.bearings(c.Rules)
	if _, err := barring(ctx, c, bearings, state); err != nil {
		return nil, nil, err
	}
	maps.DeleteFunc(state, func(_ string, l flow.Label) bool { return !l.IsSet })
	return slices.Sorted(maps.Keys(state)), func() error { return bring(ctx, c, bearings) }, nil
}

// bring is [Op.label] for a call that has no op here.
func bring(ctx context.Context, c *flow.Conversation, bearings []bearing) error {
	for _, b := range bearings {
		if b.cause == "" {
			continue
		}
		if _, err := c.Set(ctx, b.Name, b.cause); err != nil {
			return err
		}
		state, _, err := c.Read(ctx, nil)
		if err != nil {
			return err
		}
		if _, err := c.StopOthers(ctx, b.Name, 0, state[b.Name], state[b.Name]); err != nil {
			return err
		}
	}
	return nil
}

// adoptLabels stores those of a caller's labels that this store lacks, before its call is judged.
func (op *Op) adoptLabels(c *flow.Conversation, s *step) (err error) {
	for _, r := range c.Rules {
		if !slices.Contains(op.action.callersLabels, r.Name) {
			continue
		}
		if s.state == nil {
			if s.state, _, err = c.Read(op.ctx, nil); err != nil {
				return err
			}
		}
		if s.state[r.Name].IsSet {
			continue
		}
		if _, err := op.label(c, bearing{FlowRule: r, cause: "a read by its caller"}, s.state[r.Name], false); err != nil {
			return err
		}
		s.state = nil
	}
	return nil
}
