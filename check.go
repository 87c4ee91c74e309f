package writlet

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/hostpath"
	"github.com/writlet/writlet/tools"
)

// Check says whether the token in ctx allows an effect or a tool call, and does
// nothing. The name is as people see it, such as "fs.read" or "send_email", and
// args is a JSON object. Paths are resolved as they would be now. A built-in
// tool is checked with its effects, unless the token grants another tool of that
// name, which is then the one meant.
//
// A refusal matches [capability.ErrDenied]; any other error is bad input. Budgets
// and approvals are not consulted.
func (h *Host) Check(ctx context.Context, name string, args []byte) error {
	effect, isEffect, err := capability.ParseEffect(name, args)
	if err != nil {
		return err
	}
	if !isEffect {
		return h.checkTool(ctx, name, args)
	}
	if effect, err = h.locate(effect); err != nil {
		return err
	}
	return h.guard.Check(ctx, tools.Action{Effects: []tools.Effect{{Effect: effect}}})
}

func (h *Host) checkTool(ctx context.Context, name string, args []byte) error {
	if _, err := capability.ParseCall(name, args); err != nil {
		return err
	}
	if _, wrapped := tools.GrantFrom(ctx).Scope().Args(name); !wrapped || strings.HasPrefix(name, capability.Reserved) {
		for _, t := range h.Builtins() {
			if t.Name() == strings.TrimPrefix(name, capability.Reserved) {
				return t.Check(ctx, args)
			}
		}
	}
	return h.guard.Check(ctx, tools.Action{Tool: name, Args: args})
}

// locate turns the path or program that a person wrote into the one that is judged.
func (h *Host) locate(e capability.Effect) (capability.Effect, error) {
	resolve := hostpath.Real
	switch e.Kind {
	case capability.EffectRead, capability.EffectWrite:
	case capability.EffectDelete:
		resolve = hostpath.Entry
	case capability.EffectExec:
		if filepath.Base(e.Target) == e.Target {
			found, err := exec.LookPath(e.Target)
			if err != nil {
				return e, fmt.Errorf("program %q is not on PATH", e.Target)
			}
			e.Target = found
		}
	default:
		return e, nil
	}
	if e.Target == "~" || strings.HasPrefix(e.Target, "~/") {
		return e, fmt.Errorf(`%q: tools do not expand "~"; write the path out, or begin it with "./"`, e.Target)
	}
	path, info, err := resolve(h.guard.Workspace(), e.Target)
	e.Target, e.Dir = hostpath.ToToken(path), info != nil && info.IsDir()
	return e, err
}
