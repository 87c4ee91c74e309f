package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/toolchain"
)

func validateFlow(req capability.Request) error {
	for _, l := range req.Flow {
		then := l.Then
		err := Validate(then)
		switch {
		case len(then.Read)+len(then.Deny)+len(then.Unprotect)+len(then.Env) > 0 || then.Toolchains != nil:
			err = errors.New("then has no say in what is read: remove read, deny, unprotect, env and toolchains")
		case !then.Limits.IsZero() || then.TTL != 0 || len(then.Flow)+len(then.Vouch) > 0:
			err = errors.New("then says only what may be done: put limits and labels outside it")
		case err == nil:
			from := l.From
			from.Files = slices.Repeat([]string{"/"}, min(1, len(from.Files))) // the real ones need the machine
			_, err = capability.Scope{}.WithFlow([]capability.FlowRule{{Name: l.Name, From: from}}, nil)
			err = cmp.Or(errors.Unwrap(err), err, checkEach("", l.From.Files, checkPath))
		}
		if err != nil {
			return inLabel(l, err)
		}
	}
	if _, err := (capability.Scope{}).WithFlow(nil, req.Vouch); err != nil {
		return &Error{"", "vouch", err}
	}
	return nil
}

func inLabel(l capability.Label, err error) error {
	return &Error{"flow", l.Name, fmt.Errorf("the label %.64q: %w", l.Name, err)}
}

// withFlow gives a scope the request's labels and vouchers. The tools that they read must be in held:
// one that is misspelt would leave the one that was meant unlabelled.
func (r *Resolver) withFlow(
	scope capability.Scope, req capability.Request, held capability.Scope,
) (capability.Scope, error) {
	var rules []capability.FlowRule
	for _, l := range req.Flow {
		from, err := r.source(l.From, held)
		if err != nil {
			return scope, inLabel(l, err)
		}
		then, err := r.then(l.Then)
		if err != nil {
			return scope, inLabel(l, err)
		}
		rules = append(rules, capability.FlowRule{Name: l.Name, From: from, Then: then, Deny: l.Deny})
	}
	for _, v := range req.Vouch {
		if !hasTool(held, v.Tool) {
			err := fmt.Errorf("the kind %q comes from %.80q, which is not granted", v.Kind, v.Tool)
			return scope, &Error{"vouch", v.Kind, err}
		}
	}
	return scope.WithFlow(rules, req.Vouch)
}

func (r *Resolver) source(s capability.Source, held capability.Scope) (capability.Source, error) {
	paths, tools := s.Files, s.Tools
	s.Files, s.Tools = nil, nil
	for _, path := range paths {
		root, err := r.Root(path)
		if err != nil {
			return s, err
		}
		// What is absent now, or a file, may be a folder by the time that it is read.
		s.Files = append(s.Files, strings.TrimSuffix(root, "/")+"/")
	}
	for _, name := range tools {
		isUnheld := func(name string) bool { return !hasTool(held, name) }
		names := slices.DeleteFunc([]string{name, capability.Reserved + name}, isUnheld)
		switch {
		case len(names) == 0:
			return s, fmt.Errorf("from names %.80q, which is not granted; correct the name, or remove it", name)
		case s.Except && names[0] != builtin.ShortName(names[0]):
			const format = "the built-in %q counts by its effects, so except its files or hosts"
			return s, fmt.Errorf(format, builtin.ShortName(name))
		}
		s.Tools = append(s.Tools, names[0])
	}
	return s, nil
}

// then has no protections, and implies no built-in tool: it only ever narrows a scope that has those.
func (r *Resolver) then(req capability.Request) (capability.Scope, error) {
	policyFile := r.PolicyFile
	r.PolicyFile = ""
	files, err := r.files(req)
	r.PolicyFile = policyFile
	if err != nil {
		return capability.Scope{}, err
	}
	e, err := r.effects(req, files, nil)
	if err != nil {
		return capability.Scope{}, err
	}
	e.Read, e.AnyProgram = capability.PathSet{}, req.Exec || req.AnyProgram
	if !e.AnyProgram && len(req.Programs) > 0 {
		e.Programs, err = r.programs(req.Programs, toolchain.NewHost(r.Workspace), func(string) bool { return true })
		if err != nil {
			return capability.Scope{}, err
		}
	}
	tools := map[string]capability.Args{}
	maps.Copy(tools, req.Tools)
	for name, args := range tools {
		if args == nil {
			tools[name] = capability.AnyArgs()
		}
	}
	for _, name := range req.Without {
		never := capability.AllOf(capability.Exact(true), capability.Exact(false))
		tools[capability.Reserved+builtin.ShortName(name)] = capability.Args{builtin.Removed: never}
	}
	return e.Scope(tools)
}
