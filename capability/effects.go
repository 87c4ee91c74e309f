package capability

import (
	"maps"
	"strings"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/internal/urlrule"
)

// Effects are the effects of a scope as plain fields, for those who build one or have
// the kernel enforce it. To decide on one effect, use [Scope.CheckEffect].
type Effects struct {
	Read, Write, Delete PathSet

	// AnyProgram allows every program; Programs, those at or beneath its paths.
	AnyProgram bool
	Programs   []string
	// Toolchains names the presets that commands run with.
	Toolchains []string
	// ToolchainPaths can be read by commands, and not by file tools.
	ToolchainPaths PathSet

	// Sockets are paths, and Publish ports in decimal.
	Sockets, Publish []string

	Env     []string
	Net     []string            // rules, as [InURLs] takes them
	Secrets map[string][]string // by name, the rules for where each may go
}

// Effects returns the scope's effects.
func (s Scope) Effects() Effects {
	program := s.ruleFor(string(EffectExec), "program")
	_, anyProgram := program.(wildcard)
	e := Effects{
		Read:           pathsOf(s.ruleFor(string(EffectRead), "path")),
		Write:          pathsOf(s.ruleFor(string(EffectWrite), "path")),
		Delete:         pathsOf(s.ruleFor(string(EffectDelete), "path")),
		AnyProgram:     anyProgram,
		Programs:       pathsOf(program).Roots(),
		Toolchains:     textsOf(s.ruleFor(string(EffectExec), "toolchain")),
		ToolchainPaths: pathsOf(s.ruleFor(string(EffectExec), "read")),
		Env:            textsOf(s.ruleFor(string(EffectEnv), "name")),
		Sockets:        textsOf(s.ruleFor(string(EffectSocket), "path")),
		Publish:        textsOf(s.ruleFor(string(EffectPublish), "port")),
		Net:            rulesOf(s.ruleFor(string(EffectNet), "url")),
	}
	for name := range s.entries {
		if secret, ok := strings.CutPrefix(name, secretPrefix); ok {
			if e.Secrets == nil {
				e.Secrets = map[string][]string{}
			}
			e.Secrets[secret] = rulesOf(s.ruleFor(name, "url"))
		}
	}
	return e
}

// Scope returns the scope that has these effects and, beside them, these tools.
func (e Effects) Scope(tools map[string]Args) (Scope, error) {
	grants := map[string]Args{}
	for kind, set := range map[Kind]PathSet{EffectRead: e.Read, EffectWrite: e.Write, EffectDelete: e.Delete} {
		if len(set.roots) > 0 {
			grants[string(kind)] = Args{"path": InPaths(set)}
		}
	}
	if e.AnyProgram || len(e.Programs) > 0 {
		grants[string(EffectExec)] = e.execArgs()
	}
	for kind, values := range map[Kind][]string{EffectEnv: e.Env, EffectSocket: e.Sockets, EffectPublish: e.Publish} {
		if len(values) > 0 {
			grants[string(kind)] = Args{shapes[kind].target: OneOf(values...)}
		}
	}
	urls := map[string][]string{string(EffectNet): e.Net}
	for name, rules := range e.Secrets {
		urls[secretPrefix+name] = rules
	}
	for name, rules := range urls {
		if len(rules) > 0 {
			grants[name] = Args{"url": InURLs(rules...), "method": Anything().Optional()}
		}
	}
	for name := range tools {
		if isEffect(name) {
			return Scope{}, &Denial{Name: name, Rule: "a tool cannot have the name of an effect"}
		}
	}
	maps.Copy(grants, tools)
	return NewScope(grants)
}

func (e Effects) execArgs() Args {
	args := Args{"program": Anything()}
	if !e.AnyProgram {
		args["program"] = InPrograms(e.Programs...)
	}
	if len(e.Toolchains) > 0 {
		args["toolchain"] = OneOf(e.Toolchains...).Optional()
	}
	if len(e.ToolchainPaths.roots) > 0 {
		args["read"] = InPaths(e.ToolchainPaths).Optional()
	}
	return args
}

func pathsOf(r rule) PathSet {
	switch r := r.(type) {
	case pathRule:
		return r.PathSet
	case programRule:
		return r.PathSet
	}
	// As a root, "/" would be the whole tree and not that one path.
	return newPathSet(filter(textsOf(r), func(p string) bool { return isCleanPath(p) && p != "/" }), nil)
}

// rulesOf gives nothing for an exact URL: as a rule it would take in more.
func rulesOf(r rule) []string {
	set, _ := r.(urlSet)
	return mapped(set, urlrule.Rule.String)
}

func textsOf(r rule) []string {
	forms, _ := finite(r)
	var texts []string
	for _, form := range forms {
		if text, ok := strictjson.String(strictjson.Value(form)); ok {
			texts = append(texts, text)
		}
	}
	return texts
}
