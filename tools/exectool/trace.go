package exectool

import (
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/tools"
)

// traced returns the effects of a traced command: its program, and those of its
// uses that the token allows. Private folders and caches are in no grant.
func (r *run) traced(uses []sandbox.Use) []capability.Effect {
	if !r.cmd.Trace {
		return nil
	}
	effects := []capability.Effect{r.program.Effect}
	programs, _ := capability.NewPathSet(r.site.effects.Programs) // they are a token's
	for _, use := range uses {
		e := capability.Effect{Target: use.Path, Dir: use.IsDir}
		allowed := r.site.canRead(use.Path, use.IsDir) && !r.site.isOwn(use.Path)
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
