package sandbox

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

const maxIdleRunners = 4

// A Space is a private view of the machine, with its own temporary folder, home
// and loopback, which its commands share. It is safe for concurrent use.
//
// It does not protect against:
//   - looking up names, sizes and times inside a mount, or without namespaces anywhere;
//   - control sequences that a command writes to a terminal;
//   - the gaps that were accepted;
//   - bugs in the kernel.
type Space struct {
	plan    Plan
	found   found
	abi     int
	gaps    []string
	keeper  *keeper
	sockets socketStock

	mu     sync.Mutex
	closed bool
	idle   []*peer
	served map[netip.AddrPort]netip.AddrPort // as in [supervisor.Command]
	active map[*Process]bool
	busy   sync.WaitGroup // counts active
	once   sync.Once
}

// Open builds the space that plan describes. If the error is [ErrNoNamespaces] or
// [ErrNoSupervisor], a plan that does without may do.
func Open(plan Plan) (*Space, error) { return Prepare(plan.Basic).Open(plan) }

// An Opening is a space whose helpers are starting, which takes about as long as to make its
// plan. They are given nothing of the host's until Open.
type Opening struct {
	basic *Basic
	// start returns the helpers. It is nil if there are none, or once they have been taken.
	start func() (k *keeper, runner *peer, err error)
}

// Prepare begins to open a space whose [Plan.Basic] will be basic. Call Open or Abandon.
func Prepare(basic *Basic) *Opening {
	o := &Opening{basic: basic}
	if basic == nil && Supported() == nil {
		var k *keeper
		var runner *peer
		var err error
		var starting sync.WaitGroup
		starting.Go(func() { k, runner, err = startKeeper() })
		o.start = func() (*keeper, *peer, error) {
			starting.Wait()
			o.start = nil
			return k, runner, err
		}
	}
	return o
}

// Abandon returns when the helpers are gone. After Open it does nothing.
func (o *Opening) Abandon() {
	if o.start == nil {
		return
	}
	if k, runner, err := o.start(); err == nil {
		k.destroy()
		runner.destroy()
	}
}

// Open is the rest of the function [Open]. Call it once.
func (o *Opening) Open(plan Plan) (*Space, error) {
	defer o.Abandon()
	if plan.Basic != o.basic {
		return nil, errors.New("the plan is for another kind of space than was prepared")
	}
	if err := Supported(); err != nil {
		return nil, err
	}
	abi, err := kernel.LandlockABI(plan.MaxLandlockABI)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	s, err := newSpace(plan, abi)
	if err != nil {
		return nil, err
	}
	if plan.Basic != nil {
		return s.opened(s.openBasic())
	}
	k, runner, err := o.start()
	if err == nil {
		err = s.fill(k, runner)
	}
	return s.opened(err)
}

func newSpace(plan Plan, abi int) (*Space, error) {
	if err := plan.validate(); err != nil {
		return nil, err
	}
	s := &Space{plan: plan, abi: abi, active: map[*Process]bool{}, served: map[netip.AddrPort]netip.AddrPort{}}
	if err := s.found.resolve(&plan); err != nil {
		return s.opened(err)
	}
	at := situation{
		Exposure: plan.Exposure, abi: abi, shared: s.isBasic(), unsupervised: plan.Rules == nil,
		showsTmp: s.isBasic() && wire.InsideMount(plan.Basic.private, s.found.Mounts), boundTmp: plan.TmpBytes > 0,
	}
	var err error
	s.gaps, err = at.open()
	return s.opened(err)
}

// opened returns s, unless there is an error and it has to be closed.
func (s *Space) opened(err error) (*Space, error) {
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// fill has k build the space, and its first runner enter it. Only a runner finds out
// whether /proc can be mounted, and commands supervised.
func (s *Space) fill(k *keeper, runner *peer) error {
	s.keeper, s.idle = k, []*peer{runner}
	if err := k.build(s.found.Layout); err != nil {
		return err
	}
	return confine(runner, s.runnerSetup(Command{}))
}

func (s *Space) isBasic() bool { return s.plan.Basic != nil }

// Gaps returns the names of the gaps that the space has, all of them accepted.
func (s *Space) Gaps() []string { return slices.Clone(s.gaps) }

func (s *Space) has(gap string) bool { return slices.Contains(s.gaps, gap) }

// canKeepRunners is false if a listed program can be rebuilt: Landlock would go on
// allowing only the old file.
func (s *Space) canKeepRunners() bool {
	return !slices.ContainsFunc(s.plan.Mounts, func(m Mount) bool {
		return !m.Fixed &&
			slices.ContainsFunc(s.plan.Programs, func(name string) bool { return disk.Within(m.Path, name) })
	})
}

// LandlockABI returns the version of Landlock that the space uses.
func (s *Space) LandlockABI() int { return s.abi }

// Close kills every command, and returns when they and the helpers are gone.
func (s *Space) Close() error {
	s.once.Do(s.close)
	return nil
}

func (s *Space) close() {
	s.mu.Lock()
	idle := s.idle
	s.closed, s.idle = true, nil
	for p := range s.active {
		p.abort(ErrClosed)
	}
	s.mu.Unlock()
	s.busy.Wait()
	if s.keeper != nil {
		s.keeper.destroy()
	}
	for _, runner := range idle {
		runner.destroy()
	}
	s.sockets.close()
	s.found.removeUnwritten()
}

// takeRunner returns an idle runner, or else a new one.
func (s *Space) takeRunner(c Command) (runner *peer, wasIdle bool, err error) {
	s.mu.Lock()
	if last := len(s.idle) - 1; last >= 0 && !s.needsOwnRunner(c) {
		runner, s.idle = s.idle[last], s.idle[:last]
	}
	closed := s.closed
	s.mu.Unlock()
	switch {
	case runner != nil:
		return runner, true, nil
	case closed:
		return nil, false, ErrClosed
	}
	runner, err = s.keeper.startRunner(s.runnerSetup(c))
	return runner, false, err
}

// release gives up a runner. Unless it is kept for another command, nothing in
// its namespace is left when release returns.
func (s *Space) release(runner *peer, reusable bool) {
	s.mu.Lock()
	keep := reusable && !s.closed && len(s.idle) < maxIdleRunners && s.canKeepRunners()
	if keep {
		s.idle = append(s.idle, runner)
	}
	s.mu.Unlock()
	if !keep {
		s.keeper.dismiss(runner)
	}
}

// admit makes Close wait for p.
func (s *Space) admit(p *Process) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}
	s.active[p] = true
	s.busy.Add(1)
	return nil
}

func (s *Space) dismiss(p *Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.active, p)
	s.busy.Done()
}
