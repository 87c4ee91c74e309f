// Package limit relates the names in a link's limits to its scope, so that no limit
// is signed, or shown, that could never apply.
package limit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
)

var kinds = []capability.Kind{
	capability.EffectRead, capability.EffectWrite, capability.EffectDelete,
	capability.EffectExec, capability.EffectNet, capability.EffectEnv, capability.EffectSecret,
	capability.EffectSocket, capability.EffectPublish,
}

const secretPrefix = string(capability.EffectSecret) + ":"

func isKind(name string) bool { return slices.Contains(kinds, capability.Kind(name)) }

func isEffect(name string) bool { return isKind(name) || strings.HasPrefix(name, secretPrefix) }

// toolOf returns the tool whose calls a meter counts, if it is of that sort.
func toolOf(meter capability.Meter) (string, bool) {
	return strings.CutPrefix(string(meter), string(capability.CallsTo("")))
}

// grants reports whether s has a tool or effect, where "writlet:secret" is any secret.
func grants(s capability.Scope, name string) bool {
	if name == string(capability.EffectSecret) {
		return slices.ContainsFunc(s.Names(), func(n string) bool { return strings.HasPrefix(n, secretPrefix) })
	}
	_, ok := s.Args(name)
	return ok
}

// Resolve returns l with each name as a token has it: "write_file" becomes
// "writlet:write_file" if s has that and no other tool so called. It drops nothing.
func Resolve(l capability.Limits, s capability.Scope) capability.Limits {
	resolve := func(name string) string {
		if !grants(s, name) && grants(s, capability.Reserved+name) {
			return capability.Reserved + name
		}
		return name
	}
	resolved := capability.Limits{Timeout: l.Timeout, Pins: maps.Clone(l.Pins)}
	for _, name := range l.Ask {
		resolved.Ask = append(resolved.Ask, resolve(name))
	}
	for _, q := range l.Quotas {
		q.Tool = resolve(q.Tool)
		resolved.Quotas = append(resolved.Quotas, q)
	}
	for _, c := range l.AskUnless {
		c.Tool = resolve(c.Tool)
		resolved.AskUnless = append(resolved.AskUnless, c)
	}
	if len(l.Budgets) > 0 {
		resolved.Budgets = make(map[capability.Meter]int64, len(l.Budgets))
	}
	for meter, n := range l.Budgets {
		if tool, ok := toolOf(meter); ok {
			meter = capability.CallsTo(resolve(tool))
		}
		if other, ok := resolved.Budgets[meter]; !ok || n < other {
			resolved.Budgets[meter] = n
		}
	}
	return resolved
}

// Within returns those of the resolved limits l that can apply to a call that s allows.
// Budgets that are not on one tool always can, since any action may declare usage.
func Within(l capability.Limits, s capability.Scope) capability.Limits {
	l = l.Intersect(capability.Limits{}) // a copy
	l.Quotas = slices.DeleteFunc(l.Quotas, func(q capability.Quota) bool { return !grants(s, q.Tool) })
	l.AskUnless = slices.DeleteFunc(l.AskUnless, func(c capability.Condition) bool { return !grants(s, c.Tool) })
	maps.DeleteFunc(l.Budgets, func(meter capability.Meter, _ int64) bool {
		tool, ok := toolOf(meter)
		return ok && (isEffect(tool) || !grants(s, tool))
	})
	l.Ask = slices.DeleteFunc(l.Ask, func(name string) bool { return !grants(s, name) })
	maps.DeleteFunc(l.Pins, func(tool, _ string) bool { return !grants(s, tool) })
	return l
}

// Bind returns the limits to sign with s. A tool or secret that s lacks is an error,
// since its name may be misspelt and the one that was meant left free. An ask about a
// kind of effect that s lacks is left out: every such effect is denied anyway.
func Bind(l capability.Limits, s capability.Scope) (capability.Limits, error) {
	if err := l.Err(); err != nil {
		return capability.Limits{}, err
	}
	l = Resolve(l, s)
	for _, meter := range slices.Sorted(maps.Keys(l.Budgets)) {
		switch tool, ok := toolOf(meter); {
		case ok && isEffect(tool):
			return capability.Limits{}, fmt.Errorf(
				"a budget counts calls of tools, not of effects such as %.80q; name a tool, or limit all calls",
				short(tool))
		case ok && !grants(s, tool):
			return capability.Limits{}, notGranted("a budget", tool)
		}
	}
	for _, name := range l.Ask {
		if !grants(s, name) && !isKind(name) && !isKind(capability.Reserved+name) {
			return capability.Limits{}, notGranted("an ask", name)
		}
	}
	for _, tool := range OnCalls(l) {
		if isEffect(tool) {
			return capability.Limits{}, fmt.Errorf("a quota or a condition is on a tool, not on an effect such as %.80q",
				short(tool))
		} else if !grants(s, tool) {
			return capability.Limits{}, notGranted("a quota or a condition", tool)
		}
	}
	for _, tool := range slices.Sorted(maps.Keys(l.Pins)) {
		if !grants(s, tool) {
			return capability.Limits{}, notGranted("a pin", tool)
		}
	}
	return Within(l, s), nil
}

// OnCalls returns the tools that have a quota or a condition.
func OnCalls(l capability.Limits) (tools []string) {
	for _, q := range l.Quotas {
		tools = append(tools, q.Tool)
	}
	for _, c := range l.AskUnless {
		tools = append(tools, c.Tool)
	}
	return tools
}

// Counts reports whether l has a limit that a new link would start afresh.
func Counts(l capability.Limits) bool {
	return len(l.Budgets) > 0 || slices.ContainsFunc(l.Quotas, func(q capability.Quota) bool { return q.By == "" })
}

// MayAsk reports whether any call could need an approval.
func MayAsk(l capability.Limits) bool {
	return len(l.Ask)+len(l.AskUnless) > 0 ||
		slices.ContainsFunc(l.Quotas, func(q capability.Quota) bool { return q.AskAbove != 0 })
}

func notGranted(limit, name string) error {
	return fmt.Errorf("%s names %.80q, which is not granted; correct the name, grant it, or remove the limit",
		limit, short(name))
}

// short names an effect as a policy does. A tool keeps its prefix, which may be the mistake.
func short(name string) string {
	if isEffect(name) {
		return strings.TrimPrefix(name, capability.Reserved)
	}
	return name
}

// Restricts reports whether s grants a tool on some condition: a constraint on its
// arguments, or any limit in l.
func Restricts(l capability.Limits, s capability.Scope, tool string) bool {
	args, granted := s.Args(tool)
	_, open := args["*"]
	return granted && (!open || len(args) > 1 || l.Of(tool) != nil)
}
