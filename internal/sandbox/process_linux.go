package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/sandbox/wire"
)

// kernelLimitsPids reports whether each pid namespace has its own pid_max.
// Before Linux 6.14 there is one for the machine, and it must not be touched.
var kernelLimitsPids = sync.OnceValue(func() bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return err == nil && (major > 6 || major == 6 && minor >= 14)
})

// A Process is a command that has started, with all that it starts in turn.
type Process struct {
	space   *Space
	stdio   *stdio
	command Command
	record  *os.File // what the supervisor writes; nil if there is none
	done    chan struct{}
	aborted chan struct{}
	exit    Exit
	err     error

	check      atomic.Pointer[func() error]
	suspending atomic.Bool

	// telling is held while a request is sent, which must not reach the runner's
	// next command. It is not mu, so that a runner that does not read can be killed.
	telling sync.Mutex

	mu     sync.Mutex
	runner *peer // nil once it has been given up
	killed bool
	cause  error // why, if not for Kill
}

// Start starts a command. It fails with [ErrStale] only before it calls Check,
// unless the keeper dies meanwhile.
func (s *Space) Start(c Command) (*Process, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.found.checkCurrent(), s.checkDir(c.Dir)); err != nil {
		return nil, err
	}
	p := &Process{space: s, command: c, done: make(chan struct{}), aborted: make(chan struct{})}
	program, err := p.lookup(c)
	if err != nil {
		return nil, err
	}
	if c.Check != nil {
		err = c.Check(program)
	}
	if err == nil {
		err = s.admit(p)
	}
	if err != nil {
		p.releaseRunner(true)
		return nil, err
	}
	if err := p.start(c); err != nil {
		s.dismiss(p)
		return nil, err
	}
	return p, nil
}

func (c *Command) validate() error {
	hasNUL := func(s string) bool { return strings.ContainsRune(s, 0) }
	size := 0
	for _, s := range slices.Concat(c.Args, c.Env) {
		size += len(s)
	}
	switch {
	case len(c.Args) == 0 || c.Args[0] == "":
		return errors.New("the command names no program")
	case slices.ContainsFunc(c.Args, hasNUL) || slices.ContainsFunc(c.Env, hasNUL):
		return errors.New("an argument or variable of the command holds a NUL byte")
	case size > wire.MaxMessage/2:
		return syscall.E2BIG
	case !strings.HasPrefix(c.Dir, "/"):
		return fmt.Errorf("the command's folder %q is not absolute", c.Dir)
	case c.MaxProcesses < 0 || c.MaxMemory < 0:
		return errors.New("the command has a negative limit")
	}
	return nil
}

// lookup gets p a runner, and has that open the program.
func (p *Process) lookup(c Command) (Program, error) {
	request := wire.LookupRequest{Name: c.Args[0], Dir: c.Dir}
	for _, variable := range slices.Backward(c.Env) {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			request.Path = value
		}
	}
	for {
		runner, wasIdle, err := p.space.takeRunner(c)
		if err != nil {
			return Program{}, err
		}
		p.runner = runner
		a, fds, err := wire.Call(runner.conn, wire.RunnerRequest{Lookup: &request}, 1)
		if err == nil {
			program := Program{Path: a.Paths[0], Real: a.Paths[1]}
			if program.SHA256, err = digest(fds[0], program.Real); err == nil {
				return program, nil
			}
		}
		isDead := errors.Is(err, wire.ErrHelperGone)
		p.releaseRunner(!isDead)
		if !isDead || !wasIdle {
			return Program{}, err
		}
	}
}

func (p *Process) start(c Command) (err error) {
	conn := p.runner.conn
	request := wire.StartRequest{Args: c.Args, Env: c.Env}
	request.Limits = wire.SampledLimits{Processes: c.MaxProcesses - p.space.maxPids(c), Memory: c.MaxMemory}
	c.MayPrompt = c.MayPrompt && p.space.plan.Rules != nil
	if p.stdio, err = openStdio(c, conn); err == nil {
		request.Stdio, request.Place, request.Lease = p.stdio.slots, p.stdio.place, wire.Monotonic()+wire.LeaseTime
		var record []int
		if record, err = p.supervise(&request); err == nil {
			_, _, err = wire.Call(conn, wire.RunnerRequest{Start: &request}, 0,
				slices.Concat(p.stdio.theirs, record)...)
		}
		if err != nil {
			p.stdio.abandon()
		}
	}
	if err != nil {
		p.releaseRunner(false)
		_ = p.record.Close() // there may be none
		p.mu.Lock()
		defer p.mu.Unlock()
		return cmp.Or(p.cause, err)
	}
	p.stdio.relay(c.Observe)
	// It may just have ended.
	p.stdio.screen.follow(func(to wire.TermPlace) { _ = p.tell(wire.RunnerRequest{Move: to}) })
	go p.finish(conn, request.Limits)
	return nil
}

// finish clears up as soon as the command ends, whether or not anyone waits.
func (p *Process) finish(c *wire.Conn, limits wire.SampledLimits) {
	defer close(p.done)
	gone := make(chan struct{})
	go p.keepLease(gone)
	a, err := p.follow(c)
	close(gone)
	// A runner keeps its controlling terminal for good.
	killed := p.releaseRunner(err == nil && p.stdio.place == 0)
	p.exit.Report, p.err = p.readReport()
	p.space.dismiss(p)
	if a.Ended == nil {
		p.exit.Written = p.exit.BytesWritten()
		a.Ended = &wire.Ended{Status: syscall.WaitStatus(syscall.SIGKILL)}
		if killed {
			err = p.cause
		}
	}
	p.describe(*a.Ended, limits)
	if a.Ended.Passed == wire.PassedLease {
		err = errEvaded
	}
	isCut, streamErr := p.stdio.finish(p.aborted)
	p.exit.OutputCut = isCut
	p.err = errors.Join(err, p.err, streamErr)
}

func (p *Process) describe(end wire.Ended, limits wire.SampledLimits) {
	p.exit.Code, p.exit.User, p.exit.System = end.Status.ExitStatus(), end.User, end.System
	p.exit.Terminated, p.exit.Leftovers = end.Terminated, end.Leftovers
	if end.Status.Signaled() {
		p.exit.Signal = end.Status.Signal()
	}
	if p.space.maxPids(p.command) > 0 {
		p.exit.Processes.How = howPidMax
	}
	if limits.Processes > 0 {
		p.exit.Processes = Limit{howSampled, end.Passed == wire.PassedProcesses}
	}
	if limits.Memory > 0 {
		p.exit.Memory = Limit{howSampled, end.Passed == wire.PassedMemory}
	}
}

// releaseRunner reports whether the command was killed.
func (p *Process) releaseRunner(healthy bool) (killed bool) {
	p.telling.Lock()
	p.mu.Lock()
	runner, killed := p.runner, p.killed
	p.runner = nil
	p.mu.Unlock()
	p.telling.Unlock()
	p.space.release(runner, healthy && !killed && !p.space.needsOwnRunner(p.command))
	return killed
}

// Wait returns when the command and all that it started are gone, and its
// output has been written. An exit status is no error.
func (p *Process) Wait() (Exit, error) {
	<-p.done
	return p.exit, p.err
}

// Signal sends sig to the command's process group.
func (p *Process) Signal(sig syscall.Signal) error { return p.tell(wire.RunnerRequest{Signal: sig}) }

// Terminate sends SIGTERM to the command and all that it started, unless they
// are gone. It does not wait: call Kill if they last for [TerminateTime].
func (p *Process) Terminate() error { return p.tell(wire.RunnerRequest{Terminate: true}) }

// tell sends the runner a request about the command.
func (p *Process) tell(request wire.RunnerRequest) error {
	p.telling.Lock()
	defer p.telling.Unlock()
	p.mu.Lock()
	runner := p.runner
	p.mu.Unlock()
	if runner == nil || wire.Send(runner.conn, request) != nil {
		return os.ErrProcessDone
	}
	return nil
}

// Kill ends the command and all that it started. It does not wait.
func (p *Process) Kill() { p.abort(nil) }

// abort kills the runner, which takes its namespace with it, or else leaves the
// rest to the keeper.
func (p *Process) abort(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.killed {
		return
	}
	p.killed, p.cause = true, cause
	close(p.aborted)
	if p.runner != nil {
		p.runner.handle.Kill()
	}
}

// How limits are held.
const (
	howPidMax  = "pid_max of the command's own pid namespace"
	howSampled = "sampled every 20 ms, and killed when over"
)
