package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// errExposed ends a command that Landlock cannot keep from a new denied path.
var errExposed = errors.New("a denied path appeared in a folder that the command can read, and the basic sandbox cannot hide it; run the command again")

// A basicSetup is what a runner without namespaces needs besides its rules.
type basicSetup struct {
	Sockets  socketPolicy
	Terminal bool     // open one before Landlock is in force
	Writable []string // where a command could replace a program
}

// openBasic prepares s for the basic tier.
func (s *Space) openBasic(plan *Plan, l layout) (err error) {
	if plan.Basic.private == "" {
		return errors.New("make a Basic with NewBasic")
	}
	at := situation{*plan.Basic, s.landlock.ABI, insideMount(plan.Basic.private, l.Mounts), plan.TmpBytes > 0}
	if s.gaps, err = at.open(); err != nil {
		return err
	}
	if s.supervisor, err = startKeeper(plan.Basic, l.Links); err != nil {
		return err
	}
	// A runner's rules depend on its command, so none is kept.
	s.plan, s.mounts, s.maxIdle, s.supervisor.onShields = plan, l.Mounts, 0, s.noteMasks
	s.protector = newProtector(plan, l, s.landlock.ABI, s.supervisor)
	return nil
}

func (s *Space) isBasic() bool { return s.plan != nil }

// Gaps returns the names of the gaps that the space has, all of them accepted.
func (s *Space) Gaps() []string { return slices.Clone(s.gaps) }

func (s *Space) has(gap string) bool { return slices.Contains(s.gaps, gap) }

// noteMasks takes the place of shields. Later commands get rules that go around
// the hidden paths of read-only mounts; one that is running cannot.
func (s *Space) noteMasks(want []shield) {
	var masks []string
	for _, w := range want {
		inWritable := func(m pinnedMount) bool { return m.Write && within(w.Path, m.Path) }
		if w.Kind == shieldMask && !slices.ContainsFunc(s.mounts, inWritable) && !isSocket(w.Path) {
			masks = append(masks, w.Path)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.masks = masks
	for p := range s.active {
		for _, name := range masks {
			if slices.ContainsFunc(p.readable, func(dir string) bool { return within(name, dir) }) {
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
func (s *Space) basicSetupFor(c Command) (setup runnerSetup, readable []string) {
	s.mu.Lock()
	masks := s.masks
	s.mu.Unlock()
	b := &basicSetup{
		Sockets:  socketPolicy{Unix: s.landlock.ABI >= abiSockets || s.has(gapSockets), TCP: s.plan.Basic.Online, Any: s.has(gapNetwork)},
		Terminal: terminalOf(c.Stdout) != nil || terminalOf(c.Stderr) != nil,
		Writable: []string{s.plan.Basic.private},
	}
	read, rules := programRules(s.plan)
	rules = append(rules, s.machineRules(read)...)
	for _, m := range s.mounts {
		if m.Write {
			rules, b.Writable = append(rules, rule{m.source(), read | mayChange}), append(b.Writable, m.source())
			continue
		}
		whole, listed := carve(m.source(), masks)
		for _, name := range whole {
			rules = append(rules, rule{name, read})
		}
		for _, name := range listed {
			rules = append(rules, rule{name, mayList})
		}
		readable = append(readable, whole...)
	}
	return runnerSetup{Basic: b, Landlock: ruleset{
		ABI: s.landlock.ABI, Rules: rules, SharesNetwork: true, OnlyPorts: !b.Sockets.Any, Ports: c.Ports,
	}}, readable
}

// machineRules give what a new root would have of its own.
func (s *Space) machineRules(read uint64) []rule {
	const device = mayRead | mayWrite | mayControl
	own := read | mayChange | mayConnect
	rules := []rule{{"/proc", mayRead}, {s.plan.Basic.Tmp(), own}, {s.plan.Basic.Home(), own}}
	for _, name := range devices {
		rules = append(rules, rule{name, device})
	}
	if s.has(gapTerminals) {
		rules = append(rules, rule{"/dev/ptmx", device}, rule{"/dev/pts", device})
	}
	if s.has(gapShm) {
		rules = append(rules, rule{shm, unix.LANDLOCK_ACCESS_FS_READ_FILE | mayChange})
	}
	return rules
}

// carve divides the tree at name into what holds none of masks, and the folders
// that lead to one. Landlock can only add rights, so it has to go around them.
func carve(name string, masks []string) (whole, listed []string) {
	masks = slices.DeleteFunc(slices.Clone(masks), func(mask string) bool { return !within(mask, name) })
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
		if within(dir, m.source()) || within(m.source(), dir) {
			return nil
		}
	}
	if within(dir, s.plan.Basic.private) || slices.ContainsFunc(shown, func(name string) bool { return within(name, dir) }) {
		return nil
	}
	return &LookupError{Path: dir, IsDir: true, Err: unix.ENOENT}
}

// enterBasic gives up all that a process can without namespaces.
func (r *runner) enterBasic(setup *runnerSetup) (err error) {
	if err := errors.Join(becomeReaper(), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)); err != nil {
		return err
	}
	if setup.Basic.Terminal {
		if r.terminal, err = openTerminal(); err != nil {
			return err
		}
		// With this rule /dev/stderr can be opened, and no other terminal.
		if name, err := os.Readlink(fdPath(r.terminal[1])); err == nil {
			setup.Landlock.Rules = append(setup.Landlock.Rules, rule{name, mayRead | mayWrite | mayControl})
		}
	}
	r.writable = setup.Basic.Writable
	return nil
}

// confineBasic confines the thread that will start the command.
func confineBasic(setup runnerSetup) error {
	// This needs CAP_SETPCAP. Without it, no_new_privs is what keeps a program
	// from gaining any capability, even as root.
	_ = narrowInheritance()
	if err := errors.Join(dropCaps(), forbidNewPrivileges()); err != nil {
		return err
	}
	for _, name := range setup.Basic.Writable {
		if err := unix.Access(name, unix.W_OK); os.Geteuid() == 0 && errors.Is(err, unix.EACCES) {
			return fmt.Errorf("writing to %s: %w", name, explainAccess(err))
		}
	}
	if err := setup.Landlock.enforce(); err != nil {
		return err
	}
	if err := filterSyscalls(); err != nil {
		return err
	}
	_, err := basicFilter(setup.Basic.Sockets, setup.Landlock.ABI).install(0)
	return err
}
