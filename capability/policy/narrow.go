package policy

import (
	"errors"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
)

// Narrow returns the scope of a child of parent that asks for req.
//
// The child inherits its parent's exceptions; its programs, if it asks with
// [capability.Exec]; its toolchains, unless it lists some; a worktree's git
// folder; and its constraints on the built-in tools and on tools with nil Args.
// An implied built-in that the parent lacks is left out. Anything else that the
// parent lacks is a [*capability.Denial] that names the excess.
func Narrow(parent capability.Scope, req capability.Request, workspace string) (capability.Scope, error) {
	r, err := newResolver(workspace)
	if err != nil {
		return capability.Scope{}, err
	}
	return r.narrow(parent, req)
}

func (r *resolver) narrow(parent capability.Scope, req capability.Request) (capability.Scope, error) {
	if err := validate(req); err != nil {
		return capability.Scope{}, err
	}
	if len(req.Unprotect) > 0 {
		return capability.Scope{}, item{"files.unprotect", req.Unprotect[0]}.wrap(errors.New("only an issuer can lift a protection; put this in the root policy"))
	}
	if err := checkNotBuiltins(parent, req); err != nil {
		return capability.Scope{}, err
	}
	held, repo := parent.Effects(), r.repository()
	files, err := r.files(req, repo)
	if err != nil {
		return capability.Scope{}, err
	}
	e, err := files.effects(req)
	if err == nil {
		e, err = withGitFolder(e, files, repo, &held)
	}
	if err == nil && runs(req) {
		err = r.narrowExec(&e, req, held, files)
	}
	if err != nil {
		return capability.Scope{}, err
	}
	want, err := e.Scope(inheritedTools(parent, req, e))
	if err != nil {
		return capability.Scope{}, err
	}
	return parent.Narrow(want)
}

// checkNotBuiltins explains why a parent that has a built-in lacks a tool of that name.
func checkNotBuiltins(parent capability.Scope, req capability.Request) error {
	for _, name := range builtin.Names() {
		short := shortName(name)
		if _, asked := req.Tools[short]; asked && !grants(parent, short) && grants(parent, name) {
			rule := "the parent has only the built-in of that name; " + builtin.HowToLimit(short)
			return &capability.Denial{Name: "delegating " + short, Rule: rule}
		}
	}
	return nil
}

func inheritedTools(parent capability.Scope, req capability.Request, e capability.Effects) map[string]capability.Args {
	names := parent.Names()
	tools := toolsOf(req, slices.DeleteFunc(builtin.Implied(e), func(name string) bool { return !slices.Contains(names, name) }))
	for name, args := range tools {
		if args == nil {
			tools[name], _ = parent.Args(name) // if the parent lacks it, Scope.Narrow says so
		}
	}
	return tools
}
