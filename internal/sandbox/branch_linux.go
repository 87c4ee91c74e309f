package sandbox

import (
	"fmt"
	"slices"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

// Branch builds a space with the mounts of plan and these overlays, which has the
// private folders and the loopback of s, and ends when s does. If there are
// overlays, they must cover every writable mount but those with a Source. The
// host's files are then left as they are.
func (s *Space) Branch(plan Plan, overlays []Overlay) (*Space, error) {
	if s.isBasic() || plan.Basic != nil {
		return nil, fmt.Errorf("%w without namespaces", ErrNoOverlay)
	}
	for _, m := range plan.Mounts {
		covers := func(o Overlay) bool { return disk.Within(o.Folder, m.Path) }
		if overlays != nil && m.Write && m.Source == "" && (m.Create || !slices.ContainsFunc(overlays, covers)) {
			return nil, fmt.Errorf("%w: none covers %s", ErrNoOverlay, m.Path)
		}
	}
	branch, err := newSpace(plan, s.abi)
	if err != nil {
		return nil, err
	}
	branch.found.Overlays = overlays
	h, err := s.keeper.startHelper(wire.KeeperRequest{Branch: true})
	if err != nil {
		return branch.opened(err)
	}
	k, runner, err := greetKeeper(h, wire.KeeperSetup{IsBranch: true})
	if err == nil {
		err = branch.fill(k, runner)
	}
	return branch.opened(err)
}
