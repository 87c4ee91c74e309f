package exectool

import (
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/tools"
)

// traced returns the effects of a traced command: its program, and those of its
// uses that the token allows.
func (r *run) traced(uses []sandbox.Use) []capability.Effect {
	if !r.cmd.Trace {
		return nil
	}
	effects := []capability.Effect{r.program.Effect}
	programs, _ := capability.NewPathSet(r.site.effects.Programs) // they are a token's
	for _, use := range uses {
		e := capability.Effect{Target: use.Path, Dir: use.IsDir}
		allowed := r.site.canRead(use.Path, use.IsDir) && r.site.isHosts(use.Path)
		switch use.Verb {
		case sandbox.Read:
			e.Kind = capability.EffectRead
		case sandbox.Write:
			e.Kind, allowed = capability.EffectWrite, allowed && r.site.effects.Write.Contains(use.Path, use.IsDir)
		case sandbox.Delete:
			e.Kind, allowed = capability.EffectDelete, allowed && r.site.effects.Delete.Contains(use.Path, use.IsDir)
		case sandbox.Run:
			e.Kind, allowed = capability.EffectExec, allowed && (r.site.effects.AnyProgram || programs.Contains(use.Path, false))
		}
		if allowed && e != r.program.Effect {
			effects = append(effects, e)
		}
	}
	return effects
}

// isHosts reports whether commands find the host's own file at name. A grant of
// "/" does not show the host's /tmp.
func (s *site) isHosts(name string) bool {
	if s.basic != nil || !sandbox.IsPrivate(name) {
		return !s.isOwn(name)
	}
	return slices.ContainsFunc(slices.Concat(s.read.Roots(), s.writable.Roots(), s.toolchains.Roots()), func(root string) bool {
		return sandbox.IsPrivate(root) && (root == name || isFolder(root) && strings.HasPrefix(name+"/", root))
	})
}

// loggedTrace returns a trace as the result record has it, or nil if there is none.
func (r *run) loggedTrace(result *Result) (effects []tools.Effect) {
	for _, e := range result.Effects {
		if e == r.program.Effect {
			effects = append(effects, r.program)
		} else {
			effects = append(effects, tools.Effect{Effect: e})
		}
	}
	return effects
}
