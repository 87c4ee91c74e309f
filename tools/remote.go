package tools

import (
	"context"
	"math"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// Depart is for [spec.Task]. A question is left to the other guard, so that it is asked once.
func (*task) Depart(ctx context.Context, tool string, args []byte) (bool, error) {
	a := authorityOf(ctx)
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
	if err != nil {
		return true, err
	}
	links := a.grant.Links()
	keep := max(0, time.Until(links[len(links)-1].Expires)) + time.Minute
	mark := delegation.Charge{Counter: markOf(a.grant), Amount: 1, Limit: math.MaxInt64, Keep: keep}
	_, err = a.grant.Store().Add(ctx, []delegation.Charge{mark})
	return true, unreachable(err)
}

// Arrive is for [spec.Task].
func (t *task) Arrive(ctx context.Context) error {
	grant := t.current.Load().grant
	marks, err := grant.Store().Read(ctx, []string{markOf(grant)})
	if err == nil && (len(marks) != 1 || marks[0] == 0) {
		const rule = "its token has labels, and this service does not share the caller's store, where they are kept"
		return &capability.Denial{Code: capability.CodeRefused, Rule: rule}
	}
	return unreachable(err)
}

// markOf names the counter by which a service knows that it has the store of a grant's holder.
func markOf(grant *delegation.Grant) string { return "caller1:" + grant.ID() }

func unreachable(err error) error {
	if err == nil {
		return nil
	}
	return &capability.Denial{Code: capability.CodeUnavailable, Rule: "the store cannot be reached", Err: err}
}
