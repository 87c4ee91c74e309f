package sandbox

import (
	"fmt"
	"slices"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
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
		covers := func(o Overlay) bool { return wire.Within(m.Path, o.Folder) }
		if overlays != nil && m.Write && m.Source == "" && (m.Create || !slices.ContainsFunc(overlays, covers)) {
			return nil, fmt.Errorf("%w: none covers %s", ErrNoOverlay, m.Path)
		}
	}
	l, expected, err := resolve(&plan)
	if err != nil {
		return nil, err
	}
	l.Overlays = overlays
	h, err := s.keeper.startHelper(wire.KeeperRequest{Branch: true})
	if err != nil {
		return nil, err
	}
	k, runner, err := greetKeeper(h, wire.KeeperSetup{IsBranch: true})
	if err != nil {
		return nil, err
	}
	branch := &Space{expected: expected, landlock: kernel.Ruleset{ABI: s.landlock.ABI}, active: map[*Process]bool{}}
	if err := branch.fill(k, runner, &plan, l); err != nil {
		return nil, err
	}
	return branch, nil
}
