package tools

import (
	"context"

	"github.com/writlet/writlet/capability"
)

// Depart is for [spec.Task]. A question is left to the other guard, so that it is asked once.
func (t *task) Depart(ctx context.Context, tool string, args []byte) (bool, error) {
	a := t.current.Load()
	if a.reader != "" {
		return false, errReaderCalls()
	}
	c := a.conversation()
	if len(c.Rules) == 0 {
		return false, nil
	}
	call, err := capability.ParseCall(tool, args)
	if err != nil {
		return true, err
	}
	call, state, err := a.given(ctx, call)
	if err == nil && state == nil {
		state, _, err = c.Read(ctx, nil)
	}
	if err == nil {
		_, err = barring(ctx, c, step{call: call}.bearings(c.Rules), state)
	}
	return true, err
}
