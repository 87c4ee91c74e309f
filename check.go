package writlet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/disk"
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
	scope, builtins := tools.GrantFrom(ctx).Scope(), h.Builtins()
	short, isReserved := strings.CutPrefix(name, capability.Reserved)
	i := slices.IndexFunc(builtins, func(t *tools.Tool) bool { return t.Name() == short })
	_, isWrapped := scope.Args(name)
	switch {
	case i >= 0 && (isReserved || !isWrapped):
		return builtins[i].Check(ctx, args)
	case isReserved:
		return h.guard.Check(ctx, tools.Action{Tool: name, Args: args})
	}
	// Whatever function the tool has, its calls are read as this one's would be.
	unused := func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }
	err := tools.WrapJSON(h.guard, name, unused).Check(ctx, args)
	_, hasBuiltin := scope.Args(capability.Reserved + name)
	if d, ok := errors.AsType[*capability.Denial](err); ok && d.Missing != nil && i >= 0 && hasBuiltin {
		d.Rule += "; that rule is for another tool of this name: " + builtin.HowToLimit(name)
	}
	return err
}

// locate turns the path or program that a person wrote into the one that is judged.
func (h *Host) locate(e capability.Effect) (capability.Effect, error) {
	resolve := disk.Resolve
	switch e.Kind {
	case capability.EffectRead, capability.EffectWrite:
	case capability.EffectDelete:
		resolve = disk.ResolveEntry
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
	at, err := resolve(disk.From(h.guard.Workspace(), e.Target))
	e.Target, e.Dir = disk.ToToken(at.Path), at.IsDir()
	return e, err
}
