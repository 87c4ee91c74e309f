package policy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/resolve"
	"github.com/writlet/writlet/internal/urlrule"
)

// effect compares one effect's entry, which base does not plainly subsume.
func (c *comparison) effect(name string, args capability.Args, held, asked capability.Effects) {
	kind := capability.Kind(name)
	secret, isSecret := strings.CutPrefix(name, secretPrefix)
	switch {
	case !laidOut(args):
		change := Change{Name: builtin.ShortName(name), Detail: fmt.Sprintf("%.400s", args)}
		change.Possible = grants(c.base.Scope, name)
		c.add(change)
	case kind == capability.EffectRead:
		c.paths(kind, "path", held.Read, asked.Read)
	case kind == capability.EffectWrite:
		c.paths(kind, "path", held.Write, asked.Write)
	case kind == capability.EffectDelete:
		c.paths(kind, "path", held.Delete, asked.Delete)
	case kind == capability.EffectExec:
		c.programs(held, asked)
		c.toolchains(held, asked)
	case kind == capability.EffectEnv:
		c.values(kind, "name", "the variable", without(asked.Env, held.Env))
	case kind == capability.EffectSocket:
		c.values(kind, "path", "the socket", without(asked.Sockets, held.Sockets))
	case kind == capability.EffectPublish:
		c.values(kind, "port", "the port", without(asked.Publish, held.Publish))
	case isSecret:
		c.secret(secret, held.Secrets[secret], asked.Secrets[secret])
	default:
		c.net(held.Net, asked.Net)
	}
}

func (c *comparison) values(kind capability.Kind, arg, what string, added []string) {
	for _, value := range added {
		example := c.example(kind, map[string]string{arg: value})
		c.add(Change{Name: kind.String(), Detail: fmt.Sprintf("%s %q", what, value), Example: example})
	}
}

// laidOut reports whether [capability.Effects] shows all that an entry allows. It
// may leave out an exact value, which only a token made by other means has.
func laidOut(args capability.Args) bool {
	for _, constraint := range args {
		if formOf(constraint).Type == "exact" {
			return false
		}
	}
	return true
}

// example returns the call, if it passes the wide side and fails the base.
func (c *comparison) example(kind capability.Kind, args map[string]string) *Call {
	data, _ := json.Marshal(args) // strings always encode
	e, _, err := capability.ParseEffect(kind.String(), data)
	if err != nil || c.wide.Scope.CheckEffect(e) != nil || c.base.Scope.CheckEffect(e) == nil {
		return nil
	}
	return &Call{kind.String(), data}
}

func (c *comparison) firstExample(kind capability.Kind, arg string, values []string) *Call {
	for _, value := range values {
		if call := c.example(kind, map[string]string{arg: value}); call != nil {
			return call
		}
	}
	return nil
}

func (c *comparison) paths(kind capability.Kind, arg string, held, asked capability.PathSet) {
	for _, gap := range pathGaps(held, asked) {
		example := c.firstExample(kind, arg, gap.samples)
		possible := example == nil && !gap.shown(held, asked)
		c.add(Change{Name: kind.String(), Detail: gap.detail, Example: example, Possible: possible})
	}
}

// A pathGap is a part of one path set that another may lack.
type pathGap struct {
	detail  string
	samples []string
}

func (g pathGap) shown(held, asked capability.PathSet) bool {
	return slices.ContainsFunc(g.samples, func(p string) bool { return gains(held, asked, p) })
}

func gains(held, asked capability.PathSet, p string) bool {
	return asked.Contains(p, false) && !held.Contains(p, false) || asked.Contains(p, true) && !held.Contains(p, true)
}

// pathGaps misses nothing: a path that held lacks is outside its roots, or under
// one of its exceptions.
func pathGaps(held, asked capability.PathSet) []pathGap {
	var gaps []pathGap
	var shared []string
	within := setOf(held.Roots())
	for _, root := range asked.Roots() {
		p, isFolder := splitRoot(root)
		switch {
		case !isFolder && !gains(held, asked, p), isFolder && asked.Covers(p) == capability.None:
		case isFolder && within.Covers(p) == capability.Whole:
			shared = append(shared, root)
		default:
			gaps = append(gaps, pathGap{fmt.Sprintf("%q", root), rootSamples(root)})
		}
	}
	kept := asked.Exceptions()
	isLifted := func(e capability.Exception) bool { return len(e.Unless) > 0 }
	firm := setOf([]string{"/"}, slices.DeleteFunc(asked.Exceptions(), isLifted)...)
	for _, e := range held.Exceptions() {
		touches := len(setOf(shared, e).Exceptions()) > 0
		keepsIt := func(k capability.Exception) bool { return keeps(k, e) }
		if touches && !slices.ContainsFunc(kept, keepsIt) && firm.Covers(resolve.Anchor(e)) != capability.None {
			gaps = append(gaps, exceptionGap(e, kept, shared))
		}
	}
	return gaps
}

func exceptionGap(e capability.Exception, others []capability.Exception, roots []string) pathGap {
	gap := pathGap{detail: "what falls under the " + e.String()}
	patterns := []string{e.Pattern}
	for _, other := range others {
		if other.Base == e.Base && other.Pattern == e.Pattern {
			lifts := without(other.Unless, e.Unless)
			gap.detail = fmt.Sprintf("%s, despite the %v", quoted(lifts, 3), e)
			patterns = append(lifts, patterns...)
		}
	}
	only := setOf([]string{"/"}, e)
	gap.samples = slices.DeleteFunc(patternSamples(e.Base, patterns, roots), func(p string) bool {
		return only.Contains(p, false)
	})
	return gap
}

// keeps reports whether k takes out all that e does.
func keeps(k, e capability.Exception) bool {
	return k.Base == e.Base && k.Pattern == e.Pattern && len(without(k.Unless, e.Unless)) == 0 &&
		k.Yields&^e.Yields == 0
}

// setOf is for roots and exceptions that came from a path set, and so are valid.
func setOf(roots []string, exceptions ...capability.Exception) capability.PathSet {
	set, _ := capability.NewPathSet(roots, exceptions...)
	return set
}

func splitRoot(root string) (p string, isFolder bool) {
	if root == "/" {
		return root, true
	}
	return strings.CutSuffix(root, "/")
}

func (c *comparison) programs(held, asked capability.Effects) {
	switch {
	case held.AnyProgram:
	case asked.AnyProgram:
		samples := []string{"/usr/bin/env", "/usr/bin/id", "/opt/example/program"}
		example := c.firstExample(capability.EffectExec, "program", samples)
		c.add(Change{Name: "exec", Detail: "any program", Example: example, Possible: example == nil})
	default:
		c.paths(capability.EffectExec, "program", setOf(held.Programs), setOf(asked.Programs))
	}
}

func (c *comparison) toolchains(held, asked capability.Effects) {
	if more := without(asked.Toolchains, held.Toolchains); len(more) > 0 {
		c.add(Change{Name: "toolchains", Detail: quoted(more, len(more))})
	}
	gaps := pathGaps(held.ToolchainPaths, asked.ToolchainPaths)
	if len(gaps) == 0 {
		return
	}
	detail := "commands reading " + gaps[0].detail
	if len(gaps) > 1 {
		detail += fmt.Sprintf(" and %d more", len(gaps)-1)
	}
	shown := slices.ContainsFunc(gaps, func(g pathGap) bool {
		return g.shown(held.ToolchainPaths, asked.ToolchainPaths)
	})
	c.add(Change{Name: "toolchains", Detail: detail, Possible: !shown})
}

func (c *comparison) net(held, asked []string) {
	for _, rule := range rulesBeyond(held, asked) {
		change := Change{Name: "net", Detail: fmt.Sprintf("%q", rule)}
		for method, url := range requestSamples(rule) {
			change.Example = c.example(capability.EffectNet, map[string]string{"method": method, "url": url})
			if change.Example != nil {
				break
			}
		}
		c.add(change)
	}
}

func (c *comparison) secret(name string, held, asked []string) {
	for _, rule := range rulesBeyond(held, asked) {
		change := Change{Name: "secret", Detail: fmt.Sprintf("%q sent to %q", name, rule)}
		for _, url := range requestSamples(rule) {
			change.Example = c.example(capability.EffectSecret, map[string]string{"name": name, "host": url})
			if change.Example != nil {
				break
			}
		}
		c.add(change)
	}
}

func rulesBeyond(held, asked []string) []urlrule.Rule {
	within := parseRules(held)
	return slices.DeleteFunc(parseRules(asked), func(r urlrule.Rule) bool { return r.Within(within) })
}

// parseRules is for rules that have been validated.
func parseRules(texts []string) []urlrule.Rule {
	rules := make([]urlrule.Rule, len(texts))
	for i, text := range texts {
		rules[i], _ = urlrule.Parse(text)
	}
	return rules
}
