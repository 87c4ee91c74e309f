package sandbox

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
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
	l.IsBranch, l.Overlays = true, overlays
	supervisor, err := s.supervisor.startBranch(l)
	if err != nil {
		return nil, err
	}
	protector := newProtector(&plan, l.Mounts, s.landlock.ABI, supervisor)
	protector.mu.Lock()
	defer protector.mu.Unlock()
	protector.overlaid = overlays != nil
	return &Space{
		expected: expected, landlock: ruleset{ABI: s.landlock.ABI, Rules: rulesFor(&plan, l.Mounts)},
		supervisor: supervisor, protector: protector, active: map[*Process]bool{},
	}, nil
}

func (s *supervisor) startBranch(l layout) (*supervisor, error) {
	h, err := s.startHelper(spaceRequest{Branch: true})
	if err != nil {
		return nil, err
	}
	if _, _, err = call(h.conn, l, 0); err != nil {
		h.destroy()
		if reason, ok := strings.CutPrefix(err.Error(), ErrNoOverlay.Error()); ok {
			return nil, fmt.Errorf("%w%s", ErrNoOverlay, reason)
		}
		return nil, fmt.Errorf("building the sandbox: %w", err)
	}
	return &supervisor{helper: h}, nil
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
