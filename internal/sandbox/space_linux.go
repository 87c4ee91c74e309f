package sandbox

import (
	"fmt"
	"slices"
	"sync"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

const maxIdleRunners = 4

// A Space is a private view of the machine, with its own temporary folder, home
// and loopback, which its commands share. It is safe for concurrent use.
//
// It does not protect against:
//   - a hard link to a protected file, made beforehand;
//   - a protected path that the host replaces or adds while a command runs,
//     for the moment until its mount is restored;
//   - a new read-only path, until the command that made it ends;
//   - a socket that the host makes in a writable mount while a command runs,
//     below Landlock version 9 or beneath /tmp;
//   - control sequences that a command writes to a terminal;
//   - in the basic tier, the gaps that were accepted;
//   - bugs in the kernel.
type Space struct {
	expected  map[string]kernel.FileID
	landlock  kernel.Ruleset
	maxIdle   int
	keeper    *keeper
	protector *protector
	sockets   socketStock
	// lingers says that the keeper holds the watches too. Whoever closes them
	// last sleeps in the kernel, often for 10 to 20 ms, and that need not be the host.
	lingers bool

	// These are set in the basic tier.
	plan   *Plan
	mounts []wire.PinnedMount
	gaps   []string

	mu     sync.Mutex
	closed bool
	idle   []*peer
	masks  []string // in the basic tier, what rules must go around
	active map[*Process]bool
	busy   sync.WaitGroup // counts active
	once   sync.Once
}

// Open builds the space that plan describes. If the error is [ErrNoNamespaces],
// the basic tier may do.
func Open(plan Plan) (*Space, error) {
	if err := plan.validate(); err != nil {
		return nil, err
	}
	if err := Supported(); err != nil {
		return nil, err
	}
	abi, err := kernel.LandlockABI(plan.MaxLandlockABI)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	l, expected, err := resolve(&plan)
	if err != nil {
		return nil, err
	}
	s := &Space{expected: expected, landlock: kernel.Ruleset{ABI: abi}, maxIdle: maxIdle(&plan), active: map[*Process]bool{}}
	if plan.Basic != nil {
		err = s.openBasic(&plan, l)
	} else {
		err = s.openFull(&plan, l)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Space) openFull(plan *Plan, l wire.Layout) error {
	k, runner, err := startKeeper()
	if err != nil {
		return err
	}
	return s.fill(k, runner, plan, l)
}

// fill has k build the space that plan describes, or else ends it. The
// mounts are scanned while the root is built and the first runner enters it. Only
// a runner finds out whether /proc can be mounted.
func (s *Space) fill(k *keeper, runner *peer, plan *Plan, l wire.Layout) error {
	s.keeper, s.idle, s.landlock.Rules = k, []*peer{runner}, rulesFor(plan, l.Mounts)
	s.protector = newProtector(plan, l, s.landlock.ABI, s.keeper)
	var held []int
	// Whoever closes a space with overlays needs them unmounted.
	if w := &s.protector.index.watches; w.file != nil && l.Overlays == nil {
		held, s.lingers = []int{w.fd}, true
	}
	built := s.keeper.build(l, held...)
	var scan sync.WaitGroup
	scan.Go(func() { _ = s.protector.verify() }) // each command verifies again
	err := built()
	if err == nil {
		err = confine(runner, wire.RunnerSetup{Landlock: s.landlock})
	}
	if scan.Wait(); err != nil {
		s.close()
	}
	return err
}

// maxIdle keeps no runner if a listed program can be rebuilt: Landlock would go
// on allowing only the old file.
func maxIdle(plan *Plan) int {
	for _, m := range plan.Mounts {
		if !m.Fixed && slices.ContainsFunc(plan.Programs, func(name string) bool { return wire.Within(name, m.Path) }) {
			return 0
		}
	}
	return maxIdleRunners
}

// LandlockABI returns the version of Landlock that the space uses.
func (s *Space) LandlockABI() int { return s.landlock.ABI }

// Close kills every command, and returns when they and their runners are gone.
// Unless there are overlays, the keeper may take a moment more to die.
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
	s.busy.Wait() // they need the keeper to quarantine what they left

	if s.lingers {
		s.protector.close()
		s.keeper.abandon()
	} else {
		// Releasing watches and mounts each waits on the kernel, so do both at once.
		var closing sync.WaitGroup
		defer closing.Wait()
		closing.Go(s.protector.close)
		s.keeper.destroy()
	}
	for _, runner := range idle {
		runner.destroy()
	}
	s.sockets.close()
}

// takeRunner returns an idle runner, or else a new one.
func (s *Space) takeRunner(setup wire.RunnerSetup) (runner *peer, wasIdle bool, err error) {
	s.mu.Lock()
	if last := len(s.idle) - 1; last >= 0 && setup.MaxPids == 0 {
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
	runner, err = s.keeper.startRunner(setup)
	return runner, false, err
}

// release gives up a runner. Unless it is kept for another command, nothing in
// its namespace is left when release returns.
func (s *Space) release(runner *peer, reusable bool) {
	s.mu.Lock()
	keep := reusable && !s.closed && len(s.idle) < s.maxIdle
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
