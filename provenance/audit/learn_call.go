package audit

import (
	"maps"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/internal/toolchain"
	"github.com/writlet/writlet/internal/urlrule"
	"github.com/writlet/writlet/provenance"
)

// What these build runs from the private /tmp, which no list of programs can name.
var compilers = []string{"c", "go", "rust"}

// learnExec returns the paths that commands can read without a file grant.
func (l *learner) learnExec(req *capability.Request) (capability.PathSet, error) {
	var programs, reads []string
	for _, u := range l.uses(capability.EffectExec, capability.EffectRead, capability.EffectEnv) {
		switch {
		case u.Kind == capability.EffectEnv:
			req.Env = append(req.Env, u.Target)
		case u.Kind == capability.EffectExec:
			programs = append(programs, disk.FromToken(u.Target))
		case u.byCommand:
			reads = append(reads, disk.FromToken(u.Target))
		}
	}
	req.Env = slices.Compact(req.Env)
	for kind, list := range map[capability.Kind]*[]string{
		capability.EffectSocket: &req.Sockets, capability.EffectPublish: &req.Publish,
	} {
		for _, u := range l.uses(kind) {
			*list = append(*list, u.Target)
		}
		*list = slices.Compact(*list)
	}
	if len(programs) == 0 {
		return capability.PathSet{}, nil
	}
	host := toolchain.NewHost(l.workspace)
	req.Toolchains = slices.DeleteFunc(toolchain.Names(), func(name string) bool {
		held := l.anyRoot(func(r *root) bool { return slices.Contains(r.effects.Toolchains, name) })
		return !held || !host.Uses(name, programs, reads)
	})
	isCompiler := func(name string) bool { return slices.Contains(compilers, name) }
	// Nor does a trace show the interpreter of a script in the workspace.
	inWorkspace := func(p string) bool { return atOrUnder(l.base, disk.ToToken(p)) }
	untraceable := slices.ContainsFunc(req.Toolchains, isCompiler) || slices.ContainsFunc(programs, inWorkspace)
	req.AnyProgram = untraceable && l.anyRoot(func(r *root) bool { return r.effects.AnyProgram })
	if !req.AnyProgram {
		req.Programs = l.programNames(host, slices.Compact(programs), req.Toolchains)
	}
	exec := capability.Request{AnyProgram: req.AnyProgram, Programs: req.Programs, Toolchains: req.Toolchains}
	scope, err := policy.Resolve(exec, l.workspace)
	return scope.Effects().ToolchainPaths, err
}

// programNames leaves out the helpers that come with the programs on PATH.
func (l *learner) programNames(host *toolchain.Host, programs, toolchains []string) []string {
	var names, named, unnamed []string
	for _, p := range programs {
		if name := host.NameOf(p); name != "" && name != "any" {
			names = append(names, name)
			named = append(named, p)
		} else {
			unnamed = append(unnamed, disk.ToToken(p))
		}
	}
	helpers, _ := capability.NewPathSet(host.Helpers(named, toolchains)) // at worst, they are listed
	files := grants{}
	for _, p := range unnamed {
		if len(named) == 0 || !helpers.Contains(p, false) {
			files[p] = false
		}
	}
	slices.Sort(names)
	for _, p := range l.spell(files) {
		if !strings.Contains(p, "/") {
			p = "./" + p
		}
		names = append(names, p)
	}
	return names
}

func (l *learner) learnNet(req *capability.Request) {
	req.Net = l.rulesFor(l.uses(capability.EffectNet), func(e capability.Effects) []string { return e.Net })
	secrets := map[string][]use{}
	for _, u := range l.uses(capability.EffectSecret) {
		name := u.Target
		u.Target = u.Host
		secrets[name] = append(secrets[name], u)
	}
	req.Secrets = map[string][]string{}
	for name, uses := range secrets {
		req.Secrets[name] = l.rulesFor(uses, func(e capability.Effects) []string { return e.Secrets[name] })
	}
}

// rulesFor returns a rule for each place that was reached, no wider than the
// token's own.
func (l *learner) rulesFor(uses []use, held func(capability.Effects) []string) []string {
	var outer, rules []urlrule.Rule
	for _, r := range l.roots {
		for _, text := range held(r.effects) {
			rule, _ := urlrule.Parse(text) // it came from a scope
			outer = append(outer, rule)
		}
	}
	for _, u := range uses {
		if request, err := urlrule.Request(u.Method, u.Target); err == nil && !request.Within(rules) {
			rule := l.ruleFor(u, request, outer)
			rules = slices.DeleteFunc(rules, func(r urlrule.Rule) bool { return r.Within([]urlrule.Rule{rule}) })
			rules = append(rules, rule)
		}
	}
	var texts []string
	for _, rule := range rules {
		texts = append(texts, rule.String())
	}
	return slices.Sorted(slices.Values(texts))
}

// ruleFor drops the path, which seldom repeats. For a command it drops the method
// too, since holding one to a method means opening its TLS.
func (l *learner) ruleFor(u use, request urlrule.Rule, outer []urlrule.Rule) urlrule.Rule {
	rule := request
	rule.Path = ""
	if u.byCommand || u.Kind == capability.EffectSecret {
		rule.Method = ""
	}
	i := slices.IndexFunc(outer, func(o urlrule.Rule) bool { return request.Within([]urlrule.Rule{o}) })
	if i >= 0 && !rule.Within(outer) {
		rule, _ = rule.Intersect(outer[i]) // both allow the request
	}
	for d := range l.denied {
		refused, err := urlrule.Request(d.Method, d.Target)
		if err == nil && d.Kind == capability.EffectNet && refused.Within([]urlrule.Rule{rule}) {
			return request // the wider rule would allow what was denied
		}
	}
	return rule
}

// A toolUse is the calls that were made to one tool.
type toolUse struct {
	calls    int
	args     map[string]*argumentUse
	withheld bool // all the arguments of some call are missing from the log
}

type argumentUse struct {
	calls  int
	values []string // in JSON; nil once they are too many, too long or unknown
}

// An argument is pinned to its values if they are this few and short.
const (
	fewValues  = 5
	shortValue = 80
)

func namesTool(c *chain, r *provenance.Record) bool {
	if c.err != nil {
		return len(r.Effects) == 0 && r.Tool != ""
	}
	_, granted := c.leaf().Scope.Args(r.Tool)
	return granted
}

func (l *learner) addTool(r *provenance.Record) {
	t := l.tools[r.Tool]
	if t == nil {
		t = &toolUse{args: map[string]*argumentUse{}}
		l.tools[r.Tool] = t
	}
	t.calls++
	t.withheld = t.withheld || r.WithheldArgs != nil
	members, _ := strictjson.Object(exactArgs(r)) // none, if they are left out
	for name, value := range members {
		t.see(name, string(value))
	}
	for name := range r.Withheld {
		t.see(name, "")
	}
}

func (t *toolUse) see(name, value string) {
	a := t.args[name]
	if a == nil {
		a = &argumentUse{values: []string{}}
		t.args[name] = a
	}
	a.calls++
	switch {
	case a.values == nil || slices.Contains(a.values, value):
	case value == "" || len(value) > shortValue || len(a.values) == fewValues:
		a.values = nil
	default:
		a.values = append(a.values, value)
	}
}

// learnTools leaves the built-in tools to follow from the effects.
func (l *learner) learnTools(req *capability.Request) {
	req.Tools = map[string]capability.Args{}
	for _, name := range slices.Sorted(maps.Keys(l.tools)) {
		if strings.HasPrefix(name, capability.Reserved) {
			continue
		}
		args := l.tools[name].constraints(l.heldArgs(name))
		if _, err := policy.Format(capability.Tool(name, args)); err != nil {
			l.note("the tool %.80q: %v", name, err)
		} else {
			req.Tools[name] = args
		}
	}
}

func (t *toolUse) constraints(held []capability.Args) capability.Args {
	if t.withheld && len(held) > 0 {
		return held[0]
	}
	if t.withheld {
		return capability.AnyArgs()
	}
	args := capability.Args{}
	for name, a := range t.args {
		oneOf := `{"constraint_type":"one_of","values":[` + strings.Join(a.values, ",") + "]}"
		c, err := capability.ParseConstraint([]byte(oneOf))
		// In place of a claim, a list of the values seen would give each tenant the others'.
		// So it would each conversation, in place of what is vouched for.
		had := heldConstraint(held, name)
		if err != nil || a.values == nil || name == "*" || hasClaim(had) || hasVouched(had) {
			c = had
		}
		if a.calls < t.calls && name != "*" {
			c = c.Optional()
		}
		args[name] = c
	}
	return args
}

func hasClaim(c capability.Constraint) bool {
	scope, err := capability.NewScope(map[string]capability.Args{"tool": {"argument": c}})
	return err == nil && len(scope.Claims()) > 0
}

// heldConstraint returns what any of the tokens allowed for an argument.
func heldConstraint(held []capability.Args, name string) capability.Constraint {
	either, found := capability.Anything(), false
	for _, args := range held {
		c, named := args[name]
		if _, open := args["*"]; !named && open {
			return capability.Anything()
		}
		if named && found {
			either = either.Or(c)
		} else if named {
			either, found = c, true
		}
	}
	return either
}
