package sandbox

import (
	"path/filepath"
	"slices"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

// loaders match the dynamic loader, which the kernel executes for most programs.
var loaders = []string{"/lib*/ld-*.so*", "/lib/*-linux-*/ld-*.so*"}

// programRules returns the rights that go with reading, and the rules for a
// list of programs.
func programRules(plan *Plan) (read uint64, rules []kernel.Rule) {
	if !plan.OnlyPrograms {
		return kernel.MayRead | kernel.MayExecute, nil
	}
	for _, program := range plan.Programs {
		rules = append(rules, kernel.Rule{Path: program, Rights: kernel.MayExecute})
	}
	for _, pattern := range loaders {
		matches, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, loader := range matches {
			if loader, err := filepath.EvalSymlinks(loader); err == nil {
				rules = append(rules, kernel.Rule{Path: loader, Rights: kernel.MayExecute})
			}
		}
	}
	return kernel.MayRead, rules
}

// rootRules repeat in Landlock what the mounts of a new root allow, and add what they
// cannot say: which programs run, and which sockets answer.
func (s *Space) rootRules() []kernel.Rule {
	read, rules := programRules(&s.plan)
	rules = append(rules,
		kernel.Rule{Path: "/", Rights: kernel.MayList},
		kernel.Rule{Path: "/proc", Rights: kernel.MayRead},
		kernel.Rule{Path: "/dev", Rights: kernel.MayUseDevice})
	for _, dir := range wire.PrivateFolders {
		rights := read | s.mayChange()
		// A right to a folder reaches the mounts beneath it.
		holds := func(m wire.PinnedMount) bool { return disk.Within(dir, m.Path) }
		if !slices.ContainsFunc(s.found.Mounts, holds) && (dir != wire.Home || s.plan.HomeAt == "") {
			rights |= kernel.MayConnect
		}
		if !wire.InsideMount(dir, s.found.Mounts) {
			rules = append(rules, kernel.Rule{Path: dir, Rights: rights})
		}
	}
	for _, m := range s.found.Mounts {
		rights := read
		if m.Write {
			rights |= s.mayChange()
		}
		rules = append(rules, kernel.Rule{Path: m.Path, Rights: rights})
	}
	return rules
}

// mayChange returns the rights of a command to what is writable. A supervised one has
// none, so that a call which is missed fails.
func (s *Space) mayChange() uint64 {
	if s.plan.Rules != nil {
		return 0
	}
	return kernel.MayChange
}
