package exectool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/fileop/guarded"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
	"github.com/writlet/writlet/internal/undo"
	"github.com/writlet/writlet/tools"
)

// changeLabel names, in questions and in the log, a change that a command asks to make.
const changeLabel = "exec.change"

// changes is the host's part in what a command does to files. Its supervisor asks one
// question at a time, and none once the command has ended.
type changes struct {
	denials []*capability.Denial
	used    supervisor.Usage
	charged delegation.Usage
	refund  func()
	spent   bool  // it has been refused a file for want of bytes
	over    error // the budget that stopped the command
}

// approve puts a change to whoever answers for the token.
func (r *run) approve(running context.Context, effects []capability.Effect) bool {
	ctx, cancel := context.WithCancel(r.op.Context())
	defer cancel()
	defer context.AfterFunc(running, cancel)()
	action := r.action(r.program)
	action.Label, action.Effects = changeLabel, nil
	for _, e := range effects {
		action.Effects = append(action.Effects, tools.Effect{Effect: e})
	}
	op, err := r.guard.Begin(ctx, action)
	if err == nil {
		err = op.End(tools.Result{})
	}
	if d, ok := errors.AsType[*capability.Denial](err); ok {
		r.changes.denials = append(r.changes.denials, d)
	}
	return err == nil
}

// tell puts what the command is about to do to its conversation's labels.
func (r *run) tell(effects []capability.Effect) bool {
	err := r.op.Does(effects...)
	if d, ok := errors.AsType[*capability.Denial](err); ok && len(r.changes.denials) < maxDenials {
		r.changes.denials = append(r.changes.denials, d)
	}
	return err == nil
}

// hasRoom reports whether the token may write another byte.
func (r *run) hasRoom() bool {
	c, ctx := &r.changes, context.WithoutCancel(r.op.Context())
	err := r.grant.Affords(ctx, delegation.Cost{Usage: delegation.Usage{capability.BytesWritten: 1}})
	if err != nil && !c.spent {
		c.spent = true
		if d, ok := errors.AsType[*capability.Denial](r.guard.Refuse(ctx, tools.Action{Label: changeLabel}, err)); ok {
			c.denials = append(c.denials, d)
		}
	}
	return err == nil
}

// charge has the token pay for the command's usage so far, in place of what it paid
// before: a temporary file costs nothing once it has gone. Past a budget, the command is stopped.
func (r *run) charge(used supervisor.Usage) bool {
	c, ctx := &r.changes, context.WithoutCancel(r.op.Context())
	c.used = used
	if c.over != nil {
		return false
	}
	if c.refund != nil {
		c.refund()
	}
	usage := delegation.Usage{capability.FilesDeleted: used.FilesDeleted, capability.BytesWritten: used.BytesWritten}
	refund, err := r.grant.Charge(ctx, usage)
	if err == nil {
		c.charged, c.refund = usage, refund
		return true
	}
	c.refund, _ = r.grant.Charge(ctx, c.charged) // another call may have taken it meanwhile
	c.over = r.guard.Refuse(ctx, tools.Action{Label: changeLabel}, err)
	// Its supervisor stops it at this answer.
	over := c.over
	backstop := time.AfterFunc(sandbox.TerminateTime, func() { r.stop(over) })
	context.AfterFunc(r.stopped, func() { backstop.Stop() })
	return false
}

// call names the command for undo. Its arguments may hold a password, as they may in the log.
func (r *run) call() undo.Call {
	return guarded.Call(r.guard, r.op, strings.Join(r.cmd.Args, " "))
}

// endChanges closes the command's record of old files. Past a budget, it takes the changes back.
func (r *run) endChanges(result *Result) {
	note := func(format string, args ...any) { result.ofUndo = append(result.ofUndo, fmt.Sprintf(format, args...)) }
	store, c := r.guard.Undo(), &r.changes
	lost, _ := store.End(r.op.ID())                     // after an error, the call can still be undone
	_ = guarded.NoteLost(r.op.Context(), r.guard, lost) // the result's own record reports a log that fails
	if len(lost) > 0 {
		const shown = 10
		note("undo cannot bring back %d files that were too large to keep, or unreadable: %q",
			len(lost), lost[:min(len(lost), shown)])
	}
	if c.over == nil {
		return
	}
	left, err := store.TakeBack(context.WithoutCancel(r.op.Context()), r.op.ID())
	if err != nil {
		note("its changes could not be undone: %v", err)
		left = undo.Remains{FilesDeleted: c.used.FilesDeleted, BytesWritten: c.used.BytesWritten}
	} else {
		note("it went over a budget, so its changes were undone")
		stay := slices.Concat(lost, left.Paths)
		slices.Sort(stay)
		result.Changed, result.ChangedMore = slices.Compact(stay), false
	}
	r.payFor(left)
}

// payFor charges for what stays of a command that went over a budget, in place of what it paid before.
func (r *run) payFor(left undo.Remains) {
	c := &r.changes
	err := r.grant.Owe(context.WithoutCancel(r.op.Context()), delegation.Usage{
		capability.FilesDeleted: min(left.FilesDeleted, c.used.FilesDeleted),
		capability.BytesWritten: min(left.BytesWritten, c.used.BytesWritten),
	})
	if err == nil && c.refund != nil {
		c.refund()
	}
}
