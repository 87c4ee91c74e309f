package exectool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/egress"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/tools"
)

var (
	errTime      = fmt.Errorf("it reached its time limit: %w", context.DeadlineExceeded)
	errOutput    = errors.New("it reached its output limit")
	errMemory    = errors.New("it reached its memory limit")
	errProcesses = errors.New("it reached its process limit")
)

// A run is a command from its start to its record in the log.
type run struct {
	cmd     Cmd
	guard   *tools.Guard
	grant   *delegation.Grant // its task's at its start
	latest  context.Context   // has its task's newest link, where cmd's has grant
	task    *task
	sandbox *confinement
	dir     string
	passed  []string // the host's variables that it gets
	program tools.Effect
	op      *tools.Op
	process *sandbox.Process
	network *egress.Command
	ofProxy []string // notes, once it is disconnected
	output  output
	watches watches
	changes changes

	replaced  []string                 // as in [run.findReplaced], once it has ended
	unprotect func(*capability.Denial) // made for the first hint
	isAfresh  bool                     // it is the first in a sandbox that took another's place

	unpublish   []func()
	unpublished []string // notes on the ports that could not be

	stopped context.Context // cancelled to kill it, with the reason
	stop    context.CancelCauseFunc
	ending  atomic.Pointer[error] // why it was sent SIGTERM
	unhold  func()
	gone    chan struct{} // closed when no process is left
	done    chan struct{} // closed when it has been logged too
	result  *Result
	err     error
}

// hold makes the end of the token, or of the runner, kill the command and wait.
func (r *run) hold() {
	grant := tools.GrantFrom(r.cmd.ctx)
	finished := r.done
	if grant.Proof() != "" {
		finished = r.gone // logging the result is what ends such a grant
	}
	// OnEnd calls at once if the grant has ended; the guard then refuses the command.
	armed := make(chan struct{})
	forget := grant.OnEnd(func() {
		r.stop(grant.Err(context.Background()))
		select {
		case <-armed:
			<-finished
		default:
		}
	})
	close(armed)
	release := context.AfterFunc(r.cmd.runner.closing, func() { r.stop(ErrClosed) })
	until := context.Background()
	if f := r.cmd.runner.config.Until; f != nil {
		until = f(r.grant.ID())
	}
	unwatch := context.AfterFunc(until, func() { r.stop(context.Cause(until)) })
	r.unhold = func() { forget(); release(); unwatch() }
}

// supervise waits for the command, kills it when it must stop, and logs its end.
func (r *run) supervise() {
	began, ctx := time.Now(), r.op.Context()
	defer context.AfterFunc(ctx, func() { r.stop(context.Cause(ctx)) })()
	r.process.Require(func() error {
		// A host that was stopped may get here before the watch on ctx does.
		err := r.op.Err()
		if err != nil {
			r.stop(cmp.Or(context.Cause(ctx), err))
		}
		return err
	})
	if timeout := r.timeout(); timeout > 0 {
		defer time.AfterFunc(timeout, func() { r.terminate(errTime) }).Stop()
	}
	defer context.AfterFunc(r.stopped, r.process.Kill)()
	exit, err := r.process.Wait()
	if used := r.changes.used; exit.Written > used.BytesWritten {
		used.BytesWritten = exit.Written
		r.charge(used)
	}
	cause := r.whyStopped(exit)
	result := r.newResult(exit, time.Since(began), cause)
	if r.sandbox.keepsOld || r.changes.over != nil {
		r.endChanges(result)
	}
	if r.sandbox.branch != nil {
		lost := errors.Join(r.collect(result, exit.Existed), r.noteDropped(result))
		if r.cmd.job != nil { // whoever kills one expects an error, and may not read it
			result.lost = lost
		}
		if lost != nil && cause != nil {
			cause = fmt.Errorf("%w; %w", cause, lost)
		} else {
			err = errors.Join(err, lost)
		}
	}
	result.omitted = append(r.omissions(result), r.unpublished...)
	r.end(result, r.log(result, r.failure(result, cause, err)))
}

// terminate gives the command's processes SIGTERM and a moment to remove their
// locks, and then kills them. It reports false if there are none.
func (r *run) terminate(cause error) bool {
	r.ending.CompareAndSwap(nil, &cause)
	if r.process.Terminate() != nil {
		return false
	}
	kill := time.AfterFunc(sandbox.TerminateTime, func() { r.stop(cause) })
	context.AfterFunc(r.stopped, func() { kill.Stop() })
	return true
}

// whyStopped returns nil for a command that ended by itself, with all its output.
func (r *run) whyStopped(exit sandbox.Exit) error {
	killed := context.Cause(r.stopped)
	switch {
	case exit.Memory.Killed:
		return errMemory
	case exit.Processes.Killed:
		return errProcesses
	case r.changes.over != nil:
		return r.changes.over
	case exit.Terminated: // whatever status it chose to end with
		return *r.ending.Load()
	case exit.Code != 0, exit.OutputCut, errors.Is(killed, errOutput):
		return killed
	}
	return nil
}

func (r *run) workspace() string { return r.guard.WorkspaceOf(r.cmd.ctx) }

func (r *run) timeout() time.Duration {
	own := capability.Limits{Timeout: r.cmd.Limits.Time}
	return own.Intersect(tools.GrantFrom(r.cmd.ctx).Limits()).Timeout
}

// failure returns the error for a command that has ended, given why it was
// stopped and what went wrong around it.
func (r *run) failure(result *Result, cause, trouble error) error {
	switch {
	case trouble != nil:
		return trouble
	case result.ExitCode != 0 || cause != nil:
		return &ExitError{Result: result, Stderr: r.output.errorText(), cause: cause}
	}
	return nil
}

func (r *run) log(result *Result, failure error) error {
	close(r.gone)
	ctx := r.op.Context()
	var unlogged error
	if len(result.Leftovers) > 0 {
		unlogged = errors.Join(unlogged, r.guard.Note(ctx, "leftovers.ended", result.leftoverNote()))
	}
	if result.ChangedMore {
		unlogged = errors.Join(unlogged,
			r.guard.Note(ctx, "changes.incomplete", "more files may have changed than the result lists"))
	}
	if result.EffectsMore && result.traced {
		unlogged = errors.Join(unlogged, r.guard.Note(ctx, "trace.incomplete", traceIncomplete))
	}
	outcome := tools.Result{Err: failure, Exit: new(result.Status()),
		Changed: result.Changed, Changes: result.changes, Effects: r.loggedEffects(result)}
	outcome.IsStaged = r.sandbox.branch != nil
	if r.changes.over == nil { // or else they were undone
		outcome.Usage = r.changes.charged
	}
	outcome.Size, outcome.Digest = r.output.summary()
	if exit, ok := errors.AsType[*ExitError](failure); ok {
		// Its explanations quote the output, which the log never holds.
		outcome.Err = errors.New(exit.brief())
	}
	// An ExitError is often expected, and must not hide that the log is incomplete.
	// End returns outcome.Err itself, unless it has a failure of its own to add.
	if err := r.op.End(outcome); unlogged != nil || !errors.Is(outcome.Err, err) {
		return errors.Join(err, unlogged)
	}
	return failure
}

// end gives up all that the run holds.
func (r *run) end(result *Result, err error) {
	r.result, r.err = result, err
	r.stop(nil)
	closeAll(r.cmd.theirs)
	r.disconnect()
	for _, remove := range r.unpublish {
		remove()
	}
	r.sandbox.release()
	r.cmd.runner.leave(r.task)
	close(r.done)
	r.unhold()
}
