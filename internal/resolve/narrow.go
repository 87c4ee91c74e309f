package resolve

import (
	"errors"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
)

// Narrow is [Resolver.Narrow] for one request.
func Narrow(parent capability.Scope, req capability.Request, workspace string) (capability.Scope, error) {
	r, err := New(workspace)
	if err != nil {
		return capability.Scope{}, err
	}
	return r.Narrow(parent, req)
}

// Narrow returns the scope of a child of parent that asks for req. What the parent
// lacks is a [*capability.Denial], but for a built-in tool that is only implied.
func (r *Resolver) Narrow(parent capability.Scope, req capability.Request) (capability.Scope, error) {
	if err := Validate(req); err != nil {
		return capability.Scope{}, err
	}
	if len(req.Unprotect) > 0 {
		err := errors.New("only an issuer can lift a protection; put this in the root policy")
		return capability.Scope{}, &Error{"files.unprotect", req.Unprotect[0], err}
	}
	if len(req.Vouch) > 0 {
		err := errors.New("only an issuer can say what vouches for a value; put this in the root policy")
		return capability.Scope{}, &Error{"vouch", req.Vouch[0].Kind, err}
	}
	if err := checkNotBuiltins(parent, req); err != nil {
		return capability.Scope{}, err
	}
	files, err := r.files(req)
	if err != nil {
		return capability.Scope{}, err
	}
	held := parent.Effects()
	e, err := r.effects(req, files, &held)
	if err != nil {
		return capability.Scope{}, err
	}
	if Runs(req) {
		if err := r.narrowExec(&e, req, held, files); err != nil {
			return capability.Scope{}, err
		}
	}
	want, err := e.Scope(inheritedTools(parent, req, e))
	if err == nil {
		want, err = r.withFlow(want, req, parent)
	}
	if err != nil {
		return capability.Scope{}, err
	}
	return parent.Narrow(want)
}

// checkNotBuiltins explains why a parent that has a built-in lacks a tool of that name.
func checkNotBuiltins(parent capability.Scope, req capability.Request) error {
	for _, name := range builtin.Names() {
		short := builtin.ShortName(name)
		if _, asked := req.Tools[short]; asked && !hasTool(parent, short) && hasTool(parent, name) {
			rule := "the parent has only the built-in of that name; " + builtin.HowToLimit(short)
			return &capability.Denial{Name: "delegating " + short, Rule: rule}
		}
	}
	return nil
}

func hasTool(scope capability.Scope, name string) bool {
	_, ok := scope.Args(name)
	return ok
}

func inheritedTools(parent capability.Scope, req capability.Request, e capability.Effects) map[string]capability.Args {
	implied := slices.DeleteFunc(builtin.Implied(e), func(name string) bool { return !hasTool(parent, name) })
	tools := toolsOf(req, implied)
	for name, args := range tools {
		if args == nil {
			tools[name], _ = parent.Args(name) // if the parent lacks it, Scope.Narrow says so
		}
	}
	return tools
}
