package writlet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/fileop/guarded"
	"github.com/writlet/writlet/internal/stage"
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
	switch effect.Kind {
	case capability.EffectRead, capability.EffectWrite, capability.EffectDelete, capability.EffectExec:
		if effect.Target == "~" || strings.HasPrefix(effect.Target, "~/") {
			return fmt.Errorf(`%q: tools do not expand "~"; write the path out, or begin it with "./"`, effect.Target)
		}
	}
	planner := guarded.Planner(ctx, h.guard, stage.TreeOf(h.stage))
	switch effect.Kind {
	case capability.EffectRead:
		return checkFile(planner, fileop.Op{Verb: fileop.Read, Name: effect.Target})
	case capability.EffectWrite:
		return checkFile(planner, fileop.Op{Verb: fileop.Write, Name: effect.Target, All: true})
	case capability.EffectDelete:
		return checkFile(planner, fileop.Op{Verb: fileop.Remove, Name: effect.Target})
	case capability.EffectExec:
		return checkProgram(planner, effect.Target)
	}
	return planner.Check(effect)
}

// checkFile asks only about the grant. A folder can have one, though no file tool
// writes to a folder, or removes one by the name ".".
func checkFile(planner *fileop.Planner, op fileop.Op) error {
	_, err := planner.Decide(op)
	switch {
	case err == nil, errors.Is(err, capability.ErrDenied):
		return err
	case errors.Is(err, syscall.EISDIR), errors.Is(err, syscall.EINVAL):
		return nil
	}
	return &fs.PathError{Op: "resolve", Path: op.Name, Err: err}
}

func checkProgram(planner *fileop.Planner, name string) error {
	if filepath.Base(name) == name {
		found, err := exec.LookPath(name)
		if err != nil {
			return fmt.Errorf("program %q is not on PATH", name)
		}
		name = found
	}
	at := planner.Locate(name, true)
	if at.Err != nil && !disk.IsAbsent(at.Err) {
		return &fs.PathError{Op: "resolve", Path: name, Err: at.Err}
	}
	return planner.Check(capability.Effect{Kind: capability.EffectExec, Target: disk.ToToken(at.Path), Dir: at.IsDir()})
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
