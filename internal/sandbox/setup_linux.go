package sandbox

import (
	"os"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

// needsOwnRunner reports whether c needs a runner that was made for it, and is good for no other.
func (s *Space) needsOwnRunner(c Command) bool {
	return s.maxPids(c) > 0 || c.Trace || s.isBasic() && s.plan.Rules == nil
}

// maxPids returns the limit on processes that the kernel is to hold.
func (s *Space) maxPids(c Command) int {
	if s.isBasic() || c.MaxProcesses == 0 || !kernelLimitsPids() {
		return 0
	}
	return c.MaxProcesses
}

func (s *Space) runnerSetup(c Command) wire.RunnerSetup {
	setup := wire.RunnerSetup{Landlock: kernel.Ruleset{ABI: s.abi}, MaxPids: s.maxPids(c), HostPid: os.Getpid()}
	if s.plan.Rules != nil {
		setup.Supervisor = &supervisor.Setup{
			Rules: *s.plan.Rules, Areas: s.areas(), OnlyPrograms: s.plan.OnlyPrograms, Programs: s.plan.Programs,
			LandlockABI: s.abi, Trace: c.Trace,
		}
	}
	setup.Sockets = kernel.SocketPolicy{Unix: s.abi >= kernel.ABISockets || s.has(gapSockets), Any: true}
	if s.isBasic() {
		s.withoutNamespaces(&setup, c)
	} else {
		setup.Landlock.Rules = s.rootRules()
	}
	return setup
}

// areas tell a supervisor where the host's files show.
func (s *Space) areas() []supervisor.Area {
	areas := []supervisor.Area{{Path: Tmp, IsOwn: true, Shadows: true},
		{Path: Home, IsOwn: true}, {Path: wire.Shm, IsOwn: true}}
	if s.isBasic() {
		areas = []supervisor.Area{
			{Path: s.plan.Basic.Tmp(), IsOwn: true}, {Path: s.plan.Basic.Home(),
				IsOwn: true}, {Path: s.plan.Basic.shm(), IsOwn: true},
		}
	}
	if s.plan.HomeAt != "" {
		areas = append(areas, supervisor.Area{Path: s.plan.HomeAt, IsOwn: true, Shadows: true})
	}
	for _, m := range s.found.Mounts {
		areas = append(areas, supervisor.Area{Path: m.Path, IsOwn: m.IsOwn, IsWritable: m.Write && !m.IsOwn})
	}
	return areas
}
