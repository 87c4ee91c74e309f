package policy

import (
	"maps"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/resolve"
	"github.com/writlet/writlet/internal/urlrule"
)

// Unused returns a note for each grant that some work had no use for, given the
// effects that the work had and the tools that it called, named as in a token.
func (p *Policy) Unused(workspace string, effects []capability.Effect, tools []string) ([]Finding, error) {
	l, err := newLinter(p, workspace)
	if err != nil {
		return nil, err
	}
	u := usage{l, map[capability.Kind][]capability.Effect{}}
	for _, e := range effects {
		u.effects[e.Kind] = append(u.effects[e.Kind], e)
	}
	u.files()
	u.commands()
	u.urls("net.allow", l.req.Net, u.effects[capability.EffectNet])
	for _, name := range slices.Sorted(maps.Keys(l.req.Secrets)) {
		sent := slices.DeleteFunc(slices.Clone(u.effects[capability.EffectSecret]), func(e capability.Effect) bool {
			return e.Target != name
		})
		if len(sent) == 0 {
			u.unused(item{"secrets", name})
		} else {
			u.urls("secrets."+name+".hosts", l.req.Secrets[name], sent)
		}
	}
	for _, name := range without(slices.Sorted(maps.Keys(l.req.Tools)), tools) {
		if name == builtin.ShortName(name) {
			u.unused(toolItem(name))
		}
	}
	return l.sorted(), nil
}

type usage struct {
	*linter
	effects map[capability.Kind][]capability.Effect
}

func (u usage) unused(at item) {
	u.report(at, ruleUnused, SeverityNote, "remove it", "%s: %.200q was not used", at.section, at.name)
}

func (u usage) targets(kind capability.Kind) []string {
	var all []string
	for _, e := range u.effects[kind] {
		all = append(all, e.Target)
	}
	return all
}

func (u usage) files() {
	reads := append(u.targets(capability.EffectRead), u.targets(capability.EffectExec)...)
	changes := append(u.targets(capability.EffectWrite), u.targets(capability.EffectDelete)...)
	for _, g := range u.grants {
		switch changed := g.changes() && slices.ContainsFunc(changes, g.holds); {
		case changed:
		case !slices.ContainsFunc(reads, g.holds):
			u.unused(g.item)
		case g.changes():
			u.report(g.item, ruleUnused, SeverityNote, `move it under "read"`,
				"%s: %.200q was only read", g.section, g.name)
		}
	}
}

func (u usage) commands() {
	ran := u.targets(capability.EffectExec)
	if u.req.AnyProgram && len(ran) == 0 {
		u.unused(item{"exec", "programs"})
	}
	for _, name := range distinct(u.req.Programs) {
		roots, _ := u.Program(name, u.host) // it has been resolved once already
		if set := setOf(roots); !slices.ContainsFunc(ran, func(p string) bool { return set.Contains(p, false) }) {
			u.unused(item{"exec.programs", name})
		}
	}
	reads := resolve.HostPaths(u.targets(capability.EffectRead))
	for _, name := range distinct(u.req.Toolchains) {
		if !u.host.Uses(name, resolve.HostPaths(ran), reads) {
			u.unused(item{"exec.toolchains", name})
		}
	}
	for _, name := range without(distinct(u.req.Env), u.targets(capability.EffectEnv)) {
		u.unused(item{"exec.env", name})
	}
	for _, name := range distinct(u.req.Sockets) {
		if socket, _ := u.Socket(name); !slices.Contains(u.targets(capability.EffectSocket), socket) {
			u.unused(item{"exec.sockets", name})
		}
	}
}

func (u usage) urls(section string, texts []string, effects []capability.Effect) {
	var requests []urlrule.Rule
	for _, e := range effects {
		if e.Kind == capability.EffectSecret {
			e.Target = e.Host
		}
		if request, err := urlrule.Request(e.Method, e.Target); err == nil {
			requests = append(requests, request)
		}
	}
	texts = distinct(texts)
	for i, rule := range parseRules(texts) {
		if !slices.ContainsFunc(requests, func(r urlrule.Rule) bool { return r.Within([]urlrule.Rule{rule}) }) {
			u.unused(item{section, texts[i]})
		}
	}
}
