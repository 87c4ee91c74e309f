package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
)

func (c *comparison) quotas() {
	for _, was := range c.base.Limits.Quotas {
		name, tool := "sum", builtin.ShortName(was.Tool)
		if was.Sum == "" {
			name = "max_calls"
		}
		var isCapped, isAsked bool
		now := "no such limit"
		for _, q := range c.wide.quotas(was.Tool) {
			if q.Sum != was.Sum {
				continue
			}
			now = "now " + q.String()
			// A shared total holds each of its tokens too.
			if (q.By == was.By || was.By == "") && (q.Per == 0 || was.Per != 0 && q.Per >= was.Per) {
				isCapped = isCapped || q.Max <= was.Max
				isAsked = isAsked || q.Max <= was.AskAbove || q.AskAbove != 0 && q.AskAbove <= was.AskAbove
			}
		}
		switch {
		case !grants(c.wide.Scope, was.Tool):
		case !isCapped:
			c.add(Change{Name: name, Detail: fmt.Sprintf("%q: more than %v (%s)", tool, was, now)})
		case was.AskAbove != 0 && !isAsked && !slices.Contains(c.wide.Limits.Ask, was.Tool):
			c.add(Change{Name: "ask", Detail: fmt.Sprintf("%q: more without an approval than %v (%s)", tool, was, now)})
		}
	}
}

// quotas returns those on a tool, with its budget as one that has no window.
func (a Authority) quotas(tool string) []capability.Quota {
	on := slices.DeleteFunc(slices.Clone(a.Limits.Quotas), func(q capability.Quota) bool { return q.Tool != tool })
	if n, ok := a.Limits.Budgets[capability.CallsTo(tool)]; ok {
		on = append(on, capability.Quota{Tool: tool, Max: float64(n)})
	}
	return on
}

// identity reports a token for someone else, which draws on their totals and approvals.
func (c *comparison) identity() {
	was, now := c.base.Scope.Identity(), c.wide.Scope.Identity()
	for _, name := range append([]string{capability.Subject}, slices.Sorted(maps.Keys(now.Claims))...) {
		if a, b := was.Claim(name), now.Claim(name); a != "" && b != "" && a != b {
			c.add(Change{Name: "identity", Detail: fmt.Sprintf("acting for the %s %q, and not %q", name, b, a)})
		}
	}
	if a, b := was.Conversation, now.Conversation; a != b {
		detail := fmt.Sprintf("the labels and vouched values of the conversation %q, and not %q", b, a)
		c.add(Change{Name: "identity", Detail: detail})
	}
}

func (a Authority) conditionsOn(tool string) []capability.Condition {
	isOther := func(c capability.Condition) bool { return c.Tool != tool }
	if on := slices.DeleteFunc(slices.Clone(a.Limits.AskUnless), isOther); len(on) > 0 {
		return on
	}
	return nil
}

func (c *comparison) conditions() {
	for _, was := range c.base.Limits.AskUnless {
		if !grants(c.wide.Scope, was.Tool) || slices.Contains(c.wide.Limits.Ask, was.Tool) {
			continue
		}
		held := unasked(was)
		now := c.wide.conditionsOn(was.Tool)
		if slices.ContainsFunc(now, func(n capability.Condition) bool { return held.Subsumes(unasked(n)) == nil }) {
			continue
		}
		detail := fmt.Sprintf("%q without an approval, beyond %v", builtin.ShortName(was.Tool), was.Unless)
		c.add(Change{Name: "ask", Detail: detail, Possible: now != nil})
	}
}

// unasked returns the scope of the calls that a condition lets through.
func unasked(c capability.Condition) capability.Scope {
	args := capability.AnyArgs()
	maps.Copy(args, c.Unless)
	s, _ := capability.NewScope(map[string]capability.Args{c.Tool: args}) // one that is not sound lets none through
	return s
}
