package sandbox

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

func (b *Basic) shm() string   { return path.Join(b.private, path.Base(wire.Shm)) }
func (b *Basic) notes() string { return path.Join(b.private, wire.SocketNotes) }

// openBasic builds a space with no namespaces.
func (s *Space) openBasic() (err error) {
	b := s.plan.Basic
	if b.private == "" {
		return errors.New("make a Basic with NewBasic")
	}
	setup := wire.BasicKeeperSetup{Private: b.private, Home: s.plan.HomeFiles, HomeLinks: map[string]string{}}
	for name, target := range s.found.Links {
		if disk.Within(b.Home(), name) {
			setup.HomeLinks[strings.TrimPrefix(name, b.Home())] = target
		}
	}
	if s.plan.Rules != nil {
		setup.Landlock = &kernel.Ruleset{ABI: s.abi, Rules: s.supervisorRules(), SharesNetwork: true}
	}
	if s.keeper, err = startBasicKeeper(setup); err != nil || s.plan.Rules == nil {
		return err
	}
	// Only a runner finds out whether commands can be supervised.
	runner, err := s.keeper.startRunner(s.runnerSetup(Command{}))
	if err == nil {
		s.idle = []*peer{runner}
	}
	return err
}

// supervisorRules bound what a supervisor can do for its commands, as a new root would.
func (s *Space) supervisorRules() []kernel.Rule {
	const read = kernel.MayRead | kernel.MayExecute | kernel.MayConnect
	_, rules := programRules(&s.plan)
	rules = append(rules,
		kernel.Rule{Path: "/proc", Rights: kernel.MayRead},
		kernel.Rule{Path: s.plan.Basic.private, Rights: read | kernel.MayChange},
		kernel.Rule{Path: s.plan.Rules.State, Rights: kernel.MayRead | kernel.MayChange})
	if dir := s.plan.Rules.Undo; dir != "" {
		rules = append(rules, kernel.Rule{Path: dir, Rights: kernel.MayRead | kernel.MayChange})
	}
	for _, name := range slices.Concat(kernel.Devices, terminalDevices) {
		rules = append(rules, kernel.Rule{Path: name, Rights: kernel.MayUseDevice})
	}
	for _, m := range s.found.Mounts {
		rule := kernel.Rule{Path: m.HostPath(), Rights: read}
		if m.Write {
			rule.Rights |= kernel.MayChange
		}
		if m.IsFile { // it may be absent, or be replaced
			rule.Path, _, _ = fileop.Nearest(disk.Host{}, rule.Path)
		}
		rules = append(rules, rule)
	}
	return rules
}

var terminalDevices = []string{"/dev/ptmx", "/dev/pts"}

// withoutNamespaces completes the setup of c's runner.
func (s *Space) withoutNamespaces(setup *wire.RunnerSetup, c Command) {
	b := s.plan.Basic
	setup.Basic = &wire.BasicSetup{Writable: []string{b.private}}
	read, rules := programRules(&s.plan)
	own := read | s.mayChange() | kernel.MayConnect
	rules = append(rules,
		kernel.Rule{Path: "/proc", Rights: kernel.MayRead},
		kernel.Rule{Path: b.Tmp(), Rights: own},
		kernel.Rule{Path: b.Home(), Rights: own})
	for _, m := range s.found.Mounts {
		switch {
		case m.Write:
			rules = append(rules, kernel.Rule{Path: m.HostPath(), Rights: read | s.mayChange()})
			setup.Basic.Writable = append(setup.Basic.Writable, m.HostPath())
		case s.plan.Rules != nil:
			rules = append(rules, kernel.Rule{Path: m.HostPath(), Rights: read})
		default:
			rules = append(rules, rulesAround(s.plan.Hidden, m.HostPath(), read)...)
		}
	}
	setup.Landlock.SharesNetwork = true

	if setup.Supervisor != nil {
		setup.Supervisor.Sockets = b.notes()
		setup.Supervisor.Shared = &supervisor.Shared{Shm: b.shm(),
			PrivatePrefix: path.Join(path.Dir(b.private), privatePrefix)}
		// Only the supervisor connects.
		setup.Landlock.OnlyPorts = true
		setup.Landlock.Rules = slices.Concat(rules, []kernel.Rule{{Path: b.shm(), Rights: own}})
		return
	}
	setup.Basic.Terminal = terminalOf(c.Stdout) != nil || terminalOf(c.Stderr) != nil
	setup.Sockets.TCP, setup.Sockets.Any = s.plan.Exposure.Online, s.has(gapNetwork)
	setup.Landlock.Rules = slices.Concat(rules, s.deviceRules())
	setup.Landlock.OnlyPorts, setup.Landlock.Ports = !setup.Sockets.Any, c.Ports
}

// deviceRules are for a command that opens devices by itself.
func (s *Space) deviceRules() (rules []kernel.Rule) {
	devices := kernel.Devices
	if s.has(gapTerminals) {
		devices = slices.Concat(devices, terminalDevices)
	}
	for _, name := range devices {
		rules = append(rules, kernel.Rule{Path: name, Rights: kernel.MayUseDevice})
	}
	if s.has(gapShm) {
		rules = append(rules, kernel.Rule{Path: wire.Shm, Rights: unix.LANDLOCK_ACCESS_FS_READ_FILE | kernel.MayChange})
	}
	return rules
}

// rulesAround give rights to the tree at name, but for what is hidden. Landlock can only
// add rights, so it has to go around.
func rulesAround(hidden []string, name string, rights uint64) []kernel.Rule {
	hidden = slices.DeleteFunc(slices.Clone(hidden), func(h string) bool { return !disk.Within(name, h) })
	switch {
	case len(hidden) == 0:
		return []kernel.Rule{{Path: name, Rights: rights}}
	case slices.Contains(hidden, name):
		return nil
	}
	rules := []kernel.Rule{{Path: name, Rights: kernel.MayList}}
	entries, _ := os.ReadDir(name) // what is left out stays closed
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink == 0 {
			rules = append(rules, rulesAround(hidden, path.Join(name, entry.Name()), rights)...)
		}
	}
	return rules
}

// checkDir refuses a working folder that a new root would not have.
func (s *Space) checkDir(dir string) error {
	leadsTo := func(name string) bool { return disk.Within(dir, name) }
	touches := func(name string) bool { return leadsTo(name) || disk.Within(name, dir) }
	isMounted := slices.ContainsFunc(s.found.Mounts, func(m wire.PinnedMount) bool { return touches(m.HostPath()) })
	if !s.isBasic() || isMounted || touches(s.plan.Basic.private) || slices.ContainsFunc(s.plan.Folders, leadsTo) {
		return nil
	}
	return &LookupError{Path: dir, IsDir: true, Err: unix.ENOENT}
}
