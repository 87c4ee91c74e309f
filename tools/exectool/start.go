package exectool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// start takes a command through the guard and into the sandbox.
func start(c *Cmd) (*run, error) {
	if len(c.Args) == 0 || c.Args[0] == "" {
		return nil, errors.New("exectool: the command names no program")
	}
	if l := c.Limits; l.Time < 0 || l.Output < 0 || l.Processes < 0 || l.Memory < 0 {
		return nil, errors.New("exectool: a limit is negative")
	}
	r := &run{cmd: *c, latest: c.ctx, guard: c.runner.guard, done: make(chan struct{}), gone: make(chan struct{})}
	r.cmd.Args = slices.Clone(c.Args)
	// The sandbox, the record, what is staged and what stops the command must all be of one link.
	r.cmd.ctx = tools.Pinned(c.ctx)
	r.grant = tools.GrantFrom(r.cmd.ctx)
	// Nothing is built for a token that can run nothing.
	effects, err := r.guard.Effects(r.cmd.ctx)
	if err == nil && !effects.AnyProgram && len(effects.Programs) == 0 {
		err = &capability.Denial{
			Name: capability.EffectExec.String(), Target: c.Args[0], Rule: "no program is granted",
			Link: r.grant.ID(), Missing: new(capability.Programs(c.Args[0])),
		}
	}
	if err != nil {
		return nil, r.refuse(err)
	}
	if r.task, err = c.runner.enter(r.cmd.ctx, r.grant); err != nil {
		return nil, err
	}
	r.stopped, r.stop = context.WithCancelCause(context.Background())
	r.hold()
	if err := r.launch(); err != nil {
		close(r.gone)
		r.end(nil, r.failedToStart(err))
		return nil, r.err
	}
	r.isAfresh = r.takeAfresh()
	go r.supervise()
	return r, nil
}

// launch starts the command, in a new sandbox if the host's files have moved
// from under the old one.
func (r *run) launch() (err error) {
	if r.cmd.job != nil {
		if err := r.cmd.runner.reserveJob(r.task, r.cmd.job, r); err != nil {
			return err
		}
	}
	for range 2 {
		stale := r.sandbox
		r.sandbox, err = r.cmd.runner.confinementFor(r.cmd.ctx, r.task, stale)
		stale.release()
		if err != nil {
			return err
		}
		var proxied []string
		if proxied, err = r.connect(); err == nil {
			r.process, err = r.sandbox.space.Start(r.confined(proxied))
		}
		if !errors.Is(err, sandbox.ErrStale) || r.op != nil {
			break
		}
	}
	return err
}

func (r *run) confined(proxied []string) sandbox.Command {
	r.dir = absolute(r.workspace(), r.cmd.Dir)
	if resolved := realPath(r.workspace(), r.cmd.Dir); r.sandbox.canRead(resolved, true) {
		r.dir = resolved
	}
	var env []string
	env, r.passed = r.sandbox.environment(&r.cmd, r.dir, proxied)
	r.output.limit, r.output.onLimit = r.cmd.Limits.Output, func() { r.stop(errOutput) }
	return sandbox.Command{
		Args: r.cmd.Args, Env: env, Dir: r.dir, Check: r.begin, Observe: r.observe,
		Stdin: r.cmd.Stdin, Stdout: orDiscard(r.cmd.Stdout, 1), Stderr: orDiscard(r.cmd.Stderr, 2),
		MaxProcesses: r.cmd.Limits.Processes, MaxMemory: r.cmd.Limits.Memory,
		Ports: r.sandbox.portsFor(proxied), Trace: r.cmd.Trace, Approve: r.approve, Charge: r.charge,
		Call: r.call, Supply: r.sandbox.supply, Tell: r.tell, HasRoom: r.hasRoom,
		MayPrompt: !r.grant.MayAsk(), // or the keys are for approvals
	}
}

// discard is a stream that nobody wants. It is still read, to explain a failure.
type discard int

func (discard) Write(data []byte) (int, error) { return len(data), nil }

func orDiscard(w io.Writer, stream discard) io.Writer {
	if w == nil {
		return stream
	}
	return w
}

// begin asks the guard about the very file that the sandbox is about to start.
func (r *run) begin(program sandbox.Program) (err error) {
	if r.cmd.Trace && r.sandbox.unsupervised {
		return fmt.Errorf("%w: a trace needs a supervisor: %s", ErrUnavailable, r.sandbox.exposure.Why)
	}
	if len(r.sandbox.labels) > 0 && r.sandbox.unsupervised {
		return fmt.Errorf("%w: a token with labels needs a supervisor: %s", ErrUnavailable, r.sandbox.exposure.Why)
	}
	isHosts := r.sandbox.granted.Contains(program.Real, false) || !r.sandbox.isInPrivate(program.Real)
	if isHosts && !r.sandbox.canRead(program.Real, false) && !r.sandbox.isOwn(program.Real) {
		return &sandbox.LookupError{Path: program.Real, Err: syscall.EACCES}
	}
	r.program = tools.Effect{
		Effect: capability.Effect{Kind: capability.EffectExec, Target: program.Real},
		Digest: fmt.Sprintf("sha256:%x", program.SHA256),
	}
	action := r.action(r.program)
	describeInput(&action, r.cmd.Stdin)
	add := func(kind capability.Kind, targets []string) {
		for _, target := range targets {
			action.Effects = append(action.Effects, tools.Effect{Effect: capability.Effect{Kind: kind, Target: target}})
		}
	}
	add(capability.EffectEnv, r.passed)
	add(capability.EffectPublish, r.sandbox.effects.Publish)
	if r.sandbox.asks(capability.EffectSocket) {
		add(capability.EffectSocket, r.sandbox.effects.Sockets)
	}
	// A program reads dozens of files as it starts, so one question covers them all.
	if r.sandbox.asks(capability.EffectRead) {
		for _, root := range r.sandbox.read.Roots() {
			e := capability.Effect{Kind: capability.EffectRead, Target: disk.FromToken(root), Dir: isFolder(root)}
			if r.sandbox.canRead(e.Target, e.Dir) {
				action.Effects = append(action.Effects, tools.Effect{Effect: e})
			}
		}
	}
	// Closing the runner must also end a wait for approval.
	ctx, cancel := context.WithCancelCause(r.cmd.ctx)
	context.AfterFunc(r.stopped, func() { cancel(context.Cause(r.stopped)) })
	if r.op, err = r.guard.Begin(ctx, action); err != nil {
		return err
	}
	// A supervisor hears of no program that is the command itself.
	if r.sandbox.granted.Contains(program.Real, false) {
		if err := r.op.Does(capability.Effect{Kind: capability.EffectRead, Target: program.Real}); err != nil {
			return err
		}
	}
	if r.sandbox.keepsOld {
		if err := r.guard.Undo().Begin(); err != nil {
			return err
		}
	}
	r.publish()
	if r.network != nil {
		r.network.Start(r.op.Context())
	}
	return context.Cause(r.stopped)
}

// action describes the command. The values of its variables stay out of the
// log, but an approval is bound to them, and to whether its changes are staged.
func (r *run) action(program tools.Effect) tools.Action {
	logged := struct {
		Args  []string `json:"args"`
		Dir   string   `json:"dir,omitempty"`
		Env   []string `json:"env,omitempty"`
		Tier  Tier     `json:"tier,omitempty"`
		Gaps  []string `json:"gaps,omitempty"`
		Trace bool     `json:"trace,omitempty"`
	}{Args: r.cmd.Args, Dir: r.dir, Trace: r.cmd.Trace}
	if r.sandbox != nil {
		logged.Gaps = r.sandbox.space.Gaps()
		if name := r.sandbox.name(); name != TierFull {
			logged.Tier = name
		}
	}
	added := addedEnv(r.cmd.Env)
	for _, variable := range added {
		name, _, _ := strings.Cut(variable, "=")
		logged.Env = append(logged.Env, name)
	}
	var args strings.Builder
	encoder := json.NewEncoder(&args)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(logged) // strings always encode
	return tools.Action{
		Args: []byte(strings.TrimSpace(args.String())), Effects: []tools.Effect{program},
		State: func() (string, error) {
			return provenance.Digest(fmt.Appendf(nil, "%q %q %t", r.cmd.Args, added, r.sandbox.branch != nil)), nil
		},
		StateIsSecret: len(added) > 0,
	}
}

// refuse logs a denial that was found before the guard could be asked.
func (r *run) refuse(reason error) error {
	program := tools.Effect{Effect: capability.Effect{Kind: capability.EffectExec, Target: r.cmd.Args[0]}}
	return r.guard.Refuse(r.cmd.ctx, r.action(program), reason)
}

// failedToStart puts an error from the sandbox in the token's terms, and logs it.
func (r *run) failedToStart(err error) error {
	lookup, isLookup := errors.AsType[*sandbox.LookupError](err)
	swap, isSwap := errors.AsType[*sandbox.SwapError](err)
	if isSwap {
		err = swapDenial(swap)
	}
	switch {
	case r.op != nil:
		if isLookup {
			err = fmt.Errorf("starting %s: %w", lookup.Path, startHint(lookup))
		}
		return r.op.End(tools.Result{Err: err, Undone: true})
	case isSwap:
		return r.refuse(err)
	case errors.Is(err, ErrUnavailable):
		_ = r.refuse(err) // logged as a refusal, but it is not the token's
		return err
	case !isLookup:
		return err
	}
	if denial := r.explainLookup(lookup); denial != nil {
		return r.refuse(denial)
	}
	if lookup.IsDir {
		return &fs.PathError{Op: "chdir", Path: lookup.Path, Err: lookup.Err}
	}
	if errors.Is(lookup, fs.ErrNotExist) {
		return &exec.Error{Name: r.cmd.Args[0], Err: notFound{}}
	}
	return &exec.Error{Name: lookup.Path, Err: lookup.Err}
}

// swapDenial names no missing grant, so that it does not tell where a link leads.
func swapDenial(e *sandbox.SwapError) *capability.Denial {
	kind := capability.EffectRead
	if e.IsProgram {
		kind = capability.EffectExec
	}
	return &capability.Denial{Name: kind.String(), Target: e.Path, Rule: e.Reason()}
}

// startHint explains why a file that exists could not be executed.
func startHint(e *sandbox.LookupError) error {
	if errors.Is(e, fs.ErrNotExist) || errors.Is(e, fs.ErrPermission) {
		return fmt.Errorf("%w: its interpreter or loader is missing, or not granted", e.Err)
	}
	return e.Err
}

// notFound is the one error for a missing program, named by path or not.
type notFound struct{}

func (notFound) Error() string        { return "no such program" }
func (notFound) Is(target error) bool { return target == exec.ErrNotFound || target == fs.ErrNotExist }
