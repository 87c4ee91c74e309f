package sandbox

import (
	"fmt"
	"runtime"
	"slices"
)

// Branch builds a space with the mounts of plan and these overlays, which has the
// private folders and the loopback of s, and ends when s does. If there are
// overlays, they must cover every writable mount but those with a Source. The
// host's files are then left as they are.
func (s *Space) Branch(plan Plan, overlays []Overlay) (*Space, error) {
	if err := plan.validate(); err != nil {
		return nil, err
	}
	if s.isBasic() || plan.Basic != nil {
		return nil, fmt.Errorf("%w in the basic sandbox", ErrNoOverlay)
	}
	for _, m := range plan.Mounts {
		covers := func(o Overlay) bool { return within(m.Path, o.Folder) }
		if overlays != nil && m.Write && m.Source == "" && (m.Create || !slices.ContainsFunc(overlays, covers)) {
			return nil, fmt.Errorf("%w: none covers %s", ErrNoOverlay, m.Path)
		}
	}
	l, expected, err := resolve(&plan)
	if err != nil {
		return nil, err
	}
	l.Overlays = overlays
	h, err := s.supervisor.startHelper(spaceRequest{Branch: true})
	if err != nil {
		return nil, err
	}
	b, err := newBlank(h, supervisorSetup{IsBranch: true})
	if err != nil {
		return nil, fmt.Errorf("building the sandbox: %w", err)
	}
	branch := &Space{expected: expected, landlock: ruleset{ABI: s.landlock.ABI}, active: map[*Process]bool{}}
	if err := branch.fill(b, &plan, l); err != nil {
		return nil, err
	}
	return branch, nil
}

// keepThread returns a way to run a function on a thread of its own. A supervisor
// takes one while that can still pass on all of its capabilities, to start branches.
func keepThread() func(func() error) error {
	locked, work, done := make(chan struct{}), make(chan func() error), make(chan error)
	go func() {
		runtime.LockOSThread()
		close(locked)
		for f := range work {
			done <- f()
		}
	}()
	<-locked
	return func(f func() error) error {
		work <- f
		return <-done
	}
}
