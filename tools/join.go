package tools

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
)

// join returns a scope that allows what held and wanted do, and the addition as a
// person would ask for it. named are the tools that were asked for by name; other
// tools of wanted are built-ins that its effects imply.
func join(
	held, wanted capability.Scope, named map[string]capability.Args,
) (capability.Scope, capability.Request, error) {
	added := requestFor(wanted.Effects())
	tools := map[string]capability.Args{}
	for _, name := range slices.Concat(held.Names(), wanted.Names()) {
		has, isHeld := held.Args(name)
		want, _ := wanted.Args(name)
		_, isNamed := named[name]
		switch {
		case strings.HasPrefix(name, capability.Reserved) && !slices.Contains(builtin.Names(), name): // an effect
		case isNamed && isHeld:
			tools[name] = joinArgs(has, want) // a token has only one entry for a tool
		case isHeld:
			tools[name] = has
		default:
			tools[name] = want
		}
		if isNamed {
			added.Tools[name] = maps.Clone(tools[name])
		}
	}
	effects, err := joinEffects(held.Effects(), wanted.Effects())
	if err != nil {
		return capability.Scope{}, added, err
	}
	scope, err := effects.Scope(tools)
	return scope, added, err
}

func requestFor(e capability.Effects) capability.Request {
	beyond := func(set, wider capability.PathSet) []string {
		return slices.DeleteFunc(set.Roots(), func(root string) bool { return slices.Contains(wider.Roots(), root) })
	}
	return capability.Request{
		Read: beyond(e.Read, e.Write), Edit: beyond(e.Write, e.Delete), Write: e.Delete.Roots(),
		AnyProgram: e.AnyProgram, Programs: e.Programs, Toolchains: e.Toolchains, Env: e.Env,
		Sockets: e.Sockets, Publish: e.Publish, Net: e.Net, Secrets: e.Secrets, Tools: map[string]capability.Args{},
	}
}

func joinEffects(a, b capability.Effects) (capability.Effects, error) {
	var errs []error
	paths := func(x, y capability.PathSet) capability.PathSet {
		roots := slices.Concat(x.Roots(), y.Roots())
		set, err := capability.NewPathSet(roots, slices.Concat(x.Exceptions(), y.Exceptions())...)
		errs = append(errs, err)
		return set
	}
	both := capability.Effects{
		Read:           paths(a.Read, b.Read),
		Write:          paths(a.Write, b.Write),
		Delete:         paths(a.Delete, b.Delete),
		AnyProgram:     a.AnyProgram || b.AnyProgram,
		Programs:       slices.Concat(a.Programs, b.Programs),
		Toolchains:     slices.Concat(a.Toolchains, b.Toolchains),
		ToolchainPaths: paths(a.ToolchainPaths, b.ToolchainPaths),
		Env:            slices.Concat(a.Env, b.Env),
		Sockets:        slices.Concat(a.Sockets, b.Sockets),
		Publish:        slices.Concat(a.Publish, b.Publish),
		Net:            slices.Concat(a.Net, b.Net),
		Secrets:        map[string][]string{},
	}
	for _, secrets := range []map[string][]string{a.Secrets, b.Secrets} {
		for name, rules := range secrets {
			both.Secrets[name] = slices.Concat(both.Secrets[name], rules)
		}
	}
	return both, errors.Join(errs...)
}

// joinArgs allows the calls of both. An argument that only one of them names becomes optional.
func joinArgs(has, want capability.Args) capability.Args {
	both := capability.Args{}
	for name, c := range has {
		if _, ok := want[name]; !ok && name != "*" {
			c = c.Optional()
		}
		both[name] = c
	}
	_, open := has["*"]
	for name, c := range want {
		switch held, ok := has[name]; {
		case name == "*":
			both[name] = c
		case ok:
			both[name] = held.Or(c)
		case !open:
			both[name] = c.Optional()
		}
	}
	return both
}
