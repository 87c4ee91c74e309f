package sandbox

import (
	"path/filepath"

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

// rulesFor repeats in Landlock what the mounts allow, and adds what they cannot
// say: which programs run, and which sockets and FIFOs answer.
func rulesFor(plan *Plan, mounts []wire.PinnedMount) []kernel.Rule {
	read, rules := programRules(plan)
	rules = append(rules, kernel.Rule{Path: "/", Rights: kernel.MayList}, kernel.Rule{Path: "/proc", Rights: kernel.MayRead}, kernel.Rule{Path: "/dev", Rights: kernel.MayRead | kernel.MayWrite | kernel.MayControl})
	for _, dir := range wire.PrivateFolders {
		if !wire.InsideMount(dir, mounts) {
			rules = append(rules, kernel.Rule{Path: dir, Rights: read | kernel.MayChange | kernel.MayConnect})
		}
	}
	for _, m := range mounts {
		rights := read
		if m.Write {
			rights |= kernel.MayChange
		}
		rules = append(rules, kernel.Rule{Path: m.Path, Rights: rights})
	}
	return rules
}
