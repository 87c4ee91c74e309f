package exectool

import (
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

// effects returns the command's program, and what it used. Without a trace, changes are
// left out: they have a list of their own.
func (r *run) effects(used []capability.Effect, isTraced bool) []capability.Effect {
	effects := []capability.Effect{r.program.Effect}
	for _, e := range used {
		switch {
		case e == r.program.Effect, !isTraced && e.Kind != capability.EffectRead &&
			e.Kind != capability.EffectSocket:
		case e.Facts != 0:
			effects = append(effects, e)
		case e.Kind == capability.EffectRead && !r.sandbox.canRead(e.Target, e.Dir): // a folder on the way to a grant
		// What it had made itself.
		case e.Kind == capability.EffectDelete && !r.sandbox.remove.Contains(e.Target, e.Dir):
		case e.Kind == capability.EffectExec && !r.sandbox.isListed(e.Target): // a helper of a listed program
		default:
			effects = append(effects, e)
		}
	}
	return effects
}

// changesIn returns the writes and deletions, as a trace would have them.
func (r *run) changesIn(used []capability.Effect) []capability.Effect {
	return slices.DeleteFunc(r.effects(used, true), func(e capability.Effect) bool {
		return e.Kind != capability.EffectWrite && e.Kind != capability.EffectDelete
	})
}

func (a *access) isListed(program string) bool {
	programs, _ := capability.NewPathSet(a.effects.Programs) // they are a token's
	return a.effects.AnyProgram || programs.Contains(program, false)
}

// loggedEffects returns them as the result record has them, or nil if the intent has them all.
func (r *run) loggedEffects(result *Result) (effects []tools.Effect) {
	if len(result.Effects) == 1 && !result.traced {
		return nil
	}
	effects = append(effects, r.program)
	for _, e := range result.Effects[1:] {
		effects = append(effects, tools.Effect{Effect: e})
	}
	return effects
}
