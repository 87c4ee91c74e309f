package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// errExposed ends a command that Landlock cannot keep from a new denied path.
var errExposed = errors.New("a denied path appeared in a folder that the command can read, and the basic sandbox cannot hide it; run the command again")

// openBasic prepares s for the basic tier.
func (s *Space) openBasic(plan *Plan, l wire.Layout) (err error) {
	if plan.Basic.private == "" {
		return errors.New("make a Basic with NewBasic")
	}
	at := situation{*plan.Basic, s.landlock.ABI, wire.InsideMount(plan.Basic.private, l.Mounts), plan.TmpBytes > 0}
	if s.gaps, err = at.open(); err != nil {
		return err
	}
	if s.keeper, err = startBasicKeeper(plan.Basic, l.Links); err != nil {
		return err
	}
	// A runner's rules depend on its command, so none is kept.
	s.plan, s.mounts, s.maxIdle, s.keeper.onShields = plan, l.Mounts, 0, s.noteMasks
	s.protector = newProtector(plan, l, s.landlock.ABI, s.keeper)
	return nil
}

func (s *Space) isBasic() bool { return s.plan != nil }

// Gaps returns the names of the gaps that the space has, all of them accepted.
func (s *Space) Gaps() []string { return slices.Clone(s.gaps) }

func (s *Space) has(gap string) bool { return slices.Contains(s.gaps, gap) }

// noteMasks takes the place of shields. Later commands get rules that go around
// the hidden paths of read-only mounts; one that is running cannot.
func (s *Space) noteMasks(want []wire.Shield) {
	var masks []string
	for _, w := range want {
		inWritable := func(m wire.PinnedMount) bool { return m.Write && wire.Within(w.Path, m.Path) }
		if w.Kind == wire.ShieldMask && !slices.ContainsFunc(s.mounts, inWritable) && !isSocket(w.Path) {
			masks = append(masks, w.Path)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.masks = masks
	for p := range s.active {
		for _, name := range masks {
			if slices.ContainsFunc(p.readable, func(dir string) bool { return wire.Within(name, dir) }) {
				p.abort(fmt.Errorf("%s: %w", name, errExposed))
			}
		}
	}
}

func isSocket(name string) bool {
	var st unix.Stat_t
	return unix.Lstat(name, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFSOCK
}

// basicSetupFor returns the setup of c's runner, and the paths of read-only
// mounts beneath which it can read everything.
func (s *Space) basicSetupFor(c Command) (setup wire.RunnerSetup, readable []string) {
	s.mu.Lock()
	masks := s.masks
	s.mu.Unlock()
	b := &wire.BasicSetup{
		Sockets:  kernel.SocketPolicy{Unix: s.landlock.ABI >= kernel.ABISockets || s.has(gapSockets), TCP: s.plan.Basic.Online, Any: s.has(gapNetwork)},
		Terminal: terminalOf(c.Stdout) != nil || terminalOf(c.Stderr) != nil,
		Writable: []string{s.plan.Basic.private},
	}
	read, rules := programRules(s.plan)
	rules = append(rules, s.machineRules(read)...)
	for _, m := range s.mounts {
		if m.Write {
			rules, b.Writable = append(rules, kernel.Rule{Path: m.HostPath(), Rights: read | kernel.MayChange}), append(b.Writable, m.HostPath())
			continue
		}
		whole, listed := carve(m.HostPath(), masks)
		for _, name := range whole {
			rules = append(rules, kernel.Rule{Path: name, Rights: read})
		}
		for _, name := range listed {
			rules = append(rules, kernel.Rule{Path: name, Rights: kernel.MayList})
		}
		readable = append(readable, whole...)
	}
	return wire.RunnerSetup{Basic: b, Landlock: kernel.Ruleset{
		ABI: s.landlock.ABI, Rules: rules, SharesNetwork: true, OnlyPorts: !b.Sockets.Any, Ports: c.Ports,
	}}, readable
}

// machineRules give what a new root would have of its own.
func (s *Space) machineRules(read uint64) []kernel.Rule {
	const device = kernel.MayRead | kernel.MayWrite | kernel.MayControl
	own := read | kernel.MayChange | kernel.MayConnect
	rules := []kernel.Rule{{Path: "/proc", Rights: kernel.MayRead}, {Path: s.plan.Basic.Tmp(), Rights: own}, {Path: s.plan.Basic.Home(), Rights: own}}
	for _, name := range wire.Devices {
		rules = append(rules, kernel.Rule{Path: name, Rights: device})
	}
	if s.has(gapTerminals) {
		rules = append(rules, kernel.Rule{Path: "/dev/ptmx", Rights: device}, kernel.Rule{Path: "/dev/pts", Rights: device})
	}
	if s.has(gapShm) {
		rules = append(rules, kernel.Rule{Path: wire.Shm, Rights: unix.LANDLOCK_ACCESS_FS_READ_FILE | kernel.MayChange})
	}
	return rules
}

// carve divides the tree at name into what holds none of masks, and the folders
// that lead to one. Landlock can only add rights, so it has to go around them.
func carve(name string, masks []string) (whole, listed []string) {
	masks = slices.DeleteFunc(slices.Clone(masks), func(mask string) bool { return !wire.Within(mask, name) })
	switch {
	case len(masks) == 0:
		return []string{name}, nil
	case slices.Contains(masks, name):
		return nil, nil
	}
	entries, _ := os.ReadDir(name) // what is left out stays closed
	listed = []string{name}
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink == 0 {
			w, l := carve(path.Join(name, entry.Name()), masks)
			whole, listed = append(whole, w...), append(listed, l...)
		}
	}
	return whole, listed
}

// checkDir refuses a working folder that a new root would not have.
func (s *Space) checkDir(dir string) error {
	shown := slices.Concat(s.plan.Folders, []string{s.plan.Basic.private})
	for _, m := range s.mounts {
		if wire.Within(dir, m.HostPath()) || wire.Within(m.HostPath(), dir) {
			return nil
		}
	}
	if wire.Within(dir, s.plan.Basic.private) || slices.ContainsFunc(shown, func(name string) bool { return wire.Within(name, dir) }) {
		return nil
	}
	return &LookupError{Path: dir, IsDir: true, Err: unix.ENOENT}
}
